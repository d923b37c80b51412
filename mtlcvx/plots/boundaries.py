"""Linear classifiers of two features, drawn over their data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mtlcvx.arrays import as_dense, as_floats, as_labels, encode, require_finite
from mtlcvx.data import TaskData
from mtlcvx.plots import style


def decision_boundaries(
    data: TaskData, W: Any, intercept: Any = None, *, clusters: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot each task's rows and its boundary, with an arrow towards the positive side.

    The positive class has filled markers. A task whose weights are zero has no boundary.

    Parameters
    ----------
    data : TaskData
        Data with two features and two classes.
    W : array of shape (2, n_tasks)
        The weights.
    intercept : array of shape (n_tasks,), optional
        The intercepts.
    clusters : array of shape (n_tasks,), optional
        A label for each task, by which to colour it. By default, if there are few tasks, each has
        its own colour.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import datasets, plots
    >>> toy = datasets.make_plus()
    >>> ax = plots.decision_boundaries(toy.train, toy.W, clusters=toy.clusters)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cluster 0', 'cluster 1', 'class 1', 'class -1']
    """
    if data.n_features != 2:
        raise ValueError(f"data must have 2 features, got {data.n_features}.")
    classes, target = encode(data.y)
    if len(classes) != 2:
        raise ValueError(f"data must have 2 classes, got {len(classes)}.")
    T = data.n_tasks
    W = as_floats(W, "W")
    b = np.zeros(T) if intercept is None else as_floats(intercept, "intercept")
    for name, array, shape in (("W", W, (2, T)), ("intercept", b, (T,))):
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
        require_finite(array, name)
    if clusters is not None:
        labels, group = encode(as_labels(style.as_names(clusters, T, "clusters"), "clusters"))
        names = [f"cluster {label}" for label in labels]
    elif len(style.PALETTE) >= T:
        names, group = [f"task {task}" for task in data.tasks], np.arange(T)
    else:
        names, group = [f"each of {T} tasks"], np.zeros(T, dtype=int)
    colors = np.array([style.color(k) for k in group])

    ax = style.axes(ax, 5.2 + style.room_for_names(names), 4.4)
    X = as_dense(data.X)[data.row_index]
    edges: Any = colors[data.task_index]
    dots: dict[str, Any] = {"s": np.clip(6000 / len(X), 6, 30), "linewidths": 0.7, "alpha": 0.7}
    ax.scatter(*X.T, facecolors=np.where(target == 1, edges, "white"), edgecolors=edges, **dots)
    ax.margins(0.08)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # Far-off boundaries must not widen the view.

    # Work in units of the view, so that arrows are perpendicular whatever the features' scales.
    ax.set_box_aspect(1)
    span = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    for t in np.flatnonzero(W.any(axis=0)):
        rows = X[data.task_index == t] if t in data.task_index else X
        middle = rows.mean(axis=0)
        normal = W[:, t] * span
        length = np.hypot(*normal)
        normal /= length
        foot = middle - (middle @ W[:, t] + b[t]) / length * normal * span
        along = np.array([-normal[1], normal[0]])
        # Boundaries cross in the thick of the data, so the arrow stands to one side.
        foot += min(2 * np.std(rows / span @ along), 0.35) * along * span
        look: dict[str, Any] = {"color": colors[t], "alpha": min(1.0, 3 / np.sqrt(T))}
        ax.axline(tuple(foot), tuple(foot + along * span), linewidth=1.2, **look)
        ax.quiver(*foot, *normal, scale=16, width=0.005, headwidth=4.5, zorder=3, **look)

    for axis, name in zip((ax.xaxis, ax.yaxis), data.feature_names or ("x1", "x2"), strict=True):
        axis.set_label_text(str(name), **style.AS_TYPED)
    names = names if len(names) <= len(style.PALETTE) else []  # Beyond that, colours repeat.
    key = [Line2D([], [], color=style.color(k)) for k in range(len(names))]
    key += [Line2D([], [], c="0.3", ls="", marker="o", mfc=fill) for fill in ("0.3", "none")]
    shown = [f"{c:g}" if isinstance(c, float) else c for c in classes.tolist()[::-1]]
    style.legend(ax, key, names + [f"class {label}" for label in shown])
    return ax
