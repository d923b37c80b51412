"""Many cones x0 >= ||x1||, with the scaling of Nesterov and Todd (1997).

A point lists every cone's x0 and then the other entries, each of which has a ``group``.
J changes the sign of x1, and a point's size is the root of x'Jx.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.solvers.interior_point.cones import Orthant


class SecondOrder(Orthant):
    """The caller sets ``multiplier_change`` before `follow`."""

    def __init__(self, slack: Array, multiplier: Array, group: Array, weight: float) -> None:
        zeros, self.n = np.zeros(len(group)), len(slack)
        super().__init__(np.append(slack, zeros), np.append(multiplier, zeros), weight)
        self.group, self.barrier_parameter = group, weight * self.n
        self.cone = np.append(np.arange(self.n), group)
        self.J = np.append(np.ones(self.n), zeros - 1)

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[: self.n], x[self.n :]

    def linearise(self) -> None:
        self.sizes = _size(self.slack, self.group), _size(self.multiplier, self.group)
        self.slack_size = self.sizes[0][self.cone]
        s, z = self.slack / self.slack_size, self.multiplier / self.sizes[1][self.cone]
        self.inverses, self.eta = (self.J * s, self.J * z), np.sqrt(self.sizes[0] / self.sizes[1])
        self.point = (s + self.inverses[1]) / np.sqrt(2 + 2 * np.bincount(self.cone, s * z))[
            self.cone
        ]
        self.scaled = _rotated(self.point, z, self.group)

    def goal(self, mu: float) -> Array:
        return self.weight * mu * self.inverses[0] / self.slack_size - self.correction

    def recentre(self, length: float, mu: float) -> None:
        """These cones seldom block a step."""

    def second_order(self) -> Array:
        back, group = self.J * self.point, self.group
        s = _rotated(back, self.slack_change, group)
        z = _rotated(self.point, self.multiplier_change, group)
        return _rotated(back, _product_over(s, z, self.scaled, group), group) / self.slack_size

    def follow(self, slack_change: Array) -> float:
        self.slack_change, group = slack_change, self.group
        return 1 / max(
            _fastest_fall(self.inverses[0], self.sizes[0], slack_change, group),
            _fastest_fall(self.inverses[1], self.sizes[1], self.multiplier_change, group),
        )


@compiled
def _dots(x: Array, y: Array, group: Array) -> Array:
    """x1 . y1 in each cone."""
    n = len(x) - len(group)
    dots = np.zeros(n)
    for k, g in enumerate(group):
        dots[g] += x[n + k] * y[n + k]
    return dots


def _size(x: Array, group: Array) -> Array:
    head, length = x[: -len(group)], np.sqrt(_dots(x, x, group))
    return np.sqrt((head - length) * (head + length))


@compiled
def _rotated(unit: Array, x: Array, group: Array) -> Array:
    """x under the hyperbolic rotation that takes (1, 0) to ``unit``."""
    n, rotated, along = len(x) - len(group), np.empty(len(x)), _dots(unit, x, group)
    for g in range(n):
        rotated[g] = unit[g] * x[g] + along[g]
        along[g] = (rotated[g] + x[g]) / (1 + unit[g])
    for k, g in enumerate(group):
        rotated[n + k] = x[n + k] + unit[n + k] * along[g]
    return rotated


@compiled
def _product_over(s: Array, z: Array, unit: Array, group: Array) -> Array:
    """The product of s and z, divided by a point of size 1, in the cone's Jordan algebra."""
    n, quotient = len(s) - len(group), np.empty(len(s))
    for k, g in enumerate(group):
        quotient[n + k] = s[g] * z[n + k] + z[g] * s[n + k]
    dots, along = _dots(s, z, group), _dots(unit, quotient, group)
    for g in range(n):
        quotient[g] = unit[g] * (s[g] * z[g] + dots[g]) - along[g]
    for k, g in enumerate(group):
        quotient[n + k] = (quotient[n + k] - quotient[g] * unit[n + k]) / unit[g]
    return quotient


@compiled
def _fastest_fall(inverse: Array, size: Array, change: Array, group: Array) -> float:
    """One over the step at which the first of the points leaves its cone."""
    relative, most = _rotated(inverse, change, group), 1e-3
    for g, square in enumerate(_dots(relative, relative, group)):
        most = max(most, (np.sqrt(square) - relative[g]) / size[g])
    return most
