"""The conjugates R*(U) behind the dual form, for a ridge plus at most one kernel penalty.

Each bounds U'U by a small matrix. That inequality is sparse, and Clarabel splits it up itself.
"""

import cvxpy as cp
import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty
from mtlcvx_reference import traits
from mtlcvx_reference.kernels import links
from mtlcvx_reference.penalty_forms import Form, added
from mtlcvx_reference.scaled import Scaled, Units, closed, scaled_sum
from mtlcvx_reference.values import Valued, evaluate_clustering


def has_conjugate(penalty: Penalty) -> bool:
    terms = [term for term in penalties.Sum(penalty).terms if not traits.vanishes(term)]
    others = [term for term in terms if not isinstance(term, penalties.Ridge)]
    kinds = (*traits.SPECTRAL, penalties.TaskClustering)
    return len(others) == 1 and isinstance(others[0], kinds)


def scaled_conjugate(penalty: penalties.Sum, U: cp.Expression, units: Units) -> Scaled:
    """The conjugate of `scaled_penalty`: the least sum of conjugates over the splits of U."""
    terms, shares = [], []
    for term in penalty.terms:
        if traits.vanishes(term):
            terms.append(closed(term, added([])))
            continue
        factor = units.weights ** (traits.degree(term) or 2) / units.objective
        # Each share is measured in the unit that leaves its conjugate without a coefficient.
        share = cp.Variable(U.shape)
        if isinstance(term, penalties.TaskClustering):
            unit, scaled = np.sqrt(factor), _task_clustering(term, share, units)
        else:
            unit, form = _closed_conjugate(term, share, factor)
            scaled = closed(term, form)
        terms.append(scaled)
        shares.append(unit * share)
    (expression, constraints), settle = scaled_sum(terms)
    # The multiplier of this first constraint is V.
    return Scaled(Form(expression, [U - sum(shares) == 0, *constraints]), settle)


def _closed_conjugate(penalty: Penalty, U: cp.Expression, factor: float) -> tuple[float, Form]:
    U = U.T if U.shape[0] < U.shape[1] else U
    identity = np.eye(U.shape[1])
    match penalty:
        case penalties.Ridge(strength=strength):
            return np.sqrt(factor * strength), Form(cp.sum_squares(U) / 2, [])
        case penalties.TraceNorm(alpha=alpha):
            return factor * alpha, Form(cp.Constant(0.0), [_gram_below(U, identity)])
        case penalties.TaskCovariance(strength=strength, n_tasks=T):
            top = cp.Variable()  # The largest eigenvalue of U'U.
            return np.sqrt(factor * strength / T), Form(top / 2, [_gram_below(U, top * identity)])
    assert isinstance(penalty, penalties.Clustered)
    eta, k = penalty.rho2 / penalty.rho1, min(penalty.n_clusters, len(identity))
    level, Z = cp.Variable(nonneg=True), cp.Variable(identity.shape, PSD=True)
    largest = k * level + cp.trace(Z)  # The sum of the k largest eigenvalues of U'U.
    expression = (eta * cp.sum_squares(U) + largest) / (2 * (1 + eta))
    form = Form(expression, [_gram_below(U, level * identity + Z)])
    return np.sqrt(2 * factor * penalty.rho2), form


def _task_clustering(penalty: penalties.TaskClustering, U: cp.Expression, units: Units) -> Scaled:
    group, apart = links(penalty, U.shape[1])
    members, size = np.bincount(group), len(apart)
    kappa = penalty.kappa / units.objective
    Y = cp.Variable((size, size), symmetric=True)
    pairs = np.outer(members, members) - np.diag(members**2)
    cone = _gram_below(U @ np.eye(size)[group], 2 * (kappa * pairs - Y))
    free = np.triu(~apart, 1)
    constraints = [cone, Y[free] >= 0] if free.any() else [cone]

    def settle(W: Array) -> Valued:
        return evaluate_clustering(penalty, W, 2 * cone.dual_value[:size, :size])

    return Scaled(Form(-cp.trace(Y) - kappa * (members @ members), constraints), settle)


def _gram_below(U: cp.Expression, S: cp.Expression | Array) -> cp.Constraint:
    """U'U <= S in the psd order."""
    return cp.bmat([[S, U.T], [U, np.eye(U.shape[0])]]) >> 0
