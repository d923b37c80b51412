"""Attributes that scikit-learn's tools read in another layout than the one that users are given.

Feature selectors take ``coef_`` to have an entry for each column of X, but it has none for the task
column. Scorers and ``cross_val_predict`` take two ``classes_`` to mean one label per row, but y may
have a column per task. Neither asks before it reads, and a selector would silently pick the wrong
columns. So these two attributes see who is reading them.
"""

import sys
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from mtlcvx.arrays import Array

SELECTORS = ("sklearn.feature_selection",)
SCORERS = ("sklearn.utils._response", "sklearn.model_selection._validation")


class ReadByTools:
    """A plain attribute, which reaches the modules ``tools`` as ``view(estimator, value)``."""

    def __init__(self, tools: tuple[str, ...], view: Callable[[Any, Any], Any]) -> None:
        self.tools, self.view = tools, view

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator)[self.name] = value

    def __delete__(self, estimator: Any) -> None:
        del vars(estimator)[self.name]

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self.name not in vars(estimator):
            raise AttributeError(f"{type(estimator).__name__} has no {self.name} before fit.")
        value, reader = vars(estimator)[self.name], sys._getframe(1)
        # Pipelines and searches pass it on through a property of the same name.
        while reader.f_code.co_name == self.name and reader.f_back:
            reader = reader.f_back
        by_tool = reader.f_globals.get("__name__", "").startswith(self.tools)
        return self.view(estimator, value) if by_tool else value


def column_importances(model: Any, coef: Array) -> Array:
    """One importance per column of X: the norm of its penalised weights over the tasks."""
    if model._steps.kernel_map is not None:
        raise ValueError("Under a kernel, the columns of X have no weights to be selected by.")
    sources = model._encoding.sources
    sources = np.append(sources, sources[model._steps.curve_sources])
    squares = np.sum(model._weights() ** 2, axis=1).reshape(-1, len(sources)).sum(axis=0)
    norms = np.sqrt(np.bincount(sources, squares))
    special = {"task_column": model._task_position, "offset_column": model._offset_position}
    places = sorted(j for j in special.values() if j is not None)
    width = len(norms) + len(places)
    for option, place in special.items():
        if place is None or not isinstance(given := getattr(model, option), Integral):
            continue
        passed = range(place) if int(given) >= 0 else range(place, width)
        if not set(passed) <= set(places):
            raise ValueError(
                f"Selecting features would move the {option.replace('_', ' ')} from position "
                f"{given}. Put it first or last, with {option}=0 or -1."
            )
    # These columns must outrank every feature, to be kept.
    importances = np.full(width, (1 + 1e-9) * norms.max() or 1.0)
    importances[np.delete(np.arange(width), places)] = norms
    return importances
