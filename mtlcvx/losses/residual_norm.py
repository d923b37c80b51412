"""The risk of the square-root loss: for each task, the weighted length of its residuals."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.risk import Risk, Rows

RADIUS = 1 + 1e-13  # A rescaled point may round outward.


class ResidualNorm(Risk):
    """The conjugate is -theta . y in the ball where each task's sum of theta^2 / c is at most 1."""

    by_row = False

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.y = rows.y if rows.offset is None else rows.y - rows.offset

    def values(self, f: Array) -> Array:
        return self.theta_at(f) * (self.y - f)

    def theta_at(self, f: Array) -> Array:
        theta = self.c * (self.y - f)
        lengths = self._lengths(theta)
        return theta / np.where(lengths > 0, lengths, 1.0)

    def conjugates(self, theta: Array) -> Array:
        return np.where(self._lengths(theta) <= RADIUS, -theta * self.y, np.inf)

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        return self.into_domain(theta + self.c * (self.y - f) / q)

    def into_domain(self, theta: Array) -> Array:
        return theta / np.maximum(self._lengths(theta), 1.0)

    def dual_scale(self, theta: Array) -> float:
        return 1 / self._lengths(theta).max(initial=1.0)

    def _lengths(self, theta: Array) -> Array:
        """For each row, the dual norm of its task's theta."""
        squares = theta**2 / np.where(self.c > 0, self.c, 1.0)
        return np.sqrt(np.bincount(self.rows.task, squares))[self.rows.task]
