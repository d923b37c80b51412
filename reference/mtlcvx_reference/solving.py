"""`solve`: a conic solver's answer, made trustworthy."""

import time
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from mtlcvx import Problem, Solution, Status, penalties
from mtlcvx.arrays import Array, require_positive
from mtlcvx_reference import backends, programs, traits
from mtlcvx_reference.coordinates import Coordinates
from mtlcvx_reference.planning import Route, plan
from mtlcvx_reference.rows import Rows
from mtlcvx_reference.scaled import Units
from mtlcvx_reference.values import Valued

# A solver leaves margins a hair short, and zero weights a hair long. These multiples mend both.
STRETCHES = (1.0, *(1 + np.logspace(-13, -7, 7)), 0.0)
PASSES = 3  # Solves of one route, each in the units of the answer before.


def solve(
    problem: Problem,
    backend: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-7,
    time_limit: float | None = None,
    max_memory: float = 4e9,
) -> Solution:
    """Solve the problem with CVXPY, trying equivalent programs until one is accurate.

    Parameters
    ----------
    problem : mtlcvx.Problem
    backend : "CLARABEL", "SCS" or "MOSEK"; by default, whichever suits the size
    form : one of `available_forms`: "primal", "blocks" or "dual"; by default, the quickest
    tol : the largest gap to accept, relative to ``Solution.scale``
    time_limit : seconds, after which the best point so far is returned with a warning
    max_memory : bytes. A program estimated to need more raises `TooLargeError` at once

    Returns
    -------
    mtlcvx.Solution, whose objective is computed anew at a feasible point. Its lower bound is
    the conic solver's own, so ``exact_bounds`` is False.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    require_positive(tol=tol, max_memory=max_memory)
    if time_limit is not None:
        require_positive(time_limit=time_limit)
    start = time.perf_counter()
    given = Rows.of(problem)
    routes, reduce = plan(problem, given, form, backend, max_memory)
    coordinates = Coordinates(given, reduce)
    deadline = start + (time_limit or np.inf)
    search = Search(coordinates.rows, penalties.Sum(problem.penalty), tol, deadline)
    search.floor = 1e-9 * (given.total_loss(np.zeros(len(given.y))) or 1.0)
    for route in routes:
        search.follow(route)
    if search.best is None:
        raise cp.SolverError(f"No conic solver returned a point: {', '.join(search.failures)}.")

    point = search.best
    W = coordinates.weights(point.valued.W)
    late = Status.TIME_LIMIT if time.perf_counter() > deadline else Status.STALLED
    solution = Solution(
        W,
        coordinates.intercepts(W, point.intercept),
        point.objective,
        search.lower_bound,
        search.scale,
        Status.CONVERGED if search.converged else late,
        f"{point.route.backend} ({point.route.form})",
        problem.data.tasks,
        problem.penalty,
        coordinates.witness(point.valued.witness),
        n_iter=search.n_iter,
        seconds=time.perf_counter() - start,
        exact_bounds=False,
    )
    vars(solution)["task_matrix"] = point.valued.task_matrix  # Not the fast solvers' formula.
    if not solution.converged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"The reference stopped ({solution.status}) at a relative gap of "
            f"{solution.relative_gap:.1e}, above tol={tol:g}. Its objective is still that of "
            "the point returned.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution


@dataclass(frozen=True)
class Point:
    valued: Valued
    intercept: Array
    loss: float
    route: Route

    @property
    def objective(self) -> float:
        return float(self.loss + self.valued.value + self.valued.cost)


class Search:
    """The best point and the bounds from all the programs solved so far."""

    def __init__(self, rows: Rows, penalty: penalties.Sum, tol: float, deadline: float) -> None:
        self.rows, self.penalty, self.tol, self.deadline = rows, penalty, tol, deadline
        self.operator = rows.operator()
        self.floor = 0.0
        self.best: Point | None = None
        self.bounds = [0.0 if traits.never_negative(penalty) else -np.inf]
        self.failures: list[str] = []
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
        if self.best is not None and self.best.valued.value > 1e-6 * self.scale:
            length = np.linalg.norm(self.best.valued.W) / np.sqrt(self.rows.n_tasks)
            if length > 0:
                return Units(float(length), self.scale)
        n_entries = max(len(self.rows.y) * self.rows.shape[0], 1)
        typical = float(np.linalg.norm(self.operator.data)) / np.sqrt(n_entries) or 1.0
        return Units(programs.target_unit(self.rows) / typical, self.scale)

    def follow(self, route: Route) -> None:
        for _ in range(PASSES):
            if self.finished:
                return
            units = self.units()
            self.attempt(self.rows, route, units)
            if np.abs(np.log(np.divide(self.units(), units))).max() < np.log(2):
                return

    def attempt(self, rows: Rows, route: Route, units: Units) -> None:
        program = programs.build(rows, self.penalty, route.form, units)
        seconds = max(self.deadline - time.perf_counter(), 1e-3)
        outcome = backends.run(program.conic, route.backend, self.tol / 100, seconds)
        self.n_iter += outcome.n_iter
        if outcome.status not in cp.settings.SOLUTION_PRESENT:
            self.failures.append(f"{route.backend} ({route.form}) says {outcome.status}")
            return
        self.bounds.append(outcome.bound * units.objective)
        W, b = program.read()
        if not (np.isfinite(W).all() and np.isfinite(b).all()):
            return
        for stretch in STRETCHES:
            valued, intercept = program.settle(stretch * W), (stretch or 1.0) * b
            f = self.operator @ valued.W.ravel("F") + intercept[self.rows.intercept_index]
            point = Point(valued, intercept, self.rows.total_loss(f), route)
            if self.best is None or point.objective < self.best.objective:
                self.best = point
