"""Files that the commands write: whole or not at all, and never over an input."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from mtlcvx.cli.labels import is_number
from mtlcvx.estimators.drafts import drafted

FORMULA_STARTS = ("=", "+", "-", "@")


def require_writable(outputs: Iterable[str | Path | None], inputs: Sequence[str]) -> None:
    """Refuse now what would otherwise fail, or do harm, after a long fit."""
    seen = set()
    for output in map(Path, filter(None, outputs)):
        target = output.resolve()
        if target.exists() and any(Path(f).exists() and target.samefile(f) for f in inputs):
            raise ValueError(f"{output} is an input, so it will not be overwritten.")
        if target in seen:
            raise ValueError(f"{output} is named for two outputs.")
        if output.exists() and not output.is_file():
            raise ValueError(f"{output} is a folder or a device. Name a file.")
        if not target.parent.is_dir():
            raise ValueError(f"The folder {output.parent} does not exist.")
        if not all(os.access(path, os.W_OK) for path in (target.parent, target) if path.exists()):
            raise ValueError(f"There is no permission to write {output}.")
        seen.add(target)


def save_csv(path: str, rows: Iterable[Iterable[Any]]) -> None:
    with drafted(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, rows, "\t" if path.lower().endswith(".tsv") else ",")


def write_csv(stream: TextIO, rows: Iterable[Iterable[Any]], separator: str = ",") -> None:
    """Numbers in full. Text is quoted, so that no other separator can start a cell inside it."""
    writer = csv.writer(
        stream, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if risky and not is_number(cell) else cell
