"""Fitting several models on the same splits, and tallying their held-out rows."""

import warnings
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mtlcvx.arrays import Array, as_labels, encode
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import is_natural, positions
from mtlcvx.errors import TableWarning
from mtlcvx.estimators import tables
from mtlcvx.estimators.base import Estimator, sample_weights
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.targets import in_place, learn_targets
from mtlcvx.estimators.training import relates_tasks, with_nodes
from mtlcvx.losses import Loss
from mtlcvx.model_selection.jobs import run_jobs
from mtlcvx.model_selection.metrics import Metric, as_metric
from mtlcvx.model_selection.scoring import (
    inner_estimator,
    metric_for,
    task_column_of,
    task_index,
    task_tally,
)
from mtlcvx.model_selection.search import warn_of_untrained
from mtlcvx.model_selection.splitting import NothingToScoreError, labels_only, make_splits


@dataclass(frozen=True, eq=False)
class Tallies:
    """One metric's tallies by model. The axes of each are the split, the quantity and the task."""

    metric: Metric
    tasks: Array
    by_model: dict[str, Array]

    def task_scores(self) -> pd.DataFrame:
        """A row per task and a column per model."""
        columns = {name: self.metric.scores(each) for name, each in self.by_model.items()}
        scores = pd.DataFrame(columns, task_index(self.tasks))
        scores.attrs["metric"] = self.metric.name
        return scores


def tally_models(
    named: dict[str, Any],
    X: Any,
    y: Any,
    task_column: Hashable,
    cv: Any,
    scoring: str | None,
    groups: Any,
    sample_weight: Any,
    n_jobs: int | None,
    progress: bool | None,
    optional: Collection[str] = (),
) -> tuple[Tallies, Tallies]:
    """The tallies of the metric for each task, and of the metric for all the rows together.

    The ``optional`` models are left out, with a warning, if the splits do not suit them.
    """
    first = next(iter(named.values()))
    if len({is_classifier(model) for model in named.values()}) > 1:
        raise ValueError("The models must be all classifiers or all regressors.")
    metric, loss = metric_for(list(named.values()), scoring)
    metrics = [metric, _row_metric(named.values(), metric)]
    if task_column is None:
        columns = (task_column_of(model) for model in named.values())
        task_column = next((column for column in columns if column is not None), None)
    X, y = tables.as_indexable(X), tables.as_targets(y)
    y = y if hasattr(y, "iloc") else np.asanyarray(y)
    data = labels_only(X, y, task_column)
    if task_column is None and not data.shared:
        raise ValueError("Pass task_column, or a y with a column per task.")
    tables.warn_of_missing_targets(data)
    weights = sample_weights(sample_weight, X.shape[0])
    _check_targets(named.values(), data, weights)
    by_row = {"sample_weight": weights} if sample_weight is not None else {}
    if groups is not None:
        by_row["groups"] = encode(as_labels(groups, "groups"))[1]

    splits = make_splits(cv, X, y, task_column, groups=groups)
    splits = [(train, test[weights[test] > 0]) for train, test in splits]
    able, parts = _parts_to_score(named, optional, data, splits, weights)
    if data.shared:  # Names let a split leave out a column and still line the others up.
        y = pd.DataFrame(y)
    common = (by_row, metrics, loss, task_column)
    Xs = {name: _table_for(model, X) for name, model in able.items()}
    jobs = [
        (
            _with_every_task(model, data, known),
            Xs[name],
            y,
            train,
            test,
            known,
            *common,
            name in optional,
        )
        for name, model in able.items()
        for train, test, known in parts
    ]
    with warnings.catch_warnings():
        # A rare level is unseen in some splits, which says nothing about the user's table.
        warnings.simplefilter("ignore", TableWarning)
        results = iter(run_jobs(_fit_and_tally, jobs, n_jobs, progress, "comparing"))
    fits = {name: [next(results) for _ in parts] for name in able}
    if untuned := [name for name, each in fits.items() if None in each]:
        _warn_of_left_out(untuned, "the tasks have too few rows to tune them")
    tasks = data.tasks
    if isinstance(first, Estimator) and first.all_tasks is not None:
        tasks = as_labels(first.all_tasks, "all_tasks")
    by_task, by_rows = (
        Tallies(
            metric,
            tasks,
            {
                name: np.array([_among(tasks, *fit[k]) for fit in each if fit])
                for name, each in fits.items()
                if name not in untuned
            },
        )
        for k, metric in enumerate(metrics)
    )
    # An AUC needs both classes among a task's rows in one fold, which small tasks seldom have.
    defined, scored = (len(each.task_scores().dropna()) for each in (by_task, by_rows))
    return by_rows if scoring is None and defined < scored / 2 else by_task, by_rows


def _row_metric(models: Collection[Any], task_metric: Metric) -> Metric:
    if not all(map(is_classifier, models)):
        return task_metric if task_metric.needs == "linear" else as_metric("rmse")
    probabilities = all(hasattr(model, "predict_proba") for model in models)
    return as_metric("log_loss" if probabilities else "accuracy")


