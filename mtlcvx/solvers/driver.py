"""Stopping, the best point, history, limits and progress: once, for every method.

A method is a function of the problem and a starting `Iterate` (or None) that yields once an
iteration. It yields an `Iterate`, or a `Deferred` one if its iterations are so cheap that
certifying each would be a waste. It knows nothing of stopping.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate, Lower, Upper, lower_bound, upper_bound
from mtlcvx.linalg.sparse_table import KernelWeights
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
    budget: float = np.inf
    patience: float = np.inf  # Iterations allowed without the gap falling by a tenth.


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: int
    time_limit: float
    certify_all: bool = False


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
                self.power = np.clip(
                    np.log(self.gap / gap) / np.log(self.residual / residual), 1, 2
                )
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
        if self.upper.scale < (1 - 1e-12) * self.problem.observations.least_loss_at_zero:
            return
        for witness in (self.primal.witness, Witness()):
            zero = replace(origin(self.problem), witness=witness)
            upper = upper_bound(self.problem, zero)
            if upper.objective <= self.upper.objective + 1e-13 * self.upper.scale:
                self.upper, self.primal = upper, zero

    @property
    def gap(self) -> float:
        return self.upper.objective - self.lower.bound

    @property
    def relative_gap(self) -> float:
        return self.gap / self.upper.scale if np.isfinite(self.gap) else np.inf

    def within(self, tol: float) -> bool:
        return bool(
            np.isfinite(self.gap) and abs(self.gap) + self.rounding <= tol * self.upper.scale
        )

    @property
    def rounding(self) -> float:
        """How far the bounds may be off. A kernel's cost can dwarf all that depends on W."""
        return 4e-15 * abs(self.upper.objective) if np.isfinite(self.gap) else 0.0

    def confirm(self, W: Array) -> None:
        """Judge the W that is returned, if cancellation has parted it from its factored form."""
        factored = self.primal.W
        if isinstance(factored, KernelWeights):
            f = self.problem.observations.design.predict(W)
            if np.abs(f - factored.predictions).max(initial=0) > 1e-11 * np.abs(f).max(initial=0):
                self.upper = upper_bound(self.problem, replace(self.primal, W=W))

    def start(self) -> Iterate | None:
        if self.primal.W is None:
            return None
        theta = self.lower.theta if self.primal.theta is None else self.primal.theta
        return replace(self.primal, theta=theta, state=self.state)


class Run:
    """One solve: runs stages until the gap is within the tolerance or a limit is reached."""

    def __init__(
        self, problem: Problem, limits: Limits, progress: Callable[[int, float], None] | None = None
    ) -> None:
        self.problem, self.limits, self.progress = problem, limits, progress
        self.best, self.n_iter, self.began = Best(problem), 0, time.perf_counter()
        self.records: list[tuple[int, float, float, float]] = []
        self.details: list[Any] = []
        self.limit: Status | None = None

    def __call__(self, stages: Sequence[Stage], start: Iterate | None = None) -> Solution:
        name = stages[0].name
        # A method that breaks down numerically ends its stage; the bounds so far still hold.
        with np.errstate(all="ignore"):
            if start is not None:
                self._certify(start)
            for stage in stages:
                if not self._over():
                    name = stage.name
                    with suppress(np.linalg.LinAlgError):
                        self._run(stage)
            if not np.isfinite(self.best.gap):
                self._certify(origin(self.problem))
            self.best.prefer_zero()
        return self._solution(name)

    def _run(self, stage: Stage) -> None:
        best, schedule = self.best, Schedule()
        budget, patience = stage.budget, stage.patience
        first, last = self.n_iter, self.n_iter + budget
        milestone, milestone_at = np.inf, first
        for step in stage.method(self.problem, best.start()):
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
            elif schedule.due(step.residual, self.limits.tol) or forced:
                self._certify(step.build())
                schedule.record(step.residual, best.relative_gap)
            else:
                continue
            if abs(best.gap) < 0.9 * milestone:
                milestone, milestone_at = abs(best.gap), self.n_iter
            allowance = 3 if best.within(30 * self.limits.tol) else 1  # More, when nearly there.
            last = first + allowance * budget
            if self._over() or self.n_iter >= min(last, milestone_at + allowance * patience):
                return

    def _certify(self, iterate: Iterate) -> None:
        best = self.best
        best.offer(iterate)
        self.records.append((self.n_iter, self._seconds(), best.upper.objective, best.lower.bound))
        if iterate.detail is not None:
            self.details.append(iterate.detail)
        if self.progress:
            self.progress(self.n_iter, best.relative_gap)

    def _over(self) -> bool:
        best = self.best
        return bool(self.limit or best.within(self.limits.tol) or abs(best.gap) <= best.rounding)

    def _seconds(self) -> float:
        return time.perf_counter() - self.began

    def _solution(self, name: str) -> Solution:
        best, problem, rows = self.best, self.problem, self.problem.observations
        W, intercept = best.primal.dense_W(), best.primal.intercept
        if W is None:
            raise RuntimeError(
                f"No W was found at which {problem.penalty!r} is finite. The constraints of its "
                "terms may contradict each other; if not, raise max_iter or time_limit."
            )
        if intercept is None or not rows.fit_intercept:
            intercept = np.zeros(W.shape[1])
        best.confirm(W)
        objective, bound = best.upper.objective, best.lower.bound
        status = self.limit or Status.STALLED
        if best.within(self.limits.tol):  # At the optimum the bounds may cross by rounding.
            status, bound = Status.CONVERGED, min(bound, objective)
        elif abs(best.gap) <= best.rounding:
            bound = objective - 2 * best.rounding
        self.records[-1] = (*self.records[-1][:2], objective, bound)
        iteration, seconds, upper, lower = map(np.array, zip(*self.records, strict=True))
        return Solution(
            W=W.copy() if W is best.primal.W else W,
            intercept=rows.settle(W, intercept),
            objective=objective,
            lower_bound=bound,
            scale=best.upper.scale,
            status=status,
            solver=name,
            tasks=problem.data.tasks,
            penalty=problem.penalty,
            feature_names=problem.data.feature_names,
            witness=best.primal.witness,
            theta=rows.in_given_order(best.lower.theta),
            n_iter=self.n_iter,
            seconds=self._seconds(),
            history=History(iteration, seconds, upper, lower, self.details),
            exact_bounds=problem.penalty.exact,
            state=best.state,
        )


def origin(problem: Problem) -> Iterate:
    """W = 0 with its best intercepts, and the theta that proves it optimal if it is."""
    design = problem.observations.design
    intercept, theta = problem.observations.at_zero
    return Iterate(np.zeros((design.n_features, design.n_tasks)), intercept, theta)
