"""The projection onto the cone of positive semidefinite matrices."""

import numpy as np

from mtlcvx.arrays import Array


def psd_part(Y: Array, basis: Array | None = None) -> Array:
    """The nearest psd matrix, among those spanned by the orthonormal ``basis`` if given."""
    values, vectors = np.linalg.eigh(Y if basis is None else basis.T @ Y @ basis)
    root = vectors[:, values > 0] * np.sqrt(values[values > 0])
    root = root if basis is None else basis @ root
    return root @ root.T
