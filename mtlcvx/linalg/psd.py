"""The projection onto the cone of positive semidefinite matrices."""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.lapack import dormqr, dstebz, dsytrd

from mtlcvx.arrays import Array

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
