"""Newton's equations in the variables of a conic program and the intercepts, as one dense matrix.

    (P + X' diag(h) X + A' M'M A) dx + E' dv = minus the dual residual,    E dx = d - E x,

for the cones' scaling M and the program's equations E x = d (Vandenberghe, 2010). The rows add one
block per task, however many there are. Most auxiliary variables of norms meet no other, so they
are eliminated first.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, solve_triangular

from mtlcvx.arrays import Array
from mtlcvx.penalties.conic_form import ConicProgram

SHIFTS = (1e-15, 1e-12, 1e-9)  # Of the diagonal: what is added, in turn, until the matrix factors.


def second_order_sizes(program: ConicProgram) -> Array:
    return np.array([1] * program.cone["l"] + list(program.cone["q"]), dtype=int)


def incidence(program: ConicProgram) -> Any:
    """For each inequality and second-order cone, a row that marks its variables."""
    ends = program.cone["z"] + np.r_[0, np.cumsum(second_order_sizes(program))]
    members = np.ones(ends[-1] - ends[0]), np.arange(ends[0], ends[-1]), ends - ends[0]
    return sparse.csr_array(members, (len(ends) - 1, len(program.b))) @ abs(program.A)


def eliminated(program: ConicProgram, n_weights: int) -> Array:
    """Auxiliary variables in those cones alone, of which no two share a cone."""
    n, first = len(program.c), program.cone["z"]
    cone, variable = incidence(program).nonzero()
    row, column = program.A.nonzero()
    i, j = program.P.nonzero()
    counts = np.bincount(variable, minlength=n)
    elsewhere = (row < first) | (row >= first + second_order_sizes(program).sum())
    chosen = counts > 0
    chosen[np.r_[:n_weights, column[elsewhere], i[i != j]]] = False
    # In each cone, the candidate that is in the fewest cones wins.
    rank = np.where(chosen, counts * n + np.arange(n), np.inf)
    least = np.full(cone.max(initial=0) + 1, np.inf)
    np.minimum.at(least, cone, rank[variable])
    chosen[variable[rank[variable] > least[cone]]] = False
    return np.flatnonzero(chosen)


class NormalEquations:
    """Solves ``H x + E' v = right`` and ``E x = wanted``, where E holds the program's equations."""

    def __init__(self, E: Any, outer: Array) -> None:
        self.outer, self.inner = outer, np.delete(np.arange(E.shape[1]), outer)
        self.E = sparse.csr_array(E)[:, self.inner]
        self.squared_E = sparse.coo_array(self.E.T @ self.E)

    def factor(self, scattered: Any, blocks: Sequence[tuple[Array, Array]]) -> None:
        """H is a sparse matrix, plus dense blocks that each come with their variables."""
        scattered = sparse.csr_array(scattered)
        self.pivots = scattered.diagonal()[self.outer]
        self.coupling = scattered[self.outer][:, self.inner]
        self.transposed_coupling = self.coupling.T
        H = scattered[self.inner][:, self.inner].toarray()
        if len(self.outer):
            H -= (self.transposed_coupling @ (self.coupling / self.pivots[:, None])).toarray()
        for columns, block in blocks:
            at = np.searchsorted(self.inner, columns)
            together = len(at) and at[-1] - at[0] == len(at) - 1
            H[(slice(at[0], at[-1] + 1),) * 2 if together else np.ix_(at, at)] += block
        # Adding E'E changes no solution, and makes H definite in variables that only E holds.
        self.weight = np.median(np.diag(H)) or 1.0
        H[self.squared_E.coords] += self.weight * self.squared_E.data
        self.root = _root(H)
        if self.E.shape[0]:
            self.whitened_E = _divided(self.root, self.E.T.toarray())
            self.equation_root = _root(self.whitened_E.T @ self.whitened_E)

    def solve(self, right: Array, wanted: Array) -> tuple[Array, Array]:
        outer = right[self.outer] / self.pivots
        reduced = right[self.inner] - self.transposed_coupling @ outer
        whitened, v = _divided(self.root, reduced), np.zeros(0)
        if len(wanted):
            whitened += self.whitened_E @ (self.weight * wanted)
            missed = whitened @ self.whitened_E - wanted
            v = cho_solve((self.equation_root, True), missed, check_finite=False)
            whitened -= self.whitened_E @ v
        x = np.empty(len(right))
        x[self.inner] = _divided(self.root, whitened, "T")
        x[self.outer] = outer - self.coupling @ x[self.inner] / self.pivots
        return x, v


def _root(H: Array) -> Array:
    """The Cholesky factor of H with its diagonal raised. Iterative refinement undoes that."""
    diagonal = np.where(np.diag(H) > 0, np.diag(H), np.diag(H).max() or 1.0)
    for shift in SHIFTS:
        np.fill_diagonal(H, diagonal * (1 + shift))
        try:
            return cholesky(H.T, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("Newton's equations are singular.")


def _divided(root: Array, right: Array, transposed: Any = "N") -> Array:
    return solve_triangular(root, right, transposed, lower=True, check_finite=False)
