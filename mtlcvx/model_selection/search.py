"""Scoring candidate parameters on folds.

A fold is the whole training set with zero weight on its held-out rows. So every fold has the same
tasks and classes, and a graph or a list of links means the same in each.
"""

import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.estimators.targets import means, tasks_with
from mtlcvx.estimators.training import Training, name_of
from mtlcvx.model_selection.metrics import Metric, Rows
from mtlcvx.model_selection.paths import solve_in_turn
from mtlcvx.problem import Problem


def reweighted(training: Training, counts: Array) -> Training:
    """The training set with each of the user's rows repeated so many times, or not at all."""
    # Jobs on threads must not share a TaskData, which carries the solvers' caches.
    weights = training.sample_weight * counts
    return replace(training, data=copy(training.data), sample_weight=weights)


def without_empty_columns(training: Training) -> Training:
    """Every built-in formulation gives them zero weight, and text has many."""
    X = training.data.X
    if not (sparse.issparse(X) and X.nnz and name_of(training.formulation)):
        return training
    data = copy(training.data)
    data.X = X[:, np.unique(X.indices)]
    return replace(training, data=data)


def centred(training: Training, regression: bool) -> Training:
    """Free intercepts absorb the origins of X and y, which would still sway a loose solve."""
    if not (training.options["fit_intercept"] and name_of(training.formulation)):
        return training
    data, weights = copy(training.data), training.sample_weight
    if not sparse.issparse(data.X):
        data.X = data.X - np.average(data.X, axis=0, weights=weights[training.rows])
    if regression and tasks_with(training.loss.parts(data.tasks), "of_residual").all():
        data.y = data.y - np.average(data.y, weights=weights[training.observed_rows])
    return replace(training, data=data)


def warn_of_untrained(tasks: Sequence[Any]) -> None:
    if len(tasks):
        others = f" and {len(tasks) - 1} more have" if len(tasks) > 1 else " has"
        warnings.warn(
            f"The task {tasks[0]!r}{others} held-out rows but no training rows in some split. "
            "Those rows are not scored.",
            stacklevel=4,
        )


def folds(training: Training, splits: list[tuple[Array, Array]]) -> Iterator[tuple[Array, Array]]:
    """For each split, a count for each of the user's rows, and a mask of observations to score."""
    data, rows, n_rows = training.data, training.observed_rows, len(training.sample_weight)
    untrained, any_scored = np.zeros(data.n_tasks, dtype=bool), False
    for train, test in splits:
        counts, held = np.bincount(train, minlength=n_rows), np.isin(rows, test)
        trained = (np.bincount(data.task_index, counts[rows]) > 0)[data.task_index]
        untrained[data.task_index[held & ~trained]] = True
        if (held & trained).any():
            any_scored = True
            yield counts, held & trained
    if not any_scored:
        raise NothingToScoreError
    warn_of_untrained(data.tasks[untrained].tolist())


class NothingToScoreError(ValueError):
    def __init__(self, *_: Any) -> None:
        super().__init__(
            "No held-out row belongs to a task with training rows. cv must divide the rows "
            "within each task, not the tasks themselves."
        )


def tally_path(
    training: Training,
    counts: Array,
    held: Array,
    weights: Array,
    path: list[Params],
    metric: Metric,
    options: dict[str, Any],
) -> Array:
    """The metric's tally of the held-out observations, at each point of a path."""
    fold, data = reweighted(training, counts), training.data
    first = fold.problem(path[0])
    held = held & _has_a_say(first)[data.task_index]
    y, task = first.targets[held], data.task_index[held]
    rows, tallies = Rows(task, weights[held], data.n_tasks, first.loss_parts), []
    for s in solve_in_turn(_along(fold, first, path[1:]), **options):
        f = first.predictions(s.W, s.intercept)[held]
        f = means(first.loss_parts, f, task) if metric.needs == "target" else f
        tallies.append(metric.tally(y, f, rows))
    return np.array(tallies)


def _along(fold: Training, first: Problem, rest: list[Params]) -> Iterator[Problem]:
    """The problems of a path. Those that differ only in their penalty share the solvers' caches."""
    yield first
    for problem in map(fold.problem, rest):
        alike = name_of(fold.formulation) and np.array_equal(problem.weights, first.weights)
        yield first.with_penalty(problem.penalty) if alike else problem


def _has_a_say(problem: Problem) -> Array:
    """False for a task of one class, or of zero counts alone, whose own intercept is arbitrary."""
    if problem.fit_intercept == "shared":
        return np.ones(problem.data.n_tasks, dtype=bool)
    return np.diff(problem.observations.design.start) > 0
