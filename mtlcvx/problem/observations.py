"""The rows of a problem that can affect its solution, sorted by task."""

from copy import copy
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.data.task_data import TaskData, Version
from mtlcvx.linalg.design import Design
from mtlcvx.losses import Loss

# Problems on the same rows share one design, and whatever it has cached.
_designs: WeakKeyDictionary[Version, tuple[Array, Array, Design]] = WeakKeyDictionary()


class Observations:
    """Targets ``y`` and weights ``c`` beside their `Design`.

    Rows of zero weight are left out. So is a one-class task with a free intercept: whatever W
    is, a large enough intercept removes its loss, and `settle` supplies one. A task may
    therefore have no observations here.
    """

    def __init__(
        self, data: TaskData, loss: Loss, targets: Array, weights: Array, fit_intercept: bool | str
    ) -> None:
        self.loss, self.fit_intercept = loss, bool(fit_intercept)
        self.loss_at_zero = float(weights @ loss.value(targets, np.zeros(len(targets))))
        kept = weights > 0
        self._settled = np.zeros(0, dtype=int)
        if self.fit_intercept and loss.classification:
            counts = [
                np.bincount(data.task_index, kept & (targets == y), data.n_tasks) for y in (-1, 1)
            ]
            one_class = (np.minimum(*counts) == 0)[data.task_index]
            self._settled = np.flatnonzero(kept & one_class)
            kept &= ~one_class
        self._data, self._targets = data, targets
        self.cache: dict[str, Any] = {}  # What methods keep for the next penalty on these rows.

        # ``position`` is each observation's place in the user's order.
        self.position = np.flatnonzero(kept)
        self.position = self.position[np.argsort(data.task_index[kept], kind="stable")]
        self.offsets = _offsets(data.X) if self.fit_intercept else np.zeros(0)
        known = _designs.get(data.version)
        if known is None or not all(map(np.array_equal, known[:2], (self.position, self.offsets))):
            row, task = data.row_index[self.position], data.task_index[self.position]
            X = data.X - self.offsets if self.offsets.size else data.X
            known = self.position, self.offsets, Design(X, row, task, data.n_tasks)
            _designs[data.version] = known
        self.design = known[2]
        self.y, self.c = targets[self.position], weights[self.position]

    def total_loss(self, f: Array) -> float:
        return float(self.c @ self.loss.value(self.y, f))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest theta of each observation."""
        low, high = self.loss.box(self.y)
        return self.c * low, self.c * high

    @cached_property
    def at_zero(self) -> tuple[Array, Array]:
        """The best intercepts for W = 0, and a theta that is optimal for them."""
        design, y, c = self.design, self.y, self.c
        intercept = np.zeros(design.n_tasks)
        if self.fit_intercept:
            totals = design.task_sums(c)
            mean = design.task_sums(c * y) / np.where(totals > 0, totals, 1.0)
            intercept = self.loss.best_constant(mean)
        if self.loss.smooth:
            return intercept, -c * self.loss.derivative(y, intercept[design.task])
        return intercept, self.balanced(c * y) if self.fit_intercept else c * y

    @cached_property
    def least_loss_at_zero(self) -> float:
        """The loss at W = 0 with its best intercepts."""
        return self.total_loss(self.at_zero[0][self.design.task])

    @cached_property
    def force_at_zero(self) -> Array:
        """U at W = 0."""
        return self.design.correlate(self.at_zero[1])

    @cached_property
    def column_squares(self) -> Array:
        """For each feature j, the sum of c_i x_ij^2."""
        return self.design.column_squares(self.c)

    def with_features(self, features: Array, X: Matrix) -> "Observations":
        """The same observations on some of the features, whose columns are X."""
        other = copy(self)
        other.design, other.cache = self.design.with_features(X), {}
        other.force_at_zero = self.force_at_zero[features]
        other.column_squares = self.column_squares[features]
        return other

    def balanced(self, theta: Array) -> Array:
        """Shrink the side that outweighs the other until theta sums to zero in each task."""
        design = self.design
        up, down = (design.task_sums(np.maximum(side, 0.0)) for side in (theta, -theta))
        both = np.minimum(up, down)
        up, down = (both / np.where(side > 0, side, 1.0) for side in (up, down))
        return theta * np.where(theta > 0, up[design.task], down[design.task])

    def offset_effect(self, W: Array) -> Array | float:
        """What must be added to intercepts for the user's X, to make them those for ``design``."""
        return self.offsets @ W if self.offsets.size else 0.0

    def settle(self, W: Array, intercept: Array) -> Array:
        """The intercepts for the user's X; a one-class task's is large enough for no loss."""
        intercept = intercept - self.offset_effect(W)
        if not len(self._settled):
            return intercept
        task, y = self._data.task_index[self._settled], self._targets[self._settled]
        worst = np.full(len(intercept), np.inf)
        np.minimum.at(worst, task, y * self._data.predict(W)[self._settled])
        intercept[task] = y * (self.loss.safe_margin - worst[task])
        return intercept

    def in_given_order(self, theta: Array) -> Array:
        given = np.zeros(self._data.n_rows)
        given[self.position] = theta
        return given


def _offsets(X: Matrix) -> Array:
    """The level of each column, such as a timestamp, that lies far from zero; empty if none does.

    Intercepts can absorb it. Left in X, it would magnify the rounding error of theta's sums.
    """
    if sparse.issparse(X):
        return np.zeros(0)
    far = np.flatnonzero(np.abs(X[0]) > 1e4 * np.ptp(X[:64], axis=0))
    far = far[np.abs(X[0, far]) > 1e4 * np.ptp(X[:, far], axis=0)]
    far = far[
        (np.abs(X[0, far]) > 1e4) | (np.ptp(X[:, far], axis=0) > 0)
    ]  # Spare a column of ones.
    return np.where(np.isin(np.arange(X.shape[1]), far), X[0], 0.0) if len(far) else np.zeros(0)
