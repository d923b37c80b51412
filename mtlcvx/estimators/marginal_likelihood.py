"""The strengths of a shared mean and its deviations that the marginal likelihood prefers.

Read as a mixed model, a ridge of strength s is a Gaussian prior of variance dispersion / s. The
update of Fellner and Schall sets each variance to

    the sum of the squares of its weights / their effective degrees of freedom,

and alternates with Newton steps on the weights. Under the squared loss, a fixed point of the plain
update maximises the restricted likelihood; for classes and counts it rests on Laplace's
approximation. Two variances get one pseudo-observation each, so that few tasks cannot drive them
to zero: a slope's at the geometric mean of the slopes', and the mean's at that of a strong signal.
For classes, `quadrature` then corrects the intercepts' variance.

In small tasks the plain update creeps, so a variance's step is stretched while it keeps its sign.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.estimators.quadrature import refine_intercepts
from mtlcvx.estimators.standardizing import origins_and_scales
from mtlcvx.estimators.targets import Parts
from mtlcvx.estimators.training import rows_counted
from mtlcvx.linalg.arrowhead import Arrowhead, Effects, TwoLevelDesign, blocks_are_cheap
from mtlcvx.losses import Logistic, Loss, Poisson, Squared
from mtlcvx.losses.risk import Rows
from mtlcvx.problem import Problem
from mtlcvx.solvers.block_newton import DampedNewton

LIKELIHOODS = (Squared(), Logistic(), Poisson())
MOST_UPDATES = 40
SETTLED, SETTLED_PER_ROW = 0.01, 4e-6  # A step's gain in log likelihood that ends the updates.
WEAKEST, STRONGEST = 1e-8, 1e3  # Limits on a strength, relative to the curvature of a task's loss.
GROWTH, MOST_STRETCH, MOST_ADDED = 1.5, 10.0, 0.5  # For the steps in the log of a strength.
FEW_FEATURES = 20


class Columns(NamedTuple):
    """The columns of the mixed model: ``constant``, and then ``(x - centre) @ mix``.

    The constant and the next ``n_slopes`` columns vary between tasks.
    """

    constant: float
    centre: Array
    mix: Array
    n_slopes: int

    def of(self, X: Matrix) -> Array:
        """As columns by rows."""
        columns = np.full((1 + self.mix.shape[1], X.shape[0]), self.constant)
        if self.mix.size:
            np.matmul(self.mix.T, (as_dense(X) - self.centre).T, out=columns[1:])
        return columns


@dataclass(frozen=True, eq=False)
class MixedModel:
    """A fit, with the strengths ``ridges`` for losses that are summed under the weights c.

    Attributes
    ----------
    system : its inverse times ``dispersion`` is the covariance of the posterior
    predictions : for each observation, without its offset; 0 where its weight is
    dispersion : the variance of the noise in a row of weight 1, relative to the loss's own
    slope_share : the part of the held-out loss that is expected from errors in the tasks' slopes
    separates : whether the targets are classes, and the fit gets every one of them right
    """

    columns: Columns
    ridges: Effects
    system: Arrowhead
    predictions: Array
    dispersion: float
    slope_share: float
    separates: bool
    common_ridge: float  # That of the slopes, if they had one variance.


def is_likelihood(parts: Parts) -> bool:
    return len(parts) == 1 and parts[0][0] in LIKELIHOODS


def _likelihood(problem: Problem) -> Loss:
    """The problem's loss if it is a likelihood, and otherwise the one that stands in for it."""
    if is_likelihood(problem.loss_parts):
        return problem.loss_parts[0][0]
    return Logistic() if problem.loss.classification else Squared()


def is_tall(problem: Problem, n_linear: int) -> bool:
    """Whether the marginal likelihood suits the features. Any after ``n_linear`` are curves."""
    data = problem.data
    if data.feature_map is not None or len(problem.loss_parts) > 1:
        return False
    few = n_linear <= max(rows_counted(problem.mean_weights) / 2, FEW_FEATURES)
    return few and blocks_are_cheap(data.n_rows, data.n_tasks, n_linear, data.n_features)


