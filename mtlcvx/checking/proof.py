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
        self.n_tests = 0
        self.settled = False  # Whether no better explanation could be proved.

    @property
    def done(self) -> bool:
        return self.settled or self.judge.out_of_time

    def limit(self, strict: bool) -> float:
        """The largest excess that an explanation may leave."""
        return min(self.allowed, self.strict) if strict else self.allowed

    def accuracy(self, strict: bool = False) -> float:
        """The gap to which a theory's problem is solved for a proof."""
        limit = self.limit(strict)
        return (limit if strict else max(min(self.tol, limit), limit / 25)) / 4

    def judge_of(self, problem: Problem) -> Judge:
        return Judge.of(problem, self.accuracy(), self.judge.deadline)

    def read(self, slip: Slip, judge: Judge, W: Array) -> list[Reading]:
        """Test a slip by itself. Return the reading, unless W is infeasible there."""
        with suppress(Infeasible):
            reading = Reading(slip, Trial(judge, Answer(W)))
            self._prove(reading, (), reading.trial, self.allowed)
            return [reading]
        return []

    def lead(self, reading: Reading, theory: Theory) -> float:
        """The best rival's, allowing for a better witness of the answer under another penalty."""
        unsure = reading.trial.brackets and any(mistake.changes_penalty for mistake in theory)
        slack = min(self.excess, 1.0) / 10 if unsure else 0.0
        lead = reading.rivals.best_lead(theory, enough=self.allowed + slack)
        return min(lead, max(lead - slack, self.limit(strict=True)))

    def test(self, reading: Reading, theory: Theory, strict: bool) -> Array | None:
        """Keep the theory if it explains the answer. Return its problem's optimal W."""
        rivals, given, limit = reading.rivals, reading.trial.judge, self.limit(strict)
        self.n_tests += 1
        excess = max(reading.trial.excess[0] / given.optimum.scale, self.tol)
        try:
            problem, W = restated(theory, given.problem, reading.trial.W)
            # A rough solution refutes most theories, and is worth having if it is far rougher.
            rough, fine = min(excess, 1.0) / ROUGH, self.accuracy(strict)
            same_units = W is reading.trial.W
            start = rivals.latest if same_units else None
            judge = Judge.of(problem, rough if rough > 10 * fine else fine, given.deadline, start)
            if same_units:
                rivals.add(judge.optimum)
                reading.optima.append((theory, judge.optimum.W))
            # Where a poor witness misleads the rivals, W must at least have come much nearer.
            left, first = (np.sum((W - each.optimum.W) ** 2) for each in (judge, given))
            nearer = left <= 15 * first * max(limit, judge.optimum.relative_gap) / excess
            if nearer or rivals.leads(theory).max() <= limit:
                trial = Trial(judge, Answer(W))
                if (
                    judge.optimum.relative_gap > fine
                    and trial.excess[0] <= limit * judge.optimum.scale
                ):
                    trial.appeal(fine)
                self._prove(reading, theory, trial, limit)
                judge = trial.judge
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
