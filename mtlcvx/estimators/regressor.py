"""What every regressor adds to an estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mtlcvx.arrays import (
    Array,
    as_floats,
    require_finite,
)
from mtlcvx.data import TaskData
from mtlcvx.estimators import tables, targets
from mtlcvx.estimators.base import Estimator, sample_weights
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.targets import TaskClasses
from mtlcvx.losses import as_loss
from mtlcvx.losses.risk import Rows


@parameters
class Regressor(RegressorMixin, Estimator):
    """Real targets or counts. Under a dictionary of losses, some tasks may have classes."""

    def _learn_targets(self, data: TaskData) -> tuple[Array, dict[str, Any]]:
        if as_loss(self.loss).classification and not isinstance(self.loss, Mapping):
            raise ValueError(f"A regressor needs a loss for numbers, got {self.loss!r}.")
        y, self._task_classes = targets.learn_targets(data, self._parts(data.tasks))
        return y, {}

    def _added_targets(self, data: TaskData) -> tuple[Array, TaskClasses]:
        usual = list({tuple(pair) for pair in self._task_classes.values()})
        return targets.learn_targets(data, self._parts(data.tasks), usual)

    def _as_numbers(self, y: Array) -> Array:
        y = as_floats(y, "y")
        require_finite(y, "y")
        return y

    def predict(self, X: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_tasks)
            The target in each row's task or, if y had one column per task, in every task. Under the
            Poisson loss it is the mean count, and under a loss for classes it is a label.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import IndependentRegressor
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
        >>> model.predict(pd.DataFrame({"price": [1.5, 1.5], "shop": ["a", "b"]})).round(1)
        array([8.5, 5. ])
        """
        f, task = self._values(X)
        means = targets.means(self._parts(self.tasks_), f, task)
        return targets.with_labels(means, f, task, self._task_classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R^2 or, under a loss other than least squares, D^2.

        D^2 is the fraction of the best constant prediction's loss that the model removes.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.
        y : array
            The true targets, laid out as in `fit`.
        sample_weight : array of shape (n_rows,), optional
            The weight of each row.

        Returns
        -------
        float
            The score over all the rows or, if y has one column per task, its mean over the tasks.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import IndependentRegressor
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
        >>> print(f"{model.score(X, [9, 9, 7, 6, 4, 1]):.2f}")
        0.96
        """
        if as_loss(self.loss).scoring in ("mse", "rmse"):
            return self._score(r2_score, X, y, sample_weight)
        data, numbers, f = self._beside_targets(X, y)
        weights = sample_weights(sample_weight, data.X.shape[0])[data.row_index]
        parts = self._parts(data.tasks)
        group = data.task_index if data.shared else targets.part_of(parts)[data.task_index]
        return targets.explained(parts, Rows(numbers, weights, data.task_index), f, group)

    def _beside_targets(self, X: Any, y: Any) -> tuple[TaskData, Array, Array]:
        """The observations, with the target of each as a number and its `linear_predictor`."""
        f, task = self._values(X)
        data = tables.observations(np.zeros((len(f), 1)), y, None if self._shared else task, True)
        own = self._columns_of(y, data) if self._shared else data.tasks
        f = f[data.row_index, own[data.task_index]] if self._shared else f[data.row_index]
        data.tasks, known = self.tasks_[own], self._task_classes
        classes = {k: known[t] for k, t in enumerate(own.tolist()) if t in known}
        return data, targets.known_targets(data, self._parts(data.tasks), classes), f
