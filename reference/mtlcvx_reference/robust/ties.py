"""Tasks that a set of kernels ties together. Unless they are merged, the set has no interior."""

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components

from mtlcvx.arrays import Array
from mtlcvx_reference.kernels import KernelSet
from mtlcvx_reference.robust.repair import LinearRows, largest


def tied_groups(kernels: KernelSet) -> Array:
    """A group for each row of K, within which the constraints leave no distance.

    The distance K_ss + K_tt - 2 K_st is never negative in a psd K. A linear program finds the
    widest margin by which all distances can exceed zero. If there is none, its multipliers prove
    which distances vanish. A tie that only curved constraints imply is missed, and costs accuracy.
    """
    K = kernels.K
    group, (s, t) = np.arange(K.shape[0]), np.triu_indices(K.shape[0], 1)
    if not (len(s) and kernels.constraints):
        return group
    distance, diagonal = cp.Variable(len(s)), cp.diag(K)
    definition = [distance == diagonal[s] + diagonal[t] - 2 * K[s, t], diagonal >= 0]
    A, b, equal = LinearRows.of([distance], [*kernels.constraints, *definition])
    A, b = sparse.hstack([A, sparse.csr_array((len(b), 1))], "csr"), b / (largest(b) or 1.0)
    margin = np.r_[np.zeros(A.shape[1] - 1), 1.0]  # The last variable.
    bounds = [*[(None, None)] * (A.shape[1] - 1), (None, 1.0)]
    tied = np.zeros(len(s), dtype=bool)
    while (apart := group[s] != group[t]).any():
        below = sparse.hstack([-sparse.eye_array(len(s), A.shape[1] - 1), apart[:, None] * 1.0])
        limits = np.r_[np.zeros(len(s)), b[~equal]]
        found = linprog(
            -margin, sparse.vstack([below, A[~equal]]), limits, A[equal], b[equal], bounds
        )
        if not found.success:
            break
        # The dual objective, whose terms must cancel: a margin that is merely small is no tie.
        terms = np.r_[
            limits * found.ineqlin.marginals,
            b[equal] * found.eqlin.marginals,
            found.upper.marginals[-1],
        ]
        proved = apart & (found.ineqlin.marginals[: len(s)] < -1e-9)
        if abs(terms.sum()) > 1e-14 * np.abs(terms).sum() or not proved.any():
            break
        tied |= proved
        edges = sparse.coo_array((tied[tied], (s[tied], t[tied])), shape=K.shape)
        group = connected_components(edges, directed=False)[1]
    return group


def merged(kernels: KernelSet, group: Array) -> KernelSet:
    """The same set, stated by a kernel with one row per group."""
    size = group.max() + 1
    if size == len(group):
        return kernels
    K, upper = cp.Variable((size, size), symmetric=True), np.triu_indices(len(group))
    repeats = kernels.K[upper] == K[group[upper[0]], group[upper[1]]]
    group = group if kernels.group is None else group[kernels.group]
    return KernelSet(K, [*kernels.constraints, repeats], kernels.cost, kernels.weight, group)
