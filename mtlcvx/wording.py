"""Lists and counts in messages."""

from collections.abc import Callable, Iterable
from typing import Any


def listed(names: Iterable[Any], most: int = 8, show: Callable[[Any], str] = repr) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(map(show, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def interval(ends: Iterable[float], spec: str) -> str:
    """As in "2 to 5", or one number if the ends look the same in the format ``spec``."""
    return " to ".join(dict.fromkeys(format(end, spec) for end in ends))
