"""Sorted bars: the features that matter most, and the tasks that gain most."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from mtlcvx.arrays import Array, as_floats, as_matrix, require_counts
from mtlcvx.plots import style


def top_features(
    F: Any,
    feature_names: Iterable[Any] | None = None,
    *,
    n_top: int = 8,
    n_vectors: int = 4,
    ax: Axes | Sequence[Axes] | Array | None = None,
) -> Array:
    """Plot the most positive and most negative features of each basis vector, in a panel each.

    Parameters
    ----------
    F : array of shape (n_features, rank)
        The basis vectors, from `mtlcvx.task_matrices.basis`.
    feature_names : sequence, optional
        The names of the features.
    n_top : int
        The most features of each sign to show.
    n_vectors : int
        The most columns of F to show.
    ax : sequence of matplotlib.axes.Axes, optional
        Where to draw each of the first columns. This overrides ``n_vectors``.

    Returns
    -------
    array of matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots
    >>> (ax,) = plots.top_features([[2.0], [0.1], [-1.0]], ["good", "the", "bad"], n_top=1)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['good', 'bad']
    """
    F = as_matrix(as_floats(F, "F"), "F")
    require_counts(n_top=n_top, n_vectors=n_vectors)
    if F.size == 0:
        raise ValueError(f"F is empty: it has shape {F.shape}.")
    names = style.as_names(feature_names, len(F), "feature_names")
    vectors = F.T[: n_vectors if ax is None else np.size(np.asarray(ax))]
    chosen = [_extremes(vector, n_top) for vector in vectors]
    if ax is None:
        width = sum(1.9 + style.room_for_names(names[j] for j in top) for top in chosen)
        size = (width, 1.0 + 0.22 * max(map(len, chosen)))
        ax = plt.subplots(1, len(vectors), figsize=size, layout="constrained")[1]
    panels = np.asarray(ax).ravel()[: len(vectors)]
    for k, (panel, vector, top) in enumerate(zip(panels, vectors, chosen, strict=True)):
        _signed_bars(panel, vector[top], [names[j] for j in top])
        panel.set(title=f"basis vector {k + 1}", xlabel="weight")
        panel.locator_params(axis="x", nbins=3)
    return panels


def gains(
    scores: Any,
    baseline: Any,
    names: Iterable[Any] | None = None,
    *,
    higher_is_better: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot how much each task gains over a baseline, best first.

    Parameters
    ----------
    scores, baseline : array or pandas.Series of shape (n_tasks,)
        One score per task. Tasks with NaN in either are left out and counted. Series are matched by
        their index, which also names the tasks.
    names : sequence, optional
        The names of the tasks.
    higher_is_better : bool
        Set it to False for errors, so that a gain still points to the right.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots
    >>> plots.gains([0.9, 0.8, 0.6], baseline=[0.7, 0.7, 0.7]).get_title()
    '2 of 3 tasks gain, 1 loses'
    """
    if hasattr(scores, "reindex"):
        names = scores.index if names is None else names
        if hasattr(baseline, "reindex"):
            if set(scores.index) != set(baseline.index):
                raise ValueError("scores and baseline must be indexed by the same tasks.")
            baseline = baseline.reindex(scores.index)
    scores, baseline = as_floats(scores, "scores"), as_floats(baseline, "baseline")
    if scores.ndim != 1 or scores.shape != baseline.shape:
        raise ValueError(
            f"scores and baseline must each have one entry per task, got shapes {scores.shape} and "
            f"{baseline.shape}."
        )
    labels = style.as_names(names, len(scores))
    scored = np.flatnonzero(np.isfinite(scores) & np.isfinite(baseline))
    if len(scored) == 0:
        raise ValueError("No task has both a score and a baseline.")
    gain = (scores[scored] - baseline[scored]) * (1 if higher_is_better else -1)
    order = np.argsort(-gain, kind="stable")

    ax = style.axes(ax, 4.8 + style.room_for_names(labels), style.room_for_rows(len(gain)) + 0.4)
    _signed_bars(ax, gain[order], [labels[t] for t in scored[order]])
    ax.axvline(gain.mean(), color="0.2", linestyle="--", linewidth=1)
    unscored, losers = len(scores) - len(scored), int((gain < 0).sum())
    ax.set_xlabel(f"gain over the baseline (dashed: mean {gain.mean():+.3g})")
    ax.set_title(
        f"{(gain > 0).sum()} of {len(scores)} tasks gain, {losers} lose{'s' * (losers == 1)}"
        + (f", {unscored} unscored" if unscored else "")
    )
    return ax


def _extremes(vector: Array, n_top: int) -> Array:
    """The positions of the largest positive and negative entries, in decreasing order of value."""
    order = np.argsort(-vector, kind="stable")
    return np.concatenate([order[vector[order] > 0][:n_top], order[vector[order] < 0][-n_top:]])


def _signed_bars(ax: Axes, values: Array, names: list[str]) -> None:
    ax.axvline(0, color="black", linewidth=0.8)
    style.open_frame(ax)
    if len(values) == 0:
        ax.set_yticks([])
        return
    colors = np.where(values > 0, style.BLUE, style.ORANGE)
    ax.barh(range(len(values)), values, color=colors, snap=False)
    ax.set_ylim(len(values) - 0.4, -0.6)
    style.name_ticks(ax.yaxis, names)
