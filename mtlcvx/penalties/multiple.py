"""A number times a penalty that has no strength of its own to take it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from mtlcvx.arrays import Array
from mtlcvx.notation import Notation, penalty_notation
from mtlcvx.penalties.base import Penalty, Term, Witness
from mtlcvx.penalties.conic_form import ConicForm
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.kernel_form import AffineSet, CorrelationSet, KernelForm
from mtlcvx.penalties.learned_kernel import LearnedKernel

# What a positive multiple leaves as it is.
UNCHANGED = (
    *("rotation_invariant", "by_feature", "exact", "is_norm", "is_zero", "pools"),
    *("has_conjugate", "can_bound", "check", "confines", "tied_basis", "drops_features"),
    *("neighbours", "free_directions", "free_entries", "open_sides", "task_matrix_limits"),
)


@dataclass(frozen=True, repr=False)
class Multiple(Penalty):
    """A penalty times a number. ``factor * penalty`` builds one where it is needed.

    Parameters
    ----------
    factor : float
        The number, above 0.
    penalty : Penalty
        The penalty to multiply.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> print(penalties.Multiple(3.0, penalties.L1(1.0)).value(np.array([[1.0, -1.0]])))
    6.0
    """

    factor: float
    penalty: Penalty
    strength_names = ("factor",)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.penalty!r}"

    def times(self, factor: float) -> Penalty:
        return replace(self, factor=factor * self.factor)

    def _inner(self, witness: Witness) -> Witness:
        return scaled_witness(witness, 1 / self.factor)

    @property
    def on_transpose(self) -> Penalty | None:
        inner = self.penalty.on_transpose
        return None if inner is None else inner.times(self.factor)

    def adopt(self, witness: Witness) -> Witness:
        return scaled_witness(self.penalty.adopt(self._inner(witness)), self.factor)

    def value(self, W: Array) -> float:
        return self.factor * self.penalty.value(W)

    def value_bound(self, W: Array, witness: Witness) -> tuple[float, float]:
        value, cost = self.penalty.value_bound(W, self._inner(witness))
        return self.factor * value, self.factor * cost

    def prox(self, V: Array, step: Any) -> Array:
        return self.penalty.prox(V, step * self.factor)

    def conjugate(self, U: Array) -> float:
        return self.factor * self.penalty.conjugate(U / self.factor)

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return self.factor * self.penalty.conjugate_bound(U / self.factor, self._inner(witness))

    def dual_scale(self, U: Array) -> float:
        return self.penalty.dual_scale(U / self.factor)

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        c = self.factor
        pieces = self.penalty.dual_terms(U / c, self._inner(witness))
        return [Term(Multiple(c, p), c * share, scaled_witness(w, c)) for p, share, w in pieces]

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        c = self.factor
        return c * self.penalty.share_beside_ridge(U / c, ridge / c, self._inner(witness))

    def task_matrix(self, W: Array, witness: Witness) -> Array | None:
        return self.penalty.task_matrix(W, self._inner(witness))

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        return self.penalty.named_variables(W, self._inner(witness))

    def kernel_form(self) -> KernelForm | None:
        form, c = self.penalty.kernel_form(), self.factor
        if form is None or form.given or form.entries:
            return None
        if form.features:
            form = form._replace(features=KernelMultiple(c, form.features))
        if (spectrum := form.spectrum) is not None:
            form = form._replace(spectrum=lambda size: spectrum(size).of_multiple(c))
        return form._replace(ridge=c * form.ridge)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm | None:
        form = self.penalty.group_form(n_features, n_tasks)
        return form and form._replace(strength=self.factor * form.strength)

    def conic_form(self, n_features: int, n_tasks: int) -> ConicForm | None:
        form = self.penalty.conic_form(n_features, n_tasks)
        return None if form is None else self.factor * form

    def zero_radius(self, n_tasks: int) -> Any:
        return self.factor * self.penalty.zero_radius(n_tasks)

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        excess, share = self.penalty.excess_at_zero(U / self.factor)
        return self.factor * excess, scaled_witness(share, self.factor)

    def restricted(self, features: Array, shape: tuple[int, ...]) -> Penalty:
        return replace(self, penalty=self.penalty.restricted(features, shape))

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        c, found = self.factor, penalty_notation(self.penalty, n_features, n_tasks)
        value, dual = (text and f"{c} ({text})" for text in found.renamed(U=f"(U/{c})")[:2])
        return found.renamed(U=f"(U/{c})")._replace(value=value, dual=dual)


for _name in UNCHANGED:
    setattr(Multiple, _name, property(attrgetter(f"penalty.{_name}")))


class KernelMultiple(Multiple, LearnedKernel):
    """c times a learned kernel's term learns K / c, at the cost ``c * cost(K)``."""

    penalty: LearnedKernel

    def kernel_form(self) -> KernelForm:
        return KernelForm(entries=self)

    def task_matrix(self, W: Array, witness: Witness) -> Array:
        return self.penalty.task_matrix(W, self._inner(witness))

    def kernel_of(self, task_matrix: Array) -> Array:
        return self.penalty.kernel_of(task_matrix) / self.factor

    def kernel_cost(self, K: Array) -> float:
        return self.factor * self.penalty.kernel_cost(self.factor * K)

    def kernel_prox(self, R: Array, step: float) -> Array:
        c = self.factor
        return self.penalty.kernel_prox(c * R, c**3 * step) / c

    def feasible_kernel(self, K: Array) -> Array:
        return self.penalty.feasible_kernel(self.factor * K) / self.factor

    def carried(self, W: Array, K: Array, feasible: Array) -> Array:
        return self.penalty.carried(W, self.factor * K, self.factor * feasible)

    def support(self, S: Array, multipliers: Array | None) -> float:
        c = self.factor
        return c * self.penalty.support(
            S / c**2, None if multipliers is None else multipliers / c**2
        )

    def correlation_set(self, n_tasks: int) -> CorrelationSet | None:
        if (allowed := self.penalty.correlation_set(n_tasks)) is None:
            return None
        c = self.factor
        return allowed._replace(price=c**2 * allowed.price, diagonal=allowed.diagonal / c)

    def affine_set(self, size: int) -> AffineSet | None:
        allowed, c = self.penalty.affine_set(size), self.factor
        return allowed and allowed._replace(centre=allowed.centre / c, cost=c**2 * allowed.cost)


def scaled_witness(witness: Witness, c: float) -> Witness:
    """A witness for c R, from one for R."""
    powers = {"U": 1, "Z": 1, "kernel": -1, "multipliers": 2}
    known = {name: getattr(witness, name) for name in powers}
    return replace(witness, **{n: v * c ** powers[n] for n, v in known.items() if v is not None})
