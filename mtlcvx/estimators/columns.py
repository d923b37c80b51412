"""One column of a table, read as numbers, as dates or as the levels of a category."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array, as_floats
from mtlcvx.data.task_order import NUMBER, natural_order

# How R, pandas, spreadsheets, databases, SAS and Weka write a missing number.
MISSING = frozenset(["", "na", "n/a", "nan", "null", "none", "<na>", "#n/a", "nat", ".", "?"])
LOGICAL = {"false": 0.0, "true": 1.0}
ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:.*)?")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A number or a date in any spelling, such as 1,5 or $12 or 12 kg or 31/01/2024 or 31 Jan 2024.
FIGURE = re.compile(
    r"[-+\u2212($€£ ]*[.,]?\d[\d.,'/: ]*(e[-+]?\d+)?([-%)€]| [a-z]{1,3})?"
    rf"|(\d\d?[- ]{MONTH}|{MONTH} \d\d?,?|\d\d?-\d\d?)[- ]\d{{2,4}}|{ISO_DATE.pattern}",
    re.IGNORECASE,
)
FEW_LEVELS, MAX_LEVELS = 10, 1_000


class Numbers(NamedTuple):
    """NaN marks a missing value. Dates are seconds since 1970."""

    values: Array
    dates: bool = False


class Levels(NamedTuple):
    """The distinct labels in order, and each row's position among them. "" is a missing one."""

    labels: list[str]
    codes: Array


def read_column(column: pd.Series, name: str) -> Numbers | Levels:
    """A categorical has levels. So has text, unless it spells numbers or dates."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return as_levels(column)
    if not is_text(column):
        return as_numbers(column, name)
    levels = as_levels(column)
    if (numbers := spelled_numbers(levels)) is not None:
        return numbers
    if fault := why_no_category(levels):
        raise ValueError(
            f"{name}, row {fault[0]}: {fault[1]} Drop the column if it is no feature, or use "
            "astype('category') if it is a category."
        )
    return levels


def is_text(column: Any) -> bool:
    if column.dtype.kind not in "OUT":
        return False
    kind = pd.api.types.infer_dtype(column)
    return kind == "string" or (
        kind.startswith(("mixed", "categ", "unknown")) and any(isinstance(c, str) for c in column)
    )


def as_levels(column: pd.Series) -> Levels:
    """Levels are known by their text, so that a table and its CSV file have the same ones."""
    stated = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(column, sort=stated)
    typed = [_text(value) for value in distinct.tolist()] + [""] * bool((codes < 0).any())
    filled = dict.fromkeys(filter(None, typed))
    labels = [*(filled if stated else natural_order(filled)), *[""] * ("" in typed)]
    position = {label: k for k, label in enumerate(labels)}
    return Levels(labels, np.array([position[label] for label in typed], dtype=int)[codes])


def as_numbers(column: pd.Series, name: str) -> Numbers:
    if not is_text(column):
        dates = column.dtype.kind in "MO" and pd.api.types.infer_dtype(column).startswith("date")
        return Numbers(as_floats(column, name), dates)
    levels = as_levels(column)
    if (numbers := spelled_numbers(levels)) is None:
        row, label = _first_row(levels, _strays(levels.labels))
        raise ValueError(f"{name}, row {row}: {label!r} is not a number like those of training.")
    return numbers


def why_no_category(levels: Levels) -> tuple[int, str] | None:
    """The row and the reason, if this text is spoilt numbers, or is names or free text.

    A few numbers may be levels beside a common word, as in K, 1, 2, 3.
    """
    counts = np.bincount(levels.codes)
    present = np.array([not is_missing(label) for label in levels.labels])
    figures = present & [bool(FIGURE.fullmatch(label)) for label in levels.labels]
    words = present & ~figures
    n_words, n_figures = counts[words].sum(), counts[figures].sum()
    many = figures.sum() > max(FEW_LEVELS, words.sum())
    mixed = not words.any() and _strays(levels.labels).sum() < figures.sum()
    if many or mixed or 0 < n_words <= max(min(1, n_figures - 1), n_figures / 100):
        row, label = _first_row(levels, words if words.any() else _strays(levels.labels))
        return row, (
            f"{label!r} is neither a plain number nor a date such as 2024-01-31, but the column "
            "holds numbers or dates. Correct the cell, or empty it."
        )
    if present.sum() > min(max(FEW_LEVELS, 0.8 * (n_words + n_figures)), MAX_LEVELS):
        row, label = _first_row(levels, present)
        return row, (
            f"{label!r} is one of {present.sum():,} different values in {len(levels.codes):,} "
            "rows, so the column looks like names or free text."
        )
    return None


def is_missing(label: str) -> bool:
    return label.casefold() in MISSING


def meaning(label: str) -> float | str:
    """What two spellings of one value have in common: 1 and 1.0, or NA and an empty cell."""
    if NUMBER.fullmatch(label):
        return float(label)
    return "" if is_missing(label) else LOGICAL.get(label.casefold(), label)


def spelled_numbers(levels: Levels) -> Numbers | None:
    """The numbers, truth values or dates that the labels spell, if they all do."""
    meanings = [meaning(label) for label in levels.labels]
    if not any(isinstance(value, str) and value for value in meanings):
        return Numbers(np.array([np.nan if v == "" else v for v in meanings])[levels.codes])
    if all(isinstance(v, str) and (not v or ISO_DATE.fullmatch(v)) for v in meanings):
        moments = seconds(levels.labels)
        if np.isnan(moments).sum() == meanings.count(""):
            return Numbers(moments[levels.codes], dates=True)
    return None


def seconds(labels: list[str]) -> Array:
    """NaN for what is no ISO date. A time with no zone is in UTC."""
    dates = [label.replace("/", "-") if ISO_DATE.fullmatch(label) else None for label in labels]
    return as_floats(pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce"), "Dates")


def _strays(labels: list[str]) -> Array:
    """The labels that are no numbers or, where those are fewer, no dates."""
    present = np.array([not is_missing(label) for label in labels])
    no_numbers = present & [isinstance(meaning(label), str) for label in labels]
    return min(no_numbers, present & np.isnan(seconds(labels)), key=np.sum)


def _first_row(levels: Levels, chosen: Array) -> tuple[int, str]:
    row = int(chosen[levels.codes].argmax())
    return row, levels.labels[levels.codes[row]][:40]


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()  # A gap makes pandas' integers floats.
    return str(int(value) if whole else value).strip()
