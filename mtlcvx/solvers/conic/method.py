"""One conic solve for the whole problem, in place of one for every prox.

Under the squared loss the rows reduce exactly to a D x D matrix per task, which joins the penalty's
program. Under any other, or if that solve is slow, an interior point reduces them so at each step:
the iteration of `central_path` (Mehrotra, 1992) on the equations of `conic.newton`, as in a solver
for quadratic cone programs (Vandenberghe, 2010).
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.conic_form import ConicForm
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.conic.cost import newton_step_seconds
from mtlcvx.solvers.conic.form import conic_form, iterate_at, weight_length
from mtlcvx.solvers.conic.newton import ConicNewton
from mtlcvx.solvers.interior_point.central_path import central_path
from mtlcvx.solvers.interior_point.loss_barrier import LossBarrier
from mtlcvx.solvers.method import Deferred


def conic(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """For a ridge plus terms that have conic or group forms. It does not use ``start``."""
    form, rows = conic_form(problem), problem.observations
    assert form is not None
    no_other_way = newton_step_seconds(form.program, rows) == np.inf
    if rows.plain_least_squares and (found := _least_squares(problem, form, no_other_way)):
        yield found
    elif not no_other_way:
        yield from _interior_point(problem, form)


def _least_squares(problem: Problem, form: ConicForm, patient: bool) -> Iterate | None:
    rows = problem.observations
    design, y, c = rows.design.dense(), rows.dual_table.target, rows.c
    D, T = design.n_features, design.n_tasks
    totals = design.task_sums(c)
    shares = rows.fit_intercept / np.where(totals > 0, totals, 1.0)

    def intercepts(residual: Array) -> Array:
        return shares * design.task_sums(c * residual)

    sums = design.correlate(c).T
    grams = design.grams(c) - np.einsum("t,ti,tj->tij", shares, sums, sums)
    grams += problem.summed_penalty.ridge * np.eye(D)
    P = sparse.bsr_array((grams, np.arange(T), np.arange(T + 1)))
    slope = -design.correlate(c * (y - intercepts(y)[design.task])).ravel("F")
    point = form.beside_quadratic(P, slope, weight_length(rows), patient)
    if point is None:
        return None
    residual = y - design.predict(point[0][: D * T].reshape(T, D).T)
    b = intercepts(residual)
    return iterate_at(problem, form, point, b, c * (residual - b[design.task]))


def _interior_point(problem: Problem, form: ConicForm) -> Iterator[Iterate | Deferred]:
    """A point that misses its equations is passed over: certifying it would take conic solves."""
    rows = problem.observations
    clock.check()
    newton = ConicNewton(problem, form, tuning.CONIC_SHARE * rows.origin.loss_scale)
    losses = LossBarrier(rows)
    losses.z *= newton.head_start
    recent: deque[Array] = deque(maxlen=tuning.CONIC_PATIENCE)
    for step in central_path(problem, losses, newton):
        gap, error = step.residual or 0.0, newton.infeasibility(losses.theta)
        recent.append(np.array([gap, max(error, tuning.CONIC_RESIDUAL)]))
        stalled = len(recent) == recent.maxlen and (recent[-1] > recent[0] / 2).all()
        if stalled or gap < tuning.LEAST_GAP * rows.origin.loss_scale:
            break
        near = error <= tuning.CONIC_RESIDUAL and gap <= tuning.CONIC_GAP * rows.origin.loss_scale
        yield step.build() if near else Deferred(step.build)
    yield newton.iterate(losses.theta)()
