"""Sums in which some terms leave directions among the tasks free, and others single entries.

A graph leaves each feature's mean over the tasks free, and a zero factor leaves a whole feature
free. Together they leave free the mean of that one feature. A bound does the same on one side.
"""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties.base import Penalty, Term, Witness, negligible, without
from mtlcvx.penalties.norms import L1


class MixedFreedom(NamedTuple):
    """The sum is ``across + entrywise``, which both have the positions of its terms."""

    across: Penalty  # It leaves the columns of N free.
    entrywise: Penalty
    N: Array
    falls: Array  # The open sides of ``entrywise``.
    rises: Array

    def open_sides(self) -> tuple[Array, Array]:
        """Those of the whole sum, for the entries of W N."""

        def where_none_blocks(with_signs: Array, against: Array) -> Array:
            shape = len(with_signs), len(self.N)
            up, down = (np.broadcast_to(~side, shape) for side in (with_signs, against))
            return ~(up @ (self.N > 0) | down @ (self.N < 0))

        falls, rises = np.broadcast_arrays(self.falls, self.rises)
        return where_none_blocks(falls, rises), where_none_blocks(rises, falls)

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        """``entrywise`` takes all of U N, spread over the entries as the witness suggests."""
        N, touches = self.N, (self.N != 0).T
        given = (
            witness.term(k).U for k, term in enumerate(self.entrywise.terms) if not term.is_zero
        )
        share = sum((part for part in given if part is not None), U @ N @ N.T * 1e-12)
        share = np.where((self.falls & (share < 0)) | (self.rises & (share > 0)), 0.0, share)
        closed = ~(self.falls | self.rises)  # Entries that can take a share of either sign.
        missing, weight = (U - share) @ N, closed * np.ones(len(N)) @ N**2
        share = share + closed * (missing / np.where(weight > 0, weight, np.inf) @ N.T)
        has = share @ N
        share = share * (
            np.maximum(U @ N / np.where(has != 0, has, np.inf), 0.0) @ touches
            + ~touches.any(axis=0)
        )
        if not negligible((U - share) @ N, U):
            return [Term(L1(0.0), U, Witness())]  # Its conjugate is finite only at zero.
        across = self.across.dual_terms(without(U - share, N), witness)
        return across + self.entrywise.dual_terms(share, witness)
