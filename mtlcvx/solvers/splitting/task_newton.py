"""Newton's method on one small problem a task."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.compiled import compiled
from mtlcvx.design import weighted_gram
from mtlcvx.losses import LOGISTIC, coordinate_step, dual_curvature
from mtlcvx.solvers.cholesky import inverse_root

MAX_STEPS = 50


@compiled
def newton_tasks(
    design: tuple[Array, Array, Array],
    loss: tuple[int, Array, Array, float],
    spring: tuple[Array, Array],
    state: tuple[Array, Array, Array, Array],
) -> None:
    """Minimise each task's loss plus its spring, until the gradient has fallen a hundredfold.

    A column of X beyond the spring's is an intercept. The inverse Cholesky factor of a task's
    Hessian is kept for as long as it gives good steps.
    """
    X, row, start = design
    code, y, c, smoothing = loss
    stiffness, centres = spring
    weights, theta, roots, stale = state
    n, n_held = X.shape[1], len(stiffness)
    anchor = theta / c
    f, f_step, curvature = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    gradient, whitened, step, hessian = np.empty(n), np.empty(n), np.empty(n), np.empty((n, n))

    for t in range(len(weights)):
        first, end, w, centre = start[t], start[t + 1], weights[t], centres[t]
        _predict(X, row, first, end, w, f)
        for i in range(first, end):
            theta[i] = c[i] * coordinate_step(code, y[i], anchor[i], f[i], smoothing)
        goal, previous = -1.0, np.inf
        for _ in range(MAX_STEPS):
            gradient[:] = 0.0
            for i in range(first, end):
                if theta[i] != 0.0:
                    x, weight = X[row[i]], theta[i]
                    for j in range(n):
                        gradient[j] -= weight * x[j]
            for j in range(n_held):
                gradient[j] += stiffness[j] * (w[j] - centre[j])

            decrement = np.inf if stale[t] else _whiten(roots[t], gradient, whitened)
            if decrement <= goal:
                break
            if stale[t] or decrement > 0.02 * previous:
                total = 0.0
                for i in range(first, end):
                    pull = theta[i] / c[i]
                    moving = pull != 0.0 and (smoothing == 0.0 or abs(pull) < 1.0 - 1e-15)
                    curvature[i] = moving * c[i] / (dual_curvature(code, y[i], pull) + smoothing)
                    total += c[i]
                weighted_gram(X, row, curvature, first, end, hessian)
                for j in range(n):  # Without curvature in any row, an intercept needs a little.
                    hessian[j, j] += stiffness[j] if j < n_held else 1e-6 * total
                inverse_root(hessian, roots[t])
                stale[t], decrement = False, _whiten(roots[t], gradient, whitened)
            if goal < 0.0:
                goal = 1e-4 * decrement
            if not decrement > 0.0:
                break
            previous, step[:] = decrement, 0.0
            for k in range(n):
                for j in range(k + 1):
                    step[j] -= whitened[k] * roots[t, k, j]
            _predict(X, row, first, end, step, f_step)

            # Search for a zero of the slope, which rises along the step from -decrement.
            held, bend = 0.0, 0.0
            for j in range(n_held):
                held += stiffness[j] * (w[j] - centre[j]) * step[j]
                bend += stiffness[j] * step[j] ** 2
            length, low, low_slope, high, high_slope = 1.0, 0.0, -decrement, np.inf, 0.0
            settled = False
            for trial in range(30):
                slope, size = held + length * bend, abs(held)
                for i in range(first, end):
                    moved = f[i] + length * f_step[i]
                    theta[i] = c[i] * coordinate_step(code, y[i], anchor[i], moved, smoothing)
                    slope -= theta[i] * f_step[i]
                    size += abs(theta[i] * f_step[i])
                settled = decrement < 1e-13 * size
                if abs(slope) <= 0.2 * decrement or settled or trial == 29:
                    break
                if slope > 0.0:
                    high, high_slope = length, slope
                elif high < np.inf:
                    low, low_slope = length, slope
                else:
                    break
                length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
            for j in range(n):
                w[j] += length * step[j]
            for i in range(first, end):
                f[i] += length * f_step[i]
            if settled:
                break


@compiled
def _predict(X: Array, row: Array, first: int, end: int, w: Array, f: Array) -> None:
    for i in range(first, end):
        x, total = X[row[i]], 0.0
        for j in range(len(w)):
            total += x[j] * w[j]
        f[i] = total


@compiled
def _whiten(inverse_root: Array, gradient: Array, whitened: Array) -> float:
    decrement = 0.0
    for k in range(len(gradient)):
        total = 0.0
        for j in range(k + 1):
            total += inverse_root[k, j] * gradient[j]
        whitened[k] = total
        decrement += total * total
    return decrement
