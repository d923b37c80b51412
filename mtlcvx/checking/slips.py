"""The search for the problem that an answer solves instead.

Rivals refute most theories cheaply. One that survives is tested by solving its problem, and is
named only if the answer is then proved to be nearly optimal.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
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

MAX_SOLVES = 8  # For each list of theories, and for each way of fitting the strengths.
FACTORS = [2.0**power for size in range(1, 7) for power in (size, -size)]


def find_slips(
    judge: Judge,
    answer: Answer,
    trial: Trial | None,
    tol: float,
    task: int,
    alternatives: Mapping[str, Problem],
) -> list[Slip]:
    """One mistake, two together, or none.

    ``trial`` is the answer's own, or None if W is infeasible. ``task`` is the likeliest to have been
    misread.
    """
    problem, W = judge.problem, answer.W
    search = _Search(judge, trial, judge.allowed(tol) / judge.optimum.scale, task)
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
        search = _Search(judge, trial, search.tol, task)
    if search.excess <= search.tol or not W.any():  # Zero is optimal for any strong penalty.
        return []

    for slip, undone in rearrangements(W, judge.optimum.W, problem.data.tasks):
        readings += search.read(slip, judge, undone)
        if search.slips:
            return search.slips
    own = [_Reading(None, trial, task)] if trial else []
    for reading in own:
        search.try_theories(reading, [(mistake,) for mistake in reading.mistakes])
    if answer.intercept is None and not search.slips:
        readings += search.read_intercept_as_feature(W, None)

    search.ask_for_more()
    for reading in readings:
        search.try_theories(reading, [(mistake,) for mistake in reading.mistakes])
    for reading in own:
        search.try_theories(reading, reading.pairs())
        search.fit_strengths(reading)
    return search.slips


@dataclass
class _Reading:
    """The answer before a problem, after one slip or none. Theories start from here."""

    slip: Slip | None
    trial: Trial
    task: int

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self.trial)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        return suspects(self.trial.judge.problem, self.task)

    def pairs(self) -> Iterator[Theory]:
        return (pair for pair in combinations(self.mistakes, 2) if pair[0].aspect != pair[1].aspect)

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

    def __init__(self, judge: Judge, trial: Trial | None, tol: float, task: int) -> None:
        self.judge, self.tol, self.task = judge, tol, task
        self.excess = excess = trial.excess[0] / judge.optimum.scale if trial else np.inf
        # An explanation must remove 99% of the excess, or bring a small one within tolerance.
        self.allowed = min(max(tol, min(excess / 100, 1e-3)), excess / 10)
        self.slips: list[Slip] = []
        self.done = False

    def ask_for_more(self) -> None:
        """Two mistakes or free strengths can imitate more, such as an early stop."""
        excess = self.excess
        self.allowed = min(self.allowed, excess / 100, max(2 * self.tol, min(excess / 1e4, 1e-4)))

    def judge_of(self, problem: Problem) -> Judge:
        tol = max(min(self.tol, self.allowed), self.allowed / 25) / 4
        return Judge.of(problem, tol, self.judge.deadline)

    def read(self, slip: Slip, judge: Judge, W: Array) -> list[_Reading]:
        """Test a slip by itself. Return the reading, unless W is infeasible there."""
        with suppress(Infeasible):
            reading = _Reading(slip, Trial(judge, Answer(W)), self.task)
            self._prove(reading, (), reading.trial)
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

    def try_theories(self, reading: _Reading, theories: Iterator[Theory] | list[Theory]) -> None:
        untried = list(theories)
        for _ in range(MAX_SOLVES):
            if self.done or self.judge.out_of_time:
                return
            leads = {theory: self._lead(reading, theory) for theory in untried}
            untried = [theory for theory in untried if leads[theory] <= self.allowed]
            if not untried:
                return
            best = min(untried, key=lambda theory: max(leads[theory], self.tol / 4))
            # Theories that value every rival alike are the same problem, told in other words.
            own = reading.rivals.leads(best)
            untried = [t for t in untried if not np.allclose(reading.rivals.leads(t), own, 1e-9, 0)]
            self._test(reading, best)

    def fit_strengths(self, reading: _Reading) -> None:
        """Cutting planes: each solve adds rivals, which narrow the next fit."""
        problem = reading.trial.judge.problem
        if self.done:
            return
        terms = range(len(adjustable(problem.penalty)) if reading.trial.brackets else 0)
        factors = [self._first_factor(reading, term) for term in terms]
        for _ in range(MAX_SOLVES):
            fitted = None if self.done else reading.rivals.fit()
            if fitted is None or np.allclose(np.r_[fitted], 1.0, atol=0.02):
                break
            theory = _free(fitted)
            if self._lead(reading, theory) > self.allowed or self._test(reading, theory) is None:
                break
        for term, factor in enumerate(factors):
            self._follow_strength(reading, term, factor)

    def _first_factor(self, reading: _Reading, term: int) -> float | None:
        """The least change to one strength that the rivals allow."""
        problem = reading.trial.judge.problem
        leads = (self._lead(reading, _free(Scaling.of(problem, 1.0, term, f))) for f in FACTORS)
        return next((f for f, lead in zip(FACTORS, leads) if lead <= self.allowed), None)

    def _follow_strength(self, reading: _Reading, term: int, factor: float | None) -> None:
        """The secant method on one strength, for as long as the optimum heads towards W."""
        W, judge = reading.trial.W, reading.trial.judge
        old_factor, old = 1.0, judge.optimum.W
        for _ in range(MAX_SOLVES):
            if self.done or factor is None:
                return
            new = self._test(reading, _free(Scaling.of(judge.problem, 1.0, term, factor)))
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

    def _lead(self, reading: _Reading, theory: Theory) -> float:
        # The rivals meet the answer's present witness, which another penalty would improve on.
        other = any(not m.rows and (not m.scaling or (m.scaling.terms != 1).any()) for m in theory)
        leeway = 0.1 * min(self.excess, 1.0) if other and reading.trial.brackets else 0.0
        lead = float(reading.rivals.leads(theory).max())
        return min(lead, max(lead - leeway, self.allowed))

    def _test(self, reading: _Reading, theory: Theory) -> Array | None:
        """Keep the theory if it explains the answer. Return its problem's optimal W."""
        if self.judge.out_of_time:
            return None
        try:
            problem, W = restated(theory, reading.trial.judge.problem, reading.trial.W)
            judge = self.judge_of(problem)
            self._prove(reading, theory, Trial(judge, Answer(W)))
        except (ValueError, Infeasible):  # A strength may not be zero, for one.
            return None
        if not self.done and W is reading.trial.W:
            reading.rivals.add(judge.optimum)
        return judge.optimum.W

    def _prove(self, reading: _Reading, theory: Theory, trial: Trial) -> None:
        optimum = trial.judge.optimum
        # Any small W is nearly optimal under a strong enough penalty, so that explains nothing.
        gain = trial.judge.problem.observations.origin.loss / optimum.scale - 1
        allowed = min(self.allowed, max(self.tol, abs(gain) / 50))
        if trial.settle(allowed * optimum.scale):
            trial.settle(max(self.tol, allowed / 10) * optimum.scale)
            least, most = (end / optimum.scale for end in trial.excess)
            self.slips = reading.slips(theory, most)
            self.allowed = least / 10  # Only a clearly better explanation may replace this one.
            self.done = self.allowed <= max(self.tol, optimum.relative_gap / 4)


def _free(scaling: Scaling) -> Theory:
    return (Mistake("other_strengths", "The regularisation weights differ", "all", scaling),)
