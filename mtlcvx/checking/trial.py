"""How far above the optimum an answer lies: an interval, narrowed until it settles the question."""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass, replace

import numpy as np

from mtlcvx.certificate import Iterate, Lower, upper_bound
from mtlcvx.certificate.best import ROUNDING
from mtlcvx.certificate.crossing import require_consistent
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.arguments import arguments, assembled
from mtlcvx.checking.brackets import Bracket, needs_bracket
from mtlcvx.checking.feasibility import Infeasible, allowed_weights, pinned_matrix, settled_parts
from mtlcvx.checking.intercepts import best_intercepts
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution, allowed_gap
from mtlcvx.solvers.solve import solve

MAX_TIGHTENINGS = 500
FINEST = 1e-11  # The solvers cannot be asked for a smaller relative gap.


@dataclass(frozen=True)
class Judge:
    """A problem, the best solution found for it, and when to give up."""

    problem: Problem
    optimum: Solution
    deadline: float

    @classmethod
    def of(
        cls, problem: Problem, tol: float, deadline: float, start: Solution | None = None
    ) -> Judge:
        seconds = max(deadline - time.perf_counter(), 0.0)
        with warnings.catch_warnings():  # A solve that stops early only widens the interval.
            warnings.filterwarnings("ignore", ".* stopped (at a relative gap|because)")
            optimum = solve(problem, tol=max(tol, FINEST), time_limit=seconds, warm_start=start)
        return cls(problem, optimum, deadline)

    def allowed(self, tol: float) -> float:
        """The largest excess that counts as optimal."""
        return allowed_gap(tol, self.optimum.scale, self.optimum.task_scales)

    @property
    def out_of_time(self) -> bool:
        return time.perf_counter() >= self.deadline


class Trial:
    """An answer before a judge. Raises `Infeasible` if it breaks a constraint."""

    def __init__(self, judge: Judge, answer: Answer) -> None:
        problem = judge.problem
        penalty = problem.summed_penalty
        self.judge, self.W = judge, allowed_weights(penalty, answer.W)
        self._parts = settled_parts(penalty, self.W, answer)
        terms = arguments(penalty, self.W, self._parts)
        pinned = pinned_matrix(penalty, terms, answer)
        self.f = problem.data.predict(self.W)
        given = answer.intercept
        self.intercept = best_intercepts(problem, self.W) if given is None else given
        self.brackets = {
            each.path: Bracket(
                each.term,
                each.W,
                each.witness_in(judge.optimum.witness),
                each.witness_in(answer.hint),
            )
            for each in terms
            if needs_bracket(each.term) and not (each.term.is_zero or each.path in pinned)
        }
        self._pinned = {k: pin.witness for k, pin in pinned.items()}

        f = self.f + self.intercept[problem.data.task_index]
        losses = problem.risk.values(f)
        # The certificate leaves out one-class tasks, trusting their intercepts to remove the loss.
        left_out = np.delete(losses, problem.observations.position).sum()
        self._extra = float(left_out + sum(pin.surcharge for pin in pinned.values()))
        self._evaluate()

    @property
    def witness(self) -> Witness:
        known = self._pinned | {k: bracket.witness for k, bracket in self.brackets.items()}
        return assembled(self.judge.problem.summed_penalty, known, self._parts)

    @property
    def objective(self) -> float:
        """An upper bound on the answer's objective, above it by at most `width`."""
        return self._settled + sum(bracket.upper for bracket in self.brackets.values())

    @property
    def width(self) -> float:
        return sum(bracket.width for bracket in self.brackets.values())

    @property
    def excess(self) -> tuple[float, float]:
        """Bounds on the answer's objective minus the optimum."""
        optimum = self.judge.optimum
        rounding = ROUNDING * abs(optimum.objective)
        most = max(self.objective - optimum.lower_bound, 0.0) + rounding
        least = self.objective - self.width - optimum.objective - rounding
        return min(max(least, 0.0), most), most

    def settle(self, allowed: float, precise: bool = False) -> bool:
        """Narrow the brackets until the excess is known to be within ``allowed`` or beyond it.

        In the second case ``precise`` goes on until they are narrow beside the excess.
        Return whether the excess is within ``allowed``.
        """
        tightenings, step_cost = 0, max(self.W.shape[1] / 30, 1.0) ** 3
        while self.brackets and tightenings < MAX_TIGHTENINGS and not self.judge.out_of_time:
            least, most = self.excess
            # Much is asked while the search is cheap, and less as it goes on.
            precision = min(1e-5 * step_cost * 2.0**tightenings, 0.05) if precise else np.inf
            beyond = least > allowed and self.width <= precision * least
            if most <= allowed or beyond or self.width <= self.judge.optimum.gap / 4:
                break
            max(self.brackets.values(), key=lambda bracket: bracket.width).tighten()
            tightenings += 1
        if tightenings:
            self._evaluate()
        return self.excess[1] <= allowed

    def furthest_task(self) -> int:
        """The task whose loss lies most above its tangent at the optimum, for the task's size."""
        problem, optimum = self.judge.problem, self.judge.optimum
        task, best = problem.data.task_index, problem.data.predict(optimum.W, optimum.intercept)
        f = self.f + self.intercept[task]
        theta = problem.risk.theta_at(best) if optimum.theta is None else optimum.theta
        rise = problem.risk.values(f) - problem.risk.values(best) + theta * (f - best)
        sizes = problem.observations.stated_origin.baselines
        return int(
            np.argmax(np.bincount(task, rise, len(sizes)) / np.where(sizes > 0, sizes, np.inf))
        )

    def appeal(self, tol: float) -> None:
        """Solve the problem more exactly."""
        old = self.judge
        new = Judge.of(old.problem, tol, old.deadline, old.optimum).optimum
        bound = max(new.lower_bound, old.optimum.lower_bound)
        self.judge = replace(old, optimum=replace(new, lower_bound=bound))
        self._evaluate()

    def _evaluate(self) -> None:
        problem, optimum = self.judge.problem, self.judge.optimum
        rows = problem.observations
        point = Iterate(self.W, rows.own_intercepts(self.W, self.intercept), witness=self.witness)
        upper = upper_bound(problem, point)
        total = upper.objective + self._extra
        if np.isinf(total):
            raise Infeasible("The penalty is infinite at W.")
        # The reference's bound is inexact even where the problem is not, and may well be crossed.
        proved = optimum.exact_bounds or not problem.exact
        if total < optimum.lower_bound and optimum.theta is not None and proved:
            lower = Lower(optimum.lower_bound, rows.own_theta(optimum.theta))
            require_consistent(problem, point, upper._replace(objective=total), lower)
        self._settled = total - sum(bracket.upper for bracket in self.brackets.values())
