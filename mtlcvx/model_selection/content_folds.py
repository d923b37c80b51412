"""Folds that depend on what the rows hold, and not on how the table is written down.

Rows are ranked by their target and by one projection of their features, and tasks by their rows.
So the order of the rows and of the columns, and the names of tasks and levels, change no fold.
Equal rows are held out together: a copy cannot vouch for its original, and two copies act as one
row of weight 2.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.splitting import deal

TIE = 1e-10  # Of the range. Values so close differ by rounding alone.


def content_folds(training: Training, n_splits: int) -> list[tuple[Array, Array]]:
    """The training and the held-out positions among the user's rows, as `deal` divides them."""
    problem = training.unpenalised(average=False)
    data, weights, y = problem.data, problem.weights, problem.targets
    used, row = np.unique(data.row_index, return_inverse=True)
    X, task = data.X[used], np.zeros(len(used), dtype=int)
    if not data.shared:
        task[row] = data.task_index
    pull = np.bincount(row, weights * (y - np.average(y, weights=weights)))
    target = _ranks(np.bincount(row, y))
    content = _joint(target, _ranks(X @ (pull @ X)))
    signature = np.bincount(task[row], weights * np.sqrt(1.0 + content[row]))
    task = np.argsort(np.argsort(_ranks(signature), kind="stable"))[task]

    _, first, distinct = np.unique(_joint(task, content), return_index=True, return_inverse=True)
    ranked = TaskData(np.zeros((len(first), 1)), target[first], task[first])
    rows, splits = training.rows[used], []
    for _, test in deal(ranked, None, n_splits, 0):
        held = np.isin(distinct, test)
        splits.append((rows[~held], rows[held]))
    return splits


def _ranks(values: Array) -> Array:
    distinct, index = np.unique(values, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=distinct[0]) > TIE * np.ptp(distinct))[index]


def _joint(first: Array, second: Array) -> Array:
    """The ranks of pairs of ranks."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
