"""The unknowns of the central path under any combination of penalties.

They are z, whose rows are W and the P of each W = P + Q; the intercepts; and each term's own
variables. A term sees the sum ``signs @ z``. A subclass solves Newton's equations for them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.penalties.constraints import within_constraints
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.group_barriers import TermBarrier
from mtlcvx.solvers.interior_point.sparse_rows import SparseRows
from mtlcvx.solvers.interior_point.term_barriers import term_barrier
from mtlcvx.solvers.units import weight_scale


class TermNewton:
    share = tuning.NORM_SHARE
    z_change: Array
    intercept_change: Array

    def __init__(self, problem: Problem, size: float) -> None:
        rows, self.penalty = problem.observations, problem.summed_penalty
        self.design = design = rows.design
        self.shape, n_tasks = (design.n_features, design.n_tasks), design.n_tasks
        squares = rows.column_squares
        squares = np.where(squares > 0, squares, squares.max() or 1.0)
        self.sizes = np.outer(np.sqrt(rows.origin.prediction_squares / squares), np.ones(n_tasks))

        # Barriers that start as tight as a dominant feature's weights would take ages to loosen.
        self.room = self.sizes.copy()
        self.room[free_features(problem)] = weight_scale(rows)

        self.n_parts = 1 + count_splits(self.penalty)
        self.z, self.intercept = np.zeros((self.n_parts, self.sizes.size)), np.zeros(n_tasks)
        self.terms: list[tuple[TermBarrier, Array]] = []
        parts = iter(np.eye(self.n_parts))
        self._witness = self._add(self.penalty, next(parts), parts, size)
        self.cones = tuple(cone for term, _ in self.terms for cone in term.cones)
        # A little regularisation makes the system regular where nothing holds a weight in place.
        self.regularisation = 1e-20 * size / np.tile(self.sizes.ravel(), self.n_parts) ** 2

    def _add(
        self, penalty: Penalty, signs: Array, parts: Iterator[Array], size: float
    ) -> Callable[[], Callable[[], Witness]]:
        """Add the terms of ``penalty``, and return how to note a point for its witness."""
        readers, barrier = [], None
        if penalty.terms:
            arguments = [signs] * len(penalty.terms)
            if penalty.splits:
                arguments = [P := next(parts), signs - P]
            pairs = zip(penalty.terms, arguments, strict=True)
            readers = [self._add(term, own, parts, size) for term, own in pairs]
        elif not penalty.is_zero:
            barrier = term_barrier(penalty, self.room, size)
            self.terms.append((barrier, signs))

        def read() -> Callable[[], Witness]:
            z, later = self.z, [reader() for reader in readers]
            own, dual = (barrier.witness(), barrier.dual) if barrier else (Witness, z)

            def witness() -> Witness:
                W = (signs @ z).reshape(self.shape)
                if barrier:
                    U = SparseRows.of(barrier.map).transpose_times(dual)
                    return replace(own(), W=W, U=U.reshape(self.shape))
                terms = tuple(each() for each in later)
                duals = [term.U for term in terms if term.U is not None]
                shared = duals[:1] if penalty.splits else duals
                return Witness(W, np.sum(shared, axis=0) if shared else None, terms=terms)

            return witness

        return read

    def follow(self, changes: list[Array]) -> float:
        """Hand each term the changes in its own unknowns, and return how much of them all allow."""
        each = zip(self.terms, changes, strict=True)
        return min(term.follow(own) for (term, _), own in each)

    def move(self, length: float) -> None:
        self.z = self.z + length * self.z_change
        self.intercept = self.intercept + length * self.intercept_change
        for term, _ in self.terms:
            term.move(length)

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        unmoved, intercept = self._witness(), self.intercept

        def build() -> Iterate:
            witness = within_constraints(self.penalty, unmoved())
            return Iterate(witness.W, intercept, theta, witness)

        return build


def count_splits(penalty: Penalty) -> int:
    return penalty.splits + sum(map(count_splits, penalty.terms))
