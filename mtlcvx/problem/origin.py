"""The problem at W = 0, which gives every solver its units and the tolerance its meaning."""

from functools import cached_property

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.design import Design
from mtlcvx.losses.risk import Risk

EQUAL = 8 * np.finfo(float).eps  # Targets that differ by less, relatively, are the same number.
CHANCE = 0.01  # Of taking luck for smaller units, in a fit of up to 100 tasks; then 1 / T.
COINCIDENCE_FLOOR = 1e-7  # Times the number of tasks, and the median baseline.


class Origin:
    """W = 0 with its best ``intercept``, and the ``theta`` that is optimal for them.

    ``margins`` marks the tasks that classify, whose predictions have a natural unit of 1.
    """

    def __init__(
        self, design: Design, risk: Risk, fit_intercept: bool, margins: Array, given_y: Array
    ) -> None:
        self._design, self._risk, self.margins, self._given_y = design, risk, margins, given_y
        self._constants, balanced = risk.rough_shifts(design.task, design.n_tasks)
        self.intercept, self.theta = self._constants, balanced
        if not fit_intercept:
            self.intercept = np.zeros(design.n_tasks)
            self.theta = risk.theta_at(np.zeros(design.n_rows))
        self.least = design.task_sums(risk.least)  # Losses here are measured from their minima.
        self.task_losses = self._losses(self.intercept)
        self.loss = float(self.task_losses.sum())

    def _losses(self, intercept: Array) -> Array:
        risk, design = self._risk, self._design
        return design.task_sums(risk.values(intercept[design.task])) - self.least

    @cached_property
    def baselines(self) -> Array:
        """Each task's loss under its best constant: all that its weights have to explain.

        Where that is zero, it is the task's loss here instead, which an intercept makes zero too.
        """
        design, risk, y = self._design, self._risk, self._given_y
        losses = self.task_losses
        best = losses if self.intercept is self._constants else self._losses(self._constants)
        first = y[np.minimum(design.start[:-1], len(y) - 1)][design.task] if len(y) else y
        varies = design.task_sums(1.0 * (np.abs(y - first) > EQUAL * np.abs(first))) > 0
        if risk.rows.offset is not None:  # An offset may explain y to the last digit.
            varies &= best > EQUAL**2 * design.task_sums(risk.c * y)
        baselines = np.where(varies, best, 0.0 if self.intercept is self._constants else losses)
        return _without_coincidences(baselines, np.diff(design.start))

    def task_scales(self, row_losses: Array) -> Array:
        """Each task's baseline, or its loss if larger. Infinite if there is nothing to resolve."""
        losses = self._design.task_sums(row_losses) - self.least
        return np.where(self.baselines > 0, np.maximum(self.baselines, losses), np.inf)

    @cached_property
    def curvatures(self) -> Array:
        """For each task, the loss's typical second derivative: 1 for the squared loss."""
        slopes = self._design.task_sums(self.theta**2 / self._risk.c)
        known = (slopes > 0) & (self.task_losses > 0) & ~self.margins
        curvatures = np.ones(len(slopes))
        if known.any():
            curvatures[~self.margins] = slopes[known].sum() / (2 * self.task_losses[known].sum())
            curvatures[known] = slopes[known] / (2 * self.task_losses[known])
        return curvatures

    @cached_property
    def curvature(self) -> float:
        """The geometric mean of `curvatures`."""
        return float(np.exp(np.log(self.curvatures).mean()))

    @cached_property
    def loss_scale(self) -> float:
        """About the loss that a method starts from. A prior's weight says nothing of that."""
        c = np.zeros(self._design.n_rows)
        for risk, own in self._risk.parts():
            c[own] = risk.c
        totals = self._design.task_sums(c)
        return float(np.where(self.margins, totals, self.task_losses).sum()) or 1.0

    @cached_property
    def prediction_squares(self) -> float:
        """About the sum of c_i f_i^2 that a good fit's predictions would have."""
        totals = self._design.task_sums(self._risk.c)
        squares = np.where(self.margins, totals, 2 * self.task_losses / self.curvatures)
        return float(squares.sum()) or 1.0


def _without_coincidences(baselines: Array, n_rows: Array) -> Array:
    """Among thousands of tasks of two or three rows, some have nearly equal targets by luck.

    Such a task is not in smaller units, and asking for a gap below its baseline would ask for more
    digits than a double has. A baseline that luck explains is therefore raised to a floor.
    """
    positive = baselines[baselines > 0]
    floor = min(COINCIDENCE_FLOOR * len(positive), 1.0)
    if not len(positive) or positive.min() >= floor * positive.max():
        return baselines
    # The more tasks, the likelier such a mistake is to end in a warning, and a search repeats it.
    chance = min(CHANCE, 1 / len(positive)) / len(positive)
    # A variance from n rows falls below x times its mean with a chance of about x^((n - 1) / 2).
    median, luckiest = np.median(positive), chance ** (2 / np.maximum(n_rows - 1, 1))
    return np.where(
        baselines >= luckiest * median, np.maximum(baselines, floor * median), baselines
    )
