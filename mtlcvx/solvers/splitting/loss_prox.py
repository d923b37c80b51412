"""The loss's half of a step: minimise loss(W, b) + stiffness/2 ||W - centre||^2.

The tasks are independent here. ``stiffness`` has one entry a feature.
"""

from abc import ABC, abstractmethod

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.design import Design
from mtlcvx.linalg.sparse_table import Layout, row_add
from mtlcvx.losses import SQUARED
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.splitting.task_newton import newton_tasks
from mtlcvx.solvers.sweeps import Rows, descend_task, intercept_gains, shuffled_orders

LARGEST_BLOCKS = 30_000_000  # Entries of one D x D matrix a task.
HINGE_SMOOTHING = 0.05  # In units of the margin.
PASSES = 2


class LossProx(ABC):
    """A prox that is not exact keeps a ``state``, which is extrapolated with the penalty's."""

    def __init__(self, rows: Observations, W: Array, intercept: Array, theta: Array) -> None:
        self.rows, self.intercept, self.theta = rows, intercept.copy(), theta.copy()
        self.W = W

    @abstractmethod
    def prepare(self, stiffness: Array) -> None: ...

    @abstractmethod
    def __call__(self, centre: Array) -> Array: ...

    def duals(self) -> tuple[Array, Array]:
        """The intercepts and theta of the last call."""
        return self.intercept, self.theta

    @property
    def state(self) -> Array:
        return np.zeros(0)

    def resume(self, state: Array) -> None:  # noqa: B027  An exact prox has no state.
        """Continue from an extrapolated ``state``."""


class LeastSquares(LossProx):
    """The squared loss: one linear solve a task, which never touches the rows."""

    def __init__(self, rows: Observations, W: Array, intercept: Array, theta: Array) -> None:
        super().__init__(rows, W, intercept, theta)
        self.kept = rows.cache.setdefault("least squares", {})
        if not self.kept:
            design, means = rows.design.dense(), np.zeros(W.shape)
            totals = np.maximum(design.task_sums(rows.c), 1e-300)
            if rows.fit_intercept:
                means = design.correlate(rows.c) / totals
            self.kept.update(means=means, **self._decompose(design, means, totals))

    def _decompose(self, design: Design, means: Array, totals: Array) -> dict[str, Array]:
        grams = design.grams(self.rows.c)
        if self.rows.fit_intercept:
            grams -= (means * totals).T[:, :, None] * means.T[:, None, :]
        return {"grams": grams}

    def prepare(self, stiffness: Array) -> None:
        self.stiffness = stiffness[:, None]
        known, self.inverse = self.kept.get("inverse", (None, None))
        if not np.array_equal(known, stiffness):
            self.inverse = self._invert(stiffness)
            self.kept["inverse"] = stiffness, self.inverse

    def _invert(self, stiffness: Array) -> Array:
        roots = cholesky.inverse_roots(self.kept["grams"] + np.diag(stiffness))
        return roots.mT @ roots

    def __call__(self, centre: Array) -> Array:
        self.W = self._solve(self.rows.force_at_zero + self.stiffness * centre)
        return self.W

    def _solve(self, right: Array) -> Array:
        return _multiply_each(self.inverse, np.ascontiguousarray(right.T)).T

    def duals(self) -> tuple[Array, Array]:
        rows = self.rows
        residuals, intercept = rows.y - rows.design.predict(self.W), rows.at_zero[0]
        if rows.fit_intercept:
            intercept = intercept - np.einsum("jt,jt->t", self.kept["means"], self.W)
            residuals -= intercept[rows.design.task]
        return intercept, rows.c * residuals


class SharedLeastSquares(LeastSquares):
    """The squared loss where all tasks have the same rows and weights: one solve for them all."""

    def _decompose(self, design: Design, means: Array, totals: Array) -> dict[str, Array]:
        first = slice(design.start[1])
        X = design.X[design.row[first]]
        X -= means[:, 0]
        X *= np.sqrt(self.rows.c[first, None])
        return {"gram": X.T @ X} if X.shape[0] >= X.shape[1] else {"X": X}

    def _invert(self, stiffness: Array) -> Array:
        if "gram" in self.kept:
            return cholesky.inverse(self.kept["gram"] + np.diag(stiffness))
        scaled = self.kept["X"] / np.sqrt(stiffness)
        return cholesky.inverse(np.eye(len(scaled)) + scaled @ scaled.T)

    def _solve(self, right: Array) -> Array:
        if "gram" in self.kept:
            return self.inverse @ right
        X, free = self.kept["X"], right / self.stiffness  # Woodbury's identity.
        return free - ((self.inverse @ (X @ free)).T @ X).T / self.stiffness


