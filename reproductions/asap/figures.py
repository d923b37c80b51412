"""Figures 1 and 2."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from mtlcvx import plots, task_matrices
from reproductions.asap.structure import Illustration, Structure, make


def toys(first_seed: dict[str, Illustration]) -> Figure:
    """For each toy, the rows and boundaries coloured by true cluster, and E."""
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    for (name, found), (left, right) in zip(first_seed.items(), axes, strict=True):
        made = make(name, seed=0)
        plots.decision_boundaries(made.train, found.W, clusters=made.clusters + 1, ax=left)
        plots.task_matrix(found.chosen.E, made.train.tasks + 1, dendrogram=False, ax=right)
        left.set_title(name)
        right.set_title(f"$E$ for {name}")
    return figure


def reviews(panels: list[tuple[Structure, tuple[int, ...]]]) -> Figure:
    """For each fit and its thresholds, E and the leading rows of G. Ticks give the threshold."""
    size = (10, 4.2 * len(panels))
    figure, axes = plt.subplots(len(panels), 2, figsize=size, layout="constrained")
    for (found, thresholds), (left, right) in zip(panels, axes, strict=True):
        names = [f"≥{thresholds[cluster]}" for cluster in found.clusters]
        G = task_matrices.factor(found.E, tol=1e-3)
        plots.task_matrix(found.E, names, dendrogram=False, ax=left)
        plots.task_coordinates(G, names, n_vectors=4, dendrogram=False, ax=right)
        left.set_title(f"$E$, {len(names)} tasks")
        right.set_title(f"$G$, {len(names)} tasks")
    return figure
