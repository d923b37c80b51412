"""Folds that keep every task, and the checks of anybody's folds."""

from collections.abc import Hashable, Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_random_state

from mtlcvx.arrays import Array, as_labels, encode
from mtlcvx.data import TaskData
from mtlcvx.estimators import tables


class NothingToScoreError(ValueError):
    def __init__(
        self,
        message: str = "No held-out row belongs to a task with training rows, and the model has "
        "no shared mean to predict a new task by. The folds must divide the rows within each "
        "task, not the tasks themselves.",
    ) -> None:
        super().__init__(message)


class TaskKFold(BaseCrossValidator):
    """Cross-validation folds that each hold their share of every task, and of its classes.

    Every task is in every training part. So the row of a one-row task is never held out, and every
    other row is held out once. A task's targets count as classes if they take two values or are not
    numbers.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    task_column : str or int, optional
        The name or the position of the column of X that holds the tasks. With None, the tasks are
        the columns of y or, if y is a vector, the ``groups`` given to `split`.
    random_state : int, RandomState or None
        The seed of the shuffle.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from mtlcvx import MTRLRegressor, TaskKFold, as_table, datasets
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> folds = TaskKFold(2, task_column=-1)
    >>> print(f"{cross_val_score(MTRLRegressor(task_column=-1), X, y, cv=folds).mean():.2f}")
    0.97
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, task_column: Hashable = None, random_state: Any = 0
    ) -> None:
        self.n_splits, self.task_column, self.random_state = n_splits, task_column, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored. They are here for scikit-learn.

        Returns
        -------
        int
            ``n_splits``.

        Examples
        --------
        >>> from mtlcvx import TaskKFold
        >>> TaskKFold(3).get_n_splits()
        3
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Divide the rows into folds.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The rows.
        y : array, optional
            The targets, from which the classes are read.
        groups : array of shape (n_rows,), optional
            Each group, such as the patient behind several rows, is held out whole. A group that
            spans tasks may take all the rows of a task with it. If the tasks are in neither X nor
            y, the groups are the tasks instead.

        Yields
        ------
        train, test : array of int
            The positions of a fold's training rows and of its held-out rows.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import TaskKFold
        >>> X = pd.DataFrame({"x": range(6), "site": list("aabbbb")})
        >>> for train, test in TaskKFold(2, task_column="site").split(X):
        ...     print(*X["site"][test])
        a b b
        a b b
        """
        y = tables.as_targets(y)
        if self.task_column is not None or np.ndim(y) == 2:
            data = labels_only(X, y, self.task_column)
            return deal(data, groups, self.n_splits, self.random_state)
        if groups is None:
            raise ValueError(
                "TaskKFold needs a task_column, groups, or a y with a column per task."
            )
        data = tables.observations(np.zeros((len(groups), 1)), _or_zeros(y, len(groups)), groups)
        return deal(data, None, self.n_splits, self.random_state)


def labels_only(X: Any, y: Any, task_column: Hashable) -> TaskData:
    """The tasks and the targets of a table, whose features may not be numbers yet."""
    X = tables.as_indexable(X)
    position = tables.column_position(X, task_column)
    tasks = None if position is None else tables.read_tasks(X, position)
    nothing = np.zeros((X.shape[0], 1))
    return tables.observations(nothing, _or_zeros(y, X.shape[0]), tasks, empty_columns=True)


