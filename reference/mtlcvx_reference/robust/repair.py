"""Moving a conic solver's point onto the constraints that it narrowly misses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality
from scipy import sparse
from scipy.sparse.linalg import splu

from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import dense_value, has_formula

# Violations, relative to the size of the point.
ROUNDING = 1e-12  # Of a point that has been repaired.
SOLVER_ACCURACY = 1e-6  # Of a solver's own point, where no repair is known.

SHRINKS = 1 - np.r_[0.0, np.logspace(-15, 0, 31)]


class LinearRows(NamedTuple):
    """``A x == b`` in the rows marked ``equal``, and ``A x <= b`` in the others."""

    A: sparse.csr_array
    b: Array
    equal: Array

    @classmethod
    def of(cls, variables: Sequence[cp.Variable], constraints: Sequence[Any]) -> "LinearRows":
        """The linear part of the constraints. x starts with the variables, column by column."""
        mention: Any = sum(0 * cp.sum(variable) for variable in variables)
        program = cp.Problem(cp.Minimize(mention), [*constraints, mention <= 0])
        data = program.get_problem_data(cp.SCS, ignore_dpp=True)[0]
        starts, dims = data[cp.settings.PARAM_PROB].var_id_to_col, data["dims"]
        first = np.concatenate([starts[v.id] + np.arange(v.size) for v in variables])
        A = sparse.csr_array(data["A"])[: dims.zero + dims.nonneg]
        A = A[:, np.r_[first, np.setdiff1d(np.arange(A.shape[1]), first)]]
        A.eliminate_zeros()
        kept = np.flatnonzero(np.diff(A.indptr))
        return cls(A[kept], data["b"][kept], kept < dims.zero)


class Repair:
    """Makes the values of the variables feasible, moving the first of them (W) only if it must.

    Linear constraints are met by the least change, and others by shrinking toward zero.
    """

    def __init__(self, variables: Sequence[cp.Variable], constraints: Sequence[Any]) -> None:
        self.variables = variables
        plain = [c for c in constraints if isinstance(c, Equality | Inequality)]
        self.curved = [c for c in plain if not c.expr.is_affine()]
        linear = [c for c in plain if c.expr.is_affine()]
        self.rows = LinearRows.of(variables, linear) if linear else None
        self._factors: dict[tuple[bytes, int], Any] = {}

    def __call__(self, values: Sequence[Array]) -> None:
        """Set the variables to a point near ``values``, which is feasible if the repair works."""
        x = np.concatenate([value.ravel("F") for value in values])
        if self.rows is not None:
            x = self._projected(self.rows, x)
        for shrink in (*SHRINKS, 1.0):
            parts = np.split(shrink * x, np.cumsum([value.size for value in values])[:-1])
            for variable, part in zip(self.variables, parts, strict=True):
                variable.save_value(part.reshape(variable.shape, order="F"))
            if all(np.all(constraint.expr.value <= 0) for constraint in self.curved):
                return

    def _projected(self, rows: LinearRows, x: Array) -> Array:
        (A, b, active), n_weights = rows, self.variables[0].size
        for _ in range(5):  # Each move can violate further inequalities, which then join in.
            active = active | (A @ x > b)
            for first in (n_weights, 0) if len(x) > n_weights else (0,):
                for _ in range(3):  # Iterative refinement.
                    if (excess := (A @ x - b)[active]).any():
                        x[first:] -= self._least_change(A, active, first, excess)
            if not (A @ x > b)[~active].any():
                break
        bounds = np.flatnonzero(active & (np.diff(A.indptr) == 1) & (A @ x > b))
        x[A.indices[A.indptr[bounds]]] = b[bounds] / A.data[A.indptr[bounds]]  # Met exactly.
        return x

    def _least_change(self, A: sparse.csr_array, active: Array, first: int, excess: Array) -> Array:
        """The shortest move of the entries from ``first`` on that adds ``excess`` to these rows."""
        key, n = (active.tobytes(), first), A.shape[1] - first
        if key not in self._factors:
            lengths = sparse.linalg.norm(A[active], axis=1)
            B = sparse.diags_array(1 / lengths) @ A[active][:, first:]
            blocks = [[sparse.eye_array(n), B.T], [B, -1e-12 * sparse.eye_array(len(lengths))]]
            self._factors[key] = splu(sparse.block_array(blocks, format="csc")), lengths
        factors, lengths = self._factors[key]
        return factors.solve(np.r_[np.zeros(n), excess / lengths])[:n]


def holds(constraints: Sequence[Any], accuracy: float, size: float) -> bool:
    """Whether each constraint that can be measured holds, relative to its sides or to ``size``."""
    return all(
        largest(c.violation()) <= accuracy * max(size, *(largest(side.value) for side in c.args))
        for c in constraints
        if has_formula(c)
    )


def largest(values: Any) -> float:
    return float(np.abs(dense_value(values)).max(initial=0.0))
