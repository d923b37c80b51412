"""Graphs of tasks, as sparse matrices of edge weights for `mtlcvx.formulations.task_graph`.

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
    """Join each node to the next, as for ages or years.

    Parameters
    ----------
    n_nodes : int
        The number of nodes.

    Returns
    -------
    sparse array of shape (n_nodes, n_nodes)
        The edge weights.

    Examples
    --------
    >>> from mtlcvx import graphs
    >>> graphs.chain(3).toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """
    return _joined(n_nodes, closed=False)


def cycle(n_nodes: int) -> Matrix:
    """Join each node to the next and the last to the first, as for hours or months.

    Parameters
    ----------
    n_nodes : int
        The number of nodes.

    Returns
    -------
    sparse array of shape (n_nodes, n_nodes)
        The edge weights.

    Examples
    --------
    >>> from mtlcvx import graphs
    >>> graphs.cycle(4).toarray()[0]
    array([0., 1., 0., 1.])
    """
    return _joined(n_nodes, closed=True)


def grid(*shape: int) -> Matrix:
    """Join the neighbours in a rectangular grid, which is a `product` of chains.

    Parameters
    ----------
    *shape : int
        The length of each side.

    Returns
    -------
    sparse array of shape (n_nodes, n_nodes)
        The edge weights.

    Examples
    --------
    >>> from mtlcvx import graphs
    >>> graphs.grid(2, 3).toarray()[0]  # A corner has two neighbours.
    array([0., 1., 0., 1., 0., 0.])
    """
    return product(*map(chain, shape))


def product(*graphs: Any) -> Matrix:
    """Form the Cartesian product, with a node for each choice of one node from every graph.

    Two nodes are joined if they differ in just one graph, and are neighbours there. The last
    graph's node varies fastest, as in `numpy.ravel_multi_index` and `itertools.product`.

    Parameters
    ----------
    *graphs : array or sparse matrix
        The edge weights of each graph.

    Returns
    -------
    sparse array of shape (n_nodes, n_nodes)
        The edge weights.

    Examples
    --------
    >>> from mtlcvx import graphs
    >>> graphs.product(graphs.cycle(24), graphs.chain(7)).shape  # Hours and days.
    (168, 168)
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
