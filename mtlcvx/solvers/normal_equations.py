"""Newton's equations under a graph penalty and a ridge, with the intercepts eliminated.

With curvatures h and minus the gradient g in the predictions, the step in W solves

    (X_t' H_t X_t + ridge I) dw_t + strength (dW L)_t = X_t' g_t - ridge w_t - strength (W L)_t

in each task t, where the columns of X_t are centred under h if the task has an intercept. An
iteration is one step of preconditioned conjugate gradients on them (Hestenes and Stiefel, 1952).
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.linalg.graph import Graph
from mtlcvx.linalg.multigrid import GraphSystem
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.method import Deferred


class NormalEquations:
    """Weights are held transposed here, with one row per task."""

    def __init__(self, problem: Problem) -> None:
        self.rows, self.penalty = problem.observations, problem.summed_penalty
        self.design = self.rows.design.dense()
        forms = ((k, term.graph_form()) for k, term in self.penalty.others.items())
        self.forms = {k: form for k, form in forms if form}
        (self.strength, self.graph), *more = self.forms.values()
        if more:
            edges = sum(strength * graph.adjacency for strength, graph in self.forms.values())
            self.strength, self.graph = 1.0, Graph(edges)
        squares = self.rows.origin.curvature * self.rows.column_squares / self.design.n_tasks
        coupling = self.strength * self.graph.degrees.mean()
        self.floor = tuning.PRECONDITIONER_FLOOR * np.clip(coupling, 1e-10 * squares, squares)
        self.feature_units = 1 / np.where(squares > 0, squares, np.inf)

    def linearise(self, h: Array, diagonal: Array | float = 0.0) -> None:
        """``diagonal`` is any further curvature in each weight."""
        design, self.h = self.design, h
        self.totals = np.maximum(design.task_sums(h), 1e-300)
        self.centred = design
        if self.rows.fit_intercept:
            self.means = (design.correlate(h) / self.totals).T
            self.centred = design.less_by_task(self.means)
        blocks = self.centred.grams(h)
        diagonals = np.einsum("tjj->tj", blocks)
        diagonals += self.penalty.ridge + diagonal
        self.system = GraphSystem(self.graph, self.strength, blocks, self.floor)

    def right_side(self, W: Array, g: Array) -> Array:
        gradient = self.strength * self.graph.laplacian_times(W) + self.penalty.ridge * W
        return self.centred.correlate(g).T - gradient

    def changes(self, step: Array, g: Array) -> tuple[Array, Array]:
        """The changes in the intercepts and in the predictions that go with a step in W."""
        f = self.centred.predict(step.T)
        if not self.rows.fit_intercept:
            return np.zeros(len(step)), f
        level = self.design.task_sums(g) / self.totals
        return level - np.einsum("tj,tj->t", self.means, step), f + level[self.design.task]

    def witness(self, W: Array) -> Witness:
        """Each graph's potentials and, beside other terms, its share of U."""
        terms = [Witness()] * len(self.penalty.terms)
        for k, (strength, graph) in self.forms.items():
            alone = len(self.penalty.others) == 1
            terms[k] = Witness(W.T, None if alone else strength * graph.laplacian_times(W).T)
        return Witness(terms=tuple(terms))


def least_squares(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """Under the squared loss one Newton step is exact, so an iteration is one of its solver's."""
    rows, equations = problem.observations, NormalEquations(problem)
    given = None if start is None else start.dense_W()
    W = np.zeros((rows.design.n_tasks, rows.design.n_features)) if given is None else given.T
    g = rows.c * (rows.dual_table.target - equations.design.predict(W.T))
    equations.linearise(rows.c)

    def iterate(step: Array) -> Iterate:
        (intercept, f), moved = equations.changes(step, g), W + step
        return Iterate(moved.T, intercept, g - rows.c * f, equations.witness(moved))

    # A certificate costs several iterations, so one is made only as the error passes a goal.
    goal, waited = tuning.FIRST_ERROR * rows.origin.loss_scale, 0
    for step, _, error in equations.system.iterates(equations.right_side(W, g)):
        waited += 1
        if error > goal and waited < tuning.CERTIFICATE_SPACING[1]:
            yield Deferred(partial(iterate, step))
            continue
        yield iterate(step)
        if error <= tuning.LAST_ERROR * rows.origin.loss_scale:
            return
        goal, waited = min(goal, tuning.ERROR_REDUCTION * error), 0
    yield iterate(step)
