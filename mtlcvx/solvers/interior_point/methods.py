"""The interior-point methods: which equations each solves, and which of its steps are certified."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mtlcvx.certificate import Iterate
from mtlcvx.penalties.constraints import within_constraints
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.central_path import central_path, when_close
from mtlcvx.solvers.interior_point.cost import cheapest_hessian, cheapest_system, sparse_seconds
from mtlcvx.solvers.interior_point.graph_newton import GraphNewton
from mtlcvx.solvers.interior_point.kernel_newton import KernelNewton
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.interior_point.sparse_newton import SparseNewton
from mtlcvx.solvers.interior_point.term_newton import TermNewton
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.normal_equations import least_squares

Equations: TypeAlias = type[KernelNewton | TermNewton | GraphNewton]


def interior_point(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For a ridge plus one kernel term. It starts from the centre, whatever ``start`` is."""
    long_step = _long_step(problem, tuning.DENSE_OPERATION * cheapest_system(problem)[0])
    yield from when_close(_path(problem, KernelNewton, overshoot=True, long_step=long_step))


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
    for step in _path(problem, equations, overshoot=True, long_step=long_step):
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
    return (step.build() for step in _path(problem, GraphNewton, overshoot=True))


def _long_step(problem: Problem, factoring: float) -> float:
    """A recentring is worth more, the more seconds of ``factoring`` it may save."""
    design = problem.observations.design
    rest = tuning.INTERIOR_STEP + tuning.INTERIOR_ROW * design.n_rows
    rest += tuning.INTERIOR_ENTRY * design.n_entries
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
    for step in _path(problem, equations, long_step=long_step):
        steps.append(step)
        yield _cleaned(problem, step)
        # The zeros may cost more than the last few steps have gained.
        if len(steps) >= tuning.KEPT_STEPS:
            yield steps.pop(0).build()
    yield from (step.build() for step in steps)


def _path(
    problem: Problem, equations: Equations, overshoot: bool = False, long_step: float = 0.0
) -> Iterator[Deferred]:
    rows = problem.observations
    newton = equations(problem, equations.share * rows.origin.loss_scale)
    return central_path(problem, LossBarrier(rows), newton, overshoot, long_step)
