"""The Hessian of terms with group forms or given kernels, once their own unknowns are eliminated.

It is a sparse matrix, less one of rank one for each group: ``v v' / pivot``, where v mixes the
group's rows of the term's map. The sparse matrix and the narrow groups are kept in a band, whose
entry (i + k, i) is at [i, k]. The other groups are kept apart from it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, Matrix
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.sparse_rows import SparseRows, stacked
from mtlcvx.solvers.interior_point.term_newton import TermNewton


class HessianNewton(TermNewton):
    """A subclass solves for the unknowns x, where z = ``mix @ x[place]``, and uses a dense X."""

    terms: list[tuple[Any, Array]]  # Each is `Entrywise`.
    x_change: Array

    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        rows, self.largest_mu = problem.observations, 0.0
        if "dense design" not in rows.cache:
            rows.cache["dense design"] = rows.design.dense()
        self.design, self.fit_intercept = rows.cache["dense design"], rows.fit_intercept

    def use_unknowns(self, mix: Array, place: Array) -> None:
        self.mix, self.place, self.x = mix, place, np.zeros(place.size)
        self.maps = [_on_unknowns(term.map, signs @ mix, place) for term, signs in self.terms]
        pairs = zip(self.terms, self.maps, strict=True)
        self.groups = [Groups(term, map) for (term, _), map in pairs if term.group is not None]
        self.spans = np.concatenate([np.zeros(0, int), *(each.spans for each in self.groups)])
        self.least_width = max(map.spans().max(initial=0) for map in self.maps)

    def add_terms(self, band: Array) -> tuple[Array, Any, Array]:
        """Linearise the terms, and add to the band all of the Hessian that fits in it.

        Returns the sizes of the numbers that were summed on the diagonal, which tell its rounding
        errors, and the other groups: their v as the rows of a matrix, and their pivots.
        """
        self.seen = [map.times(self.x) for map in self.maps]
        for (term, _), map in zip(self.terms, self.maps, strict=True):
            term.linearise()
            map.add_outer(band, 1 / term.inverse_hessian)
        sizes = np.abs(band[:, 0])
        apart = [part for groups in self.groups for part in groups.subtract(band)]
        if not apart:
            return sizes, None, np.zeros(0)
        rows, pivots = zip(*apart, strict=True)
        return sizes, stacked(rows), np.concatenate(pivots)

    def aim(self, mu: float) -> int:
        """Set the right sides of the terms' equations, and say how many passes to solve them in.

        As mu falls, forming the matrix loses digits. A second pass wins them back.
        """
        self.rights = [
            term.right_side(y, mu) for (term, _), y in zip(self.terms, self.seen, strict=True)
        ]
        self.respond(None)
        self.largest_mu = max(self.largest_mu, mu)
        return 1 + (0 < mu < tuning.LATE * self.largest_mu or not self.largest_mu)

    def respond(self, change: Array | None) -> None:
        """Set ``changes`` to those of the terms' own unknowns that go with a change in x."""
        self.changes = [
            term.eliminate(right, 0.0 if change is None else map.times(change))
            for (term, _), right, map in zip(self.terms, self.rights, self.maps, strict=True)
        ]

    def gradient(self) -> Array:
        """The penalty's, in x, after the ``changes``."""
        first, *rest = (
            map.transpose_times(term.dual + own[: len(term.dual)])
            for (term, _), map, own in zip(self.terms, self.maps, self.changes, strict=True)
        )
        return sum(rest, first)

    def move(self, length: float) -> None:
        self.x, self.z_change = (
            self.x + length * self.x_change,
            self.mix @ self.x_change[self.place],
        )
        super().move(length)


def _on_unknowns(map: Matrix, signs: Array, place: Array) -> SparseRows:
    """The map that takes x to ``map @ (signs @ x[place])``."""
    used = np.flatnonzero(signs)
    start, column = len(used) * map.indptr.astype(np.uint32), place[used].T[map.indices]
    entry = np.outer(map.data, signs[used])
    return SparseRows(start, column.astype(np.uint32).ravel(), entry.ravel(), place.size)


class Groups:
    """The rank-one parts of one term. ``V`` has the places of their entries."""

    def __init__(self, term: Any, map: SparseRows) -> None:
        self.term, self.map, self.map_row, n = term, map, map.row, map.n_columns
        places = term.group[self.map_row].astype(np.int64) * n + map.column
        places, self.place = np.unique(places, return_inverse=True)
        self.row, column = np.divmod(places, n)
        start = np.searchsorted(self.row, np.arange(term.group.max() + 2))
        self.V = SparseRows(start.astype(np.uint32), column.astype(np.uint32), 0.0 * column, n)
        self.spans = self.V.spans()

    def subtract(self, band: Array) -> Iterator[tuple[SparseRows, Array]]:
        """Take from the band those that fit in it, and give the other v with their pivots."""
        ratios, pivots, whole = self.term.rank_ones()
        V = self.V._replace(entry=np.bincount(self.place, ratios[self.map_row] * self.map.entry))
        outside = self.spans >= band.shape[1]
        V.add_outer(band, (outside - 1.0) / pivots)
        if outside.any():
            yield V.take(outside), pivots[outside]
        if whole is not None:  # One row with all the entries, of which those in a column add up.
            shares, pivot = whole
            yield (
                V._replace(start=V.start[[0, -1]], entry=V.entry * shares[self.row]),
                np.array([pivot]),
            )
