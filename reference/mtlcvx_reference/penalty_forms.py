"""Each penalty in CVXPY."""

from functools import singledispatch
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx_reference.kernels import kernel_set, kernel_term


class Form(NamedTuple):
    """A penalty is the least value of ``expression`` under ``constraints``."""

    expression: cp.Expression
    constraints: list[cp.Constraint]


@singledispatch
def penalty_form(penalty: penalties.Penalty, W: cp.Expression) -> Form:
    """The penalty of the D x T expression W, as an expression and its constraints.

    Give a new class of penalty its form with ``@penalty_form.register``.
    """
    raise TypeError(f"{type(penalty).__name__} has no CVXPY form: register it with penalty_form.")


@penalty_form.register
def _ridge(penalty: penalties.Ridge, W: cp.Expression) -> Form:
    return Form(penalty.strength / 2 * cp.sum_squares(W), [])


@penalty_form.register
def _l1(penalty: penalties.L1, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.abs(W)), [])


@penalty_form.register
def _l21(penalty: penalties.L21, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.norm(W, 2, axis=1)), [])


@penalty_form.register
def _task_l21(penalty: penalties.TaskL21, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.norm(W, 2, axis=0)), [])


@penalty_form.register
def _l1_inf(penalty: penalties.L1Inf, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.max(cp.abs(W), axis=1)), [])


@penalty_form.register
def _fused(penalty: penalties.Fused, W: cp.Expression) -> Form:
    if W.shape[1] == 1:
        return Form(cp.Constant(0.0), [])
    return Form(penalty.alpha * cp.sum(cp.abs(W[:, 1:] - W[:, :-1])), [])


@penalty_form.register
def _trace_norm(penalty: penalties.TraceNorm, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.normNuc(W), [])


@penalty_form.register(penalties.TaskCovariance)
@penalty_form.register(penalties.Clustered)
@penalty_form.register(penalties.LearnedKernel)
def _learned_kernel(penalty: penalties.Penalty, W: cp.Expression) -> Form:
    kernels = kernel_set(penalty, W.shape[1])
    expression, constraints = kernel_term(kernels, W)
    return Form(expression + kernels.cost, constraints)


@penalty_form.register
def _pooled(penalty: penalties.Pooled, W: cp.Expression) -> Form:
    equal = [W[:, 1:] == W[:, :-1]] if W.shape[1] > 1 else []
    return Form(penalty.strength / 2 * cp.sum_squares(W[:, 0]), equal)


@penalty_form.register
def _mean_regularized(penalty: penalties.MeanRegularized, W: cp.Expression) -> Form:
    centre = cp.Variable((W.shape[0], 1), name="mean")
    mean = [centre == cp.sum(W, axis=1, keepdims=True) / W.shape[1]]
    deviations = W - centre @ np.ones((1, W.shape[1]))
    return Form(penalty.strength / 2 * cp.sum_squares(deviations), mean)


@penalty_form.register
def _task_graph(penalty: penalties.TaskGraph, W: cp.Expression) -> Form:
    s, t = np.nonzero(np.triu(penalty.matrix, 1))
    if len(s) == 0:
        return Form(cp.Constant(0.0), [])
    roots = np.tile(np.sqrt(penalty.strength * penalty.matrix[s, t]), (W.shape[0], 1))
    return Form(cp.sum_squares(cp.multiply(roots, W[:, s] - W[:, t])) / 2, [])


@penalty_form.register
def _task_contrasts(penalty: penalties.TaskContrasts, W: cp.Expression) -> Form:
    return Form(penalty.strength / 2 * cp.sum_squares(W @ penalty.matrix), [])


@penalty_form.register
def _task_kernel(penalty: penalties.TaskKernel, W: cp.Expression) -> Form:
    whitening, null_space = split_kernel(penalty.matrix)
    in_range = [W @ null_space == 0] if null_space.size else []
    whitened = W @ whitening if whitening.size else cp.Constant(0.0)
    return Form(penalty.strength / 2 * cp.sum_squares(whitened), in_range)


@penalty_form.register
def _sum(penalty: penalties.Sum, W: cp.Expression) -> Form:
    return added([penalty_form(term, W) for term in penalty.terms])


@penalty_form.register
def _decomposed(penalty: penalties.Decomposed, W: cp.Expression) -> Form:
    P, Q = cp.Variable(W.shape, name="P"), cp.Variable(W.shape, name="Q")
    expression, constraints = added(
        [penalty_form(penalty.first, P), penalty_form(penalty.second, Q)]
    )
    return Form(expression, [P + Q == W, *constraints])


def added(forms: list[Form]) -> Form:
    """The sum of the expressions, under all the constraints."""
    total = sum((expression for expression, _ in forms), cp.Constant(0.0))
    return Form(total, [constraint for _, constraints in forms for constraint in constraints])


def split_kernel(K: Array) -> tuple[Array, Array]:
    """A matrix B with B B' = K^+, and an orthonormal basis of the null space of K."""
    values, vectors = np.linalg.eigh(K)
    positive = values > 1e-14 * len(K) * values[-1]
    return vectors[:, positive] / np.sqrt(values[positive]), vectors[:, ~positive]
