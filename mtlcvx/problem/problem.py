"""The one problem behind every convex model."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mtlcvx.arrays import Array, as_floats, read_only, require_finite
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import checked_weights, class_signs, row_weights
from mtlcvx.losses import Loss, as_loss
from mtlcvx.penalties import Penalty, Pooled, Sum
from mtlcvx.problem.observations import Observations


class Problem:
    """Minimise ``sum_i c_i loss(y_i, x_i . w_t(i) + b_t(i)) + penalty(W)`` over W and b.

    Parameters
    ----------
    data : TaskData
    loss : "hinge", "squared_hinge", "logistic" or "squared"
    penalty : Penalty
    weights : the c_i, one an observation in the order given; by default 1 / (the task's size)
    fit_intercept : True for an unpenalised b_t a task; "shared" for one b in a pooled model

    Attributes
    ----------
    targets : the y_i as numbers; with a classification loss, +1 for the larger label, else -1
    classes : the class labels, or None with the squared loss
    """

    def __init__(
        self,
        data: TaskData,
        loss: str | Loss,
        penalty: Penalty,
        weights: Any = None,
        fit_intercept: bool | Literal["shared"] = False,
    ) -> None:
        require_task_data(data)
        if not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be a Penalty, got {type(penalty).__name__}.")
        if fit_intercept not in (False, True, "shared"):
            raise ValueError(f"fit_intercept must be True or False, got {fit_intercept!r}.")
        if fit_intercept == "shared" and not isinstance(penalty, Pooled):
            raise ValueError("fit_intercept='shared' needs the Pooled penalty.")
        if data.feature_map is not None and not penalty.rotation_invariant:
            raise ValueError(
                f"{penalty!r} acts on single features, which data passed through a kernel does "
                "not have. Use a penalty that depends on W only through W'W."
            )
        penalty.check(data.n_features, data.n_tasks)
        self.data, self.loss, self.penalty = copy(data), as_loss(loss), penalty
        self.fit_intercept = fit_intercept
        self.weights = (
            row_weights(data) if weights is None else checked_weights(data, weights, "weights")
        )
        self.classes: Array | None
        self.classes, self.targets = (
            class_signs(data) if self.loss.classification else (None, as_floats(data.y, "y"))
        )
        require_finite(self.targets, "y")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and name != "observations":
            raise AttributeError(
                f"A Problem's {name} cannot change. Build another, or use with_penalty."
            )
        vars(self)[name] = read_only(value)

    def with_penalty(self, penalty: Penalty) -> Problem:
        """The same rows, loss and weights under another penalty."""
        other = Problem(self.data, self.loss, penalty, self.weights, self.fit_intercept)
        if "observations" in vars(self):
            other.observations = self.observations
        return other

    def as_one_task(self) -> Problem:
        """A pooled problem as the single-task problem that it is."""
        pooled = self.data.pooled()
        return Problem(pooled, self.loss, self.penalty, self.weights, bool(self.fit_intercept))

    @cached_property
    def observations(self) -> Observations:
        """The rows as the solvers and the certificate see them."""
        return Observations(self.data, self.loss, self.targets, self.weights, self.fit_intercept)

    @cached_property
    def summed_penalty(self) -> Sum:
        """The penalty as a `Sum`, whether or not it is one. Witnesses refer to this form."""
        return Sum(self.penalty)

    def predictions(self, W: Array, intercept: Array | None = None) -> Array:
        """``x_i . w_t(i) + b_t(i)`` for each observation, in the order given."""
        return self.data.predict(W, intercept)

    def task_losses(self, W: Array, intercept: Array | None = None) -> Array:
        """Each task's weighted loss."""
        losses = self.weights * self.loss.value(self.targets, self.predictions(W, intercept))
        return np.bincount(self.data.task_index, losses)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "observations"}

    def __repr__(self) -> str:
        return (
            f"Problem({self.data!r}, loss={self.loss.name!r}, penalty={self.penalty!r}, "
            f"fit_intercept={self.fit_intercept!r})"
        )


def require_task_data(data: Any) -> None:
    if not isinstance(data, TaskData):
        raise TypeError(f"data must be a TaskData, got {type(data).__name__}.")
