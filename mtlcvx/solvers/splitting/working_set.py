"""Wide data under a penalty that drops features: solve on a few, then add those that violate."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Decomposed, Norm, Penalty, Sum, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Best, Deferred, Schedule
from mtlcvx.solvers.splitting.method import douglas_rachford

FIRST_SIZE = 100


def splitting(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    penalty, n_features = problem.summed_penalty, problem.data.n_features
    if penalty.by_feature and _drops_features(penalty) and n_features > 2 * FIRST_SIZE:
        return _on_working_sets(problem, start)
    return douglas_rachford(problem, start)


def _on_working_sets(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    rows, penalty = problem.observations, problem.summed_penalty
    X = rows.design.X.tocsc() if rows.design.is_sparse else rows.design.X
    squares = np.where(rows.column_squares > 0, rows.column_squares, 1.0)
    features, inner = np.zeros(0, dtype=int), Iterate(np.zeros((0, rows.design.n_tasks)))
    if start is not None and (W := start.dense_W()) is not None:
        features = np.flatnonzero(W.any(axis=1))
        inner = replace(start, W=W[features], witness=_moved(start.witness, len(W), features))
    goal, stuck = 3e-2, False
    while True:
        U = rows.force_at_zero if inner.theta is None else rows.design.correlate(inner.theta)
        scores = _at_zero(penalty, U)[0] ** 2 @ np.ones(U.shape[1]) / squares
        scores[features] = 0.0
        violators, used = np.flatnonzero(scores), features[np.any(inner.W, axis=1)]
        room, kept = max(FIRST_SIZE, 2 * len(used)), features
        if inner.witness.W is not None and (stuck or not len(violators)):
            yield _embedded(problem, features, inner)
        # While many features are still to come, accuracy is wasted, and unused ones are let go.
        if len(violators) > room:
            violators = violators[np.argpartition(-scores[violators], room)[:room]]
            kept, goal = used, goal / 1.3
        else:
            goal /= 10 if len(violators) > len(used) / 50 else 100
        chosen = np.union1d(kept, violators if len(violators) or len(kept) else [0])
        place = np.searchsorted(features, chosen)
        place[~np.isin(chosen, features)] = -1
        witness = _moved(replace(inner.witness, W=inner.dense_W()), len(features), place)
        features, inner = chosen, replace(inner, W=witness.W, witness=witness)

        small = copy(problem)
        columns = X[:, features].tocsr() if rows.design.is_sparse else X.take(features, axis=1)
        small.observations = rows.with_features(features, columns)
        best, schedule = Best(small), Schedule()
        for step in douglas_rachford(small, inner):
            if schedule.due(step.residual, goal):
                inner = step.build()
                best.offer(inner)
                schedule.record(step.residual, best.relative_gap)
                stuck = schedule.count > 500
                if best.within(goal) or stuck:
                    break
            yield Deferred(lambda step=step, at=features: _embedded(problem, at, step.build()))


def _drops_features(penalty: Penalty) -> bool:
    if isinstance(penalty, Sum):
        return any(map(_drops_features, penalty.others.values()))
    if isinstance(penalty, Decomposed):
        return all(map(_drops_features, penalty.terms))
    return isinstance(penalty, Norm) and not penalty.free_directions(2).size


def _at_zero(penalty: Penalty, U: Array) -> tuple[Array, Witness]:
    """How much of the force U the penalty cannot hold at W = 0, and how it shares the rest."""
    if isinstance(penalty, Sum):
        shares = []
        for term in penalty.terms:
            U, share = _at_zero(term, U)
            shares.append(share)
        return U, Witness(terms=tuple(shares))
    if isinstance(penalty, Decomposed):
        (first, one), (second, other) = (_at_zero(term, U) for term in penalty.terms)
        return np.abs(first) + np.abs(second), Witness(U=U, terms=(one, other))
    excess = penalty.prox(U, 1.0) if isinstance(penalty, Norm) else U
    return excess, Witness(U=U - excess)


def _moved(witness: Witness, n_rows: int, place: Array) -> Witness:
    """The witness on other features: ``place`` gives each one's old row, or -1 for zeros."""
    W, U = (
        None if matrix is None or len(matrix) != n_rows else np.pad(matrix, ((0, 1), (0, 0)))[place]
        for matrix in (witness.W, witness.U)
    )
    return Witness(W, U, terms=tuple(_moved(term, n_rows, place) for term in witness.terms))


def _embedded(problem: Problem, features: Array, inner: Iterate) -> Iterate:
    design, penalty = problem.observations.design, problem.summed_penalty
    shape, outside = (design.n_features, design.n_tasks), Witness()
    if len(penalty.others) > 1:  # Only then does the certificate need the terms' shares.
        assert inner.theta is not None
        outside = _at_zero(penalty, design.correlate(inner.theta))[1]

    def merged(inside: Witness, outside: Witness) -> Witness:
        W = None if inside.W is None else np.zeros(shape)
        for whole, part in ((W, inside.W), (outside.U, inside.U)):
            if whole is not None and part is not None:
                whole[features] = part
        terms = (merged(term, outside.term(k)) for k, term in enumerate(inside.terms))
        return Witness(W, outside.U, terms=tuple(terms))

    witness = merged(inner.witness, outside)
    return replace(inner, W=witness.W, witness=witness)