def standard_columns(problem: Problem, n_linear: int, n_varying: int) -> Columns:
    """The features on one scale. The first ``n_varying`` get slopes if they vary in a task."""
    data, X = problem.data, as_dense(problem.data.X)
    weights = np.bincount(data.row_index, problem.mean_weights, len(X))
    scale = np.ones(data.n_features)
    scale[:n_linear] = origins_and_scales(X[:, :n_linear], weights)[1]
    used = problem.weights > 0
    row, task = data.row_index[used], data.task_index[used]
    any_row = np.zeros(data.n_tasks, dtype=int)
    any_row[task] = row
    varies = np.zeros(data.n_features, dtype=bool)
    varies[:n_varying] = (X[row, :n_varying] != X[any_row[task], :n_varying]).any(axis=0)
    varies[:n_varying] |= not problem.fit_intercept  # A constant may stand in for the intercept.
    varies &= np.ptp(task) > 0  # A lone task is the mean.
    mix = np.diag(1 / scale)[:, np.argsort(~varies, kind="stable")]
    constant = float(bool(problem.fit_intercept))
    return Columns(constant, constant * weights @ X / weights.sum(), mix, int(varies.sum()))


def fit_mixed_model(
    problem: Problem,
    columns: Columns,
    curves: Array | None = None,
    intercept_strength: float | None = None,
) -> MixedModel:
    """Choose the strengths for the rows of the problem, whose own penalty plays no part.

    Parameters
    ----------
    curves : a label for each of the last columns. Those with one label share a strength
    intercept_strength : None to choose it too
    """
    data, loss = problem.data, _likelihood(problem)
    order = np.flatnonzero(problem.weights)
    order = order[np.argsort(data.task_index[order], kind="stable")]
    n_rows = rows_counted(problem.mean_weights)
    unit = problem.weights.sum() / n_rows
    rows = Rows(problem.targets, problem.weights / unit, data.task_index, problem.offset)
    rows = rows.only(order)
    Z = columns.of(data.X[data.row_index[order]])
    design = TwoLevelDesign(Z, 1 + columns.n_slopes, rows.task, data.n_tasks)

    risk, start = loss.risk(rows), design.zeros()
    start.mean[:1] = columns.constant * risk.best_shifts(None, 0 * rows.task, 1)[0]
    newton = DampedNewton(design, risk, start)
    labels = np.full(len(Z) - 1, -1)
    if curves is not None:
        labels[len(labels) - len(curves) :] = curves
    fixed = None if intercept_strength is None else intercept_strength / unit
    if fixed is None and loss.classification and n_rows <= len(design.varying.occupied):
        fixed = 1.0  # One class per task says nothing of the variance, so it stays at its prior's.
    updates = _Updates(newton, loss, np.unique(labels, return_inverse=True)[1], fixed)
    ridges, enough = updates.first(), max(SETTLED, SETTLED_PER_ROW * n_rows)
    newton.step(ridges)
    for _ in range(MOST_UPDATES):
        ridges, stretch = updates.stretched(updates.next())
        if newton.step(ridges) < enough * updates.dispersion * stretch**2:
            break
    if loss.classification and fixed is None:
        refine_intercepts(newton)

    ridges = newton.system.ridges
    slopes = newton.system.degrees_of_freedom().deviations[1:]
    share = updates.dispersion * slopes.sum() / (2 * risk.total(newton.f) or 1.0)
    scaled = Effects(unit * ridges.mean, unit * ridges.deviations)
    common = unit * updates.common_ridge
    f = np.bincount(order, newton.f, data.n_rows)
    separates = loss.classification and bool((rows.y * rows.shifted(newton.f) > 0).all())
    return MixedModel(
        columns, scaled, newton.system, f, updates.dispersion, share, separates, common
    )


