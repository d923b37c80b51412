"""Array types, and the checks that turn a user's input into them."""

from copy import copy
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # A float64 array or a scipy.sparse.csr_array.

MAX_SQUARE = 10_000  # The side of a T x T matrix: 800 MB.


def as_pandas(values: Any) -> Any:
    """An Arrow or Polars table or column as that of pandas. Anything else is kept."""
    arrow_type = getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)
    if getattr(arrow_type, "ordered", False):  # Arrow's categories in a column of pandas.
        values = getattr(values, "array", values).__arrow_array__()
    if not hasattr(values, "to_pandas"):
        return values
    import narwhals.stable.v2 as nw
    import pandas as pd

    def converted(column: Any) -> Any:
        # Polars' own to_pandas needs Arrow, which its users may not have.
        if column.dtype in (nw.Categorical, nw.Enum):
            entries = pd.Series(column.to_list(), dtype=object)
            if not nw.is_ordered_categorical(column):
                return entries.astype("category")
            return entries.astype(pd.CategoricalDtype(column.cat.get_categories().to_list(), True))
        series = pd.Series(column.to_numpy())
        zone = getattr(column.dtype, "time_zone", None)
        return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series

    table = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({name: converted(table[name]) for name in table.columns})
    return converted(table) if isinstance(table, nw.Series) else values.to_pandas()


def as_floats(values: Any, name: str) -> Array:
    """Copy ``values`` into a float64 array. Missing values become NaN, and times seconds."""
    try:
        return _floats(as_pandas(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None


def _floats(values: Any) -> Array:
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, _floats(values.filled(0)))
    if hasattr(values, "columns") and any(kind.kind in "mMO" for kind in values.dtypes):
        return np.column_stack([_floats(column) for _, column in values.items()])
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        values = getattr(values, "array", values).tz_convert(None)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("complex ones are not supported.")
    if array.dtype.kind in "mM":  # In one unit, or the storage would decide the numbers.
        elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        return np.array(elapsed / np.timedelta64(1, "s"), order="C")
    if array.dtype == object and array.size:
        return _floats_of_objects(array)
    return np.array(array, dtype=np.float64, order="C")


def _floats_of_objects(array: Array) -> Array:
    import pandas as pd

    if array.ndim == 2:
        return np.column_stack([_floats_of_objects(column) for column in array.T])
    entries = array.ravel()
    present, floats = ~pd.isna(entries), np.full(array.size, np.nan)
    entries = entries[present]
    kind = pd.api.types.infer_dtype(entries)
    if kind.startswith("date"):
        floats[present] = _floats(pd.to_datetime(entries, utc=True))
    elif kind.startswith("timedelta"):
        floats[present] = _floats(pd.to_timedelta(entries))
    else:
        floats[present] = entries.astype(np.float64)
    return floats.reshape(array.shape)


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """Copy ``X`` into a finite float64 matrix, which is CSR if ``X`` is sparse."""
    X = as_pandas(X)
    if isinstance(X, list | tuple):
        X = as_floats(X, name)  # Rows of unequal length have no shape to ask for.
    if np.ndim(X) != 2:
        raise ValueError(f"{name} must have shape (rows, features), got shape {np.shape(X)}.")
    if not sparse.issparse(X):
        X = as_floats(X, name)
        require_finite(X, name)
        return X
    if np.iscomplexobj(X):
        raise ValueError(f"{name} holds complex numbers.")
    X = sparse.csr_array(X.astype(np.float64))
    X.sum_duplicates()
    for entry in np.flatnonzero(~np.isfinite(X.data))[:1]:
        row = np.searchsorted(X.indptr, entry, side="right") - 1
        raise ValueError(
            f"{name} holds {_spelled(X.data[entry])} in row {row}, column {X.indices[entry]}."
        )
    return X


def row_labels(table: Any) -> list[Any] | None:
    """The labels of a table's rows, or of its columns if it is square and only they are named."""
    table = as_pandas(table)
    if not hasattr(table, "columns"):
        return None
    labels = table.index.tolist()
    only_numbered = labels == list(range(len(labels))) and len(labels) == len(table.columns)
    return table.columns.tolist() if only_numbered else labels


def as_dense(values: Any) -> Any:
    """A sparse matrix as an array. Anything else is kept."""
    return values.toarray() if sparse.issparse(values) else values


def shifted(X: Matrix, origin: Array) -> Matrix:
    """X less a row. A sparse matrix stays so, and fills only the columns that move."""
    if not sparse.issparse(X):
        return X - origin
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])


