"""Newton's equations on the central path, by conjugate gradients on a sparse graph of tasks.

They are those of `normal_equations`, with the norms' curvature added. Each is solved only until its
residual has fallen by a factor that shrinks with mu (Dembo, Eisenstat and Steihaug, 1982).
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import GroupForm
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.group_barriers import GroupLengths
from mtlcvx.solvers.normal_equations import NormalEquations
from mtlcvx.solvers.units import weight_scale


def suits_graph_newton(problem: Problem) -> bool:
    """Whether the terms are graphs, ridges, and norms of single weights or of few groups."""
    design, terms = problem.observations.design, problem.summed_penalty.others.values()
    D, T = design.n_features, design.n_tasks
    entries = max(T * D**2, design.is_sparse * design.n_rows * D)
    if entries > tuning.LARGEST_BLOCKS or not any(term.graph_form() for term in terms):
        return False
    return all(term.graph_form() or _is_nearly_diagonal(term.group_form(D, T), D) for term in terms)


def _is_nearly_diagonal(form: GroupForm | None, n_features: int) -> bool:
    if form is None or form.n_couplings > n_features or form.radius is not None:
        return False
    map, group, *_ = form.build()
    if group is None:
        return False
    sizes = np.bincount(group)
    few = form.kind == "euclidean" and len(sizes) <= n_features
    return 0 < map.nnz == len(group) and (few or sizes.max() == 1)


class GraphNewton:
    """Weights are held transposed here, with one row per task."""

    share = tuning.PENALTY_SHARE

    def __init__(self, problem: Problem, size: float) -> None:
        rows, self.equations = problem.observations, NormalEquations(problem)
        D, T = rows.design.n_features, rows.design.n_tasks
        self.W, self.intercept, self.first_mu = np.zeros((T, D)), np.zeros(T), 0.0
        squares = rows.column_squares
        squares = np.where(squares > 0, squares, squares.max() or 1.0)
        sizes = np.sqrt(rows.origin.prediction_squares / squares)
        sizes[free_features(problem)] = weight_scale(rows)  # Or their barriers start too tight.
        self.norms = {
            k: EliminatedLengths(form, sizes.repeat(T), size, (D, T))
            for k, term in problem.summed_penalty.others.items()
            if not term.graph_form() and (form := term.group_form(D, T))
        }
        self.cones = tuple(norm.cone for norm in self.norms.values())

    def linearise(self, h: Array) -> None:
        self.equations.linearise(h, sum(norm.diagonal() for norm in self.norms.values()))
        self.W_change = np.zeros_like(self.W)

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        equations, norms = self.equations, self.norms.values()
        g = theta + equations.h * target
        right = equations.right_side(self.W, g)
        for norm in norms:
            right -= norm.next_dual(self.W, mu)
        accuracy, self.first_mu = tuning.NEWTON_ACCURACY, self.first_mu or mu
        if norms and mu:  # A norm's bound suffers in proportion to the residual, not its square.
            accuracy = np.clip(mu / self.first_mu, tuning.FINEST_ACCURACY, accuracy)
        self.W_change = self._solve(right, accuracy)
        self.intercept_change, f_change = equations.changes(self.W_change, g)
        length = min((norm.follow_weights(self.W_change) for norm in norms), default=np.inf)
        return equations.h * (target - f_change), f_change, length

    def _solve(self, right: Array, accuracy: float) -> Array:
        system, goal = self.equations.system, None
        low_rank = [norm for norm in self.norms.values() if not norm.single]

        def times(x: Array) -> Array:
            return sum((norm.off_diagonal(x) for norm in low_rank), system.times(x))

        # The corrector starts from the predictor's step.
        start = self.W_change
        steps = system.iterates(right - times(start) if start.any() else right, times)
        for step, residual, _ in islice(steps, tuning.MOST_CONJUGATE_GRADIENTS):  # noqa: B007
            # The residual is what spoils the dual point, so it is the measure here.
            error = np.einsum("tj,tj,j->", residual, residual, self.equations.feature_units)
            goal = accuracy**2 * error if goal is None else goal
            if error <= goal:
                break
        return start + step

    def move(self, length: float) -> None:
        self.W = self.W + length * self.W_change
        self.intercept = self.intercept + length * self.intercept_change
        for norm in self.norms.values():
            norm.move(length)

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        W, intercept = self.W, self.intercept
        shares = {
            k: replace(norm.witness()(), W=W.T, U=norm.as_weights(norm.dual).T)
            for k, norm in self.norms.items()
        }

        def build() -> Iterate:
            witness = self.equations.witness(W)
            terms = tuple(shares.get(k, own) for k, own in enumerate(witness.terms))
            return Iterate(W.T, intercept, theta, replace(witness, W=W.T, terms=terms))

        return build


class EliminatedLengths(GroupLengths):
    """A norm's Newton equations, solved for its own unknowns in terms of the weights."""

    def __init__(self, form: GroupForm, sizes: Array, size: float, shape: tuple[int, int]) -> None:
        super().__init__(form.strength, form.build(), sizes, size)
        self.shape, self.single = shape, self.cone.n == len(self.group)

    def as_weights(self, values: Array) -> Array:
        return (self.map.T @ values).reshape(self.shape).T

    def diagonal(self) -> Array:
        """Linearise, and return the diagonal part of the curvature in the weights."""
        self.linearise()
        shares = (self.curvature / self.pivots)[self.group] if self.single else 1.0
        return (self.map.power(2).T @ (shares / self.inverse_hessian)).reshape(self.shape).T

    def off_diagonal(self, W_change: Array) -> Array:
        """The rest of it, which has rank one in each group, times a change in the weights."""
        along = self.sums(self.ratios * (self.map @ W_change.T.ravel())) / self.pivots
        return self.as_weights(-self.ratios * along[self.group])

    def next_dual(self, W: Array, mu: float) -> Array:
        """The term's share of U after the step, were the weights not to change."""
        self.right = self.right_side(self.map @ W.T.ravel(), mu)
        return self.as_weights(self.dual + self.eliminate(self.right, 0.0)[: len(self.dual)])

    def follow_weights(self, change: Array) -> float:
        return self.follow(self.eliminate(self.right, self.map @ change.T.ravel()))
