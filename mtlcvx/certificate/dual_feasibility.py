"""The linear constraints of the dual problem, and the test that a theta meets them.

The certificate applies this test itself, so a fault in the repair can only loosen a bound.
"""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import base
from mtlcvx.problem.observations import Observations

ROUNDING = 1e-11  # A sum this small beside its terms counts as zero.


class Freedom(NamedTuple):
    """The parts of U = X' theta that must vanish."""

    directions: Array  # U times these columns,
    entries: Array  # these entries,
    features: Array = np.zeros(0, dtype=int)  # and the rows of these features,
    span: Array | None = None  # or only their parts in this span, if R* ignores the rest.
    patches: tuple[tuple[Array, Array], ...] = ()  # Also these features' rows, times that column.

    @property
    def any(self) -> bool:
        return bool(
            self.directions.size or self.entries.any() or len(self.features) or self.patches
        )

    def is_respected(self, rows: Observations, theta: Array, U: Array) -> bool:
        if not self.any:
            return True
        # By the Cauchy-Schwarz inequality, no term of a sum in row j of U is larger than this.
        limits = ROUNDING * np.sqrt(rows.column_squares * (theta @ (theta / rows.c)))[:, None]
        entries = np.broadcast_to(self.entries, (len(U), self.entries.shape[1]))
        own_rows = np.flatnonzero(entries.any(axis=1))
        chosen = U[self.features] if self.span is None else U[self.features] @ self.span
        return bool(
            (not self.directions.size or (np.abs(U @ self.directions) <= limits).all())
            and (np.abs(U[own_rows] * entries[own_rows]) <= limits[own_rows]).all()
            and (np.abs(chosen) <= limits[self.features]).all()
            and all((np.abs(U[own] @ column) <= limits[own]).all() for own, column in self.patches)
        )

    def cleared(self, U: Array) -> Array:
        """U without the rounding errors in those parts."""
        if len(self.features) or self.patches:
            U = U.copy()
            U[self.features] = 0.0
        for features, column in self.patches:
            U[features] = base.without(U[features], column)
        return base.cleared(base.without(U, self.directions), self.entries)


def is_balanced(rows: Observations, theta: Array, slack: float = ROUNDING) -> bool:
    """Whether theta sums to zero in each task that has an intercept, and over any shrunk ones."""
    if not rows.fit_intercept:
        return True
    sums, sizes = rows.design.task_sums(theta), rows.design.task_sums(np.abs(theta))
    shared = 0.0 if rows.shrinkage is None else theta[rows.shrinkage.prior_rows].sum()
    return bool((np.abs(sums) <= slack * sizes).all() and abs(shared) <= slack * sizes.sum())
