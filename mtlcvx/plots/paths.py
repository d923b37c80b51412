"""Weights and scores along a regularisation path."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mtlcvx.arrays import Array, as_floats, require_finite
from mtlcvx.plots import style

MOST_LINES = 100  # Of a text model's features, only the largest are drawn.


def weight_path(
    values: Any,
    weights: Any,
    names: Iterable[Any] | None = None,
    *,
    feature: int | None = None,
    parameter: str = "parameter",
    ax: Axes | None = None,
) -> Axes:
    """Plot the size of each feature's weights along a regularisation path.

    The size is the root mean square over the tasks. The largest few features are coloured and
    named, and at most 100 are drawn.

    Parameters
    ----------
    values : array of shape (n_values,)
        The parameter at each point of the path, in any order. The axis is linear or logarithmic, to
        suit them.
    weights : array of shape (n_values, n_features, n_tasks)
        The weights W at each point.
    names : sequence, optional
        The names of the features or, if ``feature`` is given, of the tasks.
    feature : int, optional
        Draw this feature's weight in each task instead, which shows tasks merging.
    parameter : str
        The label of the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, plots, solve
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> alphas = [1.0, 0.3, 0.1]
    >>> weights = [solve(formulations.l21(data, alpha)).W for alpha in alphas]
    >>> ax = plots.weight_path(alphas, weights, ["age", "dose", "weight"], parameter="alpha")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['weight', 'age', 'dose']
    """
    weights = np.asarray(weights, dtype=float)
    if weights.ndim != 3:
        raise ValueError(f"weights must have shape (values, features, tasks), got {weights.shape}.")
    if feature is not None:
        if feature not in range(weights.shape[1]):
            raise ValueError(f"feature must be from 0 to {weights.shape[1] - 1}, got {feature!r}.")
        labels = style.as_names(names, weights.shape[2])
        ax, values, by_task = _start(ax, values, weights[:, feature], parameter, "weight")
        _task_lines(ax, values, by_task, labels, mean=False)
        return ax

    labels = style.as_names(names, weights.shape[1])
    sizes = np.sqrt(np.vecdot(weights, weights) / weights.shape[2])
    ax, values, sizes = _start(ax, values, sizes, parameter, "root mean square weight")
    largest = np.argsort(-sizes.max(axis=0), kind="stable")[:MOST_LINES]
    named, others = np.split(largest, [len(style.PALETTE)])
    if len(others):
        ax.plot(values, sizes[:, others], color=style.GREY, linewidth=0.6, alpha=0.5)
    lines = [ax.plot(values, sizes[:, j], ".-", c=style.color(k))[0] for k, j in enumerate(named)]
    style.legend(ax, lines, [labels[j] for j in named])
    return ax


def score_path(
    values: Any,
    scores: Any,
    names: Iterable[Any] | None = None,
    *,
    parameter: str = "parameter",
    ax: Axes | None = None,
) -> Axes:
    """Plot each task's score along a regularisation path, and their mean.

    Parameters
    ----------
    values : array of shape (n_values,)
        The parameter at each point of the path, in any order. The axis is linear or logarithmic, to
        suit them.
    scores : array of shape (n_values,) or (n_values, n_tasks)
        The scores. The mean skips NaN.
    names : sequence, optional
        The names of the tasks.
    parameter : str
        The label of the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots
    >>> scores = [[0.7, 0.6], [0.8, 0.9], [0.6, 0.7]]
    >>> ax = plots.score_path([0.01, 0.1, 1.0], scores, ["a", "b"], parameter="alpha")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b', 'mean']
    """
    scores = as_floats(scores, "scores")
    if scores.ndim not in (1, 2):
        raise ValueError(f"scores must have shape (values, tasks), got {scores.shape}.")
    labels = style.as_names(names, scores.shape[1]) if scores.ndim == 2 else []
    ax, values, scores = _start(ax, values, scores, parameter, "score")
    if scores.ndim == 1:
        ax.plot(values, scores, ".-", color=style.BLUE)
    else:
        _task_lines(ax, values, scores, labels, mean=True)
    return ax


def _start(
    ax: Axes | None, values: Any, lines: Array, parameter: str, quantity: str
) -> tuple[Axes, Array, Array]:
    """Sort the path by its values, and give the axis a scale that spreads them out."""
    values = as_floats(values, "values")
    if values.shape != lines.shape[:1] or lines.size == 0:
        raise ValueError(f"The path has {len(lines)} points but values has shape {values.shape}.")
    require_finite(values, "values")
    ax = style.axes(ax)
    sizes = abs(values[values != 0])
    if len(sizes) and sizes.max() > 25 * sizes.min() and not _evenly_spaced(values):
        if values.min() > 0:
            ax.set_xscale("log")
        else:  # A grid of kappa passes through zero.
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.min())), linscale=0.8)
    ax.set_xlabel(parameter, **style.AS_TYPED)
    ax.set_ylabel(quantity)
    style.open_frame(ax)
    order = values.argsort()
    return ax, values[order], lines[order]


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(np.sort(values))
    return len(steps) > 1 and steps.max() < 2 * steps.min()


def _task_lines(ax: Axes, values: Array, lines: Array, names: list[str], mean: bool) -> None:
    """A line per task: named while colours can tell them apart, and otherwise thin and alike."""
    if len(names) < len(style.PALETTE):
        handles = [ax.plot(values, y, ".-", c=style.color(t))[0] for t, y in enumerate(lines.T)]
    else:
        opacity = min(0.6, 3 / np.sqrt(len(names)))
        handles = ax.plot(values, lines, color=style.BLUE, linewidth=0.7, alpha=opacity)[:1]
        names = [f"each of {len(names)} tasks"]
    if mean:
        average = np.ma.masked_invalid(lines).mean(axis=1)
        handles += ax.plot(values, average, "o-", color="black", linewidth=2, markersize=4)
        names = [*names, "mean"]
    style.legend(ax, handles, names)
