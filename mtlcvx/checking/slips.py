"""The search for the problem that an answer solves instead.

Rivals refute most theories cheaply. One that survives is tested by solving its problem, and is
named only if the answer is then proved to be nearly optimal.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.feasibility import Infeasible
from mtlcvx.checking.mistakes import Mistake, Scaling, Theory, adjustable, restated, with_data
from mtlcvx.checking.rearranging import rearrangements
from mtlcvx.checking.report import Slip
from mtlcvx.checking.rivals import Rivals
from mtlcvx.checking.suspects import suspects
from mtlcvx.checking.trial import Judge, Trial
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution

MAX_SOLVES = 8  # For each list of theories, and for each way of fitting the strengths.
ROUGH = 1000  # The answer's excess over the gap of a theory's first solve.
EARLY_SOLVES = 1  # Of single mistakes, before the strengths are fitted.
FACTORS = [2.0**power for size in range(1, 7) for power in (size, -size)]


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
    search = _Search(judge, trial, judge.allowed(tol) / judge.optimum.scale)
    readings = []
    for name, other in alternatives.items():
        slip = Slip(name, f"It seems to solve the alternative {name!r}: W")
        readings += search.read(slip, search.judge_of(other), W)
    if answer.intercept is not None and answer.intercept.any():
        readings += search.read_intercept_as_feature(W, answer.intercept)
    if search.slips:
        return search.slips

    given = [name for name in ("task_matrix", "parts") if getattr(answer, name) is not None]
    given += ["intercept"] * (answer.intercept is not None and bool(problem.fit_intercept))
    if trial is not None and given:
        trial = Trial(judge, Answer(W, hint=answer.hint))
        if trial.settle(judge.allowed(tol), precise=True):
            message = f"W itself is optimal. The fault is in the given {' or '.join(given)}."
            return [Slip(given[0], message)]
        search = _Search(judge, trial, search.tol)
    if search.excess <= search.tol or not W.any():  # Zero is optimal for any strong penalty.
        return []

    for slip, undone in rearrangements(W, judge.optimum.W, problem.data.tasks):
        readings += search.read(slip, judge, undone)
        if search.slips:
            return search.slips
    if trial is not None:
        own = _Reading(None, trial)
        starts = search.starting_factors(own)
        search.try_theories(own, own.singles, EARLY_SOLVES)
        if answer.intercept is None:
            readings += search.read_intercept_as_feature(W, None)
        search.fit_strengths(own, starts)
        search.try_theories(own, own.singles)
        search.try_theories(own, own.pairs, strict=True)
    for reading in readings:
        search.try_theories(reading, reading.singles, strict=True)
    return search.slips


@dataclass
class _Reading:
    """The answer before a problem, after one slip or none. Theories start from here."""

    slip: Slip | None
    trial: Trial

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self.trial)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        found = suspects(self.trial.judge.problem, self.trial.furthest_task())
        return [mistake for mistake in found if not self.rivals.alike((mistake,), ())]

    @cached_property
    def singles(self) -> list[Theory]:
        """Theories are removed from this list and from `pairs` as they are tested or refuted."""
        return [(mistake,) for mistake in self.mistakes]

    @cached_property
    def pairs(self) -> list[Theory]:
        return [pair for pair in combinations(self.mistakes, 2) if pair[0].aspect != pair[1].aspect]

    def slips(self, theory: Theory, excess: float) -> list[Slip]:
        proof = f"is within {excess:.1e} of the optimum"
        if self.slip and not theory:
            return [self.slip._replace(message=f"{self.slip.message} {proof}.")]
        problem = self.trial.judge.problem
        changes = [text for m in theory if m.scaling for text in m.scaling.changes(problem)]
        proof += f" with {' and '.join(changes)}" if changes else " of that problem"
        named = [Slip(mistake.kind, mistake.cause) for mistake in theory]
        if self.slip:
            named.insert(0, self.slip._replace(message=self.slip.message.rpartition(": ")[0]))
        both = "allowing for both mistakes, " * (len(named) > 1)
        *others, last = named
        return [
            *(slip._replace(message=f"{slip.message}.") for slip in others),
            last._replace(message=f"{last.message}: {both}W {proof}."),
        ]


class _Search:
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

    def judge_of(self, problem: Problem, strict: bool = False, start: Solution | None = None) -> Judge:
        limit = self.limit(strict)
        tol = (limit if strict else max(min(self.tol, limit), limit / 25)) / 4
        if start is not None and start.relative_gap <= tol:
            return Judge(problem, start, self.judge.deadline)
        return Judge.of(problem, tol, self.judge.deadline, start)

    def read(self, slip: Slip, judge: Judge, W: Array) -> list[_Reading]:
        """Test a slip by itself. Return the reading, unless W is infeasible there."""
        with suppress(Infeasible):
            reading = _Reading(slip, Trial(judge, Answer(W)))
            self._prove(reading, (), reading.trial, self.allowed)
            return [reading]
        return []

    def read_intercept_as_feature(self, W: Array, intercept: Array | None) -> list[_Reading]:
        problem = self.judge.problem
        if not problem.fit_intercept or self.slips or self.judge.out_of_time:
            return []
        X, ones = problem.data.X, np.ones((problem.data.X.shape[0], 1))
        X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
        with suppress(ValueError):  # The penalty may suit only the given features.
            other = with_data(problem, X=X, feature_names=None).rebuilt(fit_intercept=False)
            judge = self.judge_of(other)
            W = np.vstack([W, judge.optimum.W[-1] if intercept is None else intercept])
            cause = "The intercepts seem to be penalised, as the weights of a feature of ones: W"
            return self.read(Slip("penalised_intercept", cause), judge, W)
        return []

    def try_theories(
        self, reading: _Reading, untried: list[Theory], most: int = MAX_SOLVES, strict: bool = False
    ) -> None:
        for _ in range(most):
            if self.done:
                return
            leads = {theory: self._lead(reading, theory) for theory in untried}
            untried[:] = [theory for theory in untried if leads[theory] <= self.limit(strict)]
            if not untried:
                return
            best = min(untried, key=lambda theory: max(leads[theory], self.tol / 4))
            untried[:] = [theory for theory in untried if not reading.rivals.alike(theory, best)]
            self._test(reading, best, strict)

    def starting_factors(self, reading: _Reading) -> dict[int, float]:
        """For the loss (-1) and each term, the least change that the first rivals allow.

        It is for penalties with a witness, against which rivals tell too little for `Rivals.fit`.
        """
        problem, starts = reading.trial.judge.problem, {}
        for k in range(-1, len(adjustable(problem.penalty))) if reading.trial.brackets else ():
            for factor in reversed(FACTORS):
                if self._lead(reading, _free(_along(problem, k, factor))) <= self.limit(True):
                    starts[k] = factor
        return starts

    def fit_strengths(self, reading: _Reading, starts: dict[int, float]) -> None:
        before = self.theory
        for k, factor in starts.items():
            self._follow(reading, k, factor)
        for _ in range(0 if reading.trial.brackets else MAX_SOLVES):
            # Cutting planes: each solve adds rivals, which narrow the next fit.
            fitted = None if self.done else reading.rivals.fit()
            if fitted is None or np.allclose(np.r_[fitted], 1.0, atol=0.02):
                break
            theory = _free(fitted)
            if self._lead(reading, theory) > self.limit(True) or self._test(reading, theory, True) is None:
                break
        if self.theory is not before:  # If mistakes with names give these strengths, name those.
            found, self.allowed = self.theory, self.strict
            for theory in reading.singles + reading.pairs:
                if reading.rivals.alike(theory, found, 0.03) and not self.judge.out_of_time:
                    self._test(reading, theory, True)
                    break
            self.settled = True

    def _follow(self, reading: _Reading, k: int, factor: float) -> None:
        """The secant method on one factor's logarithm, while the optimum heads towards W."""
        W, problem = reading.trial.W, reading.trial.judge.problem
        old_factor, old = 1.0, reading.trial.judge.optimum.W
        for _ in range(MAX_SOLVES):
            if self.done:
                return
            if (new := self._test(reading, _free(_along(problem, k, factor)), True)) is None:
                return
            moved, wanted = new - old, W - old
            overlap = np.vdot(moved, wanted)
            if abs(overlap) <= 0.7 * np.linalg.norm(moved) * np.linalg.norm(wanted):
                return
            aim = old_factor * (factor / old_factor) ** np.clip(overlap / np.vdot(moved, moved), -3, 3)
            if np.linalg.norm(W - new) < np.linalg.norm(wanted):
                old_factor, old = factor, new
            factor = float(aim)

    def _lead(self, reading: _Reading, theory: Theory) -> float:
        """The best rival's. Another penalty would improve on the answer's witness: allow for that."""
        lead = float(reading.rivals.leads(theory).max())
        if reading.trial.brackets and any(mistake.changes_penalty for mistake in theory):
            return min(lead, max(lead - min(self.excess, 1.0) / 10, self.limit(strict=True)))
        return lead

    def _test(self, reading: _Reading, theory: Theory, strict: bool) -> Array | None:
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

    def _prove(self, reading: _Reading, theory: Theory, trial: Trial, limit: float) -> None:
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


def _along(problem: Problem, k: int, factor: float) -> Scaling:
    return Scaling.of(problem, factor) if k < 0 else Scaling.of(problem, 1.0, k, factor)


def _free(scaling: Scaling) -> Theory:
    return (Mistake("other_strengths", "The regularisation weights differ", "all", scaling),)
