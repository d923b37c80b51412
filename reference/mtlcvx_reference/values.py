"""Each penalty in NumPy, at a feasible point near the one that a conic solver returned."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty, Witness
from mtlcvx_reference.kernels import leaders, links
from mtlcvx_reference.penalty_forms import split_kernel


class Valued(NamedTuple):
    """A feasible W, at which the penalty is at most ``value + cost``."""

    W: Array
    value: float
    cost: float = 0.0  # That of a learned kernel.
    witness: Witness = Witness()
    task_matrix: Array | None = None


@singledispatch
def evaluate(penalty: Penalty, W: Array) -> Valued | None:
    """The penalty at W, or at the nearest W that it allows. None without a closed form."""
    return None


@evaluate.register
def _ridge(penalty: penalties.Ridge, W: Array) -> Valued:
    return Valued(W, penalty.strength / 2 * np.sum(W**2))


@evaluate.register
def _l1(penalty: penalties.L1, W: Array) -> Valued:
    return Valued(W, penalty.alpha * np.abs(W).sum())


@evaluate.register
def _l21(penalty: penalties.L21, W: Array) -> Valued:
    return Valued(W, penalty.alpha * np.linalg.norm(W, axis=1).sum())


@evaluate.register
def _task_l21(penalty: penalties.TaskL21, W: Array) -> Valued:
    return Valued(W, penalty.alpha * np.linalg.norm(W, axis=0).sum())


@evaluate.register
def _l1_inf(penalty: penalties.L1Inf, W: Array) -> Valued:
    return Valued(W, penalty.alpha * np.linalg.norm(W, np.inf, axis=1).sum())


@evaluate.register
def _fused(penalty: penalties.Fused, W: Array) -> Valued:
    return Valued(W, penalty.alpha * np.abs(W[:, 1:] - W[:, :-1]).sum())


@evaluate.register
def _trace_norm(penalty: penalties.TraceNorm, W: Array) -> Valued:
    return Valued(W, penalty.alpha * float(np.linalg.norm(W, "nuc")))


@evaluate.register
def _task_covariance(penalty: penalties.TaskCovariance, W: Array) -> Valued:
    T = W.shape[1]
    _, s, right = np.linalg.svd(W, full_matrices=False)
    Omega = T * (right.T * s) @ right / s.sum() if s.any() else np.eye(T)
    return Valued(W, penalty.strength / (2 * T) * s.sum() ** 2, task_matrix=Omega)


@evaluate.register
def _clustered(penalty: penalties.Clustered, W: Array) -> Valued:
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


@evaluate.register
def _pooled(penalty: penalties.Pooled, W: Array) -> Valued:
    w = W.mean(axis=1)
    return Valued(np.tile(w[:, None], W.shape[1]), penalty.strength / 2 * w @ w)


@evaluate.register
def _mean_regularized(penalty: penalties.MeanRegularized, W: Array) -> Valued:
    return Valued(W, penalty.strength / 2 * W.shape[1] * W.var(axis=1).sum())


@evaluate.register
def _task_graph(penalty: penalties.TaskGraph, W: Array) -> Valued:
    s, t = np.nonzero(np.triu(penalty.matrix, 1))
    distances = np.sum((W[:, s] - W[:, t]) ** 2, axis=0)
    return Valued(W, penalty.strength / 2 * penalty.matrix[s, t] @ distances)


@evaluate.register
def _task_contrasts(penalty: penalties.TaskContrasts, W: Array) -> Valued:
    return Valued(W, penalty.strength / 2 * np.sum((W @ penalty.matrix) ** 2))


@evaluate.register
def _task_kernel(penalty: penalties.TaskKernel, W: Array) -> Valued:
    whitening, null_space = split_kernel(penalty.matrix)
    W = W - W @ null_space @ null_space.T
    return Valued(W, penalty.strength / 2 * np.sum((W @ whitening) ** 2))


def evaluate_clustering(penalty: penalties.TaskClustering, W: Array, E: Array) -> Valued:
    """ASAP-MT's term at a feasible matrix near E, which has one row a group of linked tasks."""
    group, apart = links(penalty, W.shape[1])
    merged, members, identity = W[:, leaders(group)], np.bincount(group), np.eye(len(E))
    E = np.where(apart, 0.0, np.clip((E + E.T) / 2, 0.0, 1.0))
    np.fill_diagonal(E, 1.0)

    # Mixing in I makes E positive definite and keeps it feasible. Take the cheapest mix.
    values, vectors = np.linalg.eigh(E)
    shifts = max(-values[0], 0.0) + np.logspace(-14, -3, 45)
    energy = np.sum((merged @ vectors) ** 2, axis=0)
    quadratic = (1 + shifts) * np.sum(energy / (values + shifts[:, None]), axis=1) / 2
    costs = penalty.kappa * (members @ E @ members + shifts * (members @ members)) / (1 + shifts)
    best = np.argmin(quadratic + costs)
    E = ((E + shifts[best] * identity) / (1 + shifts[best]))[np.ix_(group, group)]
    return Valued(merged[:, group], quadratic[best], costs[best], Witness(kernel=E), E)


def evaluate_kernel(W: Array, K: Array, cost: float, weight: float) -> Valued:
    """A learned kernel's term, where only the conic solver vouches for K's constraints."""
    values, vectors = np.linalg.eigh((K + K.T) / 2)
    values = np.maximum(values, 1e-10 * max(values[-1], 1e-100))
    K = (vectors * values) @ vectors.T
    return Valued(W, weight / 2 * np.sum((W @ vectors) ** 2 / values), cost, Witness(kernel=K), K)
