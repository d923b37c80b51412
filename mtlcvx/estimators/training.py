"""An estimator's training data, ready to be made into problems."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.catalog import Record
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import row_weights
from mtlcvx.data.task_order import find, joined, ordered_tasks
from mtlcvx.data.task_tables import nodes
from mtlcvx.formulations import FORMULATIONS
from mtlcvx.losses import Loss, LossLike, as_loss
from mtlcvx.penalties import Penalty, Ridge
from mtlcvx.problem import Problem

Formulation: TypeAlias = str | Penalty | Callable[..., Problem]

MATRICES, LINKS = ("graph", "kernel"), ("must_link", "cannot_link")
WEAK_PRIOR = 1 / 2.5**2  # Beside summed losses: a standard deviation of 2.5 in the log odds.


class Intercepts(NamedTuple):
    """A prior on the intercepts, as in `Problem`. A strength of None is still to be estimated."""

    kind: Literal["shrunk", True]
    strength: float | None
    per_weight: bool = False  # Whether it is in units of a row's mean weight.


@dataclass(frozen=True, eq=False)
class Training:
    """Everything that a problem needs but the formulation's parameters.

    Attributes
    ----------
    data : the observations of positive weight
    sample_weight : one for each of the user's rows
    rows : the user's row behind each row of ``data.X``
    options : the loss, fit_intercept and class_weight
    offset : one for each observation, or None
    intercepts : what is added to the free intercepts of the formulation's problem, or None
    """

    data: TaskData
    sample_weight: Array
    rows: Array
    formulation: Formulation
    options: dict[str, Any]
    offset: Array | None = None
    intercepts: Intercepts | None = None

    @property
    def observed_rows(self) -> Array:
        """The user's row behind each observation."""
        return self.rows[self.data.row_index]

    @property
    def observed_weights(self) -> Array:
        """The sample weight of each observation."""
        return self.sample_weight[self.observed_rows]

    @property
    def loss(self) -> Loss:
        return as_loss(self.options["loss"])

    def all_options(self) -> dict[str, Any]:
        """What a formulation is given beside the data and its parameters."""
        data, options = self.data, self.options | {"sample_weight": self.sample_weight[self.rows]}
        if self.offset is None:
            return options
        if not data.shared:
            return options | {"offset": self.offset}
        table = np.zeros((data.X.shape[0], data.n_tasks))
        table[data.row_index, data.task_index] = self.offset
        return options | {"offset": table}

    def with_defaults(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The formulation's parameters, with a default for each that is absent or None."""
        record = record_of(self.formulation)
        defaults = dict(record.defaults) if record else {}
        if record and record.task_ridge and self.loss.log_odds and params.get("average", True):
            weak = WEAK_PRIOR * self.data.n_tasks / rows_counted(self.observed_weights)
            defaults[record.task_ridge] = max(defaults[record.task_ridge], weak)
        return defaults | {k: v for k, v in params.items() if v is not None or k not in defaults}

    def unpenalised(self, average: bool) -> Problem:
        """A problem that is only asked for its rows, targets and weights."""
        options = self.all_options()
        options["fit_intercept"] = bool(options["fit_intercept"])
        problem = penalized(self.data, Ridge(1.0), **options, average=average)
        return problem.with_intercept_prior(problem.fit_intercept, 0.0, self.observed_weights)

    def problem(self, params: Mapping[str, Any]) -> Problem:
        problem, weights = self._formulated(params), self.observed_weights
        if self.intercepts is None or problem.fit_intercept is not True:
            return problem
        kind, strength, per_weight = self.intercepts
        assert strength is not None
        strength *= problem.weights.sum() / rows_counted(weights) if per_weight else 1.0
        return problem.with_intercept_prior(kind, strength, weights)

    def _formulated(self, params: Mapping[str, Any]) -> Problem:
        options = self.all_options()
        if isinstance(self.formulation, Penalty):
            return penalized(self.data, **{"penalty": self.formulation, **params}, **options)
        build = as_function(self.formulation)
        try:
            signature(build).bind(self.data, **params, **options)
        except TypeError as error:
            raise ValueError(f"params does not suit the formulation: {error}.") from None
        problem = build(self.data, **params, **options)
        if not (isinstance(problem, Problem) and problem.loss == self.loss):
            raise ValueError("The formulation must return a Problem with the loss it is given.")
        if not np.array_equal(np.asarray(problem.offset), np.asarray(self.offset)):
            raise ValueError(
                "The formulation must return a Problem with the offset it is given, and no other: "
                "predictions take theirs from offset_column."
            )
        return problem


# Gives the training and the held-out positions of each fold, for the fits that need them.
Splitter: TypeAlias = Callable[[Training], list[tuple[Array, Array]]]


def rows_counted(weights: Array) -> float:
    """Whole numbers count rows. Others, such as survey weights, are relative in any unit."""
    return float(weights.sum() if (weights == np.round(weights)).all() else np.sum(weights > 0))


def relates_tasks(formulation: Formulation, params: Mapping[str, Any]) -> bool:
    """Whether the model may speak of single tasks, none of which may then be dropped."""
    if isinstance(formulation, Penalty):  # It knows the tasks by their positions.
        return True
    return any(params.get(name) is not None for name in MATRICES) or any(
        np.size(np.array(params.get(name, ()), dtype=object)) for name in LINKS
    )


def with_nodes(data: TaskData, params: Mapping[str, Any]) -> TaskData:
    """The data with every task that a labelled graph or kernel names, with or without rows."""
    tasks = data.tasks
    for name in MATRICES:
        named = nodes(params.get(name), tasks)
        if len(absent := named[find(named, tasks) < 0]):
            tasks = joined(tasks, absent)
    kept = data.with_tasks(tasks if data.order_stated else ordered_tasks(tasks)[0])
    kept.order_stated = data.order_stated
    return kept


def penalized(
    data: TaskData,
    penalty: Penalty,
    loss: LossLike,
    fit_intercept: Any,
    offset: Any = None,
    **weighting: Any,
) -> Problem:
    """The formulation of a bare penalty: each task's mean loss, plus the penalty."""
    return Problem(data, loss, penalty, row_weights(data, **weighting), fit_intercept, offset)


def as_function(formulation: Any) -> Callable[..., Problem]:
    if callable(formulation):
        return formulation
    if not isinstance(formulation, str) or formulation not in FORMULATIONS:
        raise ValueError(
            f"formulation must be a Penalty, a function or one of {', '.join(FORMULATIONS)}; "
            f"got {formulation!r}."
        )
    return FORMULATIONS[formulation].build


def name_of(formulation: Formulation) -> str | None:
    """The name of a built-in formulation, however it is given. None for a user's own."""
    if isinstance(formulation, Penalty):
        return None
    function = as_function(formulation)
    return next((name for name, known in FORMULATIONS.items() if known.build is function), None)


def record_of(formulation: Formulation) -> Record | None:
    return FORMULATIONS.get(name_of(formulation) or "")
