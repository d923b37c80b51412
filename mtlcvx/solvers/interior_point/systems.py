"""The Newton equations of the rows under a fixed kernel K = L L', solved in three ways.

The weights are W + m 1', where the shared mean m has the variance ``mean``, which may be zero.
Given h, a target, an offset and the penalty's gradient, each finds the changes in theta, b, W, m:

    change in theta = h * (target - change in f),   theta + change sums to zero by task,
    change in W     = offset + expand(V),
    prior * V       = reduce(G - ridge * (W + change)) - penalty_gradient,
    m + change      = mean * G 1,                   where G = X'(theta + change).

``expand`` multiplies by L and ``reduce`` by L'. The kernel acts on the rows of V.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import dsyrk, dtrsm

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.design import Design
from mtlcvx.solvers.interior_point.pairs import Factors, Pairs
from mtlcvx.solvers.interior_point.task_rows import TaskRows


class System(ABC):
    on_features = False  # Whether the kernel is D x D, not T x T.
    by_rows = False  # Whether its unknowns are theta, not the weights.

    def __init__(self, design: Design, fit_intercept: bool, ridge: float, mean: float) -> None:
        self.design, self.fit_intercept, self.ridge, self.mean = design, fit_intercept, ridge, mean
        self.m_change = np.zeros((design.n_features, 1))

    @abstractmethod
    def factor(self, h: Array, L: Array, prior: Array) -> None: ...

    def load(self, theta: Array, W: Array, m: Array, target: Array) -> None:
        """Take in the present point, for the calls that follow."""
        self.W, self.m, self.target = W, m, target
        self._load_rows(theta)

    @abstractmethod
    def _load_rows(self, theta: Array) -> None: ...

    @abstractmethod
    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        """V. It also sets ``m_change``."""

    @abstractmethod
    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        """The changes in theta, b and f that go with the last solve, and this in W + m 1'."""

    @abstractmethod
    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        """How the kernel's gradient -U U'/2 responds to the kernel, with the rows re-solved.

        ``extra`` is added as in `Pairs.kronecker`. Only the upper triangle is set.
        """

    def expand(self, V: Array) -> Array:
        return self.L @ V if self.on_features else V.T @ self.L.T

    def reduce(self, R: Array) -> Array:
        return self.L.T @ R if self.on_features else self.L.T @ R.T

    def _precision(self, prior: Array) -> Array:
        """The penalty's curvature in V."""
        return np.diag(prior) + self.ridge * self.L.T @ self.L

    def _penalty_descent(self, offset: Array, penalty_gradient: Array) -> Array:
        """Minus its gradient at V = 0."""
        if not self.ridge:
            return -penalty_gradient
        return -self.ridge * self.reduce(self.W + offset) - penalty_gradient

    L: Array


class _ByWeights(System):
    """Eliminates theta and the intercepts, which leaves one D x D matrix per task."""

    def __init__(self, design: Design, fit_intercept: bool, ridge: float, mean: float) -> None:
        super().__init__(design, fit_intercept, ridge, mean)
        self.rows = TaskRows(design, fit_intercept)

    def _load_rows(self, theta: Array) -> None:
        self.rows.load(theta, self.target)

    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        return self.rows.changes(W_change.T)


class TaskBlocks(_ByWeights):
    """A D x D kernel leaves the tasks independent: the cost is linear in T.

    A shared mean joins them, and is found from its D x D Schur complement.
    """

    on_features = True

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self.rows.weigh(h)
        self.L, reduced = L, _each_times(self.rows.A, L).mT
        precision = self._precision(prior)
        self.inverse_roots = cholesky.inverse_roots(reduced @ L + precision)
        if self.mean:
            # Each task adds A (A + P)^-1 P, for the penalty's curvature P. As a product it does
            # not cancel, however much larger one of the two is.
            self.coupling, self.inverse_L = self.inverse_roots @ reduced, cholesky.invert(L)
            self.curvature = precision @ self.inverse_L
            schur = (
                np.tensordot(self.coupling, self.inverse_roots, ([0, 1], [0, 1])) @ self.curvature
            )
            self.mean_root = cholesky.factor((schur + schur.T) / 2 + np.eye(len(L)) / self.mean)

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        descent = self._penalty_descent(offset, penalty_gradient)
        right = self.rows.descent(offset.T) @ self.L + descent.T
        whitened = self.inverse_roots @ right[:, :, None]
        if self.mean:
            # With the mean held, G equals the penalty's gradient, which has less rounding in it.
            V_total = np.tensordot(whitened[:, :, 0], self.inverse_roots, 2)
            G_total = V_total @ self.curvature - descent.sum(axis=1) @ self.inverse_L
            change = cholesky.solve(self.mean_root, G_total - self.m[:, 0] / self.mean)
            self.m_change = change[:, None]
            whitened -= self.coupling @ self.m_change
        return (whitened.mT @ self.inverse_roots)[:, 0].T

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        half = _each_times(self.inverse_roots, inverse_root)
        schur = pairs.task_kronecker(inverse_root.T @ inverse_root, half, U, extra)
        if not self.mean:
            return schur
        moves = np.tensordot(self.coupling.mT @ half, U, (0, 1))
        moves = np.array([pairs.products(move) for move in moves])
        return _add_gram(schur, -1.0, _whiten(self.mean_root, moves))


