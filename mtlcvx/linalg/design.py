"""Rows of X grouped by task, and the products that every solver needs."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx import clock
from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg import dense_blocks
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import FeatureTable, Layout, lay_out

STRIP = 512  # Rows.
WIDE, FEW = 100, 0.15  # With more features, and a smaller share of W in use, zeros are skipped.


class Design:
    """Observation i is ``X[row[i]]``; task t owns the observations ``start[t]:start[t + 1]``.

    An X that the tasks share is never copied for each of them.
    """

    def __init__(self, X: Matrix, row: Array, task: Array, n_tasks: int) -> None:
        self.X, self.row, self.task = X, row, task
        self.n_rows, self.n_features, self.n_tasks = len(row), X.shape[1], n_tasks
        self.start = np.searchsorted(task, np.arange(n_tasks + 1))
        self.is_sparse = sparse.issparse(X)
        self.n_entries = len(row) * (X.nnz / X.shape[0] if self.is_sparse else X.shape[1])
        # Where most tasks use most rows, one matrix product beats a loop over the observations.
        self.mostly_shared = n_tasks > 1 and 2 * len(row) > X.shape[0] * n_tasks
        # One row in common, such as that of a prior on the intercepts, does not count.
        self._shares_rows = self.mostly_shared or len(row) > X.shape[0] + n_tasks

    def with_features(self, X: Matrix) -> Design:
        return Design(X, self.row, self.task, self.n_tasks)

    def without_features(self, features: Array) -> Matrix:
        """X with zeros in the given columns."""
        kept = ~np.isin(np.arange(self.n_features), features)
        if not self.is_sparse:
            return self.X * kept
        X = self.X.copy()
        X.data *= kept[X.indices]
        X.eliminate_zeros()
        return X

    def dense(self) -> Design:
        return self.with_features(self.X.toarray()) if self.is_sparse else self

    @classmethod
    def of_columns(cls, columns: Array, task: Array, n_tasks: int) -> Design:
        """The dense design with these `columns`."""
        design = cls(columns.T, np.arange(len(task)), task, n_tasks)
        design.blocks = dense_blocks.Blocks(np.ascontiguousarray(columns), design.row, design.start)
        return design

    @property
    def columns(self) -> Array:
        """A dense design as features by observations."""
        columns, place, _ = self.blocks
        return columns[:, place] if self._shares_rows else columns

    def less_by_task(self, origins: Array) -> Design:
        """A dense design, with ``origins[t]`` taken from every row of task t."""
        moved = self.columns - np.repeat(origins.T, np.diff(self.start), axis=1)
        return Design.of_columns(moved, self.task, self.n_tasks)

    def predict(self, W: Array) -> Array:
        """x_i . w_t(i) for each observation."""
        if self.mostly_shared:
            if not self.is_sparse and len(W) > WIDE and np.count_nonzero(W != 0) < FEW * W.size:
                table = dense_blocks.predict_shared(self.blocks.columns, np.ascontiguousarray(W.T))
            else:
                table = W.T @ self.X.T
            return table.ravel()[self._entries]
        if self.is_sparse:
            W = np.ascontiguousarray(W)
            return _predict_sparse(*self._csr, self.row, self.task, W)
        return self._dense.predict(W)

    def correlate(self, theta: Array) -> Array:
        """U, whose column t is the sum of theta_i x_i over task t."""
        if self.mostly_shared:
            return (self.by_task(theta) @ self.X).T
        if self.is_sparse:
            U = np.zeros((self.n_features, self.n_tasks))
            _correlate_sparse(*self._csr, self.row, self.task, theta, U)
            return U
        return self._dense.correlate(theta)

    def large_correlations(self, theta: Array, least: Any) -> tuple[Array, Array]:
        """Some features and their rows of U. The other rows' absolute sums are at most ``least``.

        Most features of a sparse X are too rare to matter, and their rows are never formed.
        """
        if not self.is_sparse:
            return large_rows(self.correlate(theta), least)
        X, by_row = self.X, np.bincount(self.row, np.abs(theta), self.X.shape[0])
        kept = np.flatnonzero(by_row @ self._magnitudes > least)
        place = np.full(self.n_features, len(kept), dtype=X.indices.dtype)
        place[kept] = np.arange(len(kept))
        U = np.zeros((len(kept) + 1, self.n_tasks))
        _correlate_sparse(X.indptr, place[X.indices], X.data, self.row, self.task, theta, U)
        large, U = large_rows(U[:-1], least[kept] if np.ndim(least) else least)
        return kept[large], U

    def by_task(self, values: Array) -> Array:
        """The observations' values as a table of tasks by rows of X, with zeros in its gaps."""
        if not isinstance(self._entries, slice):
            values = np.bincount(self._entries, values, self.n_tasks * self.X.shape[0])
        return values.reshape(self.n_tasks, -1)

    def grams(self, weights: Array) -> Array:
        """X_t' diag(weights) X_t for each task of a dense design, as a T x D x D array."""
        return self._dense.grams(weights)

    def task_sums(self, values: Array) -> Array:
        sums = np.zeros(self.n_tasks)
        sums[self.occupied] = np.add.reduceat(values, self.start[self.occupied])
        return sums

    def column_squares(self, weights: Array) -> Array:
        """For each feature j, the sum of weights_i x_ij^2."""
        by_row = np.bincount(self.row, weights, minlength=self.X.shape[0]).astype(float)
        if self.is_sparse:
            return _column_squares(*self._csr, by_row, np.zeros(self.n_features))
        return _dense_column_squares(self.X, by_row)

    @cached_property
    def row_squares(self) -> Array:
        """||x_i||^2 for each observation."""
        if self.is_sparse:
            return self.X.power(2).sum(axis=1)[self.row]
        return np.einsum("ij,ij->i", self.X, self.X)[self.row]

    @cached_property
    def used_features(self) -> Array:
        """The features with a stored entry: all of them, if X is dense."""
        if not self.is_sparse:
            return np.arange(self.n_features)
        return np.flatnonzero(np.bincount(self.X.indices))

    @cached_property
    def row_gram(self) -> Array:
        """x_i . x_k for every two observations."""
        distinct, position = np.unique(self.row, return_inverse=True)
        if len(distinct) == self.n_rows:
            return row_gram(self.X[self.row])
        return row_gram(self.X[distinct]).take(position, axis=0).take(position, axis=1)

    @cached_property
    def blocks(self) -> dense_blocks.Blocks:
        return dense_blocks.lay_out(self.X, self.row, self.start, self._shares_rows)

    @cached_property
    def _dense(self) -> dense_blocks.Blocks | dense_blocks.RowBlocks:
        """The layout that takes the products of a dense X."""
        if dense_blocks.RowBlocks.suits(self.X, self.row, self.n_tasks):
            return dense_blocks.RowBlocks(self.X, self.start)
        return self.blocks

    @cached_property
    def by_column(self) -> Matrix:
        """X in a form from which columns are quickly taken."""
        return self.X.tocsc() if self.is_sparse else self.X

    @cached_property
    def by_feature(self) -> FeatureTable:
        return FeatureTable(self.X, self.row, self.start)

    @cached_property
    def layout(self) -> Layout:
        """The rows with each task's own numbers for the features, none of which is merged."""
        return lay_out(sparse.csr_array(self.X)[self.row], self.start)[0]

    @cached_property
    def occupied(self) -> Array:
        """The tasks that have observations."""
        return np.flatnonzero(np.diff(self.start))

    @cached_property
    def _entries(self) -> Array | slice:
        """The observations' places in the table of `by_task`."""
        entries = self.task * self.X.shape[0] + self.row
        complete = np.array_equal(entries, np.arange(self.n_tasks * self.X.shape[0]))
        return slice(None) if complete else entries

    @cached_property
    def _magnitudes(self) -> Matrix:
        return sparse.csr_array((np.abs(self.X.data), self.X.indices, self.X.indptr), self.X.shape)

    @property
    def _csr(self) -> tuple[Array, Array, Array]:
        return self.X.indptr, self.X.indices, self.X.data


