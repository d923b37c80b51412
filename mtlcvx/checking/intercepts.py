"""The best intercepts for given weights."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem import Problem


def best_intercepts(problem: Problem, f: Array) -> Array:
    """The b that minimises the loss at the predictions ``f + b``, by bisection on its slope."""
    data, loss, y = problem.data, problem.loss, problem.targets
    if not problem.fit_intercept:
        return np.zeros(data.n_tasks)
    group_of_task = np.arange(data.n_tasks) * (problem.fit_intercept != "shared")
    group = group_of_task[data.task_index]
    reach = np.zeros(group.max() + 1)
    np.maximum.at(reach, group, np.abs(y - f))
    if loss.classification:  # Room for one class alone, or for very unequal weights.
        reach += 2 * loss.safe_margin
    b = np.zeros(len(reach))
    for _ in range(54):
        reach /= 2
        slope = np.bincount(group, problem.weights * loss.derivative(y, f + b[group]))
        b -= reach * np.sign(slope)
    return b[group_of_task]
