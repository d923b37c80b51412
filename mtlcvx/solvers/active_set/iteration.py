"""Proximal Newton (Lee, Sun and Saunders, 2014) for a smooth loss, L1 or L2,1, and a ridge.

Each iteration replaces the loss by its quadratic model in a working set, minimises that model plus
the penalty, and searches along the step. A group is one weight under L1, and one feature's weights
under L2,1. The working set holds the groups in use and those nearest to entering. A model's
Hessian is kept for as long as it gives good steps.

The dual point is the model's theta at its minimum, and not the loss's own. That meets the penalty's
conditions exactly, so the gap is the square of the model's error, and one step often closes it.

Arrays here have the tasks first, so W is T x D.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.lasso_form import LassoForm
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.extrapolation import extrapolated
from mtlcvx.solvers.active_set.group_lasso import ROUNDING, lengths
from mtlcvx.solvers.active_set.model import GroupLassoModel, LassoModel, minimiser_with_mean
from mtlcvx.solvers.curvature import Curvature
from mtlcvx.solvers.method import Deferred


class Point(NamedTuple):
    W: Array
    intercept: Array
    f: Array  # The predictions.
    theta: Array
    sizes: Array  # Of the groups of W.
    norm: float  # The penalty without its ridge.
    penalty: float


def active_set_seconds(problem: Problem) -> float:
    """Roughly what an iteration takes; infinite if the method cannot run."""
    rows, form = problem.observations, problem.summed_penalty.lasso_form()
    if form is None or rows.design.is_sparse or not rows.design.n_rows:
        return np.inf
    suits = rows.smooth and np.all(form.strengths)
    return tuning.ACTIVE_SET_ENTRY * rows.design.n_entries if suits else np.inf


def active_set(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """It ends if no step lowers the objective, or if the working set outgrows its limit."""
    rows, form, start = problem.observations, _form(problem), start or Iterate()
    design, exact = rows.design, rows.least_squares
    W, trail = extrapolated(form, _first_W(problem, start), start.state)
    if trail.strength == trail.earlier_strength:
        yield start  # It may be the answer.
    intercept = start.intercept if rows.fit_intercept else None
    intercept = rows.origin.intercept if intercept is None else intercept
    point = _point(rows, form, W, intercept, design.predict(W.T) + intercept[design.task])
    kind = GroupLassoModel if form.joint else LassoModel
    most = 2 * design.n_features if form.joint else tuning.LARGEST_LASSO
    expected = 1.0 if trail.entries is None else tuning.PATH_VIOLATION
    curvature, model, previous = _curvature(rows, point.theta, expected), None, np.inf
    while True:
        theta, shift, U = _gradient(rows, point.theta, curvature)
        scores, violation = _violations(form, point, U)
        slow, crowded = not exact and violation > tuning.STALE_MODEL * previous, False
        if model is None or slow or ((scores > 1) & ~model.chosen).any():
            if model is not None and not exact:
                curvature = _curvature(rows, point.theta, violation)
                if rows.fit_intercept:
                    theta, shift, U = _gradient(rows, point.theta, curvature)
            chosen, crowded = _working_set(scores, point.sizes > 0, most)
            if not kind.fits(rows, chosen.sum(axis=1).max()):
                break
            model = kind(rows, form, chosen, curvature.h)
        W = minimiser_with_mean(model, curvature, U, point.W, _goal(violation, exact, crowded))

        f_step = design.predict((W - point.W).T)
        if rows.fit_intercept:
            shift = shift - curvature.intercept_step(curvature.times(f_step))
            f_step += shift[design.task]
        following = _line_search(rows, form, point, W, shift, f_step)
        if following is None:
            break
        theta = following.theta if exact else point.theta - curvature.times(f_step)
        gap = np.inf if crowded else _gap(rows, following, theta, curvature, model.violation)
        build = partial(Iterate, following.W.T, following.intercept, theta, state=trail)
        # A violation that has stopped falling may be rounding, which the certificate can tell.
        yield build() if violation >= previous else Deferred(build, gap=gap)
        point, previous = following, violation
    yield Iterate(point.W.T, point.intercept, theta, state=trail)


active_set.checks_start = True  # type: ignore[attr-defined]


def _form(problem: Problem) -> LassoForm:
    form, design = problem.summed_penalty.lasso_form(), problem.observations.design
    assert form is not None
    strengths = np.full(design.n_features, form.strengths, dtype=float)
    return LassoForm(strengths, form.joint and design.n_tasks > 1, float(form.ridge))


def _first_W(problem: Problem, start: Iterate) -> Array:
    W, design = start.dense_W(), problem.observations.design
    return np.zeros((design.n_tasks, design.n_features)) if W is None else np.array(W.T, order="C")


def _point(rows: Observations, form: LassoForm, W: Array, intercept: Array, f: Array) -> Point:
    sizes = _sizes(form, W)
    norm = (sizes @ form.strengths).sum()
    penalty = norm + form.ridge / 2 * np.vdot(sizes, sizes) if form.ridge else norm
    return Point(W, intercept, f, rows.risk.theta_at(f), sizes, norm, penalty)


def _sizes(form: LassoForm, V: Array) -> Array:
    return lengths(V)[None] if form.joint else np.abs(V)


def _curvature(rows: Observations, theta: Array, violation: float) -> Curvature:
    """Where the loss is nearly flat, h has a floor, which falls with the violation and theta."""
    if rows.least_squares:
        return Curvature(rows, np.array(rows.c))
    h = rows.dual_table.curvatures(rows.c, theta)
    unfitted = min(np.abs(theta).sum() / np.abs(rows.origin.theta).sum(), 1)
    least, far = max(unfitted * rows.origin.curvature, 1e-100), min(violation, 1)
    flat = np.flatnonzero(h == 0)
    h[flat] = tuning.FLAT_CURVATURE * max(far, 1e-100) * least * rows.c[flat]
    # This floor fades sooner, since it can push the model's theta out of its box.
    np.maximum(h, tuning.FAINT_CURVATURE * far**4 * least * rows.c, out=h)
    if rows.shrinkage:
        h[rows.shrinkage.prior_rows] = rows.shrinkage.prior.c
    return Curvature(rows, h)


def _gradient(rows: Observations, theta: Array, curvature: Curvature) -> tuple[Array, Array, Array]:
    """The model's theta after a Newton step in the intercepts alone, that step, and X' theta."""
    design, shift = rows.design, np.zeros(rows.design.n_tasks)
    if rows.fit_intercept:
        shift = curvature.intercept_step(theta)
        theta = theta - curvature.times(shift[design.task])
    return theta, shift, np.ascontiguousarray(design.correlate(theta).T)


def _violations(form: LassoForm, point: Point, U: Array) -> tuple[Array, float]:
    """Each group's gradient over its strength, and how far the point is from optimal.

    At the optimum no score is above 1, and <V, W> equals the norm.
    """
    V = U - form.ridge * point.W if form.ridge else U
    scores = _sizes(form, V) / form.strengths
    slackness = 1 - np.vdot(V, point.W) / point.norm if point.norm else 0.0
    return scores, max(scores.max() - 1, abs(slackness))


def _working_set(scores: Array, used: Array, most: int) -> tuple[Array, bool]:
    """The groups in use and those nearest to entering; and whether a violator was left out."""
    near, crowded = (scores > tuning.NEARLY_ENTERING) & ~used, False
    in_use = used.sum(axis=1)
    room = np.maximum(tuning.FIRST_GROUPS, np.minimum(in_use, most - in_use))
    for t in np.flatnonzero(near.sum(axis=1) > room):
        candidates = np.flatnonzero(near[t])
        left_out = candidates[np.argpartition(-scores[t, candidates], room[t])[room[t] :]]
        near[t, left_out], crowded = False, crowded or scores[t, left_out[0]] > 1
    return used | near, crowded


def _goal(violation: float, exact: bool, crowded: bool) -> float:
    """The violation to which a model is worth solving."""
    if crowded:
        return tuning.CROWDED_REDUCTION * violation
    final = tuning.FINAL_VIOLATION
    useful = final if exact else max((tuning.MODEL_ERROR * violation) ** 4, final)
    return max(min(tuning.MODEL_REDUCTION * min(violation, 1), useful), ROUNDING)


def _line_search(
    rows: Observations, form: LassoForm, point: Point, W: Array, shift: Array, f_step: Array
) -> Point | None:
    """Move towards W, halving the step until the objective no longer rises steeply at its end."""
    for _ in range(tuning.MODEL_TRIALS):
        trial = _point(rows, form, W, point.intercept + shift, point.f + f_step)
        first, last = (trial.penalty - point.penalty - p.theta @ f_step for p in (point, trial))
        if last <= -tuning.FLAT_ENOUGH * first + ROUNDING * point.penalty:
            return trial
        W, shift, f_step = (point.W + W) / 2, shift / 2, f_step / 2
    return None


def _gap(
    rows: Observations, point: Point, theta: Array, curvature: Curvature, violation: float
) -> float:
    """About the relative gap at the model's theta, unless a group outside the model violates."""
    gap, zero = violation * point.norm, rows.origin
    if theta is not point.theta:
        error = theta - point.theta
        gap += error @ (error / curvature.h) / 2
    loss = zero.loss * (theta @ theta) / (zero.theta @ zero.theta)
    return gap / (loss + point.penalty)
