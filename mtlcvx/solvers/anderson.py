"""Anderson acceleration of a fixed-point iteration x <- g(x) (Walker and Ni, 2011).

With the last few differences of g as the columns of G, and those of the residual g(x) - x as the
columns of F, the next point is g(x) - G a for the a that minimises ||g(x) - x - F a||.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.cholesky import inverse_root
from mtlcvx.linalg.compiled import compiled
from mtlcvx.solvers import tuning
from mtlcvx.solvers.tuning import ANDERSON_RIDGE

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
        history = self.G, self.F, self.gram, self.overlaps
        following, self.count = _combined(history, self.count, previous, value, residual, norm)
        if self.count < 0:
            self.clear()
        return following


@compiled
def _combined(
    history: tuple[Array, Array, Array, Array],
    count: int,
    previous: tuple[Array, Array],
    value: Array,
    residual: Array,
    norm: float,
) -> tuple[Array, int]:
    """Add a difference to the history, and return the next point and the count, or -1."""
    (G, F, gram, overlaps), squared = history, 0.0
    for i in range(len(value)):
        squared += (residual[i] - previous[1][i]) ** 2
    length = np.sqrt(squared)
    if not length > DRIFT * norm:
        return value, count

    slot, used = count % len(gram), min(count + 1, len(gram))
    for i in range(len(value)):
        F[slot, i] = (residual[i] - previous[1][i]) * (1.0 / length)
        G[slot, i] = (value[i] - previous[0][i]) * (1.0 / length)
    products = np.dot(F[:used], F[slot])
    for k in range(used):
        gram[slot, k] = gram[k, slot] = products[k]
        overlaps[k] += length * products[k]
    gram[slot, slot] += ANDERSON_RIDGE
    overlaps[slot] = np.dot(F[slot], residual)

    root = np.empty((used, used))
    inverse_root(gram[:used, :used].copy(), root)
    following = np.dot(np.dot(np.dot(root, overlaps[:used]), root), G[:used])
    # The iteration moves towards its fixed point, so a net move against the residual is wrong.
    if not np.dot(following, residual) <= norm**2:
        return value, -1
    for i in range(len(value)):
        following[i] = value[i] - following[i]
    return following, count + 1
