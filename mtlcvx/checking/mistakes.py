"""A mistake is a change to the problem. A theory of an answer is one mistake, or two together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem


class Scaling(NamedTuple):
    """Factors on each task's loss, and on each of the penalty's `adjustable` terms."""

    losses: Array
    terms: Array

    @classmethod
    def of(
        cls, problem: Problem, losses: Array | float = 1.0, term: int = -1, factor: float = 1.0
    ) -> Scaling:
        """A change to the losses, and to at most one term."""
        changed = np.arange(len(adjustable(problem.penalty))) == term
        return cls(losses * np.ones(problem.data.n_tasks), np.where(changed, factor, 1.0))

    def apply(self, problem: Problem) -> Problem:
        penalty = with_terms(problem.penalty, lambda k, term: _scaled(term, float(self.terms[k])))
        weights = problem.weights * self.losses[problem.data.task_index]
        return problem.rebuilt(weights=weights, penalty=penalty)

    def changes(self, problem: Problem) -> Iterator[str]:
        """In words."""
        if np.ptp(self.losses):
            yield f"the tasks' losses times {self.losses.min():.3g} to {self.losses.max():.3g}"
        elif self.losses[0] != 1:
            yield f"the loss times {self.losses[0]:.3g}"
        for term, factor in zip(adjustable(problem.penalty), self.terms, strict=True):
            title = type(term).__name__
            if factor != 1 and (term.proportional or prices_kernel(term)):
                for name, value in term.strengths().items():
                    yield f"{title}'s {name} at {factor * value:.3g} in place of {value:.3g}"
            elif factor != 1:
                yield f"{title} times {factor:.3g}"


@dataclass(frozen=True, eq=False)
class Mistake:
    """A name, a sentence, and one of four kinds of change.

    Attributes
    ----------
    aspect : what it is a mistake in. Two mistakes in the same aspect are never combined
    rows : gives the problem another loss, or other targets, features, weights or intercepts
    penalty : gives another penalty, whose terms stand in the same places
    units : the solver saw X divided by these, which broadcast to D x T, and converted W back
    """

    kind: str
    cause: str
    aspect: str
    scaling: Scaling | None = None
    rows: Callable[[Problem], Problem] | None = None
    penalty: Callable[[Penalty], Penalty] | None = None
    units: Array | None = None

    @property
    def changes_penalty(self) -> bool:
        return bool((self.scaling.terms != 1).any()) if self.scaling else not self.rows


Theory = tuple[Mistake, ...]


def restated(theory: Theory, problem: Problem, W: Array) -> tuple[Problem, Array]:
    """The problem that was solved if the theory is true, and the answer in its terms."""
    for mistake in theory:
        if mistake.rows:
            problem = mistake.rows(problem)
        if mistake.penalty:
            problem = problem.with_penalty(mistake.penalty(problem.penalty))
    for mistake in theory:
        if mistake.units is not None:
            X = problem.data.X / for_each_row(mistake.units, problem)
            problem, W = with_data(problem, X=X), W * mistake.units
        if mistake.scaling:
            problem = mistake.scaling.apply(problem)
    return problem, W


def for_each_row(columns: Array, problem: Problem) -> Array:
    """From one column for all the tasks or one per task, what broadcasts to X."""
    return columns.T if columns.shape[1] == 1 else columns.T[problem.data.task_index]


def with_data(problem: Problem, **changes: Array | None) -> Problem:
    data = copy(problem.data)
    for name, value in changes.items():
        setattr(data, name, value)
    return problem.rebuilt(data=data)


def adjustable(penalty: Penalty) -> list[Penalty]:
    """The simple terms that a factor would change."""
    return [term for term in penalty.simple_terms() if not term.is_constraint]


def prices_kernel(term: Penalty) -> bool:
    """Whether the term's strength multiplies only the cost of its kernel, as ASAP-MT's kappa."""
    strengths = term.strengths() if term.learned_kernel else {}
    return "factor" not in strengths and any(strengths.values())


def with_terms(penalty: Penalty, change: Callable[[int, Penalty], Penalty]) -> Penalty:
    """The penalty with ``change(k, term)`` in place of the k-th of its `adjustable` terms."""
    positions = count()

    def changed(term: Penalty) -> Penalty:
        if term.terms:
            return term.with_terms([changed(inner) for inner in term.terms])
        return term if term.is_zero or term.is_constraint else change(next(positions), term)

    return changed(penalty)


def _scaled(term: Penalty, factor: float) -> Penalty:
    if prices_kernel(term):
        strengths = {name: factor * value for name, value in term.strengths().items()}
        return replace(term, **strengths)  # type: ignore[type-var]
    return term if factor == 1 else factor * term
