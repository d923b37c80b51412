"""How `adapt` adds new tasks to a fitted estimator."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import joined
from mtlcvx.estimators import targets
from mtlcvx.estimators.adapting import (
    Gaussian,
    like_fitted_tasks,
    most_probable,
    peers,
    with_levels,
)
from mtlcvx.losses import Loss
from mtlcvx.losses.risk import Rows


def add_tasks(
    model: Any, data: TaskData, weights: Array, offset: Array | None, ridge: float
) -> None:
    """``data.X`` is what ``coef_`` multiplies. Weights and offsets go by observation."""
    labels = joined(model.tasks_, data.tasks)
    for label in labels[pd.Index(labels, tupleize_cols=False).duplicated()][:1].tolist():
        raise ValueError(f"The task {label!r} is in the model already: adapt adds new ones.")
    data_as_given, data = data, copy(data)
    data.y, classes = model._added_targets(data)
    weights = weights * model._class_factors(data_as_given, data.y, weights)
    unit, new_unit = model._target_units(len(model.tasks_)), np.ones(data.n_tasks)
    if model._target_scale is not None:
        new_unit = model._scales(data, weights, offset)
    by_row = new_unit[data.task_index]
    offset = None if offset is None else offset / by_row
    rows = Rows(data.y / by_row, weights, data.task_index, offset)
    by_task = np.split(np.argsort(data.task_index, kind="stable"), data.task_sizes.cumsum()[:-1])
    new = model._parts(data.tasks)
    priors = [_prior(model, loss, ridge) for loss, _ in new]
    added = [
        most_probable(priors[k], data.X[data.row_index[own]], rows.only(own), new[k][0], model.tol)
        for own, k in zip(by_task, targets.part_of(new), strict=True)
    ]
    if classes:
        model._task_classes |= {len(unit) + t: pair for t, pair in classes.items()}
    model.coef_ = np.vstack([model.coef_, new_unit[:, None] * [w for w, _ in added]])
    model.intercept_ = np.append(model.intercept_, new_unit * [b for _, b in added])
    if model._target_scale is not None:
        model._target_scale = np.append(unit, new_unit)
    model.tasks_ = labels


def _prior(model: Any, loss: Loss, ridge: float) -> Gaussian:
    """For a new task with this loss, in the units of ``coef_`` and of standardised targets."""
    prior, posterior = model._prior.among(peers(model._parts(model.tasks_), loss)), model._posterior
    centre = prior.centre if model.fit_intercept else None

    def as_rows(coef: Array, intercept: Array) -> Array:
        return with_levels(coef, intercept if model.fit_intercept else None, prior.centre)

    if (posterior is None and model._spreads is None) or model.params_.get("learn_covariance"):
        unit, kernel = model._target_units(len(model.tasks_)), model._steps.kernel_map is not None
        intercept = model.intercept_ / unit if model.fit_intercept else None
        return like_fitted_tasks(prior, model.coef_ / unit[:, None], intercept, ridge, kernel)
    mean = as_rows(model.shared_coef_[None], model.shared_intercept_)[0]
    if posterior is None:
        return Gaussian(mean, np.zeros((len(mean), 1)), model._spreads, centre, 1.0)
    directions = as_rows(*model._steps.as_coef(*posterior.deviation_directions()))
    return Gaussian(mean, directions.T, 0 * mean, centre, posterior.dispersion)
