"""Scores of a fitted estimator by task, and scorers that average them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from mtlcvx.arrays import Array, as_floats
from mtlcvx.estimators.base import Estimator, sample_weights, signs
from mtlcvx.model_selection.metrics import Metric, Rows, as_metric
from mtlcvx.model_selection.splitting import labels_only


def task_scores(
    estimator: Any,
    X: Any,
    y: Any,
    metric: str | None = None,
    *,
    task_column: Hashable = None,
    sample_weight: Any = None,
) -> pd.Series:
    """The score of each task in X, indexed by task.

    A task whose rows here have one class has no AUC and no balanced accuracy, and one whose
    targets are all equal has no R^2. Those scores are NaN.

    Parameters
    ----------
    estimator : any fitted binary classifier or regressor
    metric : "auc" (a classifier's default), "accuracy", "balanced_accuracy", "log_loss",
        "rmse" (a regressor's default), "mse", "mae" or "r2"
    task_column : the column of X with the tasks; by default, the estimator's own
    """
    chosen = metric_for(estimator, metric)
    if task_column is None:
        estimator, X = through_pipeline(estimator, X)
        task_column = task_column_of(estimator)
    data = labels_only(X, y, task_column)
    if task_column is None and not data.shared and inner_estimator(estimator) is None:
        raise ValueError(f"{type(estimator).__name__} knows of no tasks. Pass task_column.")
    f = _predictions(estimator, X, chosen)
    if data.shared:
        inner = inner_estimator(estimator)
        fitted = inner is not None and hasattr(inner, "tasks_")
        columns = inner._columns_of(y, data) if inner and fitted else np.arange(data.n_tasks)
        f = f.reshape(len(f), -1)[data.row_index, columns[data.task_index]]
    if chosen.needs == "target":
        targets = as_floats(data.y, "y")
    else:
        targets = signs(data.y, _classes(estimator))
    weights = sample_weights(sample_weight, data.X.shape[0])[data.row_index]
    scores = chosen.by_task(targets, f.ravel(), Rows(data.task_index, weights, data.n_tasks))
    return pd.Series(scores, task_index(data.tasks), name=chosen.name)


@dataclass(frozen=True)
class TaskScorer:
    """What `task_scorer` returns."""

    metric: str
    task_column: Hashable = None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        scores = task_scores(
            estimator, X, y, self.metric, task_column=self.task_column, sample_weight=sample_weight
        )
        if scores.isna().all():
            raise ValueError(f"No task has rows enough here to define its {self.metric}.")
        return as_metric(self.metric).sign * float(scores.mean())


def task_scorer(metric: str, *, task_column: Hashable = None) -> TaskScorer:
    """A scikit-learn scorer: the mean of `task_scores` over the tasks where it is defined.

    Errors are negated, so that more is always better.
    """
    return TaskScorer(as_metric(metric).name, task_column)


def metric_for(estimator: Any, metric: Any) -> Metric:
    classifier = is_classifier(estimator)
    return as_metric(metric or ("auc" if classifier else "rmse"), classifier)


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


def _classes(estimator: Any) -> Array:
    if len(estimator.classes_) != 2:
        raise ValueError(f"Scores by task need two classes, not {len(estimator.classes_)}.")
    return np.asarray(estimator.classes_)


def _predictions(estimator: Any, X: Any, metric: Metric) -> Array:
    if metric.needs == "target":
        return np.asarray(estimator.predict(X), dtype=float)
    if metric.needs == "label":
        return np.where(np.asarray(estimator.predict(X)) == _classes(estimator)[1], 1.0, -1.0)
    if metric.needs == "ranking" and hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(X))
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{metric.name} needs probabilities, which the logistic loss gives.")
    chance = np.asarray(estimator.predict_proba(X))
    if not getattr(inner_estimator(estimator), "_shared", False):
        chance = chance[:, 1]
    return chance if metric.needs == "ranking" else logit(chance.clip(1e-15, 1 - 1e-15))
