"""Tables with a task column: taking the column out, putting it in, and matching its labels."""

import warnings
from collections.abc import Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from mtlcvx.arrays import (
    Array,
    Matrix,
    as_dense,
    as_floats,
    as_labels,
    as_pandas,
    require_finite,
)
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import as_objects, positions
from mtlcvx.errors import TableWarning
from mtlcvx.estimators.columns import Levels, is_text, read_column
from mtlcvx.estimators.targets import in_place
from mtlcvx.wording import listed

SCALER_ADVICE = "If a scaler or another transformer altered it, pass the column through untouched."


class NewRows(NamedTuple):
    features: Matrix
    tasks: Any
    offset: Array | None


def append_tasks(X: Any, tasks: Any, labels: Any = None) -> Any:
    """Add the tasks to X as its last column, for an estimator with ``task_column=-1``.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_features)
        The features.
    tasks : array of shape (n_rows,)
        The task of each row.
    labels : sequence, optional
        Every task label, in the same order for training and for prediction. The column then holds
        positions in this list. A sparse X needs it, unless the tasks are whole numbers.

    Returns
    -------
    array, data frame or sparse matrix
        A copy of X with one more column. In a data frame it is named "task".

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import append_tasks
    >>> append_tasks(np.array([[0.5], [1.5]]), ["b", "a"], labels=["a", "b"])
    array([[0.5, 1. ],
           [1.5, 0. ]])
    """
    given = as_pandas(tasks)
    X, tasks = as_indexable(X), as_labels(given, "tasks")
    if X.shape[0] != len(tasks):
        raise ValueError(f"X has {X.shape[0]} rows but tasks has {len(tasks)}.")
    if labels is not None:
        tasks = positions(tasks, as_labels(labels, "labels"), "is not in labels")
    if isinstance(X, pd.DataFrame):
        if "task" in X.columns:
            raise ValueError("X has a column named 'task' already.")
        ordered = labels is None and _is_ordered(given)
        return X.assign(task=pd.Categorical(given) if ordered else tasks)
    if _fit_in_floats(tasks):
        blocks = [X, tasks.astype(np.float64)[:, None]]
        return sparse.hstack(blocks, format="csr") if sparse.issparse(X) else np.hstack(blocks)
    if sparse.issparse(X):
        raise ValueError(
            f"A sparse matrix cannot hold the task {tasks[:1].tolist()[0]!r}. Pass labels=, the "
            "same list of all the tasks each time, and the column will hold positions in it."
        )
    return np.hstack([X.astype(object), as_objects(tasks)[:, None]])


def as_table(data: TaskData) -> tuple[Any, Array]:
    """Convert a `TaskData` to the X and y of an estimator with ``task_column=-1``.

    A data frame carries the order of the tasks with it. If X is an array and the order matters,
    give the estimator ``all_tasks=data.tasks``.

    Parameters
    ----------
    data : TaskData
        The observations.

    Returns
    -------
    X : array, data frame or sparse matrix
        The features, with the tasks as the last column. If X is sparse and the labels are not whole
        numbers, that column holds positions in ``data.tasks``.
    y : array of shape (n_rows,)
        The targets.

    Examples
    --------
    >>> from mtlcvx import TaskData, as_table
    >>> X, y = as_table(TaskData([[0.5], [1.5]], y=[3.0, 4.0], tasks=[1, 2]))
    >>> X
    array([[0.5, 1. ],
           [1.5, 2. ]])
    """
    X, tasks = data.X[data.row_index], data.tasks[data.task_index]
    if sparse.issparse(X):
        return append_tasks(X, tasks if _fit_in_floats(tasks) else data.task_index), data.y.copy()
    if data.feature_names is not None:
        X = pd.DataFrame(X, columns=data.feature_names)
        if data.order_stated:
            tasks = pd.Categorical.from_codes(data.task_index, list(data.tasks), ordered=True)
    return append_tasks(X, tasks), data.y.copy()


def as_indexable(X: Any) -> Any:
    """X as a data frame, a CSR matrix or a two-dimensional array, with its entries unchanged."""
    if isinstance(X, TaskData):
        raise TypeError("X is a TaskData. Use X, y = mtlcvx.as_table(data) and task_column=-1.")
    if isinstance(X := as_pandas(X), pd.DataFrame):
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # Or NumPy would turn the numbers into text too.
    if np.ma.isMaskedArray(X):
        X = as_floats(X, "X")
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def column_position(X: Any, column: Hashable, option: str = "task_column") -> int | None:
    """Where the column that an option names is in an indexable X."""
    if column is None:
        return None
    names, width = list(getattr(X, "columns", [])), X.shape[1]
    if isinstance(column, Integral) and not isinstance(column, bool):
        if not -width <= int(column) < width:
            raise ValueError(f"{option} is {column}, but X has {width} columns.")
        position = int(column) % width
        if column in names and names[position] != column:
            raise ValueError(
                f"{option}={column} is the name of one column of X and the position of "
                "another. Name the columns with text."
            )
        return position
    if not names:
        raise ValueError(f"{option} is {column!r}, but X has no names: give a position.")
    if not isinstance(column, Hashable) or names.count(column) != 1:
        raise ValueError(f"X needs one column named {column!r}. It has {listed(names)}.")
    return names.index(column)


