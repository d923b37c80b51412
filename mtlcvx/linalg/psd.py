"""The projection onto the cone of positive semidefinite matrices."""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.lapack import dormqr, dstebz, dsytrd

from mtlcvx.arrays import Array

TINY = 10  # Below this side, an eigendecomposition costs little more than a product.
SMALL = 100  # Below this side, one call to LAPACK is faster than three.
FEW = 0.1  # Up to this share of the eigenvalues, bisection beats finding them all.
BLOCK = 128  # Workspace per row, so that LAPACK works in blocks.


def psd_part(Y: Array, basis: Array | None = None) -> Array:
    """The nearest psd matrix, among those spanned by the orthonormal ``basis`` if given."""
    if basis is not None:
        part = basis @ psd_part(basis.T @ Y @ basis) @ basis.T
        return (part + part.T) / 2
    if len(Y) < SMALL:
        values, vectors = np.linalg.eigh(Y)
        root = vectors[:, values > 0] * np.sqrt(values[values > 0])
        return root @ root.T
    # These are the stages of `eigh`, but only the eigenvectors of one sign go through them all.
    reflectors, diagonal, beside, tau, _ = dsytrd(Y.T, lower=True, lwork=BLOCK * len(Y))
    n_negative = dstebz(diagonal, beside, 1, -np.inf, 0.0, 0, 0, np.inf, "E")[0]
    # Taking away the negative part leaves errors of its size, so it must not be the larger.
    negative = 2 * n_negative < len(Y) and diagonal.sum() > 0
    few = (n_negative if negative else len(Y) - n_negative) <= FEW * len(Y)
    side = (-np.inf, 0.0) if negative else (0.0, np.inf)
    values, vectors = eigh_tridiagonal(diagonal, beside, False, "v" if few else "a", side, False)
    kept = values < 0 if negative else values > 0
    root = vectors[:, kept] * np.sqrt(np.abs(values[kept]))
    if root.size:
        root[1:] = dormqr("L", "N", reflectors[1:, :-1], tau, root[1:], BLOCK * len(Y))[0]
    return root @ root.T + ((Y + Y.T) / 2 if negative else 0.0)


class LinearisedPart:
    """`psd_part` to first order around Y: four thin products in place of an eigendecomposition.

    In the basis of Y's eigenvectors, it keeps the entries between positive eigenvalues, drops those
    between negative ones, and keeps the share p / (p + n) of those between p and -n. Only
    ``exact``, which is the psd part of Y itself, is sure to be psd.
    """

    def __init__(self, Y: Array, basis: Array | None = None) -> None:
        values, V = np.linalg.eigh(Y if basis is None else basis.T @ Y @ basis)
        V = V if basis is None else basis @ V
        positive, sizes = values > 0, np.abs(values)
        root = V[:, positive] * np.sqrt(values[positive])
        self.exact = root @ root.T
        # If the negative part is the thinner, find that and take it away.
        self.negative = basis is None and 2 * positive.sum() > len(Y)
        side = values < 0 if self.negative else positive
        self.basis, self.V, self.thin = basis, V, V[:, side]
        self.shares = np.where(side[:, None], 0.5, sizes[side] / (sizes[side] + sizes[:, None]))

    def __call__(self, Z: Array) -> Array:
        if len(Z) < TINY:
            return psd_part(Z, self.basis)
        half = self.V @ (self.shares * (self.V.T @ (Z @ self.thin))) @ self.thin.T
        part = half + half.T
        return Z - part if self.negative else part
