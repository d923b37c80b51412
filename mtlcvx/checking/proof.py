"""The standard of proof: a theory is named only if the answer is nearly optimal under it."""

from contextlib import suppress

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.feasibility import Infeasible
from mtlcvx.checking.mistakes import Theory, restated
from mtlcvx.checking.reading import Reading
from mtlcvx.checking.report import Slip
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution

ROUGH = 1000  # The answer's excess over the gap of a theory's first solve.


class Prover:
    """Keeps the best explanation so far. Every excess is relative to its problem's scale."""

    def __init__(self, judge: Judge, trial: Trial | None, tol: float) -> None:
        self.judge, self.tol = judge, tol
        self.excess = excess = trial.excess[0] / judge.optimum.scale if trial else np.inf
        # An explanation must remove 99% of the excess, or bring a small one within tolerance.
        self.allowed = min(max(tol, min(excess / 100, 1e-3)), excess / 10)
        # Two mistakes or free strengths can imitate more, such as an early stop.
        self.strict = min(excess / 100, max(2 * tol, min(excess / 1e4, 1e-4)))
        self.slips: list[Slip] = []
        self.theory: Theory = ()
        self.settled = False  # Whether no better explanation could be proved.

    @property
    def done(self) -> bool:
        return self.settled or self.judge.out_of_time

    def limit(self, strict: bool) -> float:
        """The largest excess that an explanation may leave."""
        return min(self.allowed, self.strict) if strict else self.allowed

    def judge_of(
        self, problem: Problem, strict: bool = False, start: Solution | None = None
    ) -> Judge:
        limit = self.limit(strict)
        tol = (limit if strict else max(min(self.tol, limit), limit / 25)) / 4
        if start is not None and start.relative_gap <= tol:
            return Judge(problem, start, self.judge.deadline)
        return Judge.of(problem, tol, self.judge.deadline, start)

    def read(self, slip: Slip, judge: Judge, W: Array) -> list[Reading]:
        """Test a slip by itself. Return the reading, unless W is infeasible there."""
        with suppress(Infeasible):
            reading = Reading(slip, Trial(judge, Answer(W)))
            self._prove(reading, (), reading.trial, self.allowed)
            return [reading]
        return []

    def lead(self, reading: Reading, theory: Theory) -> float:
        """The best rival's, allowing for a better witness of the answer under another penalty."""
        lead = float(reading.rivals.leads(theory).max())
        if reading.trial.brackets and any(mistake.changes_penalty for mistake in theory):
            return min(lead, max(lead - min(self.excess, 1.0) / 10, self.limit(strict=True)))
        return lead

    def test(self, reading: Reading, theory: Theory, strict: bool) -> Array | None:
        """Keep the theory if it explains the answer. Return its problem's optimal W."""
        rivals, given, limit = reading.rivals, reading.trial.judge, self.limit(strict)
        try:
            problem, W = restated(theory, given.problem, reading.trial.W)
            # A rough solution is enough to refute most theories.
            rough = max(min(self.excess, 1.0) / ROUGH, self.tol)
            same_units = W is reading.trial.W
            judge = Judge.of(problem, rough, given.deadline, rivals.latest if same_units else None)
            if same_units:
                rivals.add(judge.optimum)
            left, first = (np.sum((W - each.optimum.W) ** 2) for each in (judge, given))
            if rivals.leads(theory).max() <= limit or left <= 15 * first * limit / self.excess:
                judge = self.judge_of(problem, strict, judge.optimum)
                self._prove(reading, theory, Trial(judge, Answer(W)), limit)
        except (ValueError, Infeasible):  # A strength may not be zero, for one.
            return None
        return judge.optimum.W

    def _prove(self, reading: Reading, theory: Theory, trial: Trial, limit: float) -> None:
        optimum = trial.judge.optimum
        # Any small W is nearly optimal under a strong enough penalty, so that explains nothing.
        gain = trial.judge.problem.observations.origin.loss / optimum.scale - 1
        limit = min(limit, max(self.tol, abs(gain) / 50))
        if trial.settle(limit * optimum.scale):
            trial.settle(max(self.tol, limit / 10, 3 * optimum.relative_gap) * optimum.scale)
            least, most = (end / optimum.scale for end in trial.excess)
            self.theory, self.slips = theory, reading.slips(theory, most)
            self.allowed = least / 10  # Only a clearly better explanation may replace this one.
            self.settled = self.allowed <= max(self.tol, optimum.relative_gap / 4)
