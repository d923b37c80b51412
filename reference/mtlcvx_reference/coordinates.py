"""Exact changes to a problem's rows that make it easier, and the way back from them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.penalties import Witness
from mtlcvx_reference.rows import Rows

SAFE_MARGIN = 60.0  # Every classification loss is zero here, to rounding.


class Coordinates:
    """``rows`` has the same optimum as ``given``.

    One-class tasks with an intercept are left out, since their loss can be brought to zero. With
    ``reduce``, features are coordinates in the span of the rows. With intercepts, targets and
    dense features are centred.
    """

    def __init__(self, given: Rows, reduce: bool) -> None:
        self.given, rows = given, given
        self.basis: Array | None = None
        if reduce:
            rows, self.used, self.basis = rows.in_span()
        rows = rows.only(~rows.one_class())
        self.y_means = np.zeros(max(rows.n_intercepts, 1))
        self.X_means: Array | None = None
        if rows.n_intercepts and rows.loss == "squared":
            self.y_means = rows.mean_by_intercept(rows.y)
            rows = replace(rows, y=_centred(rows.y, self.y_means[rows.intercept_index]))
        if rows.n_intercepts and not (reduce or sparse.issparse(rows.X)):
            X = rows.X[rows.row]
            self.X_means = np.column_stack([rows.mean_by_intercept(column) for column in X.T])
            X = _centred(X, self.X_means[rows.intercept_index])
            rows = replace(rows, X=X, row=np.arange(len(X)))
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
        """One intercept a task, for the rows as given."""
        b = b + self.y_means
        if self.X_means is not None:
            b -= np.sum(self.X_means * W.T[: len(b)], axis=1)
        lone = self.given.only(self.given.one_class())
        reach = np.zeros(len(b))
        np.maximum.at(reach, lone.intercept_index, np.abs(lone.operator() @ W.ravel("F")))
        b[lone.intercept_index] = lone.y * (SAFE_MARGIN + reach[lone.intercept_index])
        return np.resize(b, self.given.n_tasks)


def _centred(values: Array, means: Array) -> Array:
    """A constant must become exactly zero, or rescaling would magnify its rounding error."""
    return np.where(np.isclose(values, means, rtol=1e-14, atol=0.0), 0.0, values - means)
