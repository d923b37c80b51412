"""What every classifier adds to an estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from mtlcvx.arrays import (
    Array,
    encode,
)
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.estimators.base import Estimator, parameters
from mtlcvx.estimators.conventions import SCORERS, ReadByTools
from mtlcvx.estimators.targets import signs
from mtlcvx.losses import LossLike, as_loss


@parameters
class Classifier(ClassifierMixin, Estimator):
    """Two classes. The larger label is the positive one."""

    _: KW_ONLY
    loss: LossLike = "logistic"
    class_weight: ClassWeight = None

    def _classes_for_scorers(self, classes: Array) -> Array:
        """A row for each column of y, which is how several labels are announced."""
        return np.tile([0, 1], (len(self.tasks_), 1)) if self._shared else classes

    classes_ = ReadByTools(SCORERS, _classes_for_scorers)

    def _learn_targets(self, data: TaskData) -> tuple[Array, dict[str, Any]]:
        classes, _ = encode(data.y)
        if len(classes) > 2:
            if any(isinstance(label, float) and label % 1 for label in classes.tolist()):
                raise ValueError("Unknown label type: y is continuous. Use a regressor.")
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. "
                "Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}.")
        self.classes_ = classes
        if as_loss(self.loss).classification:
            return data.y, {"class_weight": self.class_weight}
        # A loss for numbers, such as least squares, is fitted to -1 and +1.
        if isinstance(self.class_weight, Mapping):
            raise ValueError("class_weight can be a dictionary only with a loss for classes.")
        y = self._as_numbers(data.y)
        for loss, _ in self._parts(data.tasks):
            outside, wanted = loss.outside_domain(y)
            if outside.any():
                raise ValueError(f"The {loss.name} loss needs {wanted}. Use a regressor.")
        return y, {"class_weight": self.class_weight}

    def _as_numbers(self, y: Array) -> Array:
        return signs(y, self.classes_)

    def _class_factors(self, data: TaskData, numbers: Array, weights: Array) -> Array:
        if isinstance(self.class_weight, Mapping):
            return np.array([self.class_weight.get(label, 1.0) for label in data.y.tolist()])
        signed = TaskData(np.zeros((data.n_rows, 1)), numbers, data.task_index)
        balance = self.class_weight and "balanced_per_task"
        balanced = row_weights(signed, weights, balance, average=False)
        return balanced / np.where(weights > 0, weights, 1.0)

    def decision_function(self, X: Any) -> Array:
        """The `linear_predictor`, which is positive for ``classes_[1]``."""
        return self.linear_predictor(X)

    def predict(self, X: Any) -> Array:
        """The class of each row or, where y had a column a task, of each row in each task."""
        positive = self.linear_predictor(X) > 0
        return self.classes_[positive.astype(int)]

    @available_if(lambda self: as_loss(self.loss).log_odds)
    def predict_proba(self, X: Any) -> Array:
        """A column a class or, where y had a column a task, the chance of ``classes_[1]``."""
        f = self.linear_predictor(X)
        return expit(f if self._shared else np.column_stack([-f, f]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy over all the rows or, where y has a column a task, its mean over the tasks."""
        return self._score(accuracy_score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = self.task_column is None
        return tags
