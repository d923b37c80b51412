"""Penalties that are the least ``weight / 2 * tr(W K^+ W') + cost`` over a set of kernels K."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mtlcvx import penalties
from mtlcvx.arrays import Array


@dataclass(frozen=True)
class KernelSet:
    """The kernels that a penalty allows. K is held psd wherever it is used.

    ``group`` gives each task's row of K where tasks are merged, and is otherwise None.
    """

    K: cp.Expression
    constraints: Sequence[cp.Constraint] = ()
    cost: Any = 0.0
    weight: float = 1.0
    group: Array | None = None


@singledispatch
def kernel_set(penalty: penalties.Penalty, size: int) -> KernelSet:
    """The penalty's kernels with ``size`` rows. Register a `LearnedKernel` subclass here.

    A spectral penalty's kernel may stand on either side of W, so its size is D or T.
    """
    raise TypeError(f"{type(penalty).__name__} has no CVXPY form: register it with kernel_set.")


@kernel_set.register
def _trace_norm(penalty: penalties.TraceNorm, size: int) -> KernelSet:
    K = cp.Variable((size, size), symmetric=True, name="K")
    return KernelSet(K, cost=penalty.alpha / 2 * cp.trace(K), weight=penalty.alpha)


@kernel_set.register
def _task_covariance(penalty: penalties.TaskCovariance, size: int) -> KernelSet:
    Omega = cp.Variable((size, size), symmetric=True, name="Omega")
    weight = penalty.strength * size / penalty.n_tasks
    return KernelSet(Omega, [cp.trace(Omega) == size], weight=weight)


@kernel_set.register
def _clustered(penalty: penalties.Clustered, size: int) -> KernelSet:
    eta, identity = penalty.rho2 / penalty.rho1, np.eye(size)
    M: cp.Expression = cp.Constant(identity)
    constraints = []
    if penalty.n_clusters < size:  # Otherwise the set is the single point I, and has no interior.
        M = cp.Variable((size, size), symmetric=True, name="M")
        constraints = [M >> 0, identity - M >> 0, cp.trace(M) == penalty.n_clusters]
    K = (M + eta * identity) / (1 + eta)
    return KernelSet(K, constraints, weight=2 * penalty.rho1 * eta)


@kernel_set.register
def _task_clustering(penalty: penalties.TaskClustering, size: int) -> KernelSet:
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


def links(penalty: penalties.TaskClustering, n_tasks: int) -> tuple[Array, Array]:
    """Each task's group of must-linked tasks, and which pairs of groups are held apart."""
    s, t = np.array(penalty.must_link, dtype=int).reshape(-1, 2).T
    edges = sparse.coo_array((np.ones(len(s)), (s, t)), shape=(n_tasks, n_tasks))
    n_groups, group = connected_components(edges, directed=False)
    apart = np.zeros((n_groups, n_groups), dtype=bool)
    for s, t in penalty.cannot_link:
        apart[group[s], group[t]] = apart[group[t], group[s]] = True
    return group, apart


def leaders(group: Array) -> Array:
    """The first task of each group."""
    return np.unique(group, return_index=True)[1]


def matrix_fraction(
    W: cp.Expression, K: cp.Expression, block: int | None = None
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """``tr(W K^+ W')`` by Schur complements, one for every ``block`` rows of W.

    Unlike ``cp.matrix_frac``, its value can be read when K is singular.
    """
    block = block or W.shape[0]
    traces, constraints = [], []
    for start in range(0, W.shape[0], block):
        rows = W[start : start + block, :]
        Z = cp.Variable((rows.shape[0],) * 2, symmetric=True)
        constraints.append(cp.bmat([[K, rows.T], [rows, Z]]) >> 0)
        traces.append(cp.trace(Z))
    return cp.sum(cp.hstack(traces)), constraints


def kernel_term(
    kernels: KernelSet, W: cp.Expression, block: int | None = None
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """``weight / 2 * tr(W K^+ W')``, without the cost, and all the constraints."""
    ties = []
    if kernels.group is not None:
        merged = cp.Variable((W.shape[0], kernels.K.shape[0]), name="merged")
        W, ties = merged, [merged[:, kernels.group] == W]
    fraction, cones = matrix_fraction(W, kernels.K, block)
    return kernels.weight / 2 * fraction, [*kernels.constraints, *ties, *cones]
