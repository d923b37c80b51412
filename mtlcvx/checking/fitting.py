"""Strengths for which an answer is optimal, where no mistake with a name gives them."""

import numpy as np

from mtlcvx.checking.mistakes import Mistake, Scaling, Theory, adjustable
from mtlcvx.checking.proof import Prover
from mtlcvx.checking.reading import Reading

MAX_SOLVES = 8  # For each way of fitting.
FACTORS = [2.0**power for size in range(1, 7) for power in (size, -size)]


def starting_factors(prover: Prover, reading: Reading) -> dict[int, float]:
    """For each term, the least change that the first rivals allow.

    It is for penalties with a witness, against which rivals tell too little for `Rivals.fit`.
    """
    problem, starts = reading.trial.judge.problem, {}
    for k in range(len(adjustable(problem.penalty)) if reading.trial.brackets else 0):
        for factor in reversed(FACTORS):
            theory = _free(Scaling.of(problem, 1.0, k, factor))
            if prover.lead(reading, theory) <= prover.limit(strict=True):
                starts[k] = factor
    return starts


def fit_strengths(prover: Prover, reading: Reading, starts: dict[int, float]) -> None:
    before = prover.theory
    _cut(prover, reading)
    for k, factor in starts.items():
        _follow(prover, reading, k, factor)
    if prover.theory is not before:  # If mistakes with names give these strengths, name those.
        found, prover.allowed = prover.theory, prover.strict
        for theory in reading.singles + reading.pairs:
            if reading.rivals.alike(theory, found, 0.03) and not prover.judge.out_of_time:
                prover.test(reading, theory, strict=True)
                break
        prover.settled = True


def _cut(prover: Prover, reading: Reading) -> None:
    """Cutting planes: each solve adds rivals, which narrow the next fit."""
    for _ in range(MAX_SOLVES):
        fitted = None if prover.done else reading.rivals.fit()
        if fitted is None or np.allclose(np.r_[fitted], 1.0, atol=0.02):
            return
        refuted = prover.lead(reading, _free(fitted)) > prover.limit(strict=True)
        if refuted or prover.test(reading, _free(fitted), strict=True) is None:
            return


def _follow(prover: Prover, reading: Reading, k: int, factor: float) -> None:
    """The secant method on one term's factor, for as long as the optimum heads towards W."""
    W, judge = reading.trial.W, reading.trial.judge
    old_factor, old = 1.0, judge.optimum.W
    for _ in range(MAX_SOLVES):
        theory = _free(Scaling.of(judge.problem, 1.0, k, factor))
        if prover.done or (new := prover.test(reading, theory, strict=True)) is None:
            return
        moved, wanted = new - old, W - old
        overlap = np.vdot(moved, wanted)
        if abs(overlap) <= 0.7 * np.linalg.norm(moved) * np.linalg.norm(wanted):
            return
        aim = old_factor * (factor / old_factor) ** np.clip(overlap / np.vdot(moved, moved), -3, 3)
        if np.linalg.norm(W - new) < np.linalg.norm(wanted):
            old_factor, old = factor, new
        factor = float(aim)


def _free(scaling: Scaling) -> Theory:
    return (Mistake("other_strengths", "The regularisation weights differ", "all", scaling),)
