"""Wide data in the span of its rows, where a rotation-invariant penalty keeps W."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from mtlcvx.arrays import Array
from mtlcvx.design import Design


def in_row_span(design: Design) -> tuple[Design, Callable[[Array], Array]]:
    """A dense design with no more features than rows, and the map back from its weights."""
    used, row = np.unique(design.row, return_inverse=True)
    if not 0 < len(used) < design.n_features:
        return design.dense(), lambda W: W
    X = design.X[used]
    if sparse.issparse(X):
        gram = (X @ X.T).toarray()
        lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
        root, pivots, rank, _ = dpstrf(gram / np.outer(lengths, lengths), lower=True)
        pivots -= 1
        root = np.tril(root)[:, : max(rank, 1)] * lengths[pivots, None]
        reduced, spanning = root[np.argsort(pivots)], X[pivots[:rank]].T

        def restore(W: Array) -> Array:
            return spanning @ solve_triangular(root[:rank, :rank].T, W[:rank], check_finite=False)

    else:
        basis, triangle, pivots = qr(X.T, mode="economic", pivoting=True, check_finite=False)
        reduced, restore = triangle.T[np.argsort(pivots)], basis.__matmul__
    return Design(np.ascontiguousarray(reduced), row, design.task, design.n_tasks), restore
