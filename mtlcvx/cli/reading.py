"""A text or Parquet file as a grid of text, with no line lost."""

import csv
import glob
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import is_number, key
from mtlcvx.cli.printing import note, quoted

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 500_000_000, 50_000_000, 20_000
MAX_TITLE_LINES = 50
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
SPACED_DECIMAL_COMMAS = re.compile(r"(?<![^ ])-?\d+,\d[^ ,]* +-?\d+,\d[^ ,]*( |$)")
Row = tuple[int, list[str]]  # The line on which it starts, and its cells.


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells as typed, with the header, if there is one, as the first row.

    Attributes
    ----------
    lines : the line of the file on which each row starts; in Parquet, the row's number
    decimal : the decimal mark, if the user gave it
    point_is_usual : whether 1.234 can be trusted to be a fraction, as in a comma-separated file
    """

    file: str
    cells: Array
    lines: Array
    decimal: str | None
    point_is_usual: bool
    unit: str = "line"

    def place(self, row: int | np.integer) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"


def read_grid(
    file: str,
    names: Sequence[str],
    encoding: str,
    separator: str | None,
    decimal: str | None,
    is_comment: Callable[[str], bool] | None = None,
) -> Grid:
    """Read a table. Whatever stands above the first line with all of ``names`` is a title."""
    require_small(file)
    with open(file, "rb") as stream:
        content = stream.read(MAX_BYTES + 1)  # A pipe has no size to ask for.
    _require_at_most(len(content), MAX_BYTES, "bytes", file)
    if content[:4] == b"PAR1" == content[-4:] or file.lower().endswith(".parquet"):
        cells = _parquet_cells(content, file)
        # Its numbers have become text with a point, whatever the user's other files have.
        return Grid(file, cells, np.arange(len(cells)), None, True, "row")
    lines = _decoded(content, encoding, file).split("\n")
    del content
    comments = {n for n, line in enumerate(lines, 1) if is_comment(line)} if is_comment else set()
    for n in comments:
        lines[n - 1] = lines[n - 1].lstrip("# ")
    if separator and len(separator) > 1:  # The csv module takes one character.
        lines, separator = [line.replace(separator, "\x1f") for line in lines], "\x1f"
    mark, width = _separator(lines, names, separator, file)
    _require_room(len(lines), width, file)
    rows = _without_comments(list(_rows(lines, mark, file)), comments)
    if not rows:
        raise ValueError(f"{file} is empty.")
    rows = _rectangle(_from_header(rows, names, file), lines, mark, file)
    numbers, table = zip(*rows, strict=True)
    return Grid(file, np.array(table, dtype=object), np.array(numbers), decimal, mark in ", ")


def require_small(file: str) -> None:
    _require_at_most(Path(file).stat().st_size, MAX_BYTES, "bytes", file)


def _require_room(n_rows: int, n_columns: int, file: str) -> None:
    _require_at_most(n_columns, MAX_COLUMNS, "columns", file)
    _require_at_most(n_rows * n_columns, MAX_CELLS, "cells", file)


def _require_at_most(count: int, limit: int, things: str, file: str) -> None:
    if count > limit:
        raise ValueError(
            f"{file} has more than {limit:,} {things}, the command line's limit. "
            "Use the Python library, which also takes sparse matrices."
        )


def _decoded(content: bytes, encoding: str, file: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().lstrip("\ufeff")
    except (LookupError, UnicodeError):
        raise ValueError(
            f"{file} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from None


def _rows(lines: list[str], mark: str, file: str) -> Iterator[Row]:
    """The rows that are not empty. Any run of spaces and tabs counts as one space."""
    text = (line.replace("\t", " ").strip() if mark == " " else line for line in lines)
    reader = csv.reader(
        (f"{line}\n" for line in text), delimiter=mark, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{file}, line {start} has a stray quote ({error}).") from None


def _separator(
    lines: list[str], names: Sequence[str], given: str | None, file: str
) -> tuple[str, int]:
    """The first mark that shows the names and splits the first rows evenly, and their width."""
    merits = {}
    for mark in given or "\t;|, ":
        rows: list[Row] = []
        with suppress(ValueError):
            rows.extend(islice(_rows(lines, mark, file), 2 * MAX_TITLE_LINES))
        width, count = _usual_width(rows)
        even = width > 1 and 2 * count >= len(rows)
        if even and mark == "," and SPACED_DECIMAL_COMMAS.search(lines[rows[-1][0] - 1]):
            even = False
        merits[mark, width] = (_header(rows, names) is not None, even, mark == "," and not even)
    return max(merits, key=merits.__getitem__)


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    return Counter([len(cells) for _, cells in reversed(rows)] or [0]).most_common(1)[0]


def _header(rows: list[Row], names: Sequence[str]) -> int | None:
    wanted, top = set(map(key, names)), enumerate(rows[:MAX_TITLE_LINES])
    return next((k for k, (_, cells) in top if wanted <= set(map(key, cells))), None)


def _without_comments(rows: list[Row], comments: set[int]) -> list[Row]:
    """NumPy writes its header as a comment, so one that fits the first row below it stays."""
    first = next((k for k, (line, _) in enumerate(rows) if line not in comments), 0)
    header = first > 0 and len(rows[first - 1][1]) == len(rows[first][1]) > 1
    return rows[first - header : first] + [row for row in rows if row[0] not in comments]


def _from_header(rows: list[Row], names: Sequence[str], file: str) -> list[Row]:
    start = _header(rows, names) or 0
    line, header = rows[start]
    for above, cells in rows[:start]:
        if len(cells) == len(header) and any(map(is_number, cells[1:])) and all(cells):
            raise ValueError(
                f"{file}, line {above} looks like data, but the header is on line {line}. "
                "Move the header to the top."
            )
    if start:
        note(f"{file}: ignored what is above the header on line {line}")
    return rows[start:]


def _rectangle(rows: list[Row], lines: list[str], mark: str, file: str) -> list[Row]:
    """Rows of one width. R's write.table gives its row names no cell in the header."""
    (first, header), body = rows[0], rows[1:]
    usual = _usual_width(body)[0]
    if usual == len(header) + 1:
        row_names = {cells[0] for _, cells in body if "." not in cells[0] or cells[0][0].isalpha()}
        if not any(cells[-1].strip() for _, cells in body):
            header = [*header, ""]
        elif len(row_names) == len(body):
            header = ["", *header]
    for line, cells in body:
        if len(cells) != len(header):
            advice = "Delete any title, name every column, or pass --separator."
            advice = "Correct or delete it." if usual == len(header) else advice
            spaces = " Between spaces, quote a cell that is empty or holds one." * (mark == " ")
            raise ValueError(
                f"{file}, line {line} has {'more' if len(cells) > len(header) else 'fewer'} cells "
                f"than the {len(header)} of line {first}: {quoted(lines[line - 1])}. "
                f"{advice}{spaces}"
            )
    return [(first, header), *body]


