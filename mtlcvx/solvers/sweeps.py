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
    column_add,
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

    passes, coupled = tuning.SWEEP_PASSES, True  # Whether K, without the mean, joins the tasks.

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
        self.rounds = _rounds(design.n_tasks, mean > 0, self.coupled)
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

        With several ``rounds``, each makes half as many passes.
        ``gains`` above the diagonal of K shorten the steps without moving the optimum.
        """
        gains = (np.diag(K) if gains is None else gains) + self.mean
        gains = np.maximum(gains, tuning.LEAST_GAIN * gains.max() or 1.0)
        self.theta, self.multipliers = self.theta.copy(), self.multipliers.copy()
        self._sweep(K, gains, gains * self.free_gains, passes)
        U = np.zeros((0, len(gains)))
        if len(self.large.features):
            z = self.multipliers[:, self.swept.n_free :]
            self.reflection = self.large.reflect(z, self.theta, gains * self.free_gains)
            y, U = self.reflection.prox(partial(self.solve_shifted, K))
            z[:] = self.large.moved(z, self.reflection, y)
        self.S = self._gram(U)

    def solve_shifted(self, K: Array, shift: Array, v: Array) -> Array:
        return np.linalg.solve(K + self.mean + np.diag(shift), v)

    def weights(self, theta: Array, K: Array) -> KernelWeights:
        return self.rows.design.by_feature.combine(theta, K + self.mean)

    def mixture(self, K: Array) -> Array | None:
        """The vector that W is multiplied by to give the shared mean, ``mean * U 1``."""
        if not self.mean:
            return None
        return np.linalg.lstsq(K + self.mean, np.full(len(K), self.mean), rcond=1e-15)[0]

    def _allocate(self) -> None:
        self.table = self.rows.design.by_feature

    def _load(self) -> None:
        self.U = self.table.spread(self.theta)

    def _coupling(self, K: Array) -> tuple[Array, float]:
        """The kernel as `task_weights` takes it."""
        return np.ascontiguousarray(K + self.mean), 0.0

    def _sweep(self, K: Array, gains: Array, free_gains: Array, passes: int) -> None:
        state, kernel = (self.theta, self.multipliers, *self.U), self._coupling(K)
        layout, rounds = self.table.layout, self.rounds
        passes = passes if len(rounds) == 1 else (passes + 1) // 2
        _sweep_tasks(layout, self.swept, rounds, state, kernel, gains, free_gains, passes)

    def _gram(self, large: Array) -> Array:
        """S, given the rows of U of the large features."""
        return self.table.gram(*self.U) + large.T @ large


def _rounds(n_tasks: int, shared_mean: bool, coupled: bool) -> Array:
    """The tasks in the order in which a sweep visits them, with a row for each round.

    Coupled tasks undo each other's steps, so two short visits gain more than a long one. But each
    gathers the task's weights, which is cheap only among few tasks. Where all tasks share a mean,
    one order repeated for ever converges far more slowly than shuffled ones (Lee and Wright, 2019).
    """
    if shared_mean:
        rng = np.random.default_rng(0)
        return np.array([rng.permutation(n_tasks) for _ in range(tuning.SHUFFLED_ROUNDS)])
    return np.tile(np.arange(n_tasks), (2 if coupled and 1 < n_tasks <= tuning.FEW_TASKS else 1, 1))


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
    passes: tuple[int, int],
    resting: Array,
) -> None:
    """Update task t's theta and ``multipliers``, and ``w`` by ``gain`` times the change in u.

    ``passes`` is a range. A row that did not move is ``resting``, and most passes skip it.
    """
    table, c, squares, free, orders, n_free = rows
    target, low, high = table[:3]
    first, end = layout.row_start[t], layout.row_start[t + 1]
    sums = np.zeros(free.shape[1])  # Of theta times each free column. They must end at zero.
    for k in range(len(sums)):
        for i in range(first, end):
            sums[k] += theta[i] * free[i, k]
    for sweep in range(*passes):
        for i in orders[sweep % len(orders), first:end]:
            if resting[i] and sweep % WAKE_EVERY > 0:
                continue
            f, q = row_dot(layout, i, w), gain * squares[i]
            for k in range(len(sums)):
                f += free[i, k] * (multipliers[k] + free_gain * sums[k])
                q += free_gain * free[i, k] ** 2
            shape = row_shape(table, i)
            g = descent_step(shape, target[i], low[i], high[i], theta[i] / c[i], f, c[i] * q)
            moved = c[i] * g
            change = moved - theta[i]
            resting[i] = change == 0.0
            if not resting[i]:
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
    rounds: Array,
    state: tuple[Array, Array, Array, Array],
    kernel: tuple[Array, float],
    gains: Array,
    free_gains: Array,
    passes: int,
) -> None:
    (theta, multipliers, by_task, by_feature), (K, own) = state, kernel
    resting = np.zeros(len(theta), np.bool_)
    for done, tasks in enumerate(rounds):
        span = done * passes, (done + 1) * passes
        for t in tasks:
            w = task_weights(layout, t, by_task, by_feature, K[t], own)
            before, gain = w.copy(), gains[t]
            descend_task(
                layout, rows, t, theta, w, multipliers[t], gain, free_gains[t], span, resting
            )
            for k in range(len(w)):
                w[k] = (w[k] - before[k]) * (1.0 / gain)
            column_add(layout, t, w, by_task, by_feature)
