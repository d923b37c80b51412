"""The best intercepts for given weights."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem import Problem
from mtlcvx.problem.without_rows import TasksWithoutRows


def best_intercepts(problem: Problem, W: Array) -> Array:
    """The b that minimises the loss at W: one for each task, equal if they are shared."""
    if not problem.fit_intercept:
        return np.zeros(problem.data.n_tasks)
    solved = problem.as_one_task() if problem.fit_intercept == "shared" else problem
    rows, own = solved.observations, W[:, : solved.data.n_tasks]
    design = rows.design
    b = rows.risk.best_shifts(design.predict(own), design.task, design.n_tasks)[0]
    b = TasksWithoutRows(solved).intercepts(own, rows.given_intercepts(own, b))
    return np.resize(b, problem.data.n_tasks)
