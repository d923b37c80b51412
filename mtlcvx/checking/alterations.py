"""A problem under other regularisation and row weights, and a cheap test of W against all of them.

With the witness held, the objective is linear in those weights. So any point V gives the linear
condition P(W) <= P(V), which every weighting under which W is optimal must meet.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from mtlcvx.arrays import Array
from mtlcvx.checking.arguments import with_parts
from mtlcvx.checking.trial import Trial
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution

WIDEST_FACTOR = 1e5


class Alteration(NamedTuple):
    """Factors on each task's loss, and on the strength of each of the `adjustable` terms."""

    losses: Array
    terms: Array

    @classmethod
    def of(
        cls, problem: Problem, losses: Array | float = 1.0, term: int = -1, factor: float = 1.0
    ) -> Alteration:
        """A change to the losses, and to at most one term."""
        changed = np.arange(len(adjustable(problem.penalty))) == term
        return cls(losses * np.ones(problem.data.n_tasks), np.where(changed, factor, 1.0))

    def apply(self, problem: Problem) -> Problem:
        penalty = _rescaled(problem.penalty, iter(self.terms))
        weights = problem.weights * self.losses[problem.data.task_index]
        return problem.with_weights(weights).with_penalty(penalty)

    @property
    def coefficients(self) -> Array:
        """Those of a point's components: the tasks' losses, what is not adjustable, the terms."""
        return np.r_[self.losses, 1.0, self.terms]


def strengths(term: Penalty) -> dict[str, float]:
    """Those that are not zero."""
    return {name: value for name, value in term.strengths().items() if value}


def adjustable(penalty: Penalty) -> list[Penalty]:
    """The simple terms that have a strength."""
    return [term for term in penalty.simple_terms() if strengths(term)]


def _rescaled(penalty: Any, factors: Iterator[float]) -> Penalty:
    if penalty.terms:
        return type(penalty)(*(_rescaled(term, factors) for term in penalty.terms))
    if penalty.is_zero or not strengths(penalty):
        return penalty
    factor = float(next(factors))
    return replace(penalty, **{name: factor * value for name, value in strengths(penalty).items()})


class Rivals:
    """Points that an answer must beat, under any weighting that is to explain it."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.problem = trial, trial.judge.problem
        self.f = trial.f + trial.intercept[self.problem.data.task_index]
        self.own = self._components(self.f, trial.W, trial.witness)
        self.savings: list[Array] = []  # For each rival, the answer's components minus its own.
        self.add(trial.judge.optimum, multiples=(0.7, 0.97, 0.997, 1.003, 1.03, 1.4))

    def add(self, solution: Solution, multiples: tuple[float, ...] = ()) -> None:
        """Take in points on the line from the answer through a solution, and multiples of it."""
        W, V, penalty = self.trial.W, solution.W, self.problem.summed_penalty
        witness = with_parts(penalty, W, self.trial.witness)
        rival = with_parts(penalty, V, solution.witness)
        g = self.problem.data.predict(V, solution.intercept)
        in_parts = any(term.splits for term in penalty.terms)  # Of full height.
        if penalty.rotation_invariant and not in_parts and len(W) > 2 * W.shape[1]:
            W, V = np.hsplit(np.linalg.qr(np.hstack([W, V]), mode="r"), 2)
        # Beyond either end of the line, a kernel would be infeasible.
        shares = (0.03, 0.15, 0.5, 1.0) + (() if self.trial.brackets else (-0.03, -0.15))
        for a, b in [(m, 0.0) for m in multiples] + [(1 - share, share) for share in shares]:
            mixed = _mixed(a, witness, b, rival)
            point = self._components(a * self.f + b * g, a * W + b * V, mixed)
            if np.isfinite(point).all():
                self.savings.append(self.own - point)

    def lead(self, alteration: Alteration) -> float:
        """By how much, relatively, the best rival beats the answer in the altered problem."""
        weights = alteration.coefficients
        size = max(np.abs(self.own) @ weights, 1e-300)
        return float((np.max(np.array(self.savings) @ weights) - self.trial.width) / size)

    def fit(self) -> Alteration | None:
        """The strengths under which the rivals' lead is least: a linear program.

        A witness suits only the present proportions of the terms, so with one they move together.
        """
        n_tasks = self.problem.data.n_tasks
        savings = np.array(self.savings)
        savings *= 1e3 / (np.abs(savings).max() or 1.0)
        loss, rest = savings[:, :n_tasks].sum(axis=1), savings[:, n_tasks:]
        together = bool(self.trial.brackets or self.own[n_tasks])
        A = rest.sum(axis=1, keepdims=True) if together else rest[:, 1:]
        result = linprog(
            np.r_[np.zeros(A.shape[1]), 1.0],
            A_ub=np.column_stack([A, -np.ones(len(A))]),
            b_ub=-loss,
            bounds=[*[(0.0, WIDEST_FACTOR)] * A.shape[1], (None, None)],
        )
        if not (result.success and 1 / WIDEST_FACTOR < result.x[:-1].max() < WIDEST_FACTOR / 2):
            return None
        if together:
            return Alteration.of(self.problem, losses=1 / result.x[0])
        return Alteration(np.ones(n_tasks), np.maximum(result.x[:-1], 0.0))

    def _components(self, f: Array, W: Array, witness: Witness) -> Array:
        problem = self.problem
        losses = problem.risk.values(f)
        fixed = 0.0
        terms: list[float] = []
        for term, part, own in problem.summed_penalty.simple_arguments(W, witness):
            value, cost = term.value_bound(part, own)
            if not strengths(term):
                fixed += value + cost
            elif term.learned_kernel:
                fixed, terms = fixed + value, [*terms, cost]
            else:
                terms.append(value)
        return np.r_[
            np.bincount(problem.data.task_index, losses, problem.data.n_tasks), fixed, terms
        ]


def _mixed(a: float, first: Witness, b: float, second: Witness) -> Witness:
    """A witness for ``a W + b V``, from those for W and V."""
    part, kernel = first.W, first.kernel
    if part is not None:
        part = a * part if second.W is None else a * part + b * second.W
    if kernel is not None and second.kernel is not None:
        kernel = (a * kernel + b * second.kernel) / (a + b)
    terms = tuple(_mixed(a, own, b, second.term(k)) for k, own in enumerate(first.terms))
    return Witness(W=part, kernel=kernel, terms=terms)
