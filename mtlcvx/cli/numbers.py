"""Columns of text as numbers. A column is never read in a way that its cells leave in doubt."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import instant, key, tidy
from mtlcvx.cli.printing import quoted
from mtlcvx.cli.reading import Grid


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
LOGICAL = {"false": 0.0, "true": 1.0}


class Reading(NamedTuple):
    """A column's values, if ``mark`` is its decimal mark. None means that it has no need of one."""

    values: Array
    mark: str | None
    certain: bool = True


def read_numbers(grid: Grid, columns: Sequence[int], names: Sequence[str], first: int) -> Array:
    """The given columns from the row ``first`` on. ``names`` describes each in an error."""
    readings = [_read(grid, j, name, first) for j, name in zip(columns, names, strict=True)]
    proved = {reading.mark for reading in readings if reading.certain} - {None}
    usual = proved or ({"."} if grid.point_is_usual else set())
    for j, name, (_, mark, certain) in zip(columns, names, readings, strict=True):
        if not certain and usual != {mark}:
            row = next(i for i in range(first, len(grid.cells)) if mark in grid.cells[i, j])
            raise ValueError(
                f"{grid.place(row)}, {name}: in {quoted(grid.cells[row, j])}, {mark!r} may mark "
                "decimals or thousands. Pass --decimal point or --decimal comma."
            )
    return np.column_stack([reading.values for reading in readings])


def looks_numeric(cell: str) -> bool:
    return any(grammar.fullmatch(tidy(cell)) for grammar in GRAMMAR.values())


def _read(grid: Grid, column: int, name: str, first: int) -> Reading:
    cells = grid.cells[first:, column]
    joined = "".join(cells)
    present = [mark for mark in ".," if mark in joined]
    marks = [grid.decimal] if grid.decimal else present or ["."]
    for mark in marks:
        if (values := _values(cells, joined, mark)) is not None:
            if grid.decimal or not present:
                return Reading(values, None)
            other = GRAMMAR["," if mark == "." else "."]
            return Reading(values, mark, not all(other.fullmatch(tidy(cell)) for cell in cells))
    if len(present) == 1 and not grid.decimal:  # As in 1,234,567: it can only mark thousands.
        mark = "," if present == ["."] else "."
        if (values := _values(cells, joined, mark)) is not None:
            return Reading(values, mark)
    if all(key(cell) in LOGICAL for cell in cells):
        return Reading(np.array([LOGICAL[key(cell)] for cell in cells]), None)
    if instant(cells[0]) is not None:
        seconds = np.array([instant(cell) for cell in cells], dtype=float)
        for row in np.flatnonzero(np.isnan(seconds))[:1]:
            raise ValueError(
                f"{grid.place(first + row)}, {name}: {quoted(cells[row])} is not a date such as "
                f"{quoted(cells[0])}."
            )
        return Reading(seconds, None)
    row, fault = _fault(cells, marks)
    raise ValueError(f"{grid.place(first + row)}, {name}: {fault}")


def _values(cells: Array, joined: str, mark: str) -> Array | None:
    """The cells as finite numbers with this decimal mark, or None if some cell is not one."""
    try:
        if re.search(r"[^0-9eE+\- ]", joined.replace(mark, "")):
            raise ValueError("Python would read more than a table means, such as 1_0 and nan.")
        plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
        values = np.array(plain, dtype=float)
    except ValueError:
        values = np.array([_value(cell, mark) for cell in cells])
    return values if np.isfinite(values).all() else None


def _value(cell: str, mark: str) -> float:
    cell = tidy(cell)
    return float(cell.translate(PLAIN[mark])) if GRAMMAR[mark].fullmatch(cell) else np.nan


def _fault(cells: Array, marks: Sequence[str]) -> tuple[int, str]:
    """The first cell that spoils the best reading of a column, and what is wrong with it."""
    bad = min((~np.isfinite([_value(cell, mark) for cell in cells]) for mark in marks), key=np.sum)
    row = int(bad.argmax())
    cell = tidy(cells[row])
    if not cell:
        return row, "the cell is empty. Fill it in, or delete its row."
    if any(np.isfinite(_value(cell, mark)) for mark in GRAMMAR):
        return row, f"{quoted(cell)} has another decimal mark than the rest, or than --decimal."
    if ";" in cell or "\t" in cells[row]:
        return row, f"{quoted(cell)} is not a number. If it is several, pass --separator."
    return row, f"{quoted(cell)} is not a finite number."
