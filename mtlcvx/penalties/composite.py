"""The two ways to combine penalties: add their values, or add their weights."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import orth

from mtlcvx.arrays import Array
from mtlcvx.penalties.base import NO_ENTRIES, Penalty, Term, Witness, cleared, without
from mtlcvx.penalties.quadratic import Ridge


class Sum(Penalty):
    """R1(W) + R2(W) + ..., as ``+`` builds it.

    Its value is easy. Its conjugate is the least R1*(U1) + R2*(U2) over U = U1 + U2, so any
    split of U bounds it.
    """

    def __init__(self, *penalties: Penalty) -> None:
        self._terms = tuple(
            term
            for penalty in penalties
            for term in (penalty.terms if isinstance(penalty, Sum) else (penalty,))
        )

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    @property
    def terms(self) -> tuple[Penalty, ...]:
        return self._terms

    @property
    def ridge(self) -> float:
        """The strength of all the ridge terms together."""
        return sum(term.strength for term in self.terms if type(term) is Ridge)

    @property
    def others(self) -> dict[int, Penalty]:
        """The terms that are neither a ridge nor zero, by position."""
        return {
            k: term
            for k, term in enumerate(self.terms)
            if not (term.is_zero or type(term) is Ridge)
        }

    @property
    def rotation_invariant(self) -> bool:
        return all(term.rotation_invariant for term in self.others.values())

    @property
    def by_feature(self) -> bool:
        return all(term.by_feature for term in self.others.values())

    @property
    def exact(self) -> bool:
        return all(term.exact for term in self.terms)

    @property
    def is_zero(self) -> bool:
        return not (self.ridge or self.others)

    def free_directions(self, n_tasks: int) -> Array:
        each = [term.free_directions(n_tasks) for term in self.others.values()]
        if self.ridge or not all(free.size for free in each):
            return np.zeros((n_tasks, 0))
        if len(each) == 1:
            return each[0]
        # Free in every term: the singular values here are 0 or of order 1, so test against 1.
        penalised = [without(np.eye(n_tasks), free) for free in each]
        _, s, directions = np.linalg.svd(np.vstack([np.zeros((1, n_tasks)), *penalised]))
        return directions[(s > 1e-9).sum() :].T

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        if self.ridge or self.is_zero:
            return NO_ENTRIES
        each = (term.free_entries(n_features, n_tasks) for term in self.others.values())
        return reduce(np.logical_and, each)

    def value(self, W: Array) -> float:
        return sum(term.value(W) for term in self.terms if not term.is_zero)

    def prox(self, V: Array, step: Any) -> Array:
        if len(self.others) > 1:
            return super().prox(V, step)
        shrink = 1 / (1 + step * self.ridge)
        for term in self.others.values():
            return term.prox(shrink * V, shrink * step)
        return shrink * V

    def conjugate(self, U: Array) -> float:
        if len(self.others) > 1:
            return super().conjugate(U)
        if not self.ridge:
            return sum(term.conjugate(U) for term in self.others.values())
        return sum(p.conjugate_bound(share, w) for p, share, w in self.dual_terms(U, Witness()))

    def primal_terms(self, W: Array, witness: Witness) -> list[Term]:
        terms = [Term(Ridge(self.ridge), W, Witness())] if self.ridge else []
        for k, term in self.others.items():
            terms += term.primal_terms(W, witness.term(k))
        return terms

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        others, n_tasks = self.others, U.shape[1]
        # One term takes whatever the others leave of U: the ridge, whose conjugate is always
        # finite, or else the term with the largest share among those that accept most directions.
        refused = NO_ENTRIES
        if not self.ridge:
            last = min(others, key=lambda k: self._reluctance(k, U.shape, witness))
            taker = others.pop(last)
            refused = taker.free_entries(*U.shape)
        terms: list[Term] = []
        rest = U
        for k, term in others.items():
            share = witness.term(k).U
            if self.ridge and len(others) == 1 and not term.terms:
                share = term.share_beside_ridge(U, self.ridge, witness.term(k))
            elif share is None:
                share = np.zeros_like(U)
            # What the taker leaves free, this term must take in full if it can.
            free = term.free_entries(*U.shape)
            obliged = refused.any() and (refused & ~free).any()
            share = cleared(np.where(refused, rest, share) if obliged else share, free)
            share = without(share, term.free_directions(n_tasks))
            pieces = term.dual_terms(share, witness.term(k))
            scale = 1.0 if obliged else min(p.dual_scale(matrix) for p, matrix, _ in pieces)
            terms += [piece._replace(matrix=scale * piece.matrix) for piece in pieces]
            rest = rest - scale * share
        if self.ridge:
            return [*terms, Term(Ridge(self.ridge), rest, Witness())]
        if taker.free_directions(n_tasks).shape != self.free_directions(n_tasks).shape:
            raise ValueError(
                f"The terms of {self!r} leave different directions unpenalised, so their sum "
                "cannot be certified. Add a ridge."
            )
        return terms + taker.dual_terms(rest, witness.term(last))

    def _reluctance(self, k: int, shape: tuple[int, ...], witness: Witness) -> tuple[float, ...]:
        term, share = self.terms[k], witness.term(k).U
        size = 0.0 if share is None else float(np.linalg.norm(share))
        entries = term.free_entries(*shape)
        return term.free_directions(shape[1]).shape[1], entries.sum() / entries.size, -size


@dataclass(frozen=True)
class Decomposed(Penalty):
    """The least ``first(P) + second(Q)`` over W = P + Q.

    Its conjugate is easy: the sum of the two. Its value needs the parts.
    """

    first: Penalty
    second: Penalty

    @property
    def terms(self) -> tuple[Penalty, ...]:
        return self.first, self.second

    @property
    def rotation_invariant(self) -> bool:
        # If V'V <= W'W, then V = M W for a contraction M, and M P + M Q splits V at no more cost.
        return self.first.rotation_invariant and self.second.rotation_invariant

    @property
    def by_feature(self) -> bool:
        return self.first.by_feature and self.second.by_feature

    @property
    def exact(self) -> bool:
        return self.first.exact and self.second.exact

    @property
    def is_zero(self) -> bool:
        return self.first.is_zero or self.second.is_zero

    def free_directions(self, n_tasks: int) -> Array:
        either = np.hstack([term.free_directions(n_tasks) for term in self.terms])
        return orth(either) if either.size else either

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        first, second = (term.free_entries(n_features, n_tasks) for term in self.terms)
        return first | second

    def conjugate(self, U: Array) -> float:
        return self.first.conjugate(U) + self.second.conjugate(U)

    def parts(self, W: Array, witness: Witness) -> tuple[Array, Array]:
        """P and Q, which add up to W. The solver's own are kept, with their exact zeros."""
        P, Q = witness.term(0).W, witness.term(1).W
        if P is None or Q is None or self.is_zero:
            return (0 * W, W) if self.second.is_zero else (W, 0 * W)
        return (P, Q) if np.array_equal(P + Q, W) else (P, W - P)

    def task_matrix(self, W: Array, witness: Witness) -> None:
        return None

    def primal_terms(self, W: Array, witness: Witness) -> list[Term]:
        P, Q = self.parts(W, witness)
        first = self.first.primal_terms(P, witness.term(0))
        return first + self.second.primal_terms(Q, witness.term(1))

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        first = self.first.dual_terms(U, witness.term(0))
        return first + self.second.dual_terms(U, witness.term(1))
