"""Typical sizes of the unknowns, so that no method depends on the units of the data."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem.observations import Observations


def weight_scale(rows: Observations) -> float:
    """The length of a weight vector whose predictions are as large as the targets.

    Dominant features have tiny weights that tell nothing of the others', so they are left out.
    """
    squares = np.delete(rows.column_squares, rows.dominant).sum() or rows.column_squares.sum()
    return float(np.sqrt(rows.origin.prediction_squares / squares)) if squares > 0 else 1.0


def kernel_unit(rows: Observations) -> float:
    """The size of K at which the penalty is about as curved as the loss."""
    curvatures = rows.origin.curvatures * rows.design.task_sums(rows.c * rows.design.row_squares)
    return 1 / (curvatures.max() or 1.0)


def theta_units(rows: Observations, row_curvatures: Array) -> Array:
    """The root of the dual objective's curvature in each theta, given the penalty's part of it."""
    task = rows.design.task
    own = 1 / (rows.origin.curvatures[task] * rows.c)
    total = row_curvatures + own * ~rows.dual_table.piecewise_linear
    return np.sqrt(np.where(total > 0, total, own))
