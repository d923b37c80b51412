"""Tasks without rows. Any intercept is optimal for them, so they are given a sensible one.

Intercepts are compared as levels: a task's level is its prediction at the mean of the rows of X,
which no shift of a column can change. A one-sided task's level is arbitrary, and is no guide.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.data.task_order import as_objects, find
from mtlcvx.linalg.graph import Graph
from mtlcvx.linalg.multigrid import harmonic
from mtlcvx.problem.problem import Problem
from mtlcvx.wording import listed


class TasksWithoutRows:
    """``unreached`` marks those that no path in the penalty's graph joins to a task with rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem, data = problem, problem.data
        self.has_rows = np.diff(problem.observations.design.start) > 0
        if not self.has_rows.all():  # A one-sided task has rows, but no observations.
            self.has_rows = np.bincount(data.task_index, problem.weights, data.n_tasks) > 0
        self.graph, self.unreached = None, np.zeros(data.n_tasks, dtype=bool)
        if not self.has_rows.all():
            each = (term.neighbours(data.n_tasks) for term in problem.penalty.simple_terms())
            if edges := [weights for weights in each if weights is not None]:
                self.graph = Graph(sum(edges))
                self.unreached = ~self._joined_to(self.has_rows)

    def _joined_to(self, tasks: Array) -> Array:
        if self.graph is None:
            return np.full(len(tasks), tasks.any())
        return (np.bincount(self.graph.component, tasks) > 0)[self.graph.component]

    def intercepts(self, W: Array, intercept: Array) -> Array:
        """In a graph, each such task's level is its neighbours' mean; otherwise, all tasks'."""
        problem, data = self.problem, self.problem.data
        if self.has_rows.all() or not problem.fit_intercept:
            return intercept
        known = np.diff(problem.observations.design.start) > 0
        known |= self.has_rows & ~self._joined_to(known)  # One-sided tasks, for want of others.
        counted = problem.mean_weights * (problem.weights > 0)
        shares = np.bincount(data.row_index, counted, data.X.shape[0])
        effects = (shares / shares.sum()) @ data.X @ W
        levels = intercept + effects
        levels[~known] = levels[known].mean()
        for _, tasks in problem.loss_parts if len(problem.loss_parts) > 1 else ():
            if (tasks & known).any():  # Levels under different losses have different units.
                levels[tasks & ~known] = levels[tasks & known].mean()
        if self.graph is not None:
            levels = harmonic(self.graph, levels, known | self.unreached)
        return np.where(self.has_rows, intercept, levels - effects)


def require_reached(tasks: Array, unreached: Array) -> None:
    """Refuse to predict for any of these task labels that is among the unreached ones."""
    if len(unreached) and (asked := find(unreached, tasks) >= 0).any():
        raise ValueError(
            f"There is no prediction for the task {as_objects(unreached[asked])[0]!r}: neither it "
            "nor any task that the graph connects it to had training rows. The tasks in such "
            f"components are {listed(list(as_objects(unreached)))}. Give them rows or an edge."
        )
