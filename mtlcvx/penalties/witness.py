"""What a solver tells the certificate about a penalty that has no closed form."""

from __future__ import annotations

from dataclasses import dataclass

from mtlcvx.arrays import Array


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
    mixture: Array | None = None  # In place of ``W``, for a shared mean: it is W times this vector.
    Z: Array | None = None  # The dual variable of a norm of a linear image A W, with U = A' Z.

    def term(self, index: int) -> Witness:
        return self.terms[index] if self.terms else Witness()
