"""What is known of the spectral penalties beyond their forms: values and conjugates.

A conjugate bounds U'U by a small matrix. That inequality is sparse, and Clarabel splits it up
itself. It is that of ``factor * R``, and comes with the unit of U in which it has no coefficient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx_reference import penalties as forms
from mtlcvx_reference.kernels import KernelSet
from mtlcvx_reference.penalties import Form
from mtlcvx_reference.robust.values import Valued

Conjugate = tuple[float, Form]


class Spectral(NamedTuple):
    degree: int  # The d with R(a W) = a^d R(W).
    kernels: Callable[[Any, int], KernelSet]  # Of either size, D or T.
    value: Callable[[Any, Array], Valued]
    conjugate: Callable[[Any, cp.Expression, float], Conjugate]  # For a U that is not wide.


def _trace_norm_kernels(penalty: penalties.TraceNorm, size: int) -> KernelSet:
    K = cp.Variable((size, size), symmetric=True, name="K")
    return KernelSet(K, cost=penalty.alpha / 2 * cp.trace(K), weight=penalty.alpha)


def _trace_norm_value(penalty: penalties.TraceNorm, W: Array) -> Valued:
    return Valued(W, penalty.alpha * float(np.linalg.norm(W, "nuc")))


def _task_covariance_value(penalty: penalties.TaskCovariance, W: Array) -> Valued:
    T = W.shape[1]
    _, s, right = np.linalg.svd(W, full_matrices=False)
    Omega = T * (right.T * s) @ right / s.sum() if s.any() else np.eye(T)
    return Valued(W, penalty.strength / (2 * T) * s.sum() ** 2, task_matrix=Omega)


def _clustered_value(penalty: penalties.Clustered, W: Array) -> Valued:
    eta, k, T = penalty.rho2 / penalty.rho1, penalty.n_clusters, W.shape[1]
    _, s, right = np.linalg.svd(W, full_matrices=len(W) < T)
    s = np.pad(s, (0, T - len(s)))
    live = s > 1e-30 * s[0]
    if live.sum() <= k:
        m = np.where(live, 1.0, (k - live.sum()) / max(T - live.sum(), 1))
    else:
        # M shares its eigenvectors with W'W. The level is the multiplier of tr M = k.
        def eigenvalues(log_level: float) -> Array:
            return np.clip(np.exp(log_level) * s / s[0] - eta, 0.0, 1.0)

        level = brentq(lambda x: eigenvalues(x).sum() - k, np.log(eta) - 1, 200.0, xtol=1e-15)
        m = eigenvalues(level)
    value = penalty.rho1 * eta * (1 + eta) * np.sum(s**2 / (eta + m))
    return Valued(W, value, task_matrix=(right.T * m) @ right)


def _trace_norm_conjugate(penalty: Any, U: cp.Expression, factor: float) -> Conjugate:
    return factor * penalty.alpha, Form(cp.Constant(0.0), [gram_below(U, np.eye(U.shape[1]))])


def _task_covariance_conjugate(penalty: Any, U: cp.Expression, factor: float) -> Conjugate:
    top = cp.Variable()  # The largest eigenvalue of U'U.
    form = Form(top / 2, [gram_below(U, top * np.eye(U.shape[1]))])
    return np.sqrt(factor * penalty.strength / penalty.n_tasks), form


def _clustered_conjugate(penalty: Any, U: cp.Expression, factor: float) -> Conjugate:
    identity = np.eye(U.shape[1])
    eta, k = penalty.rho2 / penalty.rho1, min(penalty.n_clusters, len(identity))
    level, Z = cp.Variable(nonneg=True), cp.Variable(identity.shape, PSD=True)
    largest = k * level + cp.trace(Z)  # The sum of the k largest eigenvalues of U'U.
    expression = (eta * cp.sum_squares(U) + largest) / (2 * (1 + eta))
    form = Form(expression, [gram_below(U, level * identity + Z)])
    return np.sqrt(2 * factor * penalty.rho2), form


def gram_below(U: cp.Expression, S: cp.Expression | Array) -> cp.Constraint:
    """U'U <= S in the psd order."""
    return cp.bmat([[S, U.T], [U, np.eye(U.shape[0])]]) >> 0


# By form, so that a subclass with a form of its own inherits none of this.
SPECTRAL = {
    forms.trace_norm: Spectral(1, _trace_norm_kernels, _trace_norm_value, _trace_norm_conjugate),
    forms.task_covariance: Spectral(
        2, forms.task_covariance, _task_covariance_value, _task_covariance_conjugate
    ),
    forms.clustered: Spectral(2, forms.clustered, _clustered_value, _clustered_conjugate),
}
