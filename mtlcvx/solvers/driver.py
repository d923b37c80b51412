"""Stopping, history, limits and progress: once, for every method."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from mtlcvx import clock
from mtlcvx.certificate import Best, Iterate, origin
from mtlcvx.problem import Problem
from mtlcvx.problem.without_rows import TasksWithoutRows
from mtlcvx.solution import History, Solution, Status, unresolved
from mtlcvx.solvers import tuning
from mtlcvx.solvers.method import Deferred, Stage
from mtlcvx.solvers.schedule import Schedule


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: int
    time_limit: float
    certify_all: bool = False
    began: float = field(default_factory=time.perf_counter)


class Run:
    """One solve: runs stages until the gap is within the tolerance or a limit is reached."""

    def __init__(
        self, problem: Problem, limits: Limits, progress: Callable[[int, float], None] | None = None
    ) -> None:
        self.problem, self.limits, self.progress = problem, limits, progress
        self.best, self.n_iter = Best(problem), 0
        self.records: list[tuple[int, float, float, float]] = []
        self.details: list[Any] = []
        self.limit: Status | None = None

    def __call__(
        self, stages: Iterable[Stage], start: Iterate | None = None, known: float | None = None
    ) -> Solution:
        with np.errstate(all="ignore"):
            self.minimise(stages, start, known).prefer_zero()
            return self._solution()

    def minimise(
        self, stages: Iterable[Stage], start: Iterate | None, known: float | None = None
    ) -> Best:
        """``known`` is the objective of ``start`` in the problem that it solved."""
        first = next(stages := iter(stages))
        self.name, skipped = first.name, False
        start = None if getattr(first.method, "always_cold", False) else start
        seconds = self.limits.time_limit - self._seconds() + tuning.GRACE
        with clock.limited(max(seconds, tuning.GRACE)):
            # For some methods, a step costs little more than the start's certificate would.
            unchecked = start if getattr(first.method, "checks_start", False) else None
            if start is not None and unchecked is None:
                self._take_start(start, known)
            for stage in () if self._over() else chain([first], stages):
                if stage.step_seconds > clock.remaining():
                    skipped = True
                    continue
                # A method that breaks down ends its stage; the best point and the bounds remain.
                self.name = stage.name
                with suppress(np.linalg.LinAlgError, MemoryError, clock.OutOfTime):
                    self._run(stage, unchecked or self.best.start())
                unchecked = None
                if self._over():
                    break
            if skipped or clock.remaining() < 0:
                self.limit = self.limit or Status.TIME_LIMIT
            if not np.isfinite(self.best.gap):
                self._certify(origin(self.problem))
        return self.best

    def _take_start(self, start: Iterate, known: float | None) -> None:
        """A start whose objective has moved is hardly optimal, so its lower bound is spared."""
        best = self.best
        if known is not None:
            self._certify(replace(start, theta=None))
            if abs(best.upper.objective - known) > self.limits.tol * best.upper.scale:
                best.primal = start
                return
        self._certify(start)

    def _run(self, stage: Stage, start: Iterate | None) -> None:
        best, tol = self.best, self.limits.tol
        schedule = Schedule(self.problem.observations.origin)
        first, last = self.n_iter, self.n_iter + stage.budget
        milestone, milestone_at, goal = np.inf, first, tol
        for step in stage.method(self.problem, start):
            self.n_iter += 1
            if self.n_iter >= self.limits.max_iter:
                self.limit = Status.ITERATION_LIMIT
            elif self._seconds() >= self.limits.time_limit:
                self.limit = Status.TIME_LIMIT
            forced = self.limit or self.n_iter >= last or self.limits.certify_all
            if not isinstance(step, Deferred):
                self._certify(step)
            elif not np.isfinite(step.residual or 0.0):
                return
            elif schedule.due(step.residual, goal) or step.gap <= goal or forced:
                self._certify(step.build())
                schedule.record(step.residual, best.relative_gap)
            else:
                if self.progress and np.isfinite(step.gap):
                    self.progress(self.n_iter, step.gap)
                continue
            if np.isfinite(best.gap):
                goal = best.allowed(tol) / best.upper.scale
            if abs(best.gap) < tuning.PROGRESS * milestone:
                milestone, milestone_at = abs(best.gap), self.n_iter
            extra = tuning.EXTRA_TIME if best.relative_gap <= tuning.NEARLY_THERE * goal else 1
            last, patience = first + extra * stage.budget, extra * stage.patience
            if best.relative_gap <= tol:  # Only small tasks are left, and rounding may hide them.
                patience = min(patience, tuning.PATIENCE)
            if self._over() or self.n_iter >= min(last, milestone_at + patience):
                return

    def _certify(self, iterate: Iterate) -> None:
        best, rows, W = self.best, self.problem.observations, iterate.W
        if rows.fit_intercept and isinstance(W, np.ndarray) and iterate.intercept is not None:
            iterate = replace(iterate, intercept=rows.rounded_intercepts(W, iterate.intercept))
        best.offer(iterate)
        self.records.append((self.n_iter, self._seconds(), best.upper.objective, best.lower.bound))
        if iterate.detail is not None:
            self.details.append(iterate.detail)
        if self.progress:
            self.progress(self.n_iter, best.relative_gap)

    def _over(self) -> bool:
        best, tol = self.best, self.limits.tol
        closed = best.within(tol) or abs(best.gap) <= best.rounding
        return bool(self.limit or closed or best.settled(tol))

    def _seconds(self) -> float:
        return time.perf_counter() - self.limits.began

    def _solution(self) -> Solution:
        best, problem, rows = self.best, self.problem, self.problem.observations
        W, intercept, tol = best.primal.dense_W(), best.primal.intercept, self.limits.tol
        if W is None:
            raise RuntimeError(
                f"No W was found at which {problem.penalty!r} is finite. The constraints of its "
                "terms may contradict each other; if not, raise max_iter or time_limit."
            )
        if intercept is None or not rows.fit_intercept:
            intercept = np.zeros(W.shape[1])
        intercept = rows.given_intercepts(W, intercept)
        best.confirm(W, rows.own_intercepts(W, intercept))
        without_rows = TasksWithoutRows(problem)
        objective, bound = best.upper.objective, best.lower.bound
        small_tasks = problem.stated_tasks[:0]
        status = self.limit or (Status.STALLED if best.can_bound else Status.UNCERTIFIED)
        if best.within(tol):  # At the optimum the bounds may cross by rounding.
            status, bound = Status.CONVERGED, min(bound, objective)
        elif best.gap <= best.rounding:
            bound = objective - best.doubt
        if status is not Status.CONVERGED and best.doubt <= tol * best.upper.scale:
            status = self.limit or Status.UNRESOLVED
            small_tasks = problem.stated_tasks[unresolved(tol, best.doubt, best.upper.task_scales)]
        self.records[-1] = (*self.records[-1][:2], objective, bound)
        iteration, seconds, upper, lower = map(np.array, zip(*self.records, strict=True))
        return Solution(
            W=W.copy() if W is best.primal.W else W,
            intercept=without_rows.intercepts(W, intercept),
            objective=objective,
            lower_bound=bound,
            scale=best.upper.scale,
            status=status,
            solver=self.name,
            tasks=problem.data.tasks,
            penalty=problem.penalty,
            feature_names=problem.data.feature_names,
            witness=best.primal.witness,
            theta=rows.in_given_order(best.lower.theta),
            n_iter=self.n_iter,
            seconds=self._seconds(),
            history=History(iteration, seconds, upper, lower, self.details),
            exact_bounds=problem.exact,
            state=best.state,
            task_scales=best.upper.task_scales,
            unreached_tasks=problem.data.tasks[without_rows.unreached],
            unresolved_tasks=small_tasks.tolist(),
        )
