"""The best bounds so far, and what it takes for their gap to count as closed."""

from collections import deque
from dataclasses import replace

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate.bounds import NO_POINT, Iterate, Lower, lower_bound, origin, upper_bound
from mtlcvx.certificate.crossing import require_consistent
from mtlcvx.linalg.sparse_table import KernelWeights
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solution import allowed_gap

ROUNDING = 4e-15  # Of the objective: how far the bounds may be off.
SETTLING, SETTLED = 6, 1e-2  # So many iterates in a row agree to this share of the tolerance.


class Best:
    """The best upper and lower bounds seen, which may come from different iterates."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.upper = problem, NO_POINT
        self.lower = Lower(-np.inf, np.zeros(problem.observations.design.n_rows))
        self.primal, self.state = Iterate(), None
        design = problem.observations.design
        self.can_bound = problem.summed_penalty.can_bound(design.n_features, design.n_tasks)
        self.recent: deque[float] = deque(maxlen=SETTLING)  # The latest iterates' objectives.

    def offer(self, iterate: Iterate) -> None:
        """Keep what the iterate improves. Raises `InconsistentBoundsError` if the bounds cross."""
        if iterate.W is not None:
            upper = upper_bound(self.problem, iterate)
            self.recent.append(upper.objective)
            if upper.objective < self.upper.objective:
                self.upper, self.primal = upper, iterate
        if iterate.theta is not None and self.can_bound:
            lower = lower_bound(self.problem, iterate)
            if lower.bound > self.lower.bound:
                self.lower = lower
        if iterate.state is not None:
            self.state = iterate.state
        if self.gap < -self.rounding - 1e-10 * self.upper.scale:
            self.evaluate_at(replace(self.primal, W=self.primal.dense_W()))
            require_consistent(self.problem, self.primal, self.upper, self.lower)

    def evaluate_at(self, iterate: Iterate) -> None:
        """Make this the best point, better or not."""
        self.upper, self.primal = upper_bound(self.problem, iterate), iterate

    def prefer_zero(self) -> None:
        """Return W = 0 exactly, not noise around it, where it is as good to rounding."""
        if self.upper.scale < (1 - 1e-12) * self.problem.observations.origin.loss:
            return
        for witness in (self.primal.witness, Witness()):
            zero = replace(origin(self.problem), witness=witness)
            upper = upper_bound(self.problem, zero)
            if upper.objective <= self.upper.objective + self.allowed(1e-13) < np.inf:
                self.upper, self.primal = upper, zero

    def confirm(self, W: Array, intercept: Array) -> None:
        """Judge the numbers that are returned, if rounding has parted them from the iterate."""
        rows, found = self.problem.observations, self.primal
        moved = False
        if isinstance(found.W, KernelWeights):
            f = rows.design.predict(W)
            moved = np.abs(f - found.W.predictions).max(initial=0) > 1e-11 * np.abs(f).max(
                initial=0
            )
        if rows.fit_intercept and found.intercept is not None:
            size = np.sqrt(rows.origin.prediction_squares / (rows.c.sum() or 1.0))
            error = np.abs(intercept - found.intercept)[rows.design.occupied]
            moved |= error.max(initial=0) > 1e-11 * size
        if moved:
            self.evaluate_at(replace(found, W=W, intercept=intercept))

    @property
    def gap(self) -> float:
        return self.upper.objective - self.lower.bound

    @property
    def relative_gap(self) -> float:
        return self.gap / self.upper.scale if np.isfinite(self.gap) else np.inf

    @property
    def rounding(self) -> float:
        """How far the bounds may be off. A kernel's cost can dwarf all that depends on W."""
        return ROUNDING * abs(self.upper.objective) if np.isfinite(self.gap) else 0.0

    @property
    def doubt(self) -> float:
        """The most by which the best point may miss the optimum, rounding included."""
        return abs(self.gap) + self.rounding if np.isfinite(self.gap) else np.inf

    def allowed(self, tol: float) -> float:
        return allowed_gap(tol, self.upper.scale, self.upper.task_scales)

    def within(self, tol: float) -> bool:
        return bool(np.isfinite(self.gap) and self.doubt <= self.allowed(tol))

    def settled(self, tol: float) -> bool:
        """Without a bound, whether the objective has stopped moving. It proves nothing."""
        if self.can_bound or len(self.recent) < SETTLING:
            return False
        allowed = SETTLED * self.allowed(min(tol, 1e-6)) + ROUNDING * abs(self.upper.objective)
        return max(self.recent) - min(self.recent) <= allowed < np.inf

    def start(self) -> Iterate | None:
        if self.primal.W is None:
            return None
        theta = self.lower.theta if self.primal.theta is None else self.primal.theta
        return replace(self.primal, theta=theta, state=self.state)
