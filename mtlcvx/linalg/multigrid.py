"""Linear systems with one block of unknowns at each node of a graph:

    B_t x_t + strength * sum_s A_st (x_t - x_s) = b_t    for every node t.

They are solved by conjugate gradients (Hestenes and Stiefel, 1952). The preconditioner is a
V-cycle of aggregation multigrid (Braess, 1995): a block Gauss-Seidel sweep, then a correction that
is constant on small groups of neighbours, then the sweep in reverse. The correction solves a
system of the same form, on the graph of the groups.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mtlcvx.arrays import Array
from mtlcvx.linalg.cholesky import inverse_roots
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.conjugate_gradients import conjugate_gradients
from mtlcvx.linalg.graph import Edges, Graph

COARSE_STRENGTH = 0.5  # A step function has about twice the energy of the ramp that it stands for.
PIVOT_FLOOR = 1e-14  # Of a block's diagonal.
FEW_UNKNOWNS = 1_000  # Up to here a direct solve is quick on any graph, and compiles nothing.
MOST_ITERATIONS = 2_000


class GraphSystem:
    """``blocks`` holds the psd B_t, as a T x D x D array or as T x D x 1 diagonals.

    The system may be singular. Then ``floor``, a small number for each of the D unknowns, is added
    to the diagonal in the preconditioner.
    """

    def __init__(self, graph: Graph, strength: float, blocks: Array, floor: Array | float = 0.0):
        self.graph, self.strength, self.blocks = graph, strength, blocks
        floors = np.zeros(blocks.shape[:2]) + floor
        self._cycle = _VCycle(graph, strength, blocks, floors)

    def times(self, x: Array) -> Array:
        product = self.graph.laplacian_times(x)
        _add_blocks(self.blocks, x, self.strength, product)
        return product

    def iterates(
        self, b: Array, times: Callable[[Array], Array] | None = None
    ) -> Iterator[tuple[Array, Array, float]]:
        """x from zero, its residual, and an estimate of its squared error in the system's norm.

        The arrays are overwritten by the next iteration. ``times`` multiplies by another matrix,
        for which this system is then only the preconditioner.
        """
        return conjugate_gradients(times or self.times, b, self._cycle)

    def solve(self, b: Array, accuracy: float = 1e-13) -> Array:
        """x, with about this relative error in the system's norm."""
        goal = None
        for x, _, error in islice(self.iterates(b), MOST_ITERATIONS):  # noqa: B007
            goal = accuracy**2 * error if goal is None else goal
            if error <= goal:
                break
        return x


def harmonic(graph: Graph, values: Array, known: Array) -> Array:
    """The values, with each one that is not known made the weighted mean of its neighbours'.

    Every component must have a known value.
    """
    if known.all():
        return values
    inside = graph.adjacency[~known]
    boundary, level = inside[:, known], values[known].mean()
    among, right, filled = inside[:, ~known], boundary @ (values[known] - level), values.copy()
    if len(right) <= FEW_UNKNOWNS:
        filled[~known] = level + spsolve(sparse.diags_array(graph.degrees[~known]) - among, right)
    else:
        system = GraphSystem(Graph(among), 1.0, boundary.sum(axis=1)[:, None, None])
        filled[~known] = level + system.solve(right[:, None])[:, 0]
    return filled


class _VCycle:
    def __init__(self, graph: Graph, strength: float, blocks: Array, floors: Array) -> None:
        self.graph, self.strength, self.coarse = graph, strength, None
        added = floors + strength * graph.degrees[:, None]
        if blocks.shape[2] == 1:
            diagonal = blocks + added[:, :, None]
            self.roots = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        else:
            shifted = blocks.copy()
            diagonal = np.einsum("tjj->tj", shifted)
            diagonal += PIVOT_FLOOR * diagonal + added
            self.roots = inverse_roots(shifted)
        if graph.adjacency.nnz:
            self.members, coarser = graph.coarser
            sums = (self.members.T @ blocks.reshape(len(blocks), -1)).reshape(-1, *blocks.shape[1:])
            self.coarse = _VCycle(
                coarser, COARSE_STRENGTH * strength, sums, self.members.T @ floors
            )

    def __call__(self, b: Array) -> Array:
        x, system = np.zeros(b.shape), (self.graph.edges, self.strength, self.roots)
        _sweep(*system, b, x, False)
        if self.coarse is not None:
            residual = _after_first_sweep(self.graph.edges, self.strength, x)
            x += self.members @ self.coarse(self.members.T @ residual)
            _sweep(*system, b, x, True)
        return x


@compiled
def _add_blocks(blocks: Array, x: Array, strength: float, product: Array) -> None:
    """product = strength * product + B x."""
    for t in range(len(x)):
        for j in range(x.shape[1]):
            total = strength * product[t, j]
            if blocks.shape[2] == 1:
                total += blocks[t, j, 0] * x[t, j]
            else:
                for k in range(x.shape[1]):
                    total += blocks[t, j, k] * x[t, k]
            product[t, j] = total


@compiled
def _sweep(edges: Edges, strength: float, roots: Array, b: Array, x: Array, reverse: bool) -> None:
    """Solve each node's equations in turn. ``roots`` holds the inverse Cholesky factors."""
    (start, neighbour, weight), n = edges, x.shape[1]
    right = np.empty(n)
    for position in range(len(x)):
        t = np.uint32(len(x) - 1 - position if reverse else position)
        for j in range(n):
            total = 0.0
            for e in range(start[t], start[t + 1]):
                total += weight[e] * x[neighbour[e], j]
            right[j] = b[t, j] + strength * total
            x[t, j] = roots[t, j, 0] ** 2 * right[j] if roots.shape[2] == 1 else 0.0
        for j in range(n if roots.shape[2] > 1 else 0):
            half = 0.0
            for k in range(j + 1):
                half += roots[t, j, k] * right[k]
            for k in range(j + 1):
                x[t, k] += roots[t, j, k] * half


@compiled
def _after_first_sweep(edges: Edges, strength: float, x: Array) -> Array:
    """The residual: each node's equations held until its later neighbours moved from zero."""
    (start, neighbour, weight), residual = edges, np.zeros_like(x)
    for t in range(len(x)):
        for e in range(start[t], start[t + 1]):
            if neighbour[e] > t:
                for j in range(x.shape[1]):
                    residual[t, j] += strength * weight[e] * x[neighbour[e], j]
    return residual
