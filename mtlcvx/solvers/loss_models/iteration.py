"""Replace the loss by a model near the current predictions, solve that problem, and repeat.

The penalty stays as it is, and so do the rows whose loss is tabulated. With a quadratic model and
a line search this is the proximal Newton method (Lee, Sun and Saunders, 2014). With a model made
of tangents it is the cutting-plane method (Kelley, 1960), which suits a loss with corners.
In both, a loss on a whole task is modelled through its prox.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.certificate import Best, Iterate, lower_bound, origin, upper_bound
from mtlcvx.certificate.bounds import penalty_bound, predictions
from mtlcvx.losses.risk import MixedRisk, Risk, Rows
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.driver import Limits, Run
from mtlcvx.solvers.loss_models.model import Model, Units
from mtlcvx.solvers.loss_models.proximal import ProximalModel
from mtlcvx.solvers.loss_models.quadratic import QuadraticModel
from mtlcvx.solvers.loss_models.tangents import TangentModel
from mtlcvx.solvers.method import Stage

Plan = Callable[[Problem], Iterable[Stage]]
FINEST = 1e-14


def proximal_newton(problem: Problem, start: Iterate | None, plan: Plan) -> Iterator[Iterate]:
    """``plan`` chooses the methods that solve the models."""
    return _iterations(problem, start, plan, QuadraticModel)


def cutting_planes(problem: Problem, start: Iterate | None, plan: Plan) -> Iterator[Iterate]:
    """The same with tangents."""
    return _iterations(problem, start, plan, TangentModel)


def _iterations(
    problem: Problem, start: Iterate | None, plan: Plan, by_row: type[Model]
) -> Iterator[Iterate]:
    rows, best = problem.observations, Best(problem)
    for known in filter(None, (origin(problem), start)):
        best.offer(known)
    point = best.start()
    f = predictions(problem, point or origin(problem))
    units = Units.of(rows)
    models = []
    for risk, own in rows.risk.parts():
        kind = Model if risk.form is not None else by_row if risk.by_row else ProximalModel
        models.append((kind(risk, f[own], units.only(own)), own))
    if any(model.is_blind for model, _ in models):
        return

    searched = [(model, own) for model, own in models if model.needs_line_search]
    accuracy, short_steps = np.inf, 0
    rest = _unsearched(problem, searched, point) if point else np.inf
    while True:
        gap = min(best.doubt, rows.origin.loss_scale)
        if any(model.needs_exact_answers for model, _ in models):
            gap *= min(gap / rows.origin.loss_scale / tuning.MODEL_ACCURACY, 1.0)
        accuracy = min(tuning.MODEL_ACCURACY * gap, accuracy / 2)
        point = _minimise(problem, models, point, accuracy, plan)
        if point.W is None:  # The model is not finite.
            return
        point = _with_better_theta(problem, point)
        best.offer(point)
        yield point

        # All that is not searched along is convex, so it changes at most in proportion to the step.
        step, reached = predictions(problem, point) - f, _unsearched(problem, searched, point)
        rest_change = reached - rest if np.isfinite(reached) else 0.0
        length = _line_search(searched, f, step, rest_change) if np.isfinite(rest) else 1.0
        short_steps += length < tuning.SHORT_MODEL_STEP
        if short_steps >= tuning.MOST_SHORT_STEPS:  # The loss has corners that the model misses.
            return
        for model, own in models:
            model.move(step[own], length)
        f = f + length * step
        rest = reached if length == 1 else rest + length * rest_change


def _unsearched(problem: Problem, searched: list[tuple[Model, Array]], point: Iterate) -> float:
    """The objective without the searched rows, whose loss may be vast at the end of a step."""
    losses = problem.observations.risk.values(predictions(problem, point))
    for _, own in searched:
        losses[own] = 0.0
    return float(losses.sum() + sum(penalty_bound(problem, point)))


def _with_better_theta(problem: Problem, point: Iterate) -> Iterate:
    """Shrinking all of theta into the loss's domain may beat the certificate's own repair.

    That shrinks task by task, which spoils a U whose columns must nearly cancel.
    """
    assert point.theta is not None
    if (scale := problem.observations.risk.dual_scale(point.theta)) == 1:
        return point
    shrunk = replace(point, theta=scale * point.theta)
    return max(point, shrunk, key=lambda iterate: lower_bound(problem, iterate).bound)


def _minimise(
    problem: Problem,
    models: list[tuple[Model, Array]],
    start: Iterate | None,
    gap: float,
    plan: Plan,
) -> Iterate:
    """The answer to the models' problem, to within an absolute ``gap``."""
    rows = problem.observations
    risk, row = _joined([(*model.risk_and_rows(), own) for model, own in models])
    risk, row = rows.risk.with_model(risk, row)
    sub = problem.subproblem(rows.with_risk(risk, row))
    if start is not None and len(row) != rows.design.n_rows:
        start = replace(start, theta=None)
    size = upper_bound(sub, start or origin(sub)).scale
    limits = Limits(max(gap / size, FINEST), tuning.MODEL_ITERATIONS, clock.remaining())
    best = Run(sub, limits).minimise(plan(sub), start)
    theta = np.bincount(row, best.lower.theta, rows.design.n_rows).astype(float)
    return replace(best.primal, W=best.primal.dense_W(), theta=theta, state=best.state)


def _joined(models: list[tuple[Risk, Array, Array]]) -> tuple[Risk, Array]:
    """One risk for all the models, with the observation behind each of its rows, in order."""
    row = np.concatenate([own[local] for _, local, own in models])
    if len(models) == 1:
        return models[0][0], row
    order = np.argsort(row, kind="stable")
    places = np.split(np.argsort(order), np.cumsum([len(local) for _, local, _ in models])[:-1])
    columns = zip(*(risk.rows[:3] for risk, _, _ in models), strict=True)
    y, c, task = (np.concatenate(column)[order] for column in columns)
    parts = [(risk, place) for (risk, _, _), place in zip(models, places, strict=True)]
    return MixedRisk(Rows(y, c, task), parts), row[order]


def _line_search(models: list[tuple[Model, Array]], f: Array, step: Array, rest: float) -> float:
    """The length up to 1 at which the objective's slope along the step is small."""

    def slope(length: float) -> float:
        gain = sum(
            model.risk.theta_at((f + length * step)[own]) @ step[own] for model, own in models
        )
        return float(np.nan_to_num(rest - gain, nan=np.inf, posinf=np.inf))

    if not models:
        return 1.0
    low, high, low_slope, high_slope = 0.0, 1.0, slope(0.0), slope(1.0)
    flat = -tuning.FLAT_ENOUGH * low_slope
    if not flat > 0 or high_slope <= flat:
        return 1.0
    for _ in range(tuning.MODEL_TRIALS):
        length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.5)
        if abs(now := slope(length)) <= flat:
            return length
        if now < 0:
            low, low_slope = length, now
        else:
            high, high_slope = length, now
    return low
