"""Dual variables g in a box, with a multiplier z for each finite end.

On the central path, (g - low) z_low = mu and (high - g) z_high = mu.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.solvers.interior_point.cones import Overshooting, off_centre

LOW, HIGH = 0, 1


class Box(Overshooting):
    """Each g has a weight c, and ``theta`` is c g.

    ``slack`` and ``z`` have a row for each end of the box. An end at infinity has z = 0.
    """

    def __init__(self, g: Array, ends: Array, c: Array, mu: float) -> None:
        finite = np.isfinite(ends)
        self.g, self.c, self.theta = g, c, c * g
        self.slack = np.where(finite, np.abs(ends - g), 1.0)
        self.z, self.barrier_parameter = finite * mu / self.slack, float((finite @ c).sum())
        self.g_change = np.zeros_like(g)
        self.z_change, self.goals, self.zeros = np.zeros((3, *self.z.shape))

    def aim(self, residual: Array, mu: float) -> Array:
        """``residual`` plus the next z_low - z_high, were g not to change."""
        if not (mu and self.barrier_parameter):
            self.goals[:] = 0.0
            return residual
        return _aim(self.slack, self.z, self.correction, mu, residual, self.goals)

    def correct(self, weight: float, mu: float) -> None:
        changes = self.g_change, self.z_change
        self.correction = _corrected(self.slack, self.z, changes, mu) if weight else self.zeros

    def recentre(self, length: float, mu: float) -> None:
        changes = self.g_change, self.z_change, length
        self.correction = _recentred(self.slack, self.z, changes, mu, self.correction)

    def follow(self, theta_change: Array) -> float:
        """Work out the whole step, and return how much of it the bounds allow."""
        self.g_change = theta_change / self.c
        if not self.barrier_parameter:
            return np.inf
        growth = _follow(self.slack, self.z, self.goals, self.g_change, self.z_change)
        return -self.overshoot / growth.min(initial=-1e-3)

    def complementarity(self, length: float = 0.0) -> float:
        return _complementarity(self.c, self.slack, self.z, self.g_change, self.z_change, length)

    def move(self, length: float) -> None:
        _move((self.g, self.slack, self.z), self.g_change, self.z_change, length, self.floor)
        self.theta = self.c * self.g


@compiled
def _corrected(slack: Array, z: Array, changes: tuple[Array, Array], mu: float) -> Array:
    """The product of the changes that would take each pair to mu and keep ``z ds - s dz``.

    Where the predictor goes far outside the box, this grows only linearly, unlike its ds dz.
    """
    (g_change, z_change), products = changes, np.empty_like(z)
    for end in range(2):
        for i in range(len(g_change)):
            now = slack[end, i] * z[end, i]
            apart = (1.0 - 2.0 * end) * g_change[i] * z[end, i] - slack[end, i] * z_change[end, i]
            products[end, i] = mu + now - np.sqrt(apart * apart + 4.0 * mu * now)
    return products


@compiled
def _recentred(
    slack: Array, z: Array, changes: tuple[Array, Array, float], mu: float, correction: Array
) -> Array:
    (g_change, z_change, length), further = changes, np.empty_like(z)
    for end in range(2):
        for i in range(len(g_change)):
            moved = slack[end, i] + length * (1.0 - 2.0 * end) * g_change[i]
            product = moved * (z[end, i] + length * z_change[end, i])
            further[end, i] = correction[end, i] + off_centre(product, mu)
    return further


@compiled
def _aim(
    slack: Array, z: Array, correction: Array, mu: float, residual: Array, goals: Array
) -> Array:
    """Set ``goals`` to the next multipliers, were g not to change, and return the targets."""
    targets = residual.copy()
    for end in range(2):
        for i in range(len(targets)):
            goal = (mu - correction[end, i]) / slack[end, i]
            goals[end, i] = goal if z[end, i] > 0.0 else 0.0
            targets[i] += (1.0 - 2.0 * end) * goals[end, i]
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
