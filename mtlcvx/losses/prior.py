"""The risk of the data, plus a prior on the intercepts in the form of one more row for each task.

That row has the squared loss, and its weight is the prior's strength. Under shrinkage the rows
aim at their own mean m, which is a variable of the problem.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from mtlcvx.arrays import Array
from mtlcvx.linalg.bisection import enclose
from mtlcvx.losses.builtin import Squared
from mtlcvx.losses.risk import MixedRisk, Risk, Rows


class Spread(Risk):
    """c/2 times the sum of (r - mean r)^2, for r = y - f and rows of equal weight c.

    The conjugate is finite only where theta sums to zero. The certificate checks that, beside the
    intercepts' constraints. ``form`` is that of m = 0, and a method that reads it must find m too.
    """

    by_row = False

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.form = Squared().dual_form(rows.y)

    def values(self, f: Array) -> Array:
        return self.theta_at(f) ** 2 / (2 * self.c)

    def theta_at(self, f: Array) -> Array:
        return self.into_domain(self.c * (self.rows.y - f))

    def conjugates(self, theta: Array) -> Array:
        return theta * (theta / (2 * self.c) - self.rows.y)

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        free, shares = (q * theta + self.c * (self.rows.y - f)) / (1 + q), 1 / (1 + q)
        return free - shares * free.sum() / shares.sum()

    def into_domain(self, theta: Array) -> Array:
        return theta - theta.mean()

    def room(self, theta: Array) -> Array:
        return np.zeros(len(theta))  # No row can move alone.


class Parabolas(NamedTuple):
    """Each task's loss near one constant b for all: ``-slope d + curvature d^2 / 2`` at b + d."""

    b: float
    slopes: Array
    curvatures: Array

    @classmethod
    def of(cls, risk: Risk, task: Array) -> Parabolas:
        """The curvature is a rough one, except under the squared loss."""
        (b,), theta = risk.best_shifts(None, np.zeros(len(task), dtype=int), 1)
        loss = risk.total(np.full(len(task), b)) - risk.least.sum()
        curvature = theta @ (theta / risk.c) / (2 * loss) if loss > 0 else 0.0
        return cls(b, np.bincount(task, theta), np.bincount(task, risk.c) * (curvature or 1.0))


class RiskWithPrior(MixedRisk):
    """Each task's rows of ``data``, and then its row of the ``prior``."""

    def __init__(self, data: Risk, prior: Risk) -> None:
        self.data, self.prior, self.shrunk = data, prior, not prior.by_row
        self._ends = np.searchsorted(data.rows.task, prior.rows.task, side="right")
        self.prior_rows = self._ends + np.arange(len(self._ends))
        self.data_rows = np.delete(np.arange(len(data.c) + len(prior.c)), self.prior_rows)
        columns = zip(data.rows[:3], prior.rows[:3], strict=True)
        rows = Rows(*(np.insert(given, self._ends, added) for given, added in columns))
        super().__init__(rows, [(data, self.data_rows), (prior, self.prior_rows)])

    def parts(self) -> list[tuple[Risk, Array]]:
        return [(risk, self.data_rows[own]) for risk, own in self.data.parts()]

    def with_model(self, model: Risk, row: Array) -> tuple[Risk, Array]:
        risk = RiskWithPrior(model, self.prior)
        return risk, np.insert(row, risk._ends, self.prior_rows)

    @cached_property
    def _parabolas(self) -> Parabolas:
        return Parabolas.of(self.data, np.searchsorted(self.prior.rows.task, self.data.rows.task))

    def _weights(self, caution: float) -> Array:
        """Each task's curvature in m, with its intercept at the best value for each m."""
        return 1 / (1 / self.prior.c + 1 / (caution * self._parabolas.curvatures))

    def mean_curvature(self, caution: float) -> float:
        """That of the optimal value at W = 0, were the loss ``caution`` times as curved."""
        return float(self._weights(caution).sum())

    @cached_property
    def rough_mean(self) -> float:
        b, slopes, curvatures = self._parabolas
        best = b + slopes / curvatures - self.prior.rows.y
        return float(np.average(best, weights=self._weights(1.0))) if self.shrunk else 0.0

    def rough_shifts(self, group: Array, n_groups: int) -> tuple[Array, Array]:
        (b, slopes, curvatures), (y, strengths, tasks, _) = self._parabolas, self.prior.rows
        shifts, aim = np.zeros(n_groups), y + self.rough_mean
        shifts[tasks] = b + (slopes + strengths * (aim - b)) / (curvatures + strengths)
        return shifts, self.theta_at(shifts[group])

    def best_shifts(self, f: Array | None, group: Array, n_groups: int) -> tuple[Array, Array]:
        if not self.shrunk:
            return super().best_shifts(f, group, n_groups)
        rows = self.prior.rows

        def held_at(m: Any) -> tuple[Array, Array]:
            held = RiskWithPrior(self.data, Squared().risk(rows._replace(y=rows.y + m)))
            return held.best_shifts(f, group, n_groups)

        def slope(m: Any) -> Array:
            return held_at(m)[1][self.prior_rows].sum()

        size: Any = np.abs(self.rows.y - (0.0 if f is None else f)).mean() or 1.0
        low, high = enclose(slope, np.array(self.rough_mean), size)
        crosses = slope(low) * slope(high) < 0  # It may not, if all the rows are of one class.
        return held_at(
            scipy.optimize.brentq(slope, low, high, xtol=1e-14 * size) if crosses else high
        )
