"""A weighted graph that stays sparse. Values on its nodes are arrays with one row per node."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled

Edges = tuple[Array, Array, Array]  # A CSR matrix's row starts, columns and entries.


class Graph:
    """``adjacency`` is symmetric, with positive entries and none on its diagonal."""

    def __init__(self, adjacency: Matrix) -> None:
        self.adjacency = A = sparse.csr_array(adjacency)
        self.n_nodes = A.shape[0]
        # Unsigned positions spare the compiled loops a test at every access.
        self.edges: Edges = A.indptr.astype(np.uint64), A.indices.astype(np.uint32), A.data.copy()

    @cached_property
    def degrees(self) -> Array:
        return self.adjacency @ np.ones(self.n_nodes)

    @cached_property
    def component(self) -> Array:
        """The connected component of each node."""
        return connected_components(self.adjacency, connection="strong")[1]

    @cached_property
    def roots(self) -> Array:
        """One node of each component."""
        return np.unique(self.component, return_index=True)[1]

    @cached_property
    def indicators(self) -> Matrix:
        """A column of unit length for each component. They span the Laplacian's null space."""
        return indicators(self.component)

    def centred(self, V: Array) -> Array:
        """V less its mean in each component."""
        return V - self.indicators @ (self.indicators.T @ V)

    def laplacian_times(self, V: Array) -> Array:
        """L V: the divergence of the flow that the potentials V drive."""
        return _laplacian_times(self.edges, np.ascontiguousarray(V))

    def energies(self, V: Array) -> Array:
        """v' L v for each column v."""
        return _energies(self.edges, np.ascontiguousarray(V))

    def tree_energies(self, R: Array) -> Array:
        """An upper bound on r' L^+ r, for each column r that sums to zero in every component.

        By Thomson's principle, r' L^+ r is the least sum of flow^2 / weight over the flows on the
        edges whose divergence is r. This is the one such flow that keeps to a spanning forest.
        """
        return _tree_energies(*self._forest, np.array(R, order="C"))

    @cached_property
    def _forest(self) -> tuple[Array, Array]:
        """Each node's parent (negative at a root) on its path of least resistance to a root."""
        A = self.adjacency
        resistances = sparse.csr_array((1 / A.data, A.indices, A.indptr), A.shape)
        paths = dijkstra(resistances, indices=self.roots, min_only=True, return_predecessors=True)
        parent = paths[1]
        child, weight = np.flatnonzero(parent >= 0), np.zeros(self.n_nodes)
        if len(child):
            weight[child] = A[child, parent[child]]
        return parent, weight

    @cached_property
    def coarser(self) -> tuple[Matrix, Graph]:
        """Aggregates of about four neighbours: which nodes each holds, and the graph among them.

        A node without edges is in none.
        """
        pairs, halved = self._paired(keep_isolated=False)
        pairs_of_pairs, quartered = halved._paired(keep_isolated=True)
        return pairs @ pairs_of_pairs, quartered

    def _paired(self, keep_isolated: bool) -> tuple[Matrix, Graph]:
        pair = _pairs(self.edges, keep_isolated)
        kept = np.flatnonzero(pair >= 0)
        shape = self.n_nodes, pair.max(initial=-1) + 1
        members = sparse.csr_array((np.ones(len(kept)), (kept, pair[kept])), shape)
        return members, Graph(without_loops(members.T.tocsr() @ self.adjacency @ members))


def indicators(group: Array) -> Matrix:
    """A sparse column of unit length for each group, constant on its members."""
    entries = np.bincount(group)[group] ** -0.5
    return sparse.csr_array((entries, group, np.arange(len(group) + 1)))


def without_loops(matrix: Matrix) -> Matrix:
    """A CSR copy that stores neither its diagonal nor any zero."""
    A = sparse.csr_array(matrix, copy=True)
    A.data[A.indices == np.arange(A.shape[0]).repeat(np.diff(A.indptr))] = 0.0
    A.eliminate_zeros()
    return A


@compiled
def _laplacian_times(edges: Edges, V: Array) -> Array:
    (start, neighbour, weight), product = edges, np.empty_like(V)
    for t in range(len(V)):
        for j in range(V.shape[1]):
            total = 0.0
            for e in range(start[t], start[t + 1]):
                total += weight[e] * (V[t, j] - V[neighbour[e], j])
            product[t, j] = total
    return product


@compiled
def _energies(edges: Edges, V: Array) -> Array:
    (start, neighbour, weight), energies = edges, np.zeros(V.shape[1])
    for t in range(len(V)):
        for j in range(V.shape[1]):
            total = 0.0
            for e in range(start[t], start[t + 1]):
                total += weight[e] * (V[t, j] - V[neighbour[e], j]) ** 2
            energies[j] += total / 2
    return energies


@compiled
def _tree_energies(parent: Array, weight: Array, flow: Array) -> Array:
    """Each node passes its flow to its parent, once all its own children have."""
    waiting, energies = np.zeros(len(parent), dtype=np.int64), np.zeros(flow.shape[1])
    for t in range(len(parent)):
        if parent[t] >= 0:
            waiting[parent[t]] += 1
    for first in range(len(parent)):
        t = first
        while waiting[t] == 0 and parent[t] >= 0:
            for j in range(flow.shape[1]):
                energies[j] += flow[t, j] ** 2 / weight[t]
                flow[parent[t], j] += flow[t, j]
            waiting[t] = -1
            t = parent[t]
            waiting[t] -= 1
    return energies


@compiled
def _pairs(edges: Edges, keep_isolated: bool) -> Array:
    """Match each node along its heaviest free edge or, if that is light, join a matched pair."""
    (start, neighbour, weight), count = edges, 0
    pair = np.full(len(start) - 1, -1)
    for t in range(len(pair)):
        if pair[t] >= 0 or (start[t] == start[t + 1] and not keep_isolated):
            continue
        best, heaviest = t, 0.0
        for e in range(start[t], start[t + 1]):
            merit = weight[e] * (4.0 if pair[neighbour[e]] < 0 else 1.0)
            if merit > heaviest:
                best, heaviest = int(neighbour[e]), merit
        if pair[best] < 0:
            pair[best] = count
            count += 1
        pair[t] = pair[best]
    return pair
