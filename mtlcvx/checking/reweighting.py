"""Answers that are right for other regularisation or row weights.

The rivals screen each guess cheaply. One that passes is tested by solving the altered problem.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.alterations import Alteration, Rivals, adjustable
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.report import Slip
from mtlcvx.checking.suspects import Suspect, usual_suspects
from mtlcvx.checking.trial import Judge, Trial

MAX_GUESSES = 8  # The most solves that each kind of search may spend.
FACTORS = [2.0**power for size in range(1, 7) for power in (size, -size)]


def reweighting_slip(trial: Trial, allowed: float, tol: float) -> Slip | None:
    """A weighting under which the answer's relative excess is proved to be within ``allowed``."""
    search = _Search(trial, allowed, tol)
    terms = range(len(adjustable(search.problem.penalty)) if trial.brackets else 0)
    factors = [search.first_factor(term) for term in terms]
    search.try_usual_suspects()
    # Free strengths can imitate more, so more is asked of them.
    excess = search.excess
    search.allowed = min(search.allowed, excess / 100, max(2 * tol, min(excess / 1e4, 1e-4)))
    search.fit_strengths()
    for term, factor in enumerate(factors):
        search.follow_strength(term, factor)
    return search.slip


class _Search:
    def __init__(self, trial: Trial, allowed: float, tol: float) -> None:
        self.trial, self.problem, self.rivals = trial, trial.judge.problem, Rivals(trial)
        self.allowed, self.tol, self.done = allowed, tol, False
        self.excess = trial.excess[0] / trial.judge.optimum.scale
        # The rivals meet the answer's present witness, which other strengths would improve on.
        self.leeway = 0.1 * min(self.excess, 1.0) if trial.brackets else 0.0
        self.slip: Slip | None = None

    def try_usual_suspects(self) -> None:
        untried = list(usual_suspects(self.problem))
        for _ in range(MAX_GUESSES):
            untried = [suspect for suspect in untried if self._plausible(suspect.alteration)]
            if self.done or not untried:
                return
            leads = [max(self.rivals.lead(suspect.alteration), self.tol / 4) for suspect in untried]
            self._test(untried.pop(int(np.argmin(leads))))

    def fit_strengths(self) -> None:
        """Cutting planes: each solve adds rivals, which narrow the next fit."""
        for _ in range(MAX_GUESSES):
            fitted = None if self.done else self.rivals.fit()
            if fitted is None or not self._plausible(fitted):
                return
            if (
                np.allclose(fitted.coefficients, 1.0, atol=0.02)
                or self._test(_free(fitted)) is None
            ):
                return

    def first_factor(self, term: int) -> float | None:
        """The least change to one strength that the rivals allow."""
        guesses = (f for f in FACTORS if self._plausible(Alteration.of(self.problem, 1.0, term, f)))
        return next(guesses, None)

    def follow_strength(self, term: int, factor: float | None) -> None:
        """The secant method on one strength, for as long as the optimum heads towards W."""
        W = self.trial.W
        old_factor, old = 1.0, self.trial.judge.optimum.W
        for _ in range(MAX_GUESSES):
            if self.done or factor is None:
                return
            new = self._test(_free(Alteration.of(self.problem, 1.0, term, factor)))
            if new is None:
                return
            moved, wanted = new - old, W - old
            overlap = np.vdot(moved, wanted)
            if overlap <= 0.8 * np.linalg.norm(moved) * np.linalg.norm(wanted):
                return
            aim = old_factor + (factor - old_factor) * overlap / np.vdot(moved, moved)
            if np.linalg.norm(W - new) < np.linalg.norm(wanted):
                old_factor, old = factor, new
            factor = max(float(aim), factor / 8)

    def _plausible(self, alteration: Alteration) -> bool:
        leeway = self.leeway if (alteration.terms != 1).any() else 0.0
        return self.rivals.lead(alteration) <= self.allowed + leeway

    def _test(self, suspect: Suspect) -> Array | None:
        """Keep the suspect if it explains the answer. Return the altered problem's optimal W."""
        allowed, deadline = self.allowed, self.trial.judge.deadline
        if self.trial.judge.out_of_time:
            return None
        try:
            problem = suspect.alteration.apply(self.problem)
            judge = Judge.of(problem, max(min(self.tol, allowed), allowed / 25) / 4, deadline)
        except ValueError:  # A strength may not be zero, or too little of the penalty is left.
            return None
        retrial, scale = Trial(judge, Answer(self.trial.W)), judge.optimum.scale
        # Any small W is nearly optimal under a strong enough penalty, so that explains nothing.
        gain = problem.observations.origin.loss / scale - 1
        allowed = min(allowed, max(self.tol, abs(gain) / 50))
        if retrial.settle(allowed * scale):
            retrial.settle(max(self.tol, allowed / 10) * scale)
            left = retrial.excess[1] / scale
            self.slip = suspect.slip(self.problem, left)
            # Only a clearly better explanation may replace this one.
            self.allowed = left / 10
            self.done = self.allowed <= max(self.tol, judge.optimum.relative_gap / 4)
        if not self.done:
            self.rivals.add(judge.optimum)
        return judge.optimum.W


def _free(alteration: Alteration) -> Suspect:
    return Suspect("other_strengths", "The regularisation weights differ", alteration)
