"""Newton's equations for any combination of the built-in penalties, as one sparse system.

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
from mtlcvx.penalties import Decomposed, Norm, Penalty, Sum, Witness
from mtlcvx.problem import Problem
from mtlcvx.solvers.interior_point.term_barriers import TermBarrier, term_barrier


class SparseNewton:
    def __init__(self, problem: Problem, size: float) -> None:
        rows, self.penalty = problem.observations, problem.summed_penalty
        self.design = design = rows.design
        self.shape, n_tasks = (design.n_features, design.n_tasks), design.n_tasks
        squares = rows.column_squares
        squares = np.where(squares > 0, squares, squares.max() or 1.0)
        self.sizes = np.outer(np.sqrt((rows.c @ rows.y**2 or 1.0) / squares), np.ones(n_tasks))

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
        # A little stiffness makes the system regular where nothing holds a weight in place.
        self.stiffness = np.r_[np.tile(self.sizes.ravel(), n_parts), np.ones(len(self.balanced))]
        self.stiffness = 1e-20 * size / self.stiffness**2

    def _add(
        self, penalty: Penalty, argument: Matrix, parts: Iterator[Matrix], size: float
    ) -> Callable[[], Witness]:
        """Add the terms of ``penalty``, and return how to read its witness from z."""
        readers, barrier = [], None
        if isinstance(penalty, Sum):
            readers = [self._add(term, argument, parts, size) for term in penalty.terms]
        elif isinstance(penalty, Decomposed):
            P = next(parts)
            readers = [
                self._add(penalty.first, P, parts, size),
                self._add(penalty.second, argument - P, parts, size),
            ]
        elif not penalty.is_zero:
            barrier = term_barrier(penalty, self.sizes, size)
            self.terms.append((barrier, barrier.map @ argument))

        def read() -> Witness:
            W = (argument @ self.z).reshape(self.shape)
            if barrier is not None:
                U = (barrier.map.T @ barrier.force).reshape(self.shape)
                return replace(barrier.witness(), W=W, U=U)
            terms = tuple(reader() for reader in readers)
            forces = [term.U for term in terms if term.U is not None]
            shared = forces if isinstance(penalty, Sum) else forces[:1]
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
        matrix = sparse.block_array([[sparse.diags_array(self.stiffness), side.T], [side, own]])
        self.solve = _factor(matrix.tocsc())

    def direction(
        self, theta: Array, target: Array, mu: float, corrected: bool
    ) -> tuple[Array, Array, float]:
        unbalanced = self.predict.T @ theta
        rights = [unbalanced, -target]
        for term, map in self.terms:
            unbalanced[: len(self.z)] -= map.T @ term.force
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


def with_exact_zeros(penalty: Penalty, witness: Witness) -> Witness:
    """Take one short prox step, which zeroes what the barrier only keeps small."""
    W = witness.W
    assert W is not None
    if isinstance(penalty, Decomposed):
        P, Q = map(with_exact_zeros, penalty.terms, witness.terms)
        assert P.W is not None and Q.W is not None
        return replace(witness, W=P.W + Q.W, terms=(P, Q))
    if isinstance(penalty, Sum):
        terms = []
        for term, own in zip(penalty.terms, witness.terms, strict=True):
            terms.append(with_exact_zeros(term, replace(own, W=W)))
            W = terms[-1].W
        return replace(witness, W=W, terms=tuple(terms))
    if isinstance(penalty, Norm) and witness.U is not None and W.any():
        step = 1e-3 * np.abs(W).max() / penalty.alpha
        return replace(witness, W=penalty.prox(W + step * witness.U, step))
    return witness


def _count_splits(penalty: Penalty) -> int:
    return isinstance(penalty, Decomposed) + sum(map(_count_splits, penalty.terms))


def _factor(matrix: Matrix) -> Callable[[Array], Array]:
    """Equilibrate a symmetric matrix and factor it. The solver returned refines its answer."""
    scale, scaled = np.ones(matrix.shape[0]), matrix.copy()
    columns = np.repeat(np.arange(len(scale)), np.diff(matrix.indptr))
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
