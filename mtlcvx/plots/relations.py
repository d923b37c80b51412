"""Which tasks are related: the Hinton diagram, and E and G ordered by cluster."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Rectangle

from mtlcvx.arrays import Array, as_floats, as_matrix, require_counts
from mtlcvx.plots import style
from mtlcvx.task_matrices import cluster_order, cluster_tasks, cluster_tree, correlations

GREEN, RED = "#1a9641", "#d7191c"
CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
TREE_HEIGHT = 0.7  # Inches.


def hinton(
    matrix: Any,
    names: Iterable[Any] | None = None,
    *,
    stability: Any = None,
    by_cluster: bool = False,
    colorblind: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the correlations of the tasks as squares: green if positive, red if negative.

    A square's area is the size of the correlation. A grey cross marks an undefined one.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``, or its correlations.
    names : sequence, optional
        The names of the tasks.
    stability : array of shape (n_tasks, n_tasks), optional
        For each pair, a number from 0 (faded) to 1 (solid), or False and True.
    by_cluster : bool
        Whether to put related tasks side by side.
    colorblind : bool
        Whether to use blue and orange instead.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> ax = plots.hinton(E, ["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['a', 'b', 'c']
    """
    values = correlations(matrix)
    n_tasks = len(values)
    labels = style.as_names(names, n_tasks)
    solid = np.ones_like(values) if stability is None else as_floats(stability, "stability")
    if solid.shape != values.shape or (solid < 0).any() or (solid > 1).any():
        raise ValueError(f"stability must have shape {values.shape} and lie between 0 and 1.")
    if by_cluster:
        order = cluster_order(values)
        values, solid = values[np.ix_(order, order)], solid[np.ix_(order, order)]
        labels = [labels[t] for t in order]

    side = style.room_for_rows(n_tasks) + style.room_for_names(labels)
    ax = style.axes(ax, side, side)
    defined = ~np.isnan(values)
    centres = np.argwhere(defined)[:, ::-1]
    sides = 0.92 * np.sqrt(abs(values[defined]))
    negative, positive = (style.ORANGE, style.BLUE) if colorblind else (RED, GREEN)
    colors = to_rgba_array([negative, positive])[(values[defined] > 0).astype(int)]
    colors[:, 3] = 0.15 + 0.85 * np.nan_to_num(solid[defined])
    squares: Any = centres[:, None] + sides[:, None, None] * CORNERS
    # Snapping to whole pixels would distort the areas of small squares.
    ax.add_collection(PolyCollection(squares, facecolors=colors, linewidths=0, snap=False))
    diagonals = np.argwhere(~defined)[:, None, None, ::-1] + 0.4 * CORNERS[[[0, 2], [1, 3]]]
    crosses: Any = diagonals.reshape(-1, 2, 2)
    ax.add_collection(LineCollection(crosses, colors=style.GREY, linewidths=0.6))
    ax.set(xlim=(-0.5, n_tasks - 0.5), ylim=(n_tasks - 0.5, -0.5), aspect="equal")
    style.name_ticks(ax.xaxis, labels)
    style.name_ticks(ax.yaxis, labels)
    return ax


