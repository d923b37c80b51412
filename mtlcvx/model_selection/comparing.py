"""Does learning the tasks together help? Models beside baselines, on the same splits."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mtlcvx.arrays import Array, as_labels, encode
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import is_natural, positions
from mtlcvx.estimators import tables
from mtlcvx.estimators.base import Estimator, sample_weights
from mtlcvx.estimators.regressor import Regressor
from mtlcvx.estimators.targets import in_place, learn_targets
from mtlcvx.estimators.training import relates_tasks, with_nodes
from mtlcvx.losses import Loss
from mtlcvx.model_selection.contenders import named_models, tuned_baselines
from mtlcvx.model_selection.jobs import run_jobs
from mtlcvx.model_selection.metrics import Metric, as_metric
from mtlcvx.model_selection.scoring import (
    inner_estimator,
    metric_for,
    task_column_of,
    task_index,
    task_tally,
)
from mtlcvx.model_selection.search import NothingToScoreError, warn_of_untrained
from mtlcvx.model_selection.splitting import labels_only, make_splits


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    task_column: Hashable = None,
    cv: Any = 5,
    scoring: str | None = None,
    against: str | None = None,
    baselines: bool = True,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Score models and three tuned baselines on the same held-out rows.

    Each model is cloned, then tuned and fitted on the training part of each split alone.

    Parameters
    ----------
    models : one model, a list, or a dictionary by name. A model is any scikit-learn estimator or
        the name of a formulation, which stands for its cross-validated estimator
    task_column : the column of X with the tasks; by default, the first model's. It also goes
        to any mtlcvx estimator that has none
    cv : a number of `TaskKFold` folds, any scikit-learn splitter, or pairs of row positions
    scoring : a metric of `task_scores`; by default AUC, RMSE for least squares, or else the
        loss of the first mtlcvx model
    against : the row from which gains are measured; by default "independent" or the first model
    baselines : whether to add "independent", "pooled" and "pooled + task intercepts"
    groups : goes to the splitter, and to the models that take it
    n_jobs, progress : as in `MultiTaskClassifierCV`

    Returns
    -------
    The table of `summarize`. ``pandas.DataFrame(table.attrs["task_scores"])`` is that of
    `held_out_scores`, and ``table.attrs["metric"]`` names the metric.
    """
    named = named_models(models, y, task_column)
    if baselines:
        named = named | tuned_baselines(named, task_column)
    against = ("independent" if baselines else next(iter(named))) if against is None else against
    if against not in named:
        raise ValueError(f"against must be one of {list(named)}, got {against!r}.")
    scores = held_out_scores(
        named,
        X,
        y,
        task_column=task_column,
        cv=cv,
        scoring=scoring,
        groups=groups,
        sample_weight=sample_weight,
        n_jobs=n_jobs,
        progress=progress,
    )
    table = summarize(scores, scores.attrs["metric"], against)
    table.attrs["task_scores"] = scores.to_dict()
    return table


