"""The mean m towards which shrunk intercepts are drawn, for methods that take one task at a time.

With m held, each task's prior is one more row with the squared loss, so the tasks stay apart. The
objective's slope in m is the sum of those rows' theta, and each iteration ends with a step

    m <- m - sum(theta_0) / curvature.
"""

from copy import copy

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning


class MeanLevel:
    """``rows`` has its own table, whose prior rows aim at ``m``. Without shrinkage, m is empty."""

    def __init__(self, rows: Observations, W: Array | None, intercept: Array | None) -> None:
        self.rows, self.m, self.unit = rows, np.zeros(0), 1.0
        if (risk := rows.shrinkage) is None:
            return
        self.rows, self._prior, self._y = copy(rows), risk.prior_rows, risk.prior.rows.y
        self.rows.table = rows.dual_table._replace(target=rows.dual_table.target.copy())
        self.unit = np.sqrt(risk.mean_curvature(tuning.MEAN_CAUTION))
        m = risk.rough_mean
        if W is not None and intercept is not None:
            levels = rows.design.X[[-1]] @ W + intercept
            m = np.mean(levels[0, rows.design.occupied] - self._y)
        self.move_to(np.array([m]))

    def move_to(self, m: Array) -> None:
        self.m = m
        if len(m):
            self.rows.dual_table.target[self._prior] = self._y + m

    def stepped(self, theta: Array) -> Array:
        return self.m - theta[self._prior].sum() / self.unit**2 if len(self.m) else self.m
