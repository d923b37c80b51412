"""The loss's Hessian in the predictions, and Newton's step in what the penalty leaves alone.

Those are the intercepts and, if they are shrunk, their mean m. The Hessian is diag(h) with m held,
which keeps the tasks apart. Minimising m out takes a matrix of rank one from it.
"""

from functools import cached_property

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem.observations import Observations


class Curvature:
    """``totals`` is the curvature in each intercept, and ``mean_curvature`` that in m."""

    def __init__(self, rows: Observations, h: Array) -> None:
        self.design, self.h, self.shrunk = rows.design, h, bool(rows.shrinkage)
        design = rows.design
        self.totals = np.maximum(design.task_sums(h), 1e-300) if rows.fit_intercept else h[:0]
        if rows.shrinkage:
            self.prior = np.zeros(len(h))  # What a unit of m adds to theta,
            self.prior[rows.shrinkage.prior_rows] = rows.shrinkage.prior.c
            self.shares = design.task_sums(self.prior) / self.totals  # and to the intercepts.
            self.mean_curvature = float(self.shares @ design.task_sums(h - self.prior)) or 1e-300

    def times(self, f: Array) -> Array:
        if self.shrunk:
            return self.h * f - self.prior * (self.prior @ f / self.prior.sum())
        return self.h * f

    def intercept_step(self, theta: Array) -> Array:
        sums = self.design.task_sums(theta)
        if self.shrunk:
            return sums / self.totals + self.shares * (self.shares @ sums / self.mean_curvature)
        return sums / self.totals

    @cached_property
    def means(self) -> Array:
        """Each feature's mean under h in each task: how far its weight moves the intercept back."""
        return self.design.correlate(self.h) / self.totals

    @cached_property
    def coupling(self) -> Array:
        """What a unit of m adds to U, once the intercepts have followed it."""
        return self.design.correlate(self.prior - self.h * self.shares[self.design.task])
