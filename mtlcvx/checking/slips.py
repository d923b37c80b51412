"""The search for the problem that an answer solves instead, from the simplest theories up.

Rivals refute most theories cheaply. One that survives is tested by solving its problem.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.fitting import first_steps, fit_strengths
from mtlcvx.checking.mistakes import Theory, with_data
from mtlcvx.checking.proof import Prover
from mtlcvx.checking.reading import Reading
from mtlcvx.checking.rearranging import rearrangements
from mtlcvx.checking.report import Slip
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.problem import Problem

BUDGET = 5  # Tests in all. Once they are spent, each list of theories gets only one more.
# Below this excess, two mistakes or fitted strengths cannot be told from an early stop.
LEAST_EXCESS = 1e-4


def find_slips(
    judge: Judge,
    answer: Answer,
    trial: Trial | None,
    tol: float,
    alternatives: Mapping[str, Problem],
) -> list[Slip]:
    """One mistake, two together, or none.

    ``trial`` is the answer's own, or None if W is infeasible.
    """
    problem, W = judge.problem, answer.W
    prover = Prover(judge, trial, judge.allowed(tol) / judge.optimum.scale)
    readings = []
    for name, other in alternatives.items():
        slip = Slip(name, f"It seems to solve the alternative {name!r}: W")
        readings += prover.read(slip, prover.judge_of(other), W)
    if answer.intercept is not None and answer.intercept.any():
        readings += _read_intercept_as_feature(prover, W, answer.intercept)
    if prover.slips:
        return prover.slips

    given = [name for name in ("task_matrix", "parts") if getattr(answer, name) is not None]
    given += ["intercept"] * (answer.intercept is not None and bool(problem.fit_intercept))
    if trial is not None and given:
        trial = Trial(judge, Answer(W, hint=answer.hint))
        if trial.settle(judge.allowed(tol), precise=True):
            message = f"W itself is optimal. The fault is in the given {' or '.join(given)}."
            return [Slip(given[0], message)]
        prover = Prover(judge, trial, prover.tol)
    if prover.excess <= prover.tol or not W.any():  # Zero is optimal for any strong penalty.
        return []

    rearranged = []
    for slip, undone in rearrangements(W, judge.optimum.W, problem.data.tasks):
        rearranged += prover.read(slip, judge, undone)
        if prover.slips:
            return prover.slips
    for reading in rearranged:
        _try_theories(prover, reading, reading.singles, strict=True)
    if trial is not None and not prover.slips:
        own = Reading(None, trial)
        steps = first_steps(prover, own)
        _try_theories(prover, own, own.singles, budget=0)
        if answer.intercept is None:
            readings += _read_intercept_as_feature(prover, W, None)
        if prover.excess > LEAST_EXCESS:
            fit_strengths(prover, own, steps)
        _try_theories(prover, own, own.singles)
        if prover.done or prover.excess <= LEAST_EXCESS:
            return prover.slips
        _try_theories(prover, own, own.pairs, strict=True)
    for reading in readings:
        _try_theories(prover, reading, reading.singles, strict=True)
    return prover.slips


def _read_intercept_as_feature(prover: Prover, W: Array, intercept: Array | None) -> list[Reading]:
    problem = prover.judge.problem
    if not problem.fit_intercept or prover.slips or prover.judge.out_of_time:
        return []
    X, ones = problem.data.X, np.ones((problem.data.X.shape[0], 1))
    X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
    with suppress(ValueError):  # The penalty may suit only the given features.
        other = with_data(problem, X=X, feature_names=None).rebuilt(fit_intercept=False)
        judge = prover.judge_of(other)
        W = np.vstack([W, judge.optimum.W[-1] if intercept is None else intercept])
        cause = "The intercepts seem to be penalised, as the weights of a feature of ones: W"
        return prover.read(Slip("penalised_intercept", cause), judge, W)
    return []


def _try_theories(
    prover: Prover,
    reading: Reading,
    untried: list[Theory],
    budget: int = BUDGET,
    strict: bool = False,
) -> None:
    for _ in range(max(budget - prover.n_tests, 1)):
        best = None if prover.done else _likeliest(prover, reading, untried, prover.limit(strict))
        if best is None:
            return
        reading.tested.append(best)
        prover.test(reading, best, strict)


def _likeliest(
    prover: Prover, reading: Reading, untried: list[Theory], limit: float
) -> Theory | None:
    """The first theory that no rival beats, or else the least beaten. Those refuted are dropped.

    The costly theories come last, so that they are often never evaluated.
    """
    leads = {}
    for theory in untried.copy():
        lead = prover.lead(reading, theory)
        if not (lead <= limit and reading.is_new(theory)):
            untried.remove(theory)
        elif lead <= prover.tol / 4:
            return theory
        else:
            leads[theory] = lead
    return min(leads, key=leads.__getitem__, default=None)
