"""Anderson acceleration of a fixed-point iteration x <- g(x)."""

import numpy as np
from scipy.linalg.lapack import dposv

from mtlcvx.arrays import Array


class Anderson:
    """Combines the last few values of g so as to cancel their residuals g(x) - x.

    An extrapolated point whose residual is twice the least so far is given up for the plain
    step that it replaced.
    """

    def __init__(self, size: int, memory: int) -> None:
        memory = max(1, min(memory, size, 20_000_000 // max(size, 1)))
        self.value_steps, self.residual_steps = np.empty((2, memory, size))
        self.gram = np.empty((memory, memory))
        self.overlaps = np.zeros(memory)  # Of each residual step with the latest residual.
        self.residual_norm = np.inf
        self.clear()

    def clear(self) -> None:
        self.count = 0
        self.previous: tuple[Array, Array] | None = None
        self.least_norm = np.inf

    def next(self, x: Array, value: Array) -> Array:
        """The point to try after seeing ``value = g(x)``."""
        residual = value - x
        self.residual_norm = norm = float(np.sqrt(residual @ residual))
        previous = self.previous
        if previous is not None and self.count and not norm <= 2 * self.least_norm:
            self.clear()
            return previous[0]
        self.previous = value, residual
        self.least_norm = min(norm, self.least_norm) if self.count else norm
        if previous is None:
            return value
        step = residual - previous[1]
        length = np.sqrt(step @ step)
        if not length > 1e-9 * norm:  # A steady drift says nothing of where it ends.
            return value

        slot, used = self.count % len(self.gram), min(self.count + 1, len(self.gram))
        self.count += 1
        np.divide(step, length, out=self.residual_steps[slot])
        np.divide(value - previous[0], length, out=self.value_steps[slot])
        products = self.residual_steps[:used] @ self.residual_steps[slot]
        self.gram[slot, :used] = self.gram[:used, slot] = products
        self.gram[slot, slot] += 1e-8
        self.overlaps[:used] += length * products
        self.overlaps[slot] = self.residual_steps[slot] @ residual
        _, weights, failed = dposv(self.gram[:used, :used], self.overlaps[:used])
        correction = weights @ self.value_steps[:used]
        if failed or correction @ residual > norm**2:  # The fixed point lies ahead, not behind.
            self.clear()
            return value
        return value - correction
