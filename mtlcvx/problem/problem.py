"""The one problem behind every convex model."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from mtlcvx.arrays import (
    Array,
    as_floats,
    as_labels,
    read_only,
    require_finite,
    require_non_negative,
)
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import checked_weights, row_weights
from mtlcvx.data.task_order import find
from mtlcvx.losses.builtin import LOSSES
from mtlcvx.losses.by_task import LossLike, as_loss, risk_of
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.penalties import Penalty, Sum
from mtlcvx.problem.description import Description, describe
from mtlcvx.problem.intercept_prior import InterceptPrior
from mtlcvx.problem.observations import Observations
from mtlcvx.problem.targets import read_targets

Result = TypeVar("Result")
FitIntercept: TypeAlias = bool | Literal["shared", "shrunk"]


class from_loss(cached_property[Result]):
    """A cached property of a `Problem` that is forgotten when a parameter of its loss changes."""

    def __get__(self, problem: Any, owner: Any = None) -> Result:  # type: ignore[override]
        if problem is not None:
            problem._notice_parameters()
        return super().__get__(problem, owner)

    def __set__(self, problem: Any, value: Result) -> None:
        raise AttributeError(f"A Problem's {self.attrname} cannot change.")


class Problem:
    r"""A convex multi-task problem, made of data, a loss and a penalty.

    .. math::
        \min_{W,\,b}\ \sum_i c_i\, \ell\big(y_i,\ x_i \cdot w_{t(i)} + b_{t(i)} + o_i\big) + R(W)

    Observation i belongs to task t(i). Column t of W holds the weights of task t, and b holds the
    intercepts. `mtlcvx.formulations` builds the problems of well-known models.

    Parameters
    ----------
    data : TaskData
        The features x, the targets y and the tasks.
    loss : str, Loss or dict
        "hinge", "squared_hinge", "logistic", "squared", "poisson" or "square_root"; a `Loss`, such
        as ``losses.Huber(1.0)``; or a dictionary of these by task label.
    penalty : Penalty
        R, from `mtlcvx.penalties` or your own.
    weights : array of shape (n_rows,), optional
        The row weights c. By default each is 1 divided by the size of its task.
    fit_intercept : bool, "shrunk" or "shared"
        True fits an unpenalised intercept per task. "shrunk" also adds
        ``intercept_strength / 2 * sum_t (l_t - mean(l))**2``, where the level ``l_t`` is task t's
        prediction at the mean of X. "shared" fits one intercept for all the tasks, under the
        `~mtlcvx.penalties.Pooled` penalty only.
    offset : array of shape (n_rows,), optional
        Known numbers o that are added to the predictions.
    intercept_strength : float, optional
        How strongly "shrunk" intercepts are drawn together; 1 by default. With
        ``fit_intercept=True`` it adds ``intercept_strength / 2 * sum_t l_t**2`` instead, with
        ``l_t`` taken at the mean of task t's own rows.
    mean_weights : array of shape (n_rows,), optional
        The weights of the observations in those means of X. By default they are equal.

    Attributes
    ----------
    targets : array
        The targets as numbers. Under a classification loss, the larger label is +1 and the other is
        -1.
    classes : array or None
        The class labels, if every task has the same classes.

    Examples
    --------
    >>> from mtlcvx import Problem, TaskData, penalties, solve
    >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
    >>> problem = Problem(data, "squared", penalties.Ridge(1.0))
    >>> solve(problem).W.round(2)
    array([[1. , 0.6]])
    """

    def __init__(
        self,
        data: TaskData,
        loss: LossLike,
        penalty: Penalty,
        weights: Any = None,
        fit_intercept: FitIntercept = False,
        offset: Any = None,
        intercept_strength: float | None = None,
        mean_weights: Any = None,
    ) -> None:
        require_task_data(data)
        if fit_intercept not in (False, True, "shared", "shrunk"):
            raise ValueError(
                f"fit_intercept must be True or False, 'shrunk' or 'shared', got {fit_intercept!r}."
            )
        self.data, self.loss, self.fit_intercept = copy(data), as_loss(loss), fit_intercept
        self.penalty = self._checked(penalty)
        self.stated_tasks = data.tasks  # `as_one_task` keeps these.
        self.weights = (
            row_weights(data) if weights is None else checked_weights(data, weights, "weights")
        )
        self.offset = checked_offset(data, offset)
        self.intercept_strength = _checked_strength(intercept_strength, fit_intercept)
        self.mean_weights = _checked_mean_weights(data, mean_weights, self.weights)
        self.loss_parts = self.loss.parts(data.tasks)
        self.classes, self.targets = read_targets(data, self.loss_parts)
        self._rows = Rows(self.targets, self.weights, data.task_index, self.offset)

    def _checked(self, penalty: Penalty) -> Penalty:
        data = self.data
        if not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be a Penalty, got {type(penalty).__name__}.")
        if self.fit_intercept == "shared" and not penalty.pools:
            raise ValueError("fit_intercept='shared' needs the Pooled penalty.")
        if data.feature_map is not None and not penalty.rotation_invariant:
            raise ValueError(
                f"{penalty!r} acts on single features, which data passed through a kernel does "
                "not have. Use a penalty that depends on W only through W'W."
            )
        penalty.check(data.n_features, data.n_tasks)
        for term in penalty.simple_terms():
            _require_task_order(term, data)
        return penalty

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(
                f"A Problem's {name} cannot change. Build another, or use with_penalty."
            )
        vars(self)[name] = read_only(value)

    def _with(self, without: str, **changes: Any) -> Problem:
        other = Problem.__new__(Problem)
        vars(other).update(vars(self), **changes)
        vars(other).pop(without, None)
        return other

    def with_penalty(self, penalty: Penalty) -> Problem:
        """Change the penalty. Whatever was already computed from the data is reused.

        Parameters
        ----------
        penalty : Penalty
            The new penalty.

        Returns
        -------
        Problem
            The same data, loss and row weights under that penalty.

        Examples
        --------
        >>> from mtlcvx import TaskData, formulations, penalties
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> formulations.l21(data, 0.3).with_penalty(penalties.TraceNorm(0.1)).penalty
        TraceNorm(alpha=0.1)
        """
        return self._with("summed_penalty", penalty=self._checked(penalty))

    def with_weights(self, weights: Any) -> Problem:
        """Change the row weights.

        Parameters
        ----------
        weights : array of shape (n_rows,)
            The new weight of each observation's loss.

        Returns
        -------
        Problem
            The same problem under those weights.

        Examples
        --------
        >>> from mtlcvx import TaskData, formulations
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> formulations.l21(data, 0.3).with_weights([1, 1, 2]).weights
        array([1., 1., 2.])
        """
        return self.rebuilt(weights=weights)

    def with_intercept_prior(
        self, fit_intercept: FitIntercept, intercept_strength: float, mean_weights: Array
    ) -> Problem:
        """This problem with a prior on its free intercepts. The arguments are as in `Problem`."""
        return self._with(
            "observations",
            fit_intercept=fit_intercept,
            intercept_strength=_checked_strength(intercept_strength, fit_intercept),
            mean_weights=read_only(mean_weights),
        )

    def rebuilt(self, **changes: Any) -> Problem:
        """The same observations, with other arguments of `Problem`."""
        kept = ("data", "loss", "penalty", "weights", "fit_intercept", "mean_weights")
        if changes.get("fit_intercept", self.fit_intercept) == self.fit_intercept:
            changes.setdefault("intercept_strength", self.intercept_strength)
        other = Problem(**{name: getattr(self, name) for name in kept} | changes)
        if "offset" in changes:
            return other
        # Given again, an offset for each observation could pass for one for each shared row.
        rows = other._rows._replace(offset=self.offset)
        return other._with("risk", offset=self.offset, _rows=rows)

    def subproblem(self, observations: Observations, penalty: Penalty | None = None) -> Problem:
        """For a method's own use: the same penalty on fewer features, or on a model of the loss.

        Only its ``observations`` and its penalty describe it.
        """
        other = self if penalty is None else self._with("summed_penalty", penalty=penalty)
        return other._with("risk", observations=observations)

    def as_one_task(self) -> Problem:
        """A pooled problem as the single-task problem that it is. Each row keeps its loss."""
        pooled, fit_intercept = self.data.pooled(), bool(self.fit_intercept)
        return self._with("observations", data=pooled, fit_intercept=fit_intercept)

    def _notice_parameters(self) -> None:
        now = [loss.parameter_values() for loss, _ in self.loss_parts]
        if vars(self).setdefault("_parameter_values", now) != now:
            read_targets(self.data, self.loss_parts)  # The loss's domain may have changed too.
            vars(self)["_parameter_values"] = now
            vars(self).pop("risk", None)
            vars(self).pop("observations", None)

    @from_loss
    def risk(self) -> Risk:
        """The loss as a function of ``data.predict(W, intercept)``."""
        return risk_of(self.loss_parts, self._rows)

    @from_loss
    def observations(self) -> Observations:
        """The rows as the solvers and the certificate see them."""
        prior, shrunk = None, self.fit_intercept == "shrunk"
        if self.intercept_strength:
            prior = InterceptPrior(self.intercept_strength, shrunk, self.mean_weights)
        given = self.loss, self.loss_parts, self._rows
        return Observations(self.data, *given, self.fit_intercept, prior)

    @cached_property
    def summed_penalty(self) -> Sum:
        """The penalty as a `Sum`, whether or not it is one. Witnesses refer to this form."""
        return Sum(self.penalty)

    @property
    def exact(self) -> bool:
        """False if the bounds rest on a conic solver's accuracy, not on rounding alone."""
        return self.loss.exact and self.penalty.exact

    def predictions(self, W: Array, intercept: Array | None = None) -> Array:
        """Predict the problem's own observations, with their offsets.

        Parameters
        ----------
        W : array of shape (n_features, n_tasks)
            The weights.
        intercept : array of shape (n_tasks,), optional
            The intercepts.

        Returns
        -------
        array of shape (n_rows,)
            The linear predictions, in the order of the data.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData, formulations
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> formulations.l21(data, 0.3, offset=[0, 0, 10]).predictions(np.ones((1, 2)))
        array([ 1.,  2., 13.])
        """
        return self._rows.shifted(self.data.predict(W, intercept))

    def task_losses(self, W: Array, intercept: Array | None = None) -> Array:
        """Compute each task's part of the loss.

        Parameters
        ----------
        W : array of shape (n_features, n_tasks)
            The weights.
        intercept : array of shape (n_tasks,), optional
            The intercepts.

        Returns
        -------
        array of shape (n_tasks,)
            The weighted loss of each task.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import TaskData, formulations
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> formulations.l21(data, 0.3).task_losses(np.ones((1, 2)))
        array([0.25, 0.5 ])
        """
        losses = self.risk.values(self.data.predict(W, intercept))
        return np.bincount(self.data.task_index, losses, self.data.n_tasks)

    def describe(self) -> Description:
        """Write out the objective with every constant, and then its dual.

        Returns
        -------
        str
            Text to print. A notebook shows it as mathematics.

        Examples
        --------
        >>> from mtlcvx import TaskData, formulations
        >>> data = TaskData([[1.0], [2.0], [3.0]], [1.0, 3.0, 2.0], ["a", "a", "b"])
        >>> print(formulations.l21(data, 0.3).describe())
        Problem
          minimise    sum_i c_i (y_i - f_i)^2/2
                      + 0.3 sum_j ||W[j,:]||_2
        ...
          c_i         the row's weight: 1/n_t
        ...
        """
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        derived = ("observations", "risk")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __repr__(self) -> str:
        loss = self.loss.name if self.loss.name in LOSSES else self.loss
        prior = f", intercept_strength={self.intercept_strength:g}" * bool(self.intercept_strength)
        return (
            f"Problem({self.data!r}, loss={loss!r}, penalty={self.penalty!r}, "
            f"fit_intercept={self.fit_intercept!r}{prior})"
        )


