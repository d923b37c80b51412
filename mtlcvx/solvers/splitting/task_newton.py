"""The loss's prox on tall data: Newton's method on one small problem for each task.

A loss with corners is replaced by its Moreau envelope around the last theta, as in the method of
multipliers (Rockafellar, 1976). That moves no optimum, and makes theta a state.
"""

from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.cholesky import inverse_root
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.dense_blocks import Block, Blocks, correlate, gram, predict, task_block
from mtlcvx.losses.dual_form import DualTable, task_curvatures, task_steps
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.row_prox import RowProx, Start
from mtlcvx.solvers.tuning import (
    FLAT_ENOUGH,
    INNER_REDUCTION,
    INNER_REDUCTION_SMOOTHED,
    STALE_HESSIAN,
)

MOST_STEPS, MOST_TRIALS = 50, 40
ROUNDING = 1e-13
LEAST_CURVATURE = 1e-9  # What an intercept is given, since none of its rows may have any.


class TaskLosses(NamedTuple):
    table: DualTable
    c: Array
    smoothing: Array  # By task, as is the next.
    curvature: Array


class Newton(RowProx):
    def __init__(self, rows: Observations, start: Start) -> None:
        super().__init__(rows, start)
        design, W, curvatures = rows.design, start.W, rows.origin.curvatures
        self.blocks = design.dense().blocks
        if rows.fit_intercept:
            W = np.vstack([W, start.intercept])
        self.weights = np.array(W.T, order="C")
        corners = design.task_sums(1.0 * rows.dual_table.piecewise_linear) > 0
        smoothing = corners * tuning.SMOOTHING / curvatures
        self.losses = TaskLosses(rows.dual_table, np.array(rows.c), smoothing, curvatures)
        smoothed = smoothing[design.task] > 0
        self.smoothed: Any = slice(None) if smoothed.all() else np.flatnonzero(smoothed)
        self.f, self.calls = np.empty(design.n_rows), 0
        self.roots = np.zeros((design.n_tasks, len(W), len(W)))
        self.U, self.U_of = np.empty_like(self.weights), np.zeros(0)  # X' theta, and its theta.

    @staticmethod
    def seconds(rows: Observations) -> float:
        D = rows.design.n_features
        a_row = tuning.NEWTON_ROW + tuning.NEWTON_ENTRY * D + tuning.NEWTON_GRAM * D**2
        a_row *= 1 if rows.dual_table.smooth else tuning.NEWTON_CORNERS
        return rows.design.n_rows * a_row + tuning.NEWTON_TASK * rows.design.n_tasks

    def prepare(self, rho: Any) -> None:
        super().prepare(rho)
        self.stale = np.ones(len(self.roots), dtype=bool)

    def __call__(self, centre: Array) -> Array:
        n, resumed = len(centre), self.calls % tuning.REFRESH_PREDICTIONS > 0
        unmoved, self.theta = self.theta is self.U_of, self.theta.copy()
        _minimise_tasks(
            self.blocks,
            self.losses,
            (self.rho, np.ascontiguousarray(centre.T)),
            (self.weights, self.f, self.theta, self.U, self.roots, self.stale),
            resumed,
            unmoved,
        )
        self.calls, self.U_of = self.calls + 1, self.theta
        if self.rows.fit_intercept:
            self.intercept = self.weights[:, n].copy()
        return self.weights[:, :n].T.copy()

    def state(self) -> list[Array]:
        return [self.theta[self.smoothed]] if self.losses.smoothing.any() else []

    def units(self) -> list[Any]:
        squares = self.losses.smoothing[self.rows.design.task] / self.rows.c
        return [np.sqrt(squares[self.smoothed])] if self.losses.smoothing.any() else []

    def resume(self, state: list[Array]) -> None:
        for smoothed in state:
            self.theta = self.theta.copy()
            self.theta[self.smoothed] = smoothed


class TaskRows(NamedTuple):
    """One task, with the g around which its loss is smoothed, and room for predictions."""

    losses: TaskLosses
    t: int
    first: int
    anchor: Array
    trial: Array


