"""The target columns of a table: which rows have one, and whether they hold numbers or classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.cli.labels import is_number, key, tidy
from mtlcvx.cli.numbers import looks_numeric
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.table import Table
from mtlcvx.data.task_order import natural_order
from mtlcvx.estimators.columns import is_missing
from mtlcvx.estimators.targets import MAX_CLASSES
from mtlcvx.losses import Loss

MAX_SPELLINGS = 4 * MAX_CLASSES  # With more distinct cells, the targets can only be numbers.


def read_labels(table: Table, columns: Sequence[int]) -> tuple[list[str], Array]:
    """The distinct cells, and a table of positions among them, with -1 for a missing target."""
    codes, typed = pd.factorize(table.grid.cells[1:, columns].ravel())
    tidied = [tidy(cell) for cell in typed]
    labels = [label for label in dict.fromkeys(tidied) if not is_missing(label)]
    if len(labels) <= MAX_SPELLINGS:
        if not all(map(looks_numeric, labels)):  # Beside words, "none" is a class.
            labels += [label for label in tidied if key(label) == "none"]
        labels = natural_order(set(labels), key)
    return labels, pd.Index(labels).get_indexer(tidied)[codes].reshape(-1, len(columns))


def read_classes(
    table: Table, columns: Sequence[int], labels: list[str], index: Array, loss: Loss | None
) -> tuple[list[str] | None, Array]:
    """The classes and the positions among them, or None if the targets are to be numbers.

    With no ``loss`` to say otherwise, two values are classes, and so are words.
    """
    if loss is not None and not loss.classification:
        return None, index
    if 2 < len(labels) <= MAX_SPELLINGS:
        labels, index = _one_spelling(labels, index)
    name = listed(quoted(table.names[j]) for j in columns)
    if len(labels) == 1:
        raise ValueError(f"The column {name} holds only {quoted(labels[0])}: nothing to learn.")
    words = sum(not looks_numeric(label) for label in labels[:MAX_SPELLINGS])
    if loss is None and len(labels) > 2 and (not words or len(labels) - words > max(words, 10)):
        if len(labels) == 3:
            note(
                f"{name} holds {listed(labels)}: read as numbers; for classes, pass --loss logistic"
            )
        return None, index
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(labels):,} values, but the limit is {MAX_CLASSES} classes."
        )
    if len(labels) > 2 and len({frozenset(column) - {-1} for column in index.T.tolist()}) > 1:
        raise ValueError(f"The columns {name} must have the same classes: {listed(labels)}.")
    return labels, index


def require_no_stray_class(
    table: Table, columns: Sequence[int], classes: list[str], index: Array
) -> None:
    """A class of one row, or a rare word among numbers, is usually a typing error."""
    counts = np.bincount(index[index >= 0])
    words = np.array([not looks_numeric(label) for label in classes])
    rare_words = words & (counts[words].sum() <= max(1, counts[~words].sum() / 100))
    for k in [*np.flatnonzero(rare_words), *np.flatnonzero(counts == 1)][: len(classes) > 2]:
        row, column = np.argwhere(index == k)[0]
        raise ValueError(
            f"{table.place(row, columns[column])}: {quoted(classes[k])} is one of "
            f"{len(classes):,} classes ({listed(classes, 6)}), but has {counts[k]:,} of "
            f"{counts.sum():,} rows. Correct it or, if it is a class, pass --as-typed."
        )


def oriented(
    classes: list[str] | None, y: Array, positive: str | None
) -> tuple[list[str] | None, Array]:
    """Two classes become -1 and +1. Any more keep their positions."""
    two = classes if classes and len(classes) == 2 else []
    if positive is not None and meaning(positive) not in map(meaning, two):
        raise ValueError(
            f"--positive {positive} is not one of two classes ({listed(classes or ['none'])})."
        )
    if positive is not None and meaning(positive) != meaning(two[1]):
        return two[::-1], 1 - 2 * y
    return classes, 2 * y - 1 if two else y


def meaning(label: str) -> float | str:
    return float(label) if is_number(label) else key(label)


def _one_spelling(labels: list[str], index: Array) -> tuple[list[str], Array]:
    """Labels that differ only in spelling, such as 1 and 1.0, become the commonest of them."""
    spelling: dict[float | str, int] = {}
    for k in np.argsort(-np.bincount(index[index >= 0]), kind="stable"):
        spelling.setdefault(meaning(labels[k]), k)
    kept, merged = np.unique([spelling[meaning(label)] for label in labels], return_inverse=True)
    return [labels[k] for k in kept], np.append(merged, -1)[index]
