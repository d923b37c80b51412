"""Graphs among tasks, as the sparse matrices of edge weights that `task_graph` takes.

Multiply a graph by a number to change the weight of its edges.
"""

from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Matrix, as_matrix

__all__ = ["chain", "cycle", "grid", "product"]


def chain(n_nodes: int) -> Matrix:
    """Each node is joined to the next, as ages or years are."""
    return _joined(n_nodes, closed=False)


def cycle(n_nodes: int) -> Matrix:
    """A chain whose last node is joined to the first, as hours or months are."""
    return _joined(n_nodes, closed=True)


def grid(*shape: int) -> Matrix:
    """The product of chains of these lengths."""
    return product(*map(chain, shape))


def product(*graphs: Any) -> Matrix:
    """The Cartesian product: a node for each way of choosing one node from every graph.

    Two nodes are joined if they differ in one graph, where they are neighbours. The last graph's
    node varies fastest, as in ``numpy.ravel_multi_index`` and ``itertools.product``.
    """
    factors = [sparse.csr_array(as_matrix(graph, "A graph")) for graph in graphs]
    if not factors or any(A.shape[0] != A.shape[1] for A in factors):
        raise ValueError("A product needs one or more graphs, each a square matrix.")
    return reduce(lambda A, B: sparse.kronsum(B, A, format="csr"), factors)


def _joined(n_nodes: int, closed: bool) -> Matrix:
    if not isinstance(n_nodes, Integral) or n_nodes < 1:
        raise ValueError(f"The number of nodes must be a positive integer, got {n_nodes!r}.")
    node = np.arange(n_nodes if closed and n_nodes > 2 else n_nodes - 1)
    edges = np.ones(len(node)), (node, (node + 1) % n_nodes)
    forward = sparse.csr_array(edges, shape=(n_nodes, n_nodes))
    return forward + forward.T
