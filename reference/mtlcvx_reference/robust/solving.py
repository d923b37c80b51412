"""`solve`: a conic solver's answer, made trustworthy."""

import time
import warnings

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array, require_positive
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution, Status, by_name
from mtlcvx_reference.robust.composite_terms import read
from mtlcvx_reference.robust.coordinates import Coordinates
from mtlcvx_reference.robust.loss_values import LossValues
from mtlcvx_reference.robust.planning import plan
from mtlcvx_reference.robust.search import Search
from mtlcvx_reference.rows import Rows
from mtlcvx_reference.without_rows import completed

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
    """Solve a problem with CVXPY, trying equivalent programs until one is accurate.

    Parameters
    ----------
    problem : mtlcvx.Problem
        The problem to solve.
    backend : "CLARABEL", "SCS" or "MOSEK", optional
        The conic solver. By default, whichever suits the size.
    form : "primal", "blocks" or "dual", optional
        The program to use, from `available_forms`. By default, the quickest.
    tol : float
        The largest gap to accept, relative to ``Solution.scale``. The gap must also be below
        ``max(sqrt(tol), 1e-3)`` times the loss of each task's best constant prediction.
    time_limit : float, optional
        The seconds after which the best point so far is returned, with a warning.
    max_memory : float
        The most bytes. A program that is estimated to need more raises `TooLargeError` at once.

    Returns
    -------
    mtlcvx.Solution
        Its objective is recomputed at a feasible point. Its lower bound is the conic solver's own,
        so ``exact_bounds`` is False. ``theta`` holds the dual variables behind that bound, which
        meet their constraints only to the solver's accuracy.

    Examples
    --------
    >>> import mtlcvx
    >>> import mtlcvx_reference
    >>> from mtlcvx import datasets, formulations
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> problem = formulations.l21(data, alpha=0.1)
    >>> exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem)
    >>> print(f"{exact.objective:.4f} {fast.objective:.4f}")
    0.3377 0.3377
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    require_positive(tol=tol, max_memory=max_memory)
    if time_limit is not None:
        require_positive(time_limit=time_limit)
    start = time.perf_counter()
    given = Rows.of(problem)
    penalty = read(problem.penalty, given.shape)
    routes, reduce = plan(given, penalty, form, backend, max_memory)
    loss = LossValues(given)
    coordinates = Coordinates(loss, reduce)
    if reduce:
        penalty = read(problem.penalty, coordinates.rows.shape)
    deadline = start + (time_limit or np.inf)
    search = Search(coordinates.rows, penalty, loss.best_constants[1], tol, deadline)
    for route in routes:
        search.follow(route)
    if search.best is None:
        for status, meaning in IMPOSSIBLE.items():
            if status in search.statuses.values():
                raise ValueError(f"{problem.penalty!r} {meaning}.")
        when = " within time_limit" if time.perf_counter() > deadline else ""
        raise cp.SolverError(f"No conic solver found a feasible point{when}: {search.statuses}.")

    point = search.best
    W = coordinates.weights(point.valued.W)
    b = coordinates.intercepts(W, point.intercept)
    b, unreached = completed(given, coordinates.lone.task, problem.penalty, W, b)
    late = Status.TIME_LIMIT if time.perf_counter() > deadline else Status.STALLED
    solution = Solution(
        W,
        b,
        point.objective,
        search.bound.value,
        search.scale,
        Status.CONVERGED if search.converged else late,
        f"{point.route.backend} ({point.route.form})",
        problem.data.tasks,
        problem.penalty,
        coordinates.witness(point.valued.witness),
        theta=None
        if search.bound.theta is None
        else _in_order(problem, coordinates, search.bound.theta),
        n_iter=search.n_iter,
        seconds=time.perf_counter() - start,
        exact_bounds=False,
        unreached_tasks=problem.data.tasks[unreached],
        variables=by_name(list(point.valued.variables)),
    )
    vars(solution)["task_matrix"] = point.valued.task_matrix  # Not the fast solvers' formula.
    if not solution.converged:
        from sklearn.exceptions import ConvergenceWarning

        unresolved = solution.tasks[solution.gap > search.task_goals]
        warnings.warn(_shortfall(solution, tol, unresolved), ConvergenceWarning, stacklevel=2)
    return solution


def _in_order(problem: Problem, coordinates: Coordinates, own: Array) -> Array:
    """Theta for every observation as given. It is zero for those that were left out."""
    theta = np.zeros(len(problem.weights))
    theta[np.flatnonzero(problem.weights)[coordinates.kept]] = own[~coordinates.rows.is_prior]
    return theta


def _shortfall(solution: Solution, tol: float, unresolved: Array) -> str:
    message = (
        f"The reference stopped ({solution.status}) at a relative gap of "
        f"{solution.relative_gap:.1e}"
    )
    if solution.relative_gap > tol:
        message += f", above tol={tol:g}"
    if len(unresolved):
        names = ", ".join(map(str, unresolved[:10]))
        more = f" and {len(unresolved) - 10} more" if len(unresolved) > 10 else ""
        message += f". That gap leaves these tasks unresolved: {names}{more}"
        if solution.relative_gap <= tol:
            message += ". Their losses are tiny beside the others', so put the tasks on one scale"
    return f"{message}. The objective is still that of the point returned."
