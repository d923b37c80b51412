"""`solve`: from a problem to a certified solution."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_floats, require_finite, require_non_negative, require_positive
from mtlcvx.certificate import Iterate
from mtlcvx.linalg import threads
from mtlcvx.penalties.from_prox import require_prox_of_value
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution, Status
from mtlcvx.solvers import auto
from mtlcvx.solvers.driver import Limits, Run
from mtlcvx.solvers.method import Method, Stage
from mtlcvx.solvers.published import PAPER_METHODS
from mtlcvx.wording import listed

REMEDIES = {
    Status.ITERATION_LIMIT: "it reached max_iter",
    Status.TIME_LIMIT: "it reached time_limit",
    Status.STALLED: "the method could not close the gap further (standardised data, a ridge, more "
    "regularisation or solver='auto' may help)",
    Status.UNRESOLVED: "rounding errors in the largest tasks hide them (put the targets of all "
    "the tasks on one scale, or look for a stray value)",
}


def solve(
    problem: Problem,
    *,
    tol: float = 1e-6,
    solver: str | Method = "auto",
    max_iter: int = 100_000,
    time_limit: float | None = None,
    warm_start: Solution | Array | None = None,
    progress: bool = False,
    full_history: bool = False,
) -> Solution:
    """Minimise a problem's objective, until a duality gap proves that the answer is accurate.

    Parameters
    ----------
    problem : Problem
        The problem to solve.
    tol : float
        The largest gap to accept, relative to ``Solution.scale``. The gap must also be below
        ``sqrt(tol)`` times each of ``Solution.task_scales``, so that small tasks are solved too.
    solver : str or callable
        "auto" chooses a method from the problem's shape. Otherwise give "interior_point",
        "sparse_interior_point", "dual_descent", "splitting", "active_set", "block_newton",
        "conjugate_gradients" or "conic"; the papers' "bmrm", "gradient_projection" or
        "single_shot"; or a method such as ``mtlcvx.papers.BMRM(...)``.
    max_iter : int
        The most iterations. A solve that reaches a limit warns, and returns its best point with
        valid bounds.
    time_limit : float, optional
        The most seconds, not counting the first compilation. A step that would run far past the
        limit is not begun.
    warm_start : Solution or array of shape (n_features, n_tasks), optional
        Where to start, such as the solution of a similar problem. The interior-point methods use
        only its bounds.
    progress : bool
        Whether to show the gap, or the method's estimate of it, on standard error while solving.
    full_history : bool
        Whether to compute both bounds at every iteration, for a plot. This is slower.

    Returns
    -------
    Solution
        The weights, with an upper and a lower bound on the optimum.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve
    >>> problem = formulations.mtrl(datasets.make_clustered().train, lambda1=0.01, lambda2=0.1)
    >>> solution = solve(problem, tol=1e-8)
    >>> print(f"{solution.objective:.4f}", solution.relative_gap <= 1e-8)
    1.3480 True
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    seconds = np.inf if time_limit is None else time_limit
    require_positive(tol=tol, max_iter=max_iter)
    require_non_negative(time_limit=0 if seconds == np.inf else seconds)
    limits = Limits(tol, max_iter, seconds, full_history)
    if problem.penalty.is_zero:
        raise ValueError(
            "The problem has no regularisation at all, so the fast solvers cannot certify it. "
            "Make a strength (such as lambda1 or lambda2) positive, or use mtlcvx_reference.solve."
        )
    for term in problem.penalty.simple_terms():
        if not term.has_conjugate:
            require_prox_of_value(term, (problem.data.n_features, problem.data.n_tasks))
    # A pooled model without an intercept for each task is a model of one task.
    alike = not problem.fit_intercept and len(problem.loss_parts) == 1
    one_task = problem.penalty.pools and (alike or problem.fit_intercept == "shared")
    solved = problem.as_one_task() if one_task else problem
    start = _start(problem, solved, warm_start)
    blas = nullcontext() if auto.gains_from_threads(solved) else threads.taken_from_blas()
    with blas, _progress_bar(progress) as report:
        known = warm_start.objective if isinstance(warm_start, Solution) else None
        solution = Run(solved, limits, report)(_stages(solved, solver), start, known)
    if one_task:
        n_tasks = problem.data.n_tasks
        W, intercept = solution.W.repeat(n_tasks, axis=1), solution.intercept.repeat(n_tasks)
        solution = replace(solution, W=W, intercept=intercept, tasks=problem.data.tasks)
    if not solution.converged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(_shortfall(solved, solution, tol), ConvergenceWarning, stacklevel=2)
    return solution


def _shortfall(problem: Problem, solution: Solution, tol: float) -> str:
    if not problem.summed_penalty.can_bound(problem.data.n_features, problem.data.n_tasks):
        ending = REMEDIES.get(solution.status, "its objective stopped falling")
        return (
            f"The answer is uncertified: {solution.solver} stopped because {ending}, and there is "
            f"no lower bound. To get one, write the conjugate of {problem.penalty!r}, or add a "
            "ridge."
        )
    miss = f"above tol={tol:g}"
    if solution.unresolved_tasks:
        miss = f"which is too large beside the small tasks {listed(solution.unresolved_tasks)}"
    return (
        f"{solution.solver} stopped at a relative gap of {solution.relative_gap:.1e}, {miss}, "
        f"because {REMEDIES[solution.status]}. The bounds still hold."
    )


def _stages(problem: Problem, solver: str | Method) -> Iterable[Stage]:
    if solver == "auto":
        return auto.plan(problem)
    if isinstance(solver, str) and solver in PAPER_METHODS:
        return [Stage(str(solver), PAPER_METHODS[str(solver)])]
    if callable(solver):
        return [Stage(getattr(solver, "__name__", type(solver).__name__), solver)]
    if solver not in auto.METHODS:
        names = ", ".join(map(repr, ("auto", *auto.METHODS, *PAPER_METHODS)))
        raise ValueError(f"solver must be one of {names}, got {solver!r}.")
    return auto.named(solver, problem)


def _start(problem: Problem, solved: Problem, given: Solution | Array | None) -> Iterate | None:
    if given is None:
        return None
    W = as_floats(given.W if isinstance(given, Solution) else given, "warm_start")
    shape = (problem.data.n_features, problem.data.n_tasks)
    if W.shape != shape:
        raise ValueError(f"warm_start has shape {W.shape}, but the problem needs {shape}.")
    require_finite(W, "warm_start")
    rows, W = solved.observations, W[:, : solved.data.n_tasks]
    if not isinstance(given, Solution):
        return Iterate(W, rows.origin.intercept)
    known = given.theta is not None and len(given.theta) == problem.data.n_rows
    theta = rows.own_theta(np.asarray(given.theta)) if known else None
    intercept = rows.own_intercepts(W, given.intercept[: W.shape[1]])
    return Iterate(W, intercept, theta, solved.summed_penalty.adopt(given.witness), given.state)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[int, float], Any] | None]:
    if not shown:
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc="solving") as bar:

        def report(iteration: int, gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update(iteration - bar.n)

        yield report
