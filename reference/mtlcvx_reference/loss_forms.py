"""Each loss as a CVXPY expression, as a conjugate, and as numbers."""

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array


def loss_form(loss: str, y: Array, f: cp.Expression, weights: Array) -> cp.Expression:
    """``sum_i weights_i * loss(y_i, f_i)`` for the predictions f."""
    margin = cp.multiply(y, f)
    match loss:
        case "hinge":
            return weights @ cp.pos(1 - margin)
        case "squared_hinge":
            return cp.sum_squares(cp.pos(cp.multiply(np.sqrt(weights), 1 - margin)))
        case "logistic":
            return weights @ cp.logistic(-margin)
        case "squared":
            return cp.sum_squares(cp.multiply(np.sqrt(weights), y - f)) / 2
    raise ValueError(f"The reference has no loss named {loss!r}.")


def dual_loss_form(
    loss: str, y: Array, weights: Array
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """The dual variables theta, ``-sum_i c_i loss*(y_i, -theta_i / c_i)``, and their box."""
    a = cp.Variable(len(y), name="a")
    if loss in ("squared", "squared_hinge"):
        theta = cp.multiply(np.sqrt(weights), a)
        if loss == "squared":
            return theta, y @ theta - cp.sum_squares(a) / 2, []
        return cp.multiply(y, theta), cp.sum(theta) - cp.sum_squares(a) / 4, [a >= 0]
    theta = cp.multiply(weights * y, a)
    if loss == "hinge":
        return theta, weights @ a, [a >= 0, a <= 1]
    return theta, weights @ (cp.entr(a) + cp.entr(1 - a)), []


def loss_values(loss: str, y: Array, f: Array) -> Array:
    """The loss of each row."""
    if loss == "squared":
        return (y - f) ** 2 / 2
    if loss == "logistic":
        return np.logaddexp(0.0, -y * f)
    shortfall = np.maximum(1 - y * f, 0.0)
    return shortfall if loss == "hinge" else shortfall**2
