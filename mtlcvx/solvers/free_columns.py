"""Columns whose weights cost nothing: the intercept's, and those of dominant features.

Each asks that theta be orthogonal to it within every task, which steps in one theta at a time
cannot keep. Coordinate descent holds these constraints by an augmented Lagrangian, whose
multipliers are the columns' weights (Hestenes, 1969).
"""

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning

NONE = np.zeros(0, dtype=int)
COLLINEAR = 1e-13  # A squared length, among unit columns, below which a direction is dropped.


def free_features(problem: Problem) -> Array:
    """The dominant features whose weights, however well they fit, the penalty hardly feels."""
    rows, penalty = problem.observations, problem.summed_penalty
    D, T = rows.design.n_features, rows.design.n_tasks
    if not len(rows.dominant) or penalty.confines(T) or penalty.tied_basis(T) is not None:
        return NONE
    free = []
    for j in rows.dominant:
        W = np.zeros((1 if penalty.rotation_invariant else D, T))
        size = np.sqrt(rows.origin.prediction_squares / rows.column_squares[j])
        W[min(j, len(W) - 1)] = size * np.random.default_rng(0).standard_normal(T)
        terms = penalty.primal_terms(W, Witness())
        cost = sum(term.value_bound(part, witness)[0] for term, part, witness in terms)
        free.append(cost <= tuning.NEGLIGIBLE_PENALTY * rows.origin.loss_scale)
    return rows.dominant[free]


class FreeColumns:
    """``columns`` spans the free columns, and is orthonormal in the mean over each task's rows.

    ``rows`` is the observations with zeros in place of the free ``features``.
    """

    def __init__(self, rows: Observations, features: Array = NONE) -> None:
        self.rows, self.features, design = rows, features, rows.design
        self.columns = np.ones((design.n_rows, int(rows.fit_intercept)))
        self.sizes = np.maximum(np.diff(design.start), 1)[:, None]
        if not len(features):
            return
        self.given = as_dense(design.X[:, features])[design.row]
        self.means = self._means(self.given) * rows.fit_intercept
        centred = self.given - self.means[design.task]
        lengths = np.sqrt(self._means(centred**2))
        varies = lengths > COLLINEAR * np.sqrt(self._means(self.given**2))
        inverse_lengths = varies / np.where(varies, lengths, 1.0)
        unit = centred * inverse_lengths[design.task]
        grams = np.stack([self._means(unit * column[:, None]) for column in unit.T], axis=1)
        values, vectors = np.linalg.eigh(grams)
        scales = (values > COLLINEAR) / np.sqrt(np.maximum(values, COLLINEAR))
        self.whitening = inverse_lengths[:, :, None] * vectors * scales[:, None, :]
        whitened = np.einsum("ij,ijk->ik", centred, self.whitening[design.task])
        self.columns = np.hstack([self.columns, whitened])
        self.rows = rows.with_features(design.without_features(features))

    def gains(self, row_squares: Array) -> Array:
        """For each task, the squared size of the features that the Lagrangian amounts to."""
        mean = self.rows.design.task_sums(row_squares) / self.sizes[:, 0]
        return tuning.FREE_COLUMN_GAIN * np.where(mean > 0, mean, mean.max() or 1.0)

    def multipliers(self, W: Array | None, intercept: Array | None) -> Array:
        """The weights of ``columns``, one row per task, that predict as this model's free part."""
        task, f = self.rows.design.task, np.zeros(len(self.columns))
        if intercept is not None and self.rows.fit_intercept:
            f += intercept[task]
        if W is not None and len(self.features):
            f += np.einsum("ij,ji->i", self.given, W[self.features][:, task])
        return self._means(self.columns * f[:, None])

    def weights(self, multipliers: Array) -> tuple[Array, Array]:
        """The reverse: the rows of W for ``features``, and the intercepts."""
        first = int(self.rows.fit_intercept)
        intercept = multipliers[:, :first].sum(axis=1)
        if not len(self.features):
            return np.zeros((0, len(multipliers))), intercept
        W = np.einsum("tjk,tk->jt", self.whitening, multipliers[:, first:])
        return W, intercept - np.einsum("tj,jt->t", self.means, W)

    def _means(self, columns: Array) -> Array:
        sums = np.zeros((len(self.sizes), columns.shape[1]))
        for k, column in enumerate(columns.T):
            sums[:, k] = self.rows.design.task_sums(column)
        return sums / self.sizes
