"""Two penalties that each take a part of the weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from mtlcvx.arrays import Array
from mtlcvx.penalties.base import Penalty, Term, Witness


@dataclass(frozen=True)
class Decomposed(Penalty):
    """The least ``first(P) + second(Q)`` over W = P + Q.

    Its conjugate is easy: the sum of the two. Its value needs the parts.
    """

    first: Penalty
    second: Penalty
    splits = True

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
    def is_norm(self) -> bool:
        return self.first.is_norm and self.second.is_norm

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

    def zero_radius(self, n_tasks: int) -> float:
        return min(term.zero_radius(n_tasks) for term in self.terms)

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        (first, one), (second, other) = (term.excess_at_zero(U) for term in self.terms)
        return np.abs(first) + np.abs(second), Witness(U=U, terms=(one, other))

    def with_exact_zeros(self, witness: Witness) -> Witness:
        P, Q = (term.with_exact_zeros(witness.terms[k]) for k, term in enumerate(self.terms))
        assert P.W is not None and Q.W is not None
        return replace(witness, W=P.W + Q.W, terms=(P, Q))

    def parts(self, W: Array, witness: Witness) -> tuple[Array, Array]:
        """P and Q, which add up to W. The solver's own are kept, with their exact zeros."""
        P, Q = witness.term(0).W, witness.term(1).W
        if P is None or Q is None or self.is_zero:
            return (0 * W, W) if self.second.is_zero else (W, 0 * W)
        return (P, Q) if np.array_equal(P + Q, W) else (P, W - P)

    def task_matrix(self, W: Array, witness: Witness) -> None:
        return None

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        first = self.first.dual_terms(U, witness.term(0))
        return first + self.second.dual_terms(U, witness.term(1))
