"""A slack and its multiplier, kept inside a cone with their product near ``weight * mu``."""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyev

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.solvers import tuning
from mtlcvx.solvers.tuning import CENTRE_BAND, EDGE_ACCURACY


class Cone:
    """Unknowns with a product in their equations, which Newton's method takes to be linear.

    A step aims at the product's goal less a ``correction``, which is learned from the last step.
    """

    barrier_parameter: float = 0.0
    correction: Any = 0.0

    def second_order(self) -> Array:
        """What the last step adds to the product, beyond the linear part."""
        raise NotImplementedError

    def correct(self, weight: float, mu: float) -> None:
        self.correction = weight * self.second_order() if weight else 0.0

    def recentre(self, length: float, mu: float) -> None:
        """Correct further those products that a step of this length would leave far from mu."""

    def complementarity(self, length: float = 0.0) -> float:
        return 0.0

    def move(self, length: float) -> None:
        raise NotImplementedError


@compiled
def off_centre(product: Any, mu: float) -> Any:
    """How far a product lies outside a band around mu. A large one counts for little."""
    low, high = mu / CENTRE_BAND, mu * CENTRE_BAND
    return np.minimum(product - np.minimum(np.maximum(product, low), high), high)


class Orthant(Cone):
    """Positive arrays, entry by entry."""

    def __init__(self, slack: Array, multiplier: Array, weight: float) -> None:
        self.slack, self.multiplier, self.weight = slack, multiplier, weight
        self.barrier_parameter = weight * slack.size
        self.slack_change, self.multiplier_change = np.zeros_like(slack), np.zeros_like(slack)

    def goal(self, mu: float) -> Array:
        """The next multiplier, were the slack not to change."""
        self._goal = (self.weight * mu - self.correction) / self.slack
        return self._goal

    def second_order(self) -> Array:
        return self.slack_change * self.multiplier_change

    def recentre(self, length: float, mu: float) -> None:
        self.correction = self.correction + off_centre(
            np.multiply(*self.at(length)), self.weight * mu
        )

    def at(self, length: float) -> tuple[Array, Array]:
        """The slack and the multiplier after a step."""
        slack = self.slack + length * self.slack_change
        return slack, self.multiplier + length * self.multiplier_change

    def follow(self, slack_change: Array) -> float:
        """Work out the multiplier's step, and return how much of both stays inside the cone."""
        growth = slack_change / self.slack
        self.slack_change = slack_change
        self.multiplier_change = self._goal - self.multiplier * (1 + growth)
        least = np.minimum(growth, self.multiplier_change / self.multiplier).min(initial=-1e-3)
        return -1 / least

    def complementarity(self, length: float = 0.0) -> float:
        return float(np.vdot(*self.at(length)))

    def move(self, length: float) -> None:
        self.slack, self.multiplier = self.at(length)


class Overshooting(Cone):
    """A cone of many entries, of which a few would always block a long step.

    So a step may be ``overshoot`` times what the cone allows. Those few entries then stop short, at
    ``floor`` times their value, and later steps make up the error in the equations.
    """

    overshoot = 1.0

    @property
    def floor(self) -> float:
        return tuning.OVERSHOOT_FLOOR if self.overshoot > 1 else 0.0


class OvershootingOrthant(Orthant, Overshooting):
    def follow(self, slack_change: Array) -> float:
        return self.overshoot * super().follow(slack_change)

    def move(self, length: float) -> None:
        least = self.floor * self.slack, self.floor * self.multiplier
        super().move(length)
        np.maximum(self.slack, least[0], out=self.slack)
        np.maximum(self.multiplier, least[1], out=self.multiplier)


