"""Each penalty in CVXPY."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx.penalties.transposed import Transposed
from mtlcvx.prototyping import CvxpyPenalty, LearnedTaskKernel
from mtlcvx.prototyping.atoms import as_written, called
from mtlcvx_reference.kernels import KernelSet, kernel_term, links
from mtlcvx_reference.registry import Registry


class Form(NamedTuple):
    """A penalty in CVXPY. Its value is the minimum of an expression under constraints.

    Attributes
    ----------
    expression : cvxpy.Expression
        A convex scalar expression of W, and perhaps of other variables.
    constraints : list of cvxpy.Constraint
        The constraints on those variables.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import mtlcvx_reference
    >>> from mtlcvx import penalties
    >>> form = mtlcvx_reference.penalty_form(penalties.L1(0.5), cp.Constant(np.eye(2)))
    >>> print(form.expression.value, form.constraints)
    1.0 []
    """

    expression: cp.Expression
    constraints: list[cp.Constraint]


@Registry
def penalty_form(penalty: penalties.Penalty, W: cp.Expression) -> Form:
    """State a penalty in CVXPY.

    Register the form of your own class of penalty with ``@penalty_form.register``.

    Parameters
    ----------
    penalty : mtlcvx.Penalty
        The penalty.
    W : cvxpy.Expression of shape (n_features, n_tasks)
        The weights.

    Returns
    -------
    Form
        An expression and its constraints.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import mtlcvx_reference
    >>> from mtlcvx import penalties
    >>> W = cp.Variable((1, 2))
    >>> expression, constraints = mtlcvx_reference.penalty_form(penalties.L21(1.0), W)
    >>> smallest = cp.Problem(cp.Minimize(expression), [*constraints, cp.sum(W) == 2])
    >>> print(f"{smallest.solve(cp.CLARABEL):.3f}")
    1.414
    """
    form = penalty_form.of(penalty)
    if form in kernel_set.forms:
        kernels = kernel_set(penalty, W.shape[1])
        expression, constraints = kernel_term(kernels, W)
        return Form(expression + kernels.cost, constraints)
    return _exactly(penalty, *called(form, penalty, W))


@partial(Registry, beside=penalty_form)
def kernel_set(penalty: penalties.Penalty, size: int) -> KernelSet:
    """State in CVXPY the task kernels over which a penalty is a minimum.

    Register such a penalty of your own with ``@kernel_set.register``, in place of `penalty_form`.

    Parameters
    ----------
    penalty : mtlcvx.Penalty
        A penalty that learns a task kernel.
    size : int
        The number of tasks.

    Returns
    -------
    KernelSet
        The kernel as a CVXPY expression, with its constraints and its cost.

    Examples
    --------
    >>> import mtlcvx_reference
    >>> from mtlcvx import penalties
    >>> mtlcvx_reference.kernel_set(penalties.TaskClustering(kappa=0.1), 3).K.shape
    (3, 3)
    """
    form = kernel_set.of(penalty)
    if form not in kernel_set.forms:
        raise TypeError(f"{type(penalty).__name__} is not stated by a set of kernels.")
    kernels = called(form, penalty, size)
    cost, constraints = _exactly(penalty, kernels.cost, kernels.constraints)
    return replace(kernels, cost=cost, constraints=constraints)


def through_gram(when: Callable[[Any], bool] = lambda penalty: True) -> Callable[[Any], Any]:
    """Optional, for wide data: declares that a form depends on W only through W'W."""

    def declare(form: Callable[..., Form]) -> Callable[..., Form]:
        THROUGH_GRAM[form] = when
        return form

    return declare


THROUGH_GRAM: dict[Callable[..., Any], Callable[[Any], bool]] = {}


@penalty_form.register
@through_gram(when=lambda penalty: penalty.factors is None)
def ridge(penalty: penalties.Ridge, W: cp.Expression) -> Form:
    return Form(penalty.strength / 2 * cp.sum_squares(by_factors(penalty, W, power=0.5)), [])


@penalty_form.register
def l1(penalty: penalties.L1, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.abs(by_factors(penalty, W))), [])


@penalty_form.register
def l21(penalty: penalties.L21, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.norm(by_factors(penalty, W), 2, axis=1)), [])


@penalty_form.register
@through_gram()
def task_l21(penalty: penalties.TaskL21, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.norm(W, 2, axis=0)), [])


@penalty_form.register
def l1_inf(penalty: penalties.L1Inf, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.sum(cp.max(cp.abs(W), axis=1)), [])


