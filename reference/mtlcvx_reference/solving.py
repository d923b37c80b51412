"""`solve`: a conic solver's answer, made trustworthy."""

import time
import warnings

import cvxpy as cp
import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import require_positive
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution, Status
from mtlcvx_reference.coordinates import Coordinates
from mtlcvx_reference.planning import plan
from mtlcvx_reference.rows import Rows
from mtlcvx_reference.search import Search

IMPOSSIBLE = {
    cp.INFEASIBLE: "has constraints that no point satisfies",
    cp.UNBOUNDED: "can fall without limit, so the problem has no minimum",
}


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
    floor = 1e-9 * (given.total_loss(np.zeros(len(given.y))) or 1.0)
    search = Search(coordinates.rows, penalties.Sum(problem.penalty), tol, floor, deadline)
    for route in routes:
        search.follow(route)
    if search.best is None:
        for status, meaning in IMPOSSIBLE.items():
            if status in search.failures.values():
                raise ValueError(f"{problem.penalty!r} {meaning}.")
        raise cp.SolverError(f"No conic solver returned a point: {search.failures}.")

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
        variables={},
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
