"""Labels and parameters as JSON, and back, with their types kept.

Text, numbers, booleans, None and lists stand for themselves. Any other value is an object with
one key, which names its type.
"""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from math import isfinite
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse

Convert = Callable[[Any], Any]


def to_plain(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if type(value) in (type(None), str, bool, int) or (type(value) is float and isfinite(value)):
        return value
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if sparse.issparse(value):
        value = sparse.coo_array(value)
    for name, (kind, take_apart, _) in TYPES.items():
        if isinstance(value, kind):
            return {name: to_plain(take_apart(value))}
    raise TypeError(f"{value!r} cannot be saved, as it is a {type(value).__name__}. Use text.")


def from_plain(plain: Any) -> Any:
    if isinstance(plain, list):
        return [from_plain(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    ((name, parts),) = plain.items()
    return TYPES[name][2](from_plain(parts))


def _array_parts(array: Any) -> list[Any]:
    array = array.astype(object) if array.dtype.kind == "T" else array
    entries = array.astype(np.int64) if array.dtype.kind in "mM" else array
    return [array.dtype.str, list(array.shape), entries.ravel().tolist()]


def _array(parts: list[Any]) -> Any:
    dtype, shape, entries = parts
    return np.fromiter(entries, dtype=dtype).reshape(shape)


def _zone(moment: pd.Timestamp) -> str | None:
    """The name of its time zone, from zoneinfo or from the pytz of older pandas."""
    return getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)


def _timestamp(parts: list[Any]) -> pd.Timestamp:
    moment, zone = pd.Timestamp(parts[0]), parts[1]
    return moment if zone is None else moment.tz_convert(zone)


# For each type: how a value is taken apart, and how it is put together. Subclasses come first.
TYPES: dict[str, tuple[Any, Convert, Convert]] = {
    "float": (float, float.__repr__, float),
    "tuple": (tuple, list, tuple),
    "dict": (Mapping, lambda d: [list(item) for item in d.items()], dict),
    "array": (np.ndarray, _array_parts, _array),
    "numpy": (np.generic, np.asarray, lambda array: array[()]),
    "sparse": (
        sparse.coo_array,
        lambda m: [m.data, m.row, m.col, m.shape],
        lambda p: sparse.csr_array((p[0], (p[1], p[2])), shape=p[3]),
    ),
    "frame": (
        pd.DataFrame,
        lambda f: [f.to_numpy(), list(f.index), list(f.columns)],
        lambda parts: pd.DataFrame(*parts),
    ),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (pd.Timestamp, lambda t: [t.isoformat(), _zone(t)], _timestamp),
    "duration": (pd.Timedelta, pd.Timedelta.to_timedelta64, pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda p: pd.Interval(*p)),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda t: [t.days, t.seconds, t.microseconds],
        lambda p: timedelta(*p),
    ),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "uuid": (UUID, str, UUID),
}
