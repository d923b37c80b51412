"""A better basis for the features, which changes nothing for a rotation-invariant penalty."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.linalg.design import Design, row_gram

Restore = Callable[[Array], Array]


class Basis:
    """A dense ``design`` with no more features than rows, and none that depends on the others.

    Without ``rotate``, the features are only centred.
    """

    def __init__(self, design: Design, fit_intercept: bool, rotate: bool) -> None:
        used = np.flatnonzero(np.bincount(design.row, minlength=design.X.shape[0]))
        X = design.X[used] if 0 < len(used) < design.X.shape[0] else design.X
        row = np.searchsorted(used, design.row)
        self._widen: Restore = lambda W: W
        if rotate and X.shape[0] < X.shape[1]:
            X, self._widen = _sparse_span(X) if sparse.issparse(X) else _dense_span(X)
        X = as_dense(X)
        self._mean = X.mean(axis=0) * fit_intercept
        X = X - self._mean if fit_intercept else X
        self._rotation: Array | None = None
        if rotate:
            X, self._rotation = _independent(X, self._mean)
        self.design = design  # It may have laid out its rows already.
        if X is not design.X:
            self.design = Design(np.ascontiguousarray(X), row, design.task, design.n_tasks)

    def restore(self, W: Array, intercept: Array) -> tuple[Array, Array]:
        """The same model, on the original features."""
        return self.weights(W), intercept - self._mean @ self._rotated(W)

    def weights(self, W: Array) -> Array:
        return self._widen(self._rotated(W))

    def _rotated(self, W: Array) -> Array:
        return W if self._rotation is None else self._rotation @ W


def _dense_span(X: Array) -> tuple[Array, Restore]:
    basis = _row_basis(X)
    return X @ basis, basis.__matmul__


def _row_basis(X: Array) -> Array:
    # With the largest features first, QR is accurate for the small ones too.
    order = np.argsort(-np.abs(X).max(axis=0))
    basis = qr(X.T[order], mode="economic", pivoting=True, check_finite=False)[0]
    return basis[np.argsort(order)]


def _sparse_span(X: Matrix) -> tuple[Array, Restore]:
    """As `_dense_span`, from the Gram matrix, so that X stays sparse."""
    gram = row_gram(X)
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    root, pivots, rank, _ = dpstrf(gram / np.outer(lengths, lengths), lower=True)
    pivots -= 1
    root = np.tril(root)[:, : max(rank, 1)] * lengths[pivots, None]
    spanning, triangle = X[pivots[:rank]].T, root[:rank, :rank].T

    def widen(W: Array) -> Array:
        return spanning @ solve_triangular(triangle, W[:rank], check_finite=False)

    return root[np.argsort(pivots)], widen


def _independent(X: Array, removed_mean: Array) -> tuple[Array, Array | None]:
    """Rotate nearly collinear columns apart, and drop the directions that hold only rounding."""
    gram = X.T @ X
    lengths = np.sqrt(np.diag(gram) + len(X) * removed_mean**2)
    unit = gram / np.maximum(np.outer(lengths, lengths), 1e-300)
    if dpstrf(unit, tol=1e-6)[2] == len(unit) and np.diag(unit).max() > 1e-6:
        return X, None
    rotation = _row_basis(X)
    rotated = X @ rotation
    kept = np.linalg.norm(rotated, axis=0) > 1e-13 * (lengths @ np.abs(rotation))
    kept[0] = True
    return rotated[:, kept], rotation[:, kept]
