"""Shorter sparse rows with the same inner products, which are all that a task kernel sees.

Most words occur in one document only. A row's words of that kind become one feature, whose value
is their length.

One long row may stand in every task: the mean x of all the rows, under shrunk intercepts. It is
dropped for two features, p and n, of which n counts negatively in every inner product:

    any other row x_i    p = n = x_i . x / |x|
    x itself             p = |x|, and nothing else
"""

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.linalg.compiled import compiled

HEAVY = 0.1  # The share of all the entries from which the copies of one row are worth dropping.


def condensed(X: Matrix, row: Array) -> tuple[Matrix, bool]:
    """The rows ``X[row]``, and whether each ends in the feature n."""
    uses, lengths = np.bincount(row, minlength=X.shape[0]), np.diff(X.indptr)
    repeated = (uses - 1) * lengths
    signed = bool(repeated.max() > HEAVY * (uses @ lengths))
    heavy, x = -1, np.zeros(0)
    if signed:
        heavy = int(repeated.argmax())
        x, uses[heavy] = as_dense(X[[heavy]])[0], 0
    parts = X.indptr.astype(np.int64), X.indices.astype(np.int64, copy=False), X.data
    number, n_kept = _numbers(*parts[:2], uses, X.shape[1])
    n_features, room = n_kept + X.shape[0] + 2, lengths[row[row != heavy]].sum() + 3 * len(row)
    rows = np.zeros(len(row) + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    _condense(parts, row, number, n_kept, heavy, x, rows)
    start, feature, value = rows
    shape = len(row), n_features
    return sparse.csr_array((value[: start[-1]], feature[: start[-1]], start), shape), signed


@compiled
def _numbers(start: Array, feature: Array, uses: Array, n_features: int) -> tuple[Array, int]:
    """A new number for each feature that several rows have, -1 for the others, and their count."""
    number, n_kept = np.zeros(n_features, np.int32), 0
    for i in range(len(uses)):
        for k in range(start[i], start[i + 1] if uses[i] else 0):
            number[feature[k]] += 1
    for j in range(n_features):
        kept = number[j] > 1
        number[j] = n_kept if kept else -1
        n_kept += kept
    return number, n_kept


@compiled
def _condense(
    X: tuple[Array, Array, Array],
    row: Array,
    number: Array,
    n_kept: int,
    heavy: int,
    x: Array,
    rows: tuple[Array, Array, Array],
) -> None:
    (start, feature, value), (new_start, new_feature, new_value) = X, rows
    length, p, end = 0.0, n_kept + len(start) - 1, 0
    for entry in x:
        length += entry**2
    length = np.sqrt(length)
    for place, i in enumerate(row):
        own = along = 0.0
        for k in range(start[i], start[i + 1] if i != heavy else 0):
            kept = number[feature[k]] >= 0
            new_feature[end], new_value[end] = number[feature[k]], value[k]
            end += kept
            own += 0.0 if kept else value[k] ** 2
            along += value[k] * x[feature[k]] / length if length else 0.0
        new_feature[end], new_value[end] = n_kept + i, np.sqrt(own)
        end += own > 0
        if heavy >= 0:
            new_feature[end], new_value[end] = p, length if i == heavy else along
            new_feature[end + 1], new_value[end + 1] = p + 1, along
            end += 2
        new_start[place + 1] = end
