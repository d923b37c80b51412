"""The order of the tasks, for `TaskData`, the estimators and the command line.

An order that the user states is kept. Otherwise the labels are sorted, and text that differs only
in its numbers is sorted by them. A chain of tasks needs an order that is stated or natural, since
the alphabet puts April before January.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_labels, as_pandas, encode
from mtlcvx.wording import listed

NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
DIGITS = re.compile(r"([0-9]+)")
YEAR = re.compile(r"(1[5-9]|2[01])\d\d")
TIME_ZONE = re.compile(r":\d\d(?:\.\d+)? ?([+-]\d\d:?\d\d)$")
DECIMAL_MARK = re.compile(r"(^|[\s=])[.,]$")  # Not the point of "No.5".


def ordered_tasks(tasks: Any) -> tuple[Array, Array, bool]:
    """The distinct labels in order, each row's position among them, and whether it was stated."""
    tasks = as_pandas(tasks)
    labels, index = encode(as_labels(tasks, "tasks"))
    kind = getattr(tasks, "dtype", None)
    stated = bool(getattr(kind, "ordered", False))
    if kind is not None and stated:
        order = np.argsort(kind.categories.get_indexer(labels))
    elif _numbered(text := labels.tolist()):
        order = positions(np.array(natural_order(text), dtype=object), labels)
    else:
        return labels, index, False
    return labels[order], np.argsort(order)[index], stated


def stated_tasks(tasks: Any, name: str) -> Array:
    """A user's list of tasks, each named once."""
    labels = as_labels(tasks, name)
    _, index = encode(labels)
    for label in as_objects(labels[np.bincount(index)[index] > 1][:1]):
        raise ValueError(f"{name} must hold distinct labels, but repeats {label!r}.")
    return labels


def natural_order(labels: Iterable[str], fold: Callable[[str], str] = str.casefold) -> list[str]:
    """Numbers by value, and other text so that "task 2" comes before "task 10"."""
    labels = list(labels)
    if all(map(NUMBER.fullmatch, labels)):
        return sorted(labels, key=lambda label: (float(label), label))
    return sorted(labels, key=lambda label: (_runs(fold(label)), label))


def is_natural(labels: Sequence[Any]) -> bool:
    """Whether the labels themselves say what follows what, as numbers and dates do."""
    if len(labels) <= 2:
        return True  # A chain read backwards is the same chain.
    if not all(isinstance(label, str) for label in labels):
        parts = [x for label in labels for x in (label if isinstance(label, tuple) else [label])]
        try:
            sorted(labels)
        except TypeError:
            return False
        return not any(isinstance(part, str | bytes) for part in parts)
    if all(map(NUMBER.fullmatch, labels)):
        return len(set(map(float, labels))) == len(labels)
    if not _numbered(labels):
        return False
    words = DIGITS.split(labels[0])[::2]
    numbers = list(zip(*map(DIGITS.findall, labels), strict=True))
    values = [list(map(float, column)) for column in numbers]
    if len(set(zip(*values, strict=True))) < len(labels):
        return False
    for k in range(len(numbers)):
        if DECIMAL_MARK.search(words[k]) and len(set(map(len, numbers[k]))) > 1:
            return False  # 0.5 follows 0.25 as a dose, and precedes it as a version.
    varying = sum(len(set(column)) > 1 for column in values)
    zones = {zone[1] for zone in map(TIME_ZONE.search, labels) if zone}
    return len(zones) <= 1 and (varying == 1 or all(map(YEAR.fullmatch, numbers[0])))


def positions(labels: Array, known: Array, fault: str = "was not seen in training") -> Array:
    """Where each label is in ``known``."""
    found = find(labels, known)
    for label in as_objects(labels[found < 0][:1]):
        tasks = listed(list(as_objects(known)))
        raise ValueError(f"The task {label!r} {fault}. The tasks are {tasks}.")
    return found


def find(labels: Array, known: Array) -> Array:
    """Where each label is in ``known``, or -1."""
    if labels.dtype == known.dtype and known.dtype.kind in "iuU" and len(known):  # No loop needed.
        order = np.argsort(known, kind="stable")
        nearest = order[np.searchsorted(known, labels, "right", order) - 1]
        return np.where(known[nearest] == labels, nearest, -1)
    place = {_comparable(label): t for t, label in enumerate(as_objects(known))}
    distinct, index = encode(labels)
    found = [place.get(_comparable(label), -1) for label in as_objects(distinct)]
    return np.array(found, dtype=np.intp)[index]


def joined(first: Array, second: Array) -> Array:
    """Two vectors of labels as one, with no number turned into text."""
    if first.dtype.kind == second.dtype.kind:
        return np.concatenate([first, second])
    return np.concatenate([as_objects(first), as_objects(second)])


def as_objects(labels: Array) -> Array:
    if labels.dtype.kind in "mM":  # NumPy alone would turn a time into an integer.
        from pandas import Index

        return Index(labels).to_numpy(dtype=object)
    return labels.astype(object)


def _comparable(label: Any) -> Any:
    """A date is one label, whichever library's type it has."""
    if isinstance(label, date | np.datetime64):
        from pandas import Timestamp

        return Timestamp(label)
    return label


def _numbered(labels: Sequence[Any]) -> bool:
    """Whether the labels are text that differs only in its numbers."""
    if not all(isinstance(label, str) for label in labels):
        return False
    patterns = {DIGITS.sub("0", label.casefold()) for label in labels}
    return all(map(NUMBER.fullmatch, labels)) or (len(patterns) == 1 and "0" in patterns.pop())


def _runs(label: str) -> list[Any]:
    return [float(run) if k % 2 else run for k, run in enumerate(DIGITS.split(label))]
