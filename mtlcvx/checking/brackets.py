"""Bounds on R(W) for a penalty whose value is itself a minimum.

A witness gives the upper bound. Any U gives the lower one, <U, W> - R*(U).
"""

from collections.abc import Iterator

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.kernel_search import kernel_candidates
from mtlcvx.checking.part_search import part_candidates
from mtlcvx.penalties import Decomposed, LearnedKernel, Penalty, Witness
from mtlcvx.penalties.base import without
from mtlcvx.penalties.spectral import right_singular_pairs


class Bracket:
    """The best bounds so far on one term's value at W, and the witness of the upper one."""

    def __init__(self, term: Penalty, W: Array, start: Witness, hint: Witness) -> None:
        self.term, self.W = term, W
        self._candidates: Iterator[tuple[Witness, Array]]
        if isinstance(term, Decomposed):
            self._candidates = part_candidates(term, W, hint if hint.terms else start)
        else:
            assert isinstance(term, LearnedKernel)
            s, right = right_singular_pairs(W)
            self.W = s[:, None] * right.T  # The same W'W, in at most T rows.
            self._candidates = kernel_candidates(
                term, self.W, start if hint.multipliers is None else hint
            )
        self.lower, self.upper, self.witness = -np.inf, value_at(term, self.W, hint), hint
        self.tighten()

    @property
    def width(self) -> float:
        return max(self.upper - self.lower, 0.0)

    def tighten(self) -> None:
        witness, U = next(self._candidates)
        upper = value_at(self.term, self.W, witness)
        if upper < self.upper:
            self.upper, self.witness = upper, witness
        U = without(U, self.term.free_directions(U.shape[1]))
        terms = self.term.dual_terms(U, witness)
        scale = min(term.penalty.dual_scale(term.matrix) for term in terms)
        conjugate = sum(p.conjugate_bound(scale * share, own) for p, share, own in terms)
        self.lower = max(self.lower, float(scale * np.vdot(U, self.W) - conjugate))


def needs_bracket(term: Penalty) -> bool:
    return isinstance(term, Decomposed | LearnedKernel)


def value_at(term: Penalty, W: Array, witness: Witness) -> float:
    """The upper bound on the term's value that the witness proves."""
    pieces = term.primal_terms(W, witness)
    return float(sum(sum(penalty.value_bound(part, own)) for penalty, part, own in pieces))
