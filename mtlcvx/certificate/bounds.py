"""Bounds on the optimum from any point, whichever solver it came from.

For theta in the domain of the losses' conjugates, summing to zero in each task that has an
intercept, and U = X' theta, which must vanish wherever the penalty leaves W free,

    L(theta) = - sum_i c_i loss*(y_i, -theta_i / c_i) - R*(U)  <=  optimum  <=  P(W, b).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate.dual_feasibility import Freedom, is_balanced
from mtlcvx.certificate.faint_features import doubtful_entries, has_doubtful_combination, needs_care
from mtlcvx.certificate.repair import repaired
from mtlcvx.certificate.signs import repaired_with_signs
from mtlcvx.linalg.sparse_table import KernelWeights
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.problem.dominant import DOMINANCE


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
    task_scales: Array  # The same for each task; infinite where there is nothing to resolve.


class Lower(NamedTuple):
    bound: float
    theta: Array  # The feasible point that proves it.


NO_POINT = Upper(np.inf, np.inf, np.zeros(0))


def origin(problem: Problem) -> Iterate:
    """W = 0 with its best intercepts, and the theta that proves it optimal if it is."""
    design, zero = problem.observations.design, problem.observations.origin
    return Iterate(np.zeros((design.n_features, design.n_tasks)), zero.intercept, zero.theta)


def predictions(problem: Problem, iterate: Iterate) -> Array:
    rows, W = problem.observations, iterate.W
    assert W is not None
    f = W.predictions if isinstance(W, KernelWeights) else rows.design.predict(W)
    if rows.fit_intercept and iterate.intercept is not None:
        return f + iterate.intercept[rows.design.task]
    return f


def penalty_bound(problem: Problem, iterate: Iterate) -> tuple[float, float]:
    """At least the penalty's value, as the part that grows with W and the kernels' own cost."""
    W = iterate.W.compressed() if isinstance(iterate.W, KernelWeights) else iterate.W
    if W is None or not np.isfinite(W).all():
        return np.inf, 0.0
    terms = problem.summed_penalty.primal_terms(W, iterate.witness)
    bounds = [penalty.value_bound(part, witness) for penalty, part, witness in terms]
    return sum(value for value, _ in bounds), sum(cost for _, cost in bounds)


def upper_bound(problem: Problem, iterate: Iterate) -> Upper:
    """The objective at the iterate's W, intercepts and witness."""
    rows = problem.observations
    losses = rows.risk.values(predictions(problem, iterate))
    if not np.isfinite(loss := rows.design.task_sums(losses).sum()):
        return NO_POINT
    value, cost = penalty_bound(problem, iterate)
    size = loss + value
    scale = max(size - rows.origin.least.sum(), rows.least_scale)
    return Upper(
        float(size + cost), float(scale), rows.stated_origin.task_scales(losses[rows.data_rows])
    )


def lower_bound(problem: Problem, iterate: Iterate) -> Lower:
    """L at the best of the feasible points that the iterate's theta is repaired into."""
    assert iterate.theta is not None
    best = Lower(-np.inf, np.zeros_like(iterate.theta))
    for theta, free in _dual_points(problem, iterate.theta):
        if theta.any() or best.bound < 0:  # Zero proves no more than that.
            best = max(best, _dual_objective(problem, iterate, theta, free), key=lambda x: x.bound)
    return best


def _dual_points(problem: Problem, theta: Array) -> Iterator[tuple[Array, Freedom]]:
    """Each with the parts of its U that vanish. Usually there is one."""
    rows, penalty = problem.observations, problem.summed_penalty
    design = rows.design
    theta = theta if np.isfinite(theta).all() else np.zeros(design.n_rows)
    free = Freedom(
        penalty.free_directions(design.n_tasks),
        penalty.free_entries(design.n_features, design.n_tasks),
    )
    theta, free = repaired_with_signs(problem, theta, free)
    if needs_care(penalty):
        U = design.correlate(theta)
        if has_doubtful_combination(problem, U, free.directions, free.entries):
            theta = np.zeros_like(theta)  # The only point known to be feasible.
        elif (doubtful := doubtful_entries(problem, U, free.directions, free.entries)).any():
            free = free._replace(entries=free.entries | doubtful)
            theta = repaired(rows, theta, free)
    yield theta, free
    # Where weights inside a constraint's set fit exactly, any other theta pays for the set's size.
    if any(term.is_constraint for term in penalty.simple_terms()):
        yield np.zeros_like(theta), free
    # A dominant feature magnifies any error in theta, so its row of U may be better made zero.
    for features in _largest_first(rows.dominant, rows.column_squares):
        freed = _with_vanishing_rows(problem, free, features)
        yield repaired(rows, theta, freed), freed


def _with_vanishing_rows(problem: Problem, free: Freedom, features: Array) -> Freedom:
    """Of a feature whose weights are tied across tasks, only the tied part of U must vanish."""
    penalty, design = problem.summed_penalty, problem.observations.design
    D, T = design.n_features, design.n_tasks
    form = penalty.two_level_form(D)
    if form is None or not (tied := np.isinf(form[1][features])).any():
        return free._replace(features=features, span=penalty.tied_basis(T))
    entries = free.entries | np.isin(np.arange(D), features[~tied])[:, None]
    return free._replace(entries=entries, features=features[tied], span=np.full((T, 1), T**-0.5))


def _largest_first(features: Array, squares: Array) -> list[Array]:
    """The features that dwarf even the other dominant ones, if any do; and then all of them."""
    if not len(features):
        return []
    largest = features[squares[features] > DOMINANCE**2 * squares[features].min()]
    return [largest, features] if len(largest) else [features]


def _dual_objective(problem: Problem, iterate: Iterate, theta: Array, free: Freedom) -> Lower:
    """L at theta, shrunk until every conjugate is finite; minus infinity if it is infeasible."""
    rows, W = problem.observations, iterate.W
    if not isinstance(W, KernelWeights) or free.any:
        U = rows.design.correlate(theta)
    else:
        U = W.root_at(theta)
    if not (is_balanced(rows, theta) and free.is_respected(rows, theta, U)):
        return Lower(-np.inf, theta)
    witness = _without_shares(iterate.witness, free.features)
    terms = problem.summed_penalty.dual_terms(free.cleared(U), witness)
    scale = min(rows.risk.dual_scale(theta), *(p.dual_scale(share) for p, share, _ in terms))
    conjugate = sum(p.conjugate_bound(scale * share, own) for p, share, own in terms)
    theta = scale * theta
    bound = -rows.risk.conjugates(theta).sum() - conjugate
    return Lower(-np.inf if np.isnan(bound) else float(bound), theta)


def _without_shares(witness: Witness, features: Array) -> Witness:
    """The witness with no term's share of U in these features, since U itself has none."""
    if not len(features):
        return witness
    U = None if witness.U is None else witness.U.copy()
    if U is not None:
        U[features] = 0.0
    terms = tuple(_without_shares(term, features) for term in witness.terms)
    return replace(witness, U=U, terms=terms)
