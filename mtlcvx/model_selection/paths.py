"""Regularisation paths: a row of problems, each started from the answer before."""

from collections.abc import Iterable, Iterator
from typing import Any

from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.solvers.solve import solve


def path(problem: Problem, penalties: Iterable[Penalty], **options: Any) -> list[Solution]:
    """Solve the problem under each of the penalties in turn. Put the strongest first.

    The options are those of `mtlcvx.solve`, and every point has its own certificate.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    problem.observations  # noqa: B018  Built once here, and shared by every point.
    return list(solve_in_turn(map(problem.with_penalty, penalties), **options))


def solve_in_turn(problems: Iterable[Problem], **options: Any) -> Iterator[Solution]:
    """Solve problems on the same data one at a time, for a path in C or one too large to keep."""
    solution = options.pop("warm_start", None)
    for problem in problems:
        solution = solve(problem, warm_start=solution, **options)
        yield solution
