"""A slack and its multiplier, kept inside a cone with their product near ``weight * mu``."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyevr

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg import cholesky


class Orthant:
    """Positive arrays, entry by entry."""

    def __init__(self, slack: Array, multiplier: Array, weight: float) -> None:
        self.slack, self.multiplier, self.weight = slack, multiplier, weight
        self.barrier_parameter = weight * slack.size
        self.slack_change, self.multiplier_change = np.zeros_like(slack), np.zeros_like(slack)

    def goal(self, mu: float, corrected: bool) -> Array:
        """The next multiplier, were the slack not to change."""
        second_order = self.slack_change * self.multiplier_change if corrected else 0.0
        self._goal = (self.weight * mu - second_order) / self.slack
        return self._goal

    def follow(self, slack_change: Array) -> float:
        """Work out the multiplier's step, and return how much of both stays inside the cone."""
        growth = slack_change / self.slack
        self.slack_change = slack_change
        self.multiplier_change = self._goal - self.multiplier * (1 + growth)
        least = np.minimum(growth, self.multiplier_change / self.multiplier).min(initial=-1e-3)
        return -1 / least

    def complementarity(self, length: float = 0.0) -> float:
        slack = self.slack + length * self.slack_change
        return float(np.vdot(slack, self.multiplier + length * self.multiplier_change))

    def move(self, length: float) -> None:
        self.slack = self.slack + length * self.slack_change
        self.multiplier = self.multiplier + length * self.multiplier_change


class SecondOrder(Orthant):
    """Many cones x0 >= ||x1||, with the scaling of Nesterov and Todd (1997).

    A point lists every cone's x0 and then the other entries, each of which has a ``group``.
    ``members`` adds up each group's. The caller sets ``multiplier_change`` before `follow`.
    """

    def __init__(
        self, slack: Array, multiplier: Array, members: Matrix, group: Array, weight: float
    ) -> None:
        zeros = np.zeros(len(group))
        super().__init__(np.r_[slack, zeros], np.r_[multiplier, zeros], weight)
        self.members, self.group, self.barrier_parameter = members, group, weight * len(slack)
        self.cone = np.r_[np.arange(len(slack)), group]
        self.J = np.r_[np.ones(len(slack)), zeros - 1]

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[: self.members.shape[0]], x[self.members.shape[0] :]

    def _dot(self, x: Array, y: Array) -> Array:
        return np.bincount(self.cone, x * y)

    def _size(self, x: Array) -> Array:
        """The root of x0^2 - ||x1||^2."""
        head, tail = self.split(x)
        length = np.sqrt(self.members @ tail**2)
        return np.sqrt((head - length) * (head + length))

    def _rotated(self, unit: Array, x: Array) -> Array:
        """x under the hyperbolic rotation that takes (1, 0) to ``unit``."""
        (u0, u1), (x0, x1), head = self.split(unit), self.split(x), self._dot(unit, x)
        return np.concatenate([head, x1 + u1 * ((head + x0) / (1 + u0))[self.group]])

    def linearise(self) -> None:
        self.sizes = self._size(self.slack), self._size(self.multiplier)
        s, z = self.slack / self.sizes[0][self.cone], self.multiplier / self.sizes[1][self.cone]
        self.units, self.eta = (s, z), np.sqrt(self.sizes[0] / self.sizes[1])
        self.point = (s + self.J * z) / np.sqrt(2 + 2 * self._dot(s, z))[self.cone]

    def goal(self, mu: float, corrected: bool) -> Array:
        goal = self.J * self.units[0] * (self.weight * mu / self.sizes[0])[self.cone]
        if not corrected:
            return goal
        # The product of the scaled changes, divided by the scaled point, in the Jordan algebra.
        back, size = self.J * self.point, np.sqrt(self.sizes[0] * self.sizes[1])
        s, z = (
            self._rotated(back, self.slack_change),
            self._rotated(self.point, self.multiplier_change),
        )
        (s0, s1), (z0, z1) = self.split(s), self.split(z)
        product = np.concatenate([self._dot(s, z), s0[self.group] * z1 + z0[self.group] * s1])
        scaled = self._rotated(self.point, self.units[1])
        (l0, l1), head = self.split(scaled), self._dot(self.J * scaled, product)
        tail = (self.split(product)[1] - head[self.group] * l1) / l0[self.group]
        return (
            goal - self._rotated(back, np.concatenate([head, tail])) / (size * self.eta)[self.cone]
        )

    def follow(self, slack_change: Array) -> float:
        self.slack_change, most = slack_change, 1e-3
        changes = slack_change, self.multiplier_change
        for unit, size, change in zip(self.units, self.sizes, changes, strict=True):
            head, tail = self.split(self._rotated(self.J * unit, change))
            most = max(most, ((np.sqrt(self.members @ tail**2) - head) / size).max())
        return 1 / most


class Semidefinite(Orthant):
    """Positive definite matrices, with the HKM direction (Helmberg et al., 1996)."""

    def __init__(self, slack: Array, multiplier: Array, weight: float) -> None:
        super().__init__(slack, multiplier, weight)
        self.barrier_parameter = weight * len(slack)

    def linearise(self) -> None:
        self.root = _strict_root(self.slack)
        self.inverse_root = cholesky.invert(self.root)
        self.inverse = self.inverse_root.T @ self.inverse_root
        self._multiplier_inverse_root = cholesky.invert(_strict_root(self.multiplier))

    def goal(self, mu: float, corrected: bool) -> Array:
        self._goal = self.weight * mu * self.inverse
        if corrected:
            self._goal = self._goal - self.inverse @ self.slack_change @ self.multiplier_change
        return self._goal

    def follow(self, slack_change: Array) -> float:
        following = self._goal - self.inverse @ slack_change @ self.multiplier
        self.slack_change = slack_change
        self.multiplier_change = (following + following.T) / 2 - self.multiplier
        return -1 / min(
            _least_growth(self.inverse_root, slack_change),
            _least_growth(self._multiplier_inverse_root, self.multiplier_change),
            -1e-3,
        )


def _strict_root(matrix: Array) -> Array:
    root, failed = dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("Rounding has reached the edge of the cone.")
    return root


def _least_growth(inverse_root: Array, change: Array) -> float:
    relative = inverse_root @ change @ inverse_root.T
    return dsyevr(relative, compute_v=False, range="I", il=1, iu=1)[0][0]
