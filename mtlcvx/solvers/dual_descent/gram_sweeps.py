"""The sweeps of `KernelSweeps`, from the Gram matrix G of the rows.

With many small tasks, each feature is shared by many of them, and one pass over an N x N
matrix is cheaper than gathering the features.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import Layout, gram_root, lay_out
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.sweeps import KernelSweeps, SweptRows, descend_task
from mtlcvx.solvers.tuning import GRAM_PASSES, GRAM_REFRESH, LARGEST_MATRIX


class GramSweeps(KernelSweeps):
    """Memory traffic sets the pace, so a sweep reads half of G, once, in single precision.

    What the rounding takes from the predictions and from S changes ever more slowly as the method
    converges. So it is computed now and then, and added back.
    """

    passes = GRAM_PASSES

    def _allocate(self) -> None:
        design = self.rows.design
        G, self.count = design.row_gram, 0
        self.unit = 2.0 ** np.frexp(np.diag(G).max(initial=0.0))[1]  # Keeps G within range.
        self.rounded, self.rest = _upper_strips(G, design.start, self.unit)
        # Within a task, any rows with the same inner products will do.
        roots = [gram_root(G[first:end, first:end]).T for first, end in pairwise(design.start)]
        self.layout = lay_out(sparse.block_diag(roots, format="csr"), design.start)[0]
        self.Z = np.empty((design.n_tasks, design.n_rows))

    def _load(self) -> None:
        """A sweep needs nothing but theta."""

    def _sweep(self, K: Array, gains: Array, free_gains: Array, passes: int) -> None:
        K = self.unit * np.ascontiguousarray(K + self.mean)

        def swept(strips: Array, f: Array, passes: int) -> Array:
            state = self.theta, self.multipliers, f, self.Z
            table = self.swept.table
            rows = self.swept._replace(table=table._replace(target=table.target.copy()))
            _sweep_strips(strips, self.layout, rows, state, K, gains, free_gains, passes)
            return self.unit * _task_gram(self.Z, self.layout.row_start, self.theta)

        if self.count % GRAM_REFRESH == 0:
            self.lost_f = np.zeros(len(self.theta))
            self.lost_S = swept(self.rest, self.lost_f, 0)
        self.count += 1
        self.S = swept(self.rounded, self.lost_f.copy(), passes) + self.lost_S

    def _gram(self, large: Array) -> Array:
        return self.S + large.T @ large


def cheapest_sweeps(rows: Observations) -> type[KernelSweeps]:
    design = rows.design
    few = (
        design.n_rows <= LARGEST_MATRIX and design.n_rows**2 < 2 * design.n_entries * design.n_tasks
    )
    return GramSweeps if few else KernelSweeps


@compiled
def _upper_strips(G: Array, start: Array, unit: float) -> tuple[Array, Array]:
    """Each task's rows of G / unit from its own columns on, as a sum of two in single precision."""
    size, place = 0, 0
    for t in range(len(start) - 1):
        size += (start[t + 1] - start[t]) * (len(G) - start[t])
    rounded, rest = np.empty(size, np.float32), np.empty(size, np.float32)
    for t in range(len(start) - 1):
        for i in range(start[t], start[t + 1]):
            exact, high, low = G[i, start[t] :], rounded[place:], rest[place:]
            for k in range(len(exact)):
                high[k] = exact[k] * (1.0 / unit)
                low[k] = exact[k] * (1.0 / unit) - high[k]
            place += len(exact)
    return rounded, rest


@compiled
def _sweep_strips(
    strips: Array,
    layout: Layout,
    rows: SweptRows,
    state: tuple[Array, Array, Array, Array],
    K: Array,
    gains: Array,
    free_gains: Array,
    passes: int,
) -> None:
    """Add to f each row's prediction when its task is visited, and set Z[t, i] = x_i . u_t.

    Z is set for the rows of task t and later ones. The targets of ``rows`` are overwritten.
    """
    (theta, multipliers, f, Z), start, place = state, layout.row_start, 0
    k, weighted, resting = np.empty(len(f)), np.empty(len(f)), np.zeros(len(f), np.bool_)
    for t in range(len(K)):
        first, end, width = start[t], start[t + 1], len(f) - start[t]
        strip = strips[place : place + (end - first) * width].reshape(end - first, width)
        place += strip.size
        for s in range(t, len(K)):
            for i in range(np.uint64(start[s]), np.uint64(start[s + 1])):
                k[i], weighted[i] = K[t, s], K[t, s] * theta[i]
        _add_products(strip, weighted[first:], f[first:end])
        for i in range(first, end):  # A step depends only on the prediction less the target.
            rows.table.target[i] -= f[i]
        w = np.zeros(end - first)
        descend_task(
            layout, rows, t, theta, w, multipliers[t], gains[t], free_gains[t], (0, passes), resting
        )
        _combine_rows(strip, theta[first:end], Z[t, first:])
        later, z, kernel = f[end:], Z[t, end:], k[end:]
        for i in range(len(later)):
            later[i] += kernel[i] * z[i]


@compiled
def _add_products(A: Array, v: Array, sums: Array) -> None:
    """sums += A v, in double precision."""
    for i in range(len(A)):
        row, total = A[i], 0.0
        for j in range(len(v)):
            total += row[j] * v[j]
        sums[i] += total


@compiled
def _combine_rows(A: Array, weights: Array, z: Array) -> None:
    """z = A' weights, in double precision."""
    for j in range(len(z)):
        z[j] = 0.0
    for i in range(len(A)):
        row, weight = A[i], weights[i]
        for j in range(len(z) if weight != 0.0 else 0):
            z[j] += weight * row[j]


@compiled
def _task_gram(Z: Array, start: Array, theta: Array) -> Array:
    S = np.empty((len(Z), len(Z)))
    for t in range(len(Z)):
        for s in range(t, len(Z)):
            product = 0.0
            for i in range(np.uint64(start[s]), np.uint64(start[s + 1])):
                product += theta[i] * Z[t, i]
            S[s, t] = S[t, s] = product
    return S
