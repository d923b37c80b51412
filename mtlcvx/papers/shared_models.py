"""SHAMO (Crammer and Mansour, 2012): a few models, each shared by a cluster of tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np

from mtlcvx import formulations
from mtlcvx.arrays import Array, require_counts
from mtlcvx.data import TaskData
from mtlcvx.documenting import described_by, options_of
from mtlcvx.losses import LossLike
from mtlcvx.papers.alternation import LocalFit, best_of
from mtlcvx.penalties import Ridge
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import Options, assemble
from mtlcvx.solvers.solve import solve


@described_by(LocalFit)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShamoFit(LocalFit):
    """The result of `shamo`, in which each task uses one of a few models.

    Attributes
    ----------
    models : array of shape (n_features, n_clusters)
        The weights of the models.
    assignments : array of shape (n_tasks,)
        The column of ``models`` that each task uses.

    Examples
    --------
    >>> from mtlcvx import datasets, papers
    >>> fit = papers.shamo(datasets.make_two_groups().train, n_clusters=2, restarts=1)
    >>> fit.models.shape, fit.assignments.shape
    ((4, 2), (8,))
    """

    models: Array
    assignments: Array

    @cached_property
    def W(self) -> Array:
        return self.models[:, self.assignments]


@options_of(assemble, average=False)
def shamo(
    data: TaskData,
    n_clusters: int,
    C: float = 1.0,
    loss: LossLike = "hinge",
    *,
    seed: int | None = 0,
    restarts: int = 5,
    max_iter: int = 100,
    **options: Unpack[Options],
) -> ShamoFit:
    r"""Fit SHAMO (Crammer and Mansour, 2012), in which each task uses one of a few models f.

    .. math:: \min\ C \sum_i \ell_i + \frac12 \sum_k \|f_k\|^2

    The problem is not convex. Like k-means, the method assigns each task to its best model, refits
    each model on its tasks, and repeats. Each restart begins with the models of tasks drawn at
    random. An intercept belongs to a model, not to a task.

    Parameters
    ----------
    n_clusters : int
        The number of models.
    C : float
        The weight of the loss. A larger C means less regularisation.
    loss : str or Loss
        The loss of each row, which must be the same for all the tasks.
    seed : int or None
        The random seed. None gives different results each time.
    restarts : int
        The number of starts. The best result is kept.
    max_iter : int
        The most rounds in each restart.
    fit_intercept : bool or "shrunk"
        True fits an unpenalised intercept per model, and "shrunk" draws these towards their mean.

    Returns
    -------
    ShamoFit
        A local minimum.

    Examples
    --------
    >>> from mtlcvx import datasets, papers
    >>> print(papers.shamo(datasets.make_two_groups().train, n_clusters=2, restarts=2).assignments)
    [0 0 0 0 1 1 1 1]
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
