"""Bounds on R(W) for a penalty whose value is itself a minimum.

A witness gives the upper bound. Any U gives the lower one, <U, W> - R*(U).
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.shared_mean import mean_candidates, portable
from mtlcvx.checking.value_search import kernel_candidates, part_candidates, value_at
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.penalties.base import without
from mtlcvx.penalties.spectral import right_singular_pairs


class Bracket:
    """The best bounds so far on one term's value at W, and the witness of the upper one."""

    def __init__(self, term: Penalty, W: Array, start: Witness, hint: Witness) -> None:
        if term.on_transpose:
            term, W = term.on_transpose, W.T
        self.term, self.W = term, W
        form = term.kernel_form() if term.rotation_invariant else None
        if form:
            s, right = right_singular_pairs(W)
            self.W = s[:, None] * right.T  # The same W'W, in at most T rows.
        if term.learned_kernel:
            start = start if hint.multipliers is None else hint
            self._candidates = kernel_candidates(term.learned_kernel, self.W, start)
        elif form:
            hint = portable(term, form, W, hint if hint.terms else start)
            self._candidates = mean_candidates(term, form, self.W, hint)
        else:
            self._candidates = part_candidates(term, W, hint if hint.terms else start)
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
    term = term.on_transpose or term
    return term.splits or term.learned_kernel is not None
