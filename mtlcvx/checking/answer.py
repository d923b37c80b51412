"""An answer from outside, put into the problem's shapes and order."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_dense, as_floats, as_pandas, require_finite
from mtlcvx.data import TaskData
from mtlcvx.data.task_tables import labelled
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution

LARGEST = 1e60  # Beyond this, products of the entries could overflow.


@dataclass(frozen=True, eq=False)
class Answer:
    """Weights, and whatever else was given with them. What is None will be optimised."""

    W: Array
    intercept: Array | None = None
    task_matrix: Array | None = None
    parts: tuple[Array, Array] | None = None
    hint: Witness = field(default_factory=Witness)  # Where the search for R(W) may start.
    transposed: bool = False  # Whether W came with one row per task.

    def weights_alone(self) -> Answer:
        return replace(self, task_matrix=None, parts=None)


def read_answer(problem: Problem, W: Any, intercept: Any, task_matrix: Any, parts: Any) -> Answer:
    data, hint = problem.data, Witness()
    if isinstance(W, Solution):
        hint = W.witness if W.penalty is problem.penalty else hint
        same_tasks = _names(W.tasks) == _names(data.tasks)
        order = _order(W.tasks, data.tasks, "W") if same_tasks else slice(None)
        intercept = W.intercept[order] if intercept is None else intercept
        W = W.W[:, order]
    W, transposed = _weights(data, W, "W")
    if task_matrix is not None:
        task_matrix = labelled(task_matrix, data.tasks)
        task_matrix = _labelled(task_matrix, "task_matrix", data.tasks, data.tasks)
        _require_shape(task_matrix, (data.n_tasks, data.n_tasks), "task_matrix")
    if parts is not None:
        if len(parts) != 2:
            raise ValueError(f"parts must be the pair (P, Q), but has {len(parts)} items.")
        parts = _weights(data, parts[0], "P")[0], _weights(data, parts[1], "Q")[0]
    return Answer(W, _intercept(problem, intercept), task_matrix, parts, hint, transposed)


def _weights(data: TaskData, given: Any, name: str) -> tuple[Array, bool]:
    shape = (data.n_features, data.n_tasks)
    given = as_dense(_with_index(given))
    given = given if hasattr(given, "loc") else as_floats(given, name)
    if given.ndim == 1 and data.n_tasks == 1:
        return _weights(data, given.to_frame() if hasattr(given, "loc") else given[:, None], name)
    if shape[0] != shape[1]:
        transposed = given.shape == shape[::-1]
    else:
        transposed = (
            hasattr(given, "columns")
            and _names(given.index) == _names(data.tasks) != _names(given.columns)
            and _names(given.index) != _names(range(data.n_tasks))
        ) or (
            hasattr(given, "columns")
            and data.feature_names is not None
            and _names(given.columns) == _names(data.feature_names) != _names(given.index)
            and _names(given.columns) not in (_names(data.tasks), _names(range(data.n_tasks)))
        )
    given = given.T if transposed else given
    if given.shape == (shape[0] + 1, shape[1]):
        raise ValueError(
            f"{name} has {shape[0] + 1} rows for {shape[0]} features. If one row holds the "
            "intercepts, pass it as intercept."
        )
    _require_shape(given, shape, name)
    return _labelled(given, name, data.feature_names, data.tasks), transposed


def _with_index(given: Any) -> Any:
    """An Arrow or Polars table has no index, so a first column of text stands for one."""
    frame = as_pandas(given)
    if frame is not given and frame.ndim == 2 and frame.dtypes.iloc[0].kind == "O":
        return frame.set_index(frame.columns[0])
    return frame


def _intercept(problem: Problem, given: Any) -> Array | None:
    if given is None:
        return None
    n_tasks = problem.data.n_tasks
    b = _labelled(as_pandas(given), "intercept", problem.data.tasks)
    if b.size == 1 and (problem.fit_intercept == "shared" or not b.any()):
        b = np.full(n_tasks, b.item())
    b = b.ravel() if b.size == max(b.shape, default=1) else b
    _require_shape(b, (n_tasks,), "intercept")
    if b.any() and not problem.fit_intercept:
        raise ValueError("intercept is not zero, but the problem has fit_intercept=False.")
    if problem.fit_intercept == "shared" and np.ptp(b) > 1e-6 * np.abs(b).max():
        raise ValueError("intercept differs by task, but the problem has fit_intercept='shared'.")
    return np.full(n_tasks, b.mean()) if problem.fit_intercept == "shared" else b


def _labelled(given: Any, name: str, *labels: Any) -> Array:
    """Finite numbers. The axes of a data frame or series are put in the order of ``labels``."""
    values = np.atleast_1d(as_floats(as_dense(given), name))
    require_finite(values, name)
    if (largest := np.abs(values).max(initial=0.0)) > LARGEST:
        raise ValueError(f"{name} holds a number of size {largest:.0e}: its solver has diverged.")
    for axis, (found, wanted) in enumerate(zip(getattr(given, "axes", ()), labels, strict=False)):
        if wanted is not None and len(found) == len(wanted):
            values = values.take(_order(found, wanted, name), axis)
    return values


def _order(found: Any, wanted: Any, name: str) -> list[int]:
    """Where each wanted label is. Labels that are a plain count, or all unknown, say nothing."""
    found, wanted = list(map(str, found)), list(map(str, wanted))
    position = {label: index for index, label in enumerate(found)}
    if len(position) == len(wanted) and position.keys() == set(wanted):
        return [position[label] for label in wanted]
    counted = found == list(map(str, range(len(found))))
    if counted or found == wanted or position.keys().isdisjoint(wanted):
        return list(range(len(found)))
    missing = [label for label in wanted if label not in position]
    fault = f"lacks the label {missing[0]!r}" if missing else "has repeated labels"
    raise ValueError(f"{name} {fault}. Pass a plain array to match by position.")


def _names(labels: Any) -> set[str]:
    return set(map(str, labels))


def _require_shape(values: Array, shape: tuple[int, ...], name: str) -> None:
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but the problem needs {shape}.")
