"""Where an answer violates the optimality conditions.

At an optimum, some subgradient G of the penalty and some -theta of the loss give G = X' theta, and
theta sums to zero in each task with an intercept. Subgradients jump at corners, so both are taken
at the proximal point W - s R, for a short step s. The residual R = G - X' theta is then the
gradient of the objective's Moreau envelope: continuous in W, and zero exactly at the optimum.

R comes from the dual of that proximal problem, by exact steps in G and accelerated steps in theta.
They start at the optimum's own dual point, which already solves it if the answer is optimal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array
from mtlcvx.checking.arguments import mapped
from mtlcvx.checking.brackets import needs_bracket
from mtlcvx.checking.intercepts import all_rows, predictions
from mtlcvx.linalg.design import Design
from mtlcvx.penalties import Sum, Witness
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
from mtlcvx.solution import Solution
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.consensus import node_of
from mtlcvx.solvers.splitting.douglas_rachford import DouglasRachford, LossProx

STEP = 0.1  # Of a stable gradient step. A longer one would spread a fault to its neighbours.
ROUNDS, DUAL_STEPS, SPLITTING_STEPS = 4, 12, 25
SETTLED = 1e-7  # A relative change in theta, below which the steps end.
CONCENTRATED = 0.9  # The share of the squared residual that singles out a task or a feature.


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """How far each weight of an answer is from meeting the optimality conditions.

    At the optimum, the gradients of the loss and the penalty cancel. The residual is what is left,
    relative to the size of the loss's gradient at W = 0. A bug in one task or one feature leaves
    its residual there. An unconverged answer has a residual too.

    Attributes
    ----------
    matrix : array of shape (n_features, n_tasks)
        The residual of each weight. A positive one says that the weight is too large.
    intercepts : array of shape (n_tasks,)
        The residual of each intercept, scaled like the weight of a typical feature.
    tasks : array
        The labels of the columns.
    features : sequence
        The labels of the rows. Features without names are counted from 0.

    Examples
    --------
    >>> from mtlcvx import certify, datasets, formulations, solve
    >>> problem = formulations.l21(datasets.make_clustered(n_tasks=4, regression=True).train, 0.1)
    >>> W = solve(problem).W.copy()
    >>> W[:, 2] *= 1.5
    >>> certify(problem, W, diagnose=False).residuals.concentrated
    ['task 2']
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
        """The size of each intercept's residual, or zeros if the problem has no intercepts."""
        return np.abs(self.intercepts)

    @property
    def total(self) -> float:
        """The length of all the residuals together."""
        return float(np.hypot(np.linalg.norm(self.matrix), np.linalg.norm(self.intercepts)))

    @property
    def concentrated(self) -> list[str]:
        """Whichever of the intercepts, one task and one feature hold 90% of the squared total."""
        return [place for place, share in self._shares().items() if share >= CONCENTRATED]

    def _shares(self) -> dict[str, float]:
        """Those of the intercepts, the worst task and the worst feature."""
        tasks, features = np.hypot(self.by_task, self.intercepts), self.by_feature
        lengths = {"the intercepts": np.linalg.norm(self.intercepts)}
        if len(tasks) > 1:
            lengths[f"task {self.tasks.tolist()[tasks.argmax()]!r}"] = tasks.max()
        if len(features) > 1:
            lengths[f"feature {self.features[features.argmax()]!r}"] = features.max()
        least = self.total / 10  # A share of 1%.
        return {p: float(size / self.total) ** 2 for p, size in lengths.items() if size > least}

    def __repr__(self) -> str:
        """Where the residual is, in words."""
        opening, shares = f"The optimality residual is {self.total:.2g}", self._shares()
        places = " and ".join(f"{p} ({shares[p]:.0%})" for p in self.concentrated or shares)
        how = "concentrated in" if self.concentrated else "spread out, with most in"
        return f"{opening}. It is {how} {places}." if places else f"{opening}."


