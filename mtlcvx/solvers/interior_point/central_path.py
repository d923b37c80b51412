"""The predictor-corrector method (Mehrotra, 1992).

Each slack times its multiplier is held at mu, which goes to zero. An iteration factors Newton's
equations once and solves them two to four times:

    predictor   for mu = 0, which shows how far mu could fall: to mu_affine
    corrector   for sigma * mu with sigma = (mu_affine / mu)^3, and the predictor's error removed
    recentring  while the step is short: the same, with the products that would stray furthest
                on a longer step pulled back towards sigma * mu (Gondzio, 1996)
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.constraints import within_constraints
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.cones import Cone, Overshooting
from mtlcvx.solvers.interior_point.cost import cheapest_hessian, cheapest_system, sparse_seconds
from mtlcvx.solvers.interior_point.graph_newton import GraphNewton
from mtlcvx.solvers.interior_point.kernel_newton import KernelNewton
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.interior_point.mean_step import MeanStep
from mtlcvx.solvers.interior_point.sparse_newton import SparseNewton
from mtlcvx.solvers.interior_point.term_newton import TermNewton
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.normal_equations import least_squares

Equations: TypeAlias = type[KernelNewton | TermNewton | GraphNewton]

SHORTEST_STEP = 1e-10


def interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For a ridge plus one kernel term. It starts from the centre, whatever ``start`` is."""
    long_step = _long_step(problem, tuning.DENSE_OPERATION * cheapest_system(problem)[0])
    yield from when_close(_central_path(problem, KernelNewton, True, long_step))


def when_close(path: Iterator[Deferred]) -> Iterator[Iterate | Deferred]:
    """A step is certified if its own estimate of the gap suffices, or if it is among the last."""
    steps: list[Deferred] = []
    for step in path:
        steps = [*steps, step][-tuning.KEPT_STEPS :]
        yield Deferred(step.build, gap=step.gap)
    yield from (step.build() for step in reversed(steps))


def sparse_interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For any combination of terms that each have a kernel form or a group form."""
    (seconds, equations), sparse = cheapest_hessian(problem), sparse_seconds(problem)
    if seconds < sparse:
        yield from certified_late(problem, equations, _long_step(problem, seconds / 2))
    if sparse < np.inf:  # It keeps more digits, so it may finish what the other could not.
        yield from _with_exact_zeros(problem, SparseNewton, _long_step(problem, sparse))


def certified_late(
    problem: Problem, equations: Equations, long_step: float = 0.0
) -> Iterator[Iterate | Deferred]:
    """Its steps cost no more than a certificate, so only some of them get one."""
    steps: list[Deferred] = []
    for step in _central_path(problem, equations, True, long_step):
        steps, total = [*steps, step][-2 * tuning.KEPT_STEPS :], step.residual or 0.0
        yield Deferred(partial(_cleaned, problem, step), gap=step.gap)
        if total < tuning.LEAST_COMPLEMENTARITY * problem.observations.least_scale:
            break
    for step in reversed(steps):
        yield from (_cleaned(problem, step), step.build())


def conjugate_gradients(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For a sparse graph of tasks, whose Newton equations are solved without being factored."""
    if not all(term.graph_form() for term in problem.summed_penalty.others.values()):
        return _with_exact_zeros(problem, GraphNewton)
    if problem.observations.plain_least_squares:
        return least_squares(problem, start)
    return (step.build() for step in _central_path(problem, GraphNewton, True))


def _long_step(problem: Problem, factoring: float) -> float:
    """A recentring is worth more, the more seconds of ``factoring`` it may save."""
    rest = tuning.INTERIOR_STEP + tuning.INTERIOR_ROW * problem.observations.design.n_rows
    return tuning.LONG_STEP[bool(factoring > tuning.DOMINANT_FACTORING * rest)]


def _cleaned(problem: Problem, step: Deferred) -> Iterate:
    """The iterate with exact zeros."""
    iterate, penalty, tiny = step.build(), problem.summed_penalty, free_features(problem)
    witness = within_constraints(penalty, penalty.with_exact_zeros(iterate.witness))
    W = np.array(witness.W)
    W[tiny] = np.asarray(iterate.W)[tiny]  # Small as they are, they count.
    return replace(iterate, W=W, witness=witness)


def _with_exact_zeros(
    problem: Problem, equations: Equations, long_step: float = 0.0
) -> Iterator[Iterate]:
    steps = []
    for step in _central_path(problem, equations, long_step=long_step):
        steps.append(step)
        yield _cleaned(problem, step)
        if (
            len(steps) >= tuning.KEPT_STEPS
        ):  # The zeros may cost more than the last few steps have gained.
            yield steps.pop(0).build()
    yield from (step.build() for step in steps)


