"""Columns that let a linear model bend: a natural cubic spline for each numeric feature.

A spline is given by its values at the knots. Those of a feature's columns are chosen so that a
ridge on their weights charges for the changes of slope between knots, as in a penalised spline.
The straight line is taken out, because the feature's own column carries it. Beyond the outer
knots the columns are constant, so predictions continue along that line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline

from mtlcvx.arrays import Array, Matrix, as_dense

MOST_KNOTS, MOST_FEATURES = 8, 500
LEAST_SPACING = 1e-9  # Of the feature's range.


@dataclass(frozen=True, eq=False)
class Curves:
    """By the position of each curved feature, a table: its knots, then its columns' values."""

    tables: dict[int, Array]

    @classmethod
    def learn(cls, X: Matrix, weights: Array) -> Curves:
        """A curve for each feature with at least three values."""
        if X.shape[1] > MOST_FEATURES:
            raise ValueError(
                f"curves=True takes up to {MOST_FEATURES} features, but there are {X.shape[1]:,}."
            )
        kept = weights > 0
        columns = (as_dense(X[:, [j]])[kept, 0] for j in range(X.shape[1]))
        tables = enumerate(_table(x, weights[kept]) for x in columns)
        return cls({j: table for j, table in tables if table is not None})

    @property
    def sources(self) -> Array:
        """The feature behind each added column."""
        return np.array([j for j, table in self.tables.items() for _ in table.T[1:]], dtype=int)

    def appended(self, X: Matrix) -> Matrix:
        added = [_spline(table, as_dense(X[:, [j]])[:, 0]) for j, table in self.tables.items()]
        return sparse.hstack([X, *added], "csr") if sparse.issparse(X) else np.hstack([X, *added])


def _table(x: Array, weights: Array) -> Array | None:
    knots = np.unique(x)
    if len(knots) > MOST_KNOTS:
        knots = np.quantile(
            x, np.linspace(0, 1, MOST_KNOTS), weights=weights, method="inverted_cdf"
        )
    knots = knots[np.diff(knots, prepend=-np.inf) > LEAST_SPACING * np.ptp(knots)]
    if len(knots) < 3:
        return None
    unit = (knots - knots[0]) / np.ptp(knots)
    slopes = np.diff(np.eye(len(knots)), axis=0) / np.diff(unit)[:, None]
    values = np.linalg.pinv(np.diff(slopes, axis=0))
    # Take out the least-squares line, and give the columns together a mean square of 1.
    root = np.sqrt(weights / weights.sum())[:, None]
    lines = np.c_[np.ones(len(knots)), unit]
    curved, straight = (root * _spline(np.c_[knots, each], x) for each in (values, lines))
    fit = np.linalg.lstsq(straight, curved)[0]
    return np.c_[knots, (values - lines @ fit) / np.linalg.norm(curved - straight @ fit)]


def _spline(table: Array, x: Array) -> Array:
    knots = table[:, 0]
    return CubicSpline(knots, table[:, 1:], bc_type="natural")(np.clip(x, knots[0], knots[-1]))
