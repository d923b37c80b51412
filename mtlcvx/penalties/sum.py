"""Penalties whose values add."""

from dataclasses import replace
from functools import reduce
from typing import Any, TypeGuard

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, as_dense
from mtlcvx.linalg.graph import Graph, indicators
from mtlcvx.penalties.base import NO_ENTRIES, Penalty, Term, Witness, cleared, without
from mtlcvx.penalties.from_prox import Tangent
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.lasso_form import LassoForm
from mtlcvx.penalties.mixed_freedom import MixedFreedom
from mtlcvx.penalties.ridge import Ridge


class Sum(Penalty):
    """A sum of penalties, as ``+`` builds it.

    Its conjugate is the least ``R1*(U1) + R2*(U2)`` over ``U = U1 + U2``, so any split of U gives a
    valid bound.

    Parameters
    ----------
    *penalties : Penalty
        The terms.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> elastic_net = penalties.L1(1.0) + penalties.Ridge(2.0)
    >>> print(elastic_net.value(np.array([[1.0, -2.0]])))
    8.0
    """

    def __init__(self, *penalties: Penalty) -> None:
        self._terms = tuple(
            term
            for penalty in penalties
            for term in (penalty.terms if isinstance(penalty, Sum) else (penalty,))
        )
        self._ridge = sum(term.strength for term in self._terms if _is_ridge(term))
        self._others = {
            k: term for k, term in enumerate(self._terms) if not (term.is_zero or _is_ridge(term))
        }

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    @property
    def terms(self) -> tuple[Penalty, ...]:
        return self._terms

    @property
    def ridge(self) -> float:
        """The strength of all the ridge terms together."""
        return self._ridge

    @property
    def others(self) -> dict[int, Penalty]:
        """The terms that are neither a ridge nor zero, by position."""
        return self._others.copy()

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
        shared, *rest = each
        if rest and all(map(sparse.issparse, each)):  # Groups that share a task merge.
            members = sparse.hstack(each)
            joined = Graph(sparse.block_array([[None, members], [members.T, None]])).component
            return indicators(joined[:n_tasks])
        for free in rest:
            if sparse.issparse(shared):
                shared, free = free, shared
            # The singular values here are 0 or of order 1, so they are tested against 1.
            _, s, mixes = np.linalg.svd(without(shared.T, free).T, full_matrices=False)
            shared = shared @ mixes[s <= 1e-9].T
        return shared

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        if self.ridge or self.is_zero:
            return NO_ENTRIES
        each = (term.free_entries(n_features, n_tasks) for term in self.others.values())
        return reduce(np.logical_and, each)

    def mixed_freedom(self, n_features: int, n_tasks: int) -> MixedFreedom | None:
        """What is free without a ridge, if it is neither whole directions nor single entries."""
        others = self.others
        if self.ridge or len(others) < 2 or not self.exact:
            return None
        directed = {k for k, term in others.items() if term.free_directions(n_tasks).size}
        if len(directed) in (0, len(others)):
            return None
        across, entrywise = (
            Sum(*(t if (k in directed) == wanted else Ridge(0.0) for k, t in enumerate(self.terms)))
            for wanted in (True, False)
        )
        falls, rises = entrywise.open_sides(n_features, n_tasks)
        if not (falls.any() or rises.any()):
            return None
        N = as_dense(across.free_directions(n_tasks))
        return MixedFreedom(across, entrywise, N, falls, rises)

    def confines(self, n_tasks: int) -> bool:
        return any(term.confines(n_tasks) for term in self.others.values())

    def tied_basis(self, n_tasks: int) -> Array | None:
        bases = (term.tied_basis(n_tasks) for term in self.others.values())
        return next((basis for basis in bases if basis is not None), None)

    def kernel_form(self) -> KernelForm | None:
        others = self.others
        position, term = next(iter(others.items()), (0, None))
        form = KernelForm() if term is None else term.kernel_form()
        if form is None or len(others) > 1:
            return None
        return form.in_sum(position, len(self.terms), self.ridge)

    def lasso_form(self) -> LassoForm | None:
        forms = [term.lasso_form() for term in self.others.values()]
        form = forms[0] if len(forms) == 1 else None
        return form and form._replace(ridge=form.ridge + self.ridge)

    def two_level_form(self, n_features: int) -> tuple[Array, Array] | None:
        term, *more = self.others.values() or [Penalty()]
        return None if more or self.ridge else term.two_level_form(n_features)

    def can_bound(self, n_features: int, n_tasks: int) -> bool:
        others = self.others.values()
        return all((self.ridge and not t.terms) or t.can_bound(n_features, n_tasks) for t in others)

    def drops_features(self, n_tasks: int) -> bool:
        each = [(term.drops_features(n_tasks), term.by_feature) for term in self.others.values()]
        return any(drops for drops, _ in each) and all(map(any, each))

    def zero_radius(self, n_tasks: int) -> Any:
        return sum(term.zero_radius(n_tasks) for term in self.others.values())

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        shares = [Witness()] * len(self.terms)
        # Bounds absorb without limit, so they go first and leave the norms least to do.
        for k in sorted(self.others, key=lambda k: not self.terms[k].is_constraint):
            U, shares[k] = self.terms[k].excess_at_zero(U)
        return U, Witness(terms=tuple(shares))

    def with_exact_zeros(self, witness: Witness) -> Witness:
        W, terms = witness.W, []
        for term, own in zip(self.terms, witness.terms, strict=True):
            terms.append(term.with_exact_zeros(replace(own, W=W)))
            W = terms[-1].W
        return replace(witness, W=W, terms=tuple(terms))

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

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        """Each term but one takes the share of U that its witness suggests, cut to its domain.

        The remainder goes to the ridge, whose conjugate is always finite, or else to the term
        that leaves least of W free.
        """
        if mixed := self.mixed_freedom(*U.shape):
            return mixed.dual_terms(U, witness)
        others, n_tasks = self.others, U.shape[1]
        left_over: dict[int, Array] = {}
        if not self.ridge:
            position = self._last(U.shape, witness)
            last = others.pop(position)
            left_over = self._left_over(list(others), last, U.shape)
            others = {k: others[k] for k in left_over}
        terms: list[Term] = []
        rest = U
        for k, term in others.items():
            share = witness.term(k).U
            if self.ridge and not (term.has_conjugate or term.terms):
                terms.append(self._tangent(term, U, witness.term(k)))
                rest = rest - terms[-1].matrix
                continue
            if self.ridge and len(others) == 1 and not term.terms:
                share = term.share_beside_ridge(U, self.ridge, witness.term(k))
            elif share is None:
                share = np.zeros_like(U)
            takes_all = left_over.get(k, NO_ENTRIES).any()
            share = np.where(left_over[k], rest, share) if takes_all else share
            share = cleared(share, term.free_entries(*U.shape))
            share = without(share, term.free_directions(n_tasks))
            pieces = term.dual_terms(share, witness.term(k))
            scale = 1.0 if takes_all else min(p.dual_scale(matrix) for p, matrix, _ in pieces)
            if scale < 1:
                share, pieces = scale * share, [p._replace(matrix=scale * p.matrix) for p in pieces]
            terms, rest = terms + pieces, rest - share
        if self.ridge:
            return [*terms, Term(Ridge(self.ridge), rest, Witness())]
        if last.free_directions(n_tasks).shape != self.free_directions(n_tasks).shape:
            raise ValueError(
                f"The terms of {self!r} leave different directions unpenalised, so their sum "
                "cannot be certified. Add a ridge."
            )
        return terms + last.dual_terms(rest, witness.term(position))

    def _tangent(self, term: Penalty, U: Array, own: Witness) -> Term:
        """The term's conjugate at a subgradient near its share of U, which one prox finds."""
        if len(self.others) == 1 or own.W is None or own.U is None:
            return Tangent.at(term, U / self.ridge, 1 / self.ridge)
        step = float(np.linalg.norm(own.W) / (np.linalg.norm(U) or 1.0)) or 1 / self.ridge
        return Tangent.at(term, own.W + step * own.U, step)

    def _last(self, shape: tuple[int, ...], witness: Witness) -> int:
        """The term that leaves least of W free. Ties go to the larger share of U."""
        if len(others := list(self.others)) == 1:
            return others[0]
        freedom = {k: self._freedom(k, shape) for k in others}
        tied = [k for k in others if freedom[k] == min(freedom.values())]
        shares = {k: share for k in tied if (share := witness.term(k).U) is not None}
        if len(tied) == 1 or not shares:
            return tied[0]
        return max(shares, key=lambda k: float(np.linalg.norm(shares[k])))

    def _left_over(self, others: list[int], last: Penalty, shape: Any) -> dict[int, Array]:
        """The other terms in turn, each with the entries where it must take all that remains of U.

        Those are the entries that every later term leaves free, so the freest terms go first.
        """
        entries, free_later = {}, last.free_entries(*shape)
        for k in sorted(others, key=lambda k: self._freedom(k, shape)):
            free = self.terms[k].free_entries(*shape)
            entries[k], free_later = free_later & ~free, free_later & free
        return dict(reversed(entries.items()))

    def _freedom(self, k: int, shape: tuple[int, ...]) -> tuple[float, ...]:
        """How much of W term k leaves free."""
        term = self.terms[k]
        falls, rises = term.open_sides(*shape)
        directions = term.free_directions(shape[1]).shape[1]
        return directions, (falls != rises).any(), term.is_constraint, (falls | rises).mean()


def _is_ridge(term: Penalty) -> TypeGuard[Ridge]:
    return type(term) is Ridge and term.factors is None
