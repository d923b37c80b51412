"""The pictures of ``fit --pictures``."""

from pathlib import Path
from typing import Any

import pandas as pd

import mtlcvx
from mtlcvx.estimators.drafts import drafted
from mtlcvx.model_selection.metrics import as_metric

PICTURES = ("task_correlations.png", "task_clusters.png", "gains.png")
MAX_PICTURED = 2_000  # Tasks. With more, a pair would get less than a pixel.


def draw_pictures(model: Any, scores: pd.DataFrame | None, folder: Path) -> None:
    """``scores`` has a row for each task code, and the model's own in its first column."""
    from matplotlib.figure import Figure

    plots, tasks, matrix = mtlcvx.plots, model.tasks_, model.correlations_
    side = min(6 + 0.08 * len(tasks), 16)
    pictures = [
        lambda ax: plots.hinton(matrix, tasks, ax=ax),
        lambda ax: plots.task_matrix(matrix, tasks, ax=ax),
    ]
    if scores is not None:
        sign = as_metric(scores.attrs["metric"]).sign
        mine, names = scores.iloc[:, 0].to_numpy(), tasks[scores.index]
        baseline = scores[scores.attrs["against"]].to_numpy()
        pictures.append(
            lambda ax: plots.gains(mine, baseline, names, higher_is_better=sign > 0, ax=ax)
        )
    folder.mkdir(exist_ok=True)
    for name, draw in zip(PICTURES, pictures, strict=False):
        figure = Figure((side, 0.85 * side), layout="constrained")
        draw(figure.subplots())
        with drafted(folder / name) as draft:
            figure.savefig(draft, dpi=150, bbox_inches="tight")
