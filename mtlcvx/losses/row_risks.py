"""The risk of a loss that takes one row at a time: from its derivative alone, or from a table."""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.errors import InconsistentBoundsError
from mtlcvx.linalg.bisection import DOUBLINGS, bisect, enclose
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses.dual_form import DualForm, Shape, coordinate_step
from mtlcvx.losses.risk import Risk, Rows

ROUNDING = 4 * np.finfo(float).eps
PROBES = (1e-2, -1e-2, 1e-5, -1e-5)  # Relative steps at which a tangent is tested.
HAIR = 1e-12  # A relative step that passes a corner and changes nothing else.


class RowLoss(Protocol):
    def value(self, y: Array, f: Array) -> Array: ...
    def derivative(self, y: Array, f: Array) -> Array: ...
    def best_constant(self, mean: Array) -> Array | None: ...


class RowRisk(Risk):
    """Everything that is asked of a risk, by searches in one variable for all the rows at once.

    If s is a subgradient at f, then loss*(s) = s f - loss(f). Between two such slopes, convexity
    bounds the conjugate from above.
    """

    def __init__(self, loss: RowLoss, rows: Rows) -> None:
        super().__init__(rows)
        self.loss = loss

    def values(self, f: Array) -> Array:
        return self.c * self.loss.value(self.rows.y, self.rows.shifted(f))

    def total(self, f: Array) -> float:
        return float(self.c @ self.loss.value(self.rows.y, self.rows.shifted(f)))

    def theta_at(self, f: Array) -> Array:
        return -self.c * self.loss.derivative(self.rows.y, self.rows.shifted(f))

    def conjugates(self, theta: Array) -> Array:
        ends = self._touching(theta)
        first, second = (self.theta_at(f) for f in ends)
        self._require_tangent(ends[0], first)
        heights = []
        for f, own in zip(ends, (first, second), strict=True):
            value = self.values(f)
            heights.append(-own * f - value + ROUNDING * (np.abs(own * f) + np.abs(value)))
        share = (first - theta) / np.where(first > second, first - second, 1.0)
        inside = (second <= theta) & (theta <= first)
        return np.where(inside, heights[0] + share * (heights[1] - heights[0]), np.inf)

    def _require_tangent(self, f: Array, theta: Array) -> None:
        """A wrong derivative agrees with the conjugate that is built from it, so test it here."""
        value, size = self.values(f), np.abs(self.rows.shifted(f)) + self._start[1]
        for step in (probe * size for probe in PROBES):
            rounding = 1e-12 * (np.abs(value) + np.abs(theta) * size + self.c * self._start[1] ** 2)
            below = self.values(f + step) < value - theta * step - rounding
            if below.any():
                i = int(below.argmax())
                raise InconsistentBoundsError(
                    f"The suspect is the loss {self.loss!r}: near y = {self.rows.y[i]:.6g} and "
                    f"f = {self.rows.shifted(f)[i]:.6g} it dips below its own tangent, so its "
                    "derivative is wrong or it is not convex. mtlcvx.testing.check_loss tests it."
                )

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        def excess(new: Array) -> Array:
            return new - self.theta_at(f + q * (new - theta) / self.c)

        plain = self.theta_at(f)
        with np.errstate(all="ignore"):
            low, high = bisect(excess, np.minimum(theta, plain), np.maximum(theta, plain))
        return (low + high) / 2

    def minimisers(self) -> tuple[Array, Array]:
        return self._touching(np.zeros(len(self.c)))

    @cached_property
    def least(self) -> Array:
        return np.minimum(*map(self.values, self.minimisers()))

    def signs(self) -> tuple[Array, Array]:
        has_constant = self.least != 0  # Leaving such rows out would change the objective.
        return (self.box[1] > 0) | has_constant, (self.box[0] < 0) | has_constant

    def shortfalls(self, f: Array) -> Array:
        below, above = self.minimisers()
        return np.where(self.box[1] > 0, above - f, f - below)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        centre, width = self._start
        with np.errstate(all="ignore"):
            low, high = (self.theta_at(centre + side * 2.0**DOUBLINGS * width) for side in (1, -1))
            nearer = (self.theta_at(centre + side * 2.0**30 * width) for side in (1, -1))
            # A slope that is still growing so far out has no limit.
            return (
                np.where(abs(low) <= 2 * abs(next(nearer)), low, -np.inf),
                np.where(abs(high) <= 2 * abs(next(nearer)), high, np.inf),
            )

    @cached_property
    def _start(self) -> tuple[Array, Array]:
        """Where searches begin: near a prediction of zero, as wide as the targets are large."""
        zeros, size = np.zeros(len(self.c)), np.abs(self.rows.y)
        return -self.rows.shifted(zeros), zeros + min(size.max(initial=0.0) or 1.0, 1.0)

    def _touching(self, theta: Array) -> tuple[Array, Array]:
        """Predictions on either side of one at which -theta is a subgradient."""

        def excess(f: Array) -> Array:
            return theta - self.theta_at(f)

        with np.errstate(all="ignore"):
            return bisect(excess, *enclose(excess, *self._start))


class TabulatedRisk(RowRisk):
    """A loss with a `DualForm`, which needs no searches."""

    form: DualForm

    def __init__(self, loss: RowLoss, rows: Rows, form: DualForm) -> None:
        super().__init__(loss, rows)
        self.form = form if rows.offset is None else form._replace(target=form.target - rows.offset)

    def conjugates(self, theta: Array) -> Array:
        form, (low, high) = self.form, self.box
        g = np.minimum(
            np.maximum(theta / self.c, form.low), form.high
        )  # Division may round outward.
        costs = self.c * form.cost(g)
        costs[~((low <= theta) & (theta <= high))] = np.inf
        return costs

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        form, zeros = self.form, np.zeros(len(f))
        shape = form.family, float(form.curvature), float(form.kink)
        by_row = form.target + zeros, form.low + zeros, form.high + zeros
        return self.c * _coordinate_steps(shape, *by_row, theta / self.c, f, q)

    @cached_property
    def least(self) -> Array:
        return np.zeros(len(self.c))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        return self.c * self.form.low, self.c * self.form.high

    def room(self, theta: Array) -> Array:
        room = super().room(theta)
        return np.minimum(room, np.abs(theta)) if self.form.kink else room

    def signs(self) -> tuple[Array, Array]:
        rises, falls = Risk.signs(self)
        return rises & (self.form.high > 0), falls & (self.form.low < 0)

    def shortfalls(self, f: Array) -> Array:
        side = np.where(self.form.high > 0, 1.0, -1.0)
        return self.form.safe_margin() + side * (self.form.target - f)

    def best_shifts(self, f: Array | None, group: Array, n_groups: int) -> tuple[Array, Array]:
        b = None
        if f is None and self.rows.offset is None:
            sums, totals = (np.bincount(group, x, n_groups) for x in (self.c * self.rows.y, self.c))
            b = self.loss.best_constant(sums / np.where(totals > 0, totals, 1.0))
        if b is None:
            return super().best_shifts(f, group, n_groups)
        if self.form.curvature or self.form.family:  # There is no corner to look past.
            return b, self.theta_at(b[group])
        hair = HAIR * np.abs(b)
        return b, self._balanced_between(np.zeros(len(self.c)), b - hair, b + hair, group)


@compiled
def _coordinate_steps(
    shape: Shape, target: Array, low: Array, high: Array, old: Array, f: Array, q: Array
) -> Array:
    g = np.empty(len(f))
    for i in range(len(f)):
        g[i] = coordinate_step(shape, target[i], low[i], high[i], old[i], f[i], q[i])
    return g
