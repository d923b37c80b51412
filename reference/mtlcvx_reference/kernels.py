"""Penalties that are the least ``weight / 2 * tr(W K^+ W') + cost`` over a set of kernels K."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mtlcvx import penalties
from mtlcvx.arrays import Array


@dataclass(frozen=True)
class KernelSet:
    """The task kernels K that a penalty allows, in CVXPY.

    The penalty is the minimum over them of ``weight * tr(W K^+ W') / 2 + cost``. K is kept positive
    semidefinite wherever it is used.

    Attributes
    ----------
    K : cvxpy.Expression
        The kernel.
    constraints : sequence of cvxpy.Constraint
        Its other constraints.
    cost : cvxpy.Expression or float
        A convex function of K.
    weight : float
        The factor on the term in W.
    group : array or None
        If tasks are merged, each task's row of K.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import mtlcvx_reference
    >>> K = cp.Variable((3, 3), symmetric=True)
    >>> mtlcvx_reference.KernelSet(K, [cp.trace(K) == 3], weight=0.1).cost
    0.0
    """

    K: cp.Expression
    constraints: Sequence[cp.Constraint] = ()
    cost: Any = 0.0
    weight: float = 1.0
    group: Array | None = None


def links(penalty: penalties.TaskClustering, n_tasks: int) -> tuple[Array, Array]:
    """Each task's group of must-linked tasks, and which pairs of groups are held apart."""
    s, t = np.array(penalty.must_link, dtype=int).reshape(-1, 2).T
    edges = sparse.coo_array((np.ones(len(s)), (s, t)), shape=(n_tasks, n_tasks))
    n_groups, group = connected_components(edges, directed=False)
    apart = np.zeros((n_groups, n_groups), dtype=bool)
    for s, t in penalty.cannot_link:
        apart[group[s], group[t]] = apart[group[t], group[s]] = True
    return group, apart


def matrix_fraction(
    W: cp.Expression, K: cp.Expression, block: int | None = None
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """State ``tr(W K^+ W')`` in CVXPY, by Schur complements.

    Unlike that of ``cp.matrix_frac``, its value can be read when K is singular.

    Parameters
    ----------
    W : cvxpy.Expression of shape (n_features, n_tasks)
        The weights.
    K : cvxpy.Expression of shape (n_tasks, n_tasks)
        The task kernel.
    block : int, optional
        The number of rows of W in each semidefinite constraint; all by default.

    Returns
    -------
    expression : cvxpy.Expression
        The term to minimise.
    constraints : list of cvxpy.Constraint
        The constraints under which its minimum is the trace.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import mtlcvx_reference
    >>> W, K = cp.Constant(np.array([[1.0, 2.0]])), cp.Constant(np.diag([1.0, 2.0]))
    >>> expression, constraints = mtlcvx_reference.matrix_fraction(W, K)
    >>> print(f"{cp.Problem(cp.Minimize(expression), constraints).solve(cp.CLARABEL):.3f}")
    3.000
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
