"""Rows of X grouped by task, and the products that every solver needs."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.compiled import compiled
from mtlcvx.feature_table import FeatureTable


class Design:
    """Observation i is ``X[row[i]]``; task t owns the observations ``start[t]:start[t + 1]``.

    X is never copied for this, so one shared by the tasks is stored once.
    """

    def __init__(self, X: Matrix, row: Array, task: Array, n_tasks: int) -> None:
        self.X, self.row, self.task = X, row, task
        self.n_rows, self.n_features, self.n_tasks = len(row), X.shape[1], n_tasks
        self.start = np.searchsorted(task, np.arange(n_tasks + 1))
        self.is_sparse = sparse.issparse(X)
        # Where most tasks use most rows, one matrix product beats a loop over the observations.
        self.mostly_shared = n_tasks > 1 and 2 * len(row) > X.shape[0] * n_tasks

    def with_features(self, X: Matrix) -> Design:
        return Design(X, self.row, self.task, self.n_tasks)

    def dense(self) -> Design:
        return self.with_features(self.X.toarray()) if self.is_sparse else self

    def predict(self, W: Array) -> Array:
        """x_i . w_t(i) for each observation."""
        if self.mostly_shared:
            return (W.T @ self.X.T).ravel()[self._entries]
        if self.is_sparse:
            W = np.ascontiguousarray(W)
            return _predict_sparse(*self._csr, self.row, self.task, W)
        return _predict_dense(self.X, self.row, self.start, np.ascontiguousarray(W.T))

    def correlate(self, theta: Array) -> Array:
        """U, whose column t is the sum of theta_i x_i over task t."""
        if self.mostly_shared:
            spread = np.zeros(self.n_tasks * self.X.shape[0])
            np.add.at(spread, self._entries, theta)
            return self.X.T @ spread.reshape(self.n_tasks, -1).T
        if self.is_sparse:
            U = np.zeros((self.n_features, self.n_tasks))
            _correlate_sparse(*self._csr, self.row, self.task, theta, U)
            return U
        return _correlate_dense(self.X, self.row, self.start, theta).T

    def grams(self, weights: Array) -> Array:
        """X_t' diag(weights) X_t for each task of a dense design, as a T x D x D array."""
        grams = np.empty((self.n_tasks, self.n_features, self.n_features))
        for t in range(self.n_tasks):
            weighted_gram(self.X, self.row, weights, self.start[t], self.start[t + 1], grams[t])
        return grams

    def task_sums(self, values: Array) -> Array:
        sums = np.zeros(self.n_tasks)
        sums[self._occupied] = np.add.reduceat(values, self.start[self._occupied])
        return sums

    def column_squares(self, weights: Array) -> Array:
        """For each feature j, the sum of weights_i x_ij^2."""
        by_row = np.bincount(self.row, weights, minlength=self.X.shape[0])
        if self.is_sparse:
            return self.X.power(2).T @ by_row
        return np.einsum("i,ij,ij->j", by_row, self.X, self.X)

    @cached_property
    def row_squares(self) -> Array:
        """||x_i||^2 for each observation."""
        if self.is_sparse:
            return self.X.power(2).sum(axis=1)[self.row]
        return np.einsum("ij,ij->i", self.X, self.X)[self.row]

    @cached_property
    def by_feature(self) -> FeatureTable:
        return FeatureTable(sparse.csr_array(self.X), self.row, self.start)

    @cached_property
    def _occupied(self) -> Array:
        return np.flatnonzero(np.diff(self.start))

    @cached_property
    def _entries(self) -> Array:
        return self.task * self.X.shape[0] + self.row

    @property
    def _csr(self) -> tuple[Array, Array, Array]:
        return self.X.indptr, self.X.indices, self.X.data


@compiled
def weighted_gram(X: Array, row: Array, weights: Array, first: int, end: int, gram: Array) -> None:
    """Set ``gram`` to the sum of weights_i x_i x_i' over the observations first:end."""
    n_features = X.shape[1]
    chunk = np.empty((min(end - first, 512), n_features))
    gram[:] = 0.0
    filled = 0
    for i in range(first, end):
        if weights[i] > 0.0:
            root, x = np.sqrt(weights[i]), X[row[i]]
            for j in range(n_features):
                chunk[filled, j] = root * x[j]
            filled += 1
        if filled == len(chunk) or (i == end - 1 and filled > 0):
            product = np.dot(chunk[:filled].T, chunk[:filled])
            for j in range(n_features):
                for k in range(n_features):
                    gram[j, k] += product[j, k]
            filled = 0


@compiled
def _predict_dense(X: Array, row: Array, start: Array, weights_by_task: Array) -> Array:
    f = np.empty(len(row))
    for t in range(len(start) - 1):
        w = weights_by_task[t]
        for i in range(start[t], start[t + 1]):
            x, total = X[row[i]], 0.0
            for j in range(len(w)):
                total += x[j] * w[j]
            f[i] = total
    return f


@compiled
def _correlate_dense(X: Array, row: Array, start: Array, theta: Array) -> Array:
    by_task = np.zeros((len(start) - 1, X.shape[1]))
    for t in range(len(start) - 1):
        u = by_task[t]
        for i in range(start[t], start[t + 1]):
            x, weight = X[row[i]], theta[i]
            for j in range(len(u)):
                u[j] += weight * x[j]
    return by_task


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
