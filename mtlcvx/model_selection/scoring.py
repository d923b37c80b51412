"""Scores of a fitted estimator by task, and scorers that average them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from mtlcvx.arrays import Array, as_dense, as_floats, encode
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import find
from mtlcvx.estimators.base import Estimator, sample_weights
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.targets import linked, signs, tasks_with
from mtlcvx.losses import Loss, as_loss
from mtlcvx.model_selection.metrics import Metric, Rows, as_metric
from mtlcvx.model_selection.splitting import labels_only
from mtlcvx.problem.targets import read_targets


def task_scores(
    estimator: Any,
    X: Any,
    y: Any,
    metric: str | None = None,
    *,
    task_column: Hashable = None,
    sample_weight: Any = None,
) -> pd.Series:
    """Score a fitted estimator on each task.

    Parameters
    ----------
    estimator : estimator
        Any fitted regressor or classifier. With more than two classes, "auc" and "loss" pool the
        results of each class against the rest.
    X, y : array or data frame
        The rows to score and their targets, laid out as in ``fit``.
    metric : str, optional
        "auc", "accuracy", "balanced_accuracy", "log_loss", "rmse", "mse", "mae", "r2", or "loss",
        which is an mtlcvx estimator's own. By default it is "auc" for a classifier, "rmse" for
        least squares, and "loss" for other regressors.
    task_column : str or int, optional
        The column of X that holds the tasks. By default it is the estimator's own.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row.

    Returns
    -------
    pandas.Series
        The scores, indexed by task. AUC and balanced accuracy are NaN for a task whose rows have
        one class, and R^2 is NaN for one whose targets are all equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from mtlcvx import IndependentRegressor, task_scores
    >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
    >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
    >>> task_scores(model, X, [9, 8, 7, 7, 5, 3], "mae").round(2).to_dict()
    {'a': 0.0, 'b': 1.0}
    """
    chosen, loss = metric_for([estimator], metric)
    tasks, tally = task_tally(estimator, X, y, chosen, loss, task_column, sample_weight)
    return pd.Series(chosen.scores([tally]), task_index(tasks), name=chosen.name)


def task_tally(
    estimator: Any,
    X: Any,
    y: Any,
    metric: Metric,
    loss: Loss | None,
    task_column: Hashable,
    sample_weight: Any,
) -> tuple[Array, Array]:
    """The tasks in X, and the metric's tally of their rows. ``loss`` is for the metric "loss"."""
    if task_column is None:
        estimator, X = through_pipeline(estimator, X)
        task_column = task_column_of(estimator)
    data, inner = labels_only(X, y, task_column), inner_estimator(estimator)
    if task_column is None and not data.shared and inner is None:
        raise ValueError(f"{type(estimator).__name__} knows of no tasks. Pass task_column.")
    parts, classifier = loss.parts(data.tasks) if loss else [], is_classifier(estimator)
    weights = sample_weights(sample_weight, data.X.shape[0])[data.row_index]
    rows = Rows(data.task_index, weights, data.n_tasks, parts)
    if parts and not classifier and tasks_with(parts, "classification").any():
        last, X = through_pipeline(estimator, X)
        if not isinstance(last, Regressor):
            raise ValueError(f"{type(last).__name__} cannot be scored by a loss for classes.")
        _, targets, f = last._beside_targets(X, y)
        return data.tasks, metric.tally(targets, f, rows)
    at = _observations_in_predictions(inner, y, data)
    # For several labels, scikit-learn's classes_ number the labels.
    classes = getattr(inner if data.shared else estimator, "classes_", ())
    if classifier and len(classes) > 2:
        return data.tasks, _tally_of_many_classes(estimator, X, data.y, at, metric, rows)
    if not classifier:
        targets = read_targets(data, parts)[1] if parts else as_floats(data.y, "y")
        f = np.asarray(estimator.predict(X), dtype=float)
    else:
        classes = _classes(estimator, data)
        targets, f = signs(data.y, classes), _decisions(estimator, X, metric, classes, data)
    if data.shared:
        f = f.reshape(len(f), -1)
        if not hasattr(inner, "tasks_") and f.shape[1] != data.n_tasks:
            raise ValueError(f"y has {data.n_tasks} columns for {f.shape[1]} tasks.")
    f = f[at]
    f = linked(parts, f.ravel(), data.task_index) if parts and not classifier else f.ravel()
    return data.tasks, metric.tally(targets, f, rows)


