"""A slack and its multiplier, kept inside a cone with their product near ``weight * mu``."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyevr

from mtlcvx.arrays import Array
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
