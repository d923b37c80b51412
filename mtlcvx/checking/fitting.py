"""Strengths for which an answer is optimal, where no mistake with a name gives them."""

import math
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.mistakes import Mistake, Scaling, Theory, adjustable, prices_kernel
from mtlcvx.checking.proof import Prover
from mtlcvx.checking.reading import Reading

MAX_SOLVES = 8  # For each way of fitting.
SAME, NEAR = 0.03, 0.15  # Distances from fitted strengths: too small to rank by, and worth a test.
FACTORS = [2.0**power for size in range(1, 7) for power in (size, -size)]
FIRST_STEP = 4.0  # The largest factor to try first. Rivals overshoot, and far problems are slow.


def first_steps(prover: Prover, reading: Reading) -> list[Scaling]:
    """For the loss and for each term, a change to it alone that the first rivals allow.

    They are for penalties with a witness, against which rivals tell too little for `_cut`.
    """
    if not reading.trial.brackets:
        return []

    def allowed(scaling: Scaling) -> bool:
        return prover.lead(reading, _free(scaling)) <= prover.limit(strict=True)

    problem, fitted = reading.trial.judge.problem, reading.rivals.fit()
    steps = [fitted] if fitted and allowed(fitted) else []
    for k in range(len(adjustable(problem.penalty))):
        along = partial(Scaling.of, problem, 1.0, k)
        if factor := next((factor for factor in FACTORS if allowed(along(factor))), None):
            steps.append(along(factor))
    return [Scaling(*(each.clip(1 / FIRST_STEP, FIRST_STEP) for each in step)) for step in steps]


def fit_strengths(prover: Prover, reading: Reading, steps: list[Scaling]) -> None:
    before = prover.theory
    for step in steps:
        _follow(prover, reading, step)
    if not reading.trial.brackets:
        _cut(prover, reading)
    if prover.theory is not before:
        _prefer_a_name(prover, reading)


def _prefer_a_name(prover: Prover, reading: Reading) -> None:
    """Test the mistakes with names that come nearest to the fitted strengths."""
    priced = any(map(prices_kernel, adjustable(reading.trial.judge.problem.penalty)))

    def proportions(theory: Theory) -> Array:
        """Each term's factor over each task's. A kernel's quadratic term has the factor 1."""
        losses, terms = map(math.prod, zip(*(m.scaling for m in theory), strict=True))
        return np.r_[terms, [1.0] * priced][:, None] / losses

    fitted, prover.allowed = proportions(prover.theory), prover.strict
    scalings = [mistake for mistake in reading.mistakes if mistake.scaling]
    distances = {
        theory: max(np.max(np.abs(proportions(theory) - fitted) / fitted.clip(1)), SAME)
        for theory in [*zip(scalings), *reading.pairs_of(scalings)]
    }
    near = [theory for theory in distances if distances[theory] <= NEAR and reading.is_new(theory)]
    if near and not prover.judge.out_of_time:
        prover.test(reading, min(near, key=distances.__getitem__), strict=True)
    prover.settled = True


def _cut(prover: Prover, reading: Reading) -> None:
    """Cutting planes: each solve adds rivals, which narrow the next fit."""
    for _ in range(MAX_SOLVES):
        fitted = None if prover.done else reading.rivals.fit()
        if fitted is None:
            return
        guesses = (_free(guess) for guess in (_interpolated(reading), fitted) if guess)
        limit = prover.limit(strict=True)
        theory = next((each for each in guesses if prover.lead(reading, each) <= limit), None)
        if theory is None or prover.test(reading, theory, strict=True) is None:
            return


def _interpolated(reading: Reading) -> Scaling | None:
    """The secant method in all the strengths at once, through the optima that lie nearest to W."""
    trial = reading.trial
    given = Scaling.of(trial.judge.problem)
    known = [(given.terms, trial.judge.optimum.W)]
    for theory, V in reading.optima:
        scaling = theory[0].scaling if len(theory) == 1 else None
        if scaling and not np.ptp(scaling.losses) and scaling.terms.all():
            known.append((scaling.terms / scaling.losses[0], V))
    if len(known) <= len(given.terms):
        return None
    known.sort(key=lambda each: np.linalg.norm(each[1] - trial.W))
    factors, optima = map(np.array, zip(*known[: len(given.terms) + 1], strict=True))
    moves = (optima[1:] - optima[0]).reshape(len(given.terms), -1)
    shares = np.linalg.lstsq(moves @ moves.T, moves @ (trial.W - optima[0]).ravel())[0]
    step = shares @ np.log(factors[1:] / factors[0])
    if not SAME / 10 < np.abs(step).max() < np.log(FIRST_STEP):
        return None
    return given._replace(terms=factors[0] * np.exp(step))


def _follow(prover: Prover, reading: Reading, step: Scaling) -> None:
    """The secant method on a power of the step, for as long as the optimum heads towards W."""
    W, old = reading.trial.W, reading.trial.judge.optimum.W
    old_power, power = 0.0, 1.0
    for _ in range(MAX_SOLVES):
        theory = _free(Scaling(step.losses**power, step.terms**power))
        if prover.done or (new := prover.test(reading, theory, strict=True)) is None:
            return
        moved, wanted = new - old, W - old
        overlap = np.vdot(moved, wanted)
        if abs(overlap) <= 0.7 * np.linalg.norm(moved) * np.linalg.norm(wanted):
            return
        aim = old_power + (power - old_power) * np.clip(overlap / np.vdot(moved, moved), -3, 3)
        if np.linalg.norm(W - new) < np.linalg.norm(wanted):
            old_power, old = power, new
        power = float(aim)


def _free(scaling: Scaling) -> Theory:
    return (Mistake("other_strengths", "The regularisation weights differ", "all", scaling),)
