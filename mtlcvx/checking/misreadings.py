"""Mistakes in reading the data: its weights, offset, labels, units and rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.checking.mistakes import Mistake, for_each_row, with_data
from mtlcvx.problem import Problem


def misreadings(problem: Problem, task: int) -> Iterator[Mistake]:
    yield from _ignored_weights(problem)
    if problem.offset is not None:
        change = partial(Problem.rebuilt, offset=None)
        yield Mistake("ignored_offset", "The offset seems to be ignored", "rows", rows=change)
    yield from _other_labels(problem)
    yield from _standardised(problem)
    yield from _misread_rows(problem, task)


def _ignored_weights(problem: Problem) -> Iterator[Mistake]:
    c, task = problem.weights, problem.data.task_index
    n = problem.data.task_sizes[task]
    even = np.bincount(task, c)[task] / n
    if np.allclose(c, even, atol=0.0):
        return
    # The weights also hold a mean or a constant such as C, which the solver may well have kept.
    for weights in (even, 1 / n, np.full(len(c), np.median(c[c > 0]))):
        change = partial(Problem.with_weights, weights=weights)
        yield Mistake(
            "ignored_weights", "The row weights seem to be ignored", "weights", rows=change
        )


def _other_labels(problem: Problem) -> Iterator[Mistake]:
    y, cause = problem.targets, "The labels seem to be taken as 0 and 1, not -1 and +1"
    if problem.loss.classification:  # In a loss of y f, a row with y = 0 only adds a constant.
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(_only, y > 0, False))
    elif np.isin(y, (-1, 1)).all():
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(with_data, y=(y + 1) / 2))
    elif np.isin(y, (0, 1)).all():
        cause = "The targets 0 and 1 seem to be taken as -1 and +1"
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(with_data, y=2 * y - 1))


def _standardised(problem: Problem) -> Iterator[Mistake]:
    data = problem.data
    if sparse.issparse(data.X) or data.feature_map is not None:
        return
    groupings = {"": [data.X]}
    if data.n_tasks > 1 and not data.shared and data.task_sizes.all():
        rows = data.X[np.argsort(data.task_index, kind="stable")]
        groupings[" within each task"] = np.split(rows, np.cumsum(data.task_sizes)[:-1])
    for where, blocks in groupings.items():
        means, spreads = (np.array([f(X, axis=0) for X in blocks]).T for f in (np.mean, np.std))
        varies = spreads > 1e-12 * np.abs(means)
        means, spreads = means * varies, np.where(varies, spreads, 1.0)
        if np.allclose(spreads, 1.0) and np.allclose(means, 0.0):
            continue
        cause = f"The features seem to be standardised{where}"
        yield Mistake("standardised", cause, "rows", rows=partial(_in_units, means, spreads))
        yield Mistake("standardised", f"{cause}, and W converted back", "rows", units=spreads)


def _in_units(means: Array, spreads: Array, problem: Problem) -> Problem:
    centred = problem.data.X - for_each_row(means, problem)
    return with_data(problem, X=centred / for_each_row(spreads, problem))


def _misread_rows(problem: Problem, task: int) -> Iterator[Mistake]:
    data, y = problem.data, problem.targets
    mine, label = np.flatnonzero(data.task_index == task), data.tasks.tolist()[task]
    totals = np.bincount(data.task_index, problem.weights)
    averaged = bool(np.allclose(totals[totals > 0], totals.max()))

    def without(rows: Array, cause: str) -> Mistake:
        kept = np.isin(np.arange(len(y)), rows, invert=True)
        return Mistake("misread_rows", cause, "rows", rows=partial(_only, kept, averaged))

    yield without(mine, f"The rows of task {label!r} seem to be left out")
    first = np.unique(data.task_index, return_index=True)[1]
    last = len(y) - 1 - np.unique(data.task_index[::-1], return_index=True)[1]
    for end, rows in (("first", first), ("last", last)):
        yield without(np.intersect1d(rows, mine), f"Task {label!r} seems to lose its {end} row")
        yield without(rows, f"Each task seems to lose its {end} row")
    for how, misread in (
        ("have the other sign", -y[mine]),
        ("be one row late", np.roll(y[mine], 1)),
        ("be one row early", np.roll(y[mine], -1)),
    ):
        targets = y.copy()
        targets[mine] = misread
        cause = f"The targets of task {label!r} seem to {how}"
        yield Mistake("misread_rows", cause, "rows", rows=partial(with_data, y=targets))


def _only(kept: Array, averaged: bool, problem: Problem) -> Problem:
    """Without the other rows. If the loss is averaged, each task keeps its total weight."""
    task, weights = problem.data.task_index, problem.weights * kept
    if averaged:
        before, after = (np.bincount(task, c) for c in (problem.weights, weights))
        weights *= (before / np.where(after > 0, after, 1.0))[task]
    return problem.with_weights(weights)
