"""Newton's equations for any combination of penalties, as one sparse system.

It is slower than the structured systems, and more accurate, since it eliminates nothing by hand.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mtlcvx.arrays import Array, Matrix
from mtlcvx.problem import Problem
from mtlcvx.solvers.interior_point.term_newton import TermNewton
from mtlcvx.solvers.units import weight_scale


class SparseNewton(TermNewton):
    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        rows, design, n_tasks = problem.observations, self.design, self.shape[1]
        self.shrinkage = np.ones(self.shape)
        self.shrinkage[rows.dominant] = self.sizes[rows.dominant] / weight_scale(rows)
        entries = sparse.csr_array(design.X)[design.row].tocoo()
        columns = entries.col.astype(np.int64) * n_tasks + design.task[entries.row]
        self.X = sparse.csr_array(
            (entries.data, (entries.row, columns)), shape=(design.n_rows, self.z.size)
        )
        self.balanced = np.flatnonzero(np.diff(design.start) * rows.fit_intercept)
        ones = sparse.eye_array(n_tasks, format="csr")[design.task][:, self.balanced]
        self.maps = [sparse.kron(signs[None], term.map, format="csr") for term, signs in self.terms]
        self.predict = sparse.hstack([self.X, ones], format="csr")
        self.regularisation = np.r_[self.regularisation, np.full(len(self.balanced), 1e-20 * size)]

    def linearise(self, h: Array) -> None:
        for term, _ in self.terms:
            term.linearise()
        blocks = [term.block() for term, _ in self.terms]
        self.ends = np.cumsum([self.predict.shape[1], len(h), *(b.shape[0] for b in blocks)])
        sides = [-self.predict]
        for block, map in zip(blocks, self.maps, strict=True):
            sides.append(map.copy())
            sides[-1].resize(block.shape[0], self.predict.shape[1])
        side = sparse.vstack(sides)
        own = sparse.block_diag([sparse.diags_array(-1 / h), *blocks])
        matrix = sparse.block_array(
            [[sparse.diags_array(self.regularisation), side.T], [side, own]]
        )
        # Left to equilibration, a dominant feature's scale would spread to the rows that have it.
        scale = np.ones(matrix.shape[0])
        scale[: self.z.size] = np.resize(self.shrinkage, self.z.size)
        self.solve = _factor(matrix.tocsc(), scale)

    def direction(self, theta: Array, target: Array, mu: float) -> tuple[Array, Array, float]:
        unbalanced = self.predict.T @ theta
        rights = [unbalanced, -target]
        for (term, _), map in zip(self.terms, self.maps, strict=True):
            unbalanced[: self.z.size] -= map.T @ term.dual
            rights.append(term.right_side(map @ self.z.ravel(), mu))
        change, theta_change, *changes = np.split(
            self.solve(np.concatenate(rights)), self.ends[:-1]
        )
        self.z_change = change[: self.z.size].reshape(self.z.shape)
        self.intercept_change = np.zeros(self.shape[1])
        self.intercept_change[self.balanced] = change[self.z.size :]
        return theta_change, self.predict @ change, self.follow(changes)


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