def held_out_scores(
    models: Any,
    X: Any,
    y: Any,
    *,
    task_column: Hashable = None,
    cv: Any = 5,
    scoring: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """A row a task and a column a model: the score of its held-out rows, pooled over the splits.

    The parameters are those of `compare`.
    """
    named = named_models(models, y, task_column)
    first = next(iter(named.values()))
    if len({is_classifier(model) for model in named.values()}) > 1:
        raise ValueError("The models must be all classifiers or all regressors.")
    metric, loss = metric_for(list(named.values()), scoring)
    if task_column is None:
        columns = (task_column_of(model) for model in named.values())
        task_column = next((column for column in columns if column is not None), None)
    X, y = tables.as_indexable(X), tables.as_targets(y)
    y = y if hasattr(y, "iloc") else np.asanyarray(y)
    data = labels_only(X, y, task_column)
    if task_column is None and not data.shared:
        raise ValueError("Pass task_column, or a y with a column a task.")
    weights = sample_weights(sample_weight, X.shape[0])
    for model in named.values():
        # A pipeline may relabel the tasks that a dictionary of losses names.
        while isinstance(model, Pipeline) and not isinstance(getattr(model[-1], "loss", 0), dict):
            model = model[-1]
        # Within a split, an error about a target would name another row than the user's.
        if isinstance(model, Regressor):
            counted = in_place(data, weights[data.row_index] > 0)
            learn_targets(counted, model._parts(counted.tasks))
    by_row = {"sample_weight": weights} if sample_weight is not None else {}
    if groups is not None:
        by_row["groups"] = encode(as_labels(groups, "groups"))[1]

    parts, untrained = [], np.zeros(data.n_tasks, dtype=bool)
    for train, test in make_splits(cv, X, y, task_column, groups=groups):
        trained, held = (np.isin(data.row_index, r[weights[r] > 0]) for r in (train, test))
        known = np.bincount(data.task_index, trained, data.n_tasks) > 0
        untrained[data.task_index[held & ~known[data.task_index]]] = True
        held &= known[data.task_index]
        if held.any():
            parts.append((train, np.unique(data.row_index[held]), known))
    if not parts:
        raise NothingToScoreError
    warn_of_untrained(data.tasks[untrained].tolist())

    if data.shared:  # Names let a split leave out a column and still line the others up.
        y = pd.DataFrame(y)
    jobs = [
        (
            _with_every_task(model, data, known),
            X,
            y,
            train,
            test,
            known,
            by_row,
            metric,
            loss,
            task_column,
        )
        for model in named.values()
        for train, test, known in parts
    ]
    results = iter(run_jobs(_fit_and_tally, jobs, n_jobs, progress, "comparing"))
    tasks = data.tasks
    if isinstance(first, Estimator) and first.all_tasks is not None:
        tasks = as_labels(first.all_tasks, "all_tasks")
    scores = pd.DataFrame(index=task_index(tasks))
    for name in named:
        scores[name] = metric.scores([_among(tasks, *next(results)) for _ in parts])
    scores.attrs["metric"] = metric.name
    return scores


def summarize(scores: pd.DataFrame, metric: str, against: str = "independent") -> pd.DataFrame:
    """A row a model, from scores with a row a task. Only tasks that every model scored count.

    Returns
    -------
    A data frame with the columns

    - ``score``: the mean over the tasks
    - ``gain``: the mean difference from the model ``against``, positive if better
    - ``gain_low``, ``gain_high``: its 95% paired t interval over the tasks; NaN for one task
    - ``tasks_helped``, ``tasks_harmed``, ``n_tasks``: how many did better, how many worse, and
      how many were scored
    """
    if against not in scores.columns:
        raise ValueError(f"against must be one of {list(scores.columns)}, got {against!r}.")
    scores = scores.dropna()
    if scores.empty:
        raise ValueError(f"No task has held-out rows enough to define its {metric}.")
    gains = as_metric(metric).sign * scores.sub(scores[against], axis=0) + 0.0
    margin = gains.sem() * stats.t.ppf(0.975, len(gains) - 1)
    rounding = 1e-9 * scores[against].abs()
    table = pd.DataFrame(
        {
            "score": scores.mean(),
            "gain": gains.mean(),
            "gain_low": gains.mean() - margin,
            "gain_high": gains.mean() + margin,
            "tasks_helped": gains.gt(rounding, axis=0).sum(),
            "tasks_harmed": gains.lt(-rounding, axis=0).sum(),
            "n_tasks": len(gains),
        }
    ).rename_axis("model")
    table.attrs = {"metric": as_metric(metric).name, "against": against}
    return table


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
    metric: Metric,
    loss: Loss | None,
    task_column: Hashable,
) -> tuple[Array, Array]:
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
        model.fit(_rows(X, train), y_train, **options)
    weights = by_row["sample_weight"][test] if "sample_weight" in by_row else None
    return task_tally(model, _rows(X, test), y_test, metric, loss, task_column, weights)


def _among(all_tasks: Array, tasks: Array, tally: Array) -> Array:
    """A tally of some tasks as one of all the tasks."""
    whole = np.zeros((len(tally), len(all_tasks)))
    whole[:, positions(tasks, all_tasks, "is not in all_tasks")] = tally
    return whole


def _takes_groups(model: Any) -> bool:
    return has_fit_parameter(model, "groups") or hasattr(model, "refit")  # The latter: a search.


def _rows(table: Any, rows: Array) -> Any:
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]
