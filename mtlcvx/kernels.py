"""Non-linear kernels, as a change of features.

If the Gram matrix of the training rows is F F', then a linear model of the rows of F is a kernel
model of the rows of X. That is exact for every penalty that depends on W only through W'W, so no
solver has to know about kernels.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf
from scipy.sparse.linalg import eigsh

from mtlcvx.arrays import (
    Array,
    Matrix,
    as_dense,
    as_matrix,
    require_counts,
    require_non_negative,
    require_positive,
    shifted,
)
from mtlcvx.data import TaskData
from mtlcvx.documenting import described_by
from mtlcvx.linalg.rounding import SAVED_PRECISION, negative_by_rounding
from mtlcvx.problem import require_task_data
from mtlcvx.problem.dominant import dominant_features

__all__ = ["KernelMap", "kernelize"]

KERNELS = ("rbf", "polynomial", "precomputed")
MAX_ROWS = 20_000  # Their Gram matrix takes 3.2 GB.
BATCH_ENTRIES = 4_000_000  # Of the kernel between new rows and the basis, at a time.
DENSE_ENOUGH = 0.03  # The share of non-zero entries from which products are faster dense.
HIDING = 1e10  # A column's squares over all smaller ones', from which rounding loses those.


class _Basis(NamedTuple):
    """Training rows whose images span those of all the others."""

    positions: Array
    rows: Matrix  # They have no columns under a precomputed kernel.
    factor: Array  # The lower Cholesky factor of their Gram matrix.
    n_columns: int  # Of the matrices that the map accepts.


@dataclass(eq=False)
class KernelMap:
    """A map to features whose inner products with those of the training rows equal a kernel.

    Parameters
    ----------
    kernel : "rbf", "polynomial" or "precomputed"
        "rbf" is ``exp(-gamma ||x - z||^2)`` and "polynomial" is ``(gamma x . z + coef0)^degree``.
        With "precomputed", X holds the kernel between its own rows and the training rows.
    gamma : float, optional
        The kernel's scale. By default it is 1 divided by the number of features.
    degree : int
        The degree of the polynomial kernel.
    coef0 : float
        The constant in the polynomial kernel.

    Examples
    --------
    >>> from mtlcvx import kernels
    >>> F = kernels.KernelMap("polynomial", gamma=1.0, degree=2).fit_transform([[1.0], [2.0]])
    >>> (F @ F.T).round(6)  # (x z + 1)^2
    array([[ 4.,  9.],
           [ 9., 25.]])
    """

    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            names = ", ".join(map(repr, KERNELS))
            raise ValueError(f"kernel must be one of {names}, got {self.kernel!r}.")
        if self.gamma is not None:
            require_positive(gamma=self.gamma)
        require_counts(degree=self.degree)
        require_non_negative(coef0=self.coef0)
        self._basis: _Basis | None = None

    def fit_transform(self, X: Any) -> Array:
        """Learn the map from the training rows, and apply it to them.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
            The training rows, at most 20,000.

        Returns
        -------
        array of shape (n_rows, rank)
            Their features. The rank is that of their Gram matrix.

        Examples
        --------
        >>> from mtlcvx import kernels
        >>> kernels.KernelMap("rbf").fit_transform([[0.0], [1.0], [1.0]]).shape
        (3, 2)
        """
        if np.ndim(X) == 2 and not 0 < np.shape(X)[0] <= MAX_ROWS:
            raise ValueError(f"X has {np.shape(X)[0]:,} rows; a kernel takes 1 to {MAX_ROWS:,}.")
        X = as_matrix(X)
        if self.kernel == "polynomial":
            self._require_no_column_hides_the_rest(X)
        if self.kernel == "precomputed":
            features, positions = _factor_given(as_dense(X))
            rows = np.zeros((len(positions), 0))
        else:
            features, positions = _factor(self._between(X, X), tolerance=1e-12)
            rows = X[positions]
        self._basis = _Basis(positions, rows, features[positions], X.shape[1])
        return features

    def transform(self, X: Any) -> Array:
        """Apply the map to new rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
            The new rows.

        Returns
        -------
        array of shape (n_rows, rank)
            Their features, projected on the span of the training rows.

        Examples
        --------
        >>> from mtlcvx import kernels
        >>> rbf = kernels.KernelMap("rbf", gamma=1.0)
        >>> F = rbf.fit_transform([[0.0], [1.0]])
        >>> (rbf.transform([[2.0]]) @ F.T).round(3)  # exp(-4) and exp(-1)
        array([[0.018, 0.368]])
        """
        basis, X = self._fitted_basis(), as_matrix(X)
        precomputed = self.kernel == "precomputed"
        if X.shape[1] != basis.n_columns:
            each = "training row" if precomputed else "training feature"
            raise ValueError(
                f"X has {X.shape[1]} columns, but needs {basis.n_columns}: one per {each}."
            )
        features = np.empty((X.shape[0], len(basis.factor)))
        for start in range(0, X.shape[0], self.batch_size):
            rows = slice(start, start + self.batch_size)
            if precomputed:
                gram = as_dense(X[rows][:, basis.positions])
            else:
                gram = self._between(X[rows], basis.rows)
            features[rows] = solve_triangular(basis.factor, gram.T, lower=True, overwrite_b=True).T
        return features

    @property
    def batch_size(self) -> int:
        """How many new rows to map at a time."""
        return max(BATCH_ENTRIES // len(self._fitted_basis().factor), 1)

    def to_arrays(self) -> dict[str, Array]:
        """Convert the fitted map to plain arrays, which `numpy.savez` stores without pickling.

        Returns
        -------
        dict
            The arrays by name, for `from_arrays`.

        Examples
        --------
        >>> from mtlcvx import kernels
        >>> rbf = kernels.KernelMap("rbf", gamma=1.0)
        >>> F = rbf.fit_transform([[0.0], [1.0]])
        >>> rbf.to_arrays()["gamma"]
        array(1.)
        """
        basis = self._fitted_basis()
        stored = {name: value for name, value in vars(self).items() if name != "_basis"}
        stored |= basis._asdict()
        if sparse.issparse(basis.rows):
            rows = stored.pop("rows")
            stored |= {"values": rows.data, "indices": rows.indices, "indptr": rows.indptr}
        return {name: np.asarray(value) for name, value in stored.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> KernelMap:
        """Restore a fitted map.

        Parameters
        ----------
        arrays : mapping
            What `to_arrays` returned.

        Returns
        -------
        KernelMap
            The map, ready for `transform`.

        Examples
        --------
        >>> from mtlcvx import kernels
        >>> rbf = kernels.KernelMap("rbf", gamma=1.0)
        >>> F = rbf.fit_transform([[0.0], [1.0]])
        >>> kernels.KernelMap.from_arrays(rbf.to_arrays()).transform([[2.0]]).shape
        (1, 2)
        """
        names = ("kernel", "gamma", "degree", "coef0")
        restored = cls(**{name: arrays[name].item() for name in names if name in arrays})
        positions, n_columns = arrays["positions"], int(arrays["n_columns"])
        if "rows" in arrays:
            rows = arrays["rows"]
        else:
            parts = arrays["values"], arrays["indices"], arrays["indptr"]
            rows = sparse.csr_array(parts, shape=(len(positions), n_columns))
        restored._basis = _Basis(positions, rows, arrays["factor"], n_columns)
        return restored

    def _fitted_basis(self) -> _Basis:
        if self._basis is None:
            raise ValueError("The kernel map has no training rows yet: call fit_transform first.")
        return self._basis

    def _gamma(self, X: Matrix) -> float:
        return 1 / X.shape[1] if self.gamma is None else self.gamma

    def _require_no_column_hides_the_rest(self, X: Matrix) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.append(self._gamma(X) * (X * X).mean(axis=0), self.coef0)
            large = dominant_features(squares, np.inf, HIDING)
        if len(large) and large[-1] < X.shape[1]:
            raise ValueError(
                f"Column {large[0]} of X is so large that rounding would hide the other terms of "
                "the polynomial kernel. Subtract its mean and divide by its standard deviation."
            )

    def _between(self, X: Matrix, Z: Matrix) -> Array:
        """k(x, z) for each row x of X and z of Z, built in place."""
        gamma = self._gamma(X)
        # The numbers choose the storage, so that the given storage cannot change the rounding.
        dense = (Z != 0).sum() > DENSE_ENOUGH * Z.shape[0] * Z.shape[1]
        X, Z = (np.array(as_dense(A), order="C") if dense else sparse.csr_array(A) for A in (X, Z))
        if self.kernel == "rbf":
            # Far from the origin, the expansion below would cancel. Sparse columns are near it.
            centre = np.where((Z != 0).sum(axis=0) > Z.shape[0] / 2, Z.mean(axis=0), 0.0)
            X, Z = shifted(X, centre), shifted(Z, centre)
        with np.errstate(over="ignore", invalid="ignore"):
            gram = as_dense(X @ Z.T)
            if self.kernel == "rbf":
                gram -= (X * X).sum(axis=1)[:, None] / 2
                gram -= (Z * Z).sum(axis=1) / 2
                gram *= 2 * gamma
                np.exp(np.minimum(gram, 0.0, out=gram), out=gram)
            else:
                gram *= gamma
                gram += self.coef0
                gram **= self.degree
            if not np.isfinite(gram.sum()):
                raise ValueError(f"The {self.kernel} kernel overflows on X. Scale the features.")
        return gram


@described_by(KernelMap)
def kernelize(
    data: TaskData,
    kernel: str | KernelMap = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
) -> TaskData:
    """Replace the features by those of a kernel, so that linear models become kernel models.

    Parameters
    ----------
    data : TaskData
        The observations.
    kernel : str or KernelMap
        For training data, "rbf", "polynomial" or "precomputed", as in `KernelMap`. For new rows,
        the ``feature_map`` of the kernelized training data.

    Returns
    -------
    TaskData
        The same observations with the new features. Its ``feature_map`` holds the map.

    Examples
    --------
    >>> from mtlcvx import datasets, kernels
    >>> tasks = datasets.make_clustered(n_tasks=3, n_train=10)
    >>> train = kernels.kernelize(tasks.train, "rbf", gamma=0.1)
    >>> kernels.kernelize(tasks.test, train.feature_map)
    TaskData(300 rows, 30 dense features, 3 tasks)
    """
    require_task_data(data)
    if data.feature_map is not None:
        raise ValueError("data has been passed through a kernel already.")
    mapped = copy(data)
    if isinstance(kernel, KernelMap):
        mapped.X = kernel.transform(data.X)
    else:
        kernel = KernelMap(kernel, gamma, degree, coef0)
        mapped.X = kernel.fit_transform(data.X)
    mapped.X = np.ascontiguousarray(mapped.X)
    mapped.feature_map, mapped.feature_names = kernel, None
    return mapped


def _factor(gram: Array, tolerance: float) -> tuple[Array, Array]:
    """F with F F' = gram, which is overwritten, and the rows at which F is triangular.

    This is Cholesky's method with pivoting. It stops once every row has less than ``tolerance``
    of its squared length outside the span of the pivots.
    """
    if not (np.diag(gram) > 0).any():
        raise ValueError("The kernel of X has no positive entry on its diagonal.")
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    gram /= lengths
    gram /= lengths[:, None]
    lower, pivots, rank, _ = dpstrf(gram.T, tol=tolerance, lower=True, overwrite_a=True)
    for column in range(1, rank):
        lower[:column, column] = 0.0
    features = np.empty((len(gram), rank))
    features[pivots - 1] = lower[:, :rank]
    features *= lengths[:, None]
    return features, pivots[:rank] - 1


def _factor_given(gram: Array) -> tuple[Array, Array]:
    """`_factor` for a user's matrix, which may be no Gram matrix, or a rounded one."""
    if gram.shape != gram.T.shape:
        raise ValueError(f"A precomputed kernel must be square, but X has shape {gram.shape}.")
    lengths = np.sqrt(np.abs(np.diag(gram)))
    if (np.abs(gram - gram.T) > np.outer(2 * SAVED_PRECISION * lengths, lengths)).any():
        raise ValueError("A precomputed kernel must be symmetric, but X is not.")
    for tolerance in (1e-12, 1e-5):
        features, positions = _factor(gram.copy(), tolerance)
        rest = np.setdiff1d(np.arange(len(gram)), positions)  # Only these can be in error.
        error = gram[np.ix_(rest, rest)] - features[rest] @ features[rest].T
        if (np.abs(error) <= np.outer(100 * tolerance * lengths[rest], lengths[rest])).all():
            return features, positions
    # Rounding leaves small negative eigenvalues. Cutting the factor short would magnify them, so
    # about the least that lifts them is added to the diagonal.
    start = np.random.default_rng(0).standard_normal(len(gram))
    largest = eigsh(gram, 1, which="LA", v0=start, tol=1e-3)[0][0]
    for lift in negative_by_rounding(gram, largest) * np.logspace(-3, 0, 7):
        lifted = gram.copy()
        lifted[np.diag_indices_from(lifted)] += lift
        features, positions = _factor(lifted, 1e-12)
        if len(positions) == len(gram):
            return features, positions
    raise ValueError("A precomputed kernel must be positive semidefinite, but X is not.")
