"""Does learning the tasks together help? Models beside baselines, on the same splits."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mtlcvx.documenting import described_by
from mtlcvx.model_selection.contenders import named_models, tuned_baselines
from mtlcvx.model_selection.held_out import Tallies, tally_models
from mtlcvx.model_selection.metrics import as_metric, jackknife_error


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
    """Score models and tuned baselines on the same held-out rows.

    Each model is cloned, then tuned and fitted on the training part of each split alone.

    Parameters
    ----------
    models : model, list or dict
        One model, several, or several by name. A model is any scikit-learn estimator, or the name
        of a formulation, which stands for its cross-validated estimator.
    X, y : array or data frame
        The rows and their targets, laid out as in ``fit``.
    task_column : str or int, optional
        The column of X that holds the tasks. By default it is the first model's. It is also given
        to any mtlcvx estimator that has none.
    cv : int, splitter or iterable
        A number of `mtlcvx.TaskKFold` folds, any scikit-learn splitter, or pairs of arrays of row
        positions.
    scoring : str, optional
        A metric of `mtlcvx.task_scores`. By default it is AUC for classes, RMSE for least squares,
        and otherwise the loss of the first mtlcvx model. If most tasks are too small to have an
        AUC, it is the log loss or, without probabilities, the accuracy.
    against : str, optional
        The model from which gains are measured. By default it is the best baseline under each
        metric or, without baselines, the first model.
    baselines : bool
        Whether to add "independent", "pooled", "pooled + task intercepts" and "pooled + shrunk
        intercepts". They copy the first mtlcvx model's loss and options. Those that the splits do
        not suit are left out, with a warning.
    groups : array of shape (n_rows,), optional
        Passed to the splitter, and to the models that take it.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row, in fitting and in scoring.
    n_jobs : int, optional
        The number of parallel jobs, as in joblib, whose active backend is used.
    progress : bool or None
        Whether to show a progress bar. None shows it only on a terminal.

    Returns
    -------
    pandas.DataFrame
        One row per model, with the columns of `mtlcvx.model_selection.summarize`, which count every
        task alike. It also has these:

        - ``row_score`` counts every row alike. It is the RMSE, or the model's loss if ``score`` is.
          For classes it is the log loss, or the accuracy if some model gives no probabilities.
        - ``row_gain`` is the gain in it, with a 95% interval from ``row_gain_low`` to
          ``row_gain_high``.

        In the table's ``attrs``, "metric" and "row_metric" name the metrics, and "against" and
        "row_against" the models from which gains are measured.
        ``pandas.DataFrame(table.attrs["task_scores"])`` has the scores by task.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, as_table, compare, datasets
    >>> tasks = datasets.make_clustered(n_features=5, n_clusters=2, n_train=12, regression=True)
    >>> table = compare(MTRLRegressor(task_column=-1), *as_table(tasks.train), cv=2)
    >>> table["score"].round(1)  # The RMSE.
    model
    MTRLRegressor                 0.2
    independent                   0.4
    pooled                        0.7
    pooled + task intercepts      0.8
    pooled + shrunk intercepts    0.8
    Name: score, dtype: float64
    """
    named = named_models(models, y, task_column)
    added = tuned_baselines(named, task_column) if baselines else {}
    named |= added
    if against is not None and against not in named:
        raise ValueError(f"against must be one of {list(named)}, got {against!r}.")
    optional = added.keys() - {against}
    by_task, by_rows = tally_models(
        named, X, y, task_column, cv, scoring, groups, sample_weight, n_jobs, progress, optional
    )
    scored = list(by_task.by_model)
    rivals = [name for name in scored if name in added] or scored[:1]
    rivals = rivals if against is None else [against]
    scores, metric = by_task.task_scores(), by_task.metric
    best = (metric.sign * scores.dropna()[rivals].sum()).idxmax()
    table, rows = summarize(scores, metric.name, best), _summarize_rows(by_rows, rivals)
    attrs = table.attrs | rows.attrs | {"task_scores": scores.to_dict()}
    table = table.join(rows)
    table.attrs = attrs
    return table


@described_by(compare)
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
    """Score models on each task's held-out rows, pooled over the splits.

    Returns
    -------
    pandas.DataFrame
        One row per task, and one column per model.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, PooledRegressor, as_table, datasets, model_selection
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> models = {"mtrl": MTRLRegressor(), "pooled": PooledRegressor()}
    >>> model_selection.held_out_scores(models, X, y, task_column=-1, cv=2).mean().round(1)
    mtrl      0.2
    pooled    0.8
    dtype: float64
    """
    named = named_models(models, y, task_column)
    by_task, _ = tally_models(
        named, X, y, task_column, cv, scoring, groups, sample_weight, n_jobs, progress
    )
    return by_task.task_scores()


def summarize(scores: pd.DataFrame, metric: str, against: str = "independent") -> pd.DataFrame:
    """Compare models by their scores on each task. Only tasks that every model scored count.

    Parameters
    ----------
    scores : pandas.DataFrame
        One row per task and one column per model, as from `held_out_scores`.
    metric : str
        The name of the metric, which says whether more is better.
    against : str
        The model from which gains are measured.

    Returns
    -------
    pandas.DataFrame
        One row per model.

        - ``score`` is the mean over the tasks.
        - ``gain`` is the mean difference from ``against``, positive if better.
        - ``gain_low`` and ``gain_high`` are its 95% paired t interval over the tasks, or NaN for
          one task.
        - ``tasks_helped``, ``tasks_harmed`` and ``n_tasks`` count the tasks that did better, did
          worse, and were scored.

    Examples
    --------
    >>> import pandas as pd
    >>> from mtlcvx import model_selection
    >>> scores = pd.DataFrame({"independent": [0.7, 0.6, 0.8], "mtrl": [0.8, 0.9, 0.7]})
    >>> model_selection.summarize(scores, "auc")[["score", "gain", "tasks_helped"]].round(2)
                 score  gain  tasks_helped
    model
    independent    0.7   0.0             0
    mtrl           0.8   0.1             2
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


def _summarize_rows(tallies: Tallies, rivals: list[str]) -> pd.DataFrame:
    """Each model's score on all the rows, and its gain over the best of the rivals.

    The rows of a task are not independent, so the interval comes from leaving out whole tasks.
    """
    metric, scores, without_each = tallies.metric, {}, {}
    for name, tally in tallies.by_model.items():
        by_task = tally.sum(axis=0)
        by_task = by_task[:, by_task.any(axis=0)]
        whole = by_task.sum(axis=1, keepdims=True)
        scores[name] = metric.scores([whole]).item()
        without_each[name] = metric.scores([whole - by_task])
    score = pd.Series(scores)
    against = (metric.sign * score[rivals]).idxmax()
    gain = metric.sign * (score - score[against]) + 0.0
    differences = np.array(list(without_each.values())) - without_each[against]
    margin = jackknife_error(differences) * stats.t.ppf(0.975, differences.shape[1] - 1)
    columns = {"score": score, "gain": gain, "gain_low": gain - margin, "gain_high": gain + margin}
    table = pd.DataFrame(columns).add_prefix("row_")
    table.attrs = {"row_metric": metric.name, "row_against": against}
    return table
