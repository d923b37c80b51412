"""Constants that intercepts can absorb: the levels of the targets, and of some features.

Left in the data, a level such as a timestamp's would magnify every rounding error.
"""

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, as_dense

FAR = 8.0  # A feature is centred if its level is this many times its range,
SMALL_CONSTANT = 10.0  # unless it is a constant below this, which is not worth a copy of X.
FIRST_ROWS = 64  # Enough to rule out most features.


def feature_levels(X: Matrix) -> Array:
    """The level of each column that lies far from zero, and 0 for the rest; empty if none does."""
    if sparse.issparse(X):  # Only a column without zeros can lie far from zero.
        head = X[:FIRST_ROWS]
        far = np.flatnonzero(np.bincount(head.indices) == head.shape[0])
    else:
        far = np.flatnonzero(np.abs(X[0]) > FAR * np.ptp(X[:FIRST_ROWS], axis=0))
    if not len(far):
        return np.zeros(0)
    columns = as_dense(X[:, far])
    first, ranges = columns[0], np.ptp(columns, axis=0)
    moved = np.abs(first) > np.where(ranges > 0, FAR * ranges, SMALL_CONSTANT)
    levels = np.zeros(X.shape[1] if moved.any() else 0)
    levels[far[moved]] = first[moved]
    return levels


def without_levels(X: Matrix, levels: Array) -> Matrix:
    if not levels.size:
        return X
    if sparse.issparse(X):
        return sparse.csr_array((X.data - levels[X.indices], X.indices, X.indptr), X.shape)
    return X - levels


def target_levels(y: Array, c: Array, start: Array) -> Array:
    """Each task's mean target, for rows sorted by task. It is exact where they are all equal."""
    levels, occupied = np.zeros(len(start) - 1), np.flatnonzero(np.diff(start))
    if len(occupied):
        first = y[start[occupied]]
        deviations = c * (y - first.repeat(np.diff(start)[occupied]))
        sums, totals = (np.add.reduceat(x, start[occupied]) for x in (deviations, c))
        levels[occupied] = first + sums / totals
    return levels
