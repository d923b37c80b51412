"""Wide data under a penalty that drops features: solve on a few, then add those that violate.

The scheme follows Blitz (Johnson and Guestrin, 2015).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Best, Iterate
from mtlcvx.penalties import Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.schedule import Schedule
from mtlcvx.solvers.splitting.iteration import on_all_features
from mtlcvx.solvers.splitting.least_squares import SharedLeastSquares
from mtlcvx.solvers.splitting.loss_prox import cheapest_prox
from mtlcvx.solvers.splitting.screening import find_suspects, find_violators


def splitting(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    """Douglas-Rachford splitting, on a working set of the features where that saves time."""
    return (_on_working_sets if uses_working_sets(problem) else on_all_features)(problem, start)


def uses_working_sets(problem: Problem) -> bool:
    rows, penalty = problem.observations, problem.summed_penalty
    shared = cheapest_prox(rows) is SharedLeastSquares
    many = rows.design.n_features > 2 * (tuning.SHARED_FIRST_SIZE if shared else tuning.FIRST_SIZE)
    # If D = T, `Penalty.restricted` cannot tell one number per task from one per feature.
    distinct = rows.design.n_features != rows.design.n_tasks
    return many and distinct and penalty.drops_features(rows.design.n_tasks)


def _on_working_sets(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    rows, penalty = problem.observations, problem.summed_penalty
    X, shape = rows.design.by_column, (rows.design.n_features, rows.design.n_tasks)
    features, inner = np.zeros(0, dtype=int), Iterate(np.zeros((0, rows.design.n_tasks)))
    if start is not None and (W := start.dense_W()) is not None:
        features = np.flatnonzero(np.abs(W) @ np.ones(W.shape[1]))
        inner = replace(start, W=W[features], witness=_moved(start.witness, len(W), features))
    steps, digits, gap, stuck = None, 1.0, np.inf, False
    while True:
        beyond = penalty.beyond(features, shape, inner.witness)
        violators = find_violators(rows, beyond, inner.theta, features)
        used = features[np.asarray(inner.W).any(axis=1)]
        if stuck:
            yield _embedded(problem, features, inner)
        elif steps and not len(violators):
            yield Deferred(partial(_embedded, problem, features, inner), gap=gap)
        # While many features are still to come, accuracy is wasted, and unused ones are let go.
        room, kept = max(tuning.FIRST_SIZE, tuning.GROWTH * len(used)), features
        if len(violators) > room:
            kept, digits = used, digits + tuning.EARLY_DIGITS
            if not penalty.by_feature:  # An unused feature may only be waiting for its group.
                kept, room = features, max(room, len(features))
        else:
            settled = len(violators) <= tuning.FEW_VIOLATORS * len(used)
            gain = tuning.DIGITS_A_ROUND if settled else 1
            digits = gain * (digits // gain + 1)
        if len(violators) or stuck or steps is None:
            chosen = np.union1d(kept, violators[:room] if len(violators) or len(kept) else [0])
            features, inner = chosen, _on_features(inner, features, chosen)
            columns = X[:, features].tocsr() if rows.design.is_sparse else X.take(features, axis=1)
            small = problem.subproblem(
                rows.with_features(columns, features), penalty.restricted(features, shape)
            )
            steps, schedule = on_all_features(small, inner), Schedule(rows.origin)

        goal = tuning.INNER_MARGIN * 10**-digits
        last = schedule.count + tuning.INNER_PATIENCE
        for step in steps:
            if not np.isfinite(step.residual or 0.0):
                return
            if schedule.due(step.residual, goal):
                inner, bounds = step.build(), Best(small)
                bounds.offer(inner)
                schedule.record(step.residual, goal * bounds.doubt / bounds.allowed(goal))
                gap, stuck = bounds.relative_gap, schedule.count > last
                if bounds.within(goal) or stuck:
                    break
            yield Deferred(partial(_embedded_step, problem, features, step))


def _on_features(iterate: Iterate, features: Array, chosen: Array) -> Iterate:
    place = np.where(np.isin(chosen, features), np.searchsorted(features, chosen), -1)
    witness = _moved(replace(iterate.witness, W=iterate.dense_W()), len(features), place)
    return replace(iterate, W=witness.W, witness=witness)


def _moved(witness: Witness, n_rows: int, place: Array) -> Witness:
    """The witness on other features: ``place`` gives each one's old row, or -1 for zeros."""
    W, U, Z = (
        None if matrix is None or len(matrix) != n_rows else np.pad(matrix, ((0, 1), (0, 0)))[place]
        for matrix in (witness.W, witness.U, witness.Z)
    )
    return Witness(W, U, Z=Z, terms=tuple(_moved(term, n_rows, place) for term in witness.terms))


def _embedded_step(problem: Problem, features: Array, step: Deferred) -> Iterate:
    return _embedded(problem, features, step.build())


def _embedded(problem: Problem, features: Array, inner: Iterate) -> Iterate:
    """The iterate on all the features."""
    design, penalty = problem.observations.design, problem.summed_penalty
    shape, outside, others = (design.n_features, design.n_tasks), Witness(), features[:0]
    iterative = any(term.iterative_prox for term in penalty.simple_terms())
    if len(penalty.others) > 1 or iterative:  # Only then does the certificate need the shares.
        assert inner.theta is not None
        beyond = penalty.beyond(features, shape, inner.witness)
        # Out there a ball acts as a norm, and needs its share too.
        n_norms = sum(not (term.is_constraint or term.is_zero) for term in beyond.terms)
        if n_norms == 1 and not (iterative or penalty.ridge):  # It takes what the others leave.
            others, U = find_suspects(problem.observations, beyond, inner.theta, features)
        else:
            others = np.delete(np.arange(shape[0]), features)
            U = design.correlate(inner.theta)[others]
        if len(others):
            outside = beyond.restricted(others, shape).excess_at_zero(U)[1]

    def whole(inside: Array | None, outside: Array | None) -> Array | None:
        if inside is None:
            return None
        matrix = np.zeros((shape[0], inside.shape[1]))
        matrix[features], matrix[others] = inside, 0.0 if outside is None else outside
        return matrix

    def merged(inside: Witness, outside: Witness) -> Witness:
        terms = tuple(merged(term, outside.term(k)) for k, term in enumerate(inside.terms))
        U, Z = whole(inside.U, outside.U), whole(inside.Z, outside.Z)
        return Witness(whole(inside.W, None), U, Z=Z, terms=terms)

    witness = merged(inner.witness, outside)
    return replace(inner, W=witness.W, witness=witness)
