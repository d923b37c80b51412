"""Should a learned relation between two tasks be believed?"""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.errors import TableWarning
from mtlcvx.estimators.base import Estimator
from mtlcvx.estimators.intercepts import as_fitted
from mtlcvx.estimators.training import Training
from mtlcvx.model_selection.jobs import run_jobs
from mtlcvx.model_selection.scoring import task_index
from mtlcvx.model_selection.search import reweighted, without_empty_columns
from mtlcvx.model_selection.splitting import row_strata
from mtlcvx.problem import Problem
from mtlcvx.solvers.solve import solve
from mtlcvx.task_matrices import cluster_tasks, correlations

# A few shuffles miss the best that chance can do. On noise, clusters led them by less than this.
CLEAR_LEAD = 0.15


@dataclass(frozen=True, eq=False)
class Stability:
    """Which relations between tasks survive resampling. `mtlcvx.task_stability` returns it.

    Attributes
    ----------
    correlations : pandas.DataFrame
        The correlations learned from all the rows, with one row and one column per task.
    agreement : pandas.DataFrame
        For each pair, the fraction of resamples in which its correlation has that same sign and
        reaches the threshold.
    shuffled_level : float
        The agreement that 95% of the pairs stay within when the targets are shuffled, so that no
        relation is real.
    clusters : pandas.Series
        A cluster number for each task. A task keeps its learned cluster only if it has a stable
        relation with most of the others in it, and the cluster is clearly stronger than any that
        shuffled targets gave. Every other task has a number of its own.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, as_table, datasets, task_stability
    >>> tasks = datasets.make_clustered(n_tasks=4, n_clusters=2, regression=True)
    >>> model, (X, y) = MTRLRegressor(task_column=-1), as_table(tasks.train)
    >>> stability = task_stability(model, X, y, n_resamples=5, n_shuffles=2)
    >>> stability.agreement.loc[0].tolist()
    [1.0, 1.0, 0.0, 0.0]
    """

    correlations: pd.DataFrame
    agreement: pd.DataFrame
    shuffled_level: float
    clusters: pd.Series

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
    """Test whether the learned relations between tasks should be believed.

    Large correlations appear even between tasks of pure noise. So this refits on bootstrap samples
    of each task's rows, and does it all again with the targets shuffled within each task. That
    takes ``(1 + n_resamples) * (1 + n_shuffles)`` fits. A cross-validated estimator is tuned once,
    on the real targets.

    Parameters
    ----------
    estimator : estimator
        An mtlcvx estimator, or a pipeline that ends in one. It is not changed.
    X, y : array or data frame
        The rows and their targets, laid out as in ``fit``.
    n_resamples : int
        The number of bootstrap samples.
    n_shuffles : int
        The number of times to shuffle the targets.
    threshold : float
        The smallest size of a correlation that counts as a relation.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row.
    random_state : int, RandomState or None
        The seed of the samples and the shuffles.
    n_jobs : int, optional
        The number of parallel jobs, as in joblib, whose active backend is used.
    progress : bool or None
        Whether to show a progress bar. None shows it only on a terminal.

    Returns
    -------
    mtlcvx.model_selection.Stability
        How often each relation appeared, and the clusters that passed the test.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, as_table, datasets, task_stability
    >>> tasks = datasets.make_clustered(n_tasks=4, n_clusters=2, regression=True)
    >>> model, (X, y) = MTRLRegressor(task_column=-1), as_table(tasks.train)
    >>> stability = task_stability(model, X, y, n_resamples=5, n_shuffles=2)
    >>> stability.clusters.tolist()
    [0, 0, 1, 1]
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
    model.fit(X, y, sample_weight)
    seeds = check_random_state(random_state).randint(2**31, size=(1 + n_shuffles, 1 + n_resamples))
    return stability_of(
        model, clone(model), X, y, sample_weight, seeds, threshold, n_jobs, progress
    )


def stability_of(
    model: Any,
    fresh: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    seeds: Array,
    threshold: float,
    n_jobs: int | None,
    progress: bool | None,
) -> Stability:
    """`task_stability` of an estimator that is fitted to these rows already.

    ``fresh`` is an unfitted copy, which reads the rows again. ``seeds`` has a row for the real
    targets and one per shuffle: the shuffle's own seed, and then one per resample.
    """
    if len(model.tasks_) < 2:
        raise ValueError("task_stability needs at least two tasks.")
    with warnings.catch_warnings(action="ignore", category=TableWarning):  # The fit gave them.
        training = without_empty_columns(fresh._training(X, y, sample_weight))
    if hasattr(model, "estimators_"):
        each = zip(fresh._against_the_rest(training), model.estimators_, strict=True)
        fits = [(as_fitted(own, fitted), fitted.params_) for (_, own), fitted in each]
    else:
        fits = [(as_fitted(training, model), model.params_)]
    # A correlation that is compared with a threshold needs few digits.
    options = {"tol": max(model.tol, 1e-4), "solver": model.solver, "max_iter": model.max_iter}
    samples = [
        [Sample.of(own, params, row[0] if k else None) for own, params in fits]
        for k, row in enumerate(seeds)
    ]
    jobs = [
        (each, options, threshold, seed)
        for each, row in zip(samples, seeds, strict=True)
        for seed in (None, *row[1:])
    ]
    results, size = run_jobs(_relations, jobs, n_jobs, progress, "resampling"), seeds.shape[1]
    learned = results[::size]
    agreements = [
        np.mean([signs == np.sign(whole) for signs in results[k * size + 1 : (k + 1) * size]], 0)
        * (np.abs(whole) > 1e-6)
        for k, whole in enumerate(learned)
    ]
    pairs = np.triu_indices(len(model.tasks_), 1)
    level = float(np.quantile([each[pairs] for each in agreements[1:]], 0.95, method="higher"))
    (clusters, strength), *shuffled = (
        _stable_clusters(matrix, agreement - max(level, 0.5))
        for matrix, agreement in zip(learned, agreements, strict=True)
    )
    # Some pairs always pass by chance, so a cluster must also beat the best that chance made.
    kept = strength > max(by_chance.max() for _, by_chance in shuffled) + CLEAR_LEAD
    index = task_index(training.data.tasks)
    numbers = pd.factorize(np.where(kept, clusters, -1 - np.arange(len(index))))[0]
    frames = (pd.DataFrame(matrix, index, index) for matrix in (learned[0], agreements[0]))
    return Stability(next(frames), next(frames), level, pd.Series(numbers, index, name="cluster"))


def _stable_clusters(related: Array, margin: Array) -> tuple[Array, Array]:
    """Each task's learned cluster, and that cluster's strength, or 0 if the task is not firmly in.

    The strength is the summed ``margin`` by which the pairs of firm members are stable.
    """
    clusters = cluster_tasks(related)
    together = np.equal.outer(clusters, clusters) & ~np.eye(len(clusters), dtype=bool)
    margin = np.where(together & (related > 0), margin.clip(min=0), 0)
    firm = (margin > 0).sum(axis=1) > together.sum(axis=1) / 2
    return clusters, firm * np.bincount(clusters, firm * (margin @ firm) / 2)[clusters]


class Sample(NamedTuple):
    """A model's rows, with real or shuffled targets, and the ``strata`` to resample them within."""

    training: Training
    params: Params
    strata: list[Array]

    @classmethod
    def of(cls, training: Training, params: Params, shuffle: int | None) -> "Sample":
        training = replace(training, data=(data := copy(training.data)))
        if shuffle is not None:
            order = _within(_members(data.task_index), shuffle, repeats=False)
            data.y = data.y[order]
            if training.offset is not None:  # A count keeps its exposure.
                training = replace(training, offset=training.offset[order])
        # Drawing within each class keeps both in every task. Shared rows are drawn whole.
        return cls(training, params, _members(row_strata(data)))

    def problem(self, resample: int | None) -> Problem:
        training = self.training
        counts: Array = np.ones(len(training.sample_weight))
        if resample is not None:
            drawn = training.rows[_within(self.strata, resample, repeats=True)]
            counts = np.bincount(drawn, minlength=len(counts))
        return reweighted(training, counts).problem(self.params)


def _relations(
    samples: list[Sample], options: dict[str, Any], threshold: float, resample: int | None
) -> Array:
    """The correlations or, for a resample, their signs where they reach the threshold.

    With more than two classes there is a fit for each, and their task matrices are added.
    """
    matrices = []
    for sample in samples:
        solution = solve(sample.problem(resample), **options)
        matrix = solution.task_matrix
        matrices.append(solution.W.T @ solution.W if matrix is None else matrix)
    related = correlations(sum(matrices))
    if resample is None:
        return related
    return (related >= threshold).astype(np.int8) - (related <= -threshold)


def _members(group: Array) -> list[Array]:
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _within(groups: list[Array], seed: int, repeats: bool) -> Array:
    """For each position, a random position of the same group."""
    rng, drawn = np.random.default_rng(seed), np.empty(sum(map(len, groups)), dtype=int)
    for members in groups:
        drawn[members] = rng.choice(members, len(members), replace=repeats)
    return drawn
