"""The loss's quadratic model in a working set of features, and its minimum beside the penalty.

A model keeps a W and minus its gradient there, U. ``move_to`` sets W and makes U zero, and
``minimiser`` adds a change to U and continues from there.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.design import Design
from mtlcvx.penalties.lasso_form import LassoForm
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.group_lasso import GroupLasso
from mtlcvx.solvers.active_set.hessians import WorkingSet, grams, tables
from mtlcvx.solvers.active_set.lasso import minimise_lassos
from mtlcvx.solvers.active_set.responses import ByFeatures, ByRows, Response, Tables
from mtlcvx.solvers.curvature import Curvature


class LassoModel:
    """Under L1, each task has a working set of its own: its row of ``chosen``."""

    violation = 0.0  # That of the last minimiser.

    def __init__(self, rows: Observations, form: LassoForm, chosen: Array, h: Array) -> None:
        whole = _whole_grams(rows, chosen)
        self.form, self.chosen = form, chosen if whole is None else np.ones_like(chosen[:1])
        self.working = WorkingSet.of(self.chosen)
        self.G = grams(rows, self.working, h) if whole is None else whole

    @staticmethod
    def fits(rows: Observations, size: int) -> bool:
        entries = rows.design.n_tasks * size**2
        return size <= tuning.LARGEST_LASSO and entries <= tuning.LARGEST_BLOCKS

    def move_to(self, W: Array) -> None:
        self.U, self.W = np.zeros((len(W), self.working.features.shape[1])), W

    def minimiser(self, change: Array, goal: float) -> Array:
        """It is exact, whatever the goal."""
        self.W, form = self.W.copy(), self.form
        minimise_lassos(self.G, self.working, change, self.U, self.W, form.strengths, form.ridge)
        return self.W


class GroupLassoModel:
    """Under L2,1, ``chosen`` has one row, for all the tasks."""

    def __init__(self, rows: Observations, form: LassoForm, chosen: Array, h: Array) -> None:
        self.form, self.chosen, self.features = form, chosen, np.flatnonzero(chosen)
        own = self.features
        response: Callable[[Array], Response]
        if (whole := _whole_grams(rows, chosen)) is not None:
            response = partial(ByFeatures, whole.take(own, axis=1).take(own, axis=2))
        elif len(own) > _most_for_grams(rows):
            response = partial(ByRows, Tables(*tables(rows, own, h), rows.fit_intercept))
        else:
            response = partial(ByFeatures, grams(rows, WorkingSet.of(chosen), h))
        self.method = GroupLasso(response, form.strengths[own], form.ridge)

    @staticmethod
    def fits(rows: Observations, size: int) -> bool:
        design, n_rows = rows.design, _table_rows(rows.design)
        side = n_rows if size > _most_for_grams(rows) else size
        entries = (
            _n_hessians(rows) * side**2
            + (1 if design.mostly_shared else design.n_tasks) * side * size
        )
        affordable = tuning.FACTORING * design.n_entries + tuning.FREE_FACTORING
        quick = side <= tuning.LARGEST_GROUP_LASSO and _n_hessians(rows) * side**3 <= affordable
        return quick and entries <= tuning.LARGEST_BLOCKS

    def move_to(self, W: Array) -> None:
        self.method.move_to(W.take(self.features, axis=1))

    def minimiser(self, change: Array, goal: float) -> Array:
        found, own, self.violation = np.zeros(change.shape), self.features, 0.0
        if len(own):
            found[:, own], self.violation = self.method.minimiser(change.take(own, axis=1), goal)
        return found


def minimiser_with_mean(
    model: LassoModel | GroupLassoModel, loss: Curvature, U: Array, W: Array, goal: float
) -> Array:
    """The model's minimum over W and any mean m of shrunk intercepts, by the secant method in m."""
    model.move_to(W)
    m, found = 0.0, model.minimiser(U, goal)
    if not loss.shrunk:
        return found
    coupling = np.ascontiguousarray(loss.coupling.T)
    reach = (np.abs(coupling) / model.form.strengths).max() / goal
    curvature, slope = loss.mean_curvature, -float(np.vdot(coupling, found - W))
    for _ in range(tuning.MEAN_ROUNDS):
        step = -slope / curvature
        if not abs(step) * reach > 1:
            break
        m, found = m + step, model.minimiser(step * coupling, goal)
        previous, slope = slope, m * loss.mean_curvature - np.vdot(coupling, found - W)
        curvature = max((slope - previous) / step, curvature / tuning.MEAN_SOFTENING)
    return found


def _most_for_grams(rows: Observations) -> float:
    """The number of features above which the ridge problem is solved faster in the rows."""
    by_rows = (tuning.ROW_FORM * _table_rows(rows.design)) ** 3
    return np.cbrt(by_rows + tuning.ROW_FORM_TASK**3 + tuning.ROW_FORM_CALL**3 / _n_hessians(rows))


def _table_rows(design: Design) -> int:
    return len(design.X) if design.mostly_shared else np.diff(design.start).max()


def _n_hessians(rows: Observations) -> int:
    return 1 if rows.shared_least_squares else rows.design.n_tasks


def _whole_grams(rows: Observations, chosen: Array) -> Array | None:
    """The Hessian in all the features, if it never changes and is not much dearer."""
    design, D = rows.design, rows.design.n_features
    small = min(design.n_rows / design.n_tasks, tuning.LARGEST_LASSO) >= D
    if not (small and rows.least_squares):
        return None
    sizes = chosen.sum(axis=1)
    copies = _n_hessians(rows) if len(sizes) > 1 else 1
    if copies * D**2 > tuning.WHOLE_GRAM * (sizes @ sizes):
        return None
    if "whole grams" not in rows.cache:
        everything = WorkingSet.of(np.ones((1, D), dtype=bool))
        rows.cache["whole grams"] = grams(rows, everything, np.array(rows.c))
    return rows.cache["whole grams"]
