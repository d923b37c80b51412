"""How a solve went: both bounds, and the gap between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mtlcvx.arrays import Array
from mtlcvx.plots import style

Curve = tuple[Array, Array, Array]  # Position, upper bound, lower bound.


def bounds(solutions: Any, *, x: str = "iteration", ax: Axes | None = None) -> Axes:
    """Plot a solve's objective (solid) and lower bound (dashed). The optimum lies between them.

    Parameters
    ----------
    solutions : Solution or dict
        One solution, or several by name. Solve with ``full_history=True`` for a point at every
        iteration.
    x : "iteration" or "seconds"
        What the horizontal axis shows.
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
    >>> ax = plots.bounds(solve(formulations.trace_norm(data, 0.1), full_history=True))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['objective', 'lower bound']
    """
    curves = _curves(solutions, x)
    ax = _axes(ax, x, "objective")
    lines = []
    for k, (position, upper, lower) in enumerate(curves.values()):
        lines += ax.plot(position, upper, **_look(k, position))
        ax.plot(position, lower, linestyle="--", **_look(k, position))
        ax.fill_between(position, lower, upper, color=style.color(k), alpha=0.08, linewidth=0)

    # An early lower bound can lie so far down that it would flatten everything else.
    uppers = np.concatenate([upper[np.isfinite(upper)] for _, upper, _ in curves.values()])
    last = [lower[-1] for _, _, lower in curves.values() if np.isfinite(lower[-1])]
    if len(uppers) and last and (span := uppers.max() - min(last)) > 0:
        floor = min(last) - 1.5 * span
        if ax.get_ylim()[0] < floor - 4 * span:
            ax.set_ylim(floor, uppers.max() + 0.1 * span)

    named = isinstance(solutions, Mapping)
    shade = "0.3" if named else style.color(0)
    key = [Line2D([], [], color=shade, linestyle=dashes) for dashes in ("-", "--")]
    handles, names = (lines, list(curves)) if named else ([], [])
    style.legend(ax, handles + key, [*names, "objective", "lower bound"])
    return ax


def gap(solutions: Any, *, x: str = "iteration", ax: Axes | None = None) -> Axes:
    """Plot a solve's duality gap, the objective minus the lower bound, on a logarithmic scale.

    A gap below the rounding error of the bounds is drawn at that error.

    Parameters
    ----------
    solutions : Solution or dict
        One solution, or several by name. Solve with ``full_history=True`` for a point at every
        iteration.
    x : "iteration" or "seconds"
        What the horizontal axis shows.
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
    >>> problem = formulations.trace_norm(data, 0.1)
    >>> ax = plots.gap({name: solve(problem, solver=name) for name in ("auto", "splitting")})
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['auto', 'splitting']
    """
    curves = _curves(solutions, x)
    ax = _axes(ax, x, "duality gap")
    lines = []
    for k, (position, upper, lower) in enumerate(curves.values()):
        rounding = np.finfo(float).eps * np.where(upper == 0, 1.0, abs(upper))
        lines += ax.plot(position, np.maximum(upper - lower, rounding), **_look(k, position))
    ax.set_yscale("log")
    ax.grid(axis="y", color="0.9")
    if isinstance(solutions, Mapping):
        style.legend(ax, lines, list(curves))
    return ax


def _curves(solutions: Any, x: str) -> dict[str, Curve]:
    if x not in ("iteration", "seconds"):
        raise ValueError(f'x must be "iteration" or "seconds", got {x!r}.')
    named = solutions if isinstance(solutions, Mapping) else {"The solution": solutions}
    if not named:
        raise ValueError("solutions is empty.")
    curves = {}
    for name, solution in named.items():
        history = getattr(solution, "history", None)
        if history is None or len(history.upper) == 0:
            raise ValueError(f"{name} has no history to draw.")
        upper, lower = (np.where(np.isfinite(b), b, np.nan) for b in (history.upper, history.lower))
        curves[str(name)] = (np.asarray(getattr(history, x)), upper, lower)
    return curves


def _axes(ax: Axes | None, x: str, y: str) -> Axes:
    ax = style.axes(ax)
    ax.set(xlabel=x, ylabel=y)
    if x == "iteration":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.open_frame(ax)
    return ax


def _look(k: int, position: Array) -> dict[str, Any]:
    """A short history gets a dot at each point, a long one only at its end."""
    every = 1 if len(position) <= 30 else [-1]
    return {"color": style.color(k), "marker": "o", "markersize": 3, "markevery": every}
