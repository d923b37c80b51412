"""The rows' part of the central path.

A row's dual variable g = theta / c lies in its box. With a multiplier z for each finite end,

    f + psi'(g) = z_low - z_high,    (g - low) z_low = mu,    (high - g) z_high = mu.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses.dual_form import DualTable, dual_curvature, dual_slope, row_shape
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning

LOW, HIGH = 0, 1


class LossBarrier:
    """Turns each row's conditions into ``change in theta = h * (target - change in f)``.

    ``slack`` and ``z`` have a row for each end of the box. An end at infinity has z = 0.
    """

    def __init__(self, rows: Observations, overshoot: bool) -> None:
        design, origin = rows.design, rows.origin
        self.overshoot = tuning.OVERSHOOT if overshoot else 1.0
        self.floor = tuning.ROW_FLOOR if overshoot else 0.0
        self.table, self.row = rows.dual_table.one_corner_each()
        self.c, self.n_rows = np.array(rows.c[self.row]), design.n_rows

        ends = np.stack([self.table.low, self.table.high])
        finite = np.isfinite(ends)
        self.g = _centre(ends, finite, (origin.theta / rows.c)[self.row])
        self.slack = np.where(finite, np.abs(ends - self.g), 1.0)
        self.barrier_parameter = float((finite @ self.c).sum())
        mu = origin.prediction_squares * origin.curvature / (2 * (rows.c.sum() or 1.0))
        self.z = finite * mu / self.slack
        self.g_change = np.zeros_like(self.g)
        self.z_change, self.goals = np.zeros_like(self.z), np.zeros_like(self.z)
        self.theta = self._by_row(self.c * self.g)

    def _by_row(self, values: Array) -> Array:
        whole = isinstance(self.row, slice)
        return values if whole else np.bincount(self.row, values, self.n_rows)

    def linearise(self, f: Array) -> Array:
        """Return h."""
        point = self.g, self.slack, self.z
        self.h, self.residual = _linearise(self.table, self.c, point, f[self.row])
        self.row_h = self._by_row(self.h)
        return self.row_h

    def target(self, mu: float, corrected: bool) -> Array:
        self.targets = self.residual
        if self.barrier_parameter:
            changes = self.g_change, self.z_change, float(corrected)
            self.targets = _aim(self.slack, self.z, changes, mu, self.residual, self.goals)
        if isinstance(self.row, slice):
            return self.targets
        self.row_target = self._by_row(self.h * self.targets) / self.row_h
        return self.row_target

    def follow(self, theta_change: Array) -> float:
        """Work out the whole step, and return how much of it the bounds allow."""
        if not isinstance(self.row, slice):  # The pieces of a row see the same change in f.
            f_change = self.row_target - theta_change / self.row_h
            theta_change = self.h * (self.targets - f_change[self.row])
        self.g_change = theta_change / self.c
        if not self.barrier_parameter:
            return np.inf
        growth = _follow(self.slack, self.z, self.goals, self.g_change, self.z_change)
        return -self.overshoot / growth.min(initial=-1e-3)

    def complementarity(self, length: float = 0.0) -> float:
        return _complementarity(self.c, self.slack, self.z, self.g_change, self.z_change, length)

    def move(self, length: float) -> None:
        _move((self.g, self.slack, self.z), self.g_change, self.z_change, length, self.floor)
        self.theta = self._by_row(self.c * self.g)


def _centre(ends: Array, finite: Array, at_origin: Array) -> Array:
    """The middle of a box; zero in an unbounded one; otherwise a typical distance from its end."""
    total = np.where(finite, ends, 0.0).sum(axis=0)
    if finite.all():
        return total / 2
    distance = (np.abs(total) + np.abs(total - at_origin)) / 2
    inward = (1.0 * finite[LOW] - finite[HIGH]) * np.where(distance > 0, distance, 0.5)
    return np.where(finite.all(axis=0), total / 2, total + inward)


@compiled
def _linearise(
    table: DualTable, c: Array, point: tuple[Array, Array, Array], f: Array
) -> tuple[Array, Array]:
    (g, slack, z), h, residual = point, np.empty(len(f)), np.empty(len(f))
    for i in range(len(f)):
        shape, below, above = row_shape(table, i), slack[LOW, i], slack[HIGH, i]
        barrier = z[LOW, i] / below + z[HIGH, i] / above
        h[i] = c[i] / (dual_curvature(shape, below, above) + barrier)
        residual[i] = -f[i] - dual_slope(shape, table.target[i], g[i], below, above)
    return h, residual


@compiled
def _aim(
    slack: Array,
    z: Array,
    changes: tuple[Array, Array, float],
    mu: float,
    residual: Array,
    goals: Array,
) -> Array:
    """Set ``goals`` to the next multipliers, were g not to change, and return the targets."""
    (g_change, z_change, corrected), targets = changes, residual.copy()
    for end in range(2):
        sign = 1.0 - 2.0 * end
        for i in range(len(targets)):
            product = mu - corrected * sign * g_change[i] * z_change[end, i]
            goals[end, i] = product / slack[end, i] if z[end, i] > 0.0 else 0.0
            targets[i] += sign * goals[end, i]
    return targets


@compiled
def _follow(slack: Array, z: Array, goals: Array, g_change: Array, z_change: Array) -> Array:
    """Set the multipliers' change, and return each row's least relative growth."""
    least = np.zeros(len(g_change))
    for end in range(2):
        sign = 1.0 - 2.0 * end
        for i in range(len(least)):
            growth = sign * g_change[i] / slack[end, i]
            z_change[end, i] = goals[end, i] - z[end, i] * (1.0 + growth)
            other = z_change[end, i] / z[end, i]
            lesser = growth if growth < other else other
            least[i] = lesser if z[end, i] > 0.0 and lesser < least[i] else least[i]
    return least


@compiled
def _move(
    point: tuple[Array, Array, Array], g_change: Array, z_change: Array, length: float, floor: float
) -> None:
    """Take the step, except that no slack or multiplier falls below ``floor`` times its value."""
    g, slack, z = point
    for i in range(len(g)):
        low, high = z[LOW, i] > 0.0, z[HIGH, i] > 0.0
        step = length * g_change[i]
        least, most = (floor - 1.0) * slack[LOW, i], (1.0 - floor) * slack[HIGH, i]
        step = least if low and step < least else most if high and step > most else step
        g[i] += step
        slack[LOW, i] += step if low else 0.0
        slack[HIGH, i] -= step if high else 0.0
    for end in range(2):
        for i in range(len(g)):
            moved, least = z[end, i] + length * z_change[end, i], floor * z[end, i]
            z[end, i] = moved if moved > least else least


@compiled
def _complementarity(
    c: Array, slack: Array, z: Array, g_change: Array, z_change: Array, length: float
) -> float:
    total = 0.0
    for i in range(len(c)):
        step = length * g_change[i]
        low = (slack[LOW, i] + step) * (z[LOW, i] + length * z_change[LOW, i])
        total += c[i] * (low + (slack[HIGH, i] - step) * (z[HIGH, i] + length * z_change[HIGH, i]))
    return total