def _check_targets(models: Collection[Any], data: TaskData, weights: Array) -> None:
    """Within a split, an error about a target would name another row than the user's."""
    for model in models:
        # A pipeline may relabel the tasks that a dictionary of losses names.
        while isinstance(model, Pipeline) and not isinstance(getattr(model[-1], "loss", 0), dict):
            model = model[-1]
        if isinstance(model, Regressor):
            counted = in_place(data, weights[data.row_index] > 0)
            learn_targets(counted, model._parts(counted.tasks))


def _parts_to_score(
    named: dict[str, Any],
    optional: Collection[str],
    data: TaskData,
    splits: list[tuple[Array, Array]],
    weights: Array,
) -> tuple[dict[str, Any], list[tuple[Array, Array, Array]]]:
    """The models to score, and each split's training rows, scored rows and mask of trained tasks.

    All the models are scored on the same rows. Those of a task without training rows count only
    if every model has a shared mean to predict them by, or if there are no others.
    """
    task, rows = data.task_index, data.row_index
    trained = [np.isin(rows, train[weights[train] > 0]) for train, _ in splits]
    known = [np.bincount(task, each, data.n_tasks) > 0 for each in trained]
    held = [np.isin(rows, test) for _, test in splits]
    unseen = [mask & ~tasks[task] for mask, tasks in zip(held, known, strict=True)]
    inner = {name: inner_estimator(model) for name, model in named.items()}
    unable = [name for name, each in inner.items() if each and not each._has_shared_mean()]
    only_unseen = np.array_equal(held, unseen)
    if only_unseen and (data.shared or not np.any(held) or set(unable) - set(optional)):
        raise NothingToScoreError
    if only_unseen or not (data.shared or unable or None in inner.values()):
        _warn_of_left_out(unable, "they cannot predict a task that they have not seen")
        named = {name: model for name, model in named.items() if name not in unable}
        if count := np.sum(unseen):
            warnings.warn(
                f"{count:,} held-out rows belong to tasks that had no training rows in their "
                "split. They are predicted by the shared mean.",
                stacklevel=4,
            )
    else:
        warn_of_untrained(data.tasks[np.unique(task[np.any(unseen, axis=0)])].tolist())
        held = [mask & ~new for mask, new in zip(held, unseen, strict=True)]
    return named, [
        (train, np.unique(rows[mask]), tasks)
        for (train, _), mask, tasks in zip(splits, held, known, strict=True)
        if mask.any()
    ]


def _warn_of_left_out(names: list[str], reason: str) -> None:
    if names:
        listed = ", ".join(map(repr, names))
        warnings.warn(f"These baselines are left out, as {reason}: {listed}.", stacklevel=4)


def _table_for(model: Any, X: Any) -> Any:
    if not isinstance(model, Estimator):
        return X
    return tables.with_stated_categories(X, model.task_column, model.offset_column)


def _with_every_task(model: Any, data: TaskData, known: Array) -> Any:
    """The model for a split. A task that has no rows there keeps its place in a chain or graph."""
    # A pipeline may relabel a task column, though not the columns of y.
    if known.all() or not (data.shared or isinstance(model, Estimator)):
        return model
    model = clone(model)
    inner = inner_estimator(model)
    if inner is not None and inner.all_tasks is None:
        formulation, params = inner._model()
        related = relates_tasks(formulation, params)
        # Listing the tasks states their order, which the alphabet must not do for a chain.
        if data.order_stated or is_natural(data.tasks.tolist()) or related:
            inner.all_tasks = with_nodes(data, params).tasks
    return model


def _fit_and_tally(
    model: Any,
    X: Any,
    y: Any,
    train: Array,
    test: Array,
    known: Array,
    by_row: dict[str, Array],
    metrics: list[Metric],
    loss: Loss | None,
    task_column: Hashable,
    optional: bool,
) -> list[tuple[Array, Array]] | None:
    """The tasks and the tally of each metric. None if an optional model has too few rows."""
    y_train, y_test = _rows(y, train), _rows(y, test)
    if task_column is None:
        y_test = y_test.loc[:, known]
        if inner_estimator(model) is None:  # Other estimators cannot fit an empty column.
            y_train = y_train.loc[:, known]
    model, prefix = clone(model), ""
    last = model
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
    options = {
        prefix + name: values[train]
        for name, values in by_row.items()
        if name != "groups" or _takes_groups(last)
    }
    # The options are addressed to the last step already, whatever it requests.
    with config_context(enable_metadata_routing=False if options else None):
        try:
            model.fit(_rows(X, train), y_train, **options)
        except NothingToScoreError:
            if optional:
                return None
            raise
    weights = by_row["sample_weight"][test] if "sample_weight" in by_row else None
    X_test = _rows(X, test)
    return [task_tally(model, X_test, y_test, m, loss, task_column, weights) for m in metrics]


def _among(all_tasks: Array, tasks: Array, tally: Array) -> Array:
    """A tally of some tasks as one of all the tasks."""
    whole = np.zeros((len(tally), len(all_tasks)))
    whole[:, positions(tasks, all_tasks, "is not in all_tasks")] = tally
    return whole


def _takes_groups(model: Any) -> bool:
    return has_fit_parameter(model, "groups") or hasattr(model, "refit")  # The latter: a search.


def _rows(table: Any, rows: Array) -> Any:
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]
