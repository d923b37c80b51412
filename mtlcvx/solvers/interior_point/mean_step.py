"""Newton's step in the mean m of shrunk intercepts: one more unknown, and one more equation.

The rows of the prior see their predictions less m, and their theta must sum to zero. That sum is
linear in the step in m, so a second solve of the predictor's equations gives its slope.
"""

from collections.abc import Callable
from typing import TypeAlias

from mtlcvx.arrays import Array
from mtlcvx.losses.prior import RiskWithPrior

Direction: TypeAlias = tuple[Array, Array, float]  # The changes in theta and f, and how far to go.


class MeanStep:
    def __init__(self, risk: RiskWithPrior) -> None:
        self.rows, self.step = risk.prior_rows, 0.0
        self.slope, self.steepest = risk.mean_curvature(1.0), risk.prior.c.sum()

    def direction(
        self, solve: Callable[[Array], Direction], theta: Array, target: Array, mu: float
    ) -> Direction:
        def at(step: float) -> tuple[Direction, float]:
            moved = target.copy()
            moved[self.rows] += step
            theta_change, f_change, length = solve(moved)
            f_change[self.rows] -= step
            return (theta_change, f_change, length), (theta + theta_change)[self.rows].sum()

        if mu:  # The corrector keeps the predictor's step.
            return at(self.step)[0]
        first = at(0.0)[1]
        step = -first / self.slope
        direction, second = at(step)
        if step and (slope := (second - first) / step) > 0:
            self.slope = min(slope, self.steepest)
        self.step = step - second / self.slope
        return direction
