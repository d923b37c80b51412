"""Mehrotra's predictor-corrector method."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Deferred
from mtlcvx.solvers.interior_point.cones import Orthant
from mtlcvx.solvers.interior_point.kernel_newton import KernelNewton
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.interior_point.sparse_newton import SparseNewton, with_exact_zeros

MAX_STEPS = 200
PENALTY_SHARE = 0.1  # The weight of the penalty's barriers, beside that of all the rows.
FRACTION = 0.98  # Of the way to the edge of a cone.


def interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For a ridge plus one kernel term. It starts from the centre, whatever ``start`` is."""
    steps: list[Deferred] = []
    for step in _central_path(problem, KernelNewton):
        steps = [*steps[-3:], step]
        yield step
    yield from (step.build() for step in reversed(steps))


def sparse_interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For any combination of the built-in penalties."""

    def cleaned(build: Callable[[], Iterate]) -> Iterate:
        iterate = build()
        witness = with_exact_zeros(problem.summed_penalty, iterate.witness)
        return replace(iterate, W=witness.W, witness=witness)

    steps = []
    for step in _central_path(problem, SparseNewton):
        steps.append(step)
        yield cleaned(step.build)
        if len(steps) > 3:  # The zeros may cost more than the last few steps have gained.
            yield steps.pop(0).build()
    yield from (step.build() for step in steps)


def _central_path(
    problem: Problem, equations: type[KernelNewton | SparseNewton]
) -> Iterator[Deferred]:
    rows = problem.observations
    losses = LossBarrier(rows, bold=equations is KernelNewton)
    newton = equations(problem, PENALTY_SHARE * (rows.loss_at_zero or 1.0))
    cones: list[LossBarrier | Orthant] = [losses, *newton.cones]
    degree = sum(cone.degree for cone in cones)
    f = np.zeros(rows.design.n_rows)

    def complementarity(length: float = 0.0) -> float:
        return sum(cone.complementarity(length) for cone in cones)

    def direction(mu: float, corrected: bool) -> tuple[Array, float]:
        target = losses.target(mu, corrected)
        theta_change, f_change, length = newton.direction(losses.theta, target, mu, corrected)
        return f_change, min(1.0, FRACTION * min(length, losses.follow(theta_change)))

    def next_step(total: float) -> tuple[Array, float]:
        newton.linearise(losses.linearise(f))
        f_change, reach = direction(0.0, corrected=False)
        if not degree:
            return f_change, reach
        centring = min(max(complementarity(min(reach / FRACTION, 1.0)), 0) / total, 1.0) ** 3
        f_change, length = direction(centring * total / degree, corrected=True)
        if length < min(0.1, 2 * reach) or length < 0.3 * reach:
            # The predictor went so far outside that its correction misleads. Head for the centre.
            return direction(max(centring, 0.5) * total / degree, corrected=False)
        return f_change, length

    total = complementarity()
    for _ in range(MAX_STEPS):
        try:
            with np.errstate(all="raise", under="ignore"):
                f_change, length = next_step(total)
        except (np.linalg.LinAlgError, FloatingPointError, ZeroDivisionError):
            return  # Rounding has taken over.
        if not (np.isfinite(f_change).all() and length > 1e-10):
            return
        newton.move(length)
        for cone in cones:
            cone.move(length)
        f, total = f + length * f_change, complementarity()
        yield Deferred(newton.iterate(losses.theta), total)
