"""The prox of the squared loss: a linear solve whose matrix changes only with rho."""

from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_dense
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.row_prox import RowProx, Start


class LeastSquares(RowProx):
    """One linear solve for each task, which never touches the rows.

    The mean m of shrunk intercepts, counted from its value at W = 0, adds ``m * coupling`` to the
    right sides. One more solve eliminates it.
    """

    finds_mean = True

    def __init__(self, rows: Observations, start: Start) -> None:
        super().__init__(rows, start)
        self.kept = rows.cache.setdefault("least squares", {})
        if not self.kept:
            design, means = rows.design.dense(), np.zeros(start.W.shape)
            totals = np.maximum(design.task_sums(rows.c), 1e-300)
            if rows.fit_intercept:
                means = design.correlate(rows.c) / totals
            self.kept.update(means=means, totals=totals, **self._decompose(design, means, totals))
        self.shares: Array | float = 0.0  # How far a unit of m moves each intercept.
        self.m, self.shrinkage = 0.0, rows.shrinkage

    @staticmethod
    def seconds(rows: Observations) -> float:
        D, T = rows.design.n_features, rows.design.n_tasks
        return tuning.LEAST_SQUARES_PRODUCT * T * D * min(D, rows.design.n_rows / T)

    def _decompose(self, design: Design, means: Array, totals: Array) -> dict[str, Array]:
        grams = design.grams(self.rows.c)
        if self.rows.fit_intercept:
            grams -= (means * totals).T[:, :, None] * means.T[:, None, :]
        return {"grams": grams}

    def prepare(self, rho: Any) -> None:
        super().prepare(rho)
        rho, self.rho = self.rho, self.rho[:, None]
        known, self.inverse = self.kept.get("inverse", (None, None))
        if not np.array_equal(known, rho):
            self.inverse = self._invert(rho)
            self.kept["inverse"] = rho, self.inverse
        if self.shrinkage:
            design = self.rows.design
            strengths = np.bincount(design.occupied, self.shrinkage.prior.c, design.n_tasks)
            self.shares = strengths / self.kept["totals"]
            self.coupling = strengths * (as_dense(design.X[[-1]]).T - self.kept["means"])
            self.response = self._solve(self.coupling)
            self.schur = strengths @ (1 - self.shares) - np.vdot(self.coupling, self.response)

    def _invert(self, rho: Array) -> Array:
        roots = cholesky.inverse_roots(self.kept["grams"] + np.diag(rho))
        return roots.mT @ roots

    def __call__(self, centre: Array) -> Array:
        self.W = self._solve(self.rows.U_at_zero + self.rho * centre)
        if self.shrinkage:
            self.m = np.vdot(self.coupling, self.W) / self.schur
            self.W += self.m * self.response
        return self.W

    def _solve(self, right: Array) -> Array:
        return _multiply_each(self.inverse, np.ascontiguousarray(right.T)).T

    def duals(self) -> tuple[Array, Array]:
        rows = self.rows
        f, intercept = rows.design.predict(self.W), rows.origin.intercept
        if rows.fit_intercept:
            means = self.kept["means"]
            intercept = intercept + self.m * self.shares - np.einsum("jt,jt->t", means, self.W)
            f += intercept[rows.design.task]
        return intercept, rows.risk.theta_at(f)


class SharedLeastSquares(LeastSquares):
    """The squared loss where all tasks have the same rows and weights: one solve for them all."""

    def _decompose(self, design: Design, means: Array, totals: Array) -> dict[str, Array]:
        first = slice(design.start[1])
        X = design.X[design.row[first]]
        X -= means[:, 0]
        X *= np.sqrt(self.rows.c[first, None])
        return {"gram": X.T @ X} if X.shape[0] >= X.shape[1] else {"X": X}

    def _invert(self, rho: Array) -> Array:
        if "gram" in self.kept:
            return cholesky.inverse(self.kept["gram"] + np.diag(rho))
        scaled = self.kept["X"] / np.sqrt(rho)
        return cholesky.inverse(np.eye(len(scaled)) + scaled @ scaled.T)

    def _solve(self, right: Array) -> Array:
        if "gram" in self.kept:
            return self.inverse @ right
        X, free = self.kept["X"], right / self.rho  # Woodbury's identity.
        return free - ((self.inverse @ (X @ free)).T @ X).T / self.rho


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