def _require_task_order(term: Penalty, data: TaskData) -> None:
    """A penalty reads its table by position, so labels in another order would go unheeded."""
    if term.task_labels is None:
        return
    found = find(as_labels(term.task_labels, "The table's labels"), data.tasks)
    if (found >= 0).all() and (found != np.arange(len(found))).any():
        raise ValueError(
            f"{type(term).__name__} takes the tasks by position, but its table lists them in "
            "another order than data.tasks. Pass table.loc[data.tasks, data.tasks]."
        )


def _checked_strength(strength: float | None, fit_intercept: FitIntercept) -> float:
    if strength is None:
        return float(fit_intercept == "shrunk")
    require_non_negative(intercept_strength=strength)
    if strength and fit_intercept not in (True, "shrunk"):
        raise ValueError("intercept_strength needs fit_intercept='shrunk' or True.")
    return float(strength)


def _checked_mean_weights(data: TaskData, given: Any, weights: Array) -> Array:
    if given is None:
        return np.broadcast_to(1.0, data.n_rows)
    given = checked_weights(data, given, "mean_weights")
    if ((given == 0) & (weights > 0)).any():
        raise ValueError("mean_weights is zero for an observation whose weight is not.")
    return given


def checked_offset(data: TaskData, offset: Any) -> Array | None:
    """One finite number per observation. If X is shared, one per row or a table like Y will do."""
    if offset is None:
        return None
    offset = as_floats(offset, "offset")
    if data.shared and offset.shape == (data.X.shape[0],):
        offset = offset[data.row_index]
    elif data.shared and offset.shape == (data.X.shape[0], data.n_tasks):
        offset = offset[data.row_index, data.task_index]
    if offset.shape != (data.n_rows,):
        raise ValueError(f"offset has shape {offset.shape}, but there are {data.n_rows} rows.")
    require_finite(offset, "offset")
    return offset


def require_task_data(data: Any) -> None:
    if not isinstance(data, TaskData):
        raise TypeError(f"data must be a TaskData, got {type(data).__name__}.")
