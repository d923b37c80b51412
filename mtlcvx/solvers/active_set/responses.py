"""How the gradient responds in a ridge problem: M_t = (G_t^-1 + diag(k))^-1 for each task.

Newton's matrix for the variational weights is H = sum_t M_t * (u_t u_t'), entry by entry.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrs

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.solvers import tuning


class Response(ABC):
    k: Array
    diagonal: Array  # Of each M_t, at least roughly.

    @abstractmethod
    def __call__(self, V: Array) -> Array:
        """M_t v_t for each task."""

    @abstractmethod
    def solve(self, u: Array, extra: Array, right: Array, free: Array) -> Array:
        """Solve (H + diag(extra)) x = right in the free entries of x. The others are zero."""


class ByFeatures(Response):
    """M itself, from the Gram matrices."""

    def __init__(self, G: Array, k: Array) -> None:
        self.k = k
        if len(k) <= tuning.SMALL_GRAM:  # One call for all the tasks.
            self.M = np.linalg.solve(np.eye(len(k)) + G * k, G)
        else:
            self.M = np.array([_response(own, np.sqrt(k)) for own in G])
        self.diagonal = np.einsum("tjj->tj", self.M)

    def __call__(self, V: Array) -> Array:
        return _times(V, self.M)

    def solve(self, u: Array, extra: Array, right: Array, free: Array) -> Array:
        u = u * free
        H = self.M[0] * (u.T @ u) if len(self.M) == 1 else np.einsum("tjk,tj,tk->jk", self.M, u, u)
        root = cholesky.factor(_plus_diagonal(H, np.where(free, extra, 1.0)))
        return cholesky.solve(root, right * free)


class ByRows(Response):
    """M = X' (diag(1 / h) + X diag(k) X')^-1 X, for many features. It is given each X' and h."""

    def __init__(self, X: Array, h: Array, centred: bool, k: Array) -> None:
        self.X, self.k, self.scales, self.roots = X, k, np.sqrt(h), []
        for t, scales in enumerate(self.scales):
            if t < len(X):
                scaled = X[t] * np.sqrt(k)[:, None]
                kernel = scaled.T @ scaled
            matrix = _plus_diagonal(kernel * scales * scales[:, None], 1.0)
            self.roots.append(cholesky.factor(matrix))
        # An estimate, which takes the features to point in all directions alike.
        pivots = h / np.array([root.diagonal() for root in self.roots]) ** 2
        alone = np.einsum("tji,tji,ti->tj", X, X, pivots[: len(X)])
        self.diagonal = alone / (1 + k * alone)
        self.constant = self._weighted(np.ones(h.shape)) if centred else None

    def _weighted(self, F: Array) -> Array:
        parts = (F * self.scales).reshape(len(self.roots), -1, F.shape[1])
        for root, part in zip(self.roots, parts, strict=True):
            part[:] = dpotrs(root, part.T, lower=True)[0].T
        return parts.reshape(F.shape) * self.scales

    def __call__(self, V: Array) -> Array:
        theta = self._weighted(_times(V, self.X))
        if self.constant is not None:  # The intercepts move so that theta sums to zero.
            shift = theta.sum(axis=1) / np.maximum(self.constant.sum(axis=1), 1e-300)
            theta -= shift[:, None] * self.constant
        return _times(theta, self.X.mT)

    def solve(self, u: Array, extra: Array, right: Array, free: Array) -> Array:
        """Conjugate gradients, preconditioned by the diagonal."""
        scales = np.where(free, 1 / (dots(u, self.diagonal * u) + extra), 0.0)
        x, residual, direction = np.zeros(len(right)), right, scales * right
        size = first = residual @ direction
        for _ in range(tuning.MOST_CONJUGATE_GRADIENTS):
            if not size > tuning.NEWTON_ACCURACY**2 * first:
                break
            image = dots(u, self(u * direction)) + extra * direction
            length = size / (direction @ image)
            x, residual = x + length * direction, residual - length * image
            previous, size = size, residual @ (scales * residual)
            direction = scales * residual + size / previous * direction
        return x


def _response(G: Array, roots: Array) -> Array:
    """M = G - G R (I + R G R)^-1 R G, for R = diag(roots)."""
    scaled = G * roots[:, None]
    root = cholesky.factor(_plus_diagonal(scaled * roots, 1.0))
    half = dtrsm(1.0, root, scaled.T, side=1, lower=True, trans_a=True, overwrite_b=True)
    return G - half @ half.T


def _plus_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    np.einsum("ii->i", matrix)[:] += diagonal
    return matrix


def dots(first: Array, second: Array) -> Array:
    """For each feature, the inner product over the tasks."""
    return np.einsum("tj,tj->j", first, second)


def _times(V: Array, matrices: Array) -> Array:
    """Each row of V times its task's matrix, or times the one that all the tasks share."""
    return V @ matrices[0] if len(matrices) == 1 else (V[:, None] @ matrices)[:, 0]
