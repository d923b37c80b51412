"""Tables with a task column: taking the column out, putting it in, and matching its labels."""

from collections.abc import Hashable
from datetime import date, timedelta
from numbers import Integral
from typing import Any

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
    as_matrix,
    as_pandas,
    require_finite,
)
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import as_objects, listed, positions

SCALER_ADVICE = "If a scaler or another transformer altered it, pass the column through untouched."


def append_tasks(X: Any, tasks: Any, labels: Any = None) -> Any:
    """A copy of X with the tasks as its last column, for use with ``task_column=-1``.

    A data frame gains a column named "task". A sparse matrix holds only numbers, so tasks that
    are not whole numbers need ``labels``.

    Parameters
    ----------
    labels : every task label, in one order for training and prediction alike. The column then
        holds positions in this list.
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
    """A `TaskData` as the X and y of an estimator with ``task_column=-1``.

    Where X is sparse and the labels are not whole numbers, the column holds their positions in
    ``data.tasks``. An order of the tasks that was stated travels in a data frame; beside an array,
    give the estimator ``all_tasks=data.tasks``.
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


def read_features(X: Any, position: int | None, offset_position: int | None = None) -> Matrix:
    """The columns other than the task's and the offset's, as a new matrix of finite floats."""
    if taken := [j for j in (position, offset_position) if j is not None]:
        others = np.delete(np.arange(X.shape[1]), taken)
        X = X.iloc[:, others] if isinstance(X, pd.DataFrame) else X[:, others]
    if isinstance(X, pd.DataFrame):
        X = _numbers(X, hint=position is None)
    elif X.dtype.kind in "mM" or (X.dtype == object and any(map(_is_time, X[0]))):
        X = as_floats(X, "X")
    return as_matrix(check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"))


def date_columns(X: Any) -> list[Hashable]:
    """The names of a data frame's columns of dates."""
    if not (isinstance(X, pd.DataFrame) and len(X)):
        return []
    kinds = enumerate(X.dtypes)
    return [
        X.columns[j] for j, kind in kinds if kind.kind in "MO" and isinstance(X.iat[0, j], date)
    ]


def _is_time(value: Any) -> bool:
    return isinstance(value, date | timedelta | np.datetime64 | np.timedelta64)


def _numbers(frame: pd.DataFrame, hint: bool) -> Any:
    numbers = np.empty(frame.shape) if not _all_sparse(frame) else None
    for j, (name, column) in enumerate(frame.items()):
        try:
            values = as_floats(column, f"The column {name!r}")
        except ValueError as error:
            advice = " If it is the task, pass task_column." if hint else ""
            raise ValueError(f"{error}.{advice}") from None
        if (bad := ~np.isfinite(values)).any():
            raise ValueError(f"The column {name!r} holds NaN or infinity in row {bad.argmax()}.")
        if numbers is not None:
            numbers[:, j] = values
    return frame if numbers is None else numbers


def _all_sparse(frame: pd.DataFrame) -> bool:
    """Whether the frame is a sparse matrix. One that leaves out another value than 0 is not."""
    return frame.shape[1] > 0 and all(
        isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in frame.dtypes
    )


def as_targets(y: Any) -> Any:
    """y as an array, a list or one of pandas' types. Several labels may come sparse."""
    return as_dense(as_pandas(y))


def observations(features: Matrix, y: Any, tasks: Any, empty_columns: bool = False) -> TaskData:
    """The data of an estimator. Without ``tasks``, each column of y is one, in y's own order."""
    y = as_targets(y)
    if tasks is not None:
        return TaskData(features, y, tasks)
    Y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else np.asarray(y)
    if Y.ndim == 1:
        return TaskData(features, y, np.zeros(len(Y), dtype=int))
    if Y.ndim != 2:
        raise ValueError(f"y must have shape (rows,) or (rows, tasks), got shape {Y.shape}.")
    Y = Y.astype(object) if Y.dtype.kind == "T" else Y
    present = ~pd.isna(Y)
    labels = list(getattr(y, "columns", range(Y.shape[1])))
    marks = np.where(present, 0.0, np.nan)
    data = TaskData.from_shared(features, marks, labels, labels if empty_columns else None)
    data.y = Y[present]
    return data


def _is_ordered(column: Any) -> bool:
    return bool(getattr(getattr(column, "dtype", None), "ordered", False))


def _fit_in_floats(labels: Array) -> bool:
    kind = pd.api.types.infer_dtype(labels)
    if kind not in ("integer", "floating", "boolean"):
        return False
    values = labels.astype(np.float64)
    return bool(((values == np.round(values)) & (abs(values) < 2**53)).all())
