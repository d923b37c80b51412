"""Compiled products with one task's dense rows.

The rows are stored feature by feature, so that the inner loops run along a task's many
observations and not along its few features.
"""

from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg import threads
from mtlcvx.linalg.compiled import compiled

CHUNK = 1024  # Observations at a time, to stay in the cache.
TURNED = 504  # The same, for rows that are first turned into columns. Powers of two clash there.
LARGE, LONG_TASK = 2e7, 1e5  # Entries of X, in all and per task.

Block: TypeAlias = tuple[Array, int]  # Features by rows, and the column at which a task begins.


class Blocks(NamedTuple):
    """Observation i is ``columns[:, place[i]]``."""

    columns: Array
    place: Array
    start: Array

    def predict(self, W: Array) -> Array:
        return _predict_all(self, np.ascontiguousarray(W.T))

    def correlate(self, theta: Array) -> Array:
        return _correlate_all(self, theta).T

    def grams(self, weights: Array) -> Array:
        shape = len(self.start) - 1, len(self.columns), len(self.columns)
        return _gram_all(self, weights, np.empty(shape))  # NumPy's large arrays fill faster.


class RowBlocks:
    """The products of `Blocks`, on an X that is left where it lies. Threads share the tasks."""

    def __init__(self, X: Array, start: Array) -> None:
        self.X, self.tasks = X, [slice(*ends) for ends in pairwise(start)]

    @staticmethod
    def suits(X: Array, row: Array, n_tasks: int) -> bool:
        """Whether X is in order, and too large for `Blocks` to pay for its copy."""
        return X.size > max(LARGE, LONG_TASK * n_tasks) and np.array_equal(row, np.arange(len(X)))

    def predict(self, W: Array) -> Array:
        X, tasks, f = self.X, self.tasks, np.empty(len(self.X))
        threads.for_each(len(tasks), lambda t: np.dot(X[tasks[t]], W[:, t], out=f[tasks[t]]))
        return f

    def correlate(self, theta: Array) -> Array:
        X, tasks, U = self.X, self.tasks, np.empty((len(self.tasks), self.X.shape[1]))
        threads.for_each(len(tasks), lambda t: np.dot(theta[tasks[t]], X[tasks[t]], out=U[t]))
        return U.T

    def grams(self, weights: Array) -> Array:
        X, tasks, G = self.X, self.tasks, np.zeros((len(self.tasks), *[self.X.shape[1]] * 2))
        threads.for_each(len(tasks), lambda t: _add_gram(X[tasks[t]], weights[tasks[t]], G[t]))
        return G


def lay_out(X: Array, row: Array, start: Array, shared: bool) -> Blocks:
    """``shared`` rows are stored once. Others are in order, so that no product has to copy them."""
    if shared:
        return Blocks(np.array(X.T, order="C"), row, start)
    columns = np.empty((X.shape[1], len(row)))
    for first in range(0, len(row), CHUNK):
        columns[:, first : first + CHUNK] = X.take(row[first : first + CHUNK], axis=0).T
    return Blocks(columns, np.arange(len(row)), start)


@compiled
def task_block(blocks: Blocks, t: int) -> Block:
    """Task t's rows: in place if they are adjacent, otherwise a copy."""
    place = blocks.place[blocks.start[t] : blocks.start[t + 1]]
    if _adjacent(place):
        return blocks.columns, place[0] if len(place) else 0
    return task_features(blocks, t, np.arange(len(blocks.columns)))


@compiled
def task_features(blocks: Blocks, t: int, features: Array) -> Block:
    """A copy of these features in task t's rows."""
    place = blocks.place[blocks.start[t] : blocks.start[t + 1]]
    copied, adjacent = np.empty((len(features), len(place))), _adjacent(place)
    for j in range(len(features) if len(place) else 0):
        column, row = blocks.columns[features[j]], copied[j]
        if adjacent:
            column = column[place[0] :]
            for i in range(len(place)):
                row[i] = column[i]
        else:
            for i in range(len(place)):
                row[i] = column[place[i]]
    first: Any = np.int64(0)  # A literal zero would have the callers compiled a second time.
    return copied, first