@dataclass(unsafe_hash=True)
class TaskScorer:
    """A scikit-learn scorer that averages a metric over the tasks. `task_scorer` builds one.

    Parameters
    ----------
    metric : str
        "auc", "accuracy", "balanced_accuracy", "log_loss", "rmse", "mse", "mae", "r2", or "loss",
        which is an mtlcvx estimator's own.
    task_column : str or int, optional
        The column of X that holds the tasks. By default it is the estimator's own.

    Examples
    --------
    >>> import pandas as pd
    >>> from mtlcvx import IndependentRegressor, model_selection
    >>> X = pd.DataFrame({"price": [1.0, 2.0, 3.0] * 2, "shop": list("aaabbb")})
    >>> model = IndependentRegressor(1e-6, task_column="shop").fit(X, [9, 8, 7, 6, 4, 2])
    >>> print(f"{model_selection.TaskScorer('mae')(model, X, [9, 8, 7, 7, 5, 3]):.2f}")
    -0.50
    """

    metric: str
    task_column: Hashable = None
    _weight_request: bool | str | None = field(default=True, repr=False, compare=False)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        scores = task_scores(
            estimator, X, y, self.metric, task_column=self.task_column, sample_weight=sample_weight
        )
        if scores.isna().all():
            raise ValueError(f"No task has rows enough here to define its {self.metric}.")
        return as_metric(self.metric).sign * float(scores.mean())

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing, take the weights (the default), refuse them, or use an alias."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each of several scorers, when routing is off."""
        return True


def task_scorer(metric: str, *, task_column: Hashable = None) -> TaskScorer:
    """Make a scikit-learn scorer from the mean of `task_scores`.

    Parameters
    ----------
    metric : str
        "auc", "accuracy", "balanced_accuracy", "log_loss", "rmse", "mse", "mae", "r2", or "loss",
        which is an mtlcvx estimator's own.
    task_column : str or int, optional
        The column of X that holds the tasks. By default it is the estimator's own.

    Returns
    -------
    mtlcvx.model_selection.TaskScorer
        A function of ``(estimator, X, y)``. It leaves out tasks whose score is undefined, and
        negates errors, so that more is always better.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from mtlcvx import L21Regressor, TaskKFold, as_table, datasets, task_scorer
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> model, folds = L21Regressor(task_column=-1), TaskKFold(2, task_column=-1)
    >>> search = GridSearchCV(model, {"alpha": [0.01, 1.0]}, scoring=task_scorer("mse"), cv=folds)
    >>> search.fit(X, y).best_params_
    {'alpha': 0.01}
    """
    return TaskScorer(as_metric(metric).name, task_column)


def metric_for(models: list[Any], scoring: Any) -> tuple[Metric, Loss | None]:
    """The metric and, if it is "loss", the loss of the first mtlcvx model."""
    classifier = is_classifier(models[0])
    inner = next((each for each in map(inner_estimator, models) if each is not None), None)
    loss = None if inner is None else as_loss(inner.loss)
    least_squares = loss is None or loss.scoring in ("mse", "rmse")
    usual = "auc" if classifier else "rmse" if least_squares else "loss"
    metric = as_metric(scoring or usual, classifier)
    if metric.needs != "linear":
        return metric, None
    if loss is None:
        raise ValueError("The metric 'loss' is an mtlcvx estimator's own, and there is none here.")
    return metric, loss


def task_index(tasks: Array) -> pd.Index:
    return pd.Index(tasks, name="task", tupleize_cols=False)


def inner_estimator(model: Any) -> Estimator | None:
    """The mtlcvx estimator at the heart of pipelines, searches and other wrappers."""
    while not (model is None or isinstance(model, Estimator)):
        model = model[-1] if isinstance(model, Pipeline) else _wrapped(model)
    return model


