"""The rows' part of the central path.

With a = y * pull in (0, largest pull) and multipliers ``below`` and ``above`` for its bounds,

    f + psi'(pull) = y (below - above),    a * below = mu,    (largest - a) * above = mu.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses import dual_curvature, dual_slope
from mtlcvx.problem.observations import Observations

PULL, ROOM, BELOW, ABOVE = range(4)

# Among thousands of rows, some always block a long step. So the step may be this many times
# what the bounds allow, and those few rows stop short, at this fraction of where they were.
OVERSHOOT, FLOOR = 3.0, 0.15


class LossBarrier:
    """Turns each row's conditions into ``change in theta = h * (target - change in f)``."""

    def __init__(self, rows: Observations, bold: bool) -> None:
        self.rows, loss = rows, rows.loss
        self.overshoot, self.floor = (OVERSHOOT, FLOOR) if bold else (1.0, 0.0)
        self.sides = int(loss.classification) + int(np.isfinite(loss.largest_pull))
        self.degree = self.sides * rows.c.sum()
        self.point = np.zeros((4, len(rows.y)))
        self.point[ROOM] = 0.5
        if self.sides:
            self.point[PULL], self.point[BELOW : BELOW + self.sides] = 0.5 * rows.y, 1.0
        self.change, self.goals = np.zeros_like(self.point), np.zeros((2, len(rows.y)))
        self.theta = rows.c * self.point[PULL]

    def linearise(self, f: Array) -> Array:
        """Return h."""
        rows = self.rows
        h, self.residual = _linearise(rows.loss.code, rows.y, rows.c, self.point, f)
        return h

    def target(self, mu: float, corrected: bool) -> Array:
        if not (self.sides and (mu or corrected)):
            self.goals[:] = 0.0
            return self.residual
        predicted = self.change if corrected else np.zeros_like(self.change)
        _aim(self.sides, self.rows.y, self.point, predicted, mu, self.goals)
        return self.residual + self.rows.y * (self.goals[0] - self.goals[1])

    def follow(self, theta_change: Array) -> float:
        """Work out the whole step, and return how much of it the bounds allow."""
        np.divide(theta_change, self.rows.c, out=self.change[PULL])
        if not self.sides:
            return np.inf
        np.multiply(self.change[PULL], -self.rows.y * (self.sides - 1), out=self.change[ROOM])
        point, change = self.point, self.change
        least = min(
            _follow(point[k], point[k + 2], self.goals[k], change[k], change[k + 2]).min(
                initial=-1e-3
            )
            for k in range(self.sides)
        )
        return -self.overshoot / least

    def complementarity(self, length: float = 0.0) -> float:
        return _complementarity(self.rows.y, self.rows.c, self.point, self.change, length)

    def move(self, length: float) -> None:
        if self.sides:
            _move(self.point, self.change, length, self.floor)
        else:
            self.point += length * self.change
        self.theta = self.rows.c * self.point[PULL]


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
def _aim(sides: int, y: Array, point: Array, change: Array, mu: float, goals: Array) -> None:
    """The next multipliers, were the pulls not to change."""
    for i in range(len(y)):
        goals[0, i] = (y[i] * mu - change[PULL, i] * change[BELOW, i]) / point[PULL, i]
    for i in range(len(y) if sides == 2 else 0):
        goals[1, i] = (mu - change[ROOM, i] * change[ABOVE, i]) / point[ROOM, i]


@compiled
def _follow(
    slack: Array, multiplier: Array, goal: Array, slack_change: Array, multiplier_change: Array
) -> Array:
    """Set the multipliers' change, and return the lesser relative growth of each pair."""
    least = np.empty(len(slack))
    for i in range(len(slack)):
        growth = slack_change[i] / slack[i]
        change = goal[i] - multiplier[i] * (1.0 + growth)
        other = change / multiplier[i]
        multiplier_change[i], least[i] = change, growth if growth < other else other
    return least


@compiled
def _move(point: Array, change: Array, length: float, floor: float) -> None:
    for i in range(point.shape[1]):
        own = length
        for k in (PULL, ROOM):
            if (point[k, i] * (1.0 - floor) + own * change[k, i]) * point[k, i] < 0.0:
                own = (floor - 1.0) * point[k, i] / change[k, i]
        point[PULL, i] += own * change[PULL, i]
        point[ROOM, i] += own * change[ROOM, i]
    for k in (BELOW, ABOVE):
        for i in range(point.shape[1]):
            moved, least = point[k, i] + length * change[k, i], floor * point[k, i]
            point[k, i] = moved if moved > least else least


@compiled
def _complementarity(y: Array, c: Array, point: Array, change: Array, length: float) -> float:
    total = 0.0
    for i in range(len(y)):
        a = y[i] * (point[PULL, i] + length * change[PULL, i])
        room = point[ROOM, i] + length * change[ROOM, i]
        below = point[BELOW, i] + length * change[BELOW, i]
        total += c[i] * (a * below + room * (point[ABOVE, i] + length * change[ABOVE, i]))
    return total
