"""Any loss, through weighted least squares (Lee, Sun and Saunders, 2014).

Each step replaces the loss by a quadratic model at the current predictions f, solves that problem
with the penalty as it is, and searches along the line from f to its answer. The loss is first
smoothed, as in the method of multipliers (Rockafellar, 1976), so it may have corners:

    theta(f) = argmin L*(-theta) + f . theta + smoothing / 2 * sum((theta - anchor)^2 / c)

is minus the smoothed loss's gradient. Moving ``anchor`` to theta(f) removes the smoothing's bias.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.certificate import Best, Iterate, origin, upper_bound
from mtlcvx.certificate.bounds import predictions
from mtlcvx.losses import LOSSES
from mtlcvx.losses.risk import Rows
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.driver import Limits, Run
from mtlcvx.solvers.method import Stage

Plan = Callable[[Problem, Iterate | None], list[Stage]]


def proximal_newton(problem: Problem, start: Iterate | None, plan: Plan) -> Iterator[Iterate]:
    """``plan`` chooses the methods that solve the models."""
    rows, best = problem.observations, Best(problem)
    best.offer(origin(problem))
    if start is not None:
        best.offer(start)
    point = best.start()
    f = predictions(problem, point or origin(problem))
    penalty = best.upper.objective - rows.risk.total(f)
    loss = SmoothedLoss(rows, rows.risk.theta_at(f))
    moved = np.full(len(f), np.sqrt(rows.origin.prediction_squares / rows.c.sum()))

    while True:
        theta = loss.theta(f)
        weights = loss.curvatures(f, theta, moved)
        model = Rows(f + theta / weights, weights, rows.design.task)
        gap = min(best.doubt, rows.origin.loss_scale)
        point = _minimise(problem, model, point, tuning.MODEL_ACCURACY * gap, plan)
        best.offer(point)
        yield point

        step = predictions(problem, point) - f
        change = upper_bound(problem, point).objective - rows.risk.total(f + step) - penalty
        length = loss.line_search(f, step, change) if np.isfinite(penalty) else 1.0
        gain = length * (theta @ step - change)
        f, moved = f + length * step, np.abs(step) * max(length, tuning.LEAST_WINDOW)
        penalty = penalty + length * change if np.isfinite(penalty) else _penalty(problem, point)
        loss.update(f, gain)


def _penalty(problem: Problem, point: Iterate) -> float:
    f = predictions(problem, point)
    return upper_bound(problem, point).objective - problem.observations.risk.total(f)


def _minimise(
    problem: Problem, model: Rows, start: Iterate | None, gap: float, plan: Plan
) -> Iterate:
    """The least squares problem, solved to within an absolute ``gap``."""
    sub = problem.subproblem(problem.observations.with_loss(LOSSES["squared"], model))
    size = sub.observations.origin.loss if start is None else upper_bound(sub, start).scale
    run = Run(sub, Limits(max(gap / size, 1e-14), tuning.MODEL_ITERATIONS, clock.remaining()))
    best = run.minimise(plan(sub, start), start)
    return replace(best.primal, theta=best.lower.theta, state=best.state)


class SmoothedLoss:
    def __init__(self, rows: Observations, anchor: Array) -> None:
        self.risk, self.design, self.anchor = rows.risk, rows.design, anchor
        self.typical = rows.c * rows.origin.curvatures[rows.design.task]
        self.level = tuning.FIRST_SMOOTHING
        self.rng = np.random.default_rng(0)

    def theta(self, f: Array) -> Array:
        return self.risk.dual_step(self.anchor, f, self.level * self.risk.c / self.typical)

    def curvatures(self, f: Array, theta: Array, window: Array) -> Array:
        """Second derivatives, averaged over as far as the predictions are likely to move."""
        design, c = self.design, self.risk.c
        spread = np.sqrt(design.task_sums(c * window**2) / np.maximum(design.task_sums(c), 1e-300))
        least = 1e-7 * np.abs(f).max() or 1e-7
        window = np.maximum(np.maximum(window, spread[design.task]), least)
        if self.risk.by_row:
            weights = (self.theta(f - window) - self.theta(f + window)) / (2 * window)
        else:  # The rows are coupled, so a task's curvature is measured in a random direction.
            probe = window * self.rng.choice([-1.0, 1.0], len(f))
            response = design.task_sums((theta - self.theta(f + probe)) * probe)
            weights = c * (response / design.task_sums(c * probe**2))[design.task]
        return np.maximum(np.nan_to_num(weights), tuning.LEAST_WEIGHT * self.typical)

    def line_search(self, f: Array, step: Array, penalty_change: float) -> float:
        """Where the slope vanishes, up to 1. A convex penalty changes at most in proportion."""

        def slope(length: float) -> float:
            return np.nan_to_num(penalty_change - self.theta(f + length * step) @ step, nan=np.inf)

        low, high, first = 0.0, 1.0, slope(0.0)
        low_slope, high_slope = first, slope(1.0)
        if not first < 0 or high_slope <= -tuning.FLAT_ENOUGH * first:
            return 1.0
        for _ in range(20):
            share = np.clip(low_slope / (low_slope - high_slope), 0.1, 0.9)
            length = low + share * (high - low)
            if abs(now := slope(length)) <= -tuning.FLAT_ENOUGH * first:
                return length
            if now < 0:
                low, low_slope = length, now
            else:
                high, high_slope = length, now
        return low

    def update(self, f: Array, gain: float) -> None:
        """Move the anchor once a Newton step gains little beside the smoothing's bias."""
        theta = self.theta(f)
        bias = self.level * np.sum((theta - self.anchor) ** 2 / self.typical)
        if gain <= tuning.ANCHOR_GAIN * bias:
            self.anchor = theta
            self.level = max(self.level / tuning.SMOOTHING_DECAY, tuning.LEAST_SMOOTHING)
