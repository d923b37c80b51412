"""Solving equivalent conic programs until a feasible point meets a bound."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx_reference.robust import backends, newton, programs
from mtlcvx_reference.robust.composite_terms import SumTerm
from mtlcvx_reference.robust.loss_values import LossValues
from mtlcvx_reference.robust.planning import Route
from mtlcvx_reference.robust.units import Units
from mtlcvx_reference.robust.values import Valued
from mtlcvx_reference.rows import Rows

# A solver leaves margins a hair short, and zero weights a hair long. These multiples fix both.
STRETCHES = (1.0, *(1 + np.logspace(-13, -7, 7)), 0.0)
PASSES = 3  # Solves of one route, each in the units of the answer before.
NEWTON_STEPS = 40
FAR_LARGER = 1e3
LEAST_SCALE = 1e-9  # Of the loss under each task's best constant.
FINEST_RESOLUTION = 1e-3  # Of one task's: what the fast solvers ask at their default tolerance.


@dataclass(frozen=True)
class Point:
    valued: Valued
    intercept: Array
    predictions: Array
    loss: float
    route: Route

    @property
    def penalty(self) -> float:
        return float(self.valued.value + self.valued.cost)

    @property
    def objective(self) -> float:
        return self.loss + self.penalty


class Bound(NamedTuple):
    value: float
    theta: Array | None = None


class Search:
    """The best point and the bounds from all the programs solved so far."""

    def __init__(
        self, rows: Rows, penalty: SumTerm, constant_losses: Array, tol: float, deadline: float
    ) -> None:
        self.rows, self.penalty, self.tol, self.deadline = rows, penalty, tol, deadline
        self.operator, self.loss = rows.operator(), LossValues(rows)
        self.at_zero = abs(self.loss.at_zero) if np.isfinite(self.loss.at_zero) else 1.0
        self.floor = LEAST_SCALE * (constant_losses.sum() or self.at_zero or 1.0)
        # The largest gap that leaves each task resolved, however small it is beside the others.
        resolution = max(np.sqrt(tol), FINEST_RESOLUTION) * constant_losses
        self.task_goals = np.where(resolution > 0, resolution, np.inf)
        self.best: Point | None = None
        self.bounds = [Bound(-np.inf)]
        if penalty.never_negative and self.loss.never_negative:
            self.bounds.append(Bound(0.0, np.zeros(len(rows.y))))
        self.statuses: dict[str, str] = {}
        self.n_iter = 0

    @property
    def scale(self) -> float:
        if self.best is None:
            return max(self.at_zero, self.floor)
        return max(abs(self.best.loss + self.best.valued.value), self.floor)

    @property
    def goal(self) -> float:
        """The largest gap to accept."""
        return min(self.tol * self.scale, self.task_goals.min())

    @property
    def bound(self) -> Bound:
        """The best bound that the best point does not refute."""
        objective = np.inf if self.best is None else self.best.objective
        standing = (each for each in self.bounds if each.value <= objective + self.goal / 10)
        value, theta = max(standing, key=lambda each: each.value)
        return Bound(min(value, objective), theta)

    @property
    def converged(self) -> bool:
        gap = np.inf if self.best is None else self.best.objective - self.bound.value
        return gap <= self.goal

    @property
    def finished(self) -> bool:
        return self.converged or (self.best is not None and time.perf_counter() > self.deadline)

    def units(self) -> Units:
        """Units in which the objective, and the length of a task's weights, are about 1."""
        size = max(self.scale, 1e-5 * abs(self.best.valued.cost) if self.best else 0.0)
        if self.best is not None and self.best.valued.value > 1e-6 * size:
            length = np.linalg.norm(self.best.valued.W) / np.sqrt(self.rows.n_tasks)
            if length > 0:
                return Units(float(length), size)
        typical = _typical_entry(self.operator, self.rows.shape[0])
        return Units(programs.target_units(self.rows).max(initial=0.0) / typical or 1.0, size)

    def follow(self, route: Route) -> None:
        """Solve one route until its units settle; then, for the logistic loss, by Newton steps."""
        for _ in range(PASSES):
            if self.finished:
                return
            units = self.units()
            self.attempt(route, units, self.rows)
            if np.abs(np.log(np.divide(self.units(), units))).max() < np.log(2):
                break
        if newton.applies(self.rows):
            self.take_newton_steps(route)

    def take_newton_steps(self, route: Route) -> None:
        f, penalty = np.zeros(len(self.rows.y)), np.inf
        if self.best is not None:
            f, penalty = self.best.predictions, self.best.penalty
        for _ in range(NEWTON_STEPS):
            if self.finished:
                return
            point = self.attempt(route, self.units(), newton.quadratic_model(self.rows, f))
            if point is None:
                return
            step = newton.step_length(self.loss, f, point.predictions, point.penalty - penalty)
            if step == 0:
                return
            f = f + step * (point.predictions - f)
            penalty = point.penalty if step == 1 else penalty + step * (point.penalty - penalty)

    def attempt(self, route: Route, units: Units, model: Rows) -> Point | None:
        """Solve one program, whose loss is that of ``model``, and keep what it improves."""
        program = programs.build(model, self.penalty, route.form, units)
        accuracy = self.goal / self.scale / 100
        outcome = backends.run(program.conic, route.backend, accuracy, self.deadline)
        self.n_iter += outcome.n_iter
        self.statuses[f"{route.backend} ({route.form})"] = outcome.status
        if outcome.status not in cp.settings.SOLUTION_PRESENT:
            return None
        W, b, theta = program.read()
        if not (np.isfinite(W).all() and np.isfinite(b).all()):
            return None
        bound = outcome.bound * units.objective
        if model is not self.rows:
            bound += newton.bound_shift(self.rows, model, self.predict(W, b))
        self.bounds.append(Bound(bound, theta))
        points = []
        for stretch in STRETCHES:
            with np.errstate(all="ignore"):
                valued, intercept = program.settle(stretch * W), (stretch or 1.0) * b
            if valued.from_solver:
                doubt = outcome.infeasibility * units.objective
                valued = valued._replace(value=valued.value + doubt)
            f = self.predict(valued.W, intercept)
            point = Point(valued, intercept, f, self.loss.total(f), route)
            if not np.isfinite(point.objective):
                continue
            tie = 1e-3 * self.goal * (stretch == 0)  # A tie goes to the exact zero.
            if self.best is None or point.objective < self.best.objective + tie:
                self.best = point
            points.append(point)
        return points[0] if points else None

    def predict(self, W: Array, intercept: Array) -> Array:
        rows = self.rows
        f = self.operator @ W.ravel("F") + intercept[rows.intercept_index]
        if rows.shrunk and rows.is_prior.any():  # Their shared intercept, at its best value.
            f[rows.is_prior] += np.mean((rows.y - f)[rows.is_prior])
        return f


def _typical_entry(operator: sparse.csr_array, n_features: int) -> float:
    """The size of an entry of X, apart from features far larger than both 1 and all the rest.

    In a timestamp's units the other weights would be huge, and a solver would stop short of them.
    """
    squares = np.bincount(operator.indices % n_features, operator.data**2, n_features)
    sizes = np.sort(np.sqrt(squares / max(operator.shape[0], 1)))
    jumps = np.flatnonzero(
        (sizes[1:] > FAR_LARGER * np.maximum(sizes[:-1], 1.0)) & (sizes[:-1] > 0)
    )
    usual = sizes[: jumps[0] + 1] if len(jumps) else sizes
    return float(np.sqrt(np.mean(usual**2))) or 1.0