@penalty_form.register
def fused(penalty: penalties.Fused, W: cp.Expression) -> Form:
    if W.shape[1] == 1:
        return Form(cp.Constant(0.0), [])
    return Form(penalty.alpha * cp.sum(cp.abs(W[:, 1:] - W[:, :-1])), [])


@penalty_form.register
def group_norm(penalty: penalties.GroupNorm, W: cp.Expression) -> Form:
    total = cp.Constant(0.0)
    for tasks in penalty.task_groups or [range(W.shape[1])]:
        columns = W[:, list(tasks)]
        if penalty.feature_groups is None:
            total += cp.sum(cp.norm(columns, 2, axis=1))
        else:
            total += sum(cp.norm(columns[list(rows)], "fro") for rows in penalty.feature_groups)
    return Form(penalty.alpha * total, [])


@penalty_form.register
@through_gram()
def network_lasso(penalty: penalties.NetworkLasso, W: cp.Expression) -> Form:
    s, t, edge_weights = sparse.find(sparse.triu(penalty.graph, 1))
    if len(s) == 0:
        return Form(cp.Constant(0.0), [])
    return Form(penalty.alpha * edge_weights @ cp.norm(W[:, s] - W[:, t], 2, axis=0), [])


@penalty_form.register
def bounds(penalty: penalties.Bounds, W: cp.Expression) -> Form:
    lower, upper = (np.broadcast_to(each, W.shape) for each in (penalty.lower, penalty.upper))
    below, above = lower > -np.inf, upper < np.inf
    constraints = [W[below] >= lower[below]] if below.any() else []
    constraints += [W[above] <= upper[above]] if above.any() else []
    return Form(cp.Constant(0.0), constraints)


@penalty_form.register
def ball(penalty: penalties.Ball, W: cp.Expression) -> Form:
    norm, constraints = penalty_form(penalty.norm, W)
    return Form(cp.Constant(0.0), [norm <= penalty.radius, *constraints])


@penalty_form.register
@through_gram()
def trace_norm(penalty: penalties.TraceNorm, W: cp.Expression) -> Form:
    return Form(penalty.alpha * cp.normNuc(W), [])


@kernel_set.register
def task_covariance(penalty: penalties.TaskCovariance, size: int) -> KernelSet:
    Omega = cp.Variable((size, size), symmetric=True, name="Omega")
    weight = penalty.strength * size / penalty.n_tasks
    return KernelSet(Omega, [cp.trace(Omega) == size], weight=weight)


@kernel_set.register
def clustered(penalty: penalties.Clustered, size: int) -> KernelSet:
    eta, identity = penalty.rho2 / penalty.rho1, np.eye(size)
    M: cp.Expression = cp.Constant(identity)
    constraints = []
    if penalty.n_clusters < size:  # Otherwise the set is the single point I, and has no interior.
        M = cp.Variable((size, size), symmetric=True, name="M")
        constraints = [M >> 0, identity - M >> 0, cp.trace(M) == penalty.n_clusters]
    K = (M + eta * identity) / (1 + eta)
    return KernelSet(K, constraints, weight=2 * penalty.rho1 * eta)


@kernel_set.register
def task_clustering(penalty: penalties.TaskClustering, size: int) -> KernelSet:
    # Must-linked tasks are merged, since E[s, t] == 1 would leave the set without an interior.
    group, apart = links(penalty, size)
    members = np.bincount(group)
    E = cp.Variable(apart.shape, symmetric=True, name="E")
    constraints = [cp.diag(E) == 1]  # With the psd cone, this implies E <= 1.
    if (free := np.triu(~apart, 1)).any():
        constraints.append(E[free] >= 0)
    if apart.any():
        constraints.append(E[np.triu(apart)] == 0)
    # kappa * sum(E), with the constant diagonal kept out of the conic solver's objective.
    pairs = np.outer(members, members) - np.diag(members**2)
    cost = penalty.kappa * (cp.sum(cp.multiply(pairs, E)) + members @ members)
    return KernelSet(E, constraints, cost, group=group if penalty.must_link else None)


@penalty_form.register
@through_gram()
def pooled(penalty: penalties.Pooled, W: cp.Expression) -> Form:
    equal = [W[:, 1:] == W[:, :-1]] if W.shape[1] > 1 else []
    return Form(penalty.strength / 2 * cp.sum_squares(W[:, 0]), equal)