def large_rows(U: Array, least: Any) -> tuple[Array, Array]:
    """The positions of the rows whose absolute sums are above ``least``, and those rows."""
    large = np.flatnonzero(np.abs(U) @ np.ones(U.shape[1]) > least)
    return large, U[large]


def row_gram(X: Matrix) -> Array:
    """X X', dense. Of a sparse X, only the few columns that most rows use go through BLAS."""
    if sparse.issparse(X):
        columns = X.tocsc()
        common = np.diff(columns.indptr) > max(X.shape[0] / 12, 32)
        gram = _lower_gram(columns[:, np.flatnonzero(common)].toarray())
        by_column = columns.indptr, columns.indices, columns.data
        _add_rare((X.indptr, X.indices, X.data), by_column, common, gram)
    else:
        gram = _lower_gram(X)
    for first in range(STRIP, len(gram), STRIP):
        gram[:first, first : first + STRIP] = gram[first : first + STRIP, :first].T
    return gram


def _lower_gram(X: Array) -> Array:
    """X X' a strip at a time, since one product could outlast a time limit by far.

    Each strip of rows is set as far as its square on the diagonal.
    """
    gram = np.empty((len(X), len(X)))
    for first in range(0, len(X), STRIP):
        clock.check()
        strip, rows = X[first : first + STRIP], gram[first : first + STRIP]
        rows[:, first : first + STRIP] = strip @ strip.T
        np.matmul(strip, X[:first].T, out=rows[:, :first])
    return gram


@compiled
def _add_rare(
    rows: tuple[Array, ...], columns: tuple[Array, ...], common: Array, gram: Array
) -> None:
    row_start, feature, row_value = rows
    column_start, row, column_value = columns
    for i in range(len(gram)):
        products, end = gram[i], (i // STRIP + 1) * STRIP
        for k in range(row_start[i], row_start[i + 1]):
            j = feature[k]
            if not common[j]:
                for n in range(column_start[j], column_start[j + 1]):
                    if row[n] >= end:
                        break
                    products[np.uint32(row[n])] += row_value[k] * column_value[n]


@compiled
def _column_squares(
    indptr: Array, indices: Array, values: Array, weights: Array, squares: Array
) -> Array:
    for i in range(len(weights)):
        for k in range(indptr[i], indptr[i + 1]):
            squares[indices[k]] += weights[i] * values[k] ** 2
    return squares


@compiled
def _dense_column_squares(X: Array, weights: Array) -> Array:
    squares = np.zeros(X.shape[1])
    for i in range(len(X)):
        for j in range(len(squares)):
            squares[j] += weights[i] * X[i, j] ** 2
    return squares


@compiled
def _predict_sparse(
    indptr: Array, indices: Array, values: Array, row: Array, task: Array, W: Array
) -> Array:
    f = np.zeros(len(row))
    for i in range(len(row)):
        for k in range(indptr[row[i]], indptr[row[i] + 1]):
            f[i] += values[k] * W[indices[k], task[i]]
    return f


@compiled
def _correlate_sparse(
    indptr: Array, indices: Array, values: Array, row: Array, task: Array, theta: Array, U: Array
) -> None:
    for i in range(len(row)):
        for k in range(indptr[row[i]], indptr[row[i] + 1]):
            U[indices[k], task[i]] += theta[i] * values[k]
