"""Figures 1-3."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from mtlcvx import TaskData, formulations, plots, solve
from mtlcvx.arrays import Array


def cutting_planes() -> Figure:
    """BMRM's own first cuts, on a problem with one weight."""
    data = TaskData([[1.0], [2.0], [1.5], [0.8]], [1, 1, 1, -1], [0, 0, 0, 0])
    ridge = 0.02
    problem = formulations.mtrl(data, ridge, 0.0, "logistic")
    cuts = solve(problem, solver="bmrm", tol=1e-3, warm_start=np.array([[-0.5]])).history.details

    def objective(ws: Any) -> Array:
        return np.array([problem.task_losses(np.array([[w]]))[0] + ridge / 2 * w**2 for w in ws])

    w = np.linspace(-1, 4, 400)
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for count, ax in enumerate(axes, start=2):
        points = [cut.point.item() for cut in cuts[:count]]
        # The regulariser is kept whole, so each plane of the risk bounds J by a parabola.
        bounds = np.array([cut.slope.item() * w + cut.offset for cut in cuts[:count]])
        bounds += ridge / 2 * w**2
        model = bounds.max(axis=0)
        ax.plot(w, objective(w), color="black", label="objective $J$")
        ax.plot(w, bounds.T, color="0.6", linewidth=0.7, linestyle="--")
        ax.plot(w, model, color="#0072b2", label="model $J_t$")
        ax.axhspan(model.min(), objective(points).min(), color="0.88", label="gap")
        ax.plot(points, objective(points), "ko", label="cut points")
        ax.plot(w[model.argmin()], model.min(), "o", color="#d7191c", label="minimum of $J_t$")
        ax.set(title=f"{count} cuts", xlabel="$w$", xlim=w[[0, -1]], ylim=(-0.1, 1.2))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def hintons(matrices: dict[str, Any], n_columns: int, inches: float) -> Figure:
    """A Hinton diagram for each title, with tasks numbered from 1."""
    n_rows = -(-len(matrices) // n_columns)
    figure = plt.figure(figsize=(inches * n_columns, inches * n_rows), layout="constrained")
    for position, (title, matrix) in enumerate(matrices.items(), start=1):
        ax = figure.add_subplot(n_rows, n_columns, position, title=title)
        plots.hinton(matrix, range(1, len(matrix) + 1), ax=ax)
    return figure
