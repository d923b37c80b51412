"""Should a learned relation between two tasks be believed?"""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.estimators.base import Estimator
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.jobs import run_jobs
from mtlcvx.model_selection.scoring import task_index
from mtlcvx.model_selection.search import reweighted, without_empty_columns
from mtlcvx.model_selection.splitting import make_splits, row_strata
from mtlcvx.model_selection.tuned import Tuned
from mtlcvx.solvers.solve import solve
from mtlcvx.task_matrices import correlations


@dataclass(frozen=True, eq=False)
class Stability:
    """Task pairs under resampling. The data frames have a row and a column a task.

    Attributes
    ----------
    correlations : those learned from all the rows
    agreement : the share of resamples in which a pair's correlation has that same sign and
        reaches the threshold
    shuffled_level : the agreement that 95% of the pairs stay within when the targets are
        shuffled, so that no relation is real
    """

    correlations: pd.DataFrame
    agreement: pd.DataFrame
    shuffled_level: float

    @property
    def stable(self) -> pd.DataFrame:
        """Whether each pair's agreement is above the shuffled level, and above a half."""
        return self.agreement > max(self.shuffled_level, 0.5)


def task_stability(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = 30,
    n_shuffles: int = 5,
    threshold: float = 0.5,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Stability:
    """Refit on bootstrap samples of each task's rows, with the real targets and shuffled ones.

    It takes ``(1 + n_resamples) * (1 + n_shuffles)`` fits. A cross-validated estimator is tuned
    once, on the real targets.

    Parameters
    ----------
    estimator : an mtlcvx estimator, or a pipeline that ends in one. It is left as it is
    threshold : the least size of a correlation that counts as a relation
    n_jobs, progress : as in `MultiTaskClassifierCV`
    """
    for name, count in {"n_resamples": n_resamples, "n_shuffles": n_shuffles}.items():
        if not (isinstance(count, Integral) and count >= 1):
            raise ValueError(f"{name} must be a whole number >= 1, got {count!r}.")
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, got {threshold!r}.")
    model = clone(estimator)
    while isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].fit_transform(X, y) if len(model) > 1 else X
    if not isinstance(model, Estimator):
        raise TypeError(f"task_stability takes an mtlcvx estimator, got {type(model).__name__}.")
    training = without_empty_columns(model._training(X, y, sample_weight))
    data = training.data
    if data.n_tasks < 2:
        raise ValueError("task_stability needs at least two tasks.")
    if isinstance(model, Tuned):
        params = model._search(training, make_splits(model.cv, X, y, model.task_column))
    else:
        params = model._model()[1]

    options = {"tol": model.tol, "solver": model.solver, "max_iter": model.max_iter}
    seeds = check_random_state(random_state).randint(2**31, size=(1 + n_shuffles, 1 + n_resamples))
    jobs = [
        (training, params, options, threshold, row[0] if k else None, seed)
        for k, row in enumerate(seeds)
        for seed in (None, *row[1:])
    ]
    results = run_jobs(_relations, jobs, n_jobs, progress, "resampling")
    real, *shuffled = (
        np.mean([sides == np.sign(results[k]) for sides in results[k + 1 : k + 1 + n_resamples]], 0)
        * (np.abs(results[k]) > 1e-6)
        for k in range(0, len(results), 1 + n_resamples)
    )
    pairs = np.triu_indices(data.n_tasks, 1)
    level = np.quantile([each[pairs] for each in shuffled], 0.95, method="higher")
    index = task_index(data.tasks)
    frames = (pd.DataFrame(matrix, index, index) for matrix in (results[0], real))
    return Stability(next(frames), next(frames), float(level))


def _relations(
    training: Training,
    params: Params,
    options: dict[str, Any],
    threshold: float,
    shuffle: int | None,
    resample: int | None,
) -> Array:
    """The correlations or, for a resample, their signs where they reach the threshold."""
    counts = np.ones(len(training.sample_weight))
    training = reweighted(training, counts)
    data = training.data
    if shuffle is not None:
        order = _within(data.task_index, np.random.default_rng(shuffle), repeats=False)
        data.y = data.y[order]
        if training.offset is not None:  # A count keeps its exposure.
            training = replace(training, offset=training.offset[order])
    if resample is not None:
        # Drawing within each class keeps both in every task. Shared rows are drawn whole.
        drawn = _within(row_strata(data), np.random.default_rng(resample), repeats=True)
        training = reweighted(training, np.bincount(training.rows[drawn], minlength=len(counts)))
    solution = solve(training.problem(params), **options)
    matrix = solution.task_matrix
    related = correlations(solution.W.T @ solution.W if matrix is None else matrix)
    if resample is None:
        return related
    return (related >= threshold).astype(np.int8) - (related <= -threshold)


def _within(group: Array, rng: np.random.Generator, repeats: bool) -> Array:
    """For each position, a random position of the same group."""
    order = np.argsort(group, kind="stable")
    drawn = np.empty(len(group), dtype=int)
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        drawn[members] = rng.choice(members, len(members), replace=repeats)
    return drawn
