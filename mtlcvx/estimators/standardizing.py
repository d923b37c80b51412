"""The origins and the scales that ``standardize=True`` takes from the training rows.

They depend on the numbers and not on their storage, and they follow any change of units.
"""

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, as_dense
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
        block = np.ascontiguousarray(as_dense(X[:, j]), dtype=float)
        usual = _majority_vote(block, weights)
        block = block - usual
        others[j], offset = weights @ (block != 0), weights @ block
        mean[j], variance[j] = usual + offset, weights @ (block - offset) ** 2
        origin[j] = np.where(others[j] < 0.5 - 1e-9, usual, mean[j])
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
def _majority_vote(X: Array, weights: Array) -> Array:
    """Each column's value with over half the weight, or else one of its values (Boyer-Moore)."""
    leader, lead = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            lead[j] += weights[i] if X[i, j] == leader[j] else -weights[i]
            if lead[j] < 0:
                leader[j], lead[j] = X[i, j], -lead[j]
    return leader
