"""The equations of `row_newton`, where the penalty joins each task only to the next.

Each feature's block of the Hessian is then tridiagonal, so its inverse C is the covariance of a
Markov chain: w_(t+1) = carry_t w_t + noise. The Cholesky factor L of 1 / h + X C X' is never
formed. Its blocks come from a Kalman filter over the tasks, with P the covariance of w_t given the
earlier tasks' rows:

    L_tt L_tt' = 1 / h + X_t P X_t',    gain_t = L_tt^-1 X_t P,
    P <- carry_t (P - gain_t' gain_t) carry_t + the noise's variance.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg.blas import dsymm, dsyrk, dtrsm
from scipy.linalg.lapack import dpttrf, dpttrs

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.design import Design
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.row_newton import RowNewton


def chain_operations(design: Design) -> float:
    """Those of one factoring."""
    sides, D, T = 1.0 * np.diff(design.start), design.n_features, design.n_tasks
    if D**2 + sides @ sides > tuning.LARGEST_MATRIX**2:
        return np.inf
    products = 4 * D * (design.n_rows * D + sides @ sides) + np.sum(sides**3) / 3
    return products + T * (tuning.SPARSE_PRODUCT_OPERATIONS * D**2 + 3 * tuning.CALL_OPERATIONS)


class ChainNewton(RowNewton):
    def _lay_out(self) -> None:
        self.side, self.blocks = 2, [slice(*ends) for ends in pairwise(self.design.start)]
        self.X = [np.asfortranarray(self.design.columns[:, rows].T) for rows in self.blocks]

    def _factor(self, band: Array) -> None:
        # Eliminated from the last task to the first, the Hessian gives the chain from the first.
        *self.chain, failed = dpttrf(band[::-1, 0], band[-2::-1, 1])
        if failed:
            raise np.linalg.LinAlgError("The penalty's Hessian is not positive definite.")
        noises = 1 / self.chain[0][::-1].reshape(self.shape).T
        self.carries = -np.append(self.chain[1][::-1], 0.0).reshape(self.shape).T
        P, self.roots, self.gains = np.zeros((self.shape[0],) * 2, order="F"), [], []
        for X, rows, noise, carry in zip(self.X, self.blocks, noises, self.carries, strict=True):
            clock.check()
            np.einsum("jj->j", P)[:] += noise
            root, gain = np.zeros((0, 0)), X
            if len(X):
                gain = dsymm(1.0, P, X, side=1)
                root = cholesky.factor(gain @ X.T + np.diag(1 / self.h[rows]))
                gain = dtrsm(1.0, root, gain, lower=True, overwrite_b=True)
                P = dsyrk(-1.0, gain, 1.0, P, trans=True, overwrite_c=True)
            P *= carry
            P *= carry[:, None]
            self.roots.append(root)
            self.gains.append(gain)

    def _covariance(self, r: Array) -> Array:
        return dpttrs(*self.chain, r[::-1])[0][::-1]

    def _solve_roots(self, M: Array, back: bool = False) -> Array:
        """Each task's rows meet those already solved through a sum over the features."""
        sums = np.zeros((len(M), self.shape[0]))
        ins, outs = (self.gains, self.X) if back else (self.X, self.gains)
        steps = list(zip(self.blocks, self.roots, ins, outs, self.carries, strict=True))
        for rows, root, into, out, carry in steps[:: -1 if back else 1] if len(M) else ():
            sums *= carry if back else 1.0
            if len(root):
                right = M[:, rows] - sums @ into.T
                M[:, rows] = dtrsm(1.0, root, right.T, lower=True, trans_a=back).T
                sums += M[:, rows] @ out
            sums *= 1.0 if back else carry
        return M
