"""The observations of a problem, and exact simplifications of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.problem import Problem
from mtlcvx_reference.loss_forms import loss_values


@dataclass(frozen=True)
class Rows:
    """Observation i is the row ``row[i]`` of X in task ``task[i]``. All weights are positive."""

    X: Matrix
    row: Array
    task: Array
    y: Array
    weights: Array
    loss: str
    n_tasks: int
    n_intercepts: int  # 0, 1 if shared, or one a task.

    @classmethod
    def of(cls, problem: Problem) -> Rows:
        data, shared = problem.data, problem.fit_intercept == "shared"
        n_tasks = len(data.tasks)
        n_intercepts = 1 if shared else n_tasks if problem.fit_intercept else 0
        observations = data.row_index, data.task_index, problem.targets, problem.weights
        rows = cls(data.X, *observations, problem.loss.name, n_tasks, n_intercepts)
        return rows.only(problem.weights > 0)

    @property
    def shape(self) -> tuple[int, int]:
        """That of W."""
        return self.X.shape[1], self.n_tasks

    @property
    def intercept_index(self) -> Array:
        return self.task % max(self.n_intercepts, 1)

    def only(self, kept: Array) -> Rows:
        row, task, y, weights = (a[kept] for a in (self.row, self.task, self.y, self.weights))
        return replace(self, row=row, task=task, y=y, weights=weights)

    def operator(self) -> sparse.csr_array:
        """The matrix that takes W, stacked column by column, to each ``x_i . w_t(i)``."""
        D, T = self.shape
        X = sparse.csr_array(self.X)[self.row]
        columns = X.indices + np.repeat(self.task.astype(np.int64) * D, np.diff(X.indptr))
        return sparse.csr_array((X.data, columns, X.indptr), shape=(len(self.row), D * T))

    def total_loss(self, f: Array) -> float:
        return float(self.weights @ loss_values(self.loss, self.y, f))

    def mean_by_intercept(self, values: Array) -> Array:
        """The weighted mean of ``values`` among the observations of each intercept."""
        index, size = self.intercept_index, self.n_intercepts
        totals = np.bincount(index, self.weights, size)
        return np.bincount(index, self.weights * values, size) / np.where(totals > 0, totals, 1.0)

    def one_class(self) -> Array:
        """The observations whose intercept sees one class, and so can bring their loss to zero."""
        if self.loss == "squared" or not self.n_intercepts:
            return np.zeros(len(self.y), dtype=bool)
        index = self.intercept_index
        return (np.abs(np.bincount(index, self.y)) == np.bincount(index))[index]

    def used_features(self) -> Array:
        """The columns of X that are not zero in every observation; at least one."""
        used = np.flatnonzero((self.X[np.unique(self.row)] != 0).sum(axis=0))
        return used if len(used) else np.zeros(1, dtype=int)

    def in_span(self) -> tuple[Rows, Array, Array]:
        """The rows in an orthonormal basis of their span, with the features used and the basis.

        From X' = Q R, the weights W = Q V predict as V does on R'.
        """
        distinct, row = np.unique(self.row, return_inverse=True)
        used = self.used_features()
        X = self.X[distinct][:, used]
        Q, R = np.linalg.qr((X.toarray() if sparse.issparse(X) else X).T)
        return replace(self, X=R.T, row=row), used, Q
