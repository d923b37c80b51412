"""Sweeps under the kernel own I + mean 11', at a cost that is linear in the number of tasks.

Task t's weights are ``own * u_t + mean * s``, where s is the sum of the columns of U. A sweep keeps
s up to date, and nothing is T x T.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import FeatureTable, KernelWeights, Layout, row_dot
from mtlcvx.solvers.sweeps import KernelSweeps, SweptRows, descend_task


class MeanSweeps(KernelSweeps):
    """Its K is the one number ``own``."""

    def weights(self, theta: Array, K: Array) -> MeanWeights:
        table, layout = self.table, self.table.layout
        by_task, total = _columns_and_total(table, theta)
        f = _predict(layout, K * by_task + self.mean * total[layout.pair_feature])
        return MeanWeights(table, theta, np.r_[K, self.mean], _root(table, by_task, total), f)

    def mixture(self, K: Array) -> None:
        """The penalty needs no help to find the mean."""

    def solve_shifted(self, K: Array, shift: Array, v: Array) -> Array:
        inverse = 1 / (K + shift)  # By the formula of Sherman and Morrison.
        return inverse * (v - self.mean * (inverse @ v) / (1 + self.mean * inverse.sum()))

    def _add_to_gram(self, U: Array) -> None:
        """A fixed kernel has no use for S."""

    def _load(self) -> None:
        self.by_task, self.total = _columns_and_total(self.table, self.theta)

    def _sweep(self, K: Array, gains: Array, free_gains: Array, passes: int) -> None:
        state = (self.theta, self.multipliers, self.by_task, self.total)
        kernel = (float(K), float(self.mean))
        layout = self.table.layout
        _sweep_tasks(layout, self.swept, self.visits, state, kernel, gains, free_gains, passes)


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
        return _root(self.table, *_columns_and_total(self.table, theta))

    def dense(self) -> Array:
        own, mean = self.K
        W = np.ascontiguousarray(as_dense(self.table.X.T @ self.table.by_row(self.theta)))
        total = W.sum(axis=1, keepdims=True)
        W *= own
        W += mean * total
        return W


def _columns_and_total(table: FeatureTable, theta: Array) -> tuple[Array, Array]:
    by_task = table.spread(theta)[0]
    total = np.bincount(table.layout.pair_feature, by_task, len(table.signs))
    return by_task, total.astype(float, copy=False)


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


@compiled
def _predict(layout: Layout, weights: Array) -> Array:
    f = np.empty(layout.row_start[-1])
    for t in range(len(layout.shared_end)):
        w = weights[layout.pair_start[t] : layout.pair_start[t + 1]]
        for i in range(layout.row_start[t], layout.row_start[t + 1]):
            f[i] = row_dot(layout, i, w)
    return f


@compiled
def _sweep_tasks(
    layout: Layout,
    rows: SweptRows,
    visits: Array,
    state: tuple[Array, Array, Array, Array],
    kernel: tuple[float, float],
    gains: Array,
    free_gains: Array,
    passes: int,
) -> None:
    (theta, multipliers, by_task, total), (own, mean) = state, kernel
    for t in visits:
        first, end = layout.pair_start[t], layout.pair_start[t + 1]
        u, feature, w = by_task[first:end], layout.pair_feature[first:end], np.empty(end - first)
        for k in range(len(u)):
            w[k] = own * u[k] + mean * total[feature[k]]
        before = w.copy()
        descend_task(layout, rows, t, theta, w, multipliers[t], gains[t], free_gains[t], passes)
        for k in range(len(u)):
            change = (w[k] - before[k]) / gains[t]
            u[k] += change
            total[feature[k]] += change
