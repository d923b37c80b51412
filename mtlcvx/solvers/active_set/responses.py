"""How the gradient responds in a ridge problem: M_t = (G_t^-1 + diag(k))^-1 for each task.

Newton's matrix for the variational weights is H = sum_t M_t * (u_t u_t'), entry by entry.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import dtrsm

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.conjugate_gradients import conjugate_gradients
from mtlcvx.solvers import tuning

Solver: TypeAlias = Callable[[Array, Array], Array]


class Response(ABC):
    k: Array
    diagonal: Array  # Of each M_t, at least roughly.

    @abstractmethod
    def __call__(self, V: Array) -> Array:
        """M_t v_t for each task."""

    @abstractmethod
    def solver(self, u: Array, extra: Array, allowed: Array) -> Solver:
        """A function that solves (H + diag(extra)) x = right in the given entries of x alone.

        It may leave a residual about as large as ``allowed``.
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

        def solve(right: Array, own: Array) -> Array:
            return cholesky.solve(cholesky.factor(H.take(own, axis=0).take(own, axis=1)), right)

        return solve


class ByRows(Response):
    """M = X' (diag(1 / h) + X diag(k) X')^-1 X, for many features. It is given each X' and h.

    The inverse in the middle is kept as B' B.
    """

    def __init__(self, X: Array, h: Array, centred: bool, k: Array) -> None:
        self.X, self.k, used = X, k, np.flatnonzero(k)
        self.B, pivots = np.empty((*h.shape, h.shape[1])), np.empty(h.shape)
        for t, scales in enumerate(np.sqrt(h)):
            if t < len(X):
                scaled = X[t, used] * np.sqrt(k[used, None])
                kernel = scaled.T @ scaled
            matrix = _plus_diagonal(kernel * scales * scales[:, None], 1.0)
            self.B[t] = B = cholesky.invert(cholesky.factor(matrix)) * scales
            pivots[t] = B.diagonal() ** 2
            if centred and (ones := B.sum(axis=1)).any():  # The intercept makes theta sum to zero.
                self.B[t] -= np.outer(ones, ones @ B / (ones @ ones))
        # An estimate, which takes the features to point in all directions alike.
        alone = _times(pivots[: len(X)], (X * X).mT)
        self.diagonal = alone / (1 + k * alone)

    def __call__(self, V: Array) -> Array:
        return _through_rows(V, self.X, self.B)

    def solver(self, u: Array, extra: Array, allowed: Array) -> Solver:
        """Conjugate gradients, in single precision and in the units that make the diagonal one."""
        units, B = (dots(u, self.diagonal * u) + extra) ** -0.5, self.B.astype(np.float32)
        X, enough = self.X.astype(np.float32), np.linalg.norm(allowed * units) or 1.0

        def solve(right: Array, own: Array) -> Array:
            own_X, unit = X.take(own, axis=1), units[own]
            v, diagonal = (u.take(own, axis=1) * unit).astype(np.float32), extra[own] * unit**2

            def times(x: Array) -> Array:
                return dots(v, _through_rows(v * x.astype(np.float32), own_X, B)) + diagonal * x

            steps = conjugate_gradients(times, right * unit / enough)
            for count, (x, _, error) in enumerate(steps):  # noqa: B007
                if not error > 1 or count == tuning.MOST_VARIATIONAL_GRADIENTS:
                    break
            return x * enough * unit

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
