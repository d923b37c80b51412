"""Run a solver over the battery."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mtlcvx.arrays import require_positive
from mtlcvx.checking.answer import read_answer
from mtlcvx.checking.feasibility import Infeasible
from mtlcvx.checking.residuals import residuals_of
from mtlcvx.checking.slips import find_slips
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.testing.cases import Case, battery
from mtlcvx.wording import interval

REFERENCE_ERROR = 3e-7  # Relative. Nothing finer can be held against a solver.


def assert_solves(
    solver: Callable[[Problem], Any],
    cases: Case | Iterable[Case] | None = None,
    *,
    tol: float = 1e-5,
) -> None:
    """Test a solver against the CVXPY reference.

    Parameters
    ----------
    solver : callable
        Takes a `mtlcvx.Problem`. Returns W, the tuple ``(W, intercept)``, or a `mtlcvx.Solution`,
        whose objective and lower bound are then checked too.
    cases : Case or iterable of Case, optional
        The problems. By default they are ``battery()``: MTRL and ASAP-MT with the hinge loss.
    tol : float
        The largest excess over the optimum to accept, relative to ``Solution.scale``.

    Raises
    ------
    AssertionError
        It lists every case that the solver gets wrong, and how.

    Examples
    --------
    >>> from mtlcvx import solve, testing
    >>> cases = testing.battery("l21", "squared", "tall")
    >>> testing.assert_solves(solve, cases)
    >>> testing.assert_solves(lambda problem: -solve(problem).W, cases)
    Traceback (most recent call last):
    AssertionError: The solver failed 1 of 1 cases at tol=1e-05:
      l21-squared-tall: ...
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    require_positive(tol=tol)
    cases = battery() if cases is None else [cases] if isinstance(cases, Case) else list(cases)
    if not cases:
        raise ValueError("cases is empty, so nothing would be tested.")
    failures = []
    for case in cases:
        faults = list(_faults(solver, case, tol))
        failures += [f"  {case.name}: {' '.join(faults)}"] if faults else []
    if failures:
        headline = f"The solver failed {len(failures)} of {len(cases)} cases at tol={tol:g}:"
        raise AssertionError("\n".join([headline, *failures]))


def _faults(solver: Callable[[Problem], Any], case: Case, tol: float) -> Iterator[str]:
    lent = case.problem
    try:
        result = solver(lent)
    except Exception as error:
        error.add_note(f"The solver raised this on the case {case.name}.")
        raise
    if not _same_numbers(lent, case.problem):
        yield "It changed the problem's data."
    yield from faults_of(result, case, tol)


def faults_of(result: Any, case: Case, tol: float) -> Iterator[str]:
    """What is wrong with a solver's result, in sentences."""
    problem, optimum = case.problem, case.optimum
    W, intercept = result if isinstance(result, tuple) else (result, None)
    judge = Judge(problem, optimum, np.inf)
    try:
        answer = read_answer(problem, W, intercept, None, None)
        trial = Trial(judge, answer)
    except (ValueError, Infeasible) as error:
        yield str(error)
        return
    if answer.transposed:
        yield "W is transposed: it must have a column for each task."

    slack = REFERENCE_ERROR * optimum.scale + optimum.gap
    if not trial.settle(judge.allowed(tol) + slack, precise=True):
        yield f"It is {interval(np.divide(trial.excess, optimum.scale), '.3g')} above the optimum."
        slips = find_slips(judge, answer, trial, max(tol, REFERENCE_ERROR), {})
        yield from (slip.message for slip in slips)
        if not slips:
            yield str(residuals_of(problem, trial.W, trial.intercept, optimum))
    if isinstance(result, Solution):
        least = max(trial.objective - trial.width, optimum.lower_bound)
        if not result.objective >= least - slack:
            yield f"It reports the objective {result.objective:.9g} for a point at {least:.9g}."
        if not result.lower_bound <= optimum.objective + slack:
            bound = result.lower_bound
            yield f"Its lower bound {bound:.9g} is above the optimum {optimum.objective:.9g}."


def _same_numbers(first: Problem, second: Problem) -> bool:
    each = [(p.data.X, p.data.y, p.data.task_index, p.targets, p.weights) for p in (first, second)]
    return all(a.shape == b.shape and not (a != b).sum() for a, b in zip(*each, strict=True))