def through_pipeline(model: Any, X: Any) -> tuple[Any, Any]:
    """The last step of a fitted pipeline or of a search's best one, and X as it arrives there."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return model, X
    return through_pipeline(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


def task_column_of(model: Any) -> Hashable:
    """The task column of the X that this model is given."""
    while not (model is None or isinstance(model, Estimator)):
        if isinstance(model, Pipeline) and len(model) > 1:
            # A name means the same before the other steps as after them. A position may not.
            column = task_column_of(model[-1])
            if not (column is None or isinstance(column, str)):
                raise ValueError("A pipeline may move the task column, so pass task_column.")
            return column
        model = model[-1] if isinstance(model, Pipeline) else _wrapped(model)
    return getattr(model, "task_column", None)


def _wrapped(model: Any) -> Any:
    names = ("best_estimator_", "estimator", "regressor_", "regressor")
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def _observations_in_predictions(inner: Any, y: Any, data: TaskData) -> tuple[Array, ...]:
    """The row of each observation and, where y has a column per task, its column."""
    if not data.shared:
        return (data.row_index,)
    columns = inner._columns_of(y, data) if hasattr(inner, "tasks_") else np.arange(data.n_tasks)
    return data.row_index, columns[data.task_index]


def _tally_of_many_classes(
    estimator: Any, X: Any, y: Array, at: tuple[Array, ...], metric: Metric, rows: Rows
) -> Array:
    """More than two classes, as the two-class questions that give the same score."""
    classes, (labels, index) = estimator.classes_, encode(y)
    # A class that training never saw matches no column, so it is never predicted.
    actual = (find(labels, classes)[:, None] == np.arange(len(classes)))[index]
    ones = np.ones(len(y))
    if metric.name == "balanced_accuracy":
        raise ValueError(f"balanced_accuracy by task needs two classes, not {len(classes)}.")
    if metric.needs == "label":
        right = np.asarray(estimator.predict(X))[at] == y
        return metric.tally(ones, np.where(right, 1.0, -1.0), rows)
    if metric.needs == "odds":
        chance = (_probabilities(estimator, X, metric)[at] * actual).sum(axis=1)
        return metric.tally(ones, _log_odds(chance), rows)
    by_chance = metric.needs == "ranking" and hasattr(estimator, "predict_proba")
    f = (estimator.predict_proba if by_chance else estimator.decision_function)(X)[at]
    against_the_rest = zip(np.where(actual, 1.0, -1.0).T, f.T, strict=True)
    return np.sum([metric.tally(*each, rows) for each in against_the_rest], axis=0)


def _probabilities(estimator: Any, X: Any, metric: Metric) -> Any:
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{metric.name} needs probabilities, which the logistic loss gives.")
    return estimator.predict_proba(X)


def _log_odds(chance: Array) -> Array:
    return logit(chance.clip(1e-15, 1 - 1e-15))


def _classes(estimator: Any, data: TaskData) -> Array:
    """The two classes, which all the tasks have in common."""
    classes = estimator.classes_
    if isinstance(classes, list):  # Forests and the like keep one array per label.
        classes = np.unique(np.concatenate(classes))
    elif data.shared and data.n_tasks > 1 and np.array_equal(classes, np.arange(data.n_tasks)):
        classes = np.arange(2)  # One-vs-rest and the like number the labels, each 0 or 1.
    if len(classes) != 2:
        raise ValueError(f"Scores by task need two classes, not {len(classes)}.")
    return np.asarray(classes)


def _decisions(estimator: Any, X: Any, metric: Metric, classes: Array, data: TaskData) -> Array:
    """A value for each row, or each row and label, that grows with the chance of ``classes[1]``."""
    if metric.needs == "label":
        return np.where(np.asarray(as_dense(estimator.predict(X))) == classes[1], 1.0, -1.0)
    if metric.needs in ("ranking", "linear") and hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(X))
    chance = _probabilities(estimator, X, metric)
    if isinstance(chance, list):  # A label that was seen with one class has one column.
        by_label = zip(chance, estimator.classes_, strict=True)
        chance = np.column_stack([each @ (seen == classes[1]) for each, seen in by_label])
    elif not (data.shared and (data.n_tasks > 1 or inner_estimator(estimator))):
        chance = chance[:, -1]
    return chance if metric.needs == "ranking" else _log_odds(chance)
