"""Where an answer violates the optimality conditions.

At an optimum, some subgradient G of the penalty and some -theta of the loss give G = X' theta, and
theta sums to zero in each task with an intercept. Subgradients jump at corners, so both are taken
at the proximal point W - s R, for a short step s. The residual R = G - X' theta is then the
gradient of the objective's Moreau envelope: continuous in W, and zero exactly at the optimum.

R comes from the dual of that proximal problem, by exact steps in G and accelerated steps in theta.
They start at the optimum's own dual point, which already solves it if the answer is optimal.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.arguments import mapped
from mtlcvx.checking.brackets import needs_bracket
from mtlcvx.penalties import Sum, Witness
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solution import Solution
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.consensus import node_of
from mtlcvx.solvers.splitting.douglas_rachford import DouglasRachford, LossProx

STEP = 0.1  # Of a stable gradient step. A longer one would spread a fault to its neighbours.
ROUNDS, DUAL_STEPS, SPLITTING_STEPS = 4, 15, 40
SETTLED = 1e-7  # A relative change in the residual, below which the steps end.
CONCENTRATED = 0.9  # The share of the squared residual that singles out a task or a feature.


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """The violation of the optimality conditions, relative to the loss's gradient at W = 0.

    Attributes
    ----------
    matrix : D x T, one entry for each weight. A positive one says that the weight is too large
    intercepts : the same for each task's intercept, as the weight of a feature of the usual size
    tasks, features : the labels of the columns and rows. Features without names are counted from 0
    """

    matrix: Array
    intercepts: Array
    tasks: Array
    features: Any

    @property
    def by_task(self) -> Array:
        """The length of each column of ``matrix``."""
        return np.linalg.norm(self.matrix, axis=0)

    @property
    def by_feature(self) -> Array:
        """The length of each row of ``matrix``."""
        return np.linalg.norm(self.matrix, axis=1)

    @property
    def by_intercept(self) -> Array:
        """The size of each of ``intercepts``; zeros if the problem has none."""
        return np.abs(self.intercepts)

    @property
    def total(self) -> float:
        return float(np.hypot(np.linalg.norm(self.matrix), np.linalg.norm(self.intercepts)))

    def __repr__(self) -> str:
        """Where the residual is concentrated, in words."""
        if not self.total:
            return "The optimality conditions hold exactly."
        tasks = np.hypot(self.by_task, self.intercepts) ** 2 / self.total**2
        features, intercepts = self.by_feature**2 / self.total**2, self.intercepts / self.total
        t, j = int(tasks.argmax()), int(features.argmax())
        places = [(intercepts @ intercepts, "the intercepts")] * bool(intercepts.any())
        places += [(tasks[t], f"task {self.tasks.tolist()[t]!r}")] * (len(tasks) > 1)
        places += [(features[j], f"feature {self.features[j]!r}")] * (len(features) > 1)
        opening = f"The residual of the optimality conditions, {self.total:.2g},"
        if chosen := [each for each in places if each[0] >= CONCENTRATED]:
            return f"{opening} is concentrated in {_shares(chosen)}."
        if not places:
            return f"{opening} is that of the only weight."
        return f"{opening} is spread out. Most is in {_shares(places)}."


def _shares(places: list[tuple[float, str]]) -> str:
    return " and ".join(f"{name} ({share:.0%})" for share, name in places)


def residuals_of(problem: Problem, W: Array, intercept: Array, optimum: Solution) -> Residuals:
    rows = problem.rebuilt(fit_intercept=False).observations if problem.fit_intercept else problem.observations
    design, risk = rows.design, rows.risk
    at_zero = design.correlate(problem.observations.in_given_order(problem.observations.origin.theta)[rows.position]) if problem.fit_intercept else rows.U_at_zero
    f = design.predict(W) + intercept[design.task]
    theta = risk.theta_at(f) if optimum.theta is None else optimum.theta[rows.position]
    U = design.correlate(theta)
    unit = float(np.linalg.norm(at_zero) or np.linalg.norm(U) or 1.0)

    # An intercept is the weight of a constant feature, of this squared size.
    usual = rows.column_squares.mean() / rows.c.sum() or 1.0
    usual *= bool(problem.fit_intercept)
    spread = _squared_norms(rows) + usual * design.task_sums(rows.c)
    curvature = (spread * problem.observations.origin.curvatures).max()
    length = np.linalg.norm(optimum.W) / (np.linalg.norm(U) or 1.0)
    step = STEP * min(1 / curvature if curvature else 1.0, length or np.inf)
    q = step * np.where(spread > 0, spread, spread.max() or 1.0)[design.task]

    def intercept_residual(theta: Array) -> Array:
        sums = -design.task_sums(theta)
        return np.full(len(sums), sums.mean()) if problem.fit_intercept == "shared" else sums

    subgradients = _Subgradients(problem.summed_penalty, W, step, optimum.witness)
    G = subgradients.nearest(U)
    for _ in range(ROUNDS):
        before, ahead, U_ahead = G - U, theta, U
        for k in range(DUAL_STEPS):
            moved = design.predict(G - U_ahead) + usual * intercept_residual(ahead)[design.task]
            new = risk.dual_step(ahead, f - step * moved, q)
            U_new, momentum = design.correlate(new), k / (k + 3)
            change = U_new - U
            ahead, U_ahead = new + momentum * (new - theta), U_new + momentum * change
            theta, U = new, U_new
            if np.linalg.norm(change) <= SETTLED * unit:
                break
        G = subgradients.nearest(U)
        if np.linalg.norm(G - U - before) <= SETTLED * unit:
            break
    data = problem.data
    intercepts = np.sqrt(usual) * intercept_residual(theta) / unit
    return Residuals((G - U) / unit, intercepts, data.tasks, data.feature_names or range(len(W)))


def _squared_norms(rows: Observations) -> Array:
    """For each task, a little over the largest eigenvalue of X' diag(c) X, by power iteration."""
    design, roots = rows.design, np.sqrt(rows.c)
    v = 1 + np.random.default_rng(0).normal(size=design.n_rows)
    for _ in range(6):
        v = roots * design.predict(design.correlate(roots * v))
        lengths = np.sqrt(design.task_sums(v * v))
        v /= np.where(lengths > 0, lengths, 1.0)[design.task]
    return 1.3 * lengths