def strata(data: TaskData) -> Array:
    """A number for each observation's task or, where there are classes, its task and class."""
    values, target = encode(data.y)
    keys, stratum = encode(data.task_index * len(values) + target)
    numbers = np.full(len(values), values.dtype.kind in "biuf")
    if values.dtype == object:
        numbers = np.array([isinstance(value, int | float) for value in values])
    if len(values) <= 2 or not numbers.any():
        return stratum
    # Beside tasks with numbers, some may have classes. Two rows alone do not show that.
    classes = (np.bincount(keys // len(values), minlength=data.n_tasks) == 2) & (
        data.task_sizes > 2
    )
    kind = np.where(classes[data.task_index] | ~numbers[target], target, 0)
    return encode(data.task_index * len(values) + kind)[1]


def row_strata(data: TaskData) -> Array:
    """Each row's stratum: the rarest, if it serves several tasks, and -1 if it serves none."""
    return _group_strata(data, np.arange(data.X.shape[0]))


def _group_strata(data: TaskData, group: Array) -> Array:
    stratum = strata(data)
    order = np.argsort(np.bincount(stratum)[stratum], kind="stable")
    observed, first = np.unique(group[data.row_index[order]], return_index=True)
    by_group = np.full(group.max() + 1, -1)
    by_group[observed] = stratum[order[first]]
    return by_group


def make_splits(
    cv: Any, X: Any, y: Any, task_column: Hashable, **metadata: Any
) -> list[tuple[Array, Array]]:
    """The training and held-out positions of a number of folds, a splitter or a list of pairs.

    The metadata, such as ``groups``, goes to the splitter.
    """
    X, y = tables.as_indexable(X), tables.as_targets(y)
    data = labels_only(X, y, task_column)
    n_rows = data.X.shape[0]
    if isinstance(cv, Integral):
        pairs = deal(data, metadata.get("groups"), int(cv), 0, or_whole_tasks=True)
    else:
        pairs = check_cv(cv).split(X, y, **metadata)
    splits = []
    for train, test in pairs:
        try:
            train, test = (np.arange(n_rows)[np.asarray(part)] for part in (train, test))
        except IndexError as error:
            raise ValueError(f"cv does not suit the {n_rows:,} rows of X: {error}.") from None
        for row in test[np.isin(test, train, kind="table")][:1]:
            raise ValueError(f"cv puts row {row} in both the training and the held-out part.")
        splits.append((train, test))
    if not splits:
        raise ValueError("cv gives no splits.")
    return splits


def require_folds(n_splits: Any) -> None:
    if not (isinstance(n_splits, Integral) and int(n_splits) >= 2):
        raise ValueError(f"The number of folds must be a whole number >= 2, got {n_splits!r}.")


def group_numbers(groups: Any, n_rows: int) -> Array:
    group = encode(as_labels(groups, "groups"))[1]
    if len(group) != n_rows:
        raise ValueError(f"X has {n_rows} rows but groups has {len(group)}.")
    return group


def deal(
    data: TaskData, groups: Any, n_splits: int, random_state: Any, or_whole_tasks: bool = False
) -> Iterator[tuple[Array, Array]]:
    """Line the groups up by task and class, and deal them to the folds in turn.

    Without groups, each row is one. A group that is a whole task stays in the training part,
    unless every group is one and ``or_whole_tasks`` allows them to be held out.
    """
    require_folds(n_splits)
    n_rows = data.X.shape[0]
    group = np.arange(n_rows) if groups is None else group_numbers(groups, n_rows)
    stratum = _group_strata(data, group)
    rng = check_random_state(random_state)
    order = np.lexsort((rng.permutation(len(stratum)), stratum))
    if groups is None:
        whole = data.row_index[data.task_sizes[data.task_index] == 1]
    else:
        whole = _whole_tasks(data, group)
    if (dividing := ~np.isin(order, whole)).any() or not or_whole_tasks:
        order = order[dividing]
    if len(order) < n_splits:
        shortage = (
            f"rows to hold out, but of n_samples={n_rows} only {len(order)} can be"
            if groups is None
            else f"groups to hold out, but only {len(order)} can be. The groups must divide the "
            "rows within each task, not the tasks themselves"
        )
        raise NothingToScoreError(f"{n_splits} folds need as many {shortage}.")
    fold = np.full(len(stratum), -1)
    fold[order] = _in_turn(data, stratum[order], n_splits, rng)
    for k in range(n_splits):
        held = fold[group] == k
        if data.shared and groups is None:  # A row serves many tasks, so one may lose all its rows.
            observed, first = np.unique(data.task_index, return_index=True)
            left = np.bincount(data.task_index, ~held[data.row_index])[observed]
            held[data.row_index[first[left == 0]]] = False
        yield np.flatnonzero(~held), np.flatnonzero(held)


def _in_turn(data: TaskData, stratum: Array, n_splits: int, rng: Any) -> Array:
    """The folds of groups that are sorted by stratum: 0, 1, 2, ..., rotated within each task.

    Without the rotation, small tasks of one size would all give their first class to one fold.
    Folds are exchanged only with those that get as many of the task's groups.
    """
    task_of = np.full(data.n_rows + 1, -1)  # The last entry is for the stratum -1.
    task_of[strata(data)] = data.task_index
    _, first, task, size = np.unique(task_of[stratum], True, True, True)
    has_classes = stratum[first] != stratum[first + size - 1]
    shift = (rng.randint(2**30, size=len(size)) * has_classes)[task]
    turn, extra = (np.arange(len(task)) - first[task]) % n_splits, (size % n_splits)[task]
    low, count = np.where(turn < extra, 0, extra), np.where(turn < extra, extra, n_splits - extra)
    return (first[task] + low + (turn - low + shift) % count) % n_splits


def _whole_tasks(data: TaskData, group: Array) -> Array:
    """The groups that are all of one task and no more, so that holding one out scores nothing."""
    pairs = np.unique(group[data.row_index] * data.n_tasks + data.task_index)
    groups, tasks = np.divmod(pairs, data.n_tasks)
    return groups[(np.bincount(groups)[groups] == 1) & (np.bincount(tasks)[tasks] == 1)]


def _or_zeros(y: Any, n_rows: int) -> Any:
    return np.zeros(n_rows) if y is None else y
