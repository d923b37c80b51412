"""The origins and the scales that ``standardize=True`` takes from the training rows.

They depend on the numbers and not on their storage, and they follow any change of units.
"""

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.data import TaskData

ROUNDING = 1e-14  # A deviation below this share of the mean is no variation.
BLOCK = 2_000_000  # The entries that are sorted at a time.


def origins_and_scales(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, unless most of its rows hold one value.

    Such a column, a count or an indicator, has that value for its origin, so sparse rows stay
    sparse. Its variance is divided by twice the share of the other rows. At unit variance a rare
    word would be a huge number, and almost free of the penalty; this way, its size where it occurs
    does not depend on how rare it is.
    """
    weights = weights / weights.sum()
    origin, mean, variance, others = np.zeros((4, X.shape[1]))
    full = np.arange(X.shape[1])
    if sparse.issparse(X):  # These sums are final in the columns that are mostly zero.
        X = sparse.csc_array(X)
        mean, others = weights @ X, weights @ (X != 0)
        variance = weights @ (X * X) - mean**2
        full = np.flatnonzero(others > 0.49)
    width = max(BLOCK // X.shape[0], 1)
    for start in range(0, len(full), width):
        j = full[start : start + width]
        block = as_dense(X[:, j])
        median = _weighted_median(block, weights)  # A value that most rows hold is the median.
        block = block - median
        others[j], offset = weights @ (block != 0), weights @ block
        mean[j], variance[j] = median + offset, weights @ (block - offset) ** 2
        origin[j] = np.where(others[j] < 0.5 - 1e-9, median, mean[j])
    share = np.where(others > 0, np.minimum(2 * others, 1.0), 1.0)
    return origin, _or_size(np.sqrt(variance / share), mean)


def target_scales(data: TaskData, weights: Array) -> Array:
    """The standard deviation of each task's targets. A task without any gets a typical one."""
    task, n_tasks = data.task_index, data.n_tasks
    totals = np.bincount(task, weights, n_tasks)
    share = weights / np.where(totals > 0, totals, 1.0)[task]
    level = np.zeros(n_tasks)
    level[task[weights > 0]] = data.y[weights > 0]  # Any one target: a constant cancels exactly.
    y = data.y - level[task]
    mean = np.bincount(task, share * y, n_tasks)
    variance = np.bincount(task, share * (y - mean[task]) ** 2, n_tasks)
    scales = _or_size(np.sqrt(variance), level + mean)
    return np.where(totals > 0, scales, np.median(scales[totals > 0]))


def _or_size(deviation: Array, mean: Array) -> Array:
    """What does not vary is measured by its size."""
    size = np.abs(mean)
    return np.where(deviation > ROUNDING * size, deviation, np.where(size > 0, size, 1.0))


def _weighted_median(X: Array, weights: Array) -> Array:
    order = np.argsort(X, axis=0)
    middle = (weights[order].cumsum(axis=0) < 0.5).sum(axis=0)
    columns = np.arange(X.shape[1])
    return X[order[middle, columns], columns]