def _parquet_cells(content: bytes, file: str) -> Array:
    import duckdb

    # DuckDB reads a copy, because it would take the user's file name for a pattern or a URL.
    with (
        TemporaryDirectory() as folder,
        duckdb.connect(config={**OFFLINE, "temp_directory": folder}) as database,
    ):
        # In another zone, a label would depend on the machine.
        database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        (copy := Path(folder, "table")).write_bytes(content)
        try:
            table = database.read_parquet(path := glob.escape(str(copy)), hive_partitioning=False)
            _require_room(*table.shape, file)
            # The shortest text of a 32-bit float is another number when it is read in 64 bits.
            casts = [
                f"coalesce(#{k}{'::DOUBLE' if kind == 'FLOAT' else ''}::VARCHAR, '') AS c{k}"
                for k, kind in enumerate(table.types, 1)
            ]
            columns = list(table.project(", ".join(casts)).fetchnumpy().values())
            # DuckDB renames repeated columns, which the schema still shows.
            schema = database.execute("SELECT name FROM parquet_schema(?)", [path]).fetchall()[1:]
        except duckdb.Error:
            raise ValueError(f"{file} is damaged, or is not a Parquet file.") from None
        names = [name for (name,) in schema] if len(schema) == len(columns) else table.columns
    return np.vstack([np.array(names, dtype=object), np.array(columns, dtype=object).T])
