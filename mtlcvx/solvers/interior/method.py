"""Mehrotra's predictor-corrector method."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Deferred
from mtlcvx.solvers.interior.cost import cheapest_system
from mtlcvx.solvers.interior.kernel_barrier import kernel_barrier
from mtlcvx.solvers.interior.loss_barrier import LossBarrier
from mtlcvx.solvers.interior.row_span import in_row_span
from mtlcvx.solvers.structure import kernel_penalty, weight_scale

MAX_STEPS = 200
import os
WEIGHT = float(os.environ.get("WEIGHT", 0.1))
FRACTION = float(os.environ.get("FRACTION", 0.98))


def interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    rows, penalty = problem.observations, kernel_penalty(problem)
    assert penalty is not None
    design, restore = in_row_span(rows.design)
    system = cheapest_system(problem)[1](design, rows.fit_intercept, penalty.ridge)
    losses = LossBarrier(rows)
    size = WEIGHT * (rows.loss_at_zero or 1.0)
    kernel = kernel_barrier(system, penalty.term, size, weight_scale(problem))
    cones = (losses, *kernel.cones)
    degree = sum(cone.degree for cone in cones)
    W, b = np.zeros((design.n_features, design.n_tasks)), np.zeros(design.n_tasks)
    f = np.zeros(design.n_rows)
    total = sum(cone.complementarity() for cone in cones)

    def direction(mu: float, corrected: bool) -> tuple[Array, Array, Array, float]:
        system.load(losses.theta, W, losses.target(mu, corrected))
        W_change, length = kernel.direction(mu, corrected)
        theta_change, b_change, f_change = system.rows_change(W_change)
        return W_change, b_change, f_change, min(length, losses.follow(theta_change))

    step = None
    for _ in range(MAX_STEPS):
        try:
            with np.errstate(all="raise", under="ignore"):
                kernel.linearise(losses.linearise(f), W)
                W_change, b_change, f_change, length = direction(0.0, corrected=False)
                if degree:
                    reachable = sum(cone.complementarity(min(length, 1.0)) for cone in cones)
                    mu = (reachable / total) ** 3 * total / degree
                    W_change, b_change, f_change, length = direction(mu, corrected=True)
        except (np.linalg.LinAlgError, FloatingPointError, ZeroDivisionError):
            break  # Rounding has taken over.
        length = min(1.0, FRACTION * length)
        if not (np.isfinite(W_change).all() and length > 1e-10):
            break
        for part in (kernel, *cones):
            part.move(length)
        W, b, f = W + length * W_change, b + length * b_change, f + length * f_change
        total = sum(cone.complementarity() for cone in cones)
        if os.environ.get("TRACE"): print(f"{_} total {total:.2e} len {length:.3f}")
        witness = penalty.witness(kernel.witness())
        step = Deferred(partial(_iterate, restore, W, b, losses.theta, witness), total)
        yield step
    if step is not None:
        yield step.build()


def _iterate(
    restore: Callable[[Array], Array], W: Array, b: Array, theta: Array, witness: Witness
) -> Iterate:
    return Iterate(restore(W), b, theta, witness)
