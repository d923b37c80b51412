"""The Newton equations of the rows under a fixed kernel K = L L', solved in three ways.

Given h, a target, an offset and the penalty's gradient, each finds the changes in theta, b and W:

    change in theta = h * (target - change in f),   theta + change sums to zero by task,
    change in W     = offset + expand(V),
    prior * V       = reduce(X'(theta + change) - ridge * (W + change)) - penalty_gradient.

``expand`` multiplies by L and ``reduce`` by L'. The kernel acts on the rows of V.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.design import Design
from mtlcvx.solvers.interior_point.pairs import Factors, Pairs


class System(ABC):
    on_features = False  # Whether the kernel is D x D, not T x T.

    def __init__(self, design: Design, fit_intercept: bool, ridge: float) -> None:
        self.design, self.fit_intercept, self.ridge = design, fit_intercept, ridge

    @abstractmethod
    def factor(self, h: Array, L: Array, prior: Array) -> None: ...

    @abstractmethod
    def load(self, theta: Array, W: Array, target: Array) -> None:
        """Take in the rows' side of the equations, for the calls that follow."""

    @abstractmethod
    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        """V."""

    @abstractmethod
    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        """The changes in theta, b and f that go with the last solve."""

    @abstractmethod
    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        """How the kernel's gradient -U U'/2 responds to the kernel, with the rows re-solved.

        ``extra`` is added as in `Pairs.kronecker`. Only the upper triangle is set.
        """

    def expand(self, V: Array) -> Array:
        return self.L @ V if self.on_features else V.T @ self.L.T

    def reduce(self, R: Array) -> Array:
        return self.L.T @ R if self.on_features else self.L.T @ R.T

    L: Array


class _ByWeights(System):
    """Eliminates theta and the intercepts, which leaves one D x D matrix a task."""

    _h = np.array(np.nan)

    def _weigh(self, h: Array) -> None:
        if np.array_equal(h, self._h):  # As it always is with the squared loss.
            return
        design, self._h = self.design, h
        self.A = design.grams(h)
        if self.fit_intercept:
            self.totals = np.maximum(design.task_sums(h), 1e-300)
            sums = design.correlate(h).T
            self.means = sums / self.totals[:, None]
            self.A -= sums[:, :, None] * self.means[:, None, :]
        np.einsum("tjj->tj", self.A)[:] += self.ridge

    def load(self, theta: Array, W: Array, target: Array) -> None:
        self.target, aimed = target, theta + self._h * target
        self.gradient = self.design.correlate(aimed) - self.ridge * W
        if self.fit_intercept:
            self.imbalance = self.design.task_sums(aimed)
            self.gradient -= self.means.T * self.imbalance

    def _right_side(self, offset: Array, penalty_gradient: Array) -> Array:
        return (
            self.reduce(self.gradient - (self.A @ offset.T[:, :, None])[:, :, 0].T)
            - penalty_gradient
        )

    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        f_change, b_change = self.design.predict(W_change), np.zeros(self.design.n_tasks)
        if self.fit_intercept:
            b_change = self.imbalance / self.totals - np.einsum("tj,jt->t", self.means, W_change)
            f_change += b_change[self.design.task]
        return self._h * (self.target - f_change), b_change, f_change


class TaskBlocks(_ByWeights):
    """A D x D kernel leaves the tasks independent: the cost is linear in T."""

    on_features = True

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self._weigh(h)
        self.L = L
        self.inverse_roots = cholesky.inverse_roots(L.T @ self.A @ L + np.diag(prior))

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        whitened = self.inverse_roots @ self._right_side(offset, penalty_gradient).T[:, :, None]
        return (whitened.mT @ self.inverse_roots)[:, 0].T

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        half = self.inverse_roots @ inverse_root
        responses = inverse_root.T @ inverse_root - half.mT @ half
        outers = U.T[:, :, None] * U.T[:, None, :]
        lefts, rights = zip(*extra, strict=True)
        return pairs.long_kronecker(
            np.concatenate([responses, lefts]), np.concatenate([outers, rights])
        )


