"""The mistakes that a problem's structure invites. Within each group the likeliest come first."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mtlcvx.checking.brackets import needs_bracket
from mtlcvx.checking.misreadings import misreadings
from mtlcvx.checking.mistakes import (
    Mistake,
    Scaling,
    adjustable,
    prices_kernel,
    with_data,
    with_terms,
)
from mtlcvx.losses import LOSSES, Loss, Quantile
from mtlcvx.penalties import L1, L21, L1Inf, Penalty, Ridge, TraceNorm
from mtlcvx.penalties.transposed import Transposed
from mtlcvx.problem import FitIntercept, Problem


def suspects(problem: Problem, task: int) -> list[Mistake]:
    """``task`` is the position of the one whose rows are likeliest to have been misread."""
    return [
        *_scalings(problem),
        *_other_penalties(problem),
        *_other_losses(problem),
        *_other_intercepts(problem),
        *misreadings(problem, task),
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
        # A lone term's half is the whole penalty's half, and not a second mistake.
        alone = len(terms) == 1 and not (prices_kernel(term) or problem.intercept_strength)
        half = "half" if alone else aspect
        yield scaled("missing_half", f"A half seems to be missing from {name}", half, 1.0, k, 2)
        yield scaled("extra_half", f"{name} seems to have a half too many", half, 1.0, k, 0.5)
        cause = f"The weight of {name} seems to be left out"
        yield scaled("dropped_term", cause, aspect, 1.0, k, 0.0)
        if k in covariances:
            cause = "The strength of Omega's term seems divided by T"
            yield scaled("trace_one", cause, aspect, 1.0, k, 1 / T)


def _other_penalties(problem: Problem) -> Iterator[Mistake]:
    def swap(kind: str, cause: str, k: int, other: Penalty) -> Mistake:
        change = partial(with_terms, change=lambda j, term: other if j == k else term)
        return Mistake(kind, cause, "penalty", penalty=change)

    for k, term in enumerate(adjustable(problem.penalty)):
        name, strengths = type(term).__name__, list(term.strengths().values())
        learns = term.learned_kernel or term.task_matrix_limits(problem.data.n_tasks)
        if learns and (ridge := _at_identity(term, problem.data.n_tasks)):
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
        if other.classification == loss.classification
        or (other.degree == 2 and loss.classification)
    ]
    for other in others:
        if own != [other]:
            cause = f"The {other.name.replace('_', ' ')} loss seems to stand for the given one"
            yield Mistake("other_loss", cause, "rows", rows=partial(_with_loss, other))


def _with_loss(loss: Loss, problem: Problem) -> Problem:
    return with_data(problem, y=problem.targets).rebuilt(loss=loss)


def _other_intercepts(problem: Problem) -> Iterator[Mistake]:
    own, strength = problem.fit_intercept, problem.intercept_strength
    others: list[tuple[FitIntercept, float, str]] = [
        (False, 0.0, "The intercepts seem to be left out"),
        (True, 0.0, "A free intercept seems to be fitted for each task"),
    ]
    if strength:
        others += [
            (True, strength, "The intercepts seem to be shrunk towards zero, not their mean"),
            ("shrunk", strength, "The intercepts seem to be shrunk towards their mean, not zero"),
            (own, 2 * strength, "A half seems to be missing from the intercepts' term"),
            (own, strength / 2, "The intercepts' term seems to have a half too many"),
        ]
    for fitted, other, cause in others:
        if (fitted, other) != (own, strength):
            change = partial(Problem.rebuilt, fit_intercept=fitted, intercept_strength=other)
            yield Mistake("other_intercepts", cause, "rows", rows=change)
