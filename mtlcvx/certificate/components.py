"""The repair of theta where each of many groups of tasks has its own free weights.

Under a graph penalty the groups are the components, and X' theta must sum to zero in each.
"""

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
    """In each group of tasks, the sum of theta_i x_ij must vanish for the given features j."""

    def __init__(self, rows: Observations, group: Array, features: Array) -> None:
        design = rows.design
        self.rows, self.group, self.n_groups = rows, group[design.task], group.max() + 1
        self.order = np.argsort(self.group, kind="stable")
        X = design.X if len(features) == design.n_features else design.X[:, features]
        self.by_task = design if X is design.X else design.with_features(X)
        self.X = as_dense(X[design.row[self.order]])
        self.by_group, self.magnitudes = self._grouped(self.X), self._grouped(np.abs(self.X))

    def _grouped(self, X: Array) -> Design:
        return Design(X, np.arange(len(X)), self.group[self.order], self.n_groups)

    def unmet(self, theta: Array) -> Array:
        """For each row, whether its group's constraints are missed by more than rounding."""
        theta = theta[self.order]
        rounding = 1e-13 * np.abs(theta) + 1e-15 * np.abs(theta).max(initial=0.0)
        missed = np.abs(self.by_group.correlate(theta)) > self.magnitudes.correlate(rounding)
        return missed.any(axis=0)[self.group]

    def move(self, theta: Array, room: Array, unmet: Array) -> Array:
        """The least change, relative to each row's room, whose removal meets the constraints."""
        design, columns = self.by_task, self.by_group
        if self.rows.fit_intercept:  # Moves along centred columns keep each task's sum at zero.
            means = design.correlate(room) / np.maximum(design.task_sums(room), 1e-300)
            columns = self._grouped(self.X - means.T[design.task[self.order]])
        grams = columns.grams(room[self.order])
        diagonals = np.einsum("gjj->gj", grams)
        diagonals *= 1 + PIVOT_FLOOR
        roots, violations = inverse_roots(grams), columns.correlate(theta[self.order])
        steps = np.einsum("gjk,gj->kg", roots, np.einsum("gjk,kg->gj", roots, violations))
        change = np.empty(len(theta))
        change[self.order] = columns.predict(steps)
        return room * change * unmet