def _central_path(
    problem: Problem, equations: Equations, overshoot: bool = False, long_step: float = 0.0
) -> Iterator[Deferred]:
    rows = problem.observations
    newton = equations(problem, equations.share * rows.origin.loss_scale)
    return central_path(problem, LossBarrier(rows), newton, overshoot, long_step)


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
    rows = problem.observations
    cones: list[Cone] = [losses, *newton.cones]
    barrier_parameter = sum(cone.barrier_parameter for cone in cones)
    f, mean = np.zeros(rows.design.n_rows), MeanStep(rows.shrinkage) if rows.shrinkage else None

    def complementarity(length: float = 0.0) -> float:
        return sum(cone.complementarity(length) for cone in cones)

    def direction(mu: float) -> tuple[Array, float]:
        target = losses.target(mu)
        solve = partial(newton.direction, losses.theta, mu=mu)
        theta_change, f_change, length = (
            solve(target) if mean is None else mean.direction(solve, losses.theta, target, mu)
        )
        return f_change, min(1.0, tuning.STEP_FRACTION * min(length, losses.follow(theta_change)))

    def corrected(mu: float, weight: float) -> tuple[Array, float]:
        for cone in cones:
            cone.correct(weight, mu)
        return direction(mu)

    def recentred(mu: float, f_change: Array, length: float) -> tuple[Array, float]:
        for _ in range(tuning.RECENTRINGS):
            if length > long_step:
                break
            corrections, last = [cone.correction for cone in cones], length
            for cone in cones:
                cone.recentre(min(last + tuning.LONGER, 1.0), mu)
            f_change, length = direction(mu)
            if length < last / tuning.RECENTRING_LOSS:
                for cone, correction in zip(cones, corrections, strict=True):
                    cone.correction = correction
                return direction(mu)
            if length < last * tuning.RECENTRING_GAIN:
                break
        return f_change, length

    def next_step(total: float, least_sigma: float) -> tuple[Array, float, float]:
        newton.linearise(losses.row_h)
        clock.check()
        f_change, affine_length = corrected(0.0, weight=0.0)
        if not barrier_parameter:
            return f_change, affine_length, 0.0
        affine = complementarity(min(affine_length / tuning.STEP_FRACTION, 1.0))
        sigma, mu = max(min(affine / total, 1.0) ** 3, least_sigma), total / barrier_parameter
        # The error of a short step is far less than that of the whole predictor.
        f_change, length = corrected(sigma * mu, weight=min(2 * affine_length, 1.0))
        if _corrector_failed(length, affine_length):
            sigma = max(sigma, tuning.SAFE_SIGMA)
            f_change, length = corrected(sigma * mu, weight=0.0)
        return *recentred(sigma * mu, f_change, length), sigma

    # Overshooting spoils the dual point. So the last steps do without, and are modest until a
    # whole one has met the equations again.
    loose = [cone for cone in cones if isinstance(cone, Overshooting) and cone.barrier_parameter]
    spoilt, (least_floor, most_floor) = overshoot and bool(loose), tuning.OVERSHOOT_FLOOR
    first = total = complementarity()
    losses.linearise(f)
    for _ in range(tuning.MOST_NEWTON_STEPS):
        clock.check()
        late = total <= tuning.LATE * first or not overshoot
        for each in loose:
            each.overshoot = 1.0 if late else each.most_overshoot
        try:
            with np.errstate(all="raise", under="ignore"):
                f_change, length, sigma = next_step(total, tuning.MODEST_SIGMA * (late and spoilt))
        except (np.linalg.LinAlgError, FloatingPointError, ZeroDivisionError):
            return  # Rounding has taken over.
        if not (np.isfinite(f_change).all() and length > SHORTEST_STEP):
            return
        for each in loose:  # No entry falls much further than mu does.
            each.floor = (
                0.0 if late else min(max(1 - length * (1 - sigma), least_floor), most_floor)
            )
        for cone in cones:
            cone.move(length)
        newton.move(length)
        spoilt &= not (late and length == 1)
        f, of_penalty = f + length * f_change, sum(cone.complementarity() for cone in newton.cones)
        total, gap = losses.complementarity() + of_penalty, losses.linearise(f) + of_penalty
        yield Deferred(newton.iterate(losses.theta), total, _relative(gap, rows, f, losses.theta))


def _relative(gap: float, rows: Observations, f: Array, theta: Array) -> float:
    """Infinite far from the optimum. Near it, theta . f is about the penalty."""
    if not gap < tuning.FAR * rows.origin.loss_scale:
        return np.inf
    loss = rows.risk.total(f) - rows.origin.least.sum()
    return gap / max(loss + abs(theta @ f), rows.least_scale)


def _corrector_failed(length: float, affine_length: float) -> bool:
    """Whether the predictor went so far outside the cones that its correction misleads."""
    short = min(tuning.SHORT_STEP, 2 * affine_length)
    return length < max(short, tuning.FAILED_CORRECTION * affine_length)
