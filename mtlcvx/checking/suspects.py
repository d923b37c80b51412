"""The mistakes that a problem's structure invites. Within each group the likeliest come first."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.checking.brackets import needs_bracket
from mtlcvx.checking.mistakes import (
    Mistake,
    Scaling,
    adjustable,
    for_each_row,
    prices_kernel,
    with_data,
    with_terms,
)
from mtlcvx.losses import LOSSES, Loss, Quantile
from mtlcvx.penalties import L1, L21, L1Inf, Penalty, Ridge, TraceNorm
from mtlcvx.penalties.transposed import Transposed
from mtlcvx.problem import Problem


def suspects(problem: Problem, task: int) -> list[Mistake]:
    """``task`` is the position of the one whose rows are likeliest to have been misread."""
    return [
        *_scalings(problem),
        *_ignored_weights(problem),
        *_other_penalties(problem),
        *_other_losses(problem),
        *_other_labels(problem),
        *_other_intercepts(problem),
        *_standardised(problem),
        *_misread_rows(problem, task),
    ]


def _scalings(problem: Problem) -> Iterator[Mistake]:
    data, terms = problem.data, adjustable(problem.penalty)
    T, n = data.n_tasks, np.maximum(data.task_sizes, 1)
    covariances = [k for k, term in enumerate(terms) if term.task_matrix_limits(T) == (T, np.inf)]

    def scaled(kind: str, cause: str, aspect: str, losses: Any, *term: Any) -> Mistake:
        return Mistake(kind, cause, aspect, Scaling.of(problem, losses, *term))

    for k in covariances:
        yield scaled("trace_one", "Omega seems to have trace 1, not T", f"term {k}", 1.0, k, T)
    for k, term in enumerate(terms):
        if prices_kernel(term):
            cause = "The half in tr(W K^+ W') / 2 seems to be missing"
            yield scaled("missing_half", cause, "half", 0.5, k, 0.5)
    yield scaled("missing_half", "A half seems to be missing from the penalty", "half", 0.5)
    cause = "A half seems to be missing from the loss, or extra in the penalty"
    yield scaled("missing_half", cause, "half", 2.0)
    overall = "The loss seems to be averaged over all the rows together"
    for kind, cause, factors in (
        ("summed_loss", "Each task's loss seems to be summed, not averaged", n),
        ("averaged_loss", "Each task's loss seems to be averaged, not summed", 1 / n),
        ("averaged_loss", overall, n / n.sum()),
        ("averaged_loss", overall, 1 / n.sum()),
        ("averaged_loss", "The loss seems to be averaged over the tasks", 1 / T),
        ("n_minus_one", "Each task's loss seems to be divided by n - 1", n / np.maximum(n - 1, 1)),
    ):
        yield scaled(kind, cause, "mean", factors)
    for k, term in enumerate(terms):
        name, aspect = type(term).__name__, f"term {k}"
        yield scaled("missing_half", f"A half seems to be missing from {name}", aspect, 1.0, k, 2)
        yield scaled("extra_half", f"{name} seems to have a half too many", aspect, 1.0, k, 0.5)
        cause = f"The weight of {name} seems to be left out"
        yield scaled("dropped_term", cause, aspect, 1.0, k, 0.0)
        if k in covariances:
            cause = "The strength of Omega's term seems divided by T"
            yield scaled("trace_one", cause, aspect, 1.0, k, 1 / T)


def _ignored_weights(problem: Problem) -> Iterator[Mistake]:
    c, task = problem.weights, problem.data.task_index
    n = problem.data.task_sizes[task]
    even = np.bincount(task, c)[task] / n
    if np.allclose(c, even, atol=0.0):
        return
    # The weights also hold a mean or a constant such as C, which the solver may well have kept.
    for weights in (even, 1 / n, np.full(len(c), np.median(c[c > 0]))):
        change = partial(Problem.with_weights, weights=weights)
        yield Mistake("ignored_weights", "The row weights seem to be ignored", "weights", rows=change)


def _other_penalties(problem: Problem) -> Iterator[Mistake]:
    def swap(kind: str, cause: str, k: int, other: Penalty) -> Mistake:
        change = partial(with_terms, change=lambda j, term: other if j == k else term)
        return Mistake(kind, cause, "penalty", penalty=change)

    for k, term in enumerate(adjustable(problem.penalty)):
        name, strengths = type(term).__name__, list(term.strengths().values())
        if term.learned_kernel or term.task_matrix_limits(problem.data.n_tasks):
            if ridge := _at_identity(term, problem.data.n_tasks):
                yield swap("fixed_task_matrix", "The task matrix seems to stay at I", k, ridge)
        if needs_bracket(term):
            continue
        if not term.rotation_invariant:
            cause = f"{name} seems to be taken over the columns of W in place of the rows"
            yield swap("columns_for_rows", cause, k, Transposed(term))
        if len(strengths) == 1:
            by_entries = term.is_norm or not term.rotation_invariant
            for kind in (*(L1, L21, L1Inf) * by_entries, TraceNorm, Ridge):
                if (other := kind(strengths[0])) != term:
                    yield swap("other_penalty", f"{other!r} seems to stand for {name}", k, other)


def _at_identity(term: Penalty, n_tasks: int) -> Ridge | None:
    """What is left of a term that learns a task matrix, if that is held at a multiple of I."""
    if term.learned_kernel:
        return Ridge(1 / term.learned_kernel.kernel_of(np.eye(n_tasks))[0, 0])
    form = term.kernel_form()
    total = form.spectrum(n_tasks).total if form and form.spectrum else None
    return Ridge(n_tasks / total) if total else None


def _other_losses(problem: Problem) -> Iterator[Mistake]:
    loss, own = problem.loss, [part for part, _ in problem.loss_parts]
    others: list[Loss] = [
        other
        for other in (*LOSSES.values(), Quantile(0.5))
        if other.classification == loss.classification or (other.degree == 2 and loss.classification)
    ]
    for other in others:
        if own != [other]:
            cause = f"The {other.name.replace('_', ' ')} loss seems to stand for the given one"
            yield Mistake("other_loss", cause, "rows", rows=partial(_with_loss, other))


def _with_loss(loss: Loss, problem: Problem) -> Problem:
    return with_data(problem, y=problem.targets).rebuilt(loss=loss)


def _other_labels(problem: Problem) -> Iterator[Mistake]:
    y, cause = problem.targets, "The labels seem to be taken as 0 and 1, not -1 and +1"
    if problem.loss.classification:  # In a loss of y f, a row with y = 0 only adds a constant.
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(_only, y > 0, False))
    elif np.isin(y, (-1, 1)).all():
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(with_data, y=(y + 1) / 2))
    elif np.isin(y, (0, 1)).all():
        cause = "The targets 0 and 1 seem to be taken as -1 and +1"
        yield Mistake("zero_one_labels", cause, "rows", rows=partial(with_data, y=2 * y - 1))


def _other_intercepts(problem: Problem) -> Iterator[Mistake]:
    for fitted, cause in (
        (False, "The intercepts seem to be left out"),
        (True, "A free intercept seems to be fitted for each task"),
    ):
        if problem.fit_intercept != fitted:
            change = partial(Problem.rebuilt, fit_intercept=fitted)
            yield Mistake("other_intercepts", cause, "rows", rows=change)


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
