"""The origins and the scales that ``standardize=True`` takes from the training rows.

They depend on the numbers and not on their storage, and they follow any change of units.
"""

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, read_only
from mtlcvx.data import TaskData
from mtlcvx.linalg.compiled import compiled

ROUNDING = 1e-14  # A deviation below this share of the mean is no variation.
BLOCK = 2_000_000  # The entries that are made dense at a time.


def origins_and_scales(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, unless most of its rows hold one value.

    Such a column, a count or an indicator, has that value for its origin, so sparse rows stay
    sparse. Its variance is divided by twice the share of the other rows. At unit variance a rare
    word would be a huge number, and almost free of the penalty; this way, its size where it occurs
    does not depend on how rare it is.
    """
    weights = weights / weights.sum()
    if sparse.issparse(X):  # These sums are final in the columns that are mostly zero.
        X = sparse.csc_array(X)
        mean = weights @ X
        moments = np.stack([0 * mean, weights @ (X != 0), mean, weights @ (X * X) - mean**2])
        full, width = np.flatnonzero(moments[1] > 0.49), max(BLOCK // X.shape[0], 1)
        for j in np.split(full, range(width, len(full), width)):
            moments[:, j] = _moments(read_only(X[:, j].toarray(order="C")), weights)
    else:
        moments = _moments(read_only(np.ascontiguousarray(X)), weights)
    usual, others, mean, variance = moments
    origin = np.where(others < 0.5 - 1e-9, usual, mean)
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


@compiled
def _moments(X: Array, weights: Array) -> Array:
    """Four rows: a column's usual value, the weight of its other values, its mean and variance.

    The usual value has over half the weight if any has (Boyer and Moore's majority vote).
    """
    moments, lead = np.zeros((4, X.shape[1])), np.zeros(X.shape[1])
    usual, others, mean, variance = moments[0], moments[1], moments[2], moments[3]
    for i in range(len(X)):
        for j in range(len(usual)):
            votes = lead[j] + (weights[i] if X[i, j] == usual[j] else -weights[i])
            usual[j], lead[j] = X[i, j] if votes < 0 else usual[j], abs(votes)
    for i in range(len(X)):
        for j in range(len(usual)):
            others[j] += weights[i] * (X[i, j] != usual[j])
            mean[j] += weights[i] * (X[i, j] - usual[j])  # A constant cancels exactly.
    for j in range(len(usual)):
        mean[j] += usual[j]
    for i in range(len(X)):
        for j in range(len(usual)):
            variance[j] += weights[i] * (X[i, j] - mean[j]) ** 2
    return moments
