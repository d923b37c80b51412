"""The rows' Newton equations, with theta and the intercepts eliminated.

    change in theta = h * (target - change in f),   theta + change sums to zero by task.

That leaves one D x D matrix for each task: ``X_t'(theta + change) = gradient_t - A_t dw_t``.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.design import Design


class TaskRows:
    """Weights are held transposed here, with one row per task."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self.design, self.fit_intercept, self.h = design, fit_intercept, np.array(np.nan)
        self.sizes, self.intercept_change = np.diff(design.start), np.zeros(design.n_tasks)

    def weigh(self, h: Array) -> None:
        if (h == self.h).all() and self.h.ndim:  # As it always is with the squared loss.
            return
        design, self.h = self.design, h
        self.A = np.zeros(0)  # The last blocks may be large, so they go first.
        self.A = design.grams(h)
        if self.fit_intercept:
            self.totals = np.maximum(design.task_sums(h), 1e-300)
            sums = design.correlate(h).T
            self.means = sums / self.totals[:, None]
            self.A -= sums[:, :, None] * self.means[:, None, :]

    def load(self, theta: Array, target: Array) -> None:
        self.target, aimed = target, theta + self.h * target
        self.gradient = self.design.correlate(aimed).T
        if self.fit_intercept:
            self.imbalance = self.design.task_sums(aimed)
            self.gradient = self.gradient - self.means * self.imbalance[:, None]

    def descent(self, W_change: Array) -> Array:
        """X'(theta + change), were the weights to change by this much."""
        return self.gradient - (self.A @ W_change[:, :, None])[:, :, 0]

    def changes(self, W_change: Array) -> tuple[Array, Array, Array]:
        """Those in theta, the intercepts and f."""
        f_change = self.design.predict(W_change.T)
        if self.fit_intercept:
            self.intercept_change = self.imbalance / self.totals - np.vecdot(self.means, W_change)
            f_change += self.intercept_change.repeat(self.sizes)
        return self.h * (self.target - f_change), self.intercept_change, f_change
