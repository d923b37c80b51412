"""SHAMO (Crammer and Mansour, 2012): a few models, each shared by a cluster of tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np

from mtlcvx import formulations
from mtlcvx.arrays import Array, require_counts
from mtlcvx.data import TaskData
from mtlcvx.losses import LossLike
from mtlcvx.papers.alternation import LocalFit, best_of
from mtlcvx.penalties import Ridge
from mtlcvx.problem import Problem
from mtlcvx.solvers.solve import solve


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShamoFit(LocalFit):
    """A `LocalFit` in which task t uses the column ``assignments[t]`` of the D x K ``models``."""

    models: Array
    assignments: Array

    @cached_property
    def W(self) -> Array:
        return self.models[:, self.assignments]


def shamo(
    data: TaskData,
    n_clusters: int,
    C: float = 1.0,
    loss: LossLike = "hinge",
    *,
    seed: int | None = 0,
    restarts: int = 5,
    max_iter: int = 100,
    **options: Unpack[formulations.Options],
) -> ShamoFit:
    """Lower ``C sum(loss) + sum_k ||f_k||^2 / 2``, where each task uses one of the models f_k.

    Like K-means, it assigns each task to its best model, refits each model on its tasks, and
    repeats. Each restart begins with the models of ``n_clusters`` tasks drawn at random. The
    options are those of `formulations.asap`; an intercept belongs to a model, not to a task.
    """
    problem = formulations.asap(data, C, 0.0, loss, **options)  # For its loss and row weights.
    require_counts(n_clusters=n_clusters)
    if len(problem.loss_parts) > 1 or not problem.risk.by_row:
        raise ValueError("shamo merges tasks, so it needs one loss for all of them, row by row.")
    if n_clusters > data.n_tasks:
        raise ValueError(f"n_clusters is {n_clusters}, but there are {data.n_tasks} tasks.")
    alone = solve(problem.with_penalty(Ridge(1.0)))

    def rounds(restart: int, rng: np.random.Generator) -> Iterator[ShamoFit]:
        first = rng.choice(data.n_tasks, n_clusters, replace=False)
        assignments = assign(problem, alone.W[:, first], alone.intercept[first])
        while True:
            models, intercepts, objective = refit(problem, assignments, n_clusters)
            fit = ShamoFit(
                models=models,
                assignments=assignments,
                intercept=intercepts[assignments],
                tasks=data.tasks,
                objective=objective,
            )
            yield fit
            assignments = assign(problem, models, intercepts)
            if np.array_equal(assignments, fit.assignments):
                yield fit  # No gain, which ends the restart without another refit.

    return best_of(rounds, restarts, seed, max_iter, tol=0.0)


def assign(problem: Problem, models: Array, intercepts: Array) -> Array:
    """For each task, the model with the least loss on its rows."""
    data = problem.data
    predictions = (data.X @ models + intercepts)[data.row_index]
    losses = [problem.risk.values(f) for f in predictions.T]
    return np.argmin([np.bincount(data.task_index, each, data.n_tasks) for each in losses], axis=0)


def refit(problem: Problem, assignments: Array, n_clusters: int) -> tuple[Array, Array, float]:
    """The best models and intercepts, and their objective. A model without tasks is zero."""
    merged = problem.data.merged(assignments)
    ((loss, _),) = problem.loss_parts
    fit = solve(problem.rebuilt(data=merged, loss=loss, penalty=Ridge(1.0)))
    models, intercepts = np.zeros((merged.n_features, n_clusters)), np.zeros(n_clusters)
    models[:, merged.tasks], intercepts[merged.tasks] = fit.W, fit.intercept
    return models, intercepts, fit.objective
