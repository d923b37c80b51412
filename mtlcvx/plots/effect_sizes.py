"""Each feature's mean effect, how well it is known, and how much it varies between tasks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mtlcvx.arrays import require_counts
from mtlcvx.plots import style

NORMAL_QUANTILE = 1.96  # Of a 95% interval.


def effects(summary: Any, *, n_top: int = 25, ax: Axes | None = None) -> Axes:
    """Plot each feature's mean effect, its 95% interval, and a band for 95% of the tasks.

    Effects are multiplied by the scale of their feature, so that they can be compared.

    Parameters
    ----------
    summary : pandas.DataFrame
        What an estimator's ``summary()`` returns.
    n_top : int
        The most features to show. Those with the largest effects or spreads are chosen.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import HierarchicalRegressorCV, as_table, datasets, plots
    >>> X, y = as_table(datasets.make_clustered(4, 3, n_clusters=1, regression=True).train)
    >>> ax = plots.effects(HierarchicalRegressorCV(task_column=-1).fit(X, y).summary())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['95% of the tasks', 'mean effect, with its 95% interval']
    """
    require_counts(n_top=n_top)
    columns = ["effect", "standard_error", "spread"]
    if not {*columns, "scale"} <= set(getattr(summary, "columns", ())):
        raise TypeError("summary must be the table that an estimator's summary() returns.")
    scaled = summary[columns].mul(summary["scale"], axis=0)[summary["scale"].notna()]
    size = np.hypot(scaled["effect"], scaled["spread"]).to_numpy()
    shown = scaled.iloc[np.argsort(-size, kind="stable")[:n_top]]
    labels = (": ".join(map(str, x)) if isinstance(x, tuple) else x for x in shown.index)
    names, place = style.as_names(labels, len(shown)), np.arange(len(shown))
    effect, error, spread = shown.to_numpy().T

    ax = style.axes(ax, 5.2 + style.room_for_names(names), 1.6 + 0.24 * len(names))
    ax.axvline(0, color="black", linewidth=0.8)
    band, line = NORMAL_QUANTILE * spread, NORMAL_QUANTILE * error
    ax.barh(place, 2 * band, 0.6, effect - band, color="#c6e2f3", label="95% of the tasks")
    label = "mean effect" + ("" if np.isnan(error).all() else ", with its 95% interval")
    ax.errorbar(effect, place, xerr=line, fmt="o", markersize=4, color=style.BLUE, label=label)
    ax.use_sticky_edges = False
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel="effect of a typical change in the feature")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
    style.name_ticks(ax.yaxis, names)
    style.open_frame(ax)
    return ax
