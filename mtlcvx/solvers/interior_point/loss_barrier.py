"""The rows' part of the central path.

A row's dual variable g = theta / c lies in its box. With a multiplier z for each finite end,

    f + psi'(g) = z_low - z_high,    (g - low) z_low = mu,    (high - g) z_high = mu.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses.dual_form import DualTable, dual_curvature, dual_slopes
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.box import HIGH, LOW, Box


class LossBarrier(Box):
    """Turns each row's conditions into ``change in theta = h * (target - change in f)``."""

    most_overshoot = tuning.ROWS_OVERSHOOT  # Many rows share a weight, so each matters less.

    def __init__(self, rows: Observations) -> None:
        origin, self.n_rows = rows.origin, rows.design.n_rows
        self.table, self.row = rows.dual_table.one_corner_each()
        ends = np.stack([self.table.low, self.table.high])
        g = _centre(ends, (origin.theta / rows.c)[self.row])
        mu = origin.prediction_squares * origin.curvature / (2 * (rows.c.sum() or 1.0))
        super().__init__(g, ends, np.array(rows.c[self.row]), mu)
        self.theta = self._by_row(self.theta)

    def _by_row(self, values: Array) -> Array:
        whole = isinstance(self.row, slice)
        return values if whole else np.bincount(self.row, values, self.n_rows)

    def linearise(self, f: Array) -> float:
        """Set ``row_h``, and return about the rows' share of the duality gap."""
        point = self.g, self.slack, self.z
        self.h, self.residual, gap = _linearise(self.table, self.c, point, f[self.row])
        self.row_h = self._by_row(self.h)
        return gap

    def target(self, mu: float) -> Array:
        self.targets = self.aim(self.residual, mu)
        if isinstance(self.row, slice):
            return self.targets
        self.row_target = self._by_row(self.h * self.targets) / self.row_h
        return self.row_target

    def follow(self, theta_change: Array) -> float:
        if not isinstance(self.row, slice):  # The pieces of a row see the same change in f.
            f_change = self.row_target - theta_change / self.row_h
            theta_change = self.h * (self.targets - f_change[self.row])
        return super().follow(theta_change)

    def move(self, length: float) -> None:
        super().move(length)
        self.theta = self._by_row(self.theta)


def _centre(ends: Array, at_origin: Array) -> Array:
    """The middle of a box; zero in an unbounded one; otherwise a typical distance from its end."""
    finite = np.isfinite(ends)
    total = np.where(finite, ends, 0.0).sum(axis=0)
    if finite.all():
        return total / 2
    distance = (np.abs(total) + np.abs(total - at_origin)) / 2
    inward = (1.0 * finite[LOW] - finite[HIGH]) * np.where(distance > 0, distance, 0.5)
    return np.where(finite.all(axis=0), total / 2, total + inward)


@compiled
def _linearise(
    table: DualTable, c: Array, point: tuple[Array, Array, Array], f: Array
) -> tuple[Array, Array, float]:
    (g, slack, z), h, gap = point, np.empty(len(f)), 0.0
    below, above, low, high = slack[LOW], slack[HIGH], table.low, table.high
    family, own, residual = table.family, table.curvature, dual_slopes(table, g, below, above)
    for i in range(len(f)):
        curvature = dual_curvature((int(family[i]), own[i], 0.0), below[i], above[i])
        h[i] = c[i] / (curvature + z[LOW, i] / below[i] + z[HIGH, i] / above[i])
        residual[i] = r = -f[i] - residual[i]
        # The best g for this f lies where the curvature or an end of the box stops it.
        room, free = high[i] - g[i] if r > 0.0 else g[i] - low[i], abs(r) / curvature / 2
        gap += c[i] * abs(r) * (free if free < room else room)
    return h, residual, gap
