"""The empirical risk: a loss, with the targets and weights of the rows that it is applied to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.bisection import bisect, enclose
from mtlcvx.losses.dual_form import DualForm


class Rows(NamedTuple):
    """Targets, weights, the task of each row, and what is added to its prediction, if anything."""

    y: Array
    c: Array
    task: Array
    offset: Array | None = None

    def only(self, kept: Array) -> Rows:
        offset = None if self.offset is None else self.offset[kept]
        return Rows(self.y[kept], self.c[kept], self.task[kept], offset)

    def shifted(self, f: Array) -> Array:
        return f if self.offset is None else f + self.offset


class Risk(ABC):
    """A convex function L of the vector f of predictions, as solvers and certificates see it.

    Its dual variable is theta, which is -L'(f) at the optimum. Results have one entry per row; a
    loss on a whole task shares its value among the task's rows.
    """

    form: DualForm | None = None  # With the offset taken in.
    by_row = True  # Whether each row's loss depends on its own prediction alone.

    def __init__(self, rows: Rows) -> None:
        self.rows, self.c = rows, rows.c

    @abstractmethod
    def values(self, f: Array) -> Array:
        """Entries that add up to L(f)."""

    @abstractmethod
    def theta_at(self, f: Array) -> Array:
        """Minus a subgradient of L."""

    @abstractmethod
    def conjugates(self, theta: Array) -> Array:
        """Entries that add up to at least L*(-theta). They are infinite outside its domain."""

    @abstractmethod
    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        """Minimise ``L*(-new) + f . new + sum(q (new - theta)^2 / c) / 2``: the prox, in the dual.

        ``q`` is the same for all the rows of a task.
        """

    def parts(self) -> list[tuple[Risk, Array]]:
        """The plain risks of the data, each with the positions of its rows."""
        return [(self, np.arange(len(self.c)))]

    def with_model(self, model: Risk, row: Array) -> tuple[Risk, Array]:
        """This risk with a model in place of its `parts`, and the row behind each of its rows."""
        return model, row

    def minimisers(self) -> tuple[Array, Array]:
        """If the risk is `by_row`, predictions just below and just above each row's minimum."""
        raise NotImplementedError

    def total(self, f: Array) -> float:
        return float(self.values(f).sum())

    @cached_property
    def least(self) -> Array:
        """`values` where L is least, which is zero unless the loss has a constant in it."""
        return np.zeros(len(self.c))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest theta of each row."""
        return np.full(len(self.c), -np.inf), np.full(len(self.c), np.inf)

    def into_domain(self, theta: Array) -> Array:
        """A point near theta at which the conjugate is finite."""
        return np.minimum(np.maximum(theta, self.box[0]), self.box[1])

    def dual_scale(self, theta: Array) -> float:
        """The largest s <= 1 that puts ``s * theta`` in the domain, for a theta in the box."""
        return 1.0

    def room(self, theta: Array) -> Array:
        """How far each theta can move before the dual objective has a corner; c if for ever."""
        room = np.minimum(theta - self.box[0], self.box[1] - theta)
        return np.where(room < np.inf, room, self.c)

    def signs(self) -> tuple[Array, Array]:
        """For each row, whether theta may be positive and whether it may be negative."""
        either = np.ones(len(self.c), dtype=bool)
        return either, either

    def shortfalls(self, f: Array) -> Array:
        """Where theta has one sign, how far f must move that way to leave the row no loss."""
        return np.zeros(len(self.c))

    def best_shifts(self, f: Array | None, group: Array, n_groups: int) -> tuple[Array, Array]:
        """The constant that is best added to f in each group, and a theta that proves it best.

        None stands for f = 0.
        """
        base = np.zeros(len(self.c)) if f is None else f

        def slopes(b: Array) -> Array:
            return -np.bincount(group, self.theta_at(base + b[group]), n_groups)

        width = np.zeros(n_groups)
        np.maximum.at(width, group, np.abs(self.rows.y - self.rows.shifted(base)))
        with np.errstate(all="ignore"):
            low, high = enclose(slopes, np.zeros(n_groups), np.where(width > 0, width, 1.0))
            low, high = bisect(slopes, low, high)
            if (high - low > 1e-12 * np.abs(high)).any():  # The root is far smaller than y is.
                low, high = bisect(slopes, low, high)
        return (low + high) / 2, self._balanced_between(base, low, high, group)

    def rough_shifts(self, group: Array, n_groups: int) -> tuple[Array, Array]:
        """`best_shifts` at f = 0 or, where that is slow, a guess that is exact for squares."""
        return self.best_shifts(None, group, n_groups)

    def _balanced_between(self, f: Array, low: Array, high: Array, group: Array) -> Array:
        """The mix of the subgradients on both sides of a corner that sums to zero in each group."""
        below, above = (self.theta_at(f + b[group]) for b in (low, high))
        excess, shortfall = (np.bincount(group, side, len(low)) for side in (below, -above))
        share = excess / np.where(excess + shortfall > 0, excess + shortfall, 1.0)
        return below + np.clip(share, 0.0, 1.0)[group] * (above - below)


class MixedRisk(Risk):
    """Different risks on different rows. ``parts`` pairs each with the positions of its rows."""

    def __init__(self, rows: Rows, parts: list[tuple[Risk, Array]]) -> None:
        super().__init__(rows)
        self._parts, self.by_row = parts, all(risk.by_row for risk, _ in parts)
        forms = [risk.form for risk, _ in parts if risk.form is not None]
        if len(forms) == len(parts):
            self.form = DualForm(*map(self._joined, zip(*forms, strict=True)))

    def parts(self) -> list[tuple[Risk, Array]]:
        return self._parts

    def _joined(self, pieces: Any) -> Array:
        whole = np.zeros(len(self.c))
        for (_, own), piece in zip(self._parts, pieces, strict=True):
            whole[own] = piece
        return whole

    def values(self, f: Array) -> Array:
        return self._joined(risk.values(f[own]) for risk, own in self._parts)

    def theta_at(self, f: Array) -> Array:
        return self._joined(risk.theta_at(f[own]) for risk, own in self._parts)

    def conjugates(self, theta: Array) -> Array:
        return self._joined(risk.conjugates(theta[own]) for risk, own in self._parts)

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        return self._joined(risk.dual_step(theta[own], f[own], q[own]) for risk, own in self._parts)

    @cached_property
    def least(self) -> Array:
        return self._joined(risk.least for risk, _ in self._parts)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        low, high = zip(*(risk.box for risk, _ in self._parts), strict=True)
        return self._joined(low), self._joined(high)

    def into_domain(self, theta: Array) -> Array:
        return self._joined(risk.into_domain(theta[own]) for risk, own in self._parts)

    def dual_scale(self, theta: Array) -> float:
        return min(risk.dual_scale(theta[own]) for risk, own in self._parts)

    def room(self, theta: Array) -> Array:
        return self._joined(risk.room(theta[own]) for risk, own in self._parts)

    def signs(self) -> tuple[Array, Array]:
        rises, falls = zip(*(risk.signs() for risk, _ in self._parts), strict=True)
        return self._joined(rises) > 0, self._joined(falls) > 0

    def shortfalls(self, f: Array) -> Array:
        return self._joined(risk.shortfalls(f[own]) for risk, own in self._parts)
