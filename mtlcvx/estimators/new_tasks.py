"""How `adapt` adds new tasks to a fitted estimator."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import joined
from mtlcvx.estimators import targets
from mtlcvx.estimators.adapting import most_probable, peers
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
    coef = model.coef_ / unit[:, None]
    intercept = model.intercept_ / unit if model.fit_intercept else None
    by_row = new_unit[data.task_index]
    offset = None if offset is None else offset / by_row
    rows = Rows(data.y / by_row, weights, data.task_index, offset)
    by_task = np.split(np.argsort(data.task_index, kind="stable"), data.task_sizes.cumsum()[:-1])
    old, new = model._parts(model.tasks_), model._parts(data.tasks)
    added = [
        most_probable(
            model._prior.among(peers(old, new[k][0])),
            coef,
            intercept,
            data.X[data.row_index[mine]],
            rows.only(mine),
            new[k][0],
            ridge,
            model.tol,
            kernel=model._steps.kernel_map is not None,
        )
        for mine, k in zip(by_task, targets.part_of(new), strict=True)
    ]
    if classes:
        model._task_classes |= {len(coef) + t: pair for t, pair in classes.items()}
    model.coef_ = np.vstack([model.coef_, new_unit[:, None] * [w for w, _ in added]])
    model.intercept_ = np.append(model.intercept_, new_unit * [b for _, b in added])
    if model._target_scale is not None:
        model._target_scale = np.append(unit, new_unit)
    model.tasks_ = labels
