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
from mtlcvx.estimators.base import Estimator, parameters, sample_weights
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
        """The target of each row or, where y had a column a task, of each row in each task.

        Under the Poisson loss it is the mean count, and under a loss for classes a label.
        """
        f, task = self._values(X)
        means = targets.means(self._parts(self.tasks_), f, task)
        return targets.with_labels(means, f, task, self._task_classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2 over all the rows or, where y has a column a task, its mean over the tasks.

        Under a loss other than least squares it is D^2, the share of that loss that is explained.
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