class _Updates:
    """The next strengths, from the state of the Newton iteration."""

    def __init__(
        self, newton: DampedNewton, loss: Loss, groups: Array, intercept_strength: float | None
    ) -> None:
        self.newton, self.loss, self.groups = newton, loss, groups
        self.intercept_strength, self.n_rows = intercept_strength, newton.risk.c.sum()
        self.n_tasks = len(newton.design.varying.occupied)
        self.task_curvature = max(newton.h.sum(), 0.1) / self.n_tasks
        # The variance of the predictions, were the features to explain much of y.
        self.signal = self._pearson() / self.n_rows or 1.0 if loss.of_residual else 1.0
        self.dispersion, self.common_ridge = self.signal, 1.0
        self._steps = self._stretches = np.zeros(1)

    def first(self) -> Effects:
        (mean, deviations), row = self.newton.effects, self.newton.h.sum() / self.n_rows
        K = deviations.shape[1]
        return self._within_limits(np.full(len(mean) - 1, row), np.full(K, row * max(K, 4)))

    def next(self) -> Effects:
        (mean, deviations), freedom = self.newton.effects, self.newton.system.degrees_of_freedom()
        if not self.loss.classification:  # Counts may vary more than Poisson's do, but not less.
            left = max(self.n_rows - freedom.mean.sum() - freedom.deviations.sum(), 1e-9)
            least = 1e-12 * self.signal if self.loss.of_residual else 1.0
            self.dispersion = max(self._pearson() / left, least)

        squares, counts = np.sum(deviations**2, axis=0), freedom.deviations.copy()
        self.common_ridge = float(self._limited(self._ridges(squares[1:].sum(), counts[1:].sum())))
        logs = np.log(self.newton.system.ridges.deviations[1:])
        squares[1:] += self.dispersion / np.exp(logs.sum() / max(len(logs), 1))
        counts[1:] += 1
        own = self._ridges(squares, counts)

        squares, counts = (
            np.bincount(self.groups, x[1:], 1) * 1.0 for x in (mean**2, freedom.mean)
        )
        squares[0] += self.signal / max(np.sum(self.groups == 0), 1)
        counts[0] += 1
        return self._within_limits(self._ridges(squares, counts)[self.groups], own)

    def stretched(self, ridges: Effects) -> tuple[Effects, float]:
        """The deviations' strengths moved on past these, and how many times as long the step is."""
        steps = np.log(ridges.deviations / self.newton.system.ridges.deviations)
        grown = np.minimum(GROWTH * self._stretches, MOST_STRETCH)
        self._stretches, self._steps = np.where(steps * self._steps > 0, grown, 1.0), steps
        added = np.clip((self._stretches - 1) * steps, -MOST_ADDED, MOST_ADDED)
        stretch = np.linalg.norm(steps + added) / np.linalg.norm(steps) if steps.any() else 1.0
        further = self._limited(ridges.deviations * np.exp(added))
        return Effects(ridges.mean, further), float(stretch)

    def _ridges(self, squares: Array, counts: Array) -> Array:
        """Where the data says nothing of a variance, it is taken to be zero."""
        informed = (counts > 1e-9) & (squares > 1e-30 * self.dispersion)
        return np.where(informed, self.dispersion * counts / np.where(informed, squares, 1), np.inf)

    def _pearson(self) -> float:
        theta = self.newton.theta
        return float(theta @ (theta / np.maximum(self.newton.h, 1e-300)))

    def _limited(self, ridges: Array, n_tasks: int = 1) -> Array:
        unit = self.task_curvature
        return np.clip(ridges, WEAKEST * unit, STRONGEST * n_tasks * unit)

    def _within_limits(self, mean: Array, deviations: Array) -> Effects:
        if self.intercept_strength is not None:
            deviations[0] = self.intercept_strength
        absent = 1.0 - self.newton.design.columns[0, 0]  # A column of zeros needs a ridge.
        return Effects(np.r_[absent, self._limited(mean, self.n_tasks)], self._limited(deviations))
