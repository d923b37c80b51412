"""Anderson acceleration of a fixed-point iteration x <- g(x) (Walker and Ni, 2011).

With the last few differences of g as the columns of G, and those of the residual g(x) - x as the
columns of F, the next point is g(x) - G a for the a that minimises ||g(x) - x - F a||.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from mtlcvx.arrays import Array
from mtlcvx.solvers import tuning

DRIFT = 1e-9  # A residual that changes by less, relatively, says nothing of where it ends.


class Anderson:
    """The point x is made of several arrays, each with a unit that makes them comparable.

    An extrapolated point whose residual is ``growth`` times the least so far is given up for the
    plain step that it replaced.
    """

    def __init__(
        self,
        parts: Sequence[Array],
        units: Sequence[Any],
        memory: int,
        growth: float = tuning.ALLOWED_GROWTH,
    ) -> None:
        self.shapes, self.growth = [part.shape for part in parts], growth
        self.ends = np.cumsum([0, *(part.size for part in parts)]).tolist()
        size = self.ends[-1]
        memory = max(1, min(memory, size, tuning.LARGEST_HISTORY // max(size, 1)))
        self.G, self.F = np.empty((2, memory, size))
        self.gram = np.empty((memory, memory))
        self.overlaps = np.zeros(memory)  # F' times the latest residual.
        self.residual_norm = np.inf
        self.restart(parts, units)

    def restart(self, parts: Sequence[Array], units: Sequence[Any]) -> None:
        """Forget the past, as is needed whenever g changes, and continue from ``parts``."""
        self.units = units
        self.move_to(parts)
        self.clear()

    def move_to(self, parts: Sequence[Array]) -> None:
        """Say that g will be evaluated here, and not at the point that was proposed."""
        self.x = self._packed(parts)

    def clear(self) -> None:
        self.count, self.least_norm = 0, np.inf
        self.previous: tuple[Array, Array] | None = None

    def next(self, values: Sequence[Array]) -> list[Array]:
        """The point to try after seeing the parts of g(x)."""
        self.x = x = self._extrapolated(self._packed(values))
        pieces = zip(self.ends, self.ends[1:], self.shapes, self.units, strict=False)
        return [x[first:end].reshape(shape) / unit for first, end, shape, unit in pieces]

    def _packed(self, parts: Sequence[Array]) -> Array:
        scaled = [(part * unit).ravel() for part, unit in zip(parts, self.units, strict=True)]
        return scaled[0] if len(scaled) == 1 else np.concatenate([np.zeros(0), *scaled])

    def _extrapolated(self, value: Array) -> Array:
        residual = value - self.x
        self.residual_norm = norm = float(np.sqrt(residual @ residual))
        previous = self.previous
        if previous is not None and self.count and not norm <= self.growth * self.least_norm:
            self.clear()
            return previous[0]
        self.previous = value, residual
        self.least_norm = min(norm, self.least_norm) if self.count else norm
        if previous is None:
            return value
        step = residual - previous[1]
        length = np.sqrt(step @ step)
        if not length > DRIFT * norm:
            return value

        slot, used = self.count % len(self.gram), min(self.count + 1, len(self.gram))
        self.count += 1
        np.divide(step, length, out=self.F[slot])
        np.divide(value - previous[0], length, out=self.G[slot])
        products = self.F[:used] @ self.F[slot]
        self.gram[slot, :used] = self.gram[:used, slot] = products
        self.gram[slot, slot] += tuning.ANDERSON_RIDGE
        self.overlaps[:used] += length * products
        self.overlaps[slot] = self.F[slot] @ residual
        _, a, failed = dposv(self.gram[:used, :used], self.overlaps[:used])
        correction = a @ self.G[:used]
        # The iteration moves towards its fixed point, so a net move against the residual is wrong.
        if failed or correction @ residual > norm**2:
            self.clear()
            return value
        return value - correction
