"""Exact changes to a problem's rows that make it easier, and the way back from them."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from mtlcvx.arrays import Array, as_dense
from mtlcvx.penalties import Witness
from mtlcvx_reference.losses import OF_RESIDUAL, loss_form
from mtlcvx_reference.robust.loss_values import SAFE_MARGIN, LossValues, group_means
from mtlcvx_reference.rows import Rows


class Coordinates:
    """``rows`` has the same optimum as the rows given.

    A task whose intercept can bring its loss to zero, such as one with a single class, is left
    out unless a prior holds it. With intercepts, targets and features are centred. With
    ``reduce``, features are coordinates in the span of the rows.
    """

    def __init__(self, given: LossValues, reduce: bool) -> None:
        self.given = rows = given.rows
        escapes = given.escapes(rows.intercept_index) & (rows.n_intercepts > 0)
        lone, constants = escapes & (not rows.intercept_strength), given.best_constants[0].copy()
        constants[rows.task[escapes]] = 0.0
        self.lone, self.kept, self.escape = rows.only(lone), ~lone, given.escape[lone]
        rows, self.y_means = _centred_targets(rows.only(~lone).with_prior(), constants)
        self.X_means: sparse.csr_array | None = None
        if rows.n_intercepts and len(rows.y):
            rows, self.X_means = _centred_features(rows, keep_shared=reduce)
        self.basis: Array | None = None
        if reduce:
            rows, self.used, self.basis = _in_span(rows)
        self.rows = rows

    def weights(self, V: Array) -> Array:
        if self.basis is None:
            return V
        W = np.zeros(self.given.shape)
        W[self.used] = self.basis @ V
        return W

    def witness(self, witness: Witness) -> Witness:
        W = None if witness.W is None else self.weights(witness.W)
        return replace(witness, W=W, terms=tuple(map(self.witness, witness.terms)))

    def intercepts(self, W: Array, b: Array) -> Array:
        """One intercept per task, for the rows as given. One that meets no row is zero."""
        b, lone = b + self.y_means, self.lone
        if self.X_means is not None:
            means = self.X_means
            b -= (means @ W)[0, : len(b)] if means.shape[0] == 1 else (means * W.T).sum(axis=1)
        b[np.bincount(self.given.intercept_index, minlength=len(b)) == 0] = 0.0
        reach, predictions = np.zeros(len(b)), lone.operator() @ W.ravel("F") + lone.offset
        np.maximum.at(reach, lone.intercept_index, np.abs(predictions))
        b[lone.intercept_index] = self.escape * (SAFE_MARGIN + reach[lone.intercept_index])
        return np.resize(b, self.given.n_tasks)


def used_features(rows: Rows) -> Array:
    """The columns of X that are not zero in every observation; at least one."""
    used = np.flatnonzero((rows.X[np.unique(rows.row)] != 0).sum(axis=0))
    return used if len(used) else np.zeros(1, dtype=int)


def _in_span(rows: Rows) -> tuple[Rows, Array, Array]:
    """The rows in an orthonormal basis of their span, with the features used and the basis.

    From X' = Q R, the weights W = Q V predict as V does on R'.
    """
    distinct, row = np.unique(rows.row, return_inverse=True)
    used = used_features(rows)
    X = rows.X[distinct][:, used] if len(distinct) else np.zeros((1, 1))
    X = as_dense(X)
    # With the largest features first, their rounding errors stay out of the small ones.
    order = np.argsort(-np.abs(X).max(axis=0), kind="stable")
    Q, R, pivots = qr(X[:, order].T, mode="economic", pivoting=True)
    return replace(rows, X=R.T, row=np.argsort(pivots)[row]), used[order], Q


def _centred_targets(rows: Rows, constants: Array) -> tuple[Rows, Array]:
    """The rows with each intercept counted from near its best value, and those values."""
    of_residual = np.zeros(len(rows.y), dtype=bool)
    for loss, members, _ in rows.batches:
        of_residual[members] = loss_form.of(loss) in OF_RESIDUAL
    y = rows.y - of_residual * rows.offset
    index, means = rows.intercept_index, np.zeros(max(rows.n_intercepts, 1))
    if rows.n_intercepts:
        far = constants * (np.abs(constants) > SAFE_MARGIN)
        centres = np.where(of_residual, y, far[rows.task])
        data = ~rows.is_prior
        means = group_means(index[data], rows.weights[data], centres[data], len(means))
        if rows.shrunk and rows.is_prior.any():  # Their shared intercept absorbs any constant.
            y[rows.is_prior] = means[index[rows.is_prior]].mean()
    offset = np.where(of_residual, 0.0, rows.offset + means[index])
    return replace(rows, y=y - of_residual * means[index], offset=offset), means


def _centred_features(rows: Rows, keep_shared: bool) -> tuple[Rows, sparse.csr_array]:
    """The rows less their means, and those means: a row of them for each intercept, or one for all.

    A feature is left alone where it has a zero, and so is no further from zero than it is spread.
    That keeps sparse rows sparse. With ``keep_shared``, tasks that share rows go on sharing them.
    """
    distinct, row = np.unique(rows.row, return_inverse=True)
    if keep_shared and len(distinct) < len(row):
        X, size = sparse.csr_array(rows.X)[distinct], 1
        group, weights = np.zeros(len(distinct), dtype=int), np.ones(len(distinct))
    else:
        X, size = sparse.csr_array(rows.X)[rows.row], rows.n_intercepts
        group, weights, row = rows.intercept_index, rows.weights, np.arange(len(row))
    X = X.tocoo()
    X.sum_duplicates()
    keys = group[X.row].astype(np.int64) * X.shape[1] + X.col
    cells, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
    owner, feature = np.divmod(cells, X.shape[1])
    full = counts == np.bincount(group)[owner]
    means = full * group_means(cell, weights[X.row], X.data, len(cells))
    centred = sparse.csr_array((X.data - means[cell], (X.row, X.col)), shape=X.shape)
    centred.eliminate_zeros()
    X_means = sparse.csr_array((means, (owner, feature)), shape=(size, X.shape[1]))
    return replace(rows, X=centred, row=row), X_means
