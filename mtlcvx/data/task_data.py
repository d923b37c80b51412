"""The data of a multi-task problem."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import (
    Array,
    Matrix,
    as_floats,
    as_labels,
    as_matrix,
    as_pandas,
    encode,
    read_only,
    require_finite,
)
from mtlcvx.data.task_order import ordered_tasks, positions, stated_tasks
from mtlcvx.linalg.design import Design

MAX_WEIGHTS = 250_000_000  # Entries of W, which is returned dense: 2 GB.


class Version:
    """Stands for the contents of a `TaskData` and of its copies, until one of them changes."""


class TaskData:
    """Observations, each made of a row of ``X``, a task and a target.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_features)
    y : one target a row: numbers, or two class labels of any type
    tasks : one task label a row, of any type and in any order
    all_tasks : the tasks in the order wanted, including those that have no rows. Subsets keep them

    Attributes
    ----------
    X : a read-only float64 copy, dense or CSR
    y : the target of each observation, in the order given
    tasks : the distinct task labels; column t of W belongs to ``tasks[t]``. They follow
        ``all_tasks`` or an ordered categorical, or else are sorted, "week 2" before "week 10"
    order_stated : whether the user gave that order
    task_index : each observation's position in ``tasks``
    row_index : each observation's row of ``X``; rows repeat only where ``X`` is shared
    feature_names : the columns of a data frame, else None
    feature_map : for data passed through a kernel, the map that new rows need; else None
    """

    feature_map: Any = None
    shared = order_stated = _keeps_empty_tasks = False
    version: Version

    def __init__(self, X: Any, y: Any, tasks: Any, all_tasks: Any = None) -> None:
        self._set_features(X)
        y = _targets(y, "y")
        labels, task, self.order_stated = ordered_tasks(tasks)
        for name, values in (("y", y), ("tasks", task)):
            if len(values) != self.X.shape[0]:
                raise ValueError(f"X has {self.X.shape[0]} rows but {name} has {len(values)}.")
        self._set_observations(y, labels, task, np.arange(len(y)))
        if all_tasks is not None:
            self._set_tasks(all_tasks)

    def __setattr__(self, name: str, value: Any) -> None:
        # Solvers keep what they derive from the arrays, so those may be replaced but not edited.
        vars(self).update({name: read_only(value), "version": Version()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: read_only(value) for name, value in state.items()})

    @classmethod
    def from_tasks(cls, Xs: Any, ys: Any, tasks: Sequence[Any] | None = None) -> TaskData:
        """Stack one ``X`` and ``y`` a task, given as lists or as dictionaries by task label.

        The tasks keep the order of the lists. A dictionary's follow ``tasks``, or else are sorted.
        """
        keep_order = tasks is not None or not isinstance(Xs, Mapping)
        if isinstance(Xs, Mapping):
            tasks = list(Xs if tasks is None else tasks)
            if not isinstance(ys, Mapping) or set(Xs) != set(ys):
                raise ValueError("Xs and ys must have the same task labels as keys.")
            if set(tasks) != set(Xs):
                raise ValueError("tasks must list the keys of Xs.")
            Xs, ys = [Xs[task] for task in tasks], [ys[task] for task in tasks]
        if len(Xs) != len(ys):
            raise ValueError(f"Xs has {len(Xs)} tasks but ys has {len(ys)}.")
        if len(Xs) == 0:
            raise ValueError("Xs has no tasks.")
        labels, Xs = _task_labels(tasks, len(Xs)), list(map(as_pandas, Xs))
        names = [f"task {label!r}" for label in labels.tolist()]
        blocks = [as_matrix(X, f"X of {name}") for X, name in zip(Xs, names, strict=True)]
        targets = [_targets(y, f"y of {name}") for y, name in zip(ys, names, strict=True)]
        for given, X, y, name in zip(Xs, blocks, targets, names, strict=True):
            if X.shape[0] != len(y):
                raise ValueError(f"X of {name} has {X.shape[0]} rows but its y has {len(y)}.")
            if len(y) == 0:
                raise ValueError(f"X of {name} has no rows.")
            if X.shape[1] != blocks[0].shape[1] or _columns(given) != _columns(Xs[0]):
                raise ValueError(f"X of {name} does not have the same columns as {names[0]}.")
        stack = sparse.vstack if any(map(sparse.issparse, blocks)) else np.vstack
        if stack is sparse.vstack:
            blocks = [sparse.csr_array(X) for X in blocks]
        data = cls(stack(blocks), np.concatenate(targets), labels.repeat(list(map(len, targets))))
        data.feature_names = _columns(Xs[0])
        if keep_order:
            data._set_tasks(labels, keep_empty=False)
        return data

    @classmethod
    def from_shared(
        cls, X: Any, Y: Any, tasks: Sequence[Any] | None = None, all_tasks: Any = None
    ) -> TaskData:
        """One ``X``, stored once, for all the columns of ``Y``. NaN marks a missing target.

        The observations are the entries of ``Y`` that are present, row by row. The tasks keep the
        order of the columns. With ``all_tasks`` they follow that, and a column may be empty.
        """
        data, Y = cls.__new__(cls), as_pandas(Y)
        data._set_features(X)
        if np.ndim(Y) != 2:
            raise ValueError(f"Y must have shape (rows, tasks), got shape {np.shape(Y)}.")
        labels = _task_labels(_columns(Y) if tasks is None else tasks, np.shape(Y)[1])
        Y = as_floats(Y, "Y")
        if len(Y) != data.X.shape[0]:
            raise ValueError(f"X has {data.X.shape[0]} rows but Y has {len(Y)}.")
        present = ~np.isnan(Y)
        require_finite(np.where(present, Y, 0.0), "Y")
        if Y.shape[1] == 0:
            raise ValueError("Y has no columns.")
        if all_tasks is None or not present.any():
            for label in labels[~present.any(axis=0)][:1].tolist():
                raise ValueError(f"Y has no target for task {label!r}.")
        rows, columns = np.nonzero(present)
        data._set_observations(Y[present], labels, columns, rows)
        data.shared = data.order_stated = True
        return data if all_tasks is None else data.with_tasks(all_tasks)

    def with_tasks(self, all_tasks: Any) -> TaskData:
        """The same observations with these tasks, in this order. Some may have no rows."""
        other = copy(self)
        other._set_tasks(all_tasks)
        return other

    def with_features(self, X: Any) -> TaskData:
        """The same observations with other features in each row."""
        other = copy(self)
        other._set_features(X)
        other._set_observations(self.y, self.tasks, self.task_index, self.row_index)
        return other

    def _set_tasks(self, all_tasks: Any, keep_empty: bool = True) -> None:
        labels = stated_tasks(all_tasks, "all_tasks")
        used, task = np.unique(self.task_index, return_inverse=True)
        place = positions(self.tasks[used], labels, "is not in all_tasks")
        self._set_observations(self.y, labels, place[task], self.row_index)
        self.order_stated, self._keeps_empty_tasks = True, keep_empty

    def _set_features(self, X: Any) -> None:
        X = as_pandas(X)
        self.X: Matrix = as_matrix(X)
        self.feature_names = _columns(X)
        for size, what in zip(self.X.shape, ("rows", "columns"), strict=True):
            if size == 0:
                raise ValueError(f"X has no {what}.")

    def _set_observations(self, y: Array, tasks: Array, task: Array, row: Array) -> None:
        if self.n_features * len(tasks) > MAX_WEIGHTS:
            raise ValueError(
                f"{self.n_features:,} features and {len(tasks):,} tasks make more than the "
                f"{MAX_WEIGHTS:,} weights that W may hold."
            )
        self.y, self.tasks, self.task_index, self.row_index = y, tasks, task, row

    @property
    def n_rows(self) -> int:
        """The number of observations."""
        return len(self.y)

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    @property
    def n_tasks(self) -> int:
        return len(self.tasks)

    @property
    def task_sizes(self) -> Array:
        return np.bincount(self.task_index, minlength=self.n_tasks)

    def task(self, t: int) -> tuple[Matrix, Array]:
        """The rows and targets of ``tasks[t]``."""
        mine = self.task_index == t
        return self.X[self.row_index[mine]], self.y[mine]

    def subset(self, observations: Any) -> TaskData:
        """The observations at the given positions or mask.

        The tasks keep their order. Those left without rows are dropped, unless ``all_tasks``
        listed them.
        """
        part, rows = copy(self), self.row_index[observations]
        if len(rows) == 0:
            raise ValueError("The subset has no rows.")
        if not self.shared:
            part.X, rows = self.X[rows], np.arange(len(rows))
        task = self.task_index[observations]
        kept = np.arange(self.n_tasks) if self._keeps_empty_tasks else np.unique(task)
        part._set_observations(
            self.y[observations], self.tasks[kept], kept.searchsorted(task), rows
        )
        return part

    def pooled(self) -> TaskData:
        """The same observations as a single task."""
        return self.merged(np.zeros(self.n_tasks, int))

    def merged(self, groups: Array) -> TaskData:
        """The same observations, with ``groups[t]`` as the label of task t."""
        merged, (labels, position) = copy(self), encode(groups)
        merged._set_observations(self.y, labels, position[self.task_index], self.row_index)
        return merged

    def predict(self, W: Array, intercept: Array | None = None, tasks: Any = None) -> Array:
        """``x . w_t + b_t`` for each observation. ``tasks`` labels the columns of W."""
        columns = self.task_index
        if tasks is not None:
            used, columns = np.unique(columns, return_inverse=True)
            columns = positions(self.tasks[used], as_labels(tasks, "tasks"))[columns]
        shape = (self.n_features, self.n_tasks if tasks is None else len(tasks))
        if np.shape(W) != shape:
            raise ValueError(f"W has shape {np.shape(W)}, but the data needs {shape}.")
        order = np.argsort(columns, kind="stable")
        design = Design(self.X, self.row_index[order], columns[order], shape[1])
        f = np.empty(self.n_rows)
        f[order] = design.predict(np.asarray(W, dtype=float))
        return f if intercept is None else f + np.asarray(intercept)[columns]

    def __repr__(self) -> str:
        storage = "sparse" if sparse.issparse(self.X) else "dense"
        return (
            f"TaskData({_counted(self.n_rows, 'row')}, "
            f"{_counted(self.n_features, f'{storage} feature')}, {_counted(self.n_tasks, 'task')})"
        )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _targets(values: Any, name: str) -> Array:
    y = as_labels(values, name)
    if y.dtype.kind in "fc":
        require_finite(as_floats(y, name), name)
    elif y.dtype == object:
        require_finite(np.array([x if isinstance(x, float) else 0.0 for x in y]), name)
    return y


def _columns(table: Any) -> list[Any] | None:
    return list(table.columns) if hasattr(table, "columns") else None


def _task_labels(tasks: Sequence[Any] | None, count: int) -> Array:
    labels = np.arange(count) if tasks is None else as_labels(tasks, "tasks")
    if len(labels) != count or len(encode(labels)[0]) != count:
        raise ValueError(f"tasks must be {count} distinct labels, one a task.")
    return labels
