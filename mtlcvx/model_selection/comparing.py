"""Does learning the tasks together help? Models beside baselines, on the same splits."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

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
    models : one model, a list, or a dictionary by name. A model is any scikit-learn estimator or
        the name of a formulation, which stands for its cross-validated estimator
    task_column : the column of X with the tasks; by default, the first model's. It also goes
        to any mtlcvx estimator that has none
    cv : a number of `TaskKFold` folds, any scikit-learn splitter, or pairs of row positions
    scoring : the metric of `task_scores` for each task; by default AUC, RMSE for least squares,
        or else the loss of the first mtlcvx model. If most tasks are too small to have an AUC,
        the default is the metric of ``row_score``
    against : the row from which gains are measured; by default the best baseline under each
        metric or, with no baselines, the first model
    baselines : whether to add "independent", "pooled", "pooled + task intercepts" and
        "pooled + shrunk intercepts". Those that the splits do not suit are left out
    groups : goes to the splitter, and to the models that take it
    n_jobs, progress : as in `MultiTaskClassifierCV`

    Returns
    -------
    The table of `summarize`, with these further columns

    - ``row_score``: the score of all the held-out rows together. It is the RMSE, or the model's
      loss if ``score`` is. For classes it is the log loss, or the accuracy if some model gives
      no probabilities
    - ``row_gain``, ``row_gain_low``, ``row_gain_high``: the gain in it, and a 95% interval

    In ``table.attrs``, "metric" and "row_metric" name the metrics, and "against" and
    "row_against" the rows from which their gains are measured.
    ``pandas.DataFrame(table.attrs["task_scores"])`` is the table of `held_out_scores`.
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
    by_task, _ = tally_models(
        named, X, y, task_column, cv, scoring, groups, sample_weight, n_jobs, progress
    )
    return by_task.task_scores()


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