class AllWeights(_ByWeights):
    """A T x T kernel on tall data: one dense system in all the weights."""

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self._weigh(h)
        self.L, n, rank = L, self.design.n_features, L.shape[1]
        products = (L[:, :, None] * L[:, None, :]).reshape(len(L), -1)
        M = (products.T @ self.A.reshape(len(L), -1)).reshape(rank, rank, n, n)
        M = M.transpose(0, 2, 1, 3).reshape(rank * n, -1)
        # A free direction that no row holds either would drift far on rounding errors.
        diagonal, prior = np.einsum("jj->j", M), prior.repeat(n)
        diagonal += np.where(prior > 0, prior, 1e-13 * diagonal)
        self.root = cholesky.factor(M)

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        right = self._right_side(offset, penalty_gradient)
        return cholesky.solve(self.root, right.ravel()).reshape(right.shape)

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        moves = pairs.outer(inverse_root.repeat(U.shape[1], axis=0), np.tile(U.T, (len(U), 1)))
        schur = pairs.kronecker([*extra, (inverse_root.T @ inverse_root, U @ U.T)])
        return _add_gram(schur, -1.0, _whiten(self.root, moves))


class AllRows(System):
    """A T x T kernel on few rows: eliminates the weights, leaving a dense system in theta."""

    def __init__(self, design: Design, fit_intercept: bool, ridge: float) -> None:
        super().__init__(design, fit_intercept, ridge)
        self.X = design.X[design.row]
        self.gram = self.X @ self.X.T
        self.balanced = np.flatnonzero(np.diff(design.start) * fit_intercept)
        self.members = (design.task[:, None] == self.balanced).astype(float)

    def factor(self, h: Array, L: Array, prior: Array) -> None:
        self.L, sizes = L, np.diff(self.design.start)
        self.P = cholesky.inverse(np.diag(prior) + self.ridge * L.T @ L)
        M = (L @ self.P @ L.T).repeat(sizes, axis=0).repeat(sizes, axis=1) * self.gram
        np.einsum("ii->i", M)[:] += 1 / h
        self.root = cholesky.factor(M)
        if len(self.balanced):
            self.basis, self.triangle = np.linalg.qr(_whiten(self.root, self.members))

    def load(self, theta: Array, W: Array, target: Array) -> None:
        self.target, self.imbalance = target, theta @ self.members
        self.gradient = self.design.correlate(theta) - self.ridge * W

    def solve(self, offset: Array, penalty_gradient: Array) -> Array:
        design = self.design
        V = self.P @ (self.reduce(self.gradient - self.ridge * offset) - penalty_gradient)
        right = self.target - design.predict(offset + self.expand(V))
        self.b_change = np.zeros(design.n_tasks)
        if len(self.balanced):
            along = self.basis.T @ _whiten(self.root, right[:, None])[:, 0]
            along += np.linalg.solve(self.triangle.T, self.imbalance)
            self.b_change[self.balanced] = np.linalg.solve(self.triangle, along)
        self.theta_change = cholesky.solve(self.root, right - self.b_change[design.task])
        return V + self.P @ self.reduce(design.correlate(self.theta_change))

    def rows_change(self, W_change: Array) -> tuple[Array, Array, Array]:
        f_change = self.design.predict(W_change) + self.b_change[self.design.task]
        return self.theta_change, self.b_change, f_change

    def schur(self, pairs: Pairs, U: Array, inverse_root: Array, extra: Factors) -> Array:
        by_task = self.L @ self.P @ inverse_root
        whitened = _whiten(self.root, pairs.outer(self.X @ U.T, by_task[self.design.task]))
        if len(self.balanced):
            whitened -= self.basis @ (self.basis.T @ whitened)
        if self.ridge:
            extra = [*extra, (self.ridge * (self.L @ inverse_root).T @ by_task, U @ U.T)]
        return _add_gram(pairs.kronecker(extra), 1.0, whitened)


def _add_gram(upper: Array, sign: float, columns: Array) -> Array:
    return dsyrk(sign, columns.T, 1.0, upper.T, lower=True, overwrite_c=True).T


def _whiten(root: Array, columns: Array) -> Array:
    return dtrsm(1.0, root, columns.T, side=1, lower=True, trans_a=True).T
