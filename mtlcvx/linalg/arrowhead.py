"""Least squares in which each task's weights are a shared mean plus a deviation of its own.

Row i of task t has the prediction z_i . mean + z_i[:K] . v_t: only the first K columns vary
between tasks. With the curvatures h, G_t = Z_t' diag(h) Z_t and diagonal ridges, the normal
equations are

    (sum_t G_t + mean_ridge) mean + sum_t G_t[:, :K] v_t = right side of the mean
    G_t[:K] mean + (G_t[:K, :K] + deviation_ridge) v_t   = right side of task t

The matrix is a block arrowhead. Eliminating each v_t takes one K x K factor per task, and leaves
a Schur complement for the mean. Its inverse is also the covariance of a Gaussian posterior.
"""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.cholesky import inverse_roots
from mtlcvx.linalg.design import Design

LARGEST_BLOCKS, LARGEST_COLUMNS = 6e7, 3e8  # Numbers held, in the blocks and in the dense rows.
BATCH = 250_000  # Numbers gathered from the blocks at a time.
FEW_FEATURES, MOST_FEATURES, MOST_PRODUCTS = 64, 1_000, 1e9


def blocks_are_cheap(n_rows: int, n_tasks: int, n_varying: int, n_features: int) -> bool:
    """Whether the features are few enough for one dense block per task."""
    entries = n_tasks * n_varying * n_features
    fits = entries <= LARGEST_BLOCKS and n_rows * n_features <= LARGEST_COLUMNS
    quick = n_varying <= FEW_FEATURES or entries * n_varying <= MOST_PRODUCTS
    return fits and quick and n_features <= MOST_FEATURES


class Effects(NamedTuple):
    """A vector of P entries for the mean, and a T x K matrix for the deviations."""

    mean: Array
    deviations: Array

    def plus(self, step: "Effects", length: float = 1.0) -> "Effects":
        return Effects(self.mean + length * step.mean, self.deviations + length * step.deviations)

    def dot(self, other: "Effects") -> float:
        return float(self.mean @ other.mean + np.vdot(self.deviations, other.deviations))

    def times(self, other: "Effects") -> "Effects":
        return Effects(self.mean * other.mean, self.deviations * other.deviations)


class Grams(NamedTuple):
    by_task: Array  # G_t[:K], as T x K x P.
    shared: Array  # The sum of G_t[K:, K:].


class TwoLevelDesign:
    """The P x N ``columns`` of observations sorted by task, of which the first K vary."""

    def __init__(self, columns: Array, n_varying: int, task: Array, n_tasks: int) -> None:
        self.columns, self.shared = columns, columns[n_varying:]
        self.varying = Design.of_columns(columns[:n_varying], task, n_tasks)

    def zeros(self) -> Effects:
        shape = self.varying.n_tasks, self.varying.n_features
        return Effects(np.zeros(len(self.columns)), np.zeros(shape))

    def predict(self, effects: Effects) -> Array:
        return effects.mean @ self.columns + self.varying.predict(effects.deviations.T)

    def correlate(self, theta: Array) -> Effects:
        return Effects(self.columns @ theta, self.varying.correlate(theta).T)

    def grams(self, h: Array) -> Grams:
        weighted = self.shared * h
        across = [self.varying.correlate(column).T[:, :, None] for column in weighted]
        by_task = np.concatenate([self.varying.grams(h), *across], axis=2)
        return Grams(by_task, weighted @ self.shared.T)


class Covariances(NamedTuple):
    """The inverse of the arrowhead matrix, in blocks.

    Attributes
    ----------
    within : T x K x K, the covariance of each v_t if the mean were known
    gains : T x K x P; v_t falls by ``gains[t] @ d`` when the mean rises by d
    mean : P x P, the covariance of the mean, which is the inverse of the Schur complement
    """

    within: Array
    gains: Array
    mean: Array

    def of_predictions(self, columns: Array, task: Array) -> Array:
        """The variance of each observation's prediction."""
        (_, K, P), variances = self.gains.shape, np.empty(len(task))
        size = BATCH // (K * P) + 1
        for rows in (slice(first, first + size) for first in range(0, len(task), size)):
            Z, t = columns[:, rows].T, task[rows]
            through_mean = Z - (Z[:, None, :K] @ self.gains[t])[:, 0]
            variances[rows] = np.vecdot(through_mean @ self.mean, through_mean)
            variances[rows] += np.vecdot((Z[:, None, :K] @ self.within[t])[:, 0], Z[:, :K])
        return np.maximum(variances, 0.0)


class Arrowhead:
    """The normal equations, inverted. ``ridges.deviations`` has K entries."""

    def __init__(self, grams: Grams, ridges: Effects) -> None:
        G, K = grams.by_task, len(ridges.deviations)
        # Products with a whole inverse would lose twice the digits that these roots do.
        self._roots = roots = inverse_roots(G[:, :, :K] + np.diag(ridges.deviations))
        halves = roots @ G
        within, gains = roots.mT @ roots, roots.mT @ halves
        # G - G within G equals ridge * gains in the varying rows, where it would cancel.
        top = ridges.deviations[:, None] * gains.sum(axis=0)
        corner = grams.shared - np.tensordot(halves[:, :, K:], halves[:, :, K:], ([0, 1], [0, 1]))
        schur = np.vstack([top, np.hstack([top[:, K:].T, corner])]) + np.diag(ridges.mean)
        self.inverse, self.ridges = Covariances(within, gains, np.linalg.inv(schur)), ridges

    def step(self, pull: Effects, start: Effects) -> Effects:
        """Solve for the right side ``pull - ridges * start``, where ``pull`` is some Z' theta."""
        (_, gains, of_mean), ridges, K = self.inverse, self.ridges, len(self.ridges.deviations)
        right = pull.deviations - ridges.deviations * start.deviations
        own = np.einsum("tjk,tj->tk", self._roots, np.einsum("tjk,tk->tj", self._roots, right))
        # As in the Schur complement, the varying rows have a form that does not cancel.
        top = ridges.deviations * (start.deviations + own).sum(axis=0)
        rest = pull.mean[K:] - np.tensordot(right, gains[:, :, K:], 2)
        mean = of_mean @ (np.r_[top, rest] - ridges.mean * start.mean)
        return Effects(mean, own - gains @ mean)

    def degrees_of_freedom(self) -> Effects:
        """The effective number of parameters in each column of the mean and of the deviations."""
        _, gains, of_mean = self.inverse
        flat = gains.reshape(-1, len(of_mean))
        own = np.einsum("tjj->j", gains[..., : gains.shape[1]])
        through_mean = np.vecdot(flat @ of_mean, flat).reshape(gains.shape[:2]).sum(axis=0)
        return Effects(
            np.maximum(1 - self.ridges.mean * of_mean.diagonal(), 0.0),
            np.maximum(own - self.ridges.deviations * through_mean, 0.0),
        )