def residuals_of(problem: Problem, W: Array, intercept: Array, optimum: Solution) -> Residuals:
    rows = all_rows(problem)
    design, risk, gram = rows.design, rows.risk, _gram_product(rows.design)
    f = predictions(rows, W, intercept)
    theta = risk.theta_at(f) if optimum.theta is None else rows.own_theta(optimum.theta)
    G = U = design.correlate(theta)
    unit = float(np.linalg.norm(rows.U_at_zero) or np.linalg.norm(U) or 1.0)

    # An intercept is the weight of a constant feature, of this squared size.
    usual = (rows.column_squares.mean() / rows.c.sum() or 1.0) * bool(problem.fit_intercept)
    spread = _largest_eigenvalues(rows, gram) + usual * design.task_sums(rows.c)
    curvature = (spread * rows.origin.curvatures).max() or 1.0
    step = STEP * min(
        1 / curvature, np.linalg.norm(optimum.W) / (np.linalg.norm(U) or 1.0) or np.inf
    )
    q = step * np.where(spread > 0, spread, spread.max() or 1.0)[design.task]

    def imbalance(theta: Array) -> Array:
        sums = design.task_sums(theta)
        return np.full(len(sums), sums.mean()) if problem.fit_intercept == "shared" else sums

    subgradients = _Subgradients(problem.summed_penalty, W, step, optimum.witness)
    for _ in range(ROUNDS if subgradients.has_prox else ROUNDS // 2):
        held, ahead = f - step * design.predict(G), theta
        for k in range(DUAL_STEPS):
            moved = gram(ahead) + usual * imbalance(ahead)[design.task]
            old, theta = theta, risk.dual_step(ahead, held + step * moved, q)
            ahead = theta + k / (k + 3) * (theta - old)
            if np.linalg.norm(theta - old) <= SETTLED * np.linalg.norm(theta):
                break
        U = design.correlate(theta)
        G = subgradients.nearest(U)
    intercepts = -np.sqrt(usual) * imbalance(theta) / unit
    names = problem.data.feature_names or range(len(W))
    return Residuals((G - U) / unit, intercepts, problem.data.tasks, names)


def _gram_product(design: Design) -> Callable[[Array], Array]:
    """X X' theta within each task. On very sparse data it avoids a D x T matrix in between."""
    if design.n_entries > design.n_features * design.n_tasks / 4 or not design.is_sparse:
        return lambda theta: design.predict(design.correlate(theta))
    X = sparse.csr_array(design.X)[design.row]
    weight = np.repeat(design.task * design.n_features, np.diff(X.indptr)) + X.indices
    A = sparse.csr_array(
        (X.data, np.unique(weight, return_inverse=True)[1], X.indptr), (len(design.row), X.nnz)
    )
    return lambda theta: A @ (A.T @ theta)


def _largest_eigenvalues(rows: Observations, gram: Callable[[Array], Array]) -> Array:
    """For each task, a little over that of X' diag(c) X, by power iteration."""
    design, roots = rows.design, np.sqrt(rows.c)
    v = 1 + np.random.default_rng(0).normal(size=design.n_rows)
    for _ in range(6):
        v = roots * gram(roots * v)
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
            return self._by_splitting(V, U, self.witness)
        values, vectors = np.linalg.eigh(V.T @ V)  # The prox lies in the span of V's columns.
        basis = V @ (vectors / np.sqrt(np.where(values > 1e-14 * values[-1], values, np.inf)))
        inside = basis.T.__matmul__
        return basis @ self._by_splitting(inside(V), inside(U), mapped(self.witness, inside))

    def _by_splitting(self, V: Array, U: Array, start: Witness) -> Array:
        W = V - self.step * U
        rho = float(np.linalg.norm(U) / (np.linalg.norm(W) or 1.0)) or 1 / self.step
        length = float(np.linalg.norm(W) / np.sqrt(W.shape[1])) or 1.0
        node = node_of(self.penalty, W, U, start, rho, length)
        method = DouglasRachford(node, _Anchor(V, self.step), tuning.CHECKING_MEMORY, growth=1.0)
        for _ in islice(method, SPLITTING_STEPS):
            pass
        return (V - method.W) / self.step
