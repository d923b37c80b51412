"""Stopping, the best point, history, limits and progress: once, for every method.

A method is a function of the problem and a starting `Iterate` (or None) that yields once an
iteration. It yields an `Iterate`, or a `Deferred` one if its iterations are so cheap that
certifying each would be a waste. It knows nothing of stopping.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.certificate import Iterate, Lower, Upper, lower_bound, upper_bound
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solution import History, Solution, Status


class Deferred(NamedTuple):
    """An iterate that is built only if needed, and then before the method goes on.

    ``residual`` is anything that falls with the gap. Without one, the iterate is needed only
    when a limit is reached.
    """

    build: Callable[[], Iterate]
    residual: float | None = None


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


class Schedule:
    """When to certify: now and then, and whenever the residual suggests that the goal is met."""

    def __init__(self) -> None:
        self.count, self.next_count, self.last_count = 0, 4, 0
        # The gap is modelled as a power of the residual, through the last two certificates.
        self.residual, self.gap, self.power = 0.0, np.inf, 1.0

    def due(self, residual: float | None, goal: float) -> bool:
        if residual is None:
            return False
        self.count += 1
        near_enough = self.residual * (1.2 * goal / self.gap) ** (1 / self.power)
        rested = self.count > self.last_count + self.count // 30
        return self.count >= self.next_count or (residual <= near_enough and rested)

    def record(self, residual: float | None, gap: float) -> None:
        self.last_count = self.count
        self.next_count = self.count + min(max(self.count // 2, 5), 50)
        if residual and 0 < gap < np.inf:
            if residual < self.residual / 2:
                self.power = np.clip(np.log(self.gap / gap) / np.log(self.residual / residual), 1, 2)
            self.residual, self.gap = residual, gap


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

    def prefer_zero(self) -> None:
        """Return W = 0 exactly, not noise around it, where it is as good to rounding."""
        rows = self.problem.observations
        at_zero = rows.total_loss(rows.at_zero[0][rows.design.task])
        if self.upper.scale < (1 - 1e-12) * at_zero:
            return
        for witness in (self.primal.witness, Witness()):
            zero = replace(origin(self.problem), witness=witness)
            upper = upper_bound(self.problem, zero)
            if upper.objective <= self.upper.objective + 1e-13 * upper.scale:
                self.upper, self.primal = upper, zero

    @property
    def gap(self) -> float:
        return self.upper.objective - self.lower.bound

    @property
    def relative_gap(self) -> float:
        return self.gap / self.upper.scale if np.isfinite(self.gap) else np.inf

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
            progress(n_iter, best.relative_gap)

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
        name, schedule = stage.name, Schedule()
        milestone, milestone_at = np.inf, n_iter
        last = np.inf if stage.budget is None else n_iter + stage.budget
        for step in stage.method(problem, best.start()):
            n_iter += 1
            limit = exhausted()
            if not isinstance(step, Deferred):
                certify(step)
            elif schedule.due(step.residual, limits.tol) or limit or n_iter >= last:
                certify(step.build())
                schedule.record(step.residual, best.relative_gap)
            else:
                continue
            if best.gap < 0.9 * milestone:
                milestone, milestone_at = best.gap, n_iter
            impatient = stage.patience is not None and n_iter - milestone_at > stage.patience
            if best.within(limits.tol) or limit or impatient or n_iter >= last:
                break
    if not np.isfinite(best.gap):
        certify(origin(problem))
    best.prefer_zero()
    records[-1] = (*records[-1][:2], best.upper.objective, best.lower.bound)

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
