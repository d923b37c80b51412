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
from mtlcvx.wording import counted

MAX_WEIGHTS = 250_000_000  # Entries of W, which is returned dense: 2 GB.


class Version:
    """Stands for the contents of a `TaskData` and of its copies, until one of them changes."""


class TaskData:
    """The data of several tasks. Each observation has a row of features, a target and a task.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_features)
        The features.
    y : array of shape (n_rows,)
        The targets: numbers, or two class labels of any type.
    tasks : array of shape (n_rows,)
        The task of each row. Labels may be of any type, and rows in any order.
    all_tasks : sequence, optional
        All the tasks in the order wanted, including any that have no rows. Subsets keep them.

    Attributes
    ----------
    X : array or sparse matrix
        A read-only float64 copy of the features.
    y : array
        The target of each observation, in the order given.
    tasks : array
        The distinct task labels. Column t of the weights W belongs to ``tasks[t]``. They follow
        ``all_tasks`` or an ordered categorical. Otherwise they are sorted, with "week 2" before
        "week 10".
    order_stated : bool
        Whether the user gave that order.
    task_index : array
        Each observation's position in ``tasks``.
    row_index : array
        Each observation's row of ``X``. Rows repeat only after `from_shared`.
    feature_names : list or None
        The column names, if ``X`` was a data frame.
    feature_map : mtlcvx.kernels.KernelMap or None
        After `mtlcvx.kernels.kernelize`, the map to apply to new rows.

    Examples
    --------
    >>> from mtlcvx import TaskData
    >>> data = TaskData([[1.0], [2.0], [3.0]], y=[1.0, 3.0, 2.0], tasks=["b", "a", "b"])
    >>> data
    TaskData(3 rows, 1 dense feature, 2 tasks)
    >>> print(data.tasks, data.task_sizes)
    ['a' 'b'] [1 2]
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
        """Build the data from a separate ``X`` and ``y`` for each task.

        Parameters
        ----------
        Xs, ys : list or dict
            The features and the targets of each task. Dictionaries are keyed by task label.
        tasks : sequence, optional
            The labels, in order. By default they are 0, 1, ... for lists, and the sorted keys for
            dictionaries.

        Returns
        -------
        TaskData
            The rows of all the tasks, stacked.

        Examples
        --------
        >>> from mtlcvx import TaskData
        >>> TaskData.from_tasks({"a": [[1], [2]], "b": [[3]]}, {"a": [1, 3], "b": [2]})
        TaskData(3 rows, 1 dense feature, 2 tasks)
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
        """Build the data of tasks that have the same rows of ``X``, which is stored once.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)
            The features.
        Y : array or data frame of shape (n_rows, n_tasks)
            One column of targets per task. NaN marks a missing target.
        tasks : sequence, optional
            The labels of the columns. By default they are those of a data frame, or 0, 1, ...
        all_tasks : sequence, optional
            The tasks in the order wanted. With it, a column may be empty.

        Returns
        -------
        TaskData
            Its observations are the entries of ``Y`` that are present, row by row.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData
        >>> print(TaskData.from_shared([[1.0], [2.0]], [[0.5, 1.5], [1.0, np.nan]]).task_sizes)
        [2 1]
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
        """Reorder the tasks, or add tasks that have no rows.

        Parameters
        ----------
        all_tasks : sequence
            All the tasks, in the order wanted.

        Returns
        -------
        TaskData
            The same observations with these tasks.

        Examples
        --------
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> print(data.with_tasks(["c", "b", "a"]).task_sizes)
        [0 1 2]
        """
        other = copy(self)
        other._set_tasks(all_tasks)
        return other

    def with_features(self, X: Any) -> TaskData:
        """Replace the features.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The new features, with one row for each row of the present ``X``.

        Returns
        -------
        TaskData
            The same targets and tasks with these features.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> data.with_features(np.hstack([data.X, data.X**2]))
        TaskData(3 rows, 2 dense features, 2 tasks)
        """
        other = copy(self)
        other._set_features(X)
        other._set_observations(self.y, self.tasks, self.task_index, self.row_index)
        return other

    def _set_tasks(self, all_tasks: Any, keep_empty: bool = True) -> None:
        labels = stated_tasks(all_tasks, "all_tasks")
        used, task = encode(self.task_index)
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
        """The number of columns of ``X``."""
        return self.X.shape[1]

    @property
    def n_tasks(self) -> int:
        """The number of tasks, including any that have no rows."""
        return len(self.tasks)

    @property
    def task_sizes(self) -> Array:
        """The number of observations in each task."""
        return np.bincount(self.task_index, minlength=self.n_tasks)

    def task(self, t: int) -> tuple[Matrix, Array]:
        """Take out one task's data.

        Parameters
        ----------
        t : int
            The task's position in ``tasks``.

        Returns
        -------
        X : array or sparse matrix
            Its features.
        y : array
            Its targets.

        Examples
        --------
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> X, y = data.task(0)
        >>> y
        array([1., 3.])
        """
        mine = self.task_index == t
        return self.X[self.row_index[mine]], self.y[mine]

    def subset(self, observations: Any) -> TaskData:
        """Select some of the observations.

        Parameters
        ----------
        observations : array of int or bool
            Their positions, or a mask.

        Returns
        -------
        TaskData
            The tasks keep their order. Those left without rows are dropped, unless ``all_tasks``
            listed them.

        Examples
        --------
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> data.subset(data.y > 1)
        TaskData(2 rows, 1 dense feature, 2 tasks)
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
        """Merge all the tasks into one.

        Returns
        -------
        TaskData
            The same observations as a single task.

        Examples
        --------
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> data.pooled()
        TaskData(3 rows, 1 dense feature, 1 task)
        """
        return self.merged(np.zeros(self.n_tasks, int))

    def merged(self, groups: Array) -> TaskData:
        """Merge groups of tasks.

        Parameters
        ----------
        groups : array of shape (n_tasks,)
            The new label of each task.

        Returns
        -------
        TaskData
            The same observations, with one task per distinct label.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "b", "c"])
        >>> print(data.merged(np.array([0, 0, 1])).task_sizes)
        [2 1]
        """
        merged, (labels, position) = copy(self), encode(groups)
        merged._set_observations(self.y, labels, position[self.task_index], self.row_index)
        return merged

    def predict(self, W: Array, intercept: Array | None = None, tasks: Any = None) -> Array:
        """Apply one linear model per task to the observations.

        Parameters
        ----------
        W : array of shape (n_features, n_tasks)
            The weights.
        intercept : array of shape (n_tasks,), optional
            The intercepts.
        tasks : sequence, optional
            The labels of the columns of ``W``, if they differ from this data's ``tasks``.

        Returns
        -------
        array of shape (n_rows,)
            ``x @ W[:, t] + intercept[t]`` for each observation, where t is its task.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> data.predict(np.array([[1.0, 10.0]]))
        array([ 1.,  2., 30.])
        """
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
            f"TaskData({counted(self.n_rows, 'row')}, "
            f"{counted(self.n_features, f'{storage} feature')}, {counted(self.n_tasks, 'task')})"
        )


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
        raise ValueError(f"tasks must be {count} distinct labels, one per task.")
    return labels
