"""Each simple penalty's part of the central path.

A learned kernel has the equations of `group_barriers`, with matrices for their coefficients.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.penalties.blocks import comparing
from mtlcvx.solvers.interior_point.group_barriers import (
    Quadratic,
    TermBarrier,
    affordable,
    group_barrier,
)
from mtlcvx.solvers.interior_point.kernel_barrier import GivenKernel, MovingKernel, kernel_barrier


class Kernel(TermBarrier):
    """A `MovingKernel`, on the rows of W (features) or, through ``map``, of W' (tasks)."""

    def __init__(self, kernel: MovingKernel, map: Matrix) -> None:
        self.kernel, self.map, self.dual = kernel, map, kernel.U.ravel()
        self.cones = (kernel, *kernel.cones)

    def block(self) -> Matrix:
        kernel, pairs, width = self.kernel, self.kernel.pairs, self.kernel.U.shape[1]
        factors = kernel.linearise()
        curvature = pairs.kronecker(factors)
        curvature += np.triu(curvature, 1).T + np.diag(kernel.entry_curvature())
        rows = np.r_[pairs.i, pairs.j].astype(int)[:, None] * width + np.arange(width)
        columns = np.tile(np.arange(len(pairs)), 2).repeat(width)
        coupling = sparse.coo_array(
            (kernel.U[np.r_[pairs.j, pairs.i]].ravel(), (rows.ravel(), columns))
        )
        # A held trace adds one equation; a free one gets a trivial equation in its place.
        trace = kernel.trace[None] * kernel.fixed_trace
        return sparse.block_array(
            [
                [-sparse.kron(kernel.K, _identity(width)), -coupling, None],
                [-coupling.T, curvature, trace.T],
                [None, trace, np.array([[1.0 - kernel.fixed_trace]])],
            ]
        )

    def right_side(self, seen: Array, mu: float) -> Array:
        product, second = self.kernel.residuals(mu)
        return np.r_[product.ravel() - seen, second, 0.0]

    def follow(self, change: Array) -> float:
        self.dual_change, step = np.split(change[:-1], [len(self.dual)])
        U_change = self.dual_change.reshape(self.kernel.U.shape)
        return self.kernel.follow(step, self.kernel.pairs.matrix(step), U_change)

    def witness(self) -> Callable[[], Witness]:
        return self.kernel.witness()


def term_barrier(term: Penalty, sizes: Array, size: float) -> TermBarrier:
    """The starting point, for weights of about ``sizes`` and an objective of about ``size``."""
    n_features, n_tasks = sizes.shape
    if groups := term.group_form(n_features, n_tasks):
        return group_barrier(groups, sizes.ravel(), size)
    if (graph := term.graph_form()) and graph[1].adjacency.nnz <= n_tasks**2 / 2:
        edges = graph[1].adjacency.tocoo()
        first, second, weights = (
            each[edges.row < edges.col] for each in (*edges.coords, edges.data)
        )
        differences = comparing(first, second, np.ones(len(first)), n_tasks)
        map = _for_each_feature(differences, n_features)
        return Quadratic(map, np.tile(1 / (graph[0] * weights), n_features))
    form, identity = term.kernel_form(), _identity(sizes.size)
    assert form is not None
    if form.ridge_only:
        return Quadratic(identity, np.full(sizes.size, 1 / form.ridge))
    if form.given:
        precision, Q = form.given.directions(n_tasks)
        map = _for_each_feature(sparse.csc_array(Q[:, precision > 0]), n_features)
        return Quadratic(map, np.tile(1 / precision[precision > 0], n_features))

    on_features = bool(form.spectrum) and n_features <= n_tasks
    if form.spectrum and (price := form.spectrum(1).price):
        sizes = affordable(sizes, size, np.sqrt(2 * price))
    kernel = kernel_barrier(form, sizes.shape, on_features, size, sizes.max())
    if isinstance(kernel, GivenKernel):
        return Quadratic(identity, np.full(sizes.size, 1 / kernel.prior[0]))
    by_task = np.arange(sizes.size).reshape(sizes.shape).T.ravel()
    return Kernel(kernel, identity if on_features else identity[by_task])


def _for_each_feature(B: Matrix, n_features: int) -> Matrix:
    """The map from W to W B, for B in CSC form."""
    (n_tasks, n_columns), start = B.shape, np.tile(np.diff(B.indptr), n_features).cumsum()
    columns = (n_tasks * np.arange(n_features)[:, None] + B.indices).ravel()
    rows = np.tile(B.data, n_features), columns, np.append(0, start)
    return sparse.csr_array(rows, (n_features * n_columns, n_features * n_tasks))


def _identity(size: int) -> Matrix:
    return sparse.csr_array((np.ones(size), np.arange(size), np.arange(size + 1)), (size, size))