class Newton(LossProx):
    """Tall data: Newton's method on each task.

    The hinge is smoothed around the last theta, which moves no optimum, so theta is its state.
    """

    def __init__(self, rows: Observations, W: Array, intercept: Array, theta: Array) -> None:
        super().__init__(rows, W, intercept, theta)
        design = rows.design
        X = design.dense().X
        if rows.fit_intercept:
            X, W = np.column_stack([X, np.ones(len(X))]), np.vstack([W, intercept])
        self.blocks = (design if X is design.X else design.with_features(X)).blocks
        self.weights = np.array(W.T, order="C")
        self.smoothing = 0.0 if rows.loss.smooth else HINGE_SMOOTHING
        self.unit = np.sqrt(self.smoothing / rows.c)
        self.f, self.calls = np.empty(len(theta)), 0
        self.roots = np.zeros((design.n_tasks, len(W), len(W)))

    def prepare(self, stiffness: Array) -> None:
        self.stiffness = stiffness
        self.stale = np.ones(len(self.roots), dtype=bool)

    def __call__(self, centre: Array) -> Array:
        rows, n = self.rows, len(centre)
        self.theta = self.theta.copy()
        newton_tasks(
            self.blocks,
            (rows.loss.code, rows.y, rows.c, self.smoothing),
            (self.stiffness, np.ascontiguousarray(centre.T)),
            (self.weights, self.f, self.theta, self.roots, self.stale),
            self.calls % 20 > 0,  # Now and then, clear the predictions of rounding errors.
        )
        self.calls += 1
        if rows.fit_intercept:
            self.intercept = self.weights[:, n].copy()
        return self.weights[:, :n].T.copy()

    @property
    def state(self) -> Array:
        return self.theta * self.unit if self.smoothing else np.zeros(0)

    def resume(self, state: Array) -> None:
        if self.smoothing:
            self.theta = state / self.unit


class CoordinateDescent(LossProx):
    """Wide or sparse data: a few passes of dual coordinate descent from the last theta."""

    def __init__(self, rows: Observations, W: Array, intercept: Array, theta: Array) -> None:
        super().__init__(rows, W, intercept, theta)
        self.orders, layout = shuffled_orders(rows), rows.design.by_feature.layout
        self.entry_row = np.repeat(np.arange(len(theta)), np.diff(layout.entry_start))
        first_pair = layout.pair_start[rows.design.task[self.entry_row]]
        self.entry_feature = layout.pair_feature[first_pair + layout.entry_column]

    def prepare(self, stiffness: Array) -> None:
        # In the units that make every stiffness 1, this is a ridge problem around the centre.
        rows, layout = self.rows, self.rows.design.by_feature.layout
        self.scale = np.sqrt(stiffness)[:, None]
        values = layout.entry_value / self.scale[self.entry_feature, 0]
        self.layout = layout._replace(entry_value=values)
        self.row_squares = np.bincount(self.entry_row, values**2, len(rows.y))
        self.gains = intercept_gains(rows, self.row_squares)
        own = self.row_squares + self.gains[rows.design.task] + rows.loss.smooth / rows.c
        theta_unit = np.sqrt(np.where(own > 0, own, 1 / rows.c))
        self.unit = np.r_[theta_unit, np.where(self.gains > 0, self.gains, 1.0) ** -0.5]

    def __call__(self, centre: Array) -> Array:
        rows, W = self.rows, np.ascontiguousarray(centre * self.scale)
        self.theta, self.intercept = np.clip(self.theta, *rows.box), self.intercept.copy()
        constants = (rows.loss.code, rows.y, rows.c, self.row_squares, self.orders)
        _descend_tasks(self.layout, constants, self.theta, W, self.intercept, self.gains, PASSES)
        return W / self.scale

    @property
    def state(self) -> Array:
        return np.concatenate([self.theta, self.intercept]) * self.unit

    def resume(self, state: Array) -> None:
        self.theta, self.intercept = np.split(state / self.unit, [len(self.theta)])


def loss_prox(rows: Observations) -> type[LossProx]:
    design = rows.design
    n_features, rows_a_task = design.n_features, design.n_rows / design.n_tasks
    if rows.loss.code == SQUARED and not design.is_sparse and _same_for_all_tasks(rows):
        return SharedLeastSquares
    filled = design.X.nnz / design.X.shape[0] if design.is_sparse else n_features
    few = n_features <= 64 or (n_features <= min(2 * rows_a_task, 5 * filled))
    if few and design.n_tasks * n_features**2 <= LARGEST_BLOCKS:
        return LeastSquares if rows.loss.code == SQUARED else Newton
    return CoordinateDescent


def _same_for_all_tasks(rows: Observations) -> bool:
    design = rows.design
    if not design.n_rows or np.ptp(np.diff(design.start)):
        return False
    by_task = (values.reshape(design.n_tasks, -1) for values in (design.row, rows.c))
    return all((values == values[0]).all() for values in by_task)


@compiled
def _multiply_each(matrices: Array, vectors: Array) -> Array:
    products = np.empty_like(vectors)
    for t in range(len(vectors)):
        for j in range(vectors.shape[1]):
            total = 0.0
            for k in range(vectors.shape[1]):
                total += matrices[t, j, k] * vectors[t, k]
            products[t, j] = total
    return products


@compiled
def _descend_tasks(
    layout: Layout,
    rows: Rows,
    theta: Array,
    W: Array,
    intercept: Array,
    gains: Array,
    passes: int,
) -> None:
    for t in range(W.shape[1]):
        features = layout.pair_feature[layout.pair_start[t] : layout.pair_start[t + 1]]
        w = np.empty(len(features))
        for k in range(len(w)):
            w[k] = W[features[k], t]
        for i in range(layout.row_start[t], layout.row_start[t + 1]):
            row_add(layout, i, theta[i], w)
        intercept[t] = descend_task(layout, rows, t, theta, w, intercept[t], 1.0, gains[t], passes)
        for k in range(len(w)):
            W[features[k], t] = w[k]