class _Anchor(LossProx):
    """The loss ``||W - V||^2 / (2 step)``, with which splitting finds a penalty's prox."""

    def __init__(self, V: Array, step: float) -> None:
        self.V, self.step = V, step

    def prepare(self, rho: Any) -> None:
        self.rho = rho

    def __call__(self, centre: Array) -> Array:
        return (self.V + self.step * self.rho * centre) / (1 + self.step * self.rho)


class _Subgradients:
    """The steps in G. A penalty without a prox of its own gets one by splitting."""

    def __init__(self, penalty: Sum, W: Array, step: float, witness: Witness) -> None:
        self.penalty, self.W, self.step, self.witness = penalty, W, step, witness
        others = list(penalty.others.values())
        self.has_prox = len(others) <= 1 and not any(map(needs_bracket, others))

    def nearest(self, U: Array) -> Array:
        """The subgradient at the proximal point of ``W + step U``."""
        V = self.W + self.step * U
        if self.has_prox:
            return (V - self.penalty.prox(V, self.step)) / self.step
        if not (self.penalty.rotation_invariant and len(V) > V.shape[1]):
            return self._by_splitting(V, U)
        basis = np.linalg.qr(V)[0]  # The prox lies in the span of V's columns.
        self.witness = mapped(self.witness, basis.T.__matmul__)
        G = self._by_splitting(basis.T @ V, basis.T @ U)
        self.witness = mapped(self.witness, basis.__matmul__)
        return basis @ G

    def _by_splitting(self, V: Array, U: Array) -> Array:
        W = V - self.step * U
        rho = float(np.linalg.norm(U) / (np.linalg.norm(W) or 1.0)) or 1 / self.step
        length = float(np.linalg.norm(W) / np.sqrt(W.shape[1])) or 1.0
        node = node_of(self.penalty, W, U, self.witness, rho, length)
        method = DouglasRachford(node, _Anchor(V, self.step), tuning.CHECKING_MEMORY, growth=1.0)
        for _ in islice(method, SPLITTING_STEPS):
            pass
        self.witness = node.witness()
        return (V - method.W) / self.step
