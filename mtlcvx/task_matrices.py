"""Reading a learned task matrix, such as MTRL's Omega: correlations, clusters and a basis."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from mtlcvx.arrays import Array, as_floats, require_finite

__all__ = ["basis", "cluster_order", "cluster_tasks", "cluster_tree", "correlations", "factor"]


def correlations(matrix: Any) -> Array:
    """Convert a covariance of tasks to correlations.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``.

    Returns
    -------
    array of shape (n_tasks, n_tasks)
        The correlations. A task whose variance is zero has NaN in its row and column.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> task_matrices.correlations([[4.0, 1.0], [1.0, 1.0]])
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    matrix = as_task_matrix(matrix)
    deviation = _deviations(matrix.diagonal())
    result = np.clip(matrix / deviation / deviation[:, None], -1.0, 1.0)
    np.fill_diagonal(result, deviation / deviation)
    return result


def _deviations(variance: Array) -> Array:
    defined = variance > len(variance) * np.finfo(float).eps * np.nanmax(variance, initial=0.0)
    return np.sqrt(np.where(defined, variance, np.nan))


def cluster_tree(matrix: Any) -> Array:
    """Cluster the tasks hierarchically, by average linkage on 1 - correlation.

    A task with undefined correlations counts as unrelated to all the others.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``.

    Returns
    -------
    array of shape (n_tasks - 1, 4)
        The merges, in the format of `scipy.cluster.hierarchy.linkage`.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> task_matrices.cluster_tree(E)
    array([[0. , 2. , 0.1, 2. ],
           [1. , 3. , 1. , 3. ]])
    """
    distance = 1 - np.nan_to_num(correlations(matrix))
    if len(distance) == 1:
        return np.empty((0, 4))
    return hierarchy.linkage(squareform(distance, checks=False), "average")


def cluster_tasks(matrix: Any) -> Array:
    """Assign each task to a cluster. The number of clusters is chosen for you.

    The `cluster_tree` is cut at the widest gap among 0, its merge heights and 1. So the identity
    gives each task its own cluster, and a matrix of ones gives one cluster. Groups that are
    uncorrelated or opposed on average are never joined.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``.

    Returns
    -------
    array of shape (n_tasks,)
        The clusters, numbered from 0 in order of their first task.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> print(task_matrices.cluster_tasks(E))
    [0 1 0]
    """
    tree = cluster_tree(matrix)
    # Each merge joins two nodes of the tree. The first task in a node can stand for it.
    first = list(range(len(tree) + 1))
    for left, right in tree[:, :2].astype(int):
        first.append(min(first[left], first[right]))
    return _cut(np.array(first)[tree[:, :2].astype(int)], tree[:, 2])


def cluster_columns(G: Array, variances: Array) -> Array:
    """`cluster_tasks` of G'G with ``variances`` on its diagonal, with no T x T matrix built."""
    if len(G) >= G.shape[1]:  # The matrix is the smaller of the two.
        matrix = G.T @ G
        np.fill_diagonal(matrix, variances)
        return cluster_tasks(matrix)
    return _cut(*_merges(np.ascontiguousarray(np.nan_to_num(G / _deviations(variances)).T)))


def _merges(means: Array) -> tuple[Array, Array]:
    """Average linkage on 1 - the inner products of rows: each merge's pair of rows and height.

    The mean inner product between two clusters is that of their means, which overwrite the rows.
    A chain of nearest neighbours ends in two that are each other's, and those can be merged.
    """
    count = len(means)
    sizes, task = np.ones(count), np.arange(count)
    pairs, heights, chain = [], [], list[int]()
    while count > 1:
        chain = chain or [0]
        last = chain[-1]
        similarity = means[:count] @ means[last]
        similarity[last] = -np.inf
        nearest = int(similarity.argmax())
        if len(chain) == 1 or similarity[nearest] > similarity[chain[-2]] + 1e-13:
            similarity[chain[:-2]] = -np.inf  # They are no nearer, but for rounding.
            chain.append(int(similarity.argmax()))
            continue
        heights.append(1 - similarity[chain[-2]])
        kept, gone = sorted((chain.pop(), chain.pop()))
        pairs.append((task[kept], task[gone]))
        sizes[kept] += sizes[gone]
        means[kept] += (means[gone] - means[kept]) * (sizes[gone] / sizes[kept])
        count -= 1  # The last cluster fills the gap.
        means[gone], sizes[gone], task[gone] = means[count], sizes[count], task[count]
        chain = [gone if row == count else row for row in chain]
    return np.array(pairs, dtype=int).reshape(-1, 2), np.array(heights)