def task_matrix(
    matrix: Any,
    names: Iterable[Any] | None = None,
    *,
    clusters: Any = None,
    dendrogram: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the correlations of the tasks as a heat map, ordered by cluster.

    The clusters are outlined, and undefined correlations are grey.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``, or its correlations.
    names : sequence, optional
        The names of the tasks.
    clusters : array of shape (n_tasks,), optional
        The clusters to outline, such as ``Stability.clusters``. By default they are those of
        `mtlcvx.task_matrices.cluster_tasks`.
    dendrogram : bool
        Whether to draw the tree of the clustering above.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> ax = plots.task_matrix(E, ["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    values, order = correlations(matrix), cluster_order(matrix)
    clusters = cluster_tasks(matrix) if clusters is None else np.asarray(clusters)
    if clusters.shape != order.shape:
        raise ValueError(f"clusters must have one entry for each of the {len(order)} tasks.")
    labels = np.array(style.as_names(names, len(values)), dtype=object)[order].tolist()
    side = style.room_for_rows(len(values)) + style.room_for_names(labels)
    ax = style.axes(ax, side + 0.9, side + TREE_HEIGHT * dendrogram)
    _heat_map(ax, values[np.ix_(order, order)], limit=1.0, aspect="equal")
    edges = np.flatnonzero(np.r_[True, clusters[order][1:] != clusters[order][:-1], True])
    for start, size in zip(edges[:-1] - 0.5, np.diff(edges), strict=True):
        if size > 1:
            ax.add_patch(Rectangle((start, start), size, size, fill=False, linewidth=1.2))
    style.name_ticks(ax.xaxis, labels)
    style.name_ticks(ax.yaxis, labels)
    if dendrogram:
        _dendrogram(ax, cluster_tree(matrix), order)
    return ax


def task_coordinates(
    G: Any,
    names: Iterable[Any] | None = None,
    *,
    n_vectors: int = 6,
    dendrogram: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot how much each task uses each basis vector, with the tasks ordered by cluster.

    Parameters
    ----------
    G : array of shape (rank, n_tasks)
        The coordinates of the tasks, from `mtlcvx.task_matrices.factor`.
    names : sequence, optional
        The names of the tasks.
    n_vectors : int
        The most rows of G to show.
    dendrogram : bool
        Whether to draw the tree of the clustering above.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a suitable size.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from mtlcvx import plots, task_matrices
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> ax = plots.task_coordinates(task_matrices.factor(E), ["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    G = as_matrix(as_floats(G, "G"), "G")
    require_counts(n_vectors=n_vectors)
    if G.size == 0:
        raise ValueError(f"G is empty: it has shape {G.shape}.")
    E, shown = G.T @ G, G[:n_vectors]
    order = cluster_order(E)
    labels = np.array(style.as_names(names, len(E)), dtype=object)[order].tolist()
    height = 0.6 + 0.25 * len(shown) + style.room_for_names(labels) + TREE_HEIGHT * dendrogram
    ax = style.axes(ax, style.room_for_rows(len(E)) + 1.6, height)
    _heat_map(ax, shown[:, order], limit=abs(shown).max() or 1.0, aspect="auto")
    style.name_ticks(ax.xaxis, labels)
    style.name_ticks(ax.yaxis, [str(k + 1) for k in range(len(shown))])
    ax.set_ylabel("basis vector" + (f"\n(of {len(G)})" if len(G) > len(shown) else ""))
    if dendrogram:
        _dendrogram(ax, cluster_tree(E), order)
    return ax


def _heat_map(ax: Axes, values: Array, limit: float, aspect: Any) -> None:
    """Blue is positive, white is zero and red is negative, whatever the range of the values."""
    ax.set_facecolor(style.GREY)
    image = ax.imshow(
        values, cmap="RdBu", vmin=-limit, vmax=limit, aspect=aspect, interpolation="nearest"
    )
    bar = ax.figure.colorbar(image, cax=style.strip_beside(ax, "right", 0.14))
    if not (values < -1e-3 * limit).any():
        bar.ax.set_ylim(0, limit)


def _dendrogram(ax: Axes, tree: Array, order: Array) -> None:
    """Draw the merges above the columns of ``ax``."""
    if len(tree) == 0:
        return
    nodes = [(float(x), 0.0) for x in order.argsort()]
    brackets = []
    for left, right, height, _ in tree:
        (x0, y0), (x1, y1) = nodes[int(left)], nodes[int(right)]
        brackets.append([(x0, y0), (x0, height), (x1, height), (x1, y1)])
        nodes.append(((x0 + x1) / 2, height))
    above = style.strip_beside(ax, "top", TREE_HEIGHT - 0.1)
    above.add_collection(LineCollection(brackets, colors="0.25", linewidths=0.8, clip_on=False))
    above.set(xlim=ax.get_xlim(), ylim=(0, max(1.0, tree[-1, 2])))
    above.set_axis_off()
