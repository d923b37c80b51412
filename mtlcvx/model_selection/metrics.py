"""Scores of every task at once, from targets y and predictions f.

Classes are -1 and +1. A score that a task's rows do not define is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import as_loss


@dataclass(frozen=True, eq=False)
class Rows:
    """The task and the weight of each row to score."""

    task: Array
    weights: Array
    n_tasks: int

    def total(self, values: Array) -> Array:
        return np.bincount(self.task, self.weights * values, self.n_tasks)

    def mean(self, values: Array, among: Array | None = None) -> Array:
        among = np.ones(len(values)) if among is None else among
        return ratio(self.total(values * among), self.total(among))


@dataclass(frozen=True)
class Metric:
    """``needs`` says what f must be: any decision value, its sign, log odds or a real target."""

    name: str
    by_task: Callable[[Array, Array, Rows], Array]
    needs: Literal["ranking", "label", "odds", "target"]
    sign: int  # +1 if more is better, and -1 for an error.


def auc(y: Array, f: Array, rows: Rows) -> Array:
    """The chance that a positive row outranks a negative one. A tie counts half."""
    order = np.lexsort((f, rows.task))
    task, f, y, weights = rows.task[order], f[order], y[order], rows.weights[order]
    starts = np.ones(len(f), dtype=bool)
    starts[1:] = (task[1:] != task[:-1]) | (f[1:] != f[:-1])
    level, task = starts.cumsum() - 1, task[starts]
    negative, positive = (np.bincount(level, weights * (y == side)) for side in (-1, 1))
    negatives, positives = (np.bincount(task, w, rows.n_tasks) for w in (negative, positive))
    below = negative.cumsum() - negative / 2 - (negatives.cumsum() - negatives)[task]
    return ratio(np.bincount(task, positive * below, rows.n_tasks), positives * negatives)


def accuracy(y: Array, f: Array, rows: Rows) -> Array:
    return rows.mean((f > 0) == (y > 0))


def balanced_accuracy(y: Array, f: Array, rows: Rows) -> Array:
    return (rows.mean(f > 0, among=y > 0) + rows.mean(f <= 0, among=y < 0)) / 2


def log_loss(y: Array, f: Array, rows: Rows) -> Array:
    return rows.mean(as_loss("logistic").value(y, f))


def mse(y: Array, f: Array, rows: Rows) -> Array:
    return rows.mean((y - f) ** 2)


def rmse(y: Array, f: Array, rows: Rows) -> Array:
    return np.sqrt(mse(y, f, rows))


def mae(y: Array, f: Array, rows: Rows) -> Array:
    return rows.mean(abs(y - f))


def r2(y: Array, f: Array, rows: Rows) -> Array:
    mean = np.nan_to_num(rows.mean(y))
    variance = mse(y, mean[rows.task], rows)
    return 1 - ratio(mse(y, f, rows), np.where(variance > (1e-12 * mean) ** 2, variance, 0.0))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", auc, "ranking", +1),
        Metric("accuracy", accuracy, "label", +1),
        Metric("balanced_accuracy", balanced_accuracy, "label", +1),
        Metric("log_loss", log_loss, "odds", -1),
        Metric("mse", mse, "target", -1),
        Metric("rmse", rmse, "target", -1),
        Metric("mae", mae, "target", -1),
        Metric("r2", r2, "target", +1),
    )
}
SCIKIT_LEARN_NAMES = {
    "roc_auc": "auc",
    "neg_log_loss": "log_loss",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}


def as_metric(scoring: object, classifier: bool | None = None) -> Metric:
    """The metric of a name or of a `TaskScorer`, which must suit the kind of estimator."""
    name = getattr(scoring, "metric", scoring)
    if not isinstance(name, str) or SCIKIT_LEARN_NAMES.get(name, name) not in METRICS:
        raise ValueError(f"The metric must be one of {', '.join(METRICS)}; got {scoring!r}.")
    metric = METRICS[SCIKIT_LEARN_NAMES.get(name, name)]
    if classifier == (metric.needs == "target"):
        raise ValueError(f"{name!r} cannot score a {'classifier' if classifier else 'regressor'}.")
    return metric


def ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def mean_of_defined(scores: Array, axis: int = -1) -> Array:
    """The mean that skips NaN, and is NaN if nothing is left."""
    return ratio(np.nansum(scores, axis), np.sum(~np.isnan(scores), axis))