def read_only(values: Any) -> Any:
    """A view that cannot be written to, of an array or a CSR matrix. Anything else is kept."""
    if sparse.issparse(values):
        values = copy(values.tocsr())
        for part in ("data", "indices", "indptr"):
            setattr(values, part, read_only(getattr(values, part)))
    elif isinstance(values, np.ndarray):
        values = values.view()
        values.flags.writeable = False
    return values


def require_few_tasks(n_tasks: int, what: str) -> None:
    if n_tasks > MAX_SQUARE:
        raise ValueError(
            f"{what} needs a T x T matrix, so its limit is {MAX_SQUARE:,} tasks, not {n_tasks:,}."
        )


def require_finite(values: Array, name: str) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        first = np.unravel_index(finite.argmin(), values.shape)
        place = ", column ".join(map(str, first))
        raise ValueError(f"{name} holds {_spelled(values[first])} in row {place}.")


def require_non_negative(**parameters: float) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
            raise ValueError(f"{name} must be a finite number >= 0, got {value!r}.")


def require_positive(**parameters: float) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise ValueError(f"{name} must be a finite number > 0, got {value!r}.")


def require_counts(least: int = 1, **counts: object) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= least):
            raise ValueError(f"{name} must be a whole number >= {least}, got {count!r}.")


def as_labels(values: Any, name: str, allow_missing: bool = False) -> Array:
    """Copy one label per row, of any type, into a vector."""
    values = as_pandas(values)
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else set()
    if len(kinds) > 1 and not all(issubclass(kind, Real) for kind in kinds):
        labels = np.fromiter(values, dtype=object)  # NumPy would turn 1 beside "1" into text.
    elif isinstance(values, list | tuple) and values and isinstance(values[0], tuple):
        labels = np.fromiter(values, dtype=object)
    else:
        labels = np.array(values)
    if labels.dtype.kind == "T":  # NumPy's text of any length, whose missing value may be None.
        labels = labels.astype(object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} must have one entry per row, got shape {labels.shape}.")
    if allow_missing:
        return labels
    if labels.dtype == object:
        from pandas import isna

        missing = isna(labels)
    else:
        missing = labels != labels
    if np.ma.isMaskedArray(values):
        missing = missing | np.ma.getmaskarray(values).ravel()
    if missing.any():
        raise ValueError(f"{name} is missing (NaN, NaT or None) in row {missing.argmax()}.")
    return labels


def encode(labels: Array) -> tuple[Array, Array]:
    """Return the sorted distinct labels, and each row's position among them."""
    if labels.dtype.kind in "fiu" and labels.size:  # Two classes need no sort.
        low, high = labels.min(), labels.max()
        if low < high and ((is_high := labels == high) | (labels == low)).all():
            return np.array([low, high]), is_high.astype(np.intp)
        if labels.dtype == np.intp and low >= 0 and high < labels.size:  # Nor do positions.
            present = np.bincount(labels.ravel()) > 0
            return np.flatnonzero(present), (np.cumsum(present) - 1)[labels]
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    try:
        distinct = sorted(set(labels))
    except TypeError:  # Labels of several types: sort within each.
        distinct = sorted(set(labels), key=lambda x: (type(x).__name__, _sortable(x)))
    position = {label: index for index, label in enumerate(distinct)}
    codes = np.fromiter(map(position.__getitem__, labels), dtype=np.intp, count=len(labels))
    return np.fromiter(distinct, dtype=object), codes


def _sortable(label: Any) -> Any:
    return label if isinstance(label, Real) else repr(label)


def _spelled(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"
