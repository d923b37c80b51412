"""The primal and dual conic programs, in units that a conic solver can handle."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx_reference.losses import OF_RESIDUAL, OfResidual, hinge, loss_form
from mtlcvx_reference.robust.composite_terms import SumTerm
from mtlcvx_reference.robust.loss_duals import DUALS
from mtlcvx_reference.robust.loss_values import stated
from mtlcvx_reference.robust.terms import solved
from mtlcvx_reference.robust.units import Units
from mtlcvx_reference.robust.values import Valued
from mtlcvx_reference.rows import Rows

# The hinge's dual variables add up to at most twice the objective, so a weight far above the
# objective changes nothing when capped. Even where it did, the bound would stay a lower bound.
LARGEST_HINGE_WEIGHT = 10.0


class Program(NamedTuple):
    """After ``conic`` is solved, ``read()`` gives W, b and theta in the user's units."""

    conic: cp.Problem
    read: Callable[[], tuple[Array, Array, Array]]
    settle: Callable[[Array], Valued]


class ScaledLoss(NamedTuple):
    """``factor`` times the loss's form on these targets and weights."""

    loss: object
    members: Array
    y: Array
    weights: Array
    factor: float


def build(rows: Rows, penalty: SumTerm, form: str, units: Units) -> Program:
    y_unit, index = target_units(rows), rows.intercept_index
    losses, offset = _scaled_losses(rows, y_unit, units), rows.offset / y_unit
    A = sparse.diags_array(units.weights / y_unit, shape=(len(index),) * 2) @ rows.operator()
    b_unit = np.zeros(max(rows.n_intercepts, 1))
    np.maximum.at(b_unit, index, y_unit * (rows.n_intercepts > 0))
    entries = b_unit[index] / y_unit, (np.arange(len(index)), index)
    B = sparse.csr_array(entries, shape=(len(index), len(b_unit)))
    if rows.shrunk and rows.is_prior.any():
        B = sparse.hstack([B, sparse.csr_array(1.0 * rows.is_prior[:, None])], format="csr")

    def answer(V: Any, b: Any, thetas: Iterable[Any]) -> tuple[Array, Array, Array]:
        theta = np.zeros(len(index))
        for loss, own in zip(losses, thetas, strict=True):
            theta[loss.members] = solved(own)
        W, intercept = units.weights * solved(V), b_unit * solved(b)[: len(b_unit)]
        return W, intercept, theta * units.objective / y_unit

    if form == "dual" and losses:
        thetas, gains, boxes = zip(
            *(DUALS[loss_form.of(own)](y, c, cp.Variable(len(y))) for own, _, y, c, _ in losses),
            strict=True,
        )
        theta, order = cp.hstack(thetas), np.concatenate([each.members for each in losses])
        U = cp.reshape(A[order].T @ theta, rows.shape, order="F")
        (conjugate, constraints), settle = penalty.dual_form(U, units)
        balance = B[order].T @ theta == 0
        constraints += [*chain(*boxes), *([balance] if rows.n_intercepts else [])]
        gain = sum(gains) - offset[order] @ theta - conjugate

        read = partial(answer, constraints[0].dual_variables[0], balance.dual_variables[0], thetas)
        return Program(cp.Problem(cp.Maximize(gain), constraints), read, settle)

    feature_units = _feature_units(sparse.csr_array(A), rows.shape)
    V = feature_units @ cp.Variable(rows.shape)
    b = cp.Variable(B.shape[1], name="b")
    (expression, constraints), settle = penalty.scaled(V, units, form == "blocks")
    constraints = [_magnified(each, feature_units.diagonal()) for each in constraints]
    addends, multipliers = [expression], []
    for loss, i, y, weights, factor in losses:
        f = A[i] @ cp.vec(V, order="F") + offset[i]
        f = f + B[i] @ b if rows.n_intercepts else f
        nudge = cp.Variable(len(i))  # Theta is the multiplier that holds it at zero.
        addends.append(factor * cp.sum(stated(loss, y, f + nudge, weights)))
        constraints.append(nudge == 0)
        multipliers.append(constraints[-1].dual_variables[0])
    read = partial(answer, V, b, multipliers)
    return Program(cp.Problem(cp.Minimize(sum(addends)), constraints), read, settle)


def target_units(rows: Rows) -> Array:
    """For each observation, the size of a typical target of its loss; 1 if that has no unit."""
    units = np.ones(len(rows.y))
    for loss, i, _ in rows.batches:
        if loss_form.of(loss) in OF_RESIDUAL:
            units[i] = np.sqrt(np.mean(rows.y[i] ** 2)) or 1.0
    units[rows.is_prior] = units[~rows.is_prior].max(initial=0.0)
    return units


def _scaled_losses(rows: Rows, y_unit: Array, units: Units) -> list[ScaledLoss]:
    scaled = []
    loss: Any
    for loss, i, by_row in rows.batches:
        form, unit, weights = loss_form.of(loss), y_unit[i[0]], rows.weights[i]
        degree, lengths = OF_RESIDUAL.get(form, OfResidual(0))
        if lengths:
            loss = replace(loss, **{name: getattr(loss, name) / unit for name in lengths})
        factor = unit**degree / units.objective
        if by_row:  # Inside the form, the factor also scales the variables that CVXPY adds.
            weights, factor = factor * weights, 1.0
        if form is hinge and not rows.offset.any():
            weights = np.minimum(weights, LARGEST_HINGE_WEIGHT)
        scaled.append(ScaledLoss(loss, i, rows.y[i] / unit, weights, factor))
    return scaled


def _magnified(constraint: cp.Constraint, units: Array) -> cp.Constraint:
    """An equation with a row for each feature, made to bind a huge feature's tiny weights too."""
    by_feature = isinstance(constraint, Equality) and constraint.shape[:1] == units.shape
    if not by_feature or units.min() > 1e-3:
        return constraint
    return sparse.diags_array(1 / np.minimum(units, 1.0)) @ constraint.expr == 0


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
