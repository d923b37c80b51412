"""Pictures of task relations, solves, paths and predictions.

Each function draws on ``ax``, or on a new figure of a suitable size, and returns the axes.
"""

from mtlcvx.plots.boundaries import decision_boundaries
from mtlcvx.plots.convergence import bounds, gap
from mtlcvx.plots.effect_sizes import effects
from mtlcvx.plots.optimality import residuals
from mtlcvx.plots.paths import score_path, weight_path
from mtlcvx.plots.rankings import gains, top_features
from mtlcvx.plots.relations import hinton, task_coordinates, task_matrix

__all__ = [
    "bounds",
    "decision_boundaries",
    "effects",
    "gains",
    "gap",
    "hinton",
    "residuals",
    "score_path",
    "task_coordinates",
    "task_matrix",
    "top_features",
    "weight_path",
]
