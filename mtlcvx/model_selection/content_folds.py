"""Folds that depend on what the rows hold, and not on how the table is written down.

The rows are sorted by their content, and the tasks and groups by their rows, before `deal` shuffles
them. So the order of the rows and of the columns, and the names of tasks and levels, change no
fold.

Copies of a row are held out together: a copy cannot vouch for its original, and two copies act as
one row of weight 2. But where the features take few values, equal rows are separate observations.
Holding those out together would leave only the opposite class to train on.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, encode
from mtlcvx.estimators import tables
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.splitting import deal, group_numbers, require_folds

TIE = 1e-10  # Of the range. Values so close differ by rounding alone.
ROUNDING = 1e-13  # Of the sum of the terms' sizes.
DISCRETE = 0.75  # Features are discrete if, among distinct rows, a smaller share of them differ.


@dataclass(frozen=True)
class ContentFolds:
    """What a number of folds means to a search. It divides the rows once they are all numbers."""

    n_splits: int
    seed: int = 0

    def __post_init__(self) -> None:
        require_folds(self.n_splits)

    def divide(self, training: Training, groups: Any = None) -> list[tuple[Array, Array]]:
        """The training and the held-out positions among the user's rows."""
        data, n_rows = training.data, len(training.sample_weight)
        used, first, row = np.unique(data.row_index, return_index=True, return_inverse=True)
        rows, y = training.rows[used], _as_numbers(data.y)
        weights = training.sample_weight[rows]
        task = np.zeros(len(used), dtype=int) if data.shared else data.task_index[first]
        features, content = _row_ranks(training, y, used, row, task)
        task = _renumbered(task, content, weights)

        unit = content = _joint(task, content)  # A unit is held out as one.
        discrete = features.max() + 1 < max(DISCRETE * (content.max() + 1), self.n_splits)
        if discrete or groups is not None:
            unit = np.argsort(np.lexsort((weights, content)))
        leader = np.unique(unit, return_index=True)[1]
        if groups is not None:
            groups = _renumbered(group_numbers(groups, n_rows)[rows], content, weights)[leader]

        Y = np.full((len(used), data.n_tasks if data.shared else 1), np.nan)
        Y[row, data.task_index if data.shared else 0] = y
        Y, tasks = (Y[leader], None) if data.shared else (Y[leader, 0], task[leader])
        labels = tables.observations(np.zeros((len(leader), 1)), Y, tasks, empty_columns=True)
        splits = deal(labels, groups, self.n_splits, self.seed, or_whole_tasks=True)
        held = (np.isin(unit, test) for _, test in splits)
        return [(rows[~mask], rows[mask]) for mask in held]


def _as_numbers(y: Array) -> Array:
    return (y if y.dtype.kind == "f" else encode(y)[1]).astype(float)


def _row_ranks(
    training: Training, y: Array, used: Array, row: Array, task: Array
) -> tuple[Array, Array]:
    """The ranks of the ``used`` rows of X by their features alone, and by all that they hold.

    The second go by the target, then along the features' covariance with it. No origin changes
    either. Arbitrary projections then tell apart the rows that are still level.
    """
    data, weights, rng = training.data, training.observed_weights, np.random.default_rng(0)
    X, deviations = data.X[used], _centred(y, data.task_index, weights)
    signed = np.bincount(row, weights * deviations)
    covariance, size = signed @ X, np.abs(signed) @ abs(X)
    covariance[np.abs(covariance) < ROUNDING * size] = 0.0
    along = _centred(X @ covariance, task, np.bincount(row, weights))

    features = _ranks(X @ (rng.normal(size=len(size)) / np.where(size > 0, size, 1.0)))
    by_column = rng.normal(size=data.n_tasks)[data.task_index] if data.shared else 1.0
    keys = [_ranks(np.bincount(row, deviations)), _ranks(along), features]
    for values in [y] if training.offset is None else [y, training.offset]:
        keys.append(_ranks(np.bincount(row, by_column * (1.0 + _ranks(values)))))
    return features, reduce(_joint, keys)


def _renumbered(owner: Array, content: Array, weights: Array) -> Array:
    """Each row's task or group, numbered by the rows that it has."""
    signature = np.bincount(owner, weights * np.sqrt(np.pi + content))
    return np.argsort(np.argsort(_ranks(signature), kind="stable"))[owner]


def _centred(values: Array, task: Array, weights: Array) -> Array:
    return values - np.bincount(task, weights * values)[task] / np.bincount(task, weights)[task]


def _ranks(values: Array) -> Array:
    distinct, index = np.unique(values, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=distinct[0]) > TIE * np.ptp(distinct))[index]


def _joint(first: Array, second: Array) -> Array:
    """The ranks of pairs of ranks."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
