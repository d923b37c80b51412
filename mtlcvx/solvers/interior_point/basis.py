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

    Without ``rotate``, the features are only centred. Equations ``by_rows`` have no use for a
    basis, unless a sparse X has so many features that the weights would outweigh the rows.
    """

    def __init__(self, design: Design, fit_intercept: bool, rotate: bool, by_rows: bool) -> None:
        X, row, used = (
            design.X,
            design.row,
            np.bincount(design.row, minlength=design.X.shape[0]) > 0,
        )
        if used.any() and not used.all():
            X, row = X[np.flatnonzero(used)], (used.cumsum() - 1)[row]
        many = design.is_sparse and design.n_features * design.n_tasks > design.n_rows**2 / 10
        self._widen: Restore = lambda W: W
        if rotate and X.shape[0] < X.shape[1] and (many or not by_rows):
            X, self._widen = _sparse_span(X) if sparse.issparse(X) else _dense_span(X)
        X, self._mean = X if by_rows else as_dense(X), np.zeros(X.shape[1])
        if fit_intercept and not sparse.issparse(X):
            self._mean = np.ones(len(X)) @ X / max(len(X), 1)
            X = X - self._mean
        self._rotation: Array | None = None
        if rotate and not by_rows:
            X, self._rotation = _independent(X, self._mean)
        self.design = design  # It may have laid out its rows already.
        if X is not design.X:
            X = X if sparse.issparse(X) else np.ascontiguousarray(X)
            self.design = Design(X, row, design.task, design.n_tasks)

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
