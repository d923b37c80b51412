"""Stopping, the best point, history, limits and progress: once, for every method.

A method is a function of the problem and a starting `Iterate` (or None) that yields once an
iteration. It yields an `Iterate`, or a `Deferred` one when it expects the gap to be too large
for certifying to be worth the time. It knows nothing of stopping.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.certificate import Iterate, Lower, Upper, lower_bound, upper_bound
from mtlcvx.problem import Problem
from mtlcvx.solution import History, Solution, Status


class Deferred(NamedTuple):
    """An iterate that is built only if needed, and a guess of its relative gap."""

    build: Callable[[], Iterate]
    expected_gap: float = np.inf


Method: TypeAlias = Callable[[Problem, Iterate | None], Iterator[Iterate | Deferred]]


class Stage(NamedTuple):
    """A method, and how many iterations it gets before the next one takes over."""

    name: str
    method: Method
    budget: int | None = None
    patience: int | None = None  # Iterations allowed without the gap falling by a tenth.


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: int
    time_limit: float


class Best:
    """The best upper and lower bounds seen, which may come from different iterates."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.upper = Upper(np.inf, np.inf)
        self.lower = Lower(-np.inf, np.zeros(problem.observations.design.n_rows))
        self.primal, self.state = Iterate(), None

    def offer(self, iterate: Iterate) -> None:
        if iterate.W is not None:
            upper = upper_bound(self.problem, iterate)
            if upper.objective < self.upper.objective:
                self.upper, self.primal = upper, iterate
        if iterate.theta is not None:
            lower = lower_bound(self.problem, iterate)
            if lower.bound > self.lower.bound:
                self.lower = lower
        if iterate.state is not None:
            self.state = iterate.state

    @property
    def gap(self) -> float:
        return self.upper.objective - self.lower.bound

    def within(self, tol: float) -> bool:
        return bool(np.isfinite(self.gap) and abs(self.gap) <= tol * self.upper.scale)

    def start(self) -> Iterate | None:
        if self.primal.W is None:
            return None
        theta = self.lower.theta if self.primal.theta is None else self.primal.theta
        return replace(self.primal, theta=theta, state=self.state)


def run(
    problem: Problem,
    stages: Sequence[Stage],
    limits: Limits,
    start: Iterate | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> Solution:
    """Run the stages in turn until the gap is within the tolerance or a limit is reached."""
    began = time.perf_counter()
    best, n_iter, name = Best(problem), 0, stages[0].name
    records: list[tuple[int, float, float, float]] = []
    details: list[Any] = []

    def certify(iterate: Iterate) -> None:
        best.offer(iterate)
        records.append((n_iter, time.perf_counter() - began, best.upper[0], best.lower[0]))
        if iterate.detail is not None:
            details.append(iterate.detail)
        if progress:
            progress(n_iter, best.gap / best.upper.scale if np.isfinite(best.gap) else np.inf)

    def exhausted() -> Status | None:
        if n_iter >= limits.max_iter:
            return Status.ITERATION_LIMIT
        return Status.TIME_LIMIT if time.perf_counter() - began >= limits.time_limit else None

    if start is not None:
        certify(start)
    limit = None
    for stage in stages:
        if best.within(limits.tol) or limit:
            break
        name, skipped = stage.name, None
        milestone, milestone_at = np.inf, n_iter
        for step in islice(stage.method(problem, best.start()), stage.budget):
            n_iter += 1
            limit = exhausted()
            if isinstance(step, Deferred):
                if not limit and step.expected_gap > limits.tol:
                    skipped = step
                    continue
                step = step.build()
            certify(step)
            skipped = None
            if best.gap < 0.9 * milestone:
                milestone, milestone_at = best.gap, n_iter
            impatient = stage.patience is not None and n_iter - milestone_at > stage.patience
            if best.within(limits.tol) or limit or impatient:
                break
        if skipped is not None:
            certify(skipped.build())
    if not np.isfinite(best.gap):
        certify(origin(problem))

    status = Status.CONVERGED if best.within(limits.tol) else limit or Status.STALLED
    iteration, seconds, upper, lower = (np.array(column) for column in zip(*records, strict=True))
    history = History(iteration, seconds, upper, lower, details)
    return _solution(best, status, name, n_iter, began, history)


def origin(problem: Problem) -> Iterate:
    """W = 0 with its best intercepts, and the theta that proves it optimal if it is."""
    design = problem.observations.design
    intercept, theta = problem.observations.at_zero
    return Iterate(np.zeros((design.n_features, design.n_tasks)), intercept, theta)


def _solution(
    best: Best, status: Status, name: str, n_iter: int, began: float, history: History
) -> Solution:
    problem, rows = best.problem, best.problem.observations
    W, intercept = best.primal.dense_W(), best.primal.intercept
    assert W is not None
    if intercept is None or not rows.fit_intercept:
        intercept = np.zeros(W.shape[1])
    objective, bound = best.upper.objective, best.lower.bound
    if status is Status.CONVERGED:
        bound = min(bound, objective)  # At the optimum the two may cross by rounding.
    return Solution(
        W=W.copy() if W is best.primal.W else W,
        intercept=rows.settle(W, intercept.copy()),
        objective=objective,
        lower_bound=bound,
        scale=best.upper.scale,
        status=status,
        solver=name,
        tasks=problem.data.tasks,
        penalty=problem.penalty,
        witness=best.primal.witness,
        theta=rows.in_given_order(best.lower.theta),
        n_iter=n_iter,
        seconds=time.perf_counter() - began,
        history=history,
        exact_bounds=problem.penalty.exact,
        state=best.state,
    )
