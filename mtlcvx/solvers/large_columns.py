"""Columns far larger than the rest of their row, such as a raw age beside tf-idf.

Steps in one theta at a time crawl beside such a column, and its weights are not free. So they are
split off by Douglas-Rachford (Lions and Mercier, 1979), with a step gamma that makes the column
look about as large as the rest of the row. For one column, with one entry per task in each vector:

    x  = z + gamma u             the sweep, which gives u = column' theta
    y  = (2 x - z) (K + gamma)^-1 K    the prox of the penalty under the kernel K
    z += y - x
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.problem.dominant import dominant_features
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning

# Given gamma and a vector v, returns (K + gamma)^-1 v.
ShiftedSolve = Callable[[Array, Array], Array]


def large_features(rows: Observations) -> Array:
    """Their positions. The rest of the row sets gamma, so it must hold most of the features."""
    large = dominant_features(rows.column_squares, np.inf, tuning.LARGE_COLUMN)
    return large if 2 * len(large) < np.count_nonzero(rows.column_squares) else large[:0]


class Reflection(NamedTuple):
    """2 x - z and gamma, with one row per feature."""

    point: Array
    gamma: Array

    def prox(self, solve: ShiftedSolve) -> tuple[Array, Array]:
        """These features' rows of W, and those of the U for which W = U K."""
        U = np.reshape(list(map(solve, self.gamma, self.point)), self.point.shape)
        return self.point - self.gamma * U, U


class LargeColumns:
    """``columns`` holds the ``features``, scaled to one size in every task.

    ``rows`` is the observations with zeros in their place. Sweeps keep z as weights of ``columns``.
    """

    def __init__(self, rows: Observations, features: Array) -> None:
        self.rows, self.features, design = rows, features, rows.design
        self.columns = np.zeros((design.n_rows, 0))
        self.means = self.scales = np.zeros((0, design.n_tasks))
        if not len(features):
            return
        given, sizes = as_dense(design.X[:, features])[design.row], np.diff(design.start).clip(1)
        self.means = self._sums(given) / sizes * rows.fit_intercept  # Intercepts absorb these.
        centred = given - self.means.T[design.task]
        squares = self._sums(centred**2) / sizes
        # Where a task's column is small, or constant, it is left at the size of the other features.
        self.rows = rows.with_features(design.without_features(features))
        gain = tuning.LARGE_COLUMN_GAIN[rows.dual_table.smooth]
        usual = self.rows.design.row_squares.mean() or 1.0
        self.scales = np.sqrt(np.maximum(squares, usual) / gain)
        self.columns = centred / self.scales.T[design.task]

    def reflect(self, z: Array, theta: Array, gains: Array) -> Reflection:
        gamma = gains / self.scales**2
        u = self._sums(self.columns * theta[:, None]) * self.scales
        return Reflection(z.T / self.scales + 2 * gamma * u, gamma)

    def moved(self, z: Array, reflection: Reflection, y: Array) -> Array:
        """z + y - x, where x is halfway from z to its reflection."""
        return z / 2 + ((y - reflection.point / 2) * self.scales).T

    def _sums(self, columns: Array) -> Array:
        return np.array([self.rows.design.task_sums(column) for column in columns.T])
