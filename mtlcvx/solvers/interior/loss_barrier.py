"""The rows' part of the central path.

With a = y * pull in (0, largest pull) and multipliers ``below`` and ``above`` for its bounds,

    f + psi'(pull) = y (below - above),    a * below = mu,    (largest - a) * above = mu.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.compiled import compiled
from mtlcvx.losses import dual_curvature, dual_slope
from mtlcvx.observations import Observations

PULL, ROOM, BELOW, ABOVE = range(4)


class LossBarrier:
    """Turns each row's conditions into ``change in theta = h * (target - change in f)``."""

    def __init__(self, rows: Observations) -> None:
        self.rows, loss = rows, rows.loss
        self.sides = int(loss.classification) + int(np.isfinite(loss.largest_pull))
        self.degree = self.sides * rows.c.sum()
        self.point = np.zeros((4, len(rows.y)))
        self.point[ROOM] = 0.5
        if self.sides:
            self.point[PULL], self.point[BELOW : BELOW + self.sides] = 0.5 * rows.y, 1.0
        self.change = np.zeros_like(self.point)

    @property
    def theta(self) -> Array:
        return self.rows.c * self.point[PULL]

    def linearise(self, f: Array) -> Array:
        """Return h."""
        rows = self.rows
        self.h, self.residual = _linearise(rows.loss.code, rows.y, rows.c, self.point, f)
        return self.h

    def target(self, mu: float, corrected: bool) -> Array:
        if not (self.sides and (mu or corrected)):
            self.goals = np.zeros((2, len(self.h)))
            return self.residual
        predicted = self.change if corrected else np.zeros_like(self.change)
        self.goals, target = _correct(self.sides, self.rows.y, self.point, predicted, mu)
        return self.residual + target

    def follow(self, theta_change: Array) -> float:
        """Work out the whole step, and return how much of it stays inside the bounds."""
        rows = self.rows
        np.divide(theta_change, rows.c, out=self.change[PULL])
        return _follow(self.sides, rows.y, self.point, self.goals, self.change)

    def complementarity(self, length: float = 0.0) -> float:
        return _complementarity(self.rows.y, self.rows.c, self.point, self.change, length)

    def move(self, length: float) -> None:
        self.point += length * self.change


@compiled
def _linearise(code: int, y: Array, c: Array, point: Array, f: Array) -> tuple[Array, Array]:
    h, residual = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        pull = point[PULL, i]
        barrier = point[ABOVE, i] / point[ROOM, i]
        if point[BELOW, i] > 0.0:
            barrier += point[BELOW, i] / (y[i] * pull)
        h[i] = c[i] / (dual_curvature(code, y[i], pull) + barrier)
        residual[i] = -f[i] - dual_slope(code, y[i], pull)
    return h, residual


@compiled
def _correct(sides: int, y: Array, point: Array, change: Array, mu: float) -> tuple[Array, Array]:
    goals, target = np.zeros((2, len(y))), np.empty(len(y))
    for i in range(len(y)):
        goals[0, i] = (mu - y[i] * change[PULL, i] * change[BELOW, i]) / (y[i] * point[PULL, i])
        if sides == 2:
            goals[1, i] = (mu - change[ROOM, i] * change[ABOVE, i]) / point[ROOM, i]
        target[i] = y[i] * (goals[0, i] - goals[1, i])
    return goals, target


@compiled
def _follow(sides: int, y: Array, point: Array, goals: Array, change: Array) -> float:
    fastest = 1e-3  # The greatest relative decrease of anything that must stay positive.
    for i in range(len(y) if sides else 0):
        growth = change[PULL, i] / point[PULL, i]
        change[BELOW, i] = goals[0, i] - point[BELOW, i] * (1.0 + growth)
        decrease = max(-growth, -change[BELOW, i] / point[BELOW, i])
        if sides == 2:
            change[ROOM, i] = -y[i] * change[PULL, i]
            growth = change[ROOM, i] / point[ROOM, i]
            change[ABOVE, i] = goals[1, i] - point[ABOVE, i] * (1.0 + growth)
            decrease = max(decrease, -growth, -change[ABOVE, i] / point[ABOVE, i])
        fastest = max(fastest, decrease)
    return 1.0 / fastest


@compiled
def _complementarity(y: Array, c: Array, point: Array, change: Array, length: float) -> float:
    total = 0.0
    for i in range(len(y)):
        a = y[i] * (point[PULL, i] + length * change[PULL, i])
        room = point[ROOM, i] + length * change[ROOM, i]
        below = point[BELOW, i] + length * change[BELOW, i]
        total += c[i] * (a * below + room * (point[ABOVE, i] + length * change[ABOVE, i]))
    return total
