"""A penalty in the units of the conic solver, and the way back to a feasible point."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty, Witness
from mtlcvx_reference import traits
from mtlcvx_reference.kernels import kernel_set, kernel_term
from mtlcvx_reference.penalty_forms import Form, added, penalty_form
from mtlcvx_reference.values import Valued, evaluate, evaluate_clustering, evaluate_kernel


class Units(NamedTuple):
    """The solver sees V = W / weights, and the objective divided by ``objective``."""

    weights: float
    objective: float


class Scaled(NamedTuple):
    """A form in the solver's units. After a solve, ``settle(W)`` values it in the user's."""

    form: Form
    settle: Callable[[Array], Valued]


def scaled_penalty(penalty: Penalty, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
    """``R(units.weights * V) / units.objective``; ``blocks`` splits up matrix inequalities."""
    if isinstance(penalty, penalties.Sum):
        terms = [scaled_penalty(term, V, units, blocks) for term in penalty.terms]
        return scaled_sum(terms)
    if isinstance(penalty, penalties.Decomposed):
        return _decomposed(penalty, V, units, blocks)
    if traits.vanishes(penalty):
        return closed(penalty, added([]))
    if isinstance(penalty, traits.KERNEL):
        return _kernel(penalty, V, units, blocks)
    if (degree := traits.degree(penalty)) is not None:
        expression, constraints = penalty_form(penalty, V)
        factor = units.weights**degree / units.objective
        return closed(penalty, Form(factor * expression, constraints))

    # Nothing is known of this penalty, so its units change by substitution alone.
    expression, constraints = penalty_form(penalty, units.weights * V)

    def settle(W: Array) -> Valued:
        # With no closed form, the only W whose penalty is known is the solver's own.
        return evaluate(penalty, W) or Valued(units.weights * solved(V), float(solved(expression)))

    return Scaled(Form(expression / units.objective, list(constraints)), settle)


def closed(penalty: Penalty, form: Form) -> Scaled:
    """A penalty whose value needs nothing but W."""

    def settle(W: Array) -> Valued:
        return evaluate(penalty, W) or Valued(W, 0.0)

    return Scaled(form, settle)


def scaled_sum(terms: list[Scaled]) -> Scaled:
    def settle(W: Array) -> Valued:
        for term in terms:  # Each term may first move W into the set that it allows.
            W = term.settle(W).W
        return _together(W, [term.settle(W) for term in terms])

    return Scaled(added([term.form for term in terms]), settle)


def solved(expression: cp.Expression) -> Array:
    """The value after a solve; zero for a variable that the program never mentions."""
    value = 0.0 if expression.value is None else expression.value
    return np.full(expression.shape, value, dtype=float)


def block_rows(side: int) -> int:
    """The rows of W in each matrix inequality. Clarabel's work, (side + k)^6 / k, is near least."""
    return max(2, side // 3)


def _kernel(penalty: Penalty, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
    spectral = isinstance(penalty, traits.SPECTRAL)
    if spectral and V.shape[0] < V.shape[1]:
        V = V.T
    kernels = kernel_set(penalty, V.shape[1])
    term, constraints = kernel_term(kernels, V, block_rows(V.shape[1]) if blocks else None)
    factor = units.weights ** (traits.degree(penalty) or 2) / units.objective
    if spectral:
        return closed(penalty, Form(factor * (term + kernels.cost), constraints))

    def settle(W: Array) -> Valued:
        K = solved(kernels.K)
        if isinstance(penalty, penalties.TaskClustering):
            return evaluate_clustering(penalty, W, K)
        K = K if kernels.group is None else K[np.ix_(kernels.group, kernels.group)]
        return evaluate_kernel(W, K, float(solved(cp.sum(kernels.cost))), kernels.weight)

    return Scaled(Form(factor * term + kernels.cost / units.objective, constraints), settle)


def _decomposed(
    penalty: penalties.Decomposed, V: cp.Expression, units: Units, blocks: bool
) -> Scaled:
    P = cp.Variable(V.shape, name="P")
    first = scaled_penalty(penalty.first, P, units, blocks)
    second = scaled_penalty(penalty.second, V - P, units, blocks)

    def settle(W: Array) -> Valued:
        p = first.settle(units.weights * solved(P) if W.any() else W)
        q = second.settle(W - p.W)
        parts = [
            part._replace(witness=replace(part.witness, W=part.W), task_matrix=None)
            for part in (p, q)
        ]
        return _together(p.W + q.W, parts)

    return Scaled(added([first.form, second.form]), settle)


def _together(W: Array, terms: list[Valued]) -> Valued:
    return Valued(
        W,
        sum(term.value for term in terms),
        sum(term.cost for term in terms),
        Witness(terms=tuple(term.witness for term in terms)),
        next((term.task_matrix for term in terms if term.task_matrix is not None), None),
    )
