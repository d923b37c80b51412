"""Figures 1 and 2."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mtlcvx import plots, task_matrices
from mtlcvx.arrays import Array
from reproductions.asap.comparison import asap_fits
from reproductions.asap.structure import TOYS, Structure, make
from reproductions.pages import describe
from reproductions.selection import Parameters

THRESHOLD_COLORS = {2: "#e69f00", 4: "#009e73", 5: "#000000"}


def toys(parameters: Parameters) -> Figure:
    """For each toy's first seed, the rows and boundaries coloured by true cluster, and E."""
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    for name, (left, right) in zip(TOYS, axes, strict=True):
        made = make(name, seed=0)
        [(_, fit)] = asap_fits(made.train, "hinge", [parameters["C"]], [parameters["fraction"]])
        plots.decision_boundaries(made.train, fit.W, clusters=made.clusters + 1, ax=left)
        plots.task_matrix(fit.task_matrix, made.train.tasks + 1, dendrogram=False, ax=right)
        left.set_title(name)
        right.set_title(f"$E$ for {name}")
    return figure


def reviews(panels: list[tuple[Structure, tuple[int, ...]]]) -> Figure:
    """For each fit and its thresholds, E and the leading rows of G."""
    size = (10, 3.8 * len(panels))
    figure, axes = plt.subplots(len(panels), 2, figsize=size, layout="constrained")
    for (found, thresholds), (left, right) in zip(panels, axes, strict=True):
        stars = np.array(thresholds)[found.clusters]
        G = task_matrices.factor(found.E, tol=1e-3)
        plots.task_matrix(found.E, dendrogram=False, ax=left)
        plots.task_coordinates(G, n_vectors=4, dendrogram=False, ax=right)
        _threshold_strip(left, stars[task_matrices.cluster_order(found.E)])
        _threshold_strip(right, stars[task_matrices.cluster_order(G.T @ G)])
        left.set(title=f"$E$: {len(stars)} tasks, {describe(found.parameters)}", yticks=[])
        right.set_title("$G$")
    key = [Patch(color=color, label=f"{k} stars") for k, color in THRESHOLD_COLORS.items()]
    title = "Strips: a task calls a review positive from"
    figure.legend(handles=key, title=title, loc="outside lower center", ncols=len(key))
    return figure


def _threshold_strip(ax: Axes, stars: Array) -> None:
    """Colour each column by its threshold, in place of ticks: 192 names would not be legible."""
    ax.set_xticks([])
    strip = ax.inset_axes((0, -0.07, 1, 0.05), xticks=[], yticks=[])
    colors = [[to_rgb(THRESHOLD_COLORS[k]) for k in stars]]
    strip.imshow(colors, aspect="auto", interpolation="nearest")
