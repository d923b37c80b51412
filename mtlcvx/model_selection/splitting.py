"""Folds that keep every task, and the checks of anybody's folds."""

from collections.abc import Hashable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, check_cv
from sklearn.utils import check_random_state

from mtlcvx.arrays import Array, as_labels, encode
from mtlcvx.data import TaskData
from mtlcvx.estimators import tables


class TaskKFold(BaseCrossValidator):
    """K folds, each with its share of every task and, for classes, of every class in a task.

    Every task is in every training part. The row of a one-row task is therefore never held out,
    and every other row is held out once. Targets count as classes if they take two values or are
    not numbers.

    Parameters
    ----------
    task_column : as in the estimators. With None, the tasks are the columns of y or, if y is a
        vector, the ``groups`` given to `split`
    random_state : the seed of the shuffle
    """

    def __init__(
        self, n_splits: int = 5, *, task_column: Hashable = None, random_state: Any = 0
    ) -> None:
        self.n_splits, self.task_column, self.random_state = n_splits, task_column, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """The positions of the training rows and of the held-out rows, for each fold."""
        if self.task_column is not None and groups is not None:
            raise ValueError("TaskKFold would split the groups. Use GroupKFold or the like.")
        if self.task_column is None and groups is None and np.ndim(y) != 2:
            raise ValueError("TaskKFold needs a task_column, groups, or a y with a column a task.")
        if groups is not None and np.ndim(y) != 2:
            data = tables.observations(
                np.zeros((len(groups), 1)), _or_zeros(y, len(groups)), groups
            )
        else:
            data = labels_only(X, y, self.task_column)
        return _deal(data, self.n_splits, self.random_state)


def labels_only(X: Any, y: Any, task_column: Hashable) -> TaskData:
    """The tasks and the targets of a table, whose features may not be numbers yet."""
    X = tables.as_indexable(X)
    position = tables.column_position(X, task_column)
    tasks = None if position is None else tables.read_tasks(X, position)
    return tables.observations(np.zeros((X.shape[0], 1)), _or_zeros(y, X.shape[0]), tasks)


def strata(data: TaskData) -> Array:
    """A number for each observation's task or, where there are classes, its task and class."""
    values, target = encode(data.y)
    if len(values) > 2 and all(isinstance(value, int | float) for value in values.tolist()):
        return data.task_index
    return encode(data.task_index * len(values) + target)[1]


def row_strata(data: TaskData) -> Array:
    """Each row's stratum: the rarest, if it serves several tasks, and -1 if it serves none."""
    stratum = strata(data)
    order = np.argsort(np.bincount(stratum)[stratum], kind="stable")
    rows, first = np.unique(data.row_index[order], return_index=True)
    by_row = np.full(data.X.shape[0], -1)
    by_row[rows] = stratum[order[first]]
    return by_row


def make_splits(
    cv: Any, X: Any, y: Any, groups: Any, task_column: Hashable
) -> list[tuple[Array, Array]]:
    """The training and held-out positions of a number of folds, a splitter or a list of pairs."""
    data = labels_only(X, y, task_column)
    n_rows = data.X.shape[0]
    if not isinstance(cv, Integral):
        pairs = check_cv(cv).split(X, y, groups)
    elif groups is None:
        pairs = _deal(data, int(cv), 0)
    else:
        whole_groups = StratifiedGroupKFold(cv, shuffle=True, random_state=0)
        pairs = whole_groups.split(data.X, row_strata(data), encode(as_labels(groups, "groups"))[1])
    splits = []
    for train, test in pairs:
        try:
            train, test = (np.arange(n_rows)[np.asarray(part)] for part in (train, test))
        except IndexError as error:
            raise ValueError(f"cv does not suit the {n_rows:,} rows of X: {error}.") from None
        for row in np.intersect1d(train, test)[:1]:
            raise ValueError(f"cv puts row {row} in both the training and the held-out part.")
        splits.append((train, test))
    if not splits:
        raise ValueError("cv gives no splits.")
    return splits


def _deal(data: TaskData, n_splits: int, random_state: Any) -> Iterator[tuple[Array, Array]]:
    if not (isinstance(n_splits, Integral) and n_splits >= 2):
        raise ValueError(f"The number of folds must be a whole number >= 2, got {n_splits!r}.")
    n_rows = data.X.shape[0]
    # Line the rows up by task and class, and deal them to the folds in turn.
    order = np.lexsort((check_random_state(random_state).permutation(n_rows), row_strata(data)))
    order = order[~np.isin(order, data.row_index[data.task_sizes[data.task_index] == 1])]
    if len(order) < n_splits:
        raise ValueError(
            f"{n_splits} folds need as many rows to hold out, but of n_samples={n_rows} only "
            f"{len(order)} can be."
        )
    fold = np.full(n_rows, -1)
    fold[order] = np.arange(len(order)) % n_splits
    for k in range(n_splits):
        held = fold == k
        if data.shared:  # A row serves many tasks, so one of them may have lost all its rows.
            left = np.bincount(data.task_index, ~held[data.row_index])
            first = np.unique(data.task_index, return_index=True)[1]
            held[data.row_index[first[left == 0]]] = False
        yield np.flatnonzero(~held), np.flatnonzero(held)


def _or_zeros(y: Any, n_rows: int) -> Any:
    return np.zeros(n_rows) if y is None else y
