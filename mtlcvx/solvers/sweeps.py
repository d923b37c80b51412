"""Dual coordinate descent on sparse rows (Hsieh et al., 2008).

Each step minimises the dual objective exactly in one theta_i, and then adds the change times x_i
to the task's weights.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import (
    KernelWeights,
    Layout,
    publish,
    row_add,
    row_dot,
    task_weights,
)
from mtlcvx.losses.dual_form import DualTable, descent_step, row_shape
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import NONE, FreeColumns
from mtlcvx.solvers.large_columns import LargeColumns, Reflection
from mtlcvx.solvers.tuning import WAKE_EVERY


class SweptRows(NamedTuple):
    """What a sweep reads about each row."""

    table: DualTable
    c: Array
    squares: Array  # ||x||^2
    free: Array  # Its entries in the `FreeColumns`, and then in any `LargeColumns`.
    orders: Array  # A few fixed orders of visit. Fixed, so that a sweep is a function of theta.
    n_free: int

    @classmethod
    def of(cls, free: FreeColumns, large: LargeColumns | None = None) -> "SweptRows":
        rows, design = (large or free).rows, (large or free).rows.design
        columns = np.hstack([free.columns, large.columns]) if large else free.columns
        keys = np.random.default_rng(0).random((tuning.N_ORDERS, design.n_rows))
        orders = np.argsort(design.task + keys, axis=1)
        return cls(
            rows.dual_table,
            np.array(rows.c),
            design.row_squares,
            columns,
            orders,
            free.columns.shape[1],
        )


class KernelSweeps:
    """Improves theta, and the ``multipliers`` of the free columns, for W = U (K + mean 11').

    The last multipliers are the z of the ``large`` features.
    """

    passes = tuning.SWEEP_PASSES

    def __init__(
        self,
        free: FreeColumns,
        theta: Array | None,
        W: Array | None,
        intercept: Array | None,
        mean: float = 0.0,
        large: Array = NONE,
    ) -> None:
        self.free, self.large = free, LargeColumns(free.rows, large)
        self.rows, design = self.large.rows, self.large.rows.design
        self.swept, self.free_gains = SweptRows.of(free, self.large), free.gains(design.row_squares)
        self.reflection: Reflection | None = None
        self.mean, self.S = mean, np.zeros((0, 0))
        if self.swept.free.size and design.n_rows < tuning.SMALL_TASK * design.n_tasks:
            self.passes = max(self.passes, tuning.FREE_COLUMN_PASSES)
        self.visits = _visits(design.n_tasks, mean > 0)
        self._allocate()
        theta = np.zeros(design.n_rows) if theta is None else theta
        z = np.zeros_like(self.large.scales) if W is None else W[large]
        if intercept is not None:
            intercept = intercept + np.sum(self.large.means * z, axis=0)
        self.restart(theta, np.hstack([free.multipliers(W, intercept), (z * self.large.scales).T]))

    def restart(self, theta: Array, multipliers: Array) -> None:
        self.theta, self.multipliers = self.rows.risk.into_domain(theta), multipliers
        self._load()

    @property
    def intercept(self) -> Array:
        return self.free.weights(self.multipliers)[1]

    def sweep(self, K: Array, passes: int = 3, gains: Array | None = None) -> None:
        """Visit the tasks, making ``passes`` over the rows of each, and update S = U'U.

        ``gains`` above the diagonal of K shorten the steps without moving the optimum.
        """
        gains = (np.diag(K) if gains is None else gains) + self.mean
        gains = np.maximum(gains, tuning.LEAST_GAIN * gains.max() or 1.0)
        self.theta, self.multipliers = self.theta.copy(), self.multipliers.copy()
        self._sweep(K, gains, gains * self.free_gains, passes)
        if len(self.large.features):
            z = self.multipliers[:, self.swept.n_free :]
            self.reflection = self.large.reflect(z, self.theta, gains * self.free_gains)
            y, U = self.reflection.prox(partial(self.solve_shifted, K))
            z[:] = self.large.moved(z, self.reflection, y)
            self._add_to_gram(U)

    def solve_shifted(self, K: Array, shift: Array, v: Array) -> Array:
        return np.linalg.solve(K + self.mean + np.diag(shift), v)

    def weights(self, theta: Array, K: Array) -> KernelWeights:
        return self.rows.design.by_feature.combine(theta, K + self.mean)

    def mixture(self, K: Array) -> Array | None:
        """The vector that W is multiplied by to give the shared mean, ``mean * U 1``."""
        if not self.mean:
            return None
        return np.linalg.lstsq(K + self.mean, np.full(len(K), self.mean), rcond=1e-15)[0]

    def _add_to_gram(self, U: Array) -> None:
        self.S = self.S + U.T @ U

    def _allocate(self) -> None:
        self.table = self.rows.design.by_feature

    def _load(self) -> None:
        self.by_task, self.by_feature = self.table.spread(self.theta)

    def _sweep(self, K: Array, gains: Array, free_gains: Array, passes: int) -> None:
        state = (self.theta, self.multipliers, self.by_task, self.by_feature)
        K = np.ascontiguousarray(K + self.mean)
        layout = self.table.layout
        _sweep_tasks(layout, self.swept, self.visits, state, K, gains, free_gains, passes)
        self.S = self.table.gram(self.by_task, self.by_feature)


def _visits(n_tasks: int, shared_mean: bool) -> Array:
    """The tasks in the order in which a sweep visits them.

    Where all tasks share a mean, one order repeated for ever converges far more slowly than
    shuffled ones (Lee and Wright, 2019). So a sweep is then a few rounds, in different orders.
    """
    if not shared_mean or n_tasks <= tuning.FEW_TASKS:
        return np.arange(n_tasks)
    rng = np.random.default_rng(0)
    return np.concatenate([rng.permutation(n_tasks) for _ in range(tuning.SHUFFLED_ROUNDS)])


@compiled
def free_sums(rows: SweptRows, first: int, end: int, theta: Array) -> Array:
    """The product of a task's theta with each free column, which must end at zero."""
    sums = np.zeros(rows.free.shape[1])
    for k in range(len(sums)):
        for i in range(first, end):
            sums[k] += theta[i] * rows.free[i, k]
    return sums


@compiled
def descend_task(
    layout: Layout,
    rows: SweptRows,
    t: int,
    theta: Array,
    w: Array,
    multipliers: Array,
    gain: float,
    free_gain: float,
    passes: int,
) -> None:
    """Update task t's theta and ``multipliers``, and ``w`` by ``gain`` times the change in u."""
    table, c, squares, free, orders, n_free = rows
    target, low, high = table[:3]
    first, end = layout.row_start[t], layout.row_start[t + 1]
    resting, sums = np.zeros(end - first, np.bool_), free_sums(rows, first, end, theta)
    for sweep in range(passes):
        for i in orders[sweep % len(orders), first:end]:
            if resting[i - first] and sweep % WAKE_EVERY > 0:
                continue
            f, q = row_dot(layout, i, w), gain * squares[i]
            for k in range(len(sums)):
                f += free[i, k] * (multipliers[k] + free_gain * sums[k])
                q += free_gain * free[i, k] ** 2
            shape = row_shape(table, i)
            g = descent_step(shape, target[i], low[i], high[i], theta[i] / c[i], f, c[i] * q)
            moved = c[i] * g
            change = moved - theta[i]
            resting[i - first] = change == 0.0
            if not resting[i - first]:
                row_add(layout, i, gain * change, w)
                theta[i] = moved
                for k in range(len(sums)):
                    sums[k] += change * free[i, k]
        for k in range(n_free):
            multipliers[k] += free_gain * sums[k]


@compiled
def _sweep_tasks(
    layout: Layout,
    rows: SweptRows,
    visits: Array,
    state: tuple[Array, Array, Array, Array],
    K: Array,
    gains: Array,
    free_gains: Array,
    passes: int,
) -> None:
    theta, multipliers, by_task, by_feature = state
    for t in visits:
        w = task_weights(layout, t, by_task, by_feature, K[t])
        u = by_task[layout.pair_start[t] : layout.pair_start[t + 1]]
        inverse_gain = 1.0 / gains[t]  # u moves by this times as much as w.
        for k in range(len(u)):
            u[k] -= inverse_gain * w[k]
        descend_task(layout, rows, t, theta, w, multipliers[t], gains[t], free_gains[t], passes)
        for k in range(len(u)):
            u[k] += inverse_gain * w[k]
        publish(layout, t, by_task, by_feature)
