"""Text for the terminal. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mtlcvx import wording


def note(message: str) -> None:
    print(f"mtlcvx: {printable(message)}", file=sys.stderr, flush=True)


def printable(value: Any) -> str:
    """The text of a value, with line breaks and a terminal's control codes spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def listed(names: Iterable[Any], most: int = 12) -> str:
    return wording.listed(names, most, printable)


def parameters(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={params[name]:.3g}" for name in sorted(params))


def columns(rows: Sequence[Sequence[str]], align: str) -> str:
    """An indented table. ``align`` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(f"{cell:{side}{n}}" for cell, side, n in zip(row, align, widths, strict=True))
        for row in rows
    )
    return "\n".join(f"  {line.rstrip()}" for line in lines)


def clusters(tasks: Iterable[Any], numbers: Iterable[int], most: int = 12) -> str:
    """A line for each cluster of several tasks, the largest first, and one for the lone tasks."""
    members: dict[int, list[Any]] = {}
    for task, number in zip(tasks, numbers, strict=True):
        members.setdefault(number, []).append(task)
    groups = sorted((g for g in members.values() if len(g) > 1), key=len, reverse=True)
    lines = [f"{{{listed(group, most)}}}" for group in groups[:most]]
    if len(groups) > most:
        lines.append(f"and {len(groups) - most:,} smaller clusters")
    if alone := [group[0] for group in members.values() if len(group) == 1]:
        lines.append(f"on their own: {listed(alone, most)}")
    return "\n".join(f"  {line}" for line in lines)


def quoted(text: str, most: int = 40) -> str:
    return repr(text if len(text) <= most else f"{text[:most]}...")
