"""A sparse matrix whose products are compiled, since SciPy's checks outlast a small product."""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled


class SparseRows(NamedTuple):
    """Row r has the ``entry[k]`` at ``column[k]``, for k from ``start[r]`` to ``start[r + 1]``."""

    start: Array
    column: Array
    entry: Array
    n_columns: int

    @classmethod
    def of(cls, matrix: Matrix) -> "SparseRows":
        places = (each.astype(np.uint32) for each in (matrix.indptr, matrix.indices))
        return cls._make((*places, matrix.data, matrix.shape[1]))

    @property
    def row(self) -> Array:
        """That of each entry."""
        return np.arange(len(self.start) - 1).repeat(np.diff(self.start))

    def spans(self) -> Array:
        """How far apart the first and the last entry of each row are."""
        spans, filled = np.zeros(len(self.start) - 1, int), np.flatnonzero(np.diff(self.start))
        starts, column = self.start[filled], self.column
        spans[filled] = np.maximum.reduceat(column, starts) - np.minimum.reduceat(column, starts)
        return spans

    def take(self, kept: Array) -> "SparseRows":
        """The rows in a mask."""
        if kept.all():
            return self
        counts = np.diff(self.start)
        start, entries = np.append(0, counts[kept].cumsum()).astype(np.uint32), kept.repeat(counts)
        return SparseRows(start, self.column[entries], self.entry[entries], self.n_columns)

    def times(self, x: Array) -> Array:
        return _times(*self[:3], x)

    def transpose_times(self, y: Array) -> Array:
        return _transpose_times(*self, y)

    def add_outer(self, band: Array, weights: Array) -> None:
        """Add the outer product of each row with itself, times its weight, to a band."""
        _add_outer(*self[:3], band, weights)


def stacked(matrices: tuple[SparseRows, ...]) -> SparseRows:
    """The rows of each in turn."""
    if len(matrices) == 1:
        return matrices[0]
    starts, columns, entries, (n_columns, *_) = zip(*matrices, strict=True)
    start = np.concatenate([[0], *map(np.diff, starts)]).cumsum().astype(np.uint32)
    return SparseRows(start, np.concatenate(columns), np.concatenate(entries), n_columns)


@compiled
def _times(start: Array, column: Array, entry: Array, x: Array) -> Array:
    y = np.zeros(len(start) - 1)
    for r in range(len(y)):
        for k in range(start[r], start[r + 1]):
            y[r] += entry[k] * x[column[k]]
    return y


@compiled
def _transpose_times(start: Array, column: Array, entry: Array, n_columns: int, y: Array) -> Array:
    x = np.zeros(n_columns)
    for r in range(len(y)):
        for k in range(start[r], start[r + 1]):
            x[column[k]] += entry[k] * y[r]
    return x


@compiled
def _add_outer(start: Array, column: Array, entry: Array, band: Array, weights: Array) -> None:
    for r in range(len(weights)):
        if weights[r] != 0.0:
            for a in range(start[r], start[r + 1]):
                i, weighted = column[a], weights[r] * entry[a]
                for b in range(start[r], start[r + 1]):
                    if column[b] >= i:
                        band[i, column[b] - i] += weighted * entry[b]
