"""The Hessian of terms with group forms or given kernels, once their own unknowns are eliminated.

It is a sparse matrix, less one of rank one for each group: ``v v' / pivot``, where v mixes the
group's rows of the term's map. The sparse matrix and the narrow groups are kept in a band, whose
entry (i + k, i) is at [i, k]. The other groups are kept apart from it.
"""

from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.term_newton import TermNewton


class HessianNewton(TermNewton):
    """A subclass solves for the unknowns x, where z = ``basis @ x``, and uses a dense X."""

    terms: list[tuple[Any, Matrix]]  # Each is `Entrywise`.

    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        rows, self.largest_mu = problem.observations, 0.0
        if "dense design" not in rows.cache:
            rows.cache["dense design"] = rows.design.dense()
        self.design, self.fit_intercept = rows.cache["dense design"], rows.fit_intercept

    def use_basis(self, basis: Matrix) -> None:
        self.basis, self.maps = basis, [map @ basis for _, map in self.terms]
        self.transposed = [map.T for map in self.maps]
        pairs = zip(self.terms, self.maps, strict=True)
        self.groups = [Groups(term, map) for (term, _), map in pairs if term.group is not None]
        self.spans = np.concatenate([np.zeros(0, int), *(each.spans for each in self.groups)])
        self.least_width = max(_spans(map).max(initial=0) for map in self.maps)

    def add_terms(self, band: Array) -> tuple[Array, Any, Array]:
        """Linearise the terms, and add to the band all of the Hessian that fits in it.

        Returns the sizes of the numbers that were summed on the diagonal, which tell its rounding
        errors, and the other groups: their v as the rows of a matrix, and their pivots.
        """
        for (term, _), map in zip(self.terms, self.maps, strict=True):
            term.linearise()
            _add_outer(band, map.indptr, map.indices, map.data, 1 / term.inverse_hessian)
        sizes = np.abs(band[:, 0])
        apart = [part for groups in self.groups for part in groups.subtract(band)]
        if not apart:
            return sizes, None, np.zeros(0)
        rows, pivots = zip(*apart, strict=True)
        return sizes, rows[0] if len(rows) == 1 else sparse.vstack(rows), np.concatenate(pivots)

    def aim(self, mu: float) -> int:
        """Set the right sides of the terms' equations, and say how many passes to solve them in.

        As mu falls, forming the matrix loses digits. A second pass wins them back.
        """
        self.rights = [term.right_side(map @ self.z, mu) for term, map in self.terms]
        self.respond(None)
        self.largest_mu = max(self.largest_mu, mu)
        return 1 + (0 < mu < tuning.LATE * self.largest_mu or not self.largest_mu)

    def respond(self, change: Array | None) -> None:
        """Set ``changes`` to those of the terms' own unknowns that go with a change in x."""
        self.changes = [
            term.eliminate(right, 0.0 if change is None else map @ change)
            for (term, _), right, map in zip(self.terms, self.rights, self.maps, strict=True)
        ]

    def gradient(self) -> Array:
        """The penalty's, in x, after the ``changes``."""
        each = zip(self.terms, self.transposed, self.changes, strict=True)
        first, *rest = (back @ (term.dual + own[: len(term.dual)]) for (term, _), back, own in each)
        return sum(rest, first)


class Groups:
    """The rank-one parts of one term."""

    def __init__(self, term: Any, map: Matrix) -> None:
        self.term, self.entries, self.n = term, map.tocoo(), map.shape[1]
        places = term.group[self.entries.row].astype(np.int64) * self.n + self.entries.col
        places, self.place = np.unique(places, return_inverse=True)
        self.row, column = np.divmod(places, self.n)
        start = np.searchsorted(self.row, np.arange(term.group.max() + 2))
        self.start, self.column = start.astype(map.indptr.dtype), column.astype(map.indices.dtype)
        self.spans = self.column[self.start[1:] - 1] - self.column[self.start[:-1]]

    def subtract(self, band: Array) -> list[tuple[Matrix, Array]]:
        """Take from the band those that fit in it, and return the other v with their pivots."""
        ratios, pivots, whole = self.term.rank_ones()
        values = np.bincount(self.place, ratios[self.entries.row] * self.entries.data)
        outside, apart = self.spans >= band.shape[1], []
        _add_outer(band, self.start, self.column, values, (outside - 1.0) / pivots)
        if outside.any():
            V = sparse.csr_array((values, self.column, self.start), (len(pivots), self.n))
            apart.append((V if outside.all() else V[outside], pivots[outside]))
        if whole is not None:
            shares, pivot = whole
            mixed = np.bincount(self.column, values * shares[self.row], self.n)
            apart.append((sparse.csr_array(mixed[None]), np.array([pivot])))
        return apart


def _spans(V: Matrix) -> Array:
    """How far apart the first and the last entry of each row are."""
    spans, filled = np.zeros(V.shape[0], dtype=int), np.flatnonzero(np.diff(V.indptr))
    starts = V.indptr[filled]
    spans[filled] = np.maximum.reduceat(V.indices, starts) - np.minimum.reduceat(V.indices, starts)
    return spans


@compiled
def _add_outer(band: Array, start: Array, column: Array, entry: Array, weights: Array) -> None:
    """Add the outer product of each row of a CSR matrix with itself, times its weight."""
    for r in range(len(weights)):
        if weights[r] != 0.0:
            for a in range(start[r], start[r + 1]):
                i, weighted = column[a], weights[r] * entry[a]
                for b in range(start[r], start[r + 1]):
                    if column[b] >= i:
                        band[i, column[b] - i] += weighted * entry[b]
