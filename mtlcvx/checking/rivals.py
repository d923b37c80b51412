"""A cheap test of an answer against many theories at once.

If the answer is optimal under a theory, no other point beats it there. So a few rival points refute
most theories without a solve. Each objective is a sum of the tasks' losses and the penalty's terms:
those are evaluated once for each change to the rows and each change to the penalty, and every
scaling and every pair of changes is then a dot product.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from mtlcvx.arrays import Array
from mtlcvx.checking.arguments import mapped, with_parts
from mtlcvx.checking.intercepts import all_rows, best_intercepts, predictions
from mtlcvx.checking.mistakes import Mistake, Scaling, Theory, adjustable, prices_kernel, restated
from mtlcvx.checking.trial import Trial
from mtlcvx.penalties import Penalty, Sum, Witness
from mtlcvx.solution import Solution

WIDEST_FACTOR = 1e5
HUGE = 1e200  # Stands for infinity, which a factor of zero would turn into NaN.
MULTIPLES = (0.7, 0.97, 0.997, 1.003, 1.03, 1.4)  # Of the answer.
SHARES = (0.03, 0.15, 0.5, 1.0, -0.03, -0.15)  # Of the way from the answer to a solution.


class Rivals:
    """The points ``a W + b V``, for the answer W and each solution V found so far."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.problem = trial, trial.judge.problem
        # As in `Solution.scale`, the cost of a kernel is no part of an objective's size.
        self._sized = np.r_[1.0, [not prices_kernel(p) for p in adjustable(self.problem.penalty)]]
        self._lines: list[_Line] = []
        self._doubts = np.zeros(0)
        self._sides: dict[tuple[type, Theory], _Losses | _Terms | None] = {}
        self.add(trial.judge.optimum, (1.0, *MULTIPLES))  # The first point is the answer itself.

    def add(self, solution: Solution, multiples: tuple[float, ...] = ()) -> None:
        # Beyond either end of the line, a kernel would be infeasible.
        shares = [share for share in SHARES if share > 0 or not self.trial.brackets]
        mixes = [(m, 0.0) for m in multiples] + [(1 - share, share) for share in shares]
        # A rival near the answer shares the error in its witness.
        self._doubts = np.r_[self._doubts, [abs(b) * self.trial.width for _, b in mixes]]
        self.latest = solution
        self._lines.append(_Line(self.trial, solution, mixes))

    def restates_rows(self, mistake: Mistake) -> bool:
        """Factors on the losses do so too where they move the best intercepts."""
        held = self.problem.intercept_strength or self.problem.fit_intercept == "shared"
        return bool(mistake.rows or (held and mistake.scaling and any(mistake.scaling.losses != 1)))

    def best_lead(self, theory: Theory, enough: float) -> float:
        """The largest of `leads`. Later lines are not evaluated once one has ``enough``."""
        for n_lines in range(1, len(self._lines) + 1):
            if (lead := float(self.leads(theory, n_lines).max())) > enough:
                break
        return lead

    def leads(self, theory: Theory, n_lines: int | None = None) -> Array:
        """By how much, relatively, each rival beats the answer if the theory is true."""
        losses = self._side(_Losses, tuple(filter(self.restates_rows, theory)), n_lines)
        in_terms = tuple(m for m in theory if m.penalty or m.units is not None)
        terms = self._side(_Terms, in_terms, n_lines)
        if losses is None or terms is None:
            return np.array([np.inf])
        by_task, by_term = np.ones(losses.shape[1]), np.ones(terms.shape[1])
        for mistake in theory:
            if mistake.scaling:
                by_task[1:] *= 1.0 if self.restates_rows(mistake) else mistake.scaling.losses
                by_term[1:] *= mistake.scaling.terms
        objectives = losses @ by_task + terms @ by_term
        size = max(np.abs(losses[0]) @ by_task + np.abs(terms[0]) @ (by_term * self._sized), 1e-300)
        return (objectives[0] - objectives[1:] - self._doubts[1 : len(losses)]) / size

    def alike(self, first: Theory, second: Theory) -> bool:
        """Whether the rivals cannot tell two theories apart."""
        one, other = self.leads(first), self.leads(second)
        with np.errstate(all="ignore"):
            return bool(np.all(np.abs(one - other) <= 1e-6 * np.abs(other).clip(max=1).max()))

    def fit(self) -> Scaling | None:
        """Other strengths under which the rivals' lead is least: a linear program.

        A witness suits only the terms' own proportions, so with one the loss's factor is fitted.
        """
        losses, terms = self._side(_Losses, ()), self._side(_Terms, ())
        assert losses is not None and terms is not None
        free = losses[:, 1:].sum(axis=1, keepdims=True) if self.trial.brackets else terms[:, 1:]
        totals = losses.sum(axis=1) + terms.sum(axis=1)
        points = np.column_stack([totals - free.sum(axis=1), free])
        savings = points[0] - points[1:][totals[1:] < HUGE]
        if not savings[:, 1:].size:
            return None
        savings *= 1e3 / (np.abs(savings).max() or 1.0)
        result = linprog(
            np.r_[np.zeros(free.shape[1]), 1.0],
            A_ub=np.column_stack([savings[:, 1:], -np.ones(len(savings))]),
            b_ub=-savings[:, 0],
            bounds=[*[(0.0, WIDEST_FACTOR)] * free.shape[1], (None, None)],
        )
        if not (result.success and 1 / WIDEST_FACTOR < result.x[:-1].max() < WIDEST_FACTOR / 2):
            return None
        if np.allclose(result.x[:-1], 1.0, atol=0.02):
            return None
        if self.trial.brackets:
            return Scaling.of(self.problem, result.x[0])
        return Scaling.of(self.problem)._replace(terms=np.maximum(result.x[:-1], 0.0))

    def _side(
        self, kind: type[_Losses | _Terms], theory: Theory, n_lines: int | None = None
    ) -> Array | None:
        """A row for each point, or None if the theory makes no problem that the answer fits."""
        key, lines = (kind, theory), self._lines[:n_lines]
        try:
            side = self._sides[key] if key in self._sides else kind(self.trial, theory)
            while side and side.n_lines < len(lines):
                with np.errstate(all="ignore"):
                    rows = np.nan_to_num([*side.along(lines[side.n_lines])], nan=HUGE)
                side.table = np.vstack([*side.table, *np.minimum(rows, HUGE)])
                side.n_lines += 1
                side = side if side.table[0].max() < HUGE else None
        except (ValueError, IndexError):  # Such as a table of the tasks, applied to the features.
            if not theory:
                raise
            side = None
        self._sides[key] = side
        return side.table[: sum(len(line.mixes) for line in lines)] if side else None