@penalty_form.register
@through_gram(when=lambda penalty: np.ndim(penalty.alpha) == np.ndim(penalty.beta) == 0)
def hierarchical(penalty: penalties.Hierarchical, W: cp.Expression) -> Form:
    alpha, beta = (np.full((W.shape[0], 1), np.c_[s]) for s in (penalty.alpha, penalty.beta))
    mean, tied = cp.Variable((W.shape[0], 1)), np.isinf(beta)
    deviations = W - mean @ np.ones((1, W.shape[1]))
    total = cp.sum(cp.multiply(alpha, cp.square(mean)))
    total += cp.sum(cp.multiply(np.where(tied, 0.0, beta), cp.square(deviations)))
    return Form(total / 2, [deviations[np.flatnonzero(tied)] == 0] if tied.any() else [])


@penalty_form.register
@through_gram()
def mean_regularized(penalty: penalties.MeanRegularized, W: cp.Expression) -> Form:
    centre = cp.Variable((W.shape[0], 1))
    mean = [centre == cp.sum(W, axis=1, keepdims=True) / W.shape[1]]
    deviations = W - centre @ np.ones((1, W.shape[1]))
    return Form(penalty.strength / 2 * cp.sum_squares(deviations), mean)


@penalty_form.register
@through_gram()
def task_graph(penalty: penalties.TaskGraph, W: cp.Expression) -> Form:
    s, t, edge_weights = sparse.find(sparse.triu(penalty.matrix, 1))
    if len(s) == 0:
        return Form(cp.Constant(0.0), [])
    roots = sparse.diags_array(np.sqrt(penalty.strength * edge_weights), format="csc")
    return Form(cp.sum_squares((W[:, s] - W[:, t]) @ roots) / 2, [])


@penalty_form.register
@through_gram()
def task_contrasts(penalty: penalties.TaskContrasts, W: cp.Expression) -> Form:
    return Form(penalty.strength / 2 * cp.sum_squares(W @ penalty.matrix), [])


@penalty_form.register
@through_gram()
def task_kernel(penalty: penalties.TaskKernel, W: cp.Expression) -> Form:
    whitening, null_space = split_kernel(penalty.matrix)
    in_range = [W @ null_space == 0] if null_space.size else []
    whitened = W @ whitening if whitening.size else cp.Constant(0.0)
    return Form(penalty.strength / 2 * cp.sum_squares(whitened), in_range)


@penalty_form.register
def summed(penalty: penalties.Sum, W: cp.Expression) -> Form:
    return added([penalty_form(term, W) for term in penalty.terms])


@penalty_form.register
def multiple(penalty: penalties.Multiple, W: cp.Expression) -> Form:
    expression, constraints = penalty_form(penalty.penalty, W)
    return Form(penalty.factor * expression, constraints)


@penalty_form.register
def decomposed(penalty: penalties.Decomposed, W: cp.Expression) -> Form:
    P, Q = cp.Variable(W.shape, name="P"), cp.Variable(W.shape, name="Q")
    expression, constraints = added(
        [penalty_form(penalty.first, P), penalty_form(penalty.second, Q)]
    )
    return Form(expression, [P + Q == W, *constraints])


@penalty_form.register
def on_weights(penalty: CvxpyPenalty, W: cp.Expression) -> Form:
    return Form(*penalty.form(W))


@kernel_set.register
def on_kernel(penalty: LearnedTaskKernel, size: int) -> KernelSet:
    K = cp.Variable((size, size), symmetric=True, name="K")
    cost, constraints = penalty.form(K)
    return KernelSet(K, constraints, cost)


@penalty_form.register
def transposed(penalty: Transposed, W: cp.Expression) -> Form:
    return penalty_form(penalty.on_transpose, W.T)


def by_factors(penalty: Any, W: cp.Expression, power: float = 1.0) -> cp.Expression:
    """W, with each row multiplied by a power of its feature's factor."""
    if penalty.factors is None:
        return W
    return sparse.diags_array(penalty.factors**power, format="csr") @ W


def added(forms: list[Form]) -> Form:
    """The sum of the expressions, under all the constraints."""
    total = sum((expression for expression, _ in forms), cp.Constant(0.0))
    return Form(total, [constraint for _, constraints in forms for constraint in constraints])


def split_kernel(K: Array) -> tuple[Array, Array]:
    """A matrix B with B B' = K^+, and an orthonormal basis of the null space of K."""
    values, vectors = np.linalg.eigh(K)
    positive = values > 1e-14 * len(K) * values[-1]
    return vectors[:, positive] / np.sqrt(values[positive]), vectors[:, ~positive]


def _exactly(penalty: penalties.Penalty, expression: Any, constraints: Any) -> Form:
    name, expression = f"The form of {type(penalty).__name__}", cp.Expression.cast(expression)
    return Form(as_written(expression, name), [as_written(each, name) for each in constraints])
