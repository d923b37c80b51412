"""Regularisation paths: a sequence of problems, each started from the previous answer."""

from collections.abc import Iterable, Iterator
from typing import Any

from mtlcvx.documenting import options_of
from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.solvers.solve import solve


@options_of(solve)
def path(problem: Problem, penalties: Iterable[Penalty], **options: Any) -> list[Solution]:
    """Solve a problem under each of several penalties, starting each solve from the last answer.

    Parameters
    ----------
    problem : Problem
        The data, the loss and the row weights. Its own penalty is not used.
    penalties : iterable of Penalty
        The penalties. Put the strongest first.
    warm_start : Solution or array of shape (n_features, n_tasks), optional
        Where to start the first solve.

    Returns
    -------
    list of Solution
        One per penalty, each with its own duality gap.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import alpha_max, datasets, formulations, path, penalties
    >>> problem = formulations.l21(datasets.make_clustered(regression=True).train, alpha=1.0)
    >>> alphas = alpha_max(problem) * np.array([1.1, 0.6, 0.1])
    >>> solutions = path(problem, [penalties.L21(alpha) for alpha in alphas])
    >>> print(*(solution.W.any(axis=1).sum() for solution in solutions))  # Features kept.
    0 7 10
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    problem.observations  # noqa: B018  Built once here, and shared by every point.
    return list(solve_in_turn(map(problem.with_penalty, penalties), **options))


@options_of(solve)
def solve_in_turn(problems: Iterable[Problem], **options: Any) -> Iterator[Solution]:
    """Solve problems on the same data one at a time, starting each from the last answer.

    Unlike in `mtlcvx.path`, the row weights may change too, and the solutions need not all be kept.

    Parameters
    ----------
    problems : iterable of Problem
        The problems, whose weights W must have the same shape.
    warm_start : Solution or array of shape (n_features, n_tasks), optional
        Where to start the first solve.

    Yields
    ------
    Solution
        The solution of each problem.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, model_selection
    >>> data = datasets.make_clustered(n_tasks=4).train
    >>> problems = (formulations.asap(data, C, kappa=0.0) for C in (0.01, 0.1))
    >>> [f"{solution.objective:.2f}" for solution in model_selection.solve_in_turn(problems)]
    ['0.68', '3.36']
    """
    solution = options.pop("warm_start", None)
    for problem in problems:
        solution = solve(problem, warm_start=solution, **options)
        yield solution
