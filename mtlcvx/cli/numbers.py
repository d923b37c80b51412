"""Columns of text as numbers. A column is never read in a way that its cells leave in doubt."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import tidy
from mtlcvx.cli.printing import quoted
from mtlcvx.cli.reading import Grid
from mtlcvx.estimators.columns import LOGICAL, Levels, Numbers, is_missing, seconds, spelled_numbers


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}(?P<mark>[{thousands} '\u2019])\d{{3}}((?P=mark)\d{{3}})*)"
    return re.compile(rf"[+\-\u2212]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


# For each decimal mark, what a number looks like and how it becomes one that Python reads.
GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_COMMON = {"\u2212": "-", " ": None, "'": None, "\u2019": None}
PLAIN = {
    ".": str.maketrans(_COMMON | {",": None}),
    ",": str.maketrans(_COMMON | {".": None, ",": "."}),
}


class Reading(NamedTuple):
    """A column's values, if ``mark`` is its decimal mark. None means that it has no need of one."""

    numbers: Numbers
    mark: str | None = None
    certain: bool = True


def read_numbers(grid: Grid, columns: Sequence[int], names: Sequence[str], first: int) -> Array:
    """The given columns from the row ``first`` on, with no gaps. ``names`` is for errors."""
    found = read_columns(grid, columns, names, first)
    for j, name, numbers in zip(columns, names, found, strict=True):
        if numbers is None or np.isnan(numbers.values).any():
            raise not_numbers(grid, j, name, first, gaps=False)
    return np.column_stack([numbers.values for numbers in found if numbers])


def read_columns(
    grid: Grid, columns: Sequence[int], names: Sequence[str], first: int
) -> list[Numbers | None]:
    """Each column's numbers, with NaN for the missing ones, or None if it holds other text."""
    readings = [_read(grid.cells[first:, j], grid.decimal) for j in columns]
    proved = {reading.mark for reading in readings if reading and reading.certain} - {None}
    usual = proved or ({"."} if grid.point_is_usual else set())
    for j, name, reading in zip(columns, names, readings, strict=True):
        if reading and not reading.certain and usual != {mark := reading.mark}:
            row = next(i for i in range(first, len(grid.cells)) if mark in grid.cells[i, j][1:])
            raise ValueError(
                f"{grid.place(row)}, {name}: in {quoted(grid.cells[row, j])}, {mark!r} may mark "
                "decimals or thousands. Pass --decimal point or --decimal comma."
            )
    return [reading.numbers if reading else None for reading in readings]


def looks_numeric(cell: str) -> bool:
    return any(grammar.fullmatch(tidy(cell)) for grammar in GRAMMAR.values())


def _read(cells: Array, decimal: str | None) -> Reading | None:
    plain = re.fullmatch(r"[0-9eE+\-.,]*", "".join(cells)) and all(cells)
    if plain and looks_numeric(cells[0]) and (reading := _read_filled(cells, decimal)):
        return reading
    codes, typed = pd.factorize(cells)  # Gaps and words repeat, so each is looked at once.
    labels = np.array([tidy(cell) for cell in typed], dtype=object)
    filled = np.array([not is_missing(label) for label in labels])
    if not any(map(looks_numeric, labels)):  # Dates, or TRUE and FALSE.
        numbers = spelled_numbers(Levels(labels.tolist(), codes))
        return Reading(numbers) if numbers else None
    if (reading := _read_filled(labels[filled], decimal)) is None:
        return None
    values = np.full(len(labels), np.nan)
    values[filled] = reading.numbers.values
    return reading._replace(numbers=Numbers(values[codes]))


def _read_filled(cells: Array, decimal: str | None) -> Reading | None:
    joined = "".join(cells)
    present = [mark for mark in ".," if mark in joined]
    # A mark that cannot be the decimal one, as in 1,234,567, shows that the other is.
    for mark in decimal or dict.fromkeys([*present, *".,"]):
        if np.isfinite(values := _values(cells, mark)).all():
            if decimal or not present:
                return Reading(Numbers(values))
            other = GRAMMAR["," if mark == "." else "."]
            return Reading(Numbers(values), mark, not all(map(other.fullmatch, cells)))
    return None


def _values(cells: Any, mark: str) -> Array:
    """The cells as numbers with this decimal mark, and NaN for those that are none."""
    # NumPy is quicker, but it would read more than a table means, such as 1_0 and nan.
    if not re.search(rf"[^0-9eE+\- {mark}]", "".join(cells)):
        with suppress(ValueError):
            return np.array(cells if mark == "." else [x.replace(",", ".") for x in cells], float)
    plain = (x.translate(PLAIN[mark]) if GRAMMAR[mark].fullmatch(x) else "nan" for x in cells)
    return np.fromiter(plain, float)


def not_numbers(grid: Grid, column: int, name: str, first: int, gaps: bool) -> ValueError:
    """The error that names the first cell to spoil the best reading of a column."""
    cells = [tidy(cell) for cell in grid.cells[first:, column]]
    readings = [_values(cells, mark) for mark in grid.decimal or ".,"]
    readings += [np.array([LOGICAL.get(x.casefold(), np.nan) for x in cells]), seconds(cells)]
    allowed = np.array([gaps and is_missing(cell) for cell in cells])
    row = min(~np.isfinite(readings) & ~allowed, key=np.sum).argmax()
    if not (cell := cells[row]):
        fault = "the cell is empty. Fill it in, or delete its row."
    elif any(np.isfinite(_values([cell], mark)) for mark in GRAMMAR):
        fault = f"{quoted(cell)} has another decimal mark than the rest, or than --decimal."
    else:
        fault = f"{quoted(cell)} is neither a finite number nor a date such as 2024-01-31."
    return ValueError(f"{grid.place(first + row)}, {name}: {fault}")
