"""Newton's equations for terms with group forms or given kernels, by banded Cholesky.

Eliminating theta and the intercepts leaves one D x D block per task, beside the terms' Hessian.
With the weights listed task after task, all but the groups that span distant tasks lie in a band.
Those are either taken in by widening the band, or kept apart by the Woodbury identity, whichever
is cheaper.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dtbsv
from scipy.linalg.lapack import dgetrf, dgetrs, dpbtrf

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.task_rows import TaskRows
from mtlcvx.solvers.interior_point.term_hessian import HessianNewton


def banded_operations(n: float, width: float, n_apart: float) -> float:
    """Those of factoring a matrix of side n, with a band and some columns kept apart from it."""
    width = min(width, n)
    if n * (width + 2 * n_apart) > tuning.LARGEST_MATRIX**2 or n_apart > tuning.LARGEST_MATRIX:
        return np.inf
    solves = tuning.BAND_SOLVE_OPERATIONS * n * width * n_apart
    return width**2 * (n - 2 * width / 3) + solves + n * n_apart**2 + n_apart**3


class BandedNewton(HessianNewton):
    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        n, T = self.z.size, self.shape[1]
        self.use_unknowns(np.eye(self.n_parts), np.arange(n).reshape(T, -1).T.reshape(self.z.shape))
        self.rows = TaskRows(self.design, self.fit_intercept)
        self.regularisation = self.regularisation.reshape(-1, T).T.ravel()
        self.band = np.empty((n, self._best_width(self.spans) + 1))  # Each factor overwrites it.

    def linearise(self, h: Array) -> None:
        self.rows.weigh(h)
        for inflation in (1e-15, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5):  # Of the diagonal, as needed.
            band = self.band
            band.fill(0.0)
            sizes, V, pivots = self.add_terms(band)
            sizes += _add_blocks(band, self.rows.A) + self.regularisation
            band[:, 0] += inflation * sizes + 1e-300
            root, failed = dpbtrf(band.T, lower=True, overwrite_ab=True)
            if not failed:
                self.solve = _woodbury(root.T, V, pivots)
                return
        raise np.linalg.LinAlgError("The matrix is far from positive definite.")

    def _best_width(self, spans: Array) -> int:
        least = max(self.shape[0] - 1, self.least_width)
        widths = np.unique(np.r_[least, spans[spans > least]])
        n_apart = len(spans) - np.searchsorted(np.sort(spans), widths, side="right")
        costs = [
            banded_operations(self.z.size, *each)
            for each in zip(1.0 * widths, 1.0 * n_apart, strict=True)
        ]
        return int(widths[np.argmin(costs)])

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        rows, (D, T) = self.rows, self.shape
        rows.load(theta, target)
        change = np.zeros((T, self.z.size // T))
        for again in range(self.aim(mu)):
            residual = -self.gradient().reshape(T, -1)
            residual[:, :D] += rows.descent(change[:, :D]) if again else rows.gradient
            change += self.solve(residual.ravel()).reshape(T, -1)
            self.respond(change.ravel())
        self.x_change = change.ravel()
        theta_change, self.intercept_change, f_change = rows.changes(change[:, :D])
        return theta_change, f_change, self.follow(self.changes)


def _woodbury(root: Array, V: Any, pivots: Array) -> Callable[[Array], Array]:
    """How to solve with L L' - V' diag(1 / pivots) V, for the banded factor L in ``root``."""
    if len(pivots):
        whitened = _whiten(root, V.start, V.column, V.entry, np.abs(pivots) ** -0.5)
        schur = np.diag(np.sign(pivots) + 1e-15) - whitened.T @ whitened
        factors = dgetrf(schur)[:2]

    def solve(right: Array) -> Array:
        half = dtbsv(root.shape[1] - 1, root.T, right, lower=True)
        if len(pivots):
            half += whitened @ dgetrs(*factors, half @ whitened)[0]
        return dtbsv(root.shape[1] - 1, root.T, half, lower=True, trans=True)

    return solve


@compiled
def _whiten(root: Array, start: Array, column: Array, entry: Array, scales: Array) -> Array:
    """L^-1 V' diag(scales). LAPACK would take the columns one at a time."""
    whitened = np.zeros((len(root), len(scales)))
    for g in range(len(scales)):
        for k in range(start[g], start[g + 1]):
            whitened[column[k], g] += entry[k] * scales[g]
    for i in range(len(root)):
        for g in range(len(scales)):
            whitened[i, g] /= root[i, 0]
        for k in range(1, min(root.shape[1], len(root) - i)):
            factor = root[i, k]
            if factor != 0.0:
                for g in range(len(scales)):
                    whitened[i + k, g] -= factor * whitened[i, g]
    return whitened


@compiled
def _add_blocks(band: Array, A: Array) -> Array:
    """Add each task's block where its unknowns begin, and return what the diagonal gained."""
    gained, stride = np.zeros(len(band)), len(band) // len(A)
    for t in range(len(A)):
        for i in range(A.shape[1]):
            gained[t * stride + i] = abs(A[t, i, i])
            for k in range(A.shape[1] - i):
                band[t * stride + i, k] += A[t, i, i + k]
    return gained
