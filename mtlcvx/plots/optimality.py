"""Where an answer violates the optimality conditions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mtlcvx.arrays import Array, require_counts
from mtlcvx.plots import style


def residuals(report: Any, *, n_top: int = 30, ax: Axes | None = None) -> Axes:
    """Plot how far each weight of an answer is from meeting the optimality conditions.

    One dark column points to a mistake in a task, and one dark row to a mistake in a feature.

    Parameters
    ----------
    report : mtlcvx.checking.Report or mtlcvx.checking.Residuals
        What `mtlcvx.certify` returns, or its ``residuals``.
    n_top : int
        The most features and the most tasks to show. Those with the largest residuals are kept.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import certify, datasets, formulations, plots
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> ax = plots.residuals(certify(formulations.l21(data, 0.1), np.ones((3, 4))))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('task', 'feature')
    """
    found = getattr(report, "residuals", report)
    require_counts(n_top=n_top)
    rows, columns = (
        _largest(each, n_top)
        for each in (found.by_feature, np.hypot(found.by_task, found.intercepts))
    )
    table = found.matrix[np.ix_(rows, columns)]
    features, tasks = [str(found.features[j]) for j in rows], list(map(str, found.tasks[columns]))
    if found.intercepts.any():
        table, features = np.vstack([table, found.intercepts[columns]]), [*features, "(intercept)"]

    width = 2.6 + style.room_for_names(features) + max(0.17 * len(tasks), 2.0)
    ax = style.axes(ax, width, style.room_for_rows(len(features)) + style.room_for_names(tasks))
    largest = np.abs(table).max() or 1.0
    image = ax.imshow(table, cmap="RdBu_r", vmin=-largest, vmax=largest, aspect="auto")
    ax.figure.colorbar(image, cax=style.strip_beside(ax, "right", 0.12), label="residual")
    ax.set_xlabel(_title("task", len(columns), len(found.tasks)))
    ax.set_ylabel(_title("feature", len(rows), len(found.matrix)))
    style.name_ticks(ax.xaxis, tasks)
    style.name_ticks(ax.yaxis, features)
    return ax


def _largest(sizes: Array, n_top: int) -> Array:
    return np.sort(np.argsort(-sizes, kind="stable")[:n_top])


def _title(noun: str, shown: int, total: int) -> str:
    return noun if shown == total else f"{noun}: the worst {shown} of {total:,}"
