"""Bounds on the optimum from any point, whichever solver it came from.

For theta in the domain of the losses' conjugates, summing to zero in each task that has an
intercept, and U = X' theta,

    L(theta) = - sum_i c_i loss*(y_i, -theta_i / c_i) - R*(U)  <=  optimum  <=  P(W, b).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import pinvh

from mtlcvx.arrays import Array
from mtlcvx.feature_table import KernelWeights, gram_root
from mtlcvx.observations import Observations
from mtlcvx.penalties import Witness
from mtlcvx.penalties.base import without
from mtlcvx.problem import Problem

LARGEST_PROJECTION = 4_000  # Constraints on theta from free directions; past this, theta = 0.


@dataclass(frozen=True)
class Iterate:
    """A candidate answer. Either side may be missing, and neither has to be good or feasible."""

    W: Array | KernelWeights | None = None
    intercept: Array | None = None
    theta: Array | None = None  # One entry for each of ``problem.observations``.
    witness: Witness = field(default_factory=Witness)  # For ``problem.summed_penalty``.
    state: Any = None  # What the method needs to resume from here.
    detail: Any = None  # Kept in the history.

    def dense_W(self) -> Array | None:
        return self.W.dense() if isinstance(self.W, KernelWeights) else self.W


class Upper(NamedTuple):
    objective: float
    scale: float  # What a tolerance is relative to.


class Lower(NamedTuple):
    bound: float
    theta: Array  # The feasible point that proves it.


def upper_bound(problem: Problem, iterate: Iterate) -> Upper:
    """The objective at the iterate's W, intercepts and witness."""
    rows, W = problem.observations, iterate.W
    assert W is not None
    if isinstance(W, KernelWeights):
        f, W = W.predictions, W.compressed()
    else:
        f = rows.design.predict(W)
    if rows.fit_intercept and iterate.intercept is not None:
        f = f + iterate.intercept[rows.design.task]
    size, cost = rows.total_loss(f), 0.0
    if not (np.isfinite(size) and np.isfinite(W).all()):
        return Upper(np.inf, np.inf)
    for penalty, part, witness in problem.summed_penalty.primal_terms(W, iterate.witness):
        value, kernel_cost = penalty.value_bound(part, witness)
        size, cost = size + value, cost + kernel_cost
    return Upper(float(size + cost), float(max(size, 1e-9 * rows.loss_at_zero, 1e-300)))


def lower_bound(problem: Problem, iterate: Iterate) -> Lower:
    """L at the feasible point that the iterate's theta is repaired into."""
    rows, penalty = problem.observations, problem.summed_penalty
    design, W = rows.design, iterate.W
    assert iterate.theta is not None
    free = penalty.free_directions(design.n_tasks)
    usable = np.isfinite(iterate.theta).all()
    theta = feasible_theta(rows, iterate.theta if usable else np.zeros(design.n_rows), free)
    if not isinstance(W, KernelWeights):
        U = design.correlate(theta)
    elif np.array_equal(theta, W.theta):
        U = W.root
    else:
        U = gram_root(W.table.gram(theta))
    terms = penalty.dual_terms(without(U, free), iterate.witness)
    scale = min(term.penalty.dual_scale(term.matrix) for term in terms)
    conjugate = sum(p.conjugate_bound(scale * share, witness) for p, share, witness in terms)
    theta = scale * theta
    bound = -rows.c @ rows.loss.dual_cost(rows.y, theta / rows.c) - conjugate
    return Lower(-np.inf if np.isnan(bound) else float(bound), theta)


def feasible_theta(rows: Observations, theta: Array, free: Array) -> Array:
    """Move theta into its box, and onto the constraints of the intercepts and free directions.

    Each row moves in proportion to its room inside the box. Near the optimum those rows have
    zero gradient, so the repair costs only the square of the violation.
    """
    design = rows.design
    if rows.loss.classification:
        theta = np.clip(theta, *rows.box)
    if free.size:
        return _without_free_directions(rows, theta, free)
    if not rows.fit_intercept or not len(theta):
        return theta
    room = _room(rows, theta)
    total_room = design.task_sums(room)
    shift = design.task_sums(theta) / np.where(total_room > 0, total_room, 1.0)
    if rows.loss.classification:
        return rows.balanced(np.clip(theta - room * np.clip(shift, -1, 1)[design.task], *rows.box))
    return theta - room * shift[design.task]


def _room(rows: Observations, theta: Array) -> Array:
    if not rows.loss.classification:
        return rows.c
    return np.minimum(theta - rows.box[0], rows.box[1] - theta)


def _without_free_directions(rows: Observations, theta: Array, free: Array) -> Array:
    """Project theta onto A' theta = 0, where A predicts from what the penalty leaves free."""
    design = rows.design
    if design.n_features * free.shape[1] > LARGEST_PROJECTION:
        return np.zeros_like(theta)
    X = design.dense().X[design.row]
    A = (X[:, :, None] * free[design.task][:, None, :]).reshape(len(X), X.shape[1] * free.shape[1])
    magnitude = np.abs(A)
    for _ in range(8):
        theta = feasible_theta(rows, theta, free[:, :0])
        if (np.abs(theta @ A) <= 1e-13 * (np.abs(theta) @ magnitude)).all():
            return theta
        room, centred = _room(rows, theta), A
        if rows.fit_intercept:  # Then moves along these columns keep each task's sum at zero.
            sums = np.zeros((design.n_tasks, A.shape[1]))
            np.add.at(sums, design.task, room[:, None] * A)
            centred = A - (sums / np.maximum(design.task_sums(room), 1e-300)[:, None])[design.task]
        lengths = np.sqrt(room @ A**2)
        unit = centred / np.where(lengths > 0, lengths, 1.0)
        inverse = pinvh((unit.T * room) @ unit, atol=1e-14, rtol=0.0)
        theta = theta - room * (unit @ (inverse @ (theta @ unit)))
    return np.zeros_like(theta)
