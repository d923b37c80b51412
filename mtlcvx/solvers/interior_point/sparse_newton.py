"""Newton's equations for any combination of penalties, as one sparse system.

It is slower than the structured systems, and more accurate, since it eliminates nothing by hand.
The unknowns are the changes in z = (W, and P for each W = P + Q), in the intercepts, in theta,
and in each term's own variables.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mtlcvx.arrays import Array, Matrix
from mtlcvx.certificate import Iterate
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.interior_point.term_barriers import TermBarrier, term_barrier
from mtlcvx.solvers.units import weight_scale


class SparseNewton:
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
        self.shrinkage = np.ones(self.shape)
        self.shrinkage[rows.dominant] = self.sizes[rows.dominant] / weight_scale(rows)

        n_weights, n_parts = self.sizes.size, 1 + _count_splits(self.penalty)
        self.z, self.intercept = np.zeros(n_parts * n_weights), np.zeros(n_tasks)
        parts = (
            sparse.eye_array(n_weights, len(self.z), k=k * n_weights, format="csr")
            for k in range(n_parts)
        )
        self.terms: list[tuple[TermBarrier, Matrix]] = []
        self._witness = self._add(self.penalty, next(parts), parts, size)
        self.cones = tuple(cone for term, _ in self.terms for cone in term.cones)

        entries = sparse.csr_array(design.X)[design.row].tocoo()
        columns = entries.col.astype(np.int64) * n_tasks + design.task[entries.row]
        self.X = sparse.csr_array(
            (entries.data, (entries.row, columns)), shape=(design.n_rows, len(self.z))
        )
        self.balanced = np.flatnonzero(np.diff(design.start) * rows.fit_intercept)
        ones = sparse.eye_array(n_tasks, format="csr")[design.task][:, self.balanced]
        self.predict = sparse.hstack([self.X, ones], format="csr")
        # A little regularisation makes the system regular where nothing holds a weight in place.
        self.regularisation = np.r_[
            np.tile(self.sizes.ravel(), n_parts), np.ones(len(self.balanced))
        ]
        self.regularisation = 1e-20 * size / self.regularisation**2

    def _add(
        self, penalty: Penalty, argument: Matrix, parts: Iterator[Matrix], size: float
    ) -> Callable[[], Witness]:
        """Add the terms of ``penalty``, and return how to read its witness from z."""
        readers, barrier = [], None
        if penalty.terms:
            arguments = [argument] * len(penalty.terms)
            if penalty.splits:
                arguments = [P := next(parts), argument - P]
            pairs = zip(penalty.terms, arguments, strict=True)
            readers = [self._add(term, own, parts, size) for term, own in pairs]
        elif not penalty.is_zero:
            barrier = term_barrier(penalty, self.room, size)
            self.terms.append((barrier, barrier.map @ argument))

        def read() -> Witness:
            W = (argument @ self.z).reshape(self.shape)
            if barrier is not None:
                U = (barrier.map.T @ barrier.dual).reshape(self.shape)
                return replace(barrier.witness(), W=W, U=U)
            terms = tuple(reader() for reader in readers)
            duals = [term.U for term in terms if term.U is not None]
            shared = duals[:1] if penalty.splits else duals
            return Witness(W, np.sum(shared, axis=0) if shared else None, terms=terms)

        return read

    def linearise(self, h: Array) -> None:
        blocks = [term.block() for term, _ in self.terms]
        self.ends = np.cumsum([self.predict.shape[1], len(h), *(b.shape[0] for b in blocks)])
        sides = [-self.predict]
        for block, (_, map) in zip(blocks, self.terms, strict=True):
            sides.append(map.copy())
            sides[-1].resize(block.shape[0], self.predict.shape[1])
        side = sparse.vstack(sides)
        own = sparse.block_diag([sparse.diags_array(-1 / h), *blocks])
        matrix = sparse.block_array(
            [[sparse.diags_array(self.regularisation), side.T], [side, own]]
        )
        # Left to equilibration, a dominant feature's scale would spread to the rows that have it.
        scale = np.ones(matrix.shape[0])
        scale[: len(self.z)] = np.resize(self.shrinkage, len(self.z))
        self.solve = _factor(matrix.tocsc(), scale)

    def direction(
        self, theta: Array, target: Array, mu: float, corrected: bool
    ) -> tuple[Array, Array, float]:
        unbalanced = self.predict.T @ theta
        rights = [unbalanced, -target]
        for term, map in self.terms:
            unbalanced[: len(self.z)] -= map.T @ term.dual
            rights.append(term.right_side(map @ self.z, mu, corrected))
        self.change, theta_change, *changes = np.split(
            self.solve(np.concatenate(rights)), self.ends[:-1]
        )
        lengths = [term.follow(own) for (term, _), own in zip(self.terms, changes, strict=True)]
        return theta_change, self.predict @ self.change, min(lengths)

    def move(self, length: float) -> None:
        self.z = self.z + length * self.change[: len(self.z)]
        self.intercept = self.intercept.copy()
        self.intercept[self.balanced] += length * self.change[len(self.z) :]
        for term, _ in self.terms:
            term.move(length)

    def iterate(self, theta: Array) -> Callable[[], Iterate]:
        witness = self._witness()
        iterate = Iterate(witness.W, self.intercept, theta, witness)
        return lambda: iterate


def _count_splits(penalty: Penalty) -> int:
    return penalty.splits + sum(map(_count_splits, penalty.terms))


def _factor(matrix: Matrix, scale: Array) -> Callable[[Array], Array]:
    """Equilibrate a symmetric matrix from ``scale``, and factor it. Answers are refined."""
    scaled, columns = matrix.copy(), np.repeat(np.arange(len(scale)), np.diff(matrix.indptr))
    scaled.data *= scale[matrix.indices] * scale[columns]
    for _ in range(6):
        largest = np.maximum.reduceat(np.abs(scaled.data), matrix.indptr[:-1])
        scale /= np.sqrt(np.where(largest > 0, largest, 1.0))
        scaled.data = matrix.data * scale[matrix.indices] * scale[columns]
    scaled.setdiag(scaled.diagonal() + np.where(scaled.diagonal() < 0, -1e-14, 1e-14))
    try:
        options = {"SymmetricMode": True}
        factors = splu(scaled, "MMD_AT_PLUS_A", diag_pivot_thresh=1e-4, options=options)
    except RuntimeError as singular:
        raise np.linalg.LinAlgError(singular) from None

    def solve(right: Array) -> Array:
        x = np.zeros(len(right))
        for _ in range(3):
            x += scale * factors.solve(scale * (right - matrix @ x))
        return x

    return solve
