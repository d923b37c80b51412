"""The best intercepts for given weights, and the predictions that given intercepts make."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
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


def all_rows(problem: Problem) -> Observations:
    """The problem's observations, with the one-class tasks that the solvers would leave out."""
    rows = problem.observations
    complete = len(rows.position) == np.count_nonzero(problem.weights)
    return rows if complete else problem.rebuilt(fit_intercept=False).observations


def predictions(rows: Observations, W: Array, intercept: Array) -> Array:
    return rows.design.predict(W) + rows.own_intercepts(W, intercept)[rows.design.task]
