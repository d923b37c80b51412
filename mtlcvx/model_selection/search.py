"""Scoring candidate parameters on folds.

A fold is the whole training set with zero weight on its held-out rows. So every fold has the same
tasks and classes, and a graph or a list of links means the same in each.
"""

import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.estimators.targets import means, tasks_with
from mtlcvx.estimators.training import Training, name_of
from mtlcvx.linalg.arrowhead import MOST_FEATURES
from mtlcvx.model_selection.metrics import Metric, Rows
from mtlcvx.model_selection.splitting import NothingToScoreError
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.solvers.solve import solve


def reweighted(training: Training, counts: Array) -> Training:
    """The training set with each of the user's rows repeated so many times, or not at all."""
    # Jobs on threads must not share a TaskData, which carries the solvers' caches.
    weights = training.sample_weight * counts
    return replace(training, data=copy(training.data), sample_weight=weights)


def without_empty_columns(training: Training) -> Training:
    """Every built-in formulation gives them zero weight, and text has many.

    Narrow data keeps them, because its strengths may have an entry per feature.
    """
    X = training.data.X
    wide = sparse.issparse(X) and X.nnz and X.shape[1] > MOST_FEATURES
    if not (wide and name_of(training.formulation)):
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


def folds(
    training: Training, splits: list[tuple[Array, Array]], new_tasks: bool = False
) -> Iterator[tuple[Array, Array]]:
    """For each split, a count for each of the user's rows, and a mask of observations to score.

    ``new_tasks`` says whether the model can predict a task that has no training rows.
    """
    data, rows, n_rows = training.data, training.observed_rows, len(training.sample_weight)
    untrained, any_scored = np.zeros(data.n_tasks, dtype=bool), False
    for train, test in splits:
        counts, held = np.bincount(train, minlength=n_rows), np.isin(rows, test)
        trained = (np.bincount(data.task_index, counts[rows]) > 0)[data.task_index]
        trained |= new_tasks and not data.shared and trained.any()
        untrained[data.task_index[held & ~trained]] = True
        if (held & trained).any():
            any_scored = True
            yield counts, held & trained
    if not any_scored:
        raise NothingToScoreError
    warn_of_untrained(data.tasks[untrained].tolist())


class Trial(NamedTuple):
    """One candidate on one fold: the tally of its held-out rows, and its training loss."""

    tally: Array
    training_loss: float


@dataclass(eq=False)
class Fold:
    """One split of a search, with the ``counts`` and the ``held`` mask from `folds`.

    Attributes
    ----------
    weights : of each observation in the metric
    options : those of `solve`
    problem : the last one solved. The next shares its caches, if only the penalty differs
    """

    training: Training
    counts: Array
    held: Array
    metric: Metric
    weights: Array
    options: dict[str, Any]
    problem: Problem | None = None

    def trial(self, params: Params, start: Solution | None) -> tuple[Trial, Solution]:
        problem, data = self._problem(params), self.training.data
        solution = solve(problem, warm_start=start, **self.options)
        held = self.held & _has_a_say(problem)[data.task_index]
        task, predictions = data.task_index[held], data.predict(solution.W, solution.intercept)
        f = (predictions if problem.offset is None else predictions + problem.offset)[held]
        f = means(problem.loss_parts, f, task) if self.metric.needs == "target" else f
        rows = Rows(task, self.weights[held], data.n_tasks, problem.loss_parts)
        # Some parameters, such as C, scale the weights of the rows.
        training_loss = problem.risk.values(predictions).sum() / problem.weights.sum()
        return Trial(self.metric.tally(problem.targets[held], f, rows), training_loss), solution

    def trials(self, path: list[Params]) -> list[Trial]:
        """Each candidate starts from the answer before. Paths on threads share no caches."""
        fold, trials, solution = replace(self, problem=None), [], None
        for params in path:
            trial, solution = fold.trial(params, solution)
            trials.append(trial)
        return trials

    def _problem(self, params: Params) -> Problem:
        problem, last = reweighted(self.training, self.counts).problem(params), self.problem
        built_in = name_of(self.training.formulation)
        if built_in and last is not None and np.array_equal(problem.weights, last.weights):
            problem = last.with_penalty(problem.penalty)
        self.problem = problem
        return problem


def _has_a_say(problem: Problem) -> Array:
    """False for a task of one class, or of zero counts alone, whose own intercept is arbitrary."""
    if problem.fit_intercept == "shared":
        return np.ones(problem.data.n_tasks, dtype=bool)
    has_rows = np.bincount(problem.data.task_index, problem.weights, problem.data.n_tasks) > 0
    return (np.diff(problem.observations.design.start) > 0) | ~has_rows
