"""Another program's weights: a row per feature and a column per task, with or without names."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.cli.dataset import is_mat
from mtlcvx.cli.labels import Names, key, tidy
from mtlcvx.cli.mat_file import read_matrices
from mtlcvx.cli.numbers import looks_numeric, read_numbers
from mtlcvx.cli.printing import listed, quoted
from mtlcvx.cli.table import open_grid

INTERCEPT = re.compile(r"\(?(intercept|bias)\)?")
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # But not a spreadsheet's error, such as #NUM!


class Weights(NamedTuple):
    """W in the order of the data, and a sentence for all that had to be assumed."""

    W: Array
    intercept: Array | None
    assumptions: list[str]


class Axes(NamedTuple):
    """The names of W's rows and columns. ``unnamed`` features have names of our own making.

    With ``intercepts``, one more row may hold them without a name.
    """

    features: list[str]
    tasks: list[str]
    unnamed: bool = False
    intercepts: bool = False


def read_weights(file: str, data: Axes, arguments: Namespace) -> Weights:
    if is_mat(file):
        W, intercept, remarks = read_matrices(file, len(data.features), len(data.tasks))
        kinds = ("feature", data.features), ("task", data.tasks)
        return Weights(W, intercept, remarks + [_assumed(file, *kind) for kind in kinds])
    named = [] if all(map(looks_numeric, data.tasks)) else data.tasks
    names = (*data.features, *data.tasks)
    grid = open_grid(
        file, named, arguments, lambda x: bool(COMMENT.match(x)) and not x.startswith(names)
    )
    used = [j for j, column in enumerate(grid.cells.T) if any(map(str.strip, column))]
    if not used:
        raise ValueError(f"{file} is empty.")
    last = list(grid.cells[:, used[-1]])
    if not any(map(looks_numeric, last)) and _has_all(last, data.features):
        used = [used[-1], *used[:-1]]  # The names were appended to the weights.
    grid = replace(grid, cells=grid.cells[:, used])
    top, left, transposed = _layout(grid.cells, data, file)

    columns = range(left, grid.cells.shape[1])
    called = [f"column {quoted(grid.cells[0, j]) if top else j + 1}" for j in columns]
    W = read_numbers(grid, columns, called, first=top)
    tasks = list(grid.cells[0, left:]) if top else None
    features = list(grid.cells[top:, 0]) if left else None
    assumptions = []
    if transposed:
        W, tasks, features = W.T, features, tasks
        assumptions.append(f"{file} has a row for each task, so it is read transposed.")
    intercept = None
    if features and (row := _intercept_row(features, data)) is not None:
        intercept, W = W[row], np.delete(W, row, axis=0)
        del features[row]
    elif features is None and len(W) > len(data.features):
        intercept, W = W[-1], W[:-1]

    orders = []
    for kind, found, wanted in (("feature", features, data.features), ("task", tasks, data.tasks)):
        unnamed = kind == "feature" and data.unnamed
        order = _order(found, wanted, kind, file, unnamed)
        if order is None:
            assumptions.append(_assumed(file, kind, wanted))
        orders.append(np.arange(len(wanted)) if order is None else np.array(order))
    intercept = None if intercept is None else intercept[orders[1]]
    return Weights(W[np.ix_(*orders)], intercept, assumptions)


def _assumed(file: str, kind: str, names: list[str]) -> str:
    return f"{file} does not name the {kind}s. Assumed order: {listed(names, 200)}."


def _layout(cells: Array, data: Axes, file: str) -> tuple[int, int, bool]:
    """Whether there is a header, whether there is a column of names, and whether tasks are rows."""
    layouts = [
        (top, left)
        for top, left in product((0, 1), repeat=2)
        if _may_be(top, list(cells[0, left:]), data) and _may_be(left, list(cells[top:, 0]), data)
    ]
    # Numbers that could be names are taken as names only if the weights then fit.
    spares = range(1 + data.intercepts)
    for spare, transposed, (top, left) in product(spares, (False, True), layouts):
        across, down = list(cells[0, left:]), list(cells[top:, 0])
        features, tasks = (across, down) if transposed else (down, across)
        features_named, tasks_named = (top, left) if transposed else (left, top)
        extra = _intercept_row(features, data) is not None if features_named else spare
        crossed = (tasks_named and _only_names(tasks, data.features, data.tasks)) or (
            features_named and _only_names(features, data.tasks, data.features)
        )
        shape = (len(features) - extra, len(tasks))
        if shape == (len(data.features), len(data.tasks)) and not crossed:
            return top, left, transposed

    bare = cells.shape in [(len(data.features) + spare, len(data.tasks)) for spare in spares]
    if bare and not _shares_names([*cells[0], *cells[:, 0]], data.tasks + data.features):
        return 0, 0, False  # Bare weights with bad cells, which reading them will name.
    top, left = layouts[-1] if layouts else (1, 1)
    across, down = list(cells[0, left:]), list(cells[top:, 0])
    if top and _shares_names(across, data.tasks):
        _order(across, data.tasks, "task", file)
    if left and _shares_names(down, data.features):
        row = _intercept_row(down, data)
        _order([name for k, name in enumerate(down) if k != row], data.features, "feature", file)
    advice = "If a row holds the intercepts, name it 'intercept' in a first column of names."
    if len(down) != len(data.features) + 1:
        advice = "It must have a row per feature and a column per task."
    raise ValueError(
        f"{file} has {len(down):,} x {len(across):,} weights, but the data has "
        f"{len(data.features):,} features x {len(data.tasks):,} tasks. {advice}"
    )


def _may_be(names: int, cells: list[str], data: Axes) -> bool:
    """Whether a row or column can be names (1), or can be weights (0)."""
    if 2 * sum(map(looks_numeric, cells)) < len(cells) or not cells:
        return bool(names)
    known = _has_all(cells, data.tasks) or _has_all(cells, data.features) or _counts(cells)
    if not names:  # A header's empty corner is no weight.
        return bool(tidy(cells[0])) or not _may_be(1, cells[1:], data)
    return known


def _has_all(found: Sequence[str], wanted: Sequence[str]) -> bool:
    return set(map(key, wanted)) <= set(map(key, found))


def _only_names(found: Sequence[str], these: Sequence[str], those: Sequence[str]) -> bool:
    return _has_all(found, these) and not _has_all(found, those) and not _counts(found, "")


def _shares_names(found: Sequence[str], wanted: Sequence[str]) -> bool:
    return not set(map(key, found)).isdisjoint(map(key, wanted)) and not _counts(found, "")


def _counts(found: Sequence[str], prefix: str | None = None) -> bool:
    """Whether the names only count from 0 or 1, as the V1, V2, ... of R do."""
    names = [tidy(name).removesuffix(".0") for name in found]
    prefix = names[0][:-1] if prefix is None else prefix
    return any(names == [f"{prefix}{k + start}" for k in range(len(names))] for start in (0, 1))


def _intercept_row(names: Sequence[str], data: Axes) -> int | None:
    features = set(map(key, data.features))
    rows = (k for k, name in enumerate(map(key, names)) if INTERCEPT.fullmatch(name))
    return next((k for k in rows if key(names[k]) not in features), None)


def _order(
    found: list[str] | None, wanted: list[str], kind: str, file: str, unnamed: bool = False
) -> list[int] | None:
    """Where each wanted name is, or None if the file's names say nothing."""
    if found is None:
        return None
    finder = Names(found)
    matches = [finder.find(name) for name in wanted]
    order = [match[0] for match in matches if len(match) == 1]
    if len(set(order)) == len(wanted) == len(found):
        return order
    if _counts(found, "") or (not any(matches) and (unnamed or _counts(found))):
        return None
    for name, match in zip(wanted, matches, strict=True):
        if len(match) != 1:
            fault = "repeats" if match else "lacks"
            raise ValueError(f"{file} {fault} the {kind} {quoted(name)}. It has: {listed(found)}.")
    stray = found[min(set(range(len(found))) - set(order))]
    raise ValueError(f"{file} has the {kind} {quoted(stray)}, which is not in the data.")
