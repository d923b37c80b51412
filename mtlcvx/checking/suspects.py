"""The usual ways to get a problem's weights wrong."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mtlcvx.checking.alterations import Alteration, adjustable, strengths
from mtlcvx.checking.report import Slip
from mtlcvx.problem import Problem


class Suspect(NamedTuple):
    kind: str
    cause: str
    alteration: Alteration

    def slip(self, problem: Problem, excess: float) -> Slip:
        losses, factors = self.alteration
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
        return Slip(self.kind, f"{self.cause}: {proof}.")


def usual_suspects(problem: Problem) -> Iterator[Suspect]:
    """The common mistakes, the likeliest first, without two that make the same problem."""
    data, terms = problem.data, adjustable(problem.penalty)
    T, n = data.n_tasks, np.maximum(data.task_sizes, 1)
    suspects = []

    def add(kind: str, cause: str, losses: Any = 1.0, k: int = -1, factor: float = 1.0) -> None:
        suspects.append(Suspect(kind, cause, Alteration.of(problem, losses, k, factor)))

    for k, term in enumerate(terms):
        if term.task_matrix_limits(T) == (T, np.inf):
            add("trace_one", "Omega seems to have trace 1, not T", k=k, factor=T)
        if term.learned_kernel:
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
        if term.task_matrix_limits(T) == (T, np.inf):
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
        adjustable(term) and not term.learned_kernel
        for term in problem.summed_penalty.others.values()
    )
