"""The pictures of ``fit --pictures``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mtlcvx
from mtlcvx.cli.findings import MOST_PAIRED_TASKS, relates_tasks
from mtlcvx.cli.printing import note
from mtlcvx.estimators.drafts import drafted
from mtlcvx.model_selection import Stability
from mtlcvx.model_selection.metrics import as_metric

PICTURES = EFFECTS, CORRELATIONS, CLUSTERS, GAINS = (
    "effects.png",
    "task_correlations.png",
    "task_clusters.png",
    "gains.png",
)


def draw_pictures(
    model: Any, stability: Stability | None, scores: pd.DataFrame | None, folder: Path
) -> None:
    """``scores`` has a row for each task code, and the model's own in its first column."""
    from matplotlib import pyplot

    plots, tasks = mtlcvx.plots, model.tasks_
    pictures: dict[str, Callable[[], Any]] = {}
    if model._has_shared_mean():
        pictures[EFFECTS] = partial(plots.effects, model.summary())
    if len(tasks) > MOST_PAIRED_TASKS:
        note(f"pictures of single tasks are drawn for at most {MOST_PAIRED_TASKS:,} of them")
    else:
        pictures |= _of_relations(model, stability) if relates_tasks(model) else {}
        pictures |= {} if scores is None else {GAINS: partial(_gains, scores, tasks)}
    folder.mkdir(exist_ok=True)
    pyplot.switch_backend("agg")  # No window, whatever the user's settings.
    for name, draw in pictures.items():
        figure = draw().figure
        with drafted(folder / name) as draft:
            figure.savefig(draft, dpi=150, bbox_inches="tight")
        pyplot.close(figure)


def _of_relations(model: Any, stability: Stability | None) -> dict[str, Callable[[], Any]]:
    """Unstable pairs are faded. Only clusters that were checked, and survived, are outlined."""
    plots, tasks = mtlcvx.plots, model.tasks_
    if stability is None:
        matrix, stable, clusters = model.correlations_, None, np.arange(len(tasks))
    else:
        matrix, stable, clusters = stability.correlations, stability.stable, stability.clusters
    return {
        CORRELATIONS: partial(plots.hinton, matrix, tasks, stability=stable),
        CLUSTERS: partial(plots.task_matrix, matrix, tasks, clusters=clusters),
    }


def _gains(scores: pd.DataFrame, tasks: Any) -> Any:
    metric, against = as_metric(scores.attrs["metric"]), scores.attrs["against"]
    mine, baseline = scores.iloc[:, 0].to_numpy(), scores[against].to_numpy()
    ax = mtlcvx.plots.gains(mine, baseline, tasks[scores.index], higher_is_better=metric.sign > 0)
    ax.set_xlabel(f"Gain in {metric.name} over {against}")
    return ax
