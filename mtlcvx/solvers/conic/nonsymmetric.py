"""Exponential and power cones, which have no Nesterov-Todd scaling (Dahl and Andersen, 2022).

The central path is y = -mu F'(s) for a barrier F. The scaling M'M is the Hessian of F, with one
BFGS update so that M'M s = y, and Mehrotra's correction becomes a third derivative of F.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.solvers import tuning

LENGTHS = 1.3 * 0.85 ** np.arange(60)  # The steps that are tried.
IMAGINARY_STEP = 1e-30


class NonsymmetricCones(ABC):
    """Cones of three entries each, end to end. Inside, each is a row of a matrix."""

    def __init__(self, centres: Array, A: Any) -> None:
        self.identity, self.degree, self.A = centres.ravel(), centres.size, sparse.csr_array(A)

    @abstractmethod
    def hessian_rows(self, a: Array, b: Array, c: Array) -> list[list[Array]]:
        """The rows of a matrix B for which the barrier's Hessian at (a, b, c) is B'B."""

    @abstractmethod
    def holds(self, s: Array, y: Array) -> Array:
        """Whether s is inside the cone and y inside its dual. The first axis has the entries."""

    def _root(self, s: Array) -> Array:
        return np.array(self.hessian_rows(*s.T)).transpose(2, 0, 1)

    def scale(self, s: Array, y: Array) -> None:
        self.s, self.y = s.reshape(-1, 3), y.reshape(-1, 3)
        self.R = np.asarray(np.linalg.qr(self._root(self.s), mode="r"))
        u, v = _times(self.R, self.s), _over(self.R.mT, self.y)
        gap = np.sum(self.s * self.y, axis=1)[:, None, None]
        L = np.linalg.cholesky(gap / 3 * (np.eye(3) - _outer(u) / 3) + _outer(v) / gap)
        self.M, self.centring = L.mT @ self.R, _over(L, u)
        self.point = self.scaled(s)

    def scaled(self, x: Array) -> Array:
        return _times(self.M, x).ravel()

    def transposed(self, x: Array) -> Array:
        return _times(self.M.mT, x).ravel()

    def goal(self, mu: float, s_change: Array, y_change: Array) -> Array:
        ds, dy = _over(self.M, s_change), _times(self.M.mT, y_change)
        # A complex step differentiates the Hessian along ds, without cancellation.
        B = self._root(self.s + 1j * IMAGINARY_STEP * ds)
        third = _times(B.mT, _times(B, _over(self.R, _over(self.R.mT, dy)))).imag / IMAGINARY_STEP
        return (mu * self.centring + _over(self.M.mT, third) / 2).ravel() - self.point

    def least_growth(self, s_change: Array, y_change: Array) -> float:
        ds, dy = _over(self.M, s_change), _times(self.M.mT, y_change)
        s, y = (
            x.T[..., None] + dx.T[..., None] * LENGTHS for x, dx in ((self.s, ds), (self.y, dy))
        )
        with np.errstate(all="ignore"):
            longest = LENGTHS[self.holds(s, y).all(axis=0)].max(initial=1e-12)
        return -1 / (tuning.NONSYMMETRIC_FRACTION * longest)

    def hessian(self) -> Any:
        n = len(self.M)
        MA = sparse.bsr_array((self.M, np.arange(n), np.arange(n + 1))).tocsr() @ self.A
        return MA.T @ MA


class ExponentialCones(NonsymmetricCones):
    """``a <= b log(c / b)``, with the barrier ``-log(b log(c / b) - a) - log b - log c``."""

    def __init__(self, count: int, A: Any) -> None:
        super().__init__(np.tile([-0.827838399, 0.805102005, 1.290927713], (count, 1)), A)

    def hessian_rows(self, a: Array, b: Array, c: Array) -> list[list[Array]]:
        log, zero = np.log(c / b), 0 * a
        room = b * log - a
        bend = np.sqrt(b / room)
        return [
            [-1 / room, (log - 1) / room, b / c / room],
            [zero, bend / b, -bend / c],
            [zero, 1 / b, zero],
            [zero, zero, 1 / c],
        ]

    def holds(self, s: Array, y: Array) -> Array:
        (a, b, c), (u, v, w) = s, y
        return (b > 0) & (a < b * np.log(c / b)) & (u < 0) & (v > u * (1 + np.log(-w / u)))


class PowerCones(NonsymmetricCones):
    """``|c| <= m = a^p b^q`` for q = 1 - p, with the barrier ``-log(m^2 - c^2) - log(a^q b^p)``."""

    def __init__(self, p: Array, A: Any) -> None:
        self.p = p
        super().__init__(np.sqrt(np.c_[1 + p, 2 - p, 0 * p]), A)

    def hessian_rows(self, a: Array, b: Array, c: Array) -> list[list[Array]]:
        p, q, zero = self.p, 1 - self.p, 0 * a
        mean = a**p * b**q
        bend = np.sqrt(p * q * mean * (1 / (mean + c) + 1 / (mean - c)))
        sides = ((sign, mean + sign * c) for sign in (1, -1))
        return [
            *([p * mean / a / room, q * mean / b / room, sign / room] for sign, room in sides),
            [bend / a, -bend / b, zero],
            [np.sqrt(q) / a, zero, zero],
            [zero, np.sqrt(p) / b, zero],
        ]

    def holds(self, s: Array, y: Array) -> Array:
        (a, b, c), (u, v, w), p = s, y, self.p[:, None]
        return (abs(c) < a**p * b ** (1 - p)) & (abs(w) < (u / p) ** p * (v / (1 - p)) ** (1 - p))


def _times(matrices: Array, x: Array) -> Array:
    return (matrices @ x.reshape(len(matrices), -1, 1))[..., 0]


def _over(matrices: Array, x: Array) -> Array:
    return np.linalg.solve(matrices, x.reshape(-1, 3, 1))[..., 0]


def _outer(x: Array) -> Array:
    return x[:, :, None] * x[:, None, :]
