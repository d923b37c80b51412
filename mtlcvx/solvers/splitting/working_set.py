"""Wide data under a penalty that drops features: solve on a few, then add those that violate."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Decomposed, Norm, Penalty, Sum, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.driver import Best, Deferred, Schedule, origin
from mtlcvx.solvers.splitting.method import douglas_rachford

FIRST_SIZE = 100


def splitting(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    penalty, n_features = problem.summed_penalty, problem.data.n_features
    if penalty.by_feature and _drops_features(penalty) and n_features > 2 * FIRST_SIZE:
        return _on_working_sets(problem, start)
    return douglas_rachford(problem, start)


def _on_working_sets(problem: Problem, start: Iterate | None) -> Iterator[Iterate | Deferred]:
    design, penalty = problem.observations.design, problem.summed_penalty
    X = design.X.tocsc() if design.is_sparse else design.X
    lengths = np.sqrt(design.column_squares(problem.observations.c))
    current = start if start is not None and start.theta is not None else origin(problem)
    features, goal = np.zeros(0, dtype=int), 1e-2
    while True:
        W = current.dense_W()
        assert W is not None and current.theta is not None
        excess = _at_zero(penalty, design.correlate(current.theta))[0]
        scores = np.sqrt(np.einsum("jt,jt->j", excess, excess)) / np.where(lengths > 0, lengths, 1)
        used = np.flatnonzero(np.einsum("jt,jt->j", W, W))
        scores[used] = scores[features] = 0.0
        violators = np.flatnonzero(scores)
        room = max(FIRST_SIZE, len(used))
        # While many features are still to come, accuracy is wasted, and unused ones are let go.
        if len(violators) > room:
            violators = violators[np.argpartition(-scores[violators], room)[:room]]
            features, goal = used, goal / 1.3
        else:
            goal /= 3 if len(violators) > len(used) / 50 else 30
        features = np.union1d(np.union1d(features, used), violators if len(violators) else [0])

        small = _restricted(problem, X[:, features].tocsr() if design.is_sparse else X[:, features])
        inner = replace(current, W=W[features], witness=_rows(current.witness, features))
        best, schedule = Best(small), Schedule()
        for step in douglas_rachford(small, inner):
            if schedule.due(step.residual, goal):
                inner = step.build()
                best.offer(inner)
                schedule.record(step.residual, best.relative_gap)
                if best.within(goal) or schedule.count > 500:
                    break
            yield Deferred(partial(_embedded, problem, features, step.build))
        current = _embedded(problem, features, lambda: inner)  # noqa: B023  Called at once.
        yield current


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


def _restricted(problem: Problem, X: Array) -> Problem:
    small = copy(problem)
    small.observations = copy(problem.observations)
    X = X if problem.observations.design.is_sparse else np.ascontiguousarray(X)
    small.observations.design = problem.observations.design.with_features(X)
    return small


def _rows(witness: Witness, features: Array) -> Witness:
    W, U = (None if matrix is None else matrix[features] for matrix in (witness.W, witness.U))
    return Witness(W, U, terms=tuple(_rows(term, features) for term in witness.terms))


def _embedded(problem: Problem, features: Array, build: Callable[[], Iterate]) -> Iterate:
    inner, design, penalty = build(), problem.observations.design, problem.summed_penalty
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