def _cut(pairs: Array, heights: Array) -> Array:
    """The clusters that the merges below the widest gap make."""
    levels = np.r_[0.0, np.sort(heights.clip(0.0, 1.0)), 1.0]
    widest = np.diff(levels).argmax()
    links = pairs[heights <= levels[widest : widest + 2].mean()]
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(pairs) + 1,) * 2)
    labels = connected_components(graph, directed=False)[1]
    _, first, cluster = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[cluster]


def cluster_order(matrix: Any) -> Array:
    """Order the tasks so that every cluster is together, as for a heat map.

    Parameters
    ----------
    matrix : array of shape (n_tasks, n_tasks)
        A task matrix, such as ``Solution.task_matrix``.

    Returns
    -------
    array of shape (n_tasks,)
        The positions of the tasks, in the order of the leaves of `cluster_tree`.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> E = [[1.0, 0.0, 0.9], [0.0, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> print(task_matrices.cluster_order(E))
    [1 0 2]
    """
    tree = cluster_tree(matrix)
    return hierarchy.leaves_list(tree).astype(int) if len(tree) else np.zeros(1, dtype=int)


def factor(E: Any, tol: float = 1e-6) -> Array:
    """Factor a task matrix as ``E = G.T @ G``, which gives each task's coordinates in a basis.

    G is unique only up to rotation. Here its rows are orthogonal and come longest first. Each has a
    positive sum or, if it sums to zero, a positive first large entry.

    Parameters
    ----------
    E : array of shape (n_tasks, n_tasks)
        A positive semidefinite task matrix.
    tol : float
        Rows whose eigenvalue is below this fraction of the largest are dropped.

    Returns
    -------
    array of shape (rank, n_tasks)
        G, with one column per task.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> task_matrices.factor([[1.0, -1.0], [-1.0, 1.0]]).round(6)
    array([[ 1., -1.]])
    """
    E = as_task_matrix(E, "E")
    require_finite(E, "E")
    values, vectors = np.linalg.eigh(E)
    if values[0] < -1e-3 * abs(values[-1]):  # Far beyond what a solver's tolerance leaves.
        raise ValueError(f"E is not positive semidefinite: it has the eigenvalue {values[0]:.3g}.")
    return _oriented(values[::-1], vectors.T[::-1], tol)


def principal_rows(G: Array, tol: float = 1e-6) -> Array:
    """`factor` of G'G, with no T x T matrix built."""
    _, s, rows = np.linalg.svd(G, full_matrices=False)
    return _oriented(s**2, rows, tol)


def _oriented(values: Array, rows: Array, tol: float) -> Array:
    kept = values > tol * values[0]
    rows = rows[kept]
    large = abs(rows) >= 0.5 * abs(rows).max(axis=1, keepdims=True)
    first_large, total = rows[np.arange(len(rows)), large.argmax(axis=1)], rows.sum(axis=1)
    sign = np.sign(np.where(abs(total) > 1e-6, total, first_large))
    return (sign * np.sqrt(values[kept]))[:, None] * rows


def basis(W: Any, G: Any) -> Array:
    """Find the basis vectors F that the tasks combine, so that ``W = F @ G``.

    Parameters
    ----------
    W : array of shape (n_features, n_tasks)
        The weights.
    G : array of shape (rank, n_tasks)
        The coordinates of the tasks, from `factor`.

    Returns
    -------
    array of shape (n_features, rank)
        The basis F. If G has too few rows to reproduce W, F is the least-squares fit.

    Examples
    --------
    >>> from mtlcvx import task_matrices
    >>> task_matrices.basis([[2.0, -2.0], [3.0, -3.0]], [[1.0, -1.0]]).round(6)
    array([[2.],
           [3.]])
    """
    W, G = as_floats(W, "W"), as_floats(G, "G")
    if W.ndim != 2 or G.ndim != 2 or W.shape[1] != G.shape[1]:
        raise ValueError(f"W and G must each have a column per task, got {W.shape} and {G.shape}.")
    require_finite(W, "W")
    require_finite(G, "G")
    return W @ np.linalg.pinv(G)


def as_task_matrix(matrix: Any, name: str = "matrix") -> Array:
    """Copy a symmetric matrix with a row and a column per task. NaN marks what is undefined."""
    if matrix is None:
        raise ValueError(f"{name} is None: this model learns no task matrix.")
    matrix = as_floats(matrix, name)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"{name} must have shape (tasks, tasks), got shape {matrix.shape}.")
    known = np.where(np.isnan(matrix), 0.0, matrix)
    require_finite(known, name)
    if abs(known - known.T).max() > 1e-6 * abs(known).max():
        raise ValueError(f"{name} must be symmetric.")
    return (matrix + matrix.T) / 2
