"""The cutting planes that BMRM keeps, and the minimum of the model that they make."""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.sparse_table import KernelWeights
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.published.simplex import minimise_on_simplex

DENSE_CUT = 20_000  # Up to this many weights, a dense cut is the faster even on sparse data.
IDLE_STEPS = 100  # A cut that has had no multiplier for this long gives its place to a new one.


class Point(NamedTuple):
    W: Array | KernelWeights
    predictions: Array
    risk: float  # R_emp(W)

    @property
    def compressed(self) -> Array:
        """A matrix with the Gram matrix of W."""
        return self.W.compressed() if isinstance(self.W, KernelWeights) else self.W


class Bundle:
    """The model ``max_i <A_i, W> + b_i`` of the risk, under the regulariser ``tr(W B^+ W') / 2``.

    Each cut comes from a dual point of the losses: A_i = -X' theta_i. The multipliers alpha of the
    cuts therefore give a dual point too, which the certificate uses.
    """

    def __init__(self, rows: Observations, B: Array) -> None:
        design = rows.design
        self.rows, self.B = rows, B
        # On wide sparse data theta_i, with one entry per row, stands in for the D x T matrix -A_i.
        n_weights = design.n_features * design.n_tasks
        self.implicit = design.is_sparse and n_weights > max(design.n_rows, DENSE_CUT)
        size = design.n_rows if self.implicit else n_weights
        self.thetas: list[Array] = []
        self.slopes, self.M = np.zeros((0, size)), np.zeros((0, 0))
        self.b, self.alpha, self.idle = np.zeros((3, 0))

    def add_cut(self, point: Point) -> tuple[Array, float]:
        """Add the tangent of the risk at a point, and return its theta and its offset b."""
        rows, i = self.rows, self._vacancy()
        theta = rows.risk.theta_at(point.predictions)
        self.thetas[i], self.idle[i] = theta, 0
        self.slopes[i] = theta if self.implicit else rows.design.correlate(theta).ravel()
        self.b[i] = point.risk + theta @ point.predictions
        self.M[i] = self.M[:, i] = self.slopes @ self._times_B(self.slopes[[i]])[0] / 2
        return theta, self.b[i]

    def set_B(self, B: Array) -> None:
        """Change the regulariser. The cuts bound the risk alone, so they stay valid."""
        self.B = B
        self.M = self.slopes @ self._times_B(self.slopes).T / 2

    def minimise(self) -> tuple[Point, float, float]:
        """The minimiser W_t of the model, the regulariser there, and the minimum J_t(W_t)."""
        self.alpha = alpha = minimise_on_simplex(self.M, self.b, self.alpha)
        self.idle = np.where(alpha > 0, 0, self.idle + 1)
        design, slope = self.rows.design, alpha @ self.slopes
        if self.implicit:
            weights = design.by_feature.combine(slope, self.B)
            point = Point(weights, weights.predictions, self.rows.risk.total(weights.predictions))
        else:
            point = point_at(self.rows, slope.reshape(design.n_features, -1) @ self.B)
        regulariser = float(alpha @ self.M @ alpha)
        return point, regulariser, float(alpha @ self.b) - regulariser

    def theta(self) -> Array:
        if self.implicit:
            return self.alpha @ self.slopes
        used = np.flatnonzero(self.alpha)
        return sum((self.alpha[i] * self.thetas[i] for i in used), np.zeros(len(self.rows.y)))

    def _times_B(self, slopes: Array) -> Array:
        """Rows whose products with the slopes are tr(A_i B A_j')."""
        if self.implicit:
            table = self.rows.design.by_feature
            return np.array([table.combine(theta, self.B).predictions for theta in slopes])
        return (slopes.reshape(-1, len(self.B)) @ self.B).reshape(slopes.shape)

    def _vacancy(self) -> int:
        if self.idle.max(initial=0) >= IDLE_STEPS:
            return int(self.idle.argmax())
        self.slopes, self.M = np.pad(self.slopes, ((0, 1), (0, 0))), np.pad(self.M, (0, 1))
        self.b, self.idle = np.append(self.b, 0.0), np.append(self.idle, 0)
        self.alpha = np.append(self.alpha, 0.0 if self.thetas else 1.0)
        self.thetas.append(np.zeros(0))
        return len(self.b) - 1


def point_at(rows: Observations, W: Array) -> Point:
    predictions = rows.design.predict(W)
    return Point(W, predictions, rows.risk.total(predictions))
