"""The answer to a problem, with its proof."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.penalties import Penalty, Sum, Witness
from mtlcvx.problem.problem import checked_offset
from mtlcvx.problem.without_rows import require_reached


class Status(StrEnum):
    CONVERGED = "converged"  # The gap is within the tolerance.
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"  # The method ended, or stopped closing the gap, above the tolerance.
    UNRESOLVED = "unresolved"  # The gap is small beside the objective, but not beside every task.
    UNCERTIFIED = "uncertified"  # The method has settled, but the penalty gives no lower bound.


@dataclass(frozen=True)
class History:
    """The best bounds so far, at each iteration where they were computed."""

    iteration: Array = field(default_factory=lambda: np.zeros(0, int))
    seconds: Array = field(default_factory=lambda: np.zeros(0))
    upper: Array = field(default_factory=lambda: np.zeros(0))
    lower: Array = field(default_factory=lambda: np.zeros(0))
    details: list[Any] = field(default_factory=list, repr=False)  # What the method chose to keep.

    def __len__(self) -> int:
        return len(self.iteration)


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """A point, its objective, and a lower bound on the optimum.

    Attributes
    ----------
    W : D x T weights, with columns in the order of ``tasks``
    intercept : one a task; zeros where none is fitted. A task without rows follows the others
    objective : the objective at the returned point
    lower_bound : no point has a smaller objective; minus infinity if it is uncertified
    scale : what the tolerance is relative to: the objective without the cost of a task kernel,
        and at least 1e-9 of the loss under each task's best constant
    task_scales : each task's loss under its best constant, or at this point if that is larger
    unresolved_tasks : the labels of the tasks that are too small for the gap to vouch for
    unreached_tasks : the labels of the tasks in parts of the penalty's graph that have no rows at
        all. Nothing is known of them, so `predict` refuses them
    theta : the dual point behind ``lower_bound``, one entry an observation in the order given
    exact_bounds : False where the bounds rest on a conic solver's accuracy
    variables : the value of each variable that was given a name in CVXPY, by that name
    """

    W: Array
    intercept: Array
    objective: float
    lower_bound: float
    scale: float
    status: Status
    solver: str
    tasks: Array
    penalty: Penalty
    witness: Witness = field(default_factory=Witness)  # For Sum(penalty).
    theta: Array | None = None
    n_iter: int = 0
    seconds: float = 0.0
    history: History = field(default_factory=History)
    exact_bounds: bool = True
    feature_names: list[Any] | None = None
    state: Any = None  # What the method needs to resume, when this is a warm start.
    task_scales: Array = field(default_factory=lambda: np.zeros(0))
    unresolved_tasks: list[Any] = field(default_factory=list)
    unreached_tasks: Array = field(default_factory=lambda: np.zeros(0))
    variables: dict[str, Array] = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.variables is None:  # Found now, since a cp.Parameter may change later.
            terms = Sum(self.penalty).primal_terms(self.W, self.witness)
            found = (term.named_variables(W, witness) for term, W, witness in terms)
            vars(self)["variables"] = by_name(list(chain.from_iterable(found)))

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum."""
        return self.objective - self.lower_bound

    @property
    def relative_gap(self) -> float:
        return self.gap / self.scale

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @cached_property
    def task_matrix(self) -> Array | None:
        """Omega (MTRL), E (ASAP-MT), M (CMTL) or a learned kernel; otherwise None."""
        return Sum(self.penalty).task_matrix(self.W, self.witness)

    @cached_property
    def feature_matrix(self) -> Array | None:
        """The D x D matrix of a `LearnedFeatureKernel`; otherwise None."""
        for term, W, witness in Sum(self.penalty).simple_arguments(self.W, self.witness):
            if term.on_transpose:
                return term.on_transpose.task_matrix(W.T, witness)
        return None

    @cached_property
    def parts(self) -> tuple[Array, ...] | None:
        """P and Q, in a model with W = P + Q; otherwise None."""
        for k, term in enumerate(Sum(self.penalty).terms):
            if term.splits:
                return term.parts(self.W, self.witness.term(k))
        return None

    def predict(self, data: TaskData, offset: Any = None) -> Array:
        """``x . w_t + b_t + offset`` for each observation of ``data``, in known tasks."""
        if self.feature_names and data.feature_names not in (None, self.feature_names):
            raise ValueError("The data does not have the training columns, in the training order.")
        require_reached(data.tasks[data.task_sizes > 0], self.unreached_tasks)
        f, offset = data.predict(self.W, self.intercept, self.tasks), checked_offset(data, offset)
        return f if offset is None else f + offset

    def __repr__(self) -> str:
        caveat = "" if self.exact_bounds else ", bounds to a conic solver's accuracy"
        return (
            f"Solution({self.status}, objective={self.objective:.9g}, "
            f"relative_gap={self.relative_gap:.1e}, solver={self.solver!r}, "
            f"n_iter={self.n_iter}{caveat})"
        )


def allowed_gap(tol: float, scale: float, task_scales: Array) -> float:
    """The largest gap that counts as converged.

    It is small beside the whole objective and, less strictly, beside every single task. Otherwise
    one task in large units could use up the tolerance, and the others could be anything.
    """
    return float(min(tol * scale, np.sqrt(tol) * task_scales.min(initial=np.inf)))


def unresolved(tol: float, gap: float, task_scales: Array) -> Array:
    """The positions of the tasks beside which the gap is not small, the smallest first."""
    order = np.argsort(task_scales, kind="stable")
    return order[gap > np.sqrt(tol) * task_scales[order]]


def listed(labels: list[Any], most: int = 6) -> str:
    rest = f" and {len(labels) - most:,} more" if labels[most:] else ""
    return ", ".join(map(repr, labels[:most])) + rest


def by_name(variables: list[tuple[str, Array]]) -> dict[str, Array]:
    """The values by name. A name that comes again is numbered: "S", "S_2", "S_3"."""
    named: dict[str, Array] = {}
    for name, value in variables:
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        named[next(key for key in candidates if key not in named)] = value
    return named