@compiled
def _minimise_tasks(
    blocks: Blocks,
    losses: TaskLosses,
    proximal: tuple[Array, Array],
    state: tuple[Array, Array, Array, Array, Array, Array],
    resumed: bool,
    unmoved: bool,
) -> None:
    """Minimise each task's loss plus its proximal term, until the gradient has fallen far enough.

    A weight beyond those of rho is an intercept. The inverse Cholesky factor of a task's Hessian
    is kept for as long as it gives good steps. When ``resumed``, the predictions, and a smooth
    loss's theta, are still those of the weights. If theta is ``unmoved``, U is still X' theta.
    """
    (rho, centres), (weights, predictions, all_theta, U, roots, stale) = proximal, state
    n = weights.shape[1]
    descent, step, hessian = np.empty(n), np.empty(n), np.empty((n, n))

    for t in range(len(weights)):
        first, end, smoothed = blocks.start[t], blocks.start[t + 1], losses.smoothing[t] > 0.0
        w, centre, block = weights[t], centres[t], task_block(blocks, t)
        theta, f, f_step = all_theta[first:end], predictions[first:end], np.zeros(end - first)
        anchor = theta / losses.c[first:end] if smoothed else f_step  # Otherwise it is not used.
        rows, u = TaskRows(losses, t, first, anchor, np.empty(end - first)), U[t]
        if not resumed:
            _predict(block, w, f)
        if not resumed or smoothed:
            _set_theta(rows, f, f_step, 0.0, theta)
        if not (resumed and unmoved) or smoothed:
            _correlate(block, theta, u)
        goal, previous = -1.0, np.inf
        for _ in range(MOST_STEPS):
            for j in range(n):
                descent[j] = u[j] - rho[j] * (w[j] - centre[j]) if j < len(rho) else u[j]
            decrement = np.inf if stale[t] else _newton_step(roots[t], descent, step)
            if decrement <= goal:
                break
            if stale[t] or decrement > STALE_HESSIAN * previous:
                _set_hessian(rows, block, theta, rho, hessian)
                inverse_root(hessian, roots[t])
                stale[t], decrement = False, _newton_step(roots[t], descent, step)
            if not decrement > 0.0:
                break
            if goal < 0.0:
                goal = decrement * (INNER_REDUCTION_SMOOTHED if smoothed else INNER_REDUCTION)
            previous = decrement

            _predict(block, step, f_step)
            slope, curvature = 0.0, 0.0  # Of the proximal term, along the step.
            for j in range(len(rho)):
                slope += rho[j] * (w[j] - centre[j]) * step[j]
                curvature += rho[j] * step[j] ** 2
            length, settled = _line_search(rows, f, f_step, (slope, curvature), decrement, theta)
            for j in range(n):
                w[j] += length * step[j]
            for i in range(len(f)):
                f[i] += length * f_step[i]
            _correlate(block, theta, u)
            if settled:
                break


@compiled
def _predict(block: Block, w: Array, f: Array) -> None:
    predict(block, w[: len(block[0])], f)
    for intercept in w[len(block[0]) :]:
        for i in range(len(f)):
            f[i] += intercept


@compiled
def _correlate(block: Block, theta: Array, u: Array) -> None:
    correlate(block, theta, u[: len(block[0])])
    for j in range(len(block[0]), len(u)):
        total = 0.0
        for i in range(len(theta)):
            total += theta[i]
        u[j] = total


@compiled
def _set_hessian(rows: TaskRows, block: Block, theta: Array, rho: Array, hessian: Array) -> None:
    """Set its lower triangle."""
    losses, first, end, h = rows.losses, rows.first, rows.first + len(theta), rows.trial
    c, total = losses.c[first:end], 0.0
    task_curvatures(losses.table, first, c, theta, losses.smoothing[rows.t], h)
    gram(block, h, hessian)
    for j in range(len(rho)):
        hessian[j, j] += rho[j]
    if len(hessian) > len(rho):
        for i in range(len(c)):
            total += c[i]
        _correlate(block, h, hessian[-1])
        hessian[-1, -1] += LEAST_CURVATURE * losses.curvature[rows.t] * total


@compiled
def _set_theta(
    rows: TaskRows, f: Array, f_step: Array, length: float, theta: Array
) -> tuple[float, float]:
    """Set theta at ``f + length * f_step``. Return its product with the step, and its size."""
    losses, t, first, anchor, trial = rows
    for i in range(len(f)):
        trial[i] = f[i] + length * f_step[i]
    task_steps(losses.table, first, anchor, trial, losses.smoothing[t], theta)
    c, total, size = losses.c[first : first + len(f)], 0.0, 0.0
    for i in range(len(f)):
        theta[i] *= c[i]
        total += theta[i] * f_step[i]
        size += abs(theta[i] * f_step[i])
    return total, size


@compiled
def _line_search(
    rows: TaskRows,
    f: Array,
    f_step: Array,
    proximal: tuple[float, float],
    decrement: float,
    theta: Array,
) -> tuple[float, bool]:
    """Find where the slope, which rises from -decrement, is small. Say if it is all rounding."""
    length, low, low_slope, high, high_slope = 1.0, 0.0, -decrement, np.inf, 0.0
    for trial in range(MOST_TRIALS):
        gain, size = _set_theta(rows, f, f_step, length, theta)
        slope = proximal[0] + length * proximal[1] - gain
        if max(decrement, abs(slope) / 10) < ROUNDING * (size + abs(proximal[0])):
            return length, True
        if abs(slope) <= FLAT_ENOUGH * decrement or (slope < 0.0 and high == np.inf):
            return length, False
        if slope <= 0.0:
            low, low_slope = length, slope
        else:  # An exponential may have overflowed.
            high, high_slope = length, slope if slope < np.inf else np.inf
        # A step that still overshoots after a few trials may be too long by orders of magnitude.
        most = 0.1 if low == 0.0 and trial >= 2 else 0.9
        length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), most)
    _set_theta(rows, f, f_step, low, theta)
    return low, True


@compiled
def _newton_step(inverse_root: Array, descent: Array, step: Array) -> float:
    """Set ``step`` to the inverse Hessian times ``descent``, and return their product."""
    decrement = 0.0
    for k in range(len(descent)):
        whitened = 0.0
        for j in range(k + 1):
            whitened += inverse_root[k, j] * descent[j]
        decrement += whitened**2
        step[k] = 0.0
        for j in range(k + 1):
            step[j] += whitened * inverse_root[k, j]
    return decrement
