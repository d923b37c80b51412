"""The prox of the squared loss: a linear solve whose matrix changes only with rho."""

from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg import cholesky
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.curvature import Curvature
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
        self.curvature, self.m = self.kept.get("curvature") or Curvature(rows, rows.c), 0.0
        if not self.kept:
            self.kept.update(self._decompose(rows.design.dense()), curvature=self.curvature)

    @staticmethod
    def seconds(rows: Observations) -> float:
        D, T = rows.design.n_features, rows.design.n_tasks
        return tuning.LEAST_SQUARES_PRODUCT * T * D * min(D, rows.design.n_rows / T)

    def _decompose(self, design: Design) -> dict[str, Array]:
        grams = design.grams(self.rows.c)
        if self.rows.fit_intercept:
            means, totals = self.curvature.means, self.curvature.totals
            grams -= (means * totals).T[:, :, None] * means.T[:, None, :]
        return {"grams": grams}

    def prepare(self, rho: Any) -> None:
        super().prepare(rho)
        rho, self.rho = self.rho, self.rho[:, None]
        known, self.inverse = self.kept.get("inverse", (None, None))
        if not np.array_equal(known, rho):
            self.inverse = self._invert(rho)
            self.kept["inverse"] = rho, self.inverse
        if self.curvature.shrunk:
            coupling = self.curvature.coupling
            self.response = self._solve(coupling)
            self.schur = self.curvature.mean_curvature - np.vdot(coupling, self.response)

    def _invert(self, rho: Array) -> Array:
        roots = cholesky.inverse_roots(self.kept["grams"] + np.diag(rho))
        return roots.mT @ roots

    def __call__(self, centre: Array) -> Array:
        self.W = self._solve(self.rows.U_at_zero + self.rho * centre)
        if self.curvature.shrunk:
            self.m = np.vdot(self.curvature.coupling, self.W) / self.schur
            self.W += self.m * self.response
        return self.W

    def _solve(self, right: Array) -> Array:
        return _multiply_each(self.inverse, np.ascontiguousarray(right.T)).T

    def duals(self) -> tuple[Array, Array]:
        rows = self.rows
        f, intercept = rows.design.predict(self.W), rows.origin.intercept
        if rows.fit_intercept:
            intercept = intercept - np.einsum("jt,jt->t", self.curvature.means, self.W)
            if self.curvature.shrunk:
                intercept += self.m * self.curvature.shares
            f += intercept[rows.design.task]
        return intercept, rows.risk.theta_at(f)


class SharedLeastSquares(LeastSquares):
    """The squared loss where all tasks have the same rows and weights: one solve for them all."""

    def _decompose(self, design: Design) -> dict[str, Array]:
        first = slice(design.start[1])
        X = design.X[design.row[first]]
        if self.rows.fit_intercept:
            X -= self.curvature.means[:, 0]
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
