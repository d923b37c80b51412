"""The loss's Hessian in the predictions, and Newton's step in what the penalty leaves alone.

Those are the intercepts and, if they are shrunk, their mean m. The Hessian is diag(h) with m held,
which keeps the tasks apart. Minimising m out takes a matrix of rank one from it.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.dual_form import task_curvatures
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning


class Curvature:
    """Where the loss is nearly flat, h has a floor, which falls with the violation and theta."""

    def __init__(self, rows: Observations, theta: Array, violation: float) -> None:
        self.rows, design, c = rows, rows.design, np.array(rows.c)
        self.h = h = c if rows.least_squares else np.empty(len(c))
        if not rows.least_squares:
            task_curvatures(rows.dual_table, 0, c, theta, 0.0, h)
            unfitted = min(np.abs(theta).sum() / np.abs(rows.origin.theta).sum(), 1)
            least, far = max(unfitted * rows.origin.curvature, 1e-100) * c, min(violation, 1)
            h += (h == 0) * (tuning.FLAT_CURVATURE * max(far, 1e-100)) * least
            # This floor fades sooner, since it can push the model's theta out of its box.
            np.maximum(h, tuning.FAINT_CURVATURE * far**4 * least, out=h)
        if rows.shrinkage:
            h[rows.shrinkage.prior_rows] = rows.shrinkage.prior.c
        self.totals = np.maximum(design.task_sums(h), 1e-300) if rows.fit_intercept else c[:0]
        if rows.shrinkage:
            self.pull = np.zeros(len(h))  # What a unit of m adds to theta,
            self.pull[rows.shrinkage.prior_rows] = rows.shrinkage.prior.c
            self.shares = design.task_sums(self.pull) / self.totals  # and to the intercepts.
            self.mean_curvature = float(self.shares @ design.task_sums(h - self.pull)) or 1e-300

    def times(self, f: Array) -> Array:
        if self.rows.shrinkage:
            return self.h * f - self.pull * (self.pull @ f / self.pull.sum())
        return self.h * f

    def intercept_step(self, theta: Array) -> Array:
        sums = self.rows.design.task_sums(theta)
        if self.rows.shrinkage:
            return sums / self.totals + self.shares * (self.shares @ sums / self.mean_curvature)
        return sums / self.totals

    @cached_property
    def coupling(self) -> Array:
        """What a unit of m adds to U, once the intercepts have followed it."""
        design = self.rows.design
        return design.correlate(self.pull - self.h * self.shares[design.task]).T.copy()

    def with_best_mean(
        self, minimiser: Callable[[Array], Array], U: Array, W: Array, allowed: Array
    ) -> Array:
        """The model's minimum over W and m, by the secant method on its slope in m.

        ``minimiser`` maps U to the minimum with m held. U may be left off by ``allowed``.
        """
        m, found = 0.0, minimiser(U)
        if not self.rows.shrinkage:
            return found
        reach = (np.abs(self.coupling) / allowed).max()
        curvature, slope = self.mean_curvature, -float(np.vdot(self.coupling, found - W))
        for _ in range(tuning.MEAN_ROUNDS):
            step = -slope / curvature
            if not abs(step) * reach > 1:
                break
            m, found = m + step, minimiser(U + (m + step) * self.coupling)
            previous, slope = slope, m * self.mean_curvature - np.vdot(self.coupling, found - W)
            curvature = max((slope - previous) / step, curvature / tuning.MEAN_SOFTENING)
        return found
