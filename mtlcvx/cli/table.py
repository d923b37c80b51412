"""A table with a header: its columns by name, as numbers, tasks or classes."""

import re
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import Names, key, tidy
from mtlcvx.cli.numbers import looks_numeric, not_numbers, read_columns, read_numbers
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.reading import Grid, read_grid
from mtlcvx.data.task_order import natural_order
from mtlcvx.estimators.columns import Levels, is_missing, why_no_category

# What pandas, R and Parquet call a column of row names.
UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|[Rr]ow[._]?names?")
DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


def open_grid(
    file: str,
    names: Sequence[str],
    arguments: Namespace,
    is_comment: Callable[[str], bool] | None = None,
) -> Grid:
    separator = "\t" if arguments.separator in ("tab", r"\t") else arguments.separator
    decimal = DECIMAL_MARKS[arguments.decimal]
    return read_grid(file, names, arguments.encoding, separator, decimal, is_comment)


class Table:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.names = grid, [tidy(name) for name in grid.cells[0]]
        self._finder = Names(self.names)
        if len(grid.cells) == 1:
            raise ValueError(f"{grid.file} has no rows below its first line.")

    def column(self, name: str) -> int:
        found = self._finder.find(name)
        if len(found) > 1:
            raise ValueError(
                f"{self.grid.file} has {len(found)} columns named {quoted(name)}. Rename them."
            )
        if not found:
            raise ValueError(
                f"{self.grid.file} has no column {quoted(name)}. Its header is: "
                f"{listed(map(quoted, self.names))}.{' Try --separator.' * (len(self.names) == 1)}"
            )
        return found[0]

    def columns(self, names: Sequence[str]) -> list[int]:
        """A different column for each name."""
        taken: dict[int, str] = {}
        for name in names:
            if (j := self.column(name)) in taken:
                raise ValueError(
                    f"The column {quoted(self.names[j])} of {self.grid.file} is asked for twice, "
                    f"as {quoted(taken[j])} and as {quoted(name)}."
                )
            taken[j] = name
        return list(taken)

    def other_columns(self, taken: Sequence[int]) -> list[str]:
        """The names of the remaining columns, less row names and columns with nothing in them."""
        names = []
        for j in sorted(set(range(len(self.names))) - set(taken)):
            if not UNNAMED.fullmatch(name := self.names[j]):
                names.append(name)
            elif any(map(str.strip, self.text(j))):
                if j > 0 and not name:
                    raise ValueError(f"Column {j + 1} of {self.grid.file} has values but no name.")
                note(f"{self.grid.file}: ignored column {j + 1}, which has row names or no name")
        return names

    def text(self, column: int) -> Array:
        return self.grid.cells[1:, column]

    def only(self, rows: Array) -> "Table":
        kept, grid = np.append(True, rows), self.grid
        return Table(replace(grid, cells=grid.cells[kept], lines=grid.lines[kept]))

    def numbers(self, columns: Sequence[int]) -> Array:
        """Columns in which every cell must be a number or a date."""
        return read_numbers(self.grid, columns, [self._called(j) for j in columns], first=1)

    def frame(
        self, columns: Sequence[int], numbers: Collection[int], categories: Collection[int]
    ) -> pd.DataFrame:
        """Numbers, dates and categories, by position, with their gaps.

        A column that is among neither ``numbers`` nor ``categories`` is what its cells show.
        """
        tried = [j for j in columns if j not in categories]
        found = read_columns(self.grid, tried, [self._called(j) for j in tried], first=1)
        frame, read = {}, dict(zip(tried, found, strict=True))
        for j in columns:
            if own := read.get(j):
                frame[j] = (1e6 * own.values).astype("M8[us]") if own.dates else own.values
                continue
            levels = self.labels(j, gaps=True)
            if j not in categories:
                self._require_category(j, levels, j in numbers)
            frame[j] = pd.Categorical.from_codes(levels.codes, levels.labels)
        return pd.DataFrame(frame)

    def _require_category(self, column: int, levels: Levels, must_be_numbers: bool) -> None:
        if must_be_numbers or all(is_missing(x) or looks_numeric(x) for x in levels.labels):
            raise not_numbers(self.grid, column, self._called(column), first=1, gaps=True)
        if fault := why_no_category(levels):
            name = quoted(self.names[column])
            raise ValueError(
                f"{self.place(fault[0], column)}: {fault[1]} To leave the column out, pass "
                f"--ignore {name}. For a category, give fit --categorical {name}."
            )

    def labels(self, column: int, gaps: bool = False) -> Levels:
        """The distinct labels in natural order, and each row's position among them."""
        codes, typed = pd.factorize(self.text(column))
        tidied = [tidy(label) for label in typed]
        if "" in tidied and not gaps:
            row = (codes == tidied.index("")).argmax()
            raise ValueError(f"{self.place(row, column)}: the cell is empty.")
        labels = natural_order(set(tidied), key)
        return Levels(labels, pd.Index(labels).get_indexer(tidied)[codes])

    def place(self, row: int | np.integer, column: int) -> str:
        return f"{self.grid.place(int(row) + 1)}, {self._called(column)}"

    def _called(self, column: int) -> str:
        return f"column {quoted(self.names[column])}"
