"""Rows and labels that are probably no data. ``--as-typed`` accepts them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.cli.labels import Names, is_number, key
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.table import Table
from mtlcvx.cli.targets import meaning
from mtlcvx.estimators.columns import Levels, is_missing

SUMMARY = re.compile(r"(grand |sub-? ?)?(totals?|sum|mean|average):?")


def require_no_total(table: Table, frame: pd.DataFrame) -> None:
    X = frame.select_dtypes("number").to_numpy()
    X = np.nan_to_num(X[:, ~np.isnan(X[-1])])  # A total may leave some columns out.
    above, last = X[:-1], X[-1]
    # Among zeros and ones, a row may equal the sum of the others by chance.
    telling = ((above != 0).sum(axis=0) >= 4) & (last != 0)
    if telling.any() and np.allclose(above.sum(axis=0), last, rtol=1e-4, atol=0):
        raise ValueError(
            f"{table.grid.place(len(X))} is the sum of the rows above it. Delete it or, if it is "
            "data, pass --as-typed."
        )


def require_one_spelling(table: Table, column: int, levels: Levels) -> None:
    (labels, index), first_with = levels, dict[float | str, int]()
    sizes = np.bincount(index)
    for k, label in enumerate(labels):
        if (twin := first_with.setdefault(meaning(label), k)) == k:
            continue
        if key(label) == key(labels[twin]):
            rare, common = sorted((k, twin), key=sizes.__getitem__)
            raise ValueError(
                f"{table.place((index == rare).argmax(), column)}: {quoted(labels[rare])} differs "
                f"from {quoted(labels[common])} only in case or a mark. Spell them alike or, if "
                "they do differ, pass --as-typed."
            )
        note(f"{quoted(labels[twin])} and {quoted(label)} are taken as two labels")
    lone = [label for label, size in zip(labels, sizes, strict=True) if size == 1]
    if lone := [label for label in lone if not (is_missing(label) or is_number(label))]:
        name = quoted(table.names[column])
        note(f"in {name}, these labels have only one row, so check their spelling: {listed(lone)}")


def require_no_summary(table: Table, column: int, tasks: Levels, known: Iterable[Any] = ()) -> None:
    """A task that a model knows is a task, whatever its name."""
    finder = Names(known)
    for t in np.flatnonzero(np.bincount(tasks.codes) == 1):
        if SUMMARY.fullmatch(key(label := tasks.labels[t])) and not finder.find(label):
            raise ValueError(
                f"{table.place((tasks.codes == t).argmax(), column)}: {quoted(label)} looks like "
                "a summary of the other rows. Delete it or, if it is a task, pass --as-typed."
            )


def remark_on_feature(name: str, values: pd.Series) -> None:
    counted = values.dtype.kind == "f" and len(values) > 4 and values.iloc[0] in (0, 1)
    if values.dtype.kind == "M":
        remark = "is read as seconds since 1970"
    elif counted and (np.diff(values) == 1).all():
        remark = "just counts the rows"
    else:
        return
    note(f"the feature {quoted(name)} {remark}; to leave it out, pass --ignore {quoted(name)}")
