"""Bounds on the optimum from any point, whichever solver it came from.

For theta in the domain of the losses' conjugates, summing to zero in each task that has an
intercept, and U = X' theta, which must vanish wherever the penalty leaves W free,

    L(theta) = - sum_i c_i loss*(y_i, -theta_i / c_i) - R*(U)  <=  optimum  <=  P(W, b).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate.dual_feasibility import feasible_theta
from mtlcvx.certificate.faint_features import doubtful_entries, has_doubtful_combination, needs_care
from mtlcvx.linalg.sparse_table import KernelWeights
from mtlcvx.penalties import Witness
from mtlcvx.penalties.base import cleared, without
from mtlcvx.problem import Problem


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
    theta = iterate.theta if np.isfinite(iterate.theta).all() else np.zeros(design.n_rows)
    directions = penalty.free_directions(design.n_tasks)
    entries = penalty.free_entries(design.n_features, design.n_tasks)
    theta = feasible_theta(rows, theta, directions, entries)
    if needs_care(penalty):
        U = design.correlate(theta)
        if has_doubtful_combination(problem, U, directions, entries):
            theta = np.zeros_like(theta)  # The only point known to be feasible.
        elif (doubtful := doubtful_entries(problem, U, directions, entries)).any():
            entries = entries | doubtful
            theta = feasible_theta(rows, theta, directions, entries)
    if not isinstance(W, KernelWeights):
        U = design.correlate(theta)
    elif np.array_equal(theta, W.theta):
        U = W.root
    else:
        U = W.table.root(theta)
    terms = penalty.dual_terms(cleared(without(U, directions), entries), iterate.witness)
    scale = min(term.penalty.dual_scale(term.matrix) for term in terms)
    conjugate = sum(p.conjugate_bound(scale * share, witness) for p, share, witness in terms)
    theta = scale * theta
    bound = -rows.c @ rows.loss.dual_cost(rows.y, theta / rows.c) - conjugate
    return Lower(-np.inf if np.isnan(bound) else float(bound), theta)