class SecondOrder(Orthant):
    """Many cones x0 >= ||x1||, with the scaling of Nesterov and Todd (1997).

    A point lists every cone's x0 and then the other entries, each of which has a ``group``. The
    caller sets ``multiplier_change`` before `follow`.
    """

    def __init__(self, slack: Array, multiplier: Array, group: Array, weight: float) -> None:
        zeros, self.n = np.zeros(len(group)), len(slack)
        super().__init__(np.r_[slack, zeros], np.r_[multiplier, zeros], weight)
        self.group, self.barrier_parameter = group, weight * self.n
        self.cone, self.J = np.r_[np.arange(self.n), group], np.r_[np.ones(self.n), zeros - 1]

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[: self.n], x[self.n :]

    def _dot(self, x: Array, y: Array) -> Array:
        return np.bincount(self.cone, x * y)

    def _length(self, x: Array) -> Array:
        return np.sqrt(np.bincount(self.group, x[self.n :] ** 2))

    def _size(self, x: Array) -> Array:
        """The root of x0^2 - ||x1||^2."""
        head, length = x[: self.n], self._length(x)
        return np.sqrt((head - length) * (head + length))

    def linearise(self) -> None:
        self.sizes = self._size(self.slack), self._size(self.multiplier)
        s, z = self.slack / self.sizes[0][self.cone], self.multiplier / self.sizes[1][self.cone]
        self.inverses, self.eta = (self.J * s, self.J * z), np.sqrt(self.sizes[0] / self.sizes[1])
        self.point = (s + self.inverses[1]) / np.sqrt(2 + 2 * self._dot(s, z))[self.cone]
        self.scaled = _rotated(self.point, z, self.group)

    def goal(self, mu: float) -> Array:
        return self.inverses[0] * (self.weight * mu / self.sizes[0])[self.cone] - self.correction

    def recentre(self, length: float, mu: float) -> None:
        """These cones seldom block a step."""

    def second_order(self) -> Array:
        """The product of the scaled changes, divided by the scaled point, in the Jordan algebra."""
        back, group = self.J * self.point, self.group
        s = _rotated(back, self.slack_change, group)
        z = _rotated(self.point, self.multiplier_change, group)
        (s0, s1), (z0, z1), (l0, l1) = self.split(s), self.split(z), self.split(self.scaled)
        product = s0[group] * z1 + z0[group] * s1
        head = l0 * self._dot(s, z) - np.bincount(group, l1 * product)
        quotient = np.concatenate([head, (product - head[group] * l1) / l0[group]])
        return _rotated(back, quotient, group) / self.sizes[0][self.cone]

    def follow(self, slack_change: Array) -> float:
        self.slack_change, most = slack_change, 1e-3
        changes = slack_change, self.multiplier_change
        for inverse, size, change in zip(self.inverses, self.sizes, changes, strict=True):
            relative = _rotated(inverse, change, self.group)
            most = max(most, ((self._length(relative) - relative[: self.n]) / size).max())
        return 1 / most


@compiled
def _rotated(unit: Array, x: Array, group: Array) -> Array:
    """x under the hyperbolic rotation that takes (1, 0) to ``unit``, in each cone."""
    n, rotated = len(x) - len(group), np.empty(len(x))
    for g in range(n):
        rotated[g] = unit[g] * x[g]
    for k, g in enumerate(group):
        rotated[g] += unit[n + k] * x[n + k]
    for k, g in enumerate(group):
        rotated[n + k] = x[n + k] + unit[n + k] * (rotated[g] + x[g]) / (1 + unit[g])
    return rotated


class Semidefinite(Orthant):
    """Positive definite matrices, with the HKM direction (Helmberg et al., 1996)."""

    def __init__(self, slack: Array, multiplier: Array, weight: float) -> None:
        super().__init__(slack, multiplier, weight)
        self.barrier_parameter = weight * len(slack)

    def linearise(self) -> None:
        self.root = _strict_root(self.slack)
        self.inverse_root = cholesky.invert(self.root)
        self.inverse = self.inverse_root.T @ self.inverse_root

    def goal(self, mu: float) -> Array:
        self._goal = self.weight * mu * self.inverse - self.correction
        return self._goal

    def second_order(self) -> Array:
        return self.growth @ self.multiplier_change

    def recentre(self, length: float, mu: float) -> None:
        """Here the products are eigenvalues."""
        if self.allowed < length:
            product = self.inverse_root @ np.matmul(*self.at(length)) @ self.root
            values, vectors, _ = dsyev((product + product.T) / 2)
            vectors = self.inverse_root.T @ vectors
            excess = (vectors * off_centre(values, self.weight * mu)) @ vectors.T
            self.correction = self.correction + excess

    def follow(self, slack_change: Array) -> float:
        self.slack_change, self.growth = slack_change, self.inverse @ slack_change
        following = self._goal - self.growth @ self.multiplier
        self.multiplier_change = (following + following.T) / 2 - self.multiplier
        self.allowed = _longest_step(self.slack, slack_change, 1 / tuning.STEP_FRACTION)
        self.allowed = _longest_step(self.multiplier, self.multiplier_change, self.allowed)
        return self.allowed


def _strict_root(matrix: Array) -> Array:
    root, failed = dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("Rounding has reached the edge of the cone.")
    return root


@compiled
def _longest_step(matrix: Array, change: Array, most: float) -> float:
    """Nearly the longest that keeps a matrix positive definite, up to ``most``, by bisection."""
    root, inside, outside, length = np.empty_like(matrix), 0.0, most, most
    while outside - inside > EDGE_ACCURACY * outside and outside > 1e-12:
        if _is_definite(matrix, change, length, root):
            inside = length
        else:
            outside = length
        length = (inside + outside) / 2
    return inside


@compiled
def _is_definite(matrix: Array, change: Array, length: float, root: Array) -> bool:
    """Whether matrix + length * change has a Cholesky factor."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = matrix[i, j] + length * change[i, j]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = total * root[j, j]
            elif total > 0.0:  # The diagonal holds reciprocals.
                root[i, i] = 1.0 / np.sqrt(total)
            else:
                return False
    return True
