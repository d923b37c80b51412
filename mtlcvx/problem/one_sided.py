"""Tasks whose free intercept can remove their whole loss: one class only, or counts all zero."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.losses.risk import Risk


class OneSidedTasks:
    """In such a task every theta has one sign, so they sum to zero only if all are zero.

    Its rows therefore say nothing about W. The best intercept may be infinite.
    """

    def __init__(self, data: TaskData, risk: Risk) -> None:
        self.data, self.risk = data, risk
        task, weighted = data.task_index, risk.c > 0
        rises, falls = np.zeros((2, data.n_tasks))
        for found, can in zip((rises, falls), risk.signs(), strict=True):
            found[task.compress(weighted & can)] = 1.0
        self.side = rises - falls
        self.position = np.flatnonzero(weighted & (self.side != 0)[task])

    def settled(self, W: Array, intercept: Array) -> Array:
        """The intercepts, with those of these tasks far enough out for a loss of zero."""
        if not len(self.position):
            return intercept
        task, f = self.data.task_index[self.position], self.data.predict(W)
        shortfall = self.risk.shortfalls(f)[self.position]
        needed = np.full(len(intercept), -np.inf)
        np.maximum.at(needed, task, shortfall)
        intercept = intercept.copy()
        intercept[task] = self.side[task] * needed[task]
        return intercept
