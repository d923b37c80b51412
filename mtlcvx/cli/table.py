"""A table with a header: its columns by name, as numbers, tasks or classes."""

import re
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli import labels
from mtlcvx.cli.labels import Names, key, tidy
from mtlcvx.cli.numbers import read_numbers
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.reading import Grid, Rewrite, read_grid
from mtlcvx.data.task_order import natural_order

# What pandas, R and Parquet call a column of row names.
UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


def open_grid(
    file: str, names: Sequence[str], arguments: Namespace, rewrite: Rewrite | None = None
) -> Grid:
    separator = "\t" if arguments.separator in ("tab", r"\t") else arguments.separator
    decimal = DECIMAL_MARKS[arguments.decimal]
    return read_grid(file, names, arguments.encoding, separator, decimal, rewrite)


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
            unsplit = len(self.names) == 1 or re.search("[;|]", "".join(self.names))
            raise ValueError(
                f"{self.grid.file} has no column {quoted(name)}. Its header is: "
                f"{listed(map(quoted, self.names))}.{' Try --separator.' if unsplit else ''}"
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
                note(f"{self.grid.file}: ignored column {j + 1}, which has no name")
        return names

    def text(self, column: int) -> Array:
        return self.grid.cells[1:, column]

    def holds_dates(self, column: int) -> bool:
        return labels.instant(self.text(column)[0]) is not None

    def numbers(self, columns: Sequence[int]) -> Array:
        return read_numbers(self.grid, columns, [self._called(j) for j in columns], first=1)

    def labels(self, column: int) -> tuple[list[str], Array]:
        """The distinct labels in natural order, and each row's position among them."""
        codes, typed = pd.factorize(self.text(column))
        tidied = [tidy(label) for label in typed]
        if "" in tidied:
            row = (codes == tidied.index("")).argmax()
            raise ValueError(f"{self.place(row, column)}: the cell is empty.")
        position = {label: k for k, label in enumerate(natural_order(set(tidied), key))}
        return list(position), np.array([position[label] for label in tidied])[codes]

    def classes(self, column: int) -> tuple[list[str], Array]:
        """As `labels`. Beyond two, those that differ only in spelling are one: 1 and 1.0."""
        found, index = self.labels(column)
        if len(found) <= 2:
            return found, index
        spelling: dict[float | str, int] = {}
        for k in np.argsort(-np.bincount(index), kind="stable"):  # The commonest stands for all.
            spelling.setdefault(meaning(found[k]), k)
        kept, merged = np.unique([spelling[meaning(label)] for label in found], return_inverse=True)
        return [found[k] for k in kept], merged[index]

    def place(self, row: int | np.integer, column: int) -> str:
        return f"{self.grid.place(int(row) + 1)}, {self._called(column)}"

    def _called(self, column: int) -> str:
        return f"column {quoted(self.names[column])}"


def meaning(label: str) -> float | str:
    return float(label) if labels.is_number(label) else key(label)
