"""Answers that are right for other regularisation or row weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mtlcvx.checking.alterations import Alteration, Rivals, adjustable, strengths
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.report import Slip
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.penalties import LearnedKernel, TaskCovariance
from mtlcvx.problem import Problem

MAX_NAMED = 4  # The most solves to spend on the usual mistakes,
MAX_FITS = 8  # and on fitted strengths.


class Suspect(NamedTuple):
    kind: str
    cause: str
    alteration: Alteration


def reweighting_slip(trial: Trial, allowed: float, tol: float) -> Slip | None:
    """A weighting under which the answer's relative excess is proved to be within ``allowed``."""
    problem, rivals = trial.judge.problem, Rivals(trial)
    excess = trial.excess[0] / trial.judge.optimum.scale
    # The rivals meet the answer's present witness, which other strengths would improve on.
    leeway = 0.1 * min(excess, 1.0) if trial.brackets else 0.0
    untried, found = list(_usual_suspects(problem)), []
    for _ in range(MAX_NAMED):
        leads = np.array([max(rivals.lead(suspect.alteration), tol / 4) for suspect in untried])
        if not untried or leads.min() > allowed + leeway:
            break
        suspect = untried.pop(int(leads.argmin()))
        left = _altered_excess(suspect.alteration, rivals, allowed, tol)
        if left <= allowed:
            found.append((left, _slip(suspect, problem, left)))
            allowed, leeway = (
                left / 10,
                min(leeway, left),
            )  # Only a clearly better explanation replaces it.
            if allowed <= tol:
                return found[-1][1]

    # Free strengths can imitate more, so more is asked of them.
    allowed = min(allowed, excess / 100, max(tol, min(excess / 1000, 1e-4)))
    for attempt in range(MAX_FITS):
        fitted = rivals.fit()
        if fitted is None or rivals.lead(fitted) > allowed + leeway:
            break
        if np.allclose(fitted.coefficients, 1.0, atol=0.02):
            break
        left = _altered_excess(fitted, rivals, allowed, tol)
        if left <= allowed:
            cause = "The regularisation weights differ"
            return _slip(Suspect("other_strengths", cause, fitted), problem, left)
        if np.isinf(left) or (attempt and left > excess / 2**attempt):  # It is not closing in.
            break
    return found[-1][1] if found else None


def _altered_excess(alteration: Alteration, rivals: Rivals, allowed: float, tol: float) -> float:
    """A bound on the answer's relative excess in the altered problem, found by solving that."""
    judge = rivals.trial.judge
    try:
        problem = alteration.apply(judge.problem)
    except ValueError:  # This term's strength may not be zero.
        return np.inf
    if problem.penalty.is_zero or judge.out_of_time:
        return np.inf
    try:
        altered = Judge.of(problem, max(min(tol, allowed), allowed / 25) / 4, judge.deadline)
    except ValueError:  # The solvers refuse what is left of the penalty.
        return np.inf
    retrial, scale = Trial(altered, Answer(rivals.trial.W)), altered.optimum.scale
    if retrial.settle(allowed * scale):
        retrial.settle(max(tol, allowed / 10) * scale)
    if retrial.excess[1] > 10 * tol * scale or retrial.excess[1] > allowed * scale:
        rivals.add(retrial)
    return retrial.excess[1] / scale


def _usual_suspects(problem: Problem) -> Iterator[Suspect]:
    """The common mistakes, the likeliest first, without two that make the same problem."""
    data, terms = problem.data, adjustable(problem.penalty)
    T, n, ones = data.n_tasks, data.task_sizes, np.ones(len(terms))
    suspects = []

    def add(kind: str, cause: str, losses: object = 1.0, k: int = -1, factor: float = 1.0) -> None:
        factors = np.where(np.arange(len(terms)) == k, factor, ones)
        suspects.append(Suspect(kind, cause, Alteration(np.full(T, losses, dtype=float), factors)))

    for k, term in enumerate(terms):
        if isinstance(term, TaskCovariance):
            add("trace_one", "Omega seems to have trace 1, not T", k=k, factor=T)
        if isinstance(term, LearnedKernel):
            add("missing_half", "The half in tr(W K^+ W') / 2 seems to be missing", 0.5, k, 0.5)
    add("missing_half", "A half seems to be missing from the penalty", 0.5)
    add("missing_half", "A half seems to be missing from the loss, or extra in the penalty", 2.0)
    summed = "Each task's loss seems to be summed, not averaged"
    add("summed_loss", summed, n)
    add("averaged_loss", "Each task's loss seems to be averaged, not summed", 1 / n)
    overall = "The loss seems to be averaged over all the rows together"
    add("averaged_loss", overall, n / n.sum())
    add("averaged_loss", overall, 1 / n.sum())
    add("averaged_loss", "The loss seems to be averaged over the tasks", 1 / T)
    for k, term in enumerate(terms):
        name = type(term).__name__
        add("missing_half", f"A half seems to be missing from {name}", k=k, factor=2.0)
        add("extra_half", f"{name} seems to have a half too many", k=k, factor=0.5)
        add("dropped_term", f"The weight of {name} seems to be left out", k=k, factor=0.0)
        if isinstance(term, TaskCovariance):
            add("trace_one", "The strength of Omega's term seems divided by T", k=k, factor=1 / T)

    seen = [np.ones(T + len(terms))]
    for suspect in suspects:
        losses, factors = suspect.alteration
        # Where every term has a strength, scaling them all together with the loss changes nothing.
        unit = losses[0] if _all_adjustable(problem) else 1.0
        weights = np.r_[losses, factors] / unit
        if not any(np.allclose(weights, other, atol=0.0) for other in seen):
            seen.append(weights)
            yield suspect


def _all_adjustable(problem: Problem) -> bool:
    return all(
        adjustable(term) and not isinstance(term, LearnedKernel)
        for term in problem.summed_penalty.others.values()
    )


def _slip(suspect: Suspect, problem: Problem, excess: float) -> Slip:
    losses, factors = suspect.alteration
    changes = [
        f"{type(term).__name__}'s {name} at {factor * value:.3g} in place of {value:.3g}"
        for term, factor in zip(adjustable(problem.penalty), factors, strict=True)
        for name, value in strengths(term).items()
        if factor != 1
    ]
    if np.ptp(losses):
        changes.insert(0, f"the tasks' losses times {losses.min():.3g} to {losses.max():.3g}")
    elif losses[0] != 1:
        changes.insert(0, f"the loss times {losses[0]:.3g}")
    proof = f"W is within {excess:.1e} of the optimum with {' and '.join(changes)}"
    return Slip(suspect.kind, f"{suspect.cause}: {proof}.")
