"""Sweeps under the kernel own I + mean 11', at a cost that is linear in the number of tasks.

Task t's weights are ``own * u_t + mean * s``, where s is the sum of the columns of U. A sweep keeps
s up to date, and nothing is T x T.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.linalg.sparse_table import FeatureTable, KernelWeights, predict
from mtlcvx.solvers.sweeps import KernelSweeps


class MeanSweeps(KernelSweeps):
    """Its K is the one number ``own``."""

    coupled = False

    def weights(self, theta: Array, K: Array) -> MeanWeights:
        table, U = self.table, self.table.spread(theta)
        f = predict(table.layout, *U, *self._coupling(K))
        return MeanWeights(table, theta, np.r_[K, self.mean], _root(table, *U), f)

    def mixture(self, K: Array) -> None:
        """The penalty needs no help to find the mean."""

    def solve_shifted(self, K: Array, shift: Array, v: Array) -> Array:
        inverse = 1 / (K + shift)  # By the formula of Sherman and Morrison.
        return inverse * (v - self.mean * (inverse @ v) / (1 + self.mean * inverse.sum()))

    def _allocate(self) -> None:
        self.table = self.rows.design.by_feature.summed()

    def _coupling(self, K: Array) -> tuple[Array, float]:
        return np.full((self.table.n_tasks, 1), float(self.mean)), float(K)

    def _gram(self, large: Array) -> Array:
        """A fixed kernel has no use for S."""
        return self.S


@dataclass(frozen=True)
class MeanWeights(KernelWeights):
    """``K`` holds own and mean, and ``root`` has two rows.

    A quadratic penalty that treats all tasks alike sees only the length of the columns' average
    and that of their deviations from it. So ``root`` and `compressed` keep only those.
    """

    def compressed(self) -> Array:
        own, mean = self.K
        return self.root * np.array([[own + mean * self.table.n_tasks], [own]])

    def root_at(self, theta: Array) -> Array:
        return _root(self.table, *self.table.spread(theta))

    def dense(self) -> Array:
        own, mean = self.K
        W = np.ascontiguousarray(as_dense(self.table.X.T @ self.table.by_row(self.theta)))
        total = W.sum(axis=1, keepdims=True)
        W *= own
        W += mean * total
        return W


def _root(table: FeatureTable, by_task: Array, total: Array) -> Array:
    feature, n_tasks = table.layout.pair_feature, table.n_tasks
    average, absent = total / n_tasks, n_tasks - np.bincount(feature, minlength=len(total))
    squares = np.bincount(feature, (by_task - average[feature]) ** 2, len(total))
    squared_deviations = _signed_sum(table, squares + absent * average**2)
    root = np.zeros((2, n_tasks))
    root[0] = np.sqrt(_signed_sum(table, average**2))
    if n_tasks > 1:
        root[1, :2] = np.sqrt(squared_deviations / 2) * np.array([1, -1])
    return root


def _signed_sum(table: FeatureTable, squares: Array) -> float:
    """Raised by what the subtraction may lose."""
    return max(table.signs @ squares, 0.0) + 1e-15 * squares[-1]
