"""Targets and row weights, from a user's labels, sample weights and class weights."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from mtlcvx.arrays import Array, as_floats, encode, require_finite, require_non_negative
from mtlcvx.data.task_data import TaskData

ClassWeight: TypeAlias = Literal["balanced", "balanced_per_task"] | Mapping[Any, float] | None


def class_signs(data: TaskData) -> tuple[Array, Array]:
    """The classes, and each row's sign: +1 for the larger label, -1 for the other.

    A lone class is +1 if it is a positive number or True, and -1 otherwise.
    """
    classes, index = encode(data.y)
    if len(classes) > 2:
        row = np.sort(np.unique(index, return_index=True)[1])[2]
        raise ValueError(
            f"y has {len(classes)} classes, but a classification loss takes two: the third is "
            f"{data.y[row : row + 1].tolist()[0]!r}, in row {data.row_index[row]} "
            f"(task {data.tasks.tolist()[data.task_index[row]]!r})."
        )
    if len(classes) == 2:
        return classes, 2.0 * index - 1
    (label,) = classes.tolist()
    if not isinstance(label, int | float):
        raise ValueError(f"y has only the class {label!r}, so its sign is unknown.")
    return classes, np.full(data.n_rows, 1.0 if label > 0 else -1.0)


def checked_weights(data: TaskData, values: Any, name: str) -> Array:
    """One finite weight >= 0 an observation."""
    weights = as_floats(values, name)
    if weights.shape != (data.n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but there are {data.n_rows} rows.")
    require_finite(weights, name)
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise ValueError(f"{name} is negative in row {row}: {weights[row]:g}.")
    if not weights.any():
        raise ValueError(f"{name} is zero in every row.")
    return weights


def row_weights(
    data: TaskData,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    average: bool = True,
) -> Array:
    """Sample weights times class weights; with ``average``, each task's add up to 1.

    A weight of 2 has the effect of a repeated row, on the balancing of classes too. Where X is
    shared, ``sample_weight`` has one entry per row of X or, failing that, one per observation.
    """
    weights = np.ones(data.n_rows)
    if sample_weight is not None:
        weights = as_floats(sample_weight, "sample_weight")
        if data.shared and weights.shape == (data.X.shape[0],):
            weights = weights[data.row_index]
        weights = checked_weights(data, weights, "sample_weight")
    if class_weight is not None:
        weights = weights * _class_factors(data, weights, class_weight)
        if not weights.any():
            raise ValueError("class_weight leaves no row with a positive weight.")
    if average:
        totals = np.bincount(data.task_index, weights)
        weights = weights / np.where(totals > 0, totals, 1.0)[data.task_index]
    return weights


def _class_factors(data: TaskData, weights: Array, class_weight: ClassWeight) -> Array:
    classes, signs = class_signs(data)
    if isinstance(class_weight, Mapping):
        for label, factor in class_weight.items():
            require_non_negative(**{f"class_weight[{label!r}]": factor})
            if len(classes) == 2 and label not in classes.tolist():
                raise ValueError(f"class_weight names {label!r}; y has {classes.tolist()}.")
        factors = [class_weight.get(label, 1.0) for label in classes.tolist()]
        return np.where(signs > 0, factors[-1], factors[0])
    if not (isinstance(class_weight, str) and class_weight in ("balanced", "balanced_per_task")):
        raise ValueError(
            "class_weight must be 'balanced', 'balanced_per_task', a dictionary or None, "
            f"got {class_weight!r}."
        )
    group = data.task_index * (class_weight == "balanced_per_task")
    side = (signs > 0).astype(int)
    totals = np.bincount(2 * group + side, weights, minlength=2 * data.n_tasks).reshape(-1, 2)
    fair_share = totals.sum(axis=1) / np.maximum((totals > 0).sum(axis=1), 1)
    return fair_share[group] / np.where(totals > 0, totals, 1.0)[group, side]
