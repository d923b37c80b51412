"""The logistic loss as a weighted squared loss, for where exponential cones lose their digits.

They do so on separable data with little regularisation, where each loss is 1e-7 or less.
"""

from dataclasses import replace

import numpy as np
from scipy.special import entr, expit

from mtlcvx.arrays import Array
from mtlcvx.losses import as_loss
from mtlcvx_reference import losses
from mtlcvx_reference.robust.loss_values import LossValues
from mtlcvx_reference.rows import Rows


def applies(rows: Rows) -> bool:
    batches = rows.only(~rows.is_prior).batches
    return {losses.loss_form.of(batch.loss) for batch in batches} == {losses.logistic}


def quadratic_model(rows: Rows, f: Array) -> Rows:
    """Least squares with the slope and curvature that the logistic loss has at f."""
    slope = np.maximum(expit(-rows.y * (f + rows.offset)), 1e-100)
    damping = np.maximum(1 - slope, 1e-3)  # Keeps the targets of badly misclassified rows near.
    y, weights = f + rows.y / damping, rows.weights * slope * damping
    y, weights = np.where(rows.is_prior, [rows.y, rows.weights], [y, weights])
    squared = (as_loss("squared"),) * rows.n_tasks
    return replace(rows, losses=squared, y=y, weights=weights, offset=0 * rows.offset)


def step_length(loss: LossValues, f: Array, proposed: Array, penalty_change: float) -> float:
    """The best of 1, 1/2, 1/4, ... and 0. A convex penalty changes at most in proportion."""
    steps = 0.5 ** np.arange(12)
    change = [loss.total(f + s * (proposed - f)) + s * penalty_change for s in steps]
    return float(steps[np.argmin(change)]) if min(change) < loss.total(f) else 0.0


def bound_shift(rows: Rows, model: Rows, f: Array) -> float:
    """What turns the model's dual objective into the logistic one, at the model's solution f.

    The two share the dual point and the penalty's conjugate, and differ in the loss's.
    """
    data = ~rows.is_prior
    rows, model, f = rows.only(data), model.only(data), f[data]
    theta = model.weights * (model.y - f)
    slope = rows.y * theta / rows.weights
    inside = np.clip(slope, 0.0, 1.0)
    entropy = entr(inside) - (1 - inside) * np.log1p(-np.minimum(inside, 1 - 1e-16))
    outside = np.abs(
        (slope - inside) * (f + rows.offset)
    )  # What moving theta into its box can cost.
    return float(rows.weights @ (entropy - outside) - theta @ ((model.y + f) / 2 + rows.offset))
