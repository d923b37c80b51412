"""The primal and dual conic programs, in units that a conic solver can handle."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx_reference.conjugates import scaled_conjugate
from mtlcvx_reference.loss_forms import dual_loss_form, loss_form
from mtlcvx_reference.rows import Rows
from mtlcvx_reference.scaled import Units, scaled_penalty, solved
from mtlcvx_reference.values import Valued

# The hinge's dual variables add up to at most twice the objective, so a weight far above the
# objective changes nothing when capped. Even where it did, the bound would stay a lower bound.
LARGEST_HINGE_WEIGHT = 10.0


class Program(NamedTuple):
    """After ``conic`` is solved, ``read()`` gives W and the intercepts in the user's units."""

    conic: cp.Problem
    read: Callable[[], tuple[Array, Array]]
    settle: Callable[[Array], Valued]


def build(rows: Rows, penalty: penalties.Sum, form: str, units: Units) -> Program:
    y_unit = target_unit(rows)
    y, weights = rows.y / y_unit, rows.weights * y_unit**2 / units.objective
    if rows.loss == "hinge":
        weights = np.minimum(weights, LARGEST_HINGE_WEIGHT)
    A = rows.operator() * (units.weights / y_unit)
    n, size = len(y), max(rows.n_intercepts, 1)
    present = np.full(n, float(rows.n_intercepts > 0))
    B = sparse.csr_array((present, (np.arange(n), rows.intercept_index)), shape=(n, size))

    if form == "dual" and n:
        theta, gain, box = dual_loss_form(rows.loss, y, weights)
        U = cp.reshape(A.T @ theta, rows.shape, order="F")
        (conjugate, constraints), settle = scaled_conjugate(penalty, U, units)
        balance = B.T @ theta == 0
        balances = [balance] if rows.n_intercepts else []
        conic = cp.Problem(cp.Maximize(gain - conjugate), constraints + box + balances)

        def multipliers() -> tuple[Array, Array]:
            V, b = constraints[0].dual_variables[0], balance.dual_variables[0]
            return units.weights * solved(V), y_unit * solved(b)

        return Program(conic, multipliers, settle)

    V = _feature_units(A, rows.shape) @ cp.Variable(rows.shape)
    b = cp.Variable(size, name="b")
    (expression, constraints), settle = scaled_penalty(penalty, V, units, form == "blocks")
    if n:
        f = A @ cp.vec(V, order="F")
        expression += loss_form(rows.loss, y, f + B @ b if rows.n_intercepts else f, weights)

    def variables() -> tuple[Array, Array]:
        return units.weights * solved(V), y_unit * solved(b)

    return Program(cp.Problem(cp.Minimize(expression), constraints), variables, settle)


def target_unit(rows: Rows) -> float:
    """The size of a typical target: 1 for classes."""
    return (rows.loss == "squared" and float(np.sqrt(np.mean(rows.y**2)))) or 1.0


def _feature_units(A: sparse.csr_array, shape: tuple[int, int]) -> sparse.dia_array:
    """A unit for each row of V that keeps its effect on the predictions within 100 of the rest.

    A solver would overlook a feature on a tiny scale, and call the result optimal.
    """
    sizes = np.zeros(shape[0])
    np.maximum.at(sizes, A.indices % shape[0], np.abs(A.data))
    usual = min(sizes.max(), 1.0)
    real = sizes > 1e-13 * sizes.max()  # The others are zero, or its rounding error.
    units = np.ones(shape[0])
    units[real] = np.clip(sizes[real], usual / 100, 100.0) / sizes[real]
    return sparse.diags_array(units)
