"""The step and the acceleration of Douglas-Rachford splitting, in both searches for R(W)."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.solvers.anderson import Anderson

MEMORY = 20
REVIEW = 30  # Iterations between two choices of the step.


class Pace:
    _residual: float  # At the last state that was kept,
    _plain: Array  # and where a plain step led from it.

    def __init__(self, size: int, step: float) -> None:
        self.step, self._anderson, self._count = step, Anderson(size, MEMORY), 0
        self._landmark: tuple[Array, ...] = ()
        self._forget()

    def next(self, state: Array, point: Array, following: Array) -> Array:
        """The state to try next. ``point`` is its prox, and a plain step leads to ``following``."""
        residual, plain = float(np.linalg.norm(following - state)), self._plain
        # With no loss to smooth them, these searches cross long flat stretches, where the
        # solvers' more lenient safeguard can circle for ever.
        if residual > self._residual:
            self._forget()
            return plain
        self._count += 1
        if self._count % REVIEW == 1:
            multiplier = (state - point) / self.step
            if self._review(point, multiplier):
                self._forget()
                return point + self.step * multiplier
        self._residual, self._plain = residual, following
        return self._anderson.next(state.ravel(), following.ravel()).reshape(state.shape)

    def _review(self, point: Array, multiplier: Array) -> bool:
        """Move the step towards one at which the two would lately have moved equally far."""
        landmark, self._landmark = self._landmark, (point, multiplier)
        if not landmark:
            return False
        primal = np.linalg.norm(point - landmark[0])
        dual = self.step * np.linalg.norm(multiplier - landmark[1])
        factor = np.clip((primal / dual) ** 0.7, 0.1, 10.0) if primal and dual else 1.0
        if 0.5 < factor < 2:
            return False
        self.step *= float(factor)
        return True

    def _forget(self) -> None:
        self._anderson.clear()
        self._residual, self._plain = np.inf, np.zeros(0)