def read_tasks(X: Any, position: int) -> Any:
    """The label of each row. Whole numbers that travelled as floats become integers again.

    An ordered categorical stays one.
    """
    if isinstance(X, pd.DataFrame):
        column, name = as_pandas(X.iloc[:, position]), f"The task column {X.columns[position]!r}"
        if column.dtype.kind in "mM" or column.dtype == "category":
            labels = as_labels(column.astype(object), name)
            return column.array if _is_ordered(column) else labels
    else:
        column, name = X[:, [position]], f"The task column (column {position})"
        column = as_dense(column)
    labels = as_labels(column, name)
    if labels.dtype == object and pd.api.types.infer_dtype(labels) in (
        "floating",
        "mixed-integer-float",
    ):
        labels = labels.astype(np.float64)
    if labels.dtype.kind != "f":
        return labels
    for value in labels[labels != np.round(labels)][:1]:
        raise ValueError(
            f"{name} holds {value:.6g}, which is not a whole number. {SCALER_ADVICE} "
            "If that is a task's label, make the column text or categorical."
        )
    for value in labels[abs(labels) >= 2.0 ** (np.finfo(labels.dtype).nmant + 1)][:1]:
        raise ValueError(
            f"{name} holds {value:.0f}, which is too large for {labels.dtype} to tell from its "
            "neighbours. Use integers, text or smaller labels."
        )
    return labels.astype(np.int64)


def read_offset(X: Any, position: int) -> Array:
    """What is added to each row's prediction."""
    if isinstance(X, pd.DataFrame):
        column, name = X.iloc[:, position], f"The offset column {X.columns[position]!r}"
    else:
        column, name = as_dense(X[:, [position]])[:, 0], f"The offset column (column {position})"
    offset = as_floats(column, name)
    require_finite(offset, name)
    return offset


def take_apart(X: Any, task: int | None, offset: int | None) -> tuple[Any, Any, Array | None]:
    """The columns that become features, the tasks and the offsets, given the last two's places."""
    tasks = None if task is None else read_tasks(X, task)
    offsets = None if offset is None else read_offset(X, offset)
    if taken := [j for j in (task, offset) if j is not None]:
        others = np.delete(np.arange(X.shape[1]), taken)
        X = X.iloc[:, others] if isinstance(X, pd.DataFrame) else X[:, others]
    return X, tasks, offsets


def with_stated_categories(X: Any, *special: Hashable) -> Any:
    """X with its text as categoricals, which a subset of the rows cannot be mistaken about.

    Without its "3+", a column of "0", "1", "2" and "3+" would be numbers. No level is learned here.
    """
    if not isinstance(X, pd.DataFrame):
        return X
    X, skipped = X.copy(deep=False), [column_position(X, column) for column in special]
    for j, (name, column) in enumerate(X.items()):
        if j in skipped or not is_text(column):
            continue
        if isinstance(levels := read_column(column, f"The column {name!r}"), Levels):
            X.isetitem(j, pd.Categorical.from_codes(levels.codes, levels.labels))
    return X


def as_targets(y: Any) -> Any:
    """y as an array, a list or one of pandas' types. Several labels may come sparse."""
    return as_dense(as_pandas(y))


def observations(features: Matrix, y: Any, tasks: Any, empty_columns: bool = False) -> TaskData:
    """The data of an estimator. Without ``tasks``, each column of y is one, in y's own order.

    A missing target is no observation. Its row stays in X, and ``row_index`` passes over it.
    """
    y = as_targets(y)
    if tasks is not None or np.asarray(y).ndim == 1:
        return _of_vector(features, y, tasks)
    Y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else np.asarray(y)
    if Y.ndim != 2:
        raise ValueError(f"y must have shape (rows,) or (rows, tasks), got shape {Y.shape}.")
    Y = Y.astype(object) if Y.dtype.kind == "T" else Y
    present = ~_missing(Y)
    labels = list(getattr(y, "columns", range(Y.shape[1])))
    marks = np.where(present, 0.0, np.nan)
    data = TaskData.from_shared(features, marks, labels, labels if empty_columns else None)
    data.y = Y[present]
    return data


def _of_vector(features: Matrix, y: Any, tasks: Any) -> TaskData:
    values = as_labels(y, "y", allow_missing=True)
    tasks = np.zeros(len(values), dtype=int) if tasks is None else tasks
    missing = _missing(values) | (np.ma.isMaskedArray(y) and np.ma.getmaskarray(y).ravel())
    if not missing.any():
        return TaskData(features, values, tasks)
    if missing.all():
        raise ValueError("y is missing (NaN, None or empty) in every row.")
    values[missing] = values[missing.argmin()]
    data = in_place(TaskData(features, values, tasks), ~missing)
    data.shared = False
    return data


def _missing(y: Array) -> Array:
    missing = pd.isna(y)
    if y.dtype.kind in "OU":
        missing[~missing] = y[~missing] == ""
    return missing


def warn_of_missing_targets(data: TaskData) -> None:
    if not data.shared and (count := data.X.shape[0] - data.n_rows):
        message = f"y is missing in {count:,} of {data.X.shape[0]:,} rows, which are left out."
        warnings.warn(message, TableWarning, stacklevel=4)


def _is_ordered(column: Any) -> bool:
    return bool(getattr(getattr(column, "dtype", None), "ordered", False))


def _fit_in_floats(labels: Array) -> bool:
    kind = pd.api.types.infer_dtype(labels)
    if kind not in ("integer", "floating", "boolean"):
        return False
    values = labels.astype(np.float64)
    return bool(((values == np.round(values)) & (abs(values) < 2**53)).all())
