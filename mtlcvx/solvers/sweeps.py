"""Dual coordinate descent on sparse rows."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import Layout, publish, row_add, row_dot, task_weights
from mtlcvx.losses import coordinate_step
from mtlcvx.problem.observations import Observations

N_ORDERS = 4

Rows = tuple[int, Array, Array, Array, Array]  # A loss's code, y, c, ||x||^2, orders of visit.


class KernelSweeps:
    """Improves theta, and the intercepts, for the model W = U K.

    Coordinate steps cannot keep a task's theta summing to zero, so that constraint is held by
    an augmented Lagrangian whose multiplier is the intercept.
    """

    passes = 2  # Over each task's rows, beyond which a sweep gains less than it costs.

    def __init__(
        self, rows: Observations, theta: Array | None = None, intercept: Array | None = None
    ) -> None:
        design = rows.design
        self.rows = rows
        self.orders = shuffled_orders(rows)
        self.intercept_gain = intercept_gains(rows, design.row_squares)
        self.S = np.zeros((design.n_tasks, design.n_tasks))
        self._allocate()
        self.restart(
            np.zeros(design.n_rows) if theta is None else theta,
            np.zeros(design.n_tasks) if intercept is None or not rows.fit_intercept else intercept,
        )

    def restart(self, theta: Array, intercept: Array) -> None:
        self.theta, self.intercept = np.clip(theta, *self.rows.box), intercept.copy()
        self._load()

    def sweep(self, K: Array, passes: int = 3, gains: Array | None = None) -> None:
        """Visit each task once, making ``passes`` over its rows, and update S = U'U.

        ``gains`` above the diagonal of K shorten the steps without moving the optimum.
        """
        rows = self.rows
        gains = np.diag(K) if gains is None else gains
        gains = np.maximum(gains, 1e-6 * gains.max() or 1.0)
        self.theta, self.intercept = self.theta.copy(), self.intercept.copy()
        constants = (rows.loss.code, rows.y, rows.c, rows.design.row_squares, self.orders)
        self._sweep(constants, np.ascontiguousarray(K), gains, gains * self.intercept_gain, passes)

    def _allocate(self) -> None:
        self.table = self.rows.design.by_feature

    def _load(self) -> None:
        self.by_task, self.by_feature = self.table.spread(self.theta)

    def _sweep(
        self, rows: Rows, K: Array, gains: Array, intercept_gains: Array, passes: int
    ) -> None:
        state = (self.theta, self.intercept, self.by_task, self.by_feature)
        _sweep_tasks(self.table.layout, rows, state, K, gains, intercept_gains, passes)
        self.S = self.table.gram(self.by_task, self.by_feature)


def shuffled_orders(rows: Observations) -> Array:
    """A few fixed orders of each task's rows. Fixed, so that a sweep is a function of theta."""
    keys = np.random.default_rng(0).random((N_ORDERS, rows.design.n_rows))
    return np.argsort(rows.design.task + keys, axis=1)


def intercept_gains(rows: Observations, row_squares: Array) -> Array:
    """The square of the constant feature that the augmented Lagrangian amounts to."""
    design = rows.design
    mean = design.task_sums(row_squares) / np.maximum(np.diff(design.start), 1)
    return 0.1 * rows.fit_intercept * np.where(mean > 0, mean, mean.max() or 1.0)


@compiled
def descend_task(
    layout: Layout,
    rows: Rows,
    t: int,
    theta: Array,
    w: Array,
    intercept: float,
    gain: float,
    intercept_gain: float,
    passes: int,
) -> float:
    """Update task t's theta, and ``w`` by ``gain`` times the change in u. Return the intercept."""
    code, y, c, row_squares, orders = rows
    first, end = layout.row_start[t], layout.row_start[t + 1]
    resting = np.zeros(end - first, np.bool_)
    total = 0.0
    for i in range(first, end):
        total += theta[i]
    for k in range(passes):
        for i in orders[k % len(orders), first:end]:
            if resting[i - first] and k % 8 > 0:
                continue
            f = row_dot(layout, i, w) + intercept + intercept_gain * total
            stiffness = c[i] * (gain * row_squares[i] + intercept_gain)
            moved = c[i] * coordinate_step(code, y[i], theta[i] / c[i], f, stiffness)
            change = moved - theta[i]
            resting[i - first] = change == 0.0
            if change != 0.0:
                row_add(layout, i, gain * change, w)
                theta[i] = moved
                total += change
        intercept += intercept_gain * total
    return intercept


@compiled
def _sweep_tasks(
    layout: Layout,
    rows: Rows,
    state: tuple[Array, Array, Array, Array],
    K: Array,
    gains: Array,
    intercept_gains: Array,
    passes: int,
) -> None:
    theta, intercept, by_task, by_feature = state
    for t in range(len(K)):
        w = task_weights(layout, t, by_task, by_feature, K[t])
        u = by_task[layout.pair_start[t] : layout.pair_start[t + 1]]
        reach = 1.0 / gains[t]
        for k in range(len(u)):
            u[k] -= reach * w[k]
        intercept[t] = descend_task(
            layout, rows, t, theta, w, intercept[t], gains[t], intercept_gains[t], passes
        )
        for k in range(len(u)):
            u[k] += reach * w[k]
        publish(layout, t, by_task, by_feature)
