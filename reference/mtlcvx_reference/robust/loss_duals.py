"""The losses that the dual form can take.

Each gives the dual variables theta, ``-sum_i c_i loss*(y_i, -theta_i / c_i)``, and their box.
"""

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx_reference import losses

Dual = tuple[cp.Expression, cp.Expression, list[cp.Constraint]]


def _hinge(y: Array, c: Array, a: cp.Variable) -> Dual:
    return cp.multiply(c * y, a), c @ a, [a >= 0, a <= 1]


def _squared_hinge(y: Array, c: Array, a: cp.Variable) -> Dual:
    size = cp.multiply(np.sqrt(c), a)
    return cp.multiply(y, size), cp.sum(size) - cp.sum_squares(a) / 4, [a >= 0]


def _logistic(y: Array, c: Array, a: cp.Variable) -> Dual:
    return cp.multiply(c * y, a), c @ (cp.entr(a) + cp.entr(1 - a)), []


def _squared(y: Array, c: Array, a: cp.Variable) -> Dual:
    theta = cp.multiply(np.sqrt(c), a)
    return theta, y @ theta - cp.sum_squares(a) / 2, []


DUALS = {
    losses.hinge: _hinge,
    losses.squared_hinge: _squared_hinge,
    losses.logistic: _logistic,
    losses.squared: _squared,
}