class AllWeights(_ByWeights):
    """A T x T kernel on tall data: one dense system in all the weights.

    A shared mean is one more column of L. The columns are then rotated, so that moving weight
    between the mean and the deviations is one unknown, which the rows do not see.
    """

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self.rows.weigh(h)
        self.L, self.columns = L, L
        precision = self._precision(prior)
        if self.mean:
            both = np.vstack([L.T, np.full(len(L), np.sqrt(self.mean))])
            self.rotation, triangle = np.linalg.qr(both, mode="complete")
            self.columns = L = triangle.T
            precision = self.rotation.T @ block_diag(precision, 1.0) @ self.rotation
        n, rank = self.design.n_features, L.shape[1]
        products = (L[:, :, None] * L[:, None, :]).reshape(len(L), -1)
        M = (products.T @ self.rows.A.reshape(len(L), -1)).reshape(rank, rank, n, n)
        np.einsum("stjj->jst", M)[:] += precision
        M = M.transpose(0, 2, 1, 3).reshape(rank * n, -1)
        # A free direction that no row holds either would drift far on rounding errors.
        np.einsum("jj->j", M)[:] *= np.where(np.diag(precision) > 0, 1, 1 + 1e-13).repeat(n)
        self.root = cholesky.factor(M)

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        descent = self._penalty_descent(offset, penalty_gradient)
        if self.mean:
            descent = self.rotation.T @ np.vstack([descent, -self.m.T / np.sqrt(self.mean)])
        right = self.columns.T @ self.rows.descent(offset.T) + descent
        V = cholesky.solve(self.root, right.ravel()).reshape(right.shape)
        if self.mean:
            V, last = np.split(self.rotation @ V, [-1])
            self.m_change = np.sqrt(self.mean) * last.T
        return V

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        lefts = self.rotation[:-1].T @ inverse_root if self.mean else inverse_root
        if len(pairs) > len(self.root):  # Then the whole inverse costs less than a solve for each.
            half = lefts.T @ cholesky.invert(self.root).T.reshape(len(lefts), -1)
            half = half.reshape(U.size, -1)
            response = half @ half.T
            response *= -1.0
            np.einsum("idkd->dik", response.reshape(U.shape * 2))[:] += lefts.T @ lefts
            return pairs.add_quadratic_form(pairs.kronecker(extra), response, U)
        moves = pairs.outer(lefts.repeat(U.shape[1], axis=0), np.tile(U.T, (len(lefts), 1)))
        schur = pairs.kronecker([*extra, (inverse_root.T @ inverse_root, U @ U.T)])
        return _add_gram(schur, -1.0, _whiten(self.root, moves))


class AllRows(System):
    """A T x T kernel on few rows: eliminates the weights, leaving a dense system in theta."""

    by_rows = True

    def __init__(self, design: Design, fit_intercept: bool, ridge: float, mean: float) -> None:
        super().__init__(design, fit_intercept, ridge, mean)
        self.balanced = np.flatnonzero(np.diff(design.start) * fit_intercept)
        self.members = (design.task[:, None] == self.balanced).astype(float)

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self.L, sizes = L, np.diff(self.design.start)
        self.P = cholesky.inverse(self._precision(prior))
        M = (L @ self.P @ L.T + self.mean).repeat(sizes, axis=0).repeat(sizes, axis=1)
        M *= self.design.row_gram
        np.einsum("ii->i", M)[:] += 1 / h
        self.root = cholesky.factor(M)
        if len(self.balanced):
            self.basis, self.triangle = np.linalg.qr(_whiten(self.root, self.members))

    def _load_rows(self, theta: Array) -> None:
        self.imbalance, self.gradient = theta @ self.members, self.design.correlate(theta)

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        design = self.design
        V = self.P @ (self.reduce(self.gradient) + self._penalty_descent(offset, penalty_gradient))
        m_change = self.mean * self.gradient.sum(axis=1, keepdims=True) - self.m
        right = self.target - design.predict(offset + self.expand(V) + m_change)
        self.b_change = np.zeros(design.n_tasks)
        if len(self.balanced):
            along = self.basis.T @ _whiten(self.root, right[:, None])[:, 0]
            along += np.linalg.solve(self.triangle.T, self.imbalance)
            self.b_change[self.balanced] = np.linalg.solve(self.triangle, along)
        self.theta_change = cholesky.solve(self.root, right - self.b_change[design.task])
        G_change = design.correlate(self.theta_change)
        self.m_change = m_change + self.mean * G_change.sum(axis=1, keepdims=True)
        return V + self.P @ self.reduce(G_change)

    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        f_change = self.design.predict(W_change) + self.b_change[self.design.task]
        return self.theta_change, self.b_change, f_change

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        by_task = self.L @ self.P @ inverse_root
        seen = (self.design.X @ U.T)[self.design.row]
        whitened = _whiten(self.root, pairs.outer(seen, by_task[self.design.task]))
        if len(self.balanced):
            whitened -= self.basis @ (self.basis.T @ whitened)
        if self.ridge:
            extra = [*extra, (self.ridge * (self.L @ inverse_root).T @ by_task, U @ U.T)]
        return _add_gram(pairs.kronecker(extra), 1.0, whitened)


def _each_times(matrices: Array, right: Array) -> Array:
    """``matrices @ right``, in one call to BLAS and not one for each."""
    return (matrices.reshape(-1, len(right)) @ right).reshape(len(matrices), -1, right.shape[1])


def _add_gram(upper: Array, sign: float, columns: Array) -> Array:
    return dsyrk(sign, columns.T, 1.0, upper.T, lower=True, overwrite_c=True).T


def _whiten(root: Array, columns: Array) -> Array:
    return dtrsm(1.0, root, columns.T, side=1, lower=True, trans_a=True).T
