"""Symmetric cones under Nesterov-Todd scaling (Nesterov and Todd, 1997; Vandenberghe, 2010).

For a slack s and its multiplier y, the scaling M has M s = M^-T y, which is called ``point``. With
the cone's product o, the central path is point o point = mu e, and a step along it satisfies

    point o (M ds + M^-T dy) = mu e - point o point.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array


class SymmetricCone(ABC):
    """Changes that are passed in are scaled: they are M ds and M^-T dy."""

    identity: Array
    point: Array

    @abstractmethod
    def product(self, u: Array, v: Array) -> Array: ...

    @abstractmethod
    def divided(self, x: Array) -> Array:
        """The u with point o u = x."""

    @abstractmethod
    def growth(self, x: Array) -> float:
        """The g for which ``point + a x`` leaves the cone at a = -1 / g, if g is negative."""

    def goal(self, mu: float, s_change: Array, y_change: Array) -> Array:
        """What M ds + M^-T dy should be, with the error of the predicted changes removed."""
        return self.divided(mu * self.identity - self.product(s_change, y_change)) - self.point

    def least_growth(self, s_change: Array, y_change: Array) -> float:
        return min(self.growth(s_change), self.growth(y_change))


class SecondOrderCones(SymmetricCone):
    """Cones ``x[0] >= norm(x[1:])``, end to end. One of size 1 is a plain inequality."""

    def __init__(self, sizes: Array, A: Any) -> None:
        self.sizes, self.A, self.degree = sizes, sparse.csr_array(A), len(sizes)
        self.ends = np.r_[0, np.cumsum(sizes)]
        self.head, self.identity = self.ends[:-1], np.zeros(self.ends[-1])
        self.identity[self.head] = 1.0
        self.tail, self.J = 1 - self.identity, 2 * self.identity - 1

    def _dots(self, u: Array, v: Array) -> Array:
        return np.add.reduceat(u * v, self.head)

    def _spread(self, by_cone: Array) -> Array:
        return by_cone.repeat(self.sizes)

    def _radii(self, x: Array) -> Array:
        """The root of x'Jx for each cone."""
        head, tail = x[self.head], np.sqrt(self._dots(self.tail * x, x))
        return np.sqrt((head - tail) * (head + tail))

    def _rotated(self, w: Array, x: Array) -> Array:
        """The hyperbolic rotation that takes w, for which w'Jw = 1, to the identity."""
        w0, x0, along = w[self.head], x[self.head], self._dots(self.tail * w, x)
        result = x + w * self._spread(along / (1 + w0) - x0)
        result[self.head] = w0 * x0 - along
        return result

    def scale(self, s: Array, y: Array) -> None:
        s_radius, y_radius = self._radii(s), self._radii(y)
        unit_s, unit_y = s / self._spread(s_radius), y / self._spread(y_radius)
        self.w = (unit_s + self.J * unit_y) / self._spread(
            np.sqrt(2 + 2 * self._dots(unit_s, unit_y))
        )
        self.factor = self._spread(np.sqrt(y_radius / s_radius))
        self.point, self.radius = self.scaled(s), np.sqrt(s_radius * y_radius)

    def scaled(self, x: Array) -> Array:
        """M x."""
        return self.factor * self._rotated(self.w, x)

    transposed = scaled  # M is symmetric.

    def product(self, u: Array, v: Array) -> Array:
        result = self._spread(u[self.head]) * v + self._spread(v[self.head]) * u
        result[self.head] = self._dots(u, v)
        return result

    def divided(self, x: Array) -> Array:
        first = self._dots(self.J * self.point, x) / self.radius**2
        result = (x - self._spread(first) * self.point) / self._spread(self.point[self.head])
        result[self.head] = first
        return result

    def growth(self, x: Array) -> float:
        radius = self._spread(self.radius)
        x = self._rotated(self.point / radius, x) / radius
        return float((x[self.head] - np.sqrt(self._dots(self.tail * x, x))).min())

    def hessian(self) -> Any:
        """A'M'MA, which is sparse: in each cone, M'M is a multiple of 2 Jww'J - J."""
        along = self.J * self.w * self.factor, np.arange(len(self.w)), self.ends
        V = sparse.csr_array(along) @ self.A
        return 2 * (V.T @ V) - self.A.T @ (sparse.diags_array(self.J * self.factor**2) @ self.A)


class PsdCone(SymmetricCone):
    """A vector lists a lower triangle by columns, with root 2 times the off-diagonal entries."""

    def __init__(self, side: int, A: Any) -> None:
        self.degree, (self.i, self.j) = side, np.triu_indices(side)
        self.identity = 1.0 * (self.i == self.j)
        self.factors = np.where(self.identity, 1.0, np.sqrt(2))
        A = sparse.csr_array(sparse.diags_array(self.factors / np.sqrt(2)) @ A)
        self.used, self.columns = np.flatnonzero(np.diff(A.indptr)), np.unique(A.indices)
        self.transposed_A = sparse.csr_array(A[self.used][:, self.columns].T)

    def _matrix(self, x: Array) -> Array:
        X = np.empty((self.degree, self.degree))
        X[self.i, self.j] = X[self.j, self.i] = x / self.factors
        return X

    def _vector(self, X: Array) -> Array:
        return X[self.i, self.j] * self.factors

    def scale(self, s: Array, y: Array) -> None:
        s_root, y_root = (np.linalg.cholesky(self._matrix(x)) for x in (s, y))
        vectors, self.values, _ = np.linalg.svd(y_root.T @ s_root)
        self.R = (y_root @ vectors / np.sqrt(self.values)).T  # M X is R X R'.
        self.point = self.identity * self.values[self.i]

    def scaled(self, x: Array) -> Array:
        return self._vector(self.R @ self._matrix(x) @ self.R.T)

    def transposed(self, x: Array) -> Array:
        return self._vector(self.R.T @ self._matrix(x) @ self.R)

    def product(self, u: Array, v: Array) -> Array:
        UV = self._matrix(u) @ self._matrix(v)
        return self._vector(UV + UV.T) / 2

    def divided(self, x: Array) -> Array:
        return 2 * x / (self.values[self.i] + self.values[self.j])

    def growth(self, x: Array) -> float:
        roots = np.sqrt(self.values)
        return float(np.linalg.eigvalsh(self._matrix(x) / np.outer(roots, roots))[0])

    def hessian(self) -> Array:
        """A'M'MA on ``columns``, from the symmetric Kronecker product of R'R with itself."""
        G, i, j = self.R.T @ self.R, self.i[self.used], self.j[self.used]
        first, second = G.take(i, axis=1), G.take(j, axis=1)
        kronecker = first[i] * second[j]
        kronecker += second[i] * first[j]
        return self.transposed_A @ (self.transposed_A @ kronecker).T
