"""A penalty's value at a feasible point near the one that a conic solver returned."""

from typing import NamedTuple

import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import Array
from mtlcvx.penalties import Witness
from mtlcvx_reference.kernels import links


class Valued(NamedTuple):
    """A feasible W, at which the penalty is at most ``value + cost``."""

    W: Array
    value: float
    cost: float = 0.0  # That of a learned kernel.
    witness: Witness = Witness()
    task_matrix: Array | None = None
    variables: tuple[tuple[str, Array], ...] = ()  # Those that have names.
    from_solver: bool = False  # The value is the solver's, and may gain from its residuals.


def at_clustering(penalty: penalties.TaskClustering, W: Array, E: Array) -> Valued:
    """ASAP-MT's term at a feasible matrix near E, which has one row per group of linked tasks."""
    group, apart = links(penalty, W.shape[1])
    leaders = np.unique(group, return_index=True)[1]
    merged, members, identity = W[:, leaders], np.bincount(group), np.eye(len(E))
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


def at_kernel(W: Array, K: Array, group: Array | None, cost: float, weight: float) -> Valued:
    """A learned kernel's term, where only the conic solver vouches for K's constraints."""
    group = np.arange(len(K)) if group is None else group
    merged = W[:, np.unique(group, return_index=True)[1]]
    values, vectors = np.linalg.eigh((K + K.T) / 2)
    values = np.maximum(values, 1e-10 * max(values[-1], 1e-100))
    K = ((vectors * values) @ vectors.T)[np.ix_(group, group)]
    value = weight / 2 * np.sum((merged @ vectors) ** 2 / values)
    return Valued(merged[:, group], value, cost, Witness(kernel=K), K)
