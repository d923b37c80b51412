"""How the gradient responds in a ridge problem: M_t = (G_t^-1 + diag(k))^-1 for each task.

Newton's matrix for the variational weights is H = sum_t M_t * (u_t u_t'), entry by entry.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import dtrsm

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.conjugate_gradients import conjugate_gradients
from mtlcvx.solvers import tuning

Solver: TypeAlias = Callable[[Array, Array, Array], Array]


class Response(ABC):
    k: Array
    diagonal: Array  # Of each M_t, at least roughly.

    @abstractmethod
    def __call__(self, V: Array) -> Array:
        """M_t v_t for each task."""

    @abstractmethod
    def solver(self, u: Array, extra: Array, allowed: Array) -> Solver:
        """A function of ``right``, x and some entries: their change that solves A x = right there.

        A is H + diag(extra). It may leave a residual about as large as ``allowed``.
        """


class ByFeatures(Response):
    """M itself, from the Gram matrices."""

    def __init__(self, G: Array, k: Array) -> None:
        self.k = k
        if len(k) <= tuning.SMALL_GRAM:
            self.M = _eliminated(G.copy(), k)
        else:
            self.M = np.array([_response(own, np.sqrt(k)) for own in G])
        self.diagonal = self.M.diagonal(axis1=1, axis2=2)

    def __call__(self, V: Array) -> Array:
        return _times(V, self.M)

    def solver(self, u: Array, extra: Array, allowed: Array) -> Solver:
        H = self.M[0] * (u.T @ u) if len(self.M) == 1 else _newton_matrix(self.M, u)
        H = _plus_diagonal(H, extra)

        def solve(right: Array, x: Array, own: Array) -> Array:
            rows = H.take(own, axis=0)
            return cholesky.solve(cholesky.factor(rows.take(own, axis=1)), right[own] - rows @ x)

        return solve


class Tables:
    """Each X_t' and its h, and what `ByRows` takes from them whatever k is."""

    def __init__(self, X: Array, h: Array, centred: bool) -> None:
        self.X, self.roots, self.centred = X, np.sqrt(h), centred
        self.single, self.squares = X.astype(np.float32), X * X


class ByRows(Response):
    """M = X' (diag(1 / h) + X diag(k) X')^-1 X, for many features.

    The inverse in the middle is kept as B' B.
    """

    def __init__(self, tables: Tables, k: Array) -> None:
        self.tables, self.k, used = tables, k, np.flatnonzero(k)
        X, shape = tables.X, tables.roots.shape
        self.B, pivots = np.empty((*shape, shape[1])), np.empty(shape)
        for t, scales in enumerate(tables.roots):
            if t < len(X):
                scaled = X[t, used]
                scaled *= np.sqrt(k[used, None])
                kernel = scaled.T @ scaled
            matrix = _plus_diagonal(kernel * scales * scales[:, None], 1.0)
            self.B[t] = B = cholesky.invert(cholesky.factor(matrix)) * scales
            pivots[t] = B.diagonal() ** 2
            if tables.centred and (ones := B.sum(axis=1)).any():  # Then theta must sum to zero.
                self.B[t] -= np.outer(ones, ones @ B / (ones @ ones))
        # An estimate, which takes the features to point in all directions alike.
        alone = _times(pivots[: len(X)], tables.squares.mT)
        self.diagonal = alone / (1 + k * alone)

    def __call__(self, V: Array) -> Array:
        return _through_rows(V, self.tables.X, self.B)

    def solver(self, u: Array, extra: Array, allowed: Array) -> Solver:
        """Conjugate gradients, in single precision and in the units that make the diagonal one."""
        units, B = (dots(u, self.diagonal * u) + extra) ** -0.5, self.B.astype(np.float32)
        X, enough = self.tables.single, np.linalg.norm(allowed * units) or 1.0
        v, diagonal = (u * units).astype(np.float32), extra * units**2

        def times(X: Array, v: Array, diagonal: Array, x: Array) -> Array:
            return dots(v, _through_rows(v * x.astype(np.float32), X, B)) + diagonal * x

        def solve(right: Array, start: Array, own: Array) -> Array:
            right = right * units / enough
            if start.any():
                right -= times(X, v, diagonal, start / (units * enough))
            within = partial(times, X.take(own, axis=1), v.take(own, axis=1), diagonal[own])
            steps = conjugate_gradients(within, right[own])
            for count, (x, _, error) in enumerate(steps):  # noqa: B007
                if not error > 1 or count == tuning.MOST_VARIATIONAL_GRADIENTS:
                    break
            return x * enough * units[own]

        return solve


def _through_rows(V: Array, X: Array, B: Array) -> Array:
    return _times(_times(_times(_times(V, X), B.mT), B), X.mT)


@compiled
def _eliminated(G: Array, k: Array) -> Array:
    """Turn each G_t into M_t, by one update of rank one for each feature in use."""
    size, row = len(k), np.empty(len(k))
    for t in range(len(G)):
        M = G[t]
        for j in range(size):
            if k[j] == 0.0:
                continue
            kept = 1 / (1 + k[j] * M[j, j])
            for i in range(size):
                row[i] = kept * M[j, i]
            for i in range(size):
                weight = k[j] * M[i, j]
                for n in range(size):
                    M[i, n] -= weight * row[n]
            for i in range(size):  # Here the subtraction would cancel.
                M[i, j] = M[j, i] = row[i]
    return G


@compiled
def _newton_matrix(M: Array, u: Array) -> Array:
    H = np.zeros((M.shape[1], M.shape[1]))
    for t in range(len(M)):
        for i in range(len(H)):
            weight = u[t, i]
            for j in range(len(H)):
                H[i, j] += weight * M[t, i, j] * u[t, j]
    return H


def _response(G: Array, roots: Array) -> Array:
    """M = G - G R (I + R G R)^-1 R G, for R = diag(roots)."""
    scaled = G * roots[:, None]
    root = cholesky.factor(_plus_diagonal(scaled * roots, 1.0))
    half = dtrsm(1.0, root, scaled.T, side=1, lower=True, trans_a=True, overwrite_b=True)
    return G - half @ half.T


def _plus_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    matrix.flat[:: len(matrix) + 1] += diagonal
    return matrix


def dots(first: Array, second: Array) -> Array:
    """For each feature, the inner product over the tasks."""
    return np.einsum("tj,tj->j", first, second)


def _times(V: Array, matrices: Array) -> Array:
    """Each row of V times its task's matrix, or times the one that all the tasks share."""
    return V @ matrices[0] if len(matrices) == 1 else (V[:, None] @ matrices)[:, 0]
