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
    """Why a solver stopped. Any status but CONVERGED comes with a warning, and valid bounds.

    Attributes
    ----------
    CONVERGED : str
        The gap is within the tolerance.
    ITERATION_LIMIT : str
        The solver reached ``max_iter``.
    TIME_LIMIT : str
        The solver reached ``time_limit``.
    STALLED : str
        The method ended, or stopped closing the gap, above the tolerance.
    UNRESOLVED : str
        The gap is small beside the objective, but not beside the loss of every task.
    UNCERTIFIED : str
        The method has settled, but the penalty gives no lower bound.

    Examples
    --------
    >>> from mtlcvx import Status, datasets, formulations, solve
    >>> solve(formulations.l21(datasets.make_clustered().train, 0.1)).status is Status.CONVERGED
    True
    """

    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"
    UNRESOLVED = "unresolved"
    UNCERTIFIED = "uncertified"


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
    """What `solve` returns: the weights, their objective, and a lower bound on the optimum.

    Attributes
    ----------
    W : array of shape (n_features, n_tasks)
        The weights, with columns in the order of ``tasks``.
    intercept : array of shape (n_tasks,)
        The intercepts, or zeros if none were fitted. A task without rows takes its intercept from
        the other tasks.
    objective : float
        The objective at these weights.
    lower_bound : float
        No weights have a smaller objective. It is minus infinity if the answer is uncertified.
    scale : float
        What the tolerance is relative to: the objective without the cost of a task kernel, and at
        least 1e-9 of the loss of each task's best constant prediction.
    status : Status
        Why the solver stopped.
    solver : str
        The method that ran last. "origin" means that W = 0 was optimal at once.
    tasks : array
        The task labels.
    penalty : Penalty
        The problem's penalty.
    witness : mtlcvx.penalties.Witness
        What the solver found out about the penalty, from which the bounds are computed.
    theta : array of shape (n_rows,) or None
        The dual variables that prove ``lower_bound``, in the order of the observations.
    n_iter : int
        The number of iterations.
    seconds : float
        The time taken.
    history : History
        The best bounds so far, as the arrays ``iteration``, ``seconds``, ``upper`` and ``lower``.
    exact_bounds : bool
        False if the bounds are only as accurate as a conic solver.
    feature_names : list or None
        The names of the rows of ``W``, if the data had any.
    state : object
        What the method needs to resume, when this solution is used as a warm start.
    task_scales : array of shape (n_tasks,)
        Each task's loss under its best constant prediction, or under ``W`` if that is larger.
    unresolved_tasks : list
        The tasks whose loss is so small that the gap says little about them.
    unreached_tasks : array
        The tasks in a part of the penalty's graph that has no rows at all. Nothing is known about
        them, so `predict` refuses them.
    variables : dict
        The value of each CVXPY variable that you named, by that name.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> solution = solve(formulations.l21(data, alpha=0.1))
    >>> print(solution.W.shape, solution.status)
    (3, 4) converged
    >>> print(f"{solution.lower_bound:.3f} <= optimum <= {solution.objective:.3f}")
    0.338 <= optimum <= 0.338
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
        """The duality gap, which is the most by which the objective can exceed the optimum."""
        return self.objective - self.lower_bound

    @property
    def relative_gap(self) -> float:
        """The gap divided by ``scale``. This is what ``tol`` limits."""
        return self.gap / self.scale

    @property
    def converged(self) -> bool:
        """Whether the gap is within the tolerance."""
        return self.status is Status.CONVERGED

    @cached_property
    def task_matrix(self) -> Array | None:
        """The learned matrix of task relations, such as MTRL's Omega, or None if there is none."""
        return Sum(self.penalty).task_matrix(self.W, self.witness)

    @cached_property
    def feature_matrix(self) -> Array | None:
        """The matrix that a `LearnedFeatureKernel` learned, or None under other penalties."""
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
        """Predict new observations of the tasks that were fitted.

        Parameters
        ----------
        data : TaskData
            The observations. Their targets are not used.
        offset : array of shape (n_rows,), optional
            Numbers to add to the predictions.

        Returns
        -------
        array of shape (n_rows,)
            The linear predictions. Under a classification loss, their signs are the classes.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import datasets, formulations, solve
        >>> tasks = datasets.make_clustered()
        >>> solution = solve(formulations.mtrl(tasks.train, lambda1=0.01, lambda2=0.1))
        >>> print(f"accuracy {np.mean(np.sign(solution.predict(tasks.test)) == tasks.test.y):.1f}")
        accuracy 0.8
        """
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


def by_name(variables: list[tuple[str, Array]]) -> dict[str, Array]:
    """The values by name. A name that comes again is numbered: "S", "S_2", "S_3"."""
    named: dict[str, Array] = {}
    for name, value in variables:
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        named[next(key for key in candidates if key not in named)] = value
    return named
