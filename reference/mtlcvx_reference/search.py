"""Solving equivalent conic programs until a feasible point meets a bound."""

import time
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx_reference import backends, newton, programs, traits
from mtlcvx_reference.planning import Route
from mtlcvx_reference.rows import Rows
from mtlcvx_reference.scaled import Units
from mtlcvx_reference.values import Valued

# A solver leaves margins a hair short, and zero weights a hair long. These multiples mend both.
STRETCHES = (1.0, *(1 + np.logspace(-13, -7, 7)), 0.0)
PASSES = 3  # Solves of one route, each in the units of the answer before.
NEWTON_STEPS = 40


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


class Search:
    """The best point and the bounds from all the programs solved so far."""

    def __init__(
        self, rows: Rows, penalty: penalties.Sum, tol: float, floor: float, deadline: float
    ) -> None:
        self.rows, self.penalty, self.tol, self.deadline = rows, penalty, tol, deadline
        self.operator = rows.operator()
        self.floor = floor  # The least scale.
        self.best: Point | None = None
        self.bounds = [0.0 if traits.never_negative(penalty) else -np.inf]
        self.failures: dict[str, str] = {}
        self.n_iter = 0

    @property
    def scale(self) -> float:
        if self.best is None:
            return max(self.rows.total_loss(np.zeros(len(self.rows.y))), self.floor)
        return max(abs(self.best.loss + self.best.valued.value), self.floor)

    @property
    def lower_bound(self) -> float:
        """The best bound that the best point does not refute."""
        objective = np.inf if self.best is None else self.best.objective
        ceiling = objective + self.tol * self.scale / 10
        return min(max(bound for bound in self.bounds if bound <= ceiling), objective)

    @property
    def converged(self) -> bool:
        gap = np.inf if self.best is None else self.best.objective - self.lower_bound
        return gap <= self.tol * self.scale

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
        n_entries = max(len(self.rows.y) * self.rows.shape[0], 1)
        typical = float(np.linalg.norm(self.operator.data)) / np.sqrt(n_entries) or 1.0
        return Units(programs.target_unit(self.rows) / typical, size)

    def follow(self, route: Route) -> None:
        """Solve one route until its units settle; then, for the logistic loss, by Newton steps."""
        for _ in range(PASSES):
            if self.finished:
                return
            units = self.units()
            self.attempt(route, units, self.rows)
            if np.abs(np.log(np.divide(self.units(), units))).max() < np.log(2):
                break
        if self.rows.loss == "logistic":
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
            step = newton.step_length(self.rows, f, point.predictions, point.penalty - penalty)
            if step == 0:
                return
            f = f + step * (point.predictions - f)
            penalty = point.penalty if step == 1 else penalty + step * (point.penalty - penalty)

    def attempt(self, route: Route, units: Units, model: Rows) -> Point | None:
        """Solve one program, whose loss is that of ``model``, and keep what it improves."""
        program = programs.build(model, self.penalty, route.form, units)
        seconds = max(self.deadline - time.perf_counter(), 1e-3)
        outcome = backends.run(program.conic, route.backend, self.tol / 100, seconds)
        self.n_iter += outcome.n_iter
        if outcome.status not in cp.settings.SOLUTION_PRESENT:
            self.failures[f"{route.backend} ({route.form})"] = outcome.status
            return None
        W, b = program.read()
        if not (np.isfinite(W).all() and np.isfinite(b).all()):
            return None
        bound = outcome.bound * units.objective
        if model is not self.rows:
            bound += newton.bound_shift(self.rows, model, self.predict(W, b))
        self.bounds.append(bound)
        points = []
        for stretch in STRETCHES:
            valued, intercept = program.settle(stretch * W), (stretch or 1.0) * b
            f = self.predict(valued.W, intercept)
            point = Point(valued, intercept, f, self.rows.total_loss(f), route)
            tie = 1e-3 * self.tol * self.scale * (stretch == 0)  # A tie goes to the exact zero.
            if self.best is None or point.objective < self.best.objective + tie:
                self.best = point
            points.append(point)
        return points[0]

    def predict(self, W: Array, intercept: Array) -> Array:
        return self.operator @ W.ravel("F") + intercept[self.rows.intercept_index]
