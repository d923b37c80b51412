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

    overshoot, most_overshoot, floor = 1.0, tuning.OVERSHOOT, 0.0

    def set_floor(self, fall: float) -> None:
        """No entry is to fall much further than mu, which falls to this share."""
        least, most = tuning.OVERSHOOT_FLOOR
        self.floor = min(max(fall, least), most) if self.overshoot > 1 else 0.0


class OvershootingOrthant(Orthant, Overshooting):
    def follow(self, slack_change: Array) -> float:
        return self.overshoot * super().follow(slack_change)

    def move(self, length: float) -> None:
        least = self.floor * self.slack, self.floor * self.multiplier
        super().move(length)
        np.maximum(self.slack, least[0], out=self.slack)
        np.maximum(self.multiplier, least[1], out=self.multiplier)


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
        # A short step that ended at the edge would make the next ones short too.
        return self.allowed * (1 - tuning.EDGE_MARGIN * max(1 - self.allowed, 0.0) ** 0.5)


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
