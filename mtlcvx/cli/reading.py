"""A CSV, TSV or Parquet file as a grid of text, with no line lost."""

import glob
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import key
from mtlcvx.cli.printing import note, quoted

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 500_000_000, 50_000_000, 20_000
MAX_TITLE_LINES = 50
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
SEPARATORS = re.compile(r'[,;\t|"]')
EMPTY_LINE = re.compile(r'[\s,;|]*(""[\s,;|]+)*("")?')
Rewrite = Callable[[list[str], str | None], list[str]]  # Of the lines, given any --separator.

# DuckDB works out the separator. It may not skip lines or comments, take a header or convert a
# cell, and it lists the lines that do not fit. If an empty cell were NULL, it would forgive a line
# that is too long by an empty cell, whose other cells may have shifted.
READ_CSV = """
    FROM read_csv($path, header = false, skip = 0, comment = '', all_varchar = true, quote = '"',
        escape = '"', nullstr = chr(0), store_rejects = true, rejects_limit = 1000,
        hive_partitioning = false {})
"""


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

    def place(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"


def read_grid(
    file: str,
    names: Sequence[str],
    encoding: str,
    separator: str | None,
    decimal: str | None,
    rewrite: Rewrite | None = None,
) -> Grid:
    """Read a table. Whatever stands above the first line with all of ``names`` is a title."""
    require_small(file)
    with open(file, "rb") as stream:
        content = stream.read(MAX_BYTES + 1)  # A pipe has no size to ask for.
    _require_at_most(len(content), MAX_BYTES, "bytes", file)
    # DuckDB reads a copy, because it would take the user's file name for a pattern or a URL.
    with (
        TemporaryDirectory() as folder,
        duckdb.connect(config={**OFFLINE, "temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        copy = Path(folder, "table")
        if content[:4] == b"PAR1" == content[-4:] or file.lower().endswith(".parquet"):
            copy.write_bytes(content)
            cells = _parquet_cells(database, copy, file)
            # Its numbers have become text with a point, whatever the user's other files have.
            return Grid(file, cells, np.arange(len(cells)), None, True, "row")
        lines = _decoded(content, encoding, file).split("\n")
        del content
        lines, numbers = _table_lines(rewrite(lines, separator) if rewrite else lines, names, file)
        copy.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
        cells = _csv_cells(database, copy, separator, file, lines, numbers)
    point_is_usual = cells.shape[1] == 1 or not any(mark in lines[0] for mark in ";\t|")
    return Grid(file, cells, _first_lines(cells, numbers, file), decimal, point_is_usual)


def require_small(file: str) -> None:
    _require_at_most(Path(file).stat().st_size, MAX_BYTES, "bytes", file)


def _require_at_most(count: int, limit: int, things: str, file: str) -> None:
    if count > limit:
        raise ValueError(
            f"{file} has more than {limit:,} {things}, the command line's limit. "
            "Use the Python library, which also takes sparse matrices."
        )


def _decoded(content: bytes, encoding: str, file: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{file} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        )
    return text.lstrip("\ufeff")


def _table_lines(lines: list[str], names: Sequence[str], file: str) -> tuple[list[str], Array]:
    """The lines that are not empty, from the header on, and their numbers."""
    numbers = np.flatnonzero([not EMPTY_LINE.fullmatch(line) for line in lines])
    if len(numbers) == 0:
        raise ValueError(f"{file} is empty.")
    lines, numbers = [lines[k] for k in numbers], numbers + 1
    wanted = set().union(*map(_words, names))
    start = next((k for k, line in enumerate(lines[:MAX_TITLE_LINES]) if wanted <= _words(line)), 0)
    for line, number in zip(lines[:start], numbers, strict=False):
        figures = sum(word[-1].isdigit() for word in _words(line) if not word[0].isalpha())
        if figures >= max(2, len(_words(lines[start])) // 2):
            raise ValueError(
                f"{file}, line {number} looks like data, but the header is on line "
                f"{numbers[start]}. Move the header to the top."
            )
    if start:
        note(f"{file}: ignored what is above the header on line {numbers[start]}")
    return lines[start:], numbers[start:]


def _words(line: str) -> set[str]:
    return {key(piece) for piece in SEPARATORS.split(line)} - {""}


def _csv_cells(
    database: duckdb.DuckDBPyConnection,
    copy: Path,
    separator: str | None,
    file: str,
    lines: list[str],
    numbers: Array,
) -> Array:
    width = max(map(lines[0].count, ",;\t|")) + 1
    _require_room(len(lines), width, file)
    given = {"separator": separator} if separator else {}
    try:
        query = READ_CSV.format(", delim = $separator" if given else "")
        cells = _fetched(database.execute(query, {"path": glob.escape(str(copy)), **given}))
    except duckdb.InvalidInputException:
        unpaired = [n for n, line in zip(numbers, lines, strict=True) if line.count('"') % 2]
        where = f", line {unpaired[0]}" if unpaired else ""
        raise ValueError(
            f"{file}{where} cannot be read as a table. Check that its quotes are paired."
        ) from None
    rejected = "SELECT error_type, csv_line FROM reject_errors ORDER BY line LIMIT 1"
    for kind, text in database.execute(rejected).fetchall():
        start = text.strip("\n").split("\n")[0]
        number = next(n for n, line in zip(numbers, lines, strict=True) if line.startswith(start))
        width_is = f"than the {cells.shape[1]} of line {numbers[0]}"
        fault = {
            "MISSING COLUMNS": f"has fewer cells {width_is}",
            "TOO MANY COLUMNS": f"has more cells {width_is}",
        }.get(kind, "has a stray quote, or is too long")
        advice = "Mend or delete it."
        if len(cells) <= len(lines) // 2:
            advice = "Delete any title, name every column (row names too), or pass --separator."
        raise ValueError(f"{file}, line {number} {fault}: {quoted(start)}. {advice}")
    return cells


def _parquet_cells(database: duckdb.DuckDBPyConnection, copy: Path, file: str) -> Array:
    database.execute("SET TimeZone = 'UTC'")  # Or a label would depend on the machine's zone.
    try:
        path = glob.escape(str(copy))
        table = database.read_parquet(path, hive_partitioning=False)
        _require_room(*table.shape, file)
        # The shortest text of a 32-bit float is another number when it is read in 64 bits.
        casts = [
            f"#{k}{'::DOUBLE' if kind == 'FLOAT' else ''}::VARCHAR AS c{k}"
            for k, kind in enumerate(table.types, 1)
        ]
        cells = _fetched(table.project(", ".join(casts)))
        # DuckDB renames repeated columns, which the schema still shows.
        schema = database.execute("SELECT name FROM parquet_schema(?)", [path]).fetchall()[1:]
    except duckdb.Error:
        raise ValueError(f"{file} is damaged, or is not a Parquet file.") from None
    names = [name for (name,) in schema] if len(schema) == cells.shape[1] else table.columns
    return np.vstack([np.array(names, dtype=object), cells])


def _require_room(n_rows: int, n_columns: int, file: str) -> None:
    _require_at_most(n_columns, MAX_COLUMNS, "columns", file)
    _require_at_most(n_rows * n_columns, MAX_CELLS, "cells", file)


def _fetched(result: duckdb.DuckDBPyConnection | duckdb.DuckDBPyRelation) -> Array:
    columns = result.fetchnumpy().values()
    return np.array([np.ma.filled(column, "") for column in columns], dtype=object).T


def _first_lines(cells: Array, numbers: Array, file: str) -> Array:
    """The line of each row, and the proof that every line went into one."""
    if len(cells) == len(numbers):
        return numbers
    heights = np.array([1 + "".join(row).count("\n") for row in cells], dtype=int)
    if heights.sum() != len(numbers):
        raise ValueError(f"{file} cannot be read in full. Check that its quotes are paired.")
    return numbers[heights.cumsum() - heights]
