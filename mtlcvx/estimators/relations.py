"""A fitted model's task matrix, kept no larger than its weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx import task_matrices
from mtlcvx.arrays import Array
from mtlcvx.penalties import Clustered, Penalty, Sum, TaskCovariance, Witness
from mtlcvx.solution import Solution


@dataclass(frozen=True, eq=False)
class Relations:
    """The T x T matrix ``whole``, or else ``G'G + rest I`` for a G with fewer rows than tasks."""

    whole: Array | None = None
    G: Array | None = None
    rest: float = 0.0

    @classmethod
    def learned(cls, solution: Solution) -> Relations | None:
        return cls._of(Sum(solution.penalty), solution.W, solution.witness)

    @classmethod
    def _of(cls, penalty: Penalty, W: Array, witness: Witness) -> Relations | None:
        if penalty.terms:
            parts = enumerate(zip(penalty.terms, penalty.parts(W, witness), strict=True))
            found = (cls._of(term, part, witness.term(k)) for k, (term, part) in parts)
            return next(filter(None, found), None)
        if type(penalty) in (TaskCovariance, Clustered) and W.shape[0] < W.shape[1]:
            return cls._spectral(penalty, W)
        matrix = penalty.task_matrix(W, witness)
        return None if matrix is None else cls(matrix)

    @classmethod
    def _spectral(cls, term: Any, W: Array) -> Relations:
        """The matrix shares its eigenvectors with W'W, so a diagonal W yields its eigenvalues."""
        rank, n_tasks = W.shape
        if not W.any():  # Any matrix of the right trace is optimal.
            return cls(G=W, rest=getattr(term, "n_clusters", n_tasks) / n_tasks)
        _, s, right = np.linalg.svd(W, full_matrices=False)
        # A last column of zeros collects the trace that lies outside the rows of W.
        values = term.task_matrix(np.eye(rank, rank + 1) * s[:, None], Witness()).diagonal()
        rest = float(values[-1]) / (n_tasks - rank)
        G = np.sqrt(np.maximum(values[:-1] - rest, 0.0))[:, None] * right
        return cls(G=G * W.any(axis=0) if type(term) is TaskCovariance else G, rest=rest)

    def matrix(self) -> Array:
        if self.G is None:
            return np.asarray(self.whole)
        matrix = self.G.T @ self.G
        matrix[np.diag_indices_from(matrix)] += self.rest
        return matrix

    def factor(self) -> Array:
        """`task_matrices.factor` of the matrix."""
        if self.G is None or self.rest:
            return task_matrices.factor(self.matrix())
        return task_matrices.principal_rows(self.G)

    def clusters(self, n_tasks: int) -> Array:
        """`task_matrices.cluster_tasks`, where any further tasks are unrelated to all."""
        if self.G is None:
            return task_matrices.cluster_tasks(padded(self.matrix(), n_tasks))
        variances = np.vecdot(self.G.T, self.G.T) + self.rest
        added = n_tasks - len(variances)
        return task_matrices.cluster_columns(
            np.pad(self.G, [(0, 0), (0, added)]), np.pad(variances, (0, added))
        )


def padded(matrix: Array, n_tasks: int) -> Array:
    """The matrix with NaN for the tasks that were added after it was learned."""
    return np.pad(matrix, (0, n_tasks - len(matrix)), constant_values=np.nan)
