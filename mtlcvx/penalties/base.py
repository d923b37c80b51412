"""What the solvers and the certificate ask of a penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array

NO_ENTRIES = np.zeros((1, 1), dtype=bool)


@dataclass(frozen=True)
class Witness:
    """What a solver knows about a penalty whose value or conjugate has no closed form.

    A witness only tightens the bounds: they hold whatever it contains, provided that
    ``kernel`` is feasible.
    """

    W: Array | None = None  # This term's part of W = P + Q.
    U: Array | None = None  # This term's share of U = U1 + U2.
    kernel: Array | None = None  # A feasible task kernel.
    multipliers: Array | None = None  # Those of the kernel's constraints, other than K >= 0 (psd).
    terms: tuple[Witness, ...] = ()  # One for each of ``penalty.terms``.

    def term(self, index: int) -> Witness:
        return self.terms[index] if self.terms else Witness()


class Term(NamedTuple):
    """A simple penalty, with the matrix and the witness at which to bound it."""

    penalty: Penalty
    matrix: Array
    witness: Witness


class Penalty:
    """A convex function R(W) of the D x T weight matrix.

    A new penalty defines `value`, `prox` and `conjugate`; the rest has defaults. Penalties add
    with ``+``.
    """

    @property
    def rotation_invariant(self) -> bool:
        """Whether R depends on W only through W'W, and never falls when W'W grows."""
        return False

    @property
    def by_feature(self) -> bool:
        """Whether R is one function summed over the rows of W, least at a zero row.

        Its `prox` then accepts a column of steps, one a row.
        """
        return False

    @property
    def exact(self) -> bool:
        """False if the bounds rest on a conic solver's accuracy, not on rounding alone."""
        return True

    @property
    def is_zero(self) -> bool:
        return False

    @property
    def terms(self) -> tuple[Penalty, ...]:
        """The penalties that this one is made of."""
        return ()

    def value(self, W: Array) -> float:
        """R(W)."""
        raise NotImplementedError(f"{type(self).__name__} has no closed-form value.")

    def prox(self, V: Array, step: Any) -> Array:
        """Minimise ``step * R(W) + ||W - V||_F^2 / 2`` over W."""
        raise NotImplementedError(f"{type(self).__name__} has no closed-form prox.")

    def conjugate(self, U: Array) -> float:
        """R*(U), the largest value of <U, W> - R(W). It may be infinite."""
        raise NotImplementedError(f"{type(self).__name__} has no closed-form conjugate.")

    def dual_scale(self, U: Array) -> float:
        """The largest s in [0, 1] at which `conjugate_bound` of ``s * U`` is finite."""
        if np.isfinite(self.conjugate(U)):
            return 1.0
        inside, outside = 0.0, 1.0
        for _ in range(50):
            middle = (inside + outside) / 2
            finite = np.isfinite(self.conjugate(middle * U))
            inside, outside = (middle, outside) if finite else (inside, middle)
        return inside

    def free_directions(self, n_tasks: int) -> Array:
        """Orthonormal columns N such that R(W + A N') = R(W) for every A."""
        return np.zeros((n_tasks, 0))

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        """True for each entry of W on which R does not depend. It broadcasts to D x T."""
        return NO_ENTRIES

    def confines(self, n_tasks: int) -> bool:
        """Whether R is infinite for some W."""
        return False

    def check(self, n_features: int, n_tasks: int) -> None:
        """Raise ValueError if the penalty does not suit a W of this shape."""
        for term in self.terms:
            term.check(n_features, n_tasks)

    def task_matrix(self, W: Array, witness: Witness) -> Array | None:
        """The T x T matrix that the model learns beside W, if any."""
        matrices = (term.task_matrix(W, witness.term(k)) for k, term in enumerate(self.terms))
        return next((matrix for matrix in matrices if matrix is not None), None)

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        """The name and value of each named variable over which R(W) is a minimum."""
        return []

    def adopt(self, witness: Witness) -> Witness:
        """A valid witness for this penalty, from one that was found for another."""
        fits = len(witness.terms) == len(self.terms)
        pairs = zip(self.terms, witness.terms if fits else (), strict=False)
        return replace(witness, kernel=None, terms=tuple(p.adopt(w) for p, w in pairs))

    def value_bound(self, W: Array, witness: Witness) -> tuple[float, float]:
        """An upper bound on R(W) in two parts: that which grows with W, and a kernel's cost."""
        return self.value(W), 0.0

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        """An upper bound on R*(U), for U known to vanish wherever W is free."""
        return self.conjugate(U)

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        """The U1 that minimises ``R*(U1) + ||U - U1||^2 / (2 ridge)``."""
        return U - ridge * self.prox(U / ridge, 1 / ridge)

    def primal_terms(self, W: Array, witness: Witness) -> list[Term]:
        """Simple terms whose values add up to at least R(W)."""
        return [Term(self, W, witness)]

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        """Simple terms whose conjugates add up to at least R*(U), and likewise along s * U."""
        return [Term(self, U, witness)]

    def __add__(self, other: Penalty) -> Penalty:
        from mtlcvx.penalties.composite import Sum

        return Sum(self, other) if isinstance(other, Penalty) else NotImplemented


def without(U: Array, directions: Array) -> Array:
    """Project the rows of U off the given orthonormal columns."""
    return U - (U @ directions) @ directions.T if directions.size else U


def cleared(U: Array, entries: Array) -> Array:
    """U with zeros in the given entries."""
    return np.where(entries, 0.0, U) if entries.any() else U


def negligible(part: Array, whole: Array) -> bool:
    """Whether ``part`` is no more than the rounding error of ``whole``."""
    return bool(np.linalg.norm(part) <= 1e-11 * np.linalg.norm(whole))
