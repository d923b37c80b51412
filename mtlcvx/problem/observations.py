"""The rows of a problem that can affect its solution, sorted by task."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mtlcvx.arrays import Array, Matrix
from mtlcvx.data.task_data import TaskData, Version
from mtlcvx.linalg.design import Design
from mtlcvx.losses import Loss
from mtlcvx.losses.by_task import risk_of
from mtlcvx.losses.dual_form import DualTable
from mtlcvx.losses.prior import RiskWithPrior
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.problem.dominant import dominant_features
from mtlcvx.problem.intercept_prior import InterceptPrior
from mtlcvx.problem.levels import feature_levels, target_levels, without_levels
from mtlcvx.problem.one_sided import OneSidedTasks
from mtlcvx.problem.origin import Origin

# Problems on the same rows share one design, and whatever it has cached.
_designs: WeakKeyDictionary[Version, tuple[Array, bool, Array, Design]] = WeakKeyDictionary()


class Observations:
    """A `Design` and the `Risk` of its predictions, whose targets are ``y`` and weights ``c``.

    Rows of zero weight are left out, and so are `OneSidedTasks`. A task may therefore have no
    observations here. An `InterceptPrior` instead adds a row to each task, beside its
    ``data_rows``. Where intercepts are fitted, they have absorbed the levels of the targets and of
    the features: `given_intercepts` and `own_intercepts` convert.
    """

    def __init__(
        self,
        data: TaskData,
        loss: Loss,
        parts: list[tuple[Loss, Array]],
        given: Rows,
        fit_intercept: bool | str,
        prior: InterceptPrior | None = None,
    ) -> None:
        self.loss, self.fit_intercept = loss, bool(fit_intercept)
        self._parts, self._given, self._one_sided = parts, given, None
        kept = given.c > 0
        if self.fit_intercept and prior is None:
            self._one_sided = OneSidedTasks(data, risk_of(parts, given))
            kept[self._one_sided.position] = False
        self.cache: dict[str, Any] = {}  # What methods keep for the next penalty on these rows.

        # ``position`` is each observation's place in the user's order.
        self.position = np.flatnonzero(kept)
        self.position = self.position[np.argsort(given.task[kept], kind="stable")]
        self.feature_levels, self.design = _design(data, self.position, self.fit_intercept)
        self.target_levels = np.zeros(data.n_tasks)
        self.risk = risk_of(parts, self._centred(given.only(self.position)))
        self._data = self.design, self.risk
        self.data_rows: Array | slice = slice(None)
        if prior is not None:
            self.risk = risk = prior.risk(self.risk, self.design.occupied, self.target_levels)
            self.design, self.data_rows = prior.design(self.design, self.position), risk.data_rows

    def _centred(self, rows: Rows) -> Rows:
        """The rows with the offset and each task's level taken from y, where the loss allows."""
        movable = self._in_every_row("of_residual", rows)
        if not movable.any():
            return rows
        y, offset, task = rows.y, rows.offset, self.design.task
        if offset is not None:
            y = y - offset * movable[task]
            offset = None if movable.all() else offset * ~movable[task]
        if self.fit_intercept:
            self.target_levels = target_levels(y, rows.c, self.design.start) * movable
            y = y - self.target_levels[task]
        return rows._replace(y=y, offset=offset)

    def _in_every_row(self, trait: str, rows: Rows) -> Array:
        """For each task, whether the losses of all its rows have the trait."""
        if len(self._parts) == 1:
            return np.full(self.design.n_tasks, getattr(self._parts[0][0], trait))
        has = np.any([tasks & getattr(loss, trait) for loss, tasks in self._parts], axis=0)
        return self.design.task_sums(1.0 - has[rows.task]) == 0

    @property
    def y(self) -> Array:
        return self.risk.rows.y

    @property
    def c(self) -> Array:
        return self.risk.c

    @property
    def shrinkage(self) -> RiskWithPrior | None:
        """The risk, if the rows of its prior aim at a mean that a method has to find."""
        return self.risk if isinstance(self.risk, RiskWithPrior) and self.risk.shrunk else None

    @cached_property
    def table(self) -> DualTable | None:
        """The risk as the compiled loops take it, if it has such a form."""
        form = self.risk.form
        return None if form is None else form.table(self.design.n_rows)

    @property
    def dual_table(self) -> DualTable:
        """`table`, for a method that is chosen only where there is one."""
        assert self.table is not None
        return self.table

    @property
    def plain_least_squares(self) -> bool:
        """Whether the risk is a sum of squares of single rows."""
        return self.risk.by_row and self.least_squares

    @cached_property
    def smooth(self) -> bool:
        """Whether no row's loss has corners."""
        return self.dual_table.smooth

    @cached_property
    def mostly_curved(self) -> bool:
        """Whether the loss is curved in most rows at W = 0, as a narrow Huber loss is not."""
        return self.least_squares or bool(np.mean(self.risk.room(self.origin.theta) > 0) > 0.5)

    @cached_property
    def least_squares(self) -> bool:
        """Whether every row has the squared loss."""
        return self.dual_table.least_squares

    @cached_property
    def shared_least_squares(self) -> bool:
        """The same, and whether all the tasks have the same rows of X under the same weights."""
        design = self.design
        if not (self.least_squares and design.n_rows) or np.ptp(np.diff(design.start)):
            return False
        by_task = (values.reshape(design.n_tasks, -1) for values in (design.row, self.c))
        return all((values == values[0]).all() for values in by_task)

    @cached_property
    def origin(self) -> Origin:
        margins = self._in_every_row("classification", self.risk.rows)
        given_y = self.y.copy()
        given_y[self.data_rows] = self._given.y[self.position]
        return Origin(self.design, self.risk, self.fit_intercept, margins, given_y)

    @cached_property
    def stated_origin(self) -> Origin:
        """`origin` of the user's own rows and tasks, which must be resolved even if merged."""
        n_tasks, (design, risk) = len(self._parts[0][1]), self._data
        if n_tasks == design.n_tasks and risk is self.risk:
            return self.origin
        design = Design(design.X, design.row, risk.rows.task, n_tasks)
        margins = np.any([tasks & loss.classification for loss, tasks in self._parts], axis=0)
        return Origin(design, risk, self.fit_intercept, margins, self._given.y[self.position])

    @cached_property
    def U_at_zero(self) -> Array:
        """X' theta at W = 0, which is minus the gradient of the loss there."""
        return self.design.correlate(self.origin.theta)

    @cached_property
    def column_squares(self) -> Array:
        """For each feature j, the sum of c_i x_ij^2."""
        return self.design.column_squares(self.c)

    @cached_property
    def dominant(self) -> Array:
        """The few features, such as timestamps, that dwarf all the others."""
        return dominant_features(self.column_squares, self.c.sum())

    @cached_property
    def least_scale(self) -> float:
        """The least size that a tolerance is taken relative to, however good the fit."""
        size = self.stated_origin.baselines.sum()
        if not size:  # No task varies, so only the targets themselves have a size.
            size = abs(risk_of(self._parts, self._given).total(np.zeros(len(self._given.y))))
        return max(1e-9 * size, 1e-300)

    def with_features(self, X: Matrix, features: Array | None = None) -> Observations:
        """The same observations with other columns, which may be the given ``features`` of X."""
        other = self._copy("U_at_zero", "column_squares", "dominant")
        other.design = self.design.with_features(X)
        if features is not None:
            other.U_at_zero = self.U_at_zero[features]
            other.column_squares = self.column_squares[features]
            other.dominant = np.flatnonzero(np.isin(features, self.dominant))
        return other

    def with_risk(self, risk: Risk, observation: Array) -> Observations:
        """A model of the loss, whose row i takes the prediction of ``observation[i]``."""
        of_loss = ("table", "smooth", "mostly_curved", "least_squares", "shared_least_squares")
        other, design = self._copy("U_at_zero", "column_squares", *of_loss), self.design
        if not np.array_equal(observation, np.arange(design.n_rows)):
            design = Design(
                design.X, design.row[observation], design.task[observation], design.n_tasks
            )
        other.design, other.risk, other.dominant = design, risk, self.dominant
        other.least_scale = self.least_scale
        other.origin = Origin(design, risk, self.fit_intercept, self.origin.margins, risk.rows.y)
        other.origin.baselines = np.zeros(design.n_tasks)  # Its gap is judged as a whole.
        other.stated_origin, other.data_rows = other.origin, slice(None)
        return other

    def _copy(self, *outdated: str) -> Observations:
        other = copy(self)
        other.cache = {}
        for name in outdated:
            vars(other).pop(name, None)
        return other

    def own_intercepts(self, W: Array, intercept: Array) -> Array:
        """The intercepts for ``design`` and ``risk``, from those for the user's X and y."""
        return intercept - self.target_levels + self._level_effect(W)

    def given_intercepts(self, W: Array, intercept: Array) -> Array:
        """The reverse. A one-sided task gets an intercept that leaves it no loss."""
        intercept = intercept - self._level_effect(W) + self.target_levels
        return intercept if self._one_sided is None else self._one_sided.settled(W, intercept)

    def rounded_intercepts(self, W: Array, intercept: Array) -> Array:
        """The intercepts with only those digits that survive beside the levels of X and y."""
        return self.own_intercepts(W, intercept - self._level_effect(W) + self.target_levels)

    def _level_effect(self, W: Array) -> Array | float:
        return self.feature_levels @ W if self.feature_levels.size else 0.0

    def in_given_order(self, theta: Array) -> Array:
        given = np.zeros(len(self._given.y))
        given[self.position] = theta[self.data_rows]
        return given

    def own_theta(self, given: Array) -> Array:
        """The reverse. The row of a prior balances its task."""
        theta = np.zeros(self.design.n_rows)
        theta[self.data_rows] = given[self.position]
        if isinstance(self.risk, RiskWithPrior):
            theta[self.risk.prior_rows] = -self.design.task_sums(theta)[self.design.occupied]
        return theta


def _design(data: TaskData, position: Array, centre: bool) -> tuple[Array, Design]:
    known = _designs.get(data.version)
    if known is None or known[1] != centre or not np.array_equal(known[0], position):
        levels = feature_levels(data.X) if centre else np.zeros(0)
        X, row, task = without_levels(data.X, levels), data.row_index, data.task_index
        known = position, centre, levels, Design(X, row[position], task[position], data.n_tasks)
        _designs[data.version] = known
    return known[2:]
