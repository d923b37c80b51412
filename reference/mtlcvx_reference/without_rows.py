"""The intercepts of tasks without rows, which the objective leaves open.

With l_t = b_t + w_t . (the mean of the rows), they solve ``(Laplacian @ l)_t = 0``.
Without a graph, l_t is the mean over the other tasks.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import spsolve

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty
from mtlcvx_reference.rows import Rows


def completed(
    rows: Rows, one_sided: Array, penalty: Penalty, W: Array, b: Array
) -> tuple[Array, Array]:
    """All the intercepts, and the mask of the tasks in components of the graph without rows.

    ``one_sided`` lists the tasks whose intercepts are arbitrary. They count only in a component
    that has no others.
    """
    tasks = np.arange(rows.n_tasks)
    observed = np.isin(tasks, rows.task)
    if observed.all():
        return b, ~observed
    graphs = [term.neighbours(len(tasks)) for term in penalty.simple_terms()]
    edges = sum(graph for graph in graphs if graph is not None)
    component = connected_components(edges)[1] if sparse.issparse(edges) else 0 * tasks
    unreached = ~np.isin(component, component[observed])
    if rows.n_intercepts < len(tasks):
        return b, unreached

    known = observed & ~np.isin(tasks, one_sided)
    known |= observed & ~np.isin(component, component[known])
    at_mean = (rows.mean_of_X() @ W)[0]
    levels = np.where(known, b + at_mean, np.mean((b + at_mean)[known]))
    if sparse.issparse(edges) and (inner := ~known & ~unreached).any():
        L = sparse.csr_array(laplacian(edges))[inner]
        levels[inner] = spsolve(L[:, inner].tocsc(), -L[:, known] @ levels[known])
    return np.where(observed, b, levels - at_mean), unreached
