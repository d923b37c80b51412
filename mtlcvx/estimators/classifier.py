"""What every classifier adds to an estimator."""

import warnings
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from mtlcvx.arrays import Array, Matrix
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.errors import UnseenTaskWarning
from mtlcvx.estimators.base import Estimator
from mtlcvx.estimators.conventions import SCORERS, ReadByTools
from mtlcvx.estimators.options import parameters
from mtlcvx.estimators.targets import class_index, classes_of, signs
from mtlcvx.estimators.training import Splitter, Training
from mtlcvx.losses import LossLike, as_loss


@parameters
class Classifier(ClassifierMixin, Estimator):
    """What every classifier adds to an estimator.

    Parameters
    ----------
    loss : str or Loss
        "logistic", "hinge", "squared_hinge" or a `mtlcvx.Loss`. Only "logistic" gives
        probabilities. A loss for numbers is fitted to -1 and +1.
    class_weight : "balanced", "balanced_per_task" or dict, optional
        Gives the classes equal total weight, over all the rows or within each task. A dictionary
        gives a weight by class label.

    Attributes
    ----------
    classes_ : array
        The class labels. Of two, the larger is the positive class.
    estimators_ : list
        With more than two classes, a two-class model of each against the rest. ``coef_`` and
        ``intercept_`` then have a first axis for the classes.
    """

    _: KW_ONLY
    loss: LossLike = "logistic"
    class_weight: ClassWeight = None

    def _classes_for_scorers(self, classes: Array) -> Array:
        """A row for each column of y, which is how several labels are announced."""
        labels = self._shared and len(classes) == 2
        return np.tile([0, 1], (len(self.tasks_), 1)) if labels else classes

    classes_ = ReadByTools(SCORERS, _classes_for_scorers)

    def _with_targets(self, training: Training) -> Training:
        self.classes_ = classes_of(training.data.y)
        return training if len(self.classes_) > 2 else super()._with_targets(training)

    def _fit_all(self, training: Training, splitter: Splitter) -> Self:
        if len(self.classes_) == 2:
            return self._fit(training, splitter)
        each = self._against_the_rest(training)
        self._gather([model._fit(own, splitter) for model, own in each])
        return self

    def _against_the_rest(self, training: Training) -> Iterator[tuple[Self, Training]]:
        """For each class, an unfitted copy and its training set. All share one X."""
        weights, labels = self.class_weight, self.classes_.tolist()
        for label in weights if isinstance(weights, Mapping) else ():
            if label not in labels:
                raise ValueError(f"class_weight names {label!r}; y has {labels}.")
        index = class_index(training.data.y, self.classes_)
        for k, label in enumerate(labels):
            model, data = copy(self), copy(training.data)
            data.y = index == k
            if isinstance(weights, Mapping):
                model.class_weight = {True: weights.get(label, 1.0)}
            yield model, model._with_targets(replace(training, data=data))

    def _gather(self, models: list[Self]) -> None:
        """Take the attributes of the two-class models, with a first axis for the classes."""
        self.estimators_, self.tasks_ = models, models[0].tasks_
        self.coef_ = np.array([model.coef_ for model in models])
        self.intercept_ = np.array([model.intercept_ for model in models])
        self.params_ = [model.params_ for model in models]
        self.intercept_strength_: Any = np.array([model.intercept_strength_ for model in models])
        for name in ("shared_coef_", "shared_intercept_"):
            each = [getattr(model, name) for model in models]
            setattr(self, name, None if each[0] is None else np.array(each))
        self.objective_ = sum(model.objective_ for model in models)
        self.dual_gap_ = sum(model.dual_gap_ for model in models)
        self.converged_ = all(model.converged_ for model in models)
        self.n_iter_ = max(model.n_iter_ for model in models)

    def _values_at(self, features: Matrix, tasks: Any, offset: Any) -> tuple[Array, Array]:
        if len(self.classes_) == 2:
            return super()._values_at(features, tasks, offset)
        each = [self.estimators_[0]._values_at(features, tasks, offset)]
        with warnings.catch_warnings(action="ignore", category=UnseenTaskWarning):  # Once will do.
            each += [model._values_at(features, tasks, offset) for model in self.estimators_[1:]]
        return np.stack([f for f, _ in each], axis=-1), each[0][1]

    def _add_tasks(self, data: TaskData, weights: Array, offset: Any, ridge: float) -> None:
        if len(self.classes_) == 2:
            return super()._add_tasks(data, weights, offset, ridge)
        index, data = class_index(data.y, self.classes_), copy(data)
        models = [copy(model) for model in self.estimators_]  # A failure then changes none.
        for k, model in enumerate(models):
            data.y = index == k
            model._add_tasks(data, weights, offset, ridge)
        return self._gather(models)

    def _weights(self) -> Array:
        if len(self.classes_) == 2:
            return super()._weights()
        return np.vstack([model._weights() for model in self.estimators_])

    def _learn_targets(self, data: TaskData) -> tuple[Array, dict[str, Any]]:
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
        return signs(y, self.classes_) if len(self.classes_) == 2 else class_index(y, self.classes_)

    def _class_factors(self, data: TaskData, numbers: Array, weights: Array) -> Array:
        if isinstance(self.class_weight, Mapping):
            return np.array([self.class_weight.get(label, 1.0) for label in data.y.tolist()])
        signed = TaskData(np.zeros((data.n_rows, 1)), numbers, data.task_index)
        balance = self.class_weight and "balanced_per_task"
        balanced = row_weights(signed, weights, balance, average=False)
        return balanced / np.where(weights > 0, weights, 1.0)

    def decision_function(self, X: Any) -> Array:
        """Score each row. A positive score favours ``classes_[1]``.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_tasks)
            The `linear_predictor`. With more than two classes, there is a last axis for the
            classes.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import MTRLClassifier
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> sold = ["yes", "yes", "no", "yes", "no", "no"]
        >>> model = MTRLClassifier(task_column="shop").fit(X, sold)
        >>> model.decision_function(X) > 0
        array([ True,  True, False,  True, False, False])
        """
        return self.linear_predictor(X)

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_tasks)
            The class in each row's task or, if y had one column per task, in every task.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import MTRLClassifier
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> sold = ["yes", "yes", "no", "yes", "no", "no"]
        >>> model = MTRLClassifier(task_column="shop").fit(X, sold)
        >>> print(model.predict(pd.DataFrame({"price": [2.0, 2.0], "shop": ["a", "b"]})))
        ['yes' 'no']
        """
        f = self.linear_predictor(X)
        return self.classes_[(f > 0).astype(int) if len(self.classes_) == 2 else f.argmax(axis=-1)]

    @available_if(lambda self: as_loss(self.loss).log_odds)
    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class. This needs the logistic loss.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the same columns as in `fit`.

        Returns
        -------
        array of shape (n_rows, n_classes)
            With more than two classes, the probabilities of each against the rest are divided by
            their sum. If y had one column per task and two classes, the result also has one column
            per task, with the probability of ``classes_[1]``.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import MTRLClassifier
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> sold = ["yes", "yes", "no", "yes", "no", "no"]
        >>> model = MTRLClassifier(task_column="shop").fit(X, sold)
        >>> model.predict_proba(X[:2]).round(1)
        array([[0.1, 0.9],
               [0.4, 0.6]])
        """
        f = self.linear_predictor(X)
        if len(self.classes_) > 2:
            return softmax(log_expit(f), axis=-1)
        return expit(f if self._shared else np.column_stack([-f, f]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy.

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
            The accuracy over all the rows or, if y has one column per task, its mean over the
            tasks.

        Examples
        --------
        >>> import pandas as pd
        >>> from mtlcvx import MTRLClassifier
        >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
        >>> sold = ["yes", "yes", "no", "yes", "no", "no"]
        >>> model = MTRLClassifier(task_column="shop").fit(X, sold)
        >>> print(model.score(X, sold))
        1.0
        """
        return self._score(accuracy_score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.task_column is None
        return tags
