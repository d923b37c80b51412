"""Figures 1 and 2."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from mtlcvx import plots, task_matrices
from reproductions.asap.comparison import asap_fits
from reproductions.asap.structure import TOYS, Structure, make
from reproductions.pages import describe
from reproductions.selection import Parameters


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
    """For each fit and its thresholds, E and the leading rows of G. Ticks give the threshold."""
    size = (10, 3.8 * len(panels))
    figure, axes = plt.subplots(len(panels), 2, figsize=size, layout="constrained")
    for (found, thresholds), (left, right) in zip(panels, axes, strict=True):
        names = [f"≥{thresholds[cluster]}" for cluster in found.clusters]
        G = task_matrices.factor(found.E, tol=1e-3)
        plots.task_matrix(found.E, names, dendrogram=False, ax=left)
        plots.task_coordinates(G, names, n_vectors=4, dendrogram=False, ax=right)
        left.set_title(f"$E$: {len(names)} tasks, {describe(found.parameters)}")
        right.set_title("$G$")
    return figure
