"""The repair of theta where each of many groups of tasks has its own free weights.

Under a graph penalty the groups are the components, and X' theta must sum to zero in each.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.linalg.cholesky import inverse_roots
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations

MOST_FEATURES = 200
MOST_ENTRIES = 100_000_000  # Of the rows made dense, and of the groups' Gram matrices.
PIVOT_FLOOR = 1e-14  # Lets a group have fewer independent rows than constraints.


def fit_in_memory(n_rows: int, n_features: int, n_groups: int) -> bool:
    entries = n_features * max(n_rows, n_groups * n_features)
    return n_features <= MOST_FEATURES and entries <= MOST_ENTRIES


class GroupConstraints:
    """In each group of tasks, the sum of theta_i x_ij must vanish for the given features j.

    ``inner`` holds further constraints, on groups that lie within these.
    """

    def __init__(
        self,
        rows: Observations,
        group: Array,
        features: Array,
        inner: GroupConstraints | None = None,
    ) -> None:
        design, self.inner = rows.design, inner
        self.rows, self.group, self.n_groups = rows, group[design.task], group.max() + 1
        self.order = np.argsort(self.group, kind="stable") if self.n_groups > 1 else slice(None)
        X = design.X if len(features) == design.n_features else design.X[:, features]
        self.by_task = design.dense() if X is design.X else design.with_features(as_dense(X))
        self.by_group = self._grouped(self.by_task.columns)
        self.magnitudes = self._grouped(np.abs(self.by_task.columns))

    def _grouped(self, columns: Array) -> Design:
        return Design.of_columns(columns[:, self.order], self.group[self.order], self.n_groups)

    def unmet(self, theta: Array) -> Array:
        """For each row, whether its group's constraints are missed by more than rounding."""
        own = theta[self.order]
        rounding = 1e-13 * np.abs(own) + 1e-15 * np.abs(own).max(initial=0.0)
        excess = np.abs(self.by_group.correlate(own)) - self.magnitudes.correlate(rounding)
        missed = excess.max(axis=0) > 0
        if self.inner is not None:
            missed[self.group[self.inner.unmet(theta)]] = True
        return missed[self.group]

    def move(self, theta: Array, room: Array, unmet: Array) -> Array:
        """The least change, relative to each row's room, whose removal meets the constraints."""
        return room * self._regression(room)(theta) * unmet

    def _regression(self, room: Array) -> Callable[[Array], Array]:
        """The map from theta to the least squares fit of theta / room, weighted by room."""
        design, inner = self.by_task, self.inner and self.inner._regression(room)
        if self.rows.fit_intercept:  # Moves along centred columns keep each task's sum at zero.
            means = design.correlate(room) / np.maximum(design.task_sums(room), 1e-300)
            design = design.less_by_task(means.T)
        if inner:  # In the same way, these keep the inner constraints.
            columns = self._grouped(np.array([x - inner(room * x) for x in design.columns]))
        else:
            columns = self.by_group if design is self.by_task else self._grouped(design.columns)
        grams = columns.grams(room[self.order])
        diagonals = np.einsum("gjj->gj", grams)
        diagonals *= 1 + PIVOT_FLOOR
        roots = inverse_roots(grams)

        def fit(theta: Array) -> Array:
            half = np.einsum("gjk,kg->gj", roots, columns.correlate(theta[self.order]))
            fitted = np.empty(len(theta))
            fitted[self.order] = columns.predict(np.einsum("gjk,gj->kg", roots, half))
            return fitted + inner(theta) if inner else fitted

        return fit
