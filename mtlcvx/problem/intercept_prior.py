"""A Gaussian prior on each task's level l_t = b_t + x . w_t, its prediction at a mean x of X.

    shrunk      strength/2 sum_t (l_t - mean l)^2    x is the mean of all the rows
    otherwise   strength/2 sum_t l_t^2               x is the mean of task t's own rows

Only tasks that have rows take part. Moving a column of X changes no level.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.linalg.design import Design
from mtlcvx.losses import Squared
from mtlcvx.losses.prior import RiskWithPrior, Spread
from mtlcvx.losses.risk import Risk, Rows


class InterceptPrior(NamedTuple):
    strength: float
    shrunk: bool
    mean_weights: Array  # Of each observation in the mean of X, in the order given.

    def design(self, design: Design, position: Array) -> Design:
        """The design with x as one more row at the end of each task."""
        X, tasks, weights = design.X, design.occupied, self.mean_weights[position]
        mean_of = np.searchsorted(tasks, design.task) * (not self.shrunk)
        shares = weights / np.bincount(mean_of, weights)[mean_of]
        means = sparse.csr_array((shares, (mean_of, design.row)), (mean_of[-1] + 1, X.shape[0])) @ X
        X = sparse.vstack([X, means], format="csr") if design.is_sparse else np.vstack([X, means])
        ends = design.start[tasks + 1]
        row = np.insert(design.row, ends, design.X.shape[0] + mean_of[ends - 1])
        return Design(X, row, np.insert(design.task, ends, tasks), design.n_tasks)

    def risk(self, data: Risk, tasks: Array, target_levels: Array) -> RiskWithPrior:
        """The risk for `design`, where ``target_levels`` have been taken from the targets."""
        levels = target_levels[tasks]
        rows = Rows(self.shrunk * levels.mean() - levels, np.full(len(tasks), self.strength), tasks)
        return RiskWithPrior(data, Spread(rows) if self.shrunk else Squared().risk(rows))
