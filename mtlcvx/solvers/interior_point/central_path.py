"""The predictor-corrector method (Mehrotra, 1992).

Each slack times its multiplier is held at mu, which goes to zero. An iteration factors Newton's
equations once and solves them two or more times:

    predictor   for mu = 0, which shows how far mu could fall: to mu_affine
    corrector   for sigma * mu with sigma = (mu_affine / mu)^3, and the predictor's error removed
    recentring  while the step is short: the same, with the products that would stray furthest
                on a longer step pulled back towards sigma * mu (Gondzio, 1996)
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.cones import Cone, Overshooting
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.interior_point.mean_step import MeanStep
from mtlcvx.solvers.method import Deferred

SHORTEST_STEP = 1e-10


def central_path(
    problem: Problem,
    losses: LossBarrier,
    newton: Any,
    overshoot: bool = False,
    long_step: float = 0.0,
) -> Iterator[Deferred]:
    """``newton`` holds the penalty's cones, and solves the equations that join them to the rows.

    Steps up to ``long_step`` are recentred. Each has its complementarity as the ``residual``.
    """
    rows, step = problem.observations, Step(problem, losses, newton, long_step)
    f, scale = np.zeros(rows.design.n_rows), 0.0
    first = total = step.complementarity()
    losses.linearise(f)
    # Overshooting spoils the dual point. So the last steps do without, and are modest until a
    # whole one has met the equations again.
    loose = [each for each in step.cones if isinstance(each, Overshooting) and overshoot]
    spoilt = any(cone.barrier_parameter for cone in loose)
    for _ in range(tuning.MOST_NEWTON_STEPS):
        clock.check()
        late = total <= tuning.LATE * first
        for cone in loose:
            cone.overshoot = 1.0 if late else cone.most_overshoot
        try:
            with np.errstate(all="raise", under="ignore"):
                step.find(total, least_sigma=tuning.MODEST_SIGMA * (late and spoilt))
        except (np.linalg.LinAlgError, FloatingPointError, ZeroDivisionError):
            return  # Rounding has taken over.
        if not (np.isfinite(step.f_change).all() and step.length > SHORTEST_STEP):
            return
        for cone in loose:
            cone.set_floor(1 - step.length * (1 - step.sigma))
        for each in (*step.cones, newton):
            each.move(step.length)
        f, spoilt = f + step.length * step.f_change, spoilt and not (late and step.length == 1)

        of_penalty = sum(cone.complementarity() for cone in newton.cones)
        total, gap = losses.complementarity() + of_penalty, losses.linearise(f) + of_penalty
        near = gap < tuning.FAR * rows.origin.loss_scale  # Until then no certificate is worth it.
        if near and gap >= tuning.FAR * scale:  # There theta . f is about the penalty.
            loss = rows.risk.total(f) - rows.origin.least.sum()
            scale = max(loss + abs(losses.theta @ f), rows.least_scale)
        yield Deferred(newton.iterate(losses.theta), total, gap / scale if near else np.inf)


def when_close(path: Iterator[Deferred]) -> Iterator[Iterate | Deferred]:
    """A step is certified if its own estimate of the gap suffices, or if it is among the last."""
    steps: list[Deferred] = []
    for step in path:
        steps = [*steps, step][-tuning.KEPT_STEPS :]
        yield Deferred(step.build, gap=step.gap)
    yield from (step.build() for step in reversed(steps))


class Step:
    """The cones and ``newton`` hold their own changes; this holds ``f_change`` and ``length``."""

    f_change: Array
    length: float

    def __init__(
        self, problem: Problem, losses: LossBarrier, newton: Any, long_step: float
    ) -> None:
        self.losses, self.newton, self.long_step, self.sigma = losses, newton, long_step, 0.0
        self.cones: list[Cone] = [losses, *newton.cones]
        self.barrier_parameter = sum(cone.barrier_parameter for cone in self.cones)
        shrinkage = problem.observations.shrinkage
        self.mean = MeanStep(shrinkage) if shrinkage else None

    def complementarity(self, length: float = 0.0) -> float:
        return sum(cone.complementarity(length) for cone in self.cones)

    def find(self, total: float, least_sigma: float) -> None:
        """From a point whose complementarity is ``total``."""
        self.newton.linearise(self.losses.row_h)
        clock.check()
        self._correct(0.0, weight=0.0)
        if not self.barrier_parameter:
            return
        predicted, mu = self.length, total / self.barrier_parameter
        affine = self.complementarity(min(predicted / tuning.STEP_FRACTION, 1.0))
        self.sigma = max(min(affine / total, 1.0) ** 3, least_sigma)
        # The error of a short step is far less than that of the whole predictor.
        self._correct(self.sigma * mu, weight=min(2 * predicted, 1.0))
        if self.length < max(
            min(tuning.SHORT_STEP, 2 * predicted), tuning.FAILED_CORRECTION * predicted
        ):
            # The predictor went so far outside the cones that its correction misleads.
            self.sigma = max(self.sigma, tuning.SAFE_SIGMA)
            self._correct(self.sigma * mu, weight=0.0)
        self._recentre(self.sigma * mu)

    def _correct(self, mu: float, weight: float) -> None:
        for cone in self.cones:
            cone.correct(weight, mu)
        self._solve(mu)

    def _recentre(self, mu: float) -> None:
        for _ in range(tuning.RECENTRINGS):
            if self.length > self.long_step:
                return
            corrections, last = [cone.correction for cone in self.cones], self.length
            for cone in self.cones:
                cone.recentre(min(last + tuning.LONGER, 1.0), mu)
            self._solve(mu)
            if self.length < last / tuning.RECENTRING_LOSS:
                for cone, correction in zip(self.cones, corrections, strict=True):
                    cone.correction = correction
                return self._solve(mu)
            if self.length < last * tuning.RECENTRING_GAIN:
                return

    def _solve(self, mu: float) -> None:
        theta, target = self.losses.theta, self.losses.target(mu)
        solve = partial(self.newton.direction, theta, mu=mu)
        theta_change, self.f_change, length = (
            self.mean.direction(solve, theta, target, mu) if self.mean else solve(target)
        )
        self.length = min(1.0, tuning.STEP_FRACTION * min(length, self.losses.follow(theta_change)))
