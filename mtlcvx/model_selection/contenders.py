"""The models of a comparison: the user's, and baselines that are set up like them."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from mtlcvx.estimators import tables
from mtlcvx.estimators.base import Estimator
from mtlcvx.model_selection.hierarchical import HierarchicalClassifierCV, HierarchicalRegressorCV
from mtlcvx.model_selection.scoring import inner_estimator
from mtlcvx.model_selection.tuned import MultiTaskClassifierCV, MultiTaskRegressorCV

# What the baselines copy from the first model, so that they differ from it only in the sharing.
INHERITED = (
    "task_column",
    "offset_column",
    "all_tasks",
    "loss",
    "class_weight",
    "standardize",
    "kernel",
    "scoring",
    "cv",
)
# The formulation and the ``fit_intercept`` of each baseline.
BASELINES = {
    "independent": ("independent", "auto"),
    "pooled": ("pooled", "shared"),
    "pooled + task intercepts": ("pooled", True),
    "pooled + shrunk intercepts": ("pooled", "shrunk"),
}


def named_models(models: Any, y: Any, task_column: Hashable) -> dict[str, Any]:
    """Estimators by name, from one model, a list or a dictionary."""
    if not isinstance(models, Mapping):
        listed = list(models) if isinstance(models, list | tuple) else [models]
        models = {_name(model): model for model in listed}
        if len(models) < len(listed):
            raise ValueError("Two models have the same name. Pass a dictionary of them by name.")
    if not models:
        raise ValueError("There are no models to compare.")
    for model in models.values():
        if not (isinstance(model, str) or hasattr(model, "fit")):
            raise TypeError(f"A model is an estimator or a formulation's name, got {model!r}.")
    models = {name: _aware_of_tasks(model, task_column) for name, model in models.items()}
    estimators = [model for model in models.values() if not isinstance(model, str)]
    return {
        name: _tuned_like(estimators, model, y, task_column) if isinstance(model, str) else model
        for name, model in models.items()
    }


def _aware_of_tasks(model: Any, task_column: Hashable) -> Any:
    if isinstance(model, Estimator) and model.task_column is None:
        return clone(model).set_params(task_column=task_column)
    return model


def _name(model: Any) -> str:
    if isinstance(model, str):
        return model
    if isinstance(model, Pipeline):
        return _name(model[-1])
    generic = type(model).__name__.startswith("MultiTask")
    formulation = model._model()[0] if generic and isinstance(model, Estimator) else None
    return formulation if isinstance(formulation, str) else type(model).__name__


def tuned_baselines(named: dict[str, Any], task_column: Hashable) -> dict[str, Any]:
    for name in BASELINES.keys() & named.keys():
        raise ValueError(f"A baseline is named {name!r}. Rename the model or pass baselines=False.")
    return {
        name: _tuned_like(list(named.values()), formulation, None, task_column, fit_intercept=kind)
        for name, (formulation, kind) in BASELINES.items()
    }


def _tuned_like(
    models: list[Any], formulation: str, y: Any, task_column: Hashable, **options: Any
) -> Any:
    """A cross-validated estimator with the options and the pipeline of the first mtlcvx model."""
    model = next((model for model in models if inner_estimator(model) is not None), None)
    if models:
        classifier = is_classifier(models[0])
    else:
        values = pd.Series(np.asarray(tables.as_targets(y)).ravel()).dropna().infer_objects()
        classifier = values.nunique() <= 2 or values.dtype.kind not in "iuf"
    tuned: Any = partial(MultiTaskClassifierCV if classifier else MultiTaskRegressorCV, formulation)
    if formulation == "hierarchical":  # It has its own way to choose the strengths.
        tuned = HierarchicalClassifierCV if classifier else HierarchicalRegressorCV
    inner = inner_estimator(model)
    if inner is None:
        return tuned(task_column=task_column, **options)
    options |= {name: getattr(inner, name) for name in INHERITED if hasattr(inner, name)}
    if isinstance(options.get("cv"), Iterable):  # Positions among other rows than a fold's.
        options.pop("cv", None)
    return _in_place_of_last(model, tuned(**options))


def _in_place_of_last(model: Any, estimator: Any) -> Any:
    """The estimator behind the same preparation of X as the model has."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, _in_place_of_last(last, estimator))])
    wrapped = getattr(model, "estimator", None)
    return estimator if wrapped is None else _in_place_of_last(wrapped, estimator)
