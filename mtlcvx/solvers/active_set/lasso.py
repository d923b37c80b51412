"""The quadratic model under L1: an active-set method for each task (Osborne et al., 2000).

With the signs of the active weights fixed, the model is a quadratic. Each step moves towards its
minimum, and stops where a weight reaches zero, which then leaves. At the minimum, the weights that
most violate their optimality conditions enter. A Cholesky factor follows these changes.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.solvers.active_set.hessians import WorkingSet

LEAST_PIVOT = 1e-11  # Of the diagonal, so that a dependent feature can take the place of another.
VIOLATION = 1e-12  # Of the strength: less is rounding.


@compiled
def minimise_lassos(
    G: Array, working: WorkingSet, change: Array, U: Array, W: Array, strengths: Array, ridge: float
) -> None:
    """Add ``change`` to U, which has the working set's columns, and move U and W to the minimum."""
    for t in range(len(W)):
        own = t % len(working.counts)
        features = working.features[own, : working.counts[own]]
        u, w, alpha = U[t, : len(features)], np.empty(len(features)), np.empty(len(features))
        for k, j in enumerate(features):
            u[k], w[k], alpha[k] = u[k] + change[t, j], W[t, j], strengths[j]
        _minimise(G[t % len(G)], ridge, u, w, alpha)
        for k, j in enumerate(features):
            W[t, j] = w[k]


@compiled
def _minimise(G: Array, ridge: float, u: Array, w: Array, alpha: Array) -> None:
    size, n_active = len(w), 0
    root, step = np.empty((size, size)), np.empty(size)
    active, signs = np.empty(size, np.int64), np.zeros(size)
    for j in range(size):
        if w[j] != 0.0:
            active[n_active], signs[j], n_active = j, np.sign(w[j]), n_active + 1
    _extend(root, G, ridge, active[:n_active], np.int64(0))

    for _ in range(10 * size + 1):  # Rounding could make it cycle.
        for k, j in enumerate(active[:n_active]):
            step[k] = u[j] - ridge * w[j] - alpha[j] * signs[j]
        _solve(root, step[:n_active])
        length, leaving = 1.0, -1
        for k, j in enumerate(active[:n_active]):
            if signs[j] * (w[j] + length * step[k]) < 0.0:
                length, leaving = -w[j] / step[k], k
        for k, j in enumerate(active[:n_active]):
            change, column = length * step[k], G[j]
            w[j] += change
            for i in range(size):
                u[i] -= change * column[i]
        if leaving >= 0:
            w[active[leaving]] = signs[active[leaving]] = 0.0
            _remove(root, active[:n_active], leaving)
            n_active -= 1
            continue

        largest = 0.0
        for j in range(size):
            if signs[j] == 0.0:
                largest = max(largest, abs(u[j]) / alpha[j] - 1)
        if not largest > VIOLATION:
            return
        known = n_active
        for j in range(size):
            if signs[j] == 0.0 and abs(u[j]) / alpha[j] - 1 >= largest / 2:
                active[n_active], signs[j], n_active = j, np.sign(u[j]), n_active + 1
        _extend(root, G, ridge, active[:n_active], known)


@compiled
def _extend(root: Array, G: Array, ridge: float, active: Array, known: int) -> None:
    """Extend the lower triangular factor from the first ``known`` active features to them all.

    It goes column by column, since the entries of a column need not wait for each other.
    """
    for k, j in enumerate(active):
        if k >= known:
            diagonal = G[j, j] + ridge
            pivot = max(diagonal - _dot(root[k], root[k], k), 0.0) + LEAST_PIVOT * diagonal
            root[k, k] = np.sqrt(pivot)
        inverse = 1 / root[k, k]
        for i in range(max(k + 1, known), len(active)):
            root[i, k] = (G[j, active[i]] - _dot(root[i], root[k], k)) * inverse


@compiled
def _remove(root: Array, active: Array, position: int) -> None:
    """Delete a row of the factor, and make it triangular again by Givens rotations."""
    last = len(active) - 1
    for i in range(position, last):
        active[i] = active[i + 1]
        for k in range(i + 2):
            root[i, k] = root[i + 1, k]
    for k in range(position, last):
        length = np.sqrt(root[k, k] ** 2 + root[k, k + 1] ** 2)
        cos, sin = root[k, k] / length, root[k, k + 1] / length
        for i in range(k, last):
            left, right = root[i, k], root[i, k + 1]
            root[i, k], root[i, k + 1] = cos * left + sin * right, cos * right - sin * left


@compiled
def _dot(first: Array, second: Array, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += first[k] * second[k]
    return total


@compiled
def _solve(root: Array, x: Array) -> None:
    for i in range(len(x)):
        x[i] = (x[i] - _dot(root[i], x, i)) / root[i, i]
    for i in range(len(x) - 1, -1, -1):
        row = root[i]
        x[i] = value = x[i] / row[i]
        for k in range(i):
            x[k] -= value * row[k]
