"""`certify`: from anybody's weights to a verdict."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from mtlcvx.arrays import require_non_negative, require_positive
from mtlcvx.checking.answer import Answer, read_answer
from mtlcvx.checking.feasibility import Infeasible
from mtlcvx.checking.intercepts import best_intercepts
from mtlcvx.checking.report import Report, Slip, Verdict
from mtlcvx.checking.residuals import residuals_of
from mtlcvx.checking.slips import find_slips
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.problem import Problem


def certify(
    problem: Problem,
    W: Any,
    intercept: Any = None,
    *,
    task_matrix: Any = None,
    parts: Any = None,
    tol: float = 1e-6,
    diagnose: bool = True,
    alternatives: Mapping[str, Problem] | None = None,
    time_limit: float | None = None,
) -> Report:
    """Prove how far an answer lies above a problem's optimum, and look for the mistake.

    Parameters
    ----------
    problem : Problem
        The problem that the answer is meant to solve.
    W : array, sparse matrix, data frame or Solution
        The answer's weights, with one row per feature and one column per task. A data frame's
        labels are matched to the features and the tasks. Otherwise the columns follow
        ``problem.data.tasks``.
    intercept : float or array of shape (n_tasks,), optional
        The answer's intercepts, or one number if they are shared. By default, the best ones for W.
    task_matrix : array of shape (n_tasks, n_tasks), optional
        The answer's Omega, E, M or learned kernel. By default, the best one for W.
    parts : pair of arrays, optional
        P and Q, in a model with W = P + Q. By default, the best ones for W.
    tol : float
        The largest relative excess over the optimum that counts as optimal, as in `solve`.
    diagnose : bool
        Whether to look for a mistake that explains an answer that is not optimal.
    alternatives : dict of Problem, optional
        Problems that you suspect were solved instead, by name. They are tried first.
    time_limit : float, optional
        The seconds after which the report gives the bounds proved so far.

    Returns
    -------
    mtlcvx.checking.Report
        The verdict, the bounds, and any mistakes that were found. Print it to read them.

    Examples
    --------
    >>> from mtlcvx import certify, datasets, formulations, solve
    >>> data = datasets.make_clustered(n_tasks=4, regression=True).train
    >>> theirs = solve(formulations.l1(data, 0.1)).W
    >>> report = certify(formulations.l21(data, 0.1), theirs)
    >>> print(report.verdict, report.slips[0].kind)
    suboptimal other_penalty
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {type(problem).__name__}.")
    seconds = np.inf if time_limit is None else time_limit
    require_positive(tol=tol)
    require_non_negative(time_limit=0 if seconds == np.inf else seconds)
    alternatives = _checked(alternatives or {}, problem)
    answer = read_answer(problem, W, intercept, task_matrix, parts)
    judge = Judge.of(problem, tol / 4, time.perf_counter() + seconds)

    trial, violation = _admitted(judge, answer)
    if trial is None:
        verdict, objective, excess = Verdict.INFEASIBLE, np.inf, (np.inf, np.inf)
        b = answer.intercept
        b = best_intercepts(problem, answer.W) if b is None else b
    else:
        verdict = _decide(trial, tol)
        judge, objective, excess, b = trial.judge, trial.objective, trial.excess, trial.intercept

    optimum = judge.optimum
    slips = []
    if answer.transposed:
        message = "W is transposed: it has a row for each task. Its transpose was checked."
        slips.append(Slip("transposed", message))
    if diagnose and verdict in (Verdict.SUBOPTIMAL, Verdict.INFEASIBLE):
        judged = answer.weights_alone() if violation else answer
        slips += find_slips(judge, judged, trial, tol, alternatives)
    W = answer.W if trial is None else trial.W
    report = Report(
        verdict=Verdict.INFEASIBLE if violation else verdict,
        objective=objective,
        lower_bound=min(optimum.lower_bound, objective),  # They may cross by rounding.
        excess=excess,
        tol=tol,
        slips=tuple(slips),
        violation=violation,
        task_losses=problem.task_losses(answer.W, b),
        optimal_task_losses=problem.task_losses(optimum.W, optimum.intercept),
        intercept=b,
        optimum=optimum,
        _measure=partial(residuals_of, problem, W.copy(), b, optimum),
    )
    if not problem.exact:  # Found now, since a cp.Parameter may change later.
        vars(report)["residuals"] = report._measure()
    return report


def _checked(alternatives: Mapping[str, Problem], problem: Problem) -> Mapping[str, Problem]:
    if not isinstance(alternatives, Mapping):
        raise TypeError("alternatives must be a dictionary of problems by name.")
    for name, other in alternatives.items():
        if not isinstance(other, Problem):
            raise TypeError(f"alternatives[{name!r}] is a {type(other).__name__}, not a Problem.")
        found, wanted = ((p.data.n_features, p.data.n_tasks) for p in (other, problem))
        if found != wanted:
            raise ValueError(f"alternatives[{name!r}] has weights of shape {found}, not {wanted}.")
    return alternatives


def _admitted(judge: Judge, answer: Answer) -> tuple[Trial | None, str | None]:
    """The trial of as much of the answer as is feasible, and what is wrong with the rest."""
    violation = None
    for attempt in (answer, answer.weights_alone()):
        try:
            return Trial(judge, attempt), violation
        except Infeasible as error:
            violation = str(error)
    return None, violation


def _decide(trial: Trial, tol: float) -> Verdict:
    for finer in (tol / 40, tol / 1000, None):
        optimum = trial.judge.optimum
        allowed = trial.judge.allowed(tol)
        if trial.settle(allowed, precise=True):
            return Verdict.OPTIMAL
        if trial.excess[0] > allowed:
            return Verdict.SUBOPTIMAL
        # A better optimum cannot help where the doubt is in the answer's own objective.
        if finer is None or not optimum.converged or trial.width > optimum.gap:
            break
        trial.appeal(finer)
    return Verdict.UNDECIDED
