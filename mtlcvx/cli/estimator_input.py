"""A dataset as an estimator's input, and the fitted model in the dataset's own words.

Tasks and classes go in as codes, which keep the order that the command line gave them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import mtlcvx
from mtlcvx.cli.dataset import Dataset
from mtlcvx.cli.labels import as_values


def estimator_input(dataset: Dataset) -> tuple[Any, Any, dict[str, Any]]:
    """X, y, and the estimator's ``task_column`` and ``offset_column``."""
    if sparse.issparse(dataset.X):
        return mtlcvx.append_tasks(dataset.X, dataset.task_index), dataset.y, {"task_column": -1}
    X, y = pd.DataFrame(dataset.X, columns=dataset.features), dataset.y
    columns = {"task_column": dataset.task_column}
    if dataset.exposure is not None:
        if (name := dataset.exposure.name) in X:
            raise ValueError(f"The exposure takes the name {name!r}. Rename that column.")
        X[name], columns["offset_column"] = dataset.exposure, name
    if dataset.task_column is None:
        return X, pd.DataFrame(y, columns=dataset.task_index), columns
    X[dataset.task_column] = dataset.task_index
    return X, y, columns


def restore_labels(model: Any, dataset: Dataset) -> None:
    for each in (model, *getattr(model, "estimators_", [])):
        each.tasks_ = np.array(as_values(dataset.tasks))
        each.all_tasks = None if each.all_tasks is None else each.tasks_
    if dataset.classes:
        model.classes_ = np.array(as_values(dataset.classes))


def weight_rows(model: Any, dataset: Dataset) -> Iterator[list[Any]]:
    """A row per feature and a column per task. More than two classes each have such rows."""
    names = dataset.features if sparse.issparse(dataset.X) else model.feature_names_
    several = hasattr(model, "estimators_")
    yield [*["class"] * several, "feature", *dataset.tasks]
    for k, each in enumerate(model.estimators_ if several else [model]):
        label = [model.classes_.tolist()[k]] if several else []
        for name, weights in zip(names, each.coef_.T.tolist(), strict=True):
            yield [*label, name, *weights]
        if model.fit_intercept:
            yield [*label, "(intercept)", *each.intercept_.tolist()]