@compiled
def _adjacent(place: Array) -> bool:
    adjacent = True
    for i in range(1, len(place)):
        adjacent &= place[i] == place[i - 1] + 1
    return adjacent


@compiled
def predict(block: Block, w: Array, f: Array) -> None:
    """f = X w."""
    columns, first = block
    for i in range(len(f)):
        f[i] = 0.0
    for j in range(len(w)):
        column, weight = columns[j, first : first + len(f)], w[j]
        if weight != 0.0:
            for i in range(len(f)):
                f[i] += weight * column[i]


@compiled
def correlate(block: Block, theta: Array, u: Array) -> None:
    """u = X' theta."""
    columns, first = block
    for j in range(len(u)):
        column, total = columns[j, first : first + len(theta)], 0.0
        for i in range(len(theta)):
            total += theta[i] * column[i]
        u[j] = total


@compiled
def gram(block: Block, weights: Array, G: Array) -> None:
    """Set G, or its first rows and columns, to X' diag(weights) X.

    It sums the lower triangle in tiles of three by three, which stay in the processor's registers.
    That takes half the time of BLAS, whose product for symmetric matrices Numba does not call.
    """
    (columns, first), n = block, len(block[0])
    sums, weighted = np.zeros((n + 2, n + 2)), np.empty((3, min(CHUNK, len(weights))))
    for begin in range(0, len(weights), CHUNK):
        chunk, offset = weights[begin : begin + CHUNK], np.uint64(first + begin)
        for j in range(0, n, 3):
            for k in range(3):
                for i in range(np.uint64(len(chunk))):
                    weighted[k, i] = chunk[i] * columns[min(j + k, n - 1), offset + i]
            for k in range(0, j + 1, 3):
                second, third = min(k + 1, n - 1), min(k + 2, n - 1)
                ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                for i in range(np.uint64(len(chunk))):
                    a, b, c, at = weighted[0, i], weighted[1, i], weighted[2, i], offset + i
                    x, y, z = columns[k, at], columns[second, at], columns[third, at]
                    ax, ay, az = ax + a * x, ay + a * y, az + a * z
                    bx, by, bz = bx + b * x, by + b * y, bz + b * z
                    cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
                for place, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                    sums[j + place // 3, k + place % 3] += total
    for j in range(n):
        for k in range(j + 1):
            G[j, k] = G[k, j] = sums[j, k]


@compiled
def _add_gram(X: Array, weights: Array, G: Array) -> None:
    """G += X' diag(weights) X, for X stored row by row."""
    columns, part = np.empty((len(G), TURNED)), np.empty_like(G)
    for first in range(0, len(X), TURNED):
        rows = X[first : first + TURNED]
        for j in range(len(G)):
            for i in range(len(rows)):
                columns[j, i] = rows[i, j]
        gram((columns, np.int64(0)), weights[first : first + TURNED], part)
        G += part


@compiled
def _predict_all(blocks: Blocks, weights_by_task: Array) -> Array:
    f = np.empty(len(blocks.place))
    for t in range(len(weights_by_task)):
        predict(task_block(blocks, t), weights_by_task[t], f[blocks.start[t] : blocks.start[t + 1]])
    return f


@compiled
def predict_shared(columns: Array, weights_by_task: Array) -> Array:
    """Every task's prediction for every row."""
    f = np.empty((len(weights_by_task), columns.shape[1]))
    for t in range(len(f)):
        predict((columns, np.int64(0)), weights_by_task[t], f[t])
    return f


@compiled
def _correlate_all(blocks: Blocks, theta: Array) -> Array:
    by_task = np.empty((len(blocks.start) - 1, len(blocks.columns)))
    for t in range(len(by_task)):
        correlate(task_block(blocks, t), theta[blocks.start[t] : blocks.start[t + 1]], by_task[t])
    return by_task


@compiled
def _gram_all(blocks: Blocks, weights: Array, grams: Array) -> Array:
    for t in range(len(grams)):
        gram(task_block(blocks, t), weights[blocks.start[t] : blocks.start[t + 1]], grams[t])
    return grams
