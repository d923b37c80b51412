"""The attributes of a fitted estimator that relate its tasks. Each is built when it is read."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mtlcvx import task_matrices
from mtlcvx.arrays import Array
from mtlcvx.estimators.relations import Relations, padded


class RelationAttributes:
    tasks_: Array
    coef_: Any
    _loaded: Relations | None = None  # A saved model has these in place of its solution.

    def _weights(self) -> Array:
        raise NotImplementedError

    def _relations(self) -> Relations | None:
        """The task matrix, if one was learned."""
        check_is_fitted(self)
        return Relations.learned(self.solution_) if hasattr(self, "solution_") else self._loaded

    def _learned(self) -> Relations:
        if hasattr(self, "estimators_"):
            raise AttributeError("Each class has its own task matrix, in estimators_.")
        if (relations := self._relations()) is None:
            raise AttributeError("This formulation learns no task matrix.")
        return relations

    def _learned_or_cosines(self) -> Relations:
        return self._relations() or Relations(G=self._weights())

    @property
    def task_matrix_(self) -> Array:
        """The learned matrix of task relations, such as Omega. It is NaN for adapted tasks."""
        return padded(self._learned().matrix(), len(self.tasks_))

    @property
    def correlations_(self) -> Array:
        """The correlations of the task matrix or, without one, the cosines of the weights."""
        matrix = self._learned_or_cosines().matrix()
        return task_matrices.correlations(padded(matrix, len(self.tasks_)))

    @property
    def clusters_(self) -> Array:
        """A cluster number for each task. `mtlcvx.task_stability` tests whether they are real."""
        return self._learned_or_cosines().clusters(len(self.tasks_))

    @property
    def G_(self) -> Array:
        """The tasks' coordinates G, of shape (rank, n_tasks). The task matrix is ``G.T @ G``."""
        G = self._learned().factor()
        return np.pad(G, [(0, 0), (0, len(self.tasks_) - G.shape[1])], constant_values=np.nan)

    @property
    def basis_(self) -> Array:
        """The basis F, of shape (n_features, rank), for which ``coef_.T`` is ``F @ G_``."""
        G = self._learned().factor()
        return task_matrices.basis(self.coef_[: G.shape[1]].T, G)
