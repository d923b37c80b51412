"""Scores of every task at once, from targets y and predictions f.

A score is made in two steps. Each fit's rows are reduced to a tally of a few numbers a task, such
as its squared errors and its total weight. The tallies of all the fits are then pooled into one
score. Scoring each fold by itself would bias a root or a ratio wherever folds are small.

Classes are -1 and +1. A score that a task's rows do not define is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import Loss, as_loss, risk
from mtlcvx.losses.by_task import risk_of


@dataclass(frozen=True, eq=False)
class Rows:
    """The task and the weight of each row to score, and the `Loss.parts` of the metric "loss"."""

    task: Array
    weights: Array
    n_tasks: int
    parts: Sequence[tuple[Loss, Array]] = ()

    def total(self, values: Array | float) -> Array:
        return np.bincount(self.task, self.weights * values, self.n_tasks)

    def tally(self, values: Array) -> Array:
        """The tally of a weighted mean: its numerator and its denominator."""
        return np.array([self.total(values), self.total(1.0)])


@dataclass(frozen=True)
class Metric:
    """How to tally one fit's rows, and how to pool the tallies of several fits.

    Attributes
    ----------
    tally : gives an array with a row per quantity and a column per task
    pool : takes each quantity as an array whose first axis runs over the fits
    needs : what f must be: any decision value, its sign, log odds, a real target or what
        the model's loss takes
    sign : +1 if more is better, and -1 for an error
    """

    name: str
    tally: Callable[[Array, Array, Rows], Array]
    pool: Callable[..., Array]
    needs: Literal["ranking", "label", "odds", "target", "linear"]
    sign: int

    def suits(self, classifier: bool) -> bool:
        return self.needs == "linear" or classifier != (self.needs == "target")

    def scores(self, tallies: Sequence[Array] | Array) -> Array:
        """Each task's score, from one tally a fit."""
        return self.pool(*np.moveaxis(np.asarray(tallies), -2, 0))


def ranked_pairs(y: Array, f: Array, rows: Rows) -> Array:
    """The pairs in which a positive row outranks a negative one, and all pairs. A tie counts half.

    Rows of different fits are never paired: holding out a positive row lowers the intercept that
    scores it, so such pairs would put the AUC of noise below a half.
    """
    order = np.lexsort((f, rows.task))
    task, f, y, weights = rows.task[order], f[order], y[order], rows.weights[order]
    starts = np.ones(len(f), dtype=bool)
    starts[1:] = (task[1:] != task[:-1]) | (f[1:] != f[:-1])
    level, task = starts.cumsum() - 1, task[starts]
    negative, positive = (np.bincount(level, weights * (y == side)) for side in (-1, 1))
    negatives, positives = (np.bincount(task, w, rows.n_tasks) for w in (negative, positive))
    below = negative.cumsum() - negative / 2 - (negatives.cumsum() - negatives)[task]
    return np.array([np.bincount(task, positive * below, rows.n_tasks), positives * negatives])


def labelled_pairs(y: Array, f: Array, rows: Rows) -> Array:
    """Balanced accuracy is the AUC of the predicted classes."""
    return ranked_pairs(y, f > 0, rows)


def hits(y: Array, f: Array, rows: Rows) -> Array:
    return rows.tally((f > 0) == (y > 0))


def log_losses(y: Array, f: Array, rows: Rows) -> Array:
    return rows.tally(as_loss("logistic").value(y, f))


def own_losses(y: Array, f: Array, rows: Rows) -> Array:
    """Each task's weights are made to sum to 1, as a loss on a whole task has them in training."""
    totals, kept = rows.total(1.0), rows.weights > 0
    if not kept.any():
        return np.array([totals, totals])
    task = rows.task[kept]
    scored = risk.Rows(y[kept], rows.weights[kept] / totals[task], task)
    parts = [(loss, tasks) for loss, tasks in rows.parts if tasks[task].any()]
    losses = np.bincount(task, risk_of(parts, scored).values(f[kept]), rows.n_tasks)
    return np.array([losses * totals, totals])


def squared_errors(y: Array, f: Array, rows: Rows) -> Array:
    return rows.tally((y - f) ** 2)


def absolute_errors(y: Array, f: Array, rows: Rows) -> Array:
    return rows.tally(abs(y - f))


def errors_and_spread(y: Array, f: Array, rows: Rows) -> Array:
    """The squared errors, the weight, the mean of y, and the squares about that mean."""
    centre = np.nan_to_num(ratio(*rows.tally(y)))
    return np.array([*squared_errors(y, f, rows), centre, rows.total((y - centre[rows.task]) ** 2)])


def mean(total: Array, weight: Array) -> Array:
    return ratio(total.sum(axis=0), weight.sum(axis=0))


def root_mean(total: Array, weight: Array) -> Array:
    return np.sqrt(mean(total, weight))


def r2(errors: Array, weight: Array, centres: Array, squares: Array) -> Array:
    """The variance of y is that within the fits' rows plus that between them."""
    centre = mean(weight * centres, weight)
    variance = mean(squares + weight * (centres - centre) ** 2, weight)
    return 1 - ratio(mean(errors, weight), np.where(variance > (1e-12 * centre) ** 2, variance, 0))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", ranked_pairs, mean, "ranking", +1),
        Metric("accuracy", hits, mean, "label", +1),
        Metric("balanced_accuracy", labelled_pairs, mean, "label", +1),
        Metric("log_loss", log_losses, mean, "odds", -1),
        Metric("mse", squared_errors, mean, "target", -1),
        Metric("rmse", squared_errors, root_mean, "target", -1),
        Metric("mae", absolute_errors, mean, "target", -1),
        Metric("r2", errors_and_spread, r2, "target", +1),
        Metric("loss", own_losses, mean, "linear", -1),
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
    if classifier is not None and not metric.suits(classifier):
        raise ValueError(f"{name!r} cannot score a {'classifier' if classifier else 'regressor'}.")
    return metric


def ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def mean_of_defined(scores: Array, axis: int = -1) -> Array:
    """The mean that skips NaN, and is NaN if nothing is left."""
    return ratio(np.nansum(scores, axis), np.sum(~np.isnan(scores), axis))


def jackknife_error(scores: Array) -> Array:
    """The standard error of a score, from its values with each of n parts left out in turn."""
    return np.sqrt((scores.shape[-1] - 1) * scores.var(axis=-1))
