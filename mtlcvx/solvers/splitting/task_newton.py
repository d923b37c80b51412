"""Newton's method on one small problem a task."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.cholesky import inverse_root
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.dense_blocks import Blocks, correlate, gram, predict, task_block
from mtlcvx.losses import LOGISTIC, coordinate_step, dual_curvature, logistic_pull

MAX_STEPS = 50

Rows = tuple[int, Array, Array, Array, float]  # A loss's code, y, c, the last pulls, smoothing.


@compiled
def newton_tasks(
    blocks: Blocks,
    loss: tuple[int, Array, Array, float],
    spring: tuple[Array, Array],
    state: tuple[Array, Array, Array, Array, Array],
    resumed: bool,
) -> None:
    """Minimise each task's loss plus its spring, until the gradient has fallen far enough.

    A feature beyond the spring's is an intercept. The inverse Cholesky factor of a task's
    Hessian is kept for as long as it gives good steps. When ``resumed``, the predictions, and
    a smooth loss's theta, are still those of the weights.
    """
    code, targets, row_weights, smoothing = loss
    stiffness, centres = spring
    weights, predictions, all_theta, roots, stale = state
    reduction = 1e-4 if smoothing > 0.0 else 1e-2  # Of the squared gradient.
    n, n_held = weights.shape[1], len(stiffness)
    force, step, hessian = np.empty(n), np.empty(n), np.empty((n, n))

    for t in range(len(weights)):
        first, end = blocks.start[t], blocks.start[t + 1]
        y, c, theta = targets[first:end], row_weights[first:end], all_theta[first:end]
        w, centre, block = weights[t], centres[t], task_block(blocks, t)
        anchor, f, f_step, h = theta / c, predictions[first:end], np.zeros(len(y)), np.empty(len(y))
        rows = (code, y, c, anchor, smoothing)
        if not resumed:
            predict(block, w, f)
        if not resumed or smoothing > 0.0:
            _pull(rows, f, f_step, 0.0, theta)
        goal, previous = -1.0, np.inf
        for _ in range(MAX_STEPS):
            correlate(block, theta, force)
            for j in range(n_held):
                force[j] -= stiffness[j] * (w[j] - centre[j])
            decrement = np.inf if stale[t] else _newton_step(roots[t], force, step)
            if decrement <= goal:
                break
            if stale[t] or decrement > 0.02 * previous:
                total = 0.0
                for i in range(len(y)):
                    pull = theta[i] / c[i]
                    moving = pull != 0.0 and (smoothing == 0.0 or abs(pull) < 1.0)
                    h[i] = moving * c[i] / (dual_curvature(code, y[i], pull) + smoothing)
                    total += c[i]
                gram(block, h, hessian)
                for j in range(n):  # Without curvature in any row, an intercept needs a little.
                    hessian[j, j] += stiffness[j] if j < n_held else 1e-9 * total
                inverse_root(hessian, roots[t])
                stale[t], decrement = False, _newton_step(roots[t], force, step)
            if not decrement > 0.0:
                break
            goal, previous = goal if goal >= 0.0 else reduction * decrement, decrement

            predict(block, step, f_step)
            held, bend = 0.0, 0.0
            for j in range(n_held):
                held += stiffness[j] * (w[j] - centre[j]) * step[j]
                bend += stiffness[j] * step[j] ** 2
            length, settled = _line_search(rows, f, f_step, held, bend, decrement, theta)
            for j in range(n):
                w[j] += length * step[j]
            for i in range(len(y)):
                f[i] += length * f_step[i]
            if settled:
                break


@compiled
def _pull(rows: Rows, f: Array, f_step: Array, length: float, theta: Array) -> tuple[float, float]:
    """Set theta at ``f + length * f_step``. Return its product with the step, and its size."""
    code, y, c, anchor, smoothing = rows
    if code == LOGISTIC:
        for i in range(len(y)):
            theta[i] = c[i] * logistic_pull(y[i], f[i] + length * f_step[i])
    else:
        for i in range(len(y)):
            moved = f[i] + length * f_step[i]
            theta[i] = c[i] * coordinate_step(code, y[i], anchor[i], moved, smoothing)
    total, size = 0.0, 0.0
    for i in range(len(y)):
        total += theta[i] * f_step[i]
        size += abs(theta[i] * f_step[i])
    return total, size


@compiled
def _line_search(
    rows: Rows, f: Array, f_step: Array, held: float, bend: float, decrement: float, theta: Array
) -> tuple[float, bool]:
    """Find where the slope, which rises from -decrement, is small. Say if it is all rounding."""
    length, low, low_slope, high, high_slope = 1.0, 0.0, -decrement, np.inf, 0.0
    for _ in range(40):
        pulled, size = _pull(rows, f, f_step, length, theta)
        slope = held + length * bend - pulled
        if decrement < 1e-13 * (size + abs(held)):
            return length, True
        if abs(slope) <= 0.2 * decrement or (slope < 0.0 and high == np.inf):
            return length, False
        if slope > 0.0:
            high, high_slope = length, slope
        else:
            low, low_slope = length, slope
        length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return length, True


@compiled
def _newton_step(inverse_root: Array, force: Array, step: Array) -> float:
    """Set ``step`` to the inverse Hessian times ``force``, and return their product."""
    decrement = 0.0
    for k in range(len(force)):
        whitened = 0.0
        for j in range(k + 1):
            whitened += inverse_root[k, j] * force[j]
        decrement += whitened**2
        step[k] = 0.0
        for j in range(k + 1):
            step[j] += whitened * inverse_root[k, j]
    return decrement