class _Line:
    def __init__(self, trial: Trial, solution: Solution, mixes: list[tuple[float, float]]) -> None:
        problem = trial.judge.problem
        self.W, self.solution, self.mixes = trial.W, solution, mixes
        self.witnesses = [
            with_parts(problem.summed_penalty, end.W, end.witness) for end in (trial, solution)
        ]

    @cached_property
    def roots(self) -> list[Array]:
        """W and V after one rotation, which leaves them at most 2 T rows."""
        both = np.hstack([self.W, self.solution.W])
        values, vectors = np.linalg.eigh(both.T @ both)
        return np.hsplit(np.sqrt(values.clip(0))[:, None] * vectors.T, 2)


class _Side:
    table = np.zeros((0, 0))
    n_lines = 0


class _Losses(_Side):
    """At each point, what a prior on the intercepts costs and then each task's loss."""

    def __init__(self, trial: Trial, theory: Theory) -> None:
        problem, W = restated(theory, trial.judge.problem, trial.W)
        intercept = best_intercepts(problem, W) if theory else trial.intercept
        self.problem, self.rows = problem, all_rows(problem)
        self.zero = -self.rows.target_levels[self.rows.design.task]
        self.f = predictions(self.rows, W, intercept) - self.zero
        design, data_rows = self.rows.design, self.rows.data_rows
        n, column = design.n_rows, np.zeros(design.n_rows, int)
        column[data_rows] = design.task[data_rows] + 1
        entries = np.ones(n), column, np.arange(n + 1)
        self.sums = sparse.csc_array(entries, (design.n_tasks + 1, n))

    def along(self, line: _Line) -> Iterator[Array]:
        rows, V = self.rows, line.solution.W
        g = predictions(rows, V, best_intercepts(self.problem, V)) - self.zero
        for f in np.array(line.mixes) @ [self.f, g] + self.zero:
            yield self.sums @ rows.risk.values(f)


class _Terms(_Side):
    """At each point, the part of the penalty that no strength changes and then each term."""

    def __init__(self, trial: Trial, theory: Theory) -> None:
        penalty: Penalty = trial.judge.problem.penalty
        self.units = next((m.units for m in theory if m.units is not None), None)
        for mistake in theory:
            if mistake.penalty:
                penalty = mistake.penalty(penalty)
                penalty.check(*trial.W.shape)
        self.penalty = Sum(penalty)

    def along(self, line: _Line) -> Iterator[Array]:
        W, V, (first, second) = line.W, line.solution.W, line.witnesses
        in_parts = any(term.splits for term in self.penalty.terms)  # Of full height.
        if self.units is not None:
            W, V = W * self.units, V * self.units
            first, second = (mapped(end, lambda part: part * self.units) for end in (first, second))
        elif self.penalty.rotation_invariant and not in_parts and len(W) > 2 * W.shape[1]:
            W, V = line.roots
        for a, b in line.mixes:
            fixed, terms = 0.0, []
            point = self.penalty.simple_arguments(a * W + b * V, _mixed(a, first, b, second))
            for term, part, own in point:
                value, cost = term.value_bound(part, own)
                if term.is_constraint:
                    fixed += value
                elif prices_kernel(term):
                    fixed += value
                    terms.append(cost)
                else:
                    terms.append(value + cost)
            yield np.array([fixed, *terms])


def _mixed(a: float, first: Witness, b: float, second: Witness) -> Witness:
    """A witness for ``a W + b V``, from those for W and V."""
    part, kernel = first.W, first.kernel
    if part is not None:
        part = a * part if second.W is None else a * part + b * second.W
    if kernel is not None and second.kernel is not None:
        kernel = (a * kernel + b * second.kernel) / (a + b)
    terms = tuple(_mixed(a, own, b, second.term(k)) for k, own in enumerate(first.terms))
    return Witness(W=part, kernel=kernel, terms=terms)
