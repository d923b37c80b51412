"""What a solver tells the certificate about a penalty that has no closed form."""

from __future__ import annotations

from dataclasses import dataclass

from mtlcvx.arrays import Array


@dataclass(frozen=True)
class Witness:
    """What a solver knows about a penalty whose value or conjugate has no closed form.

    A witness only tightens the bounds. They hold whatever it contains, if ``kernel`` is feasible.

    Attributes
    ----------
    W : array or None
        This term's part of W = P + Q.
    U : array or None
        This term's share of U = U1 + U2.
    kernel : array or None
        A feasible task kernel.
    multipliers : array or None
        The multipliers of the kernel's constraints, other than that it is positive semidefinite.
    terms : tuple of Witness
        One for each of ``penalty.terms``.
    mixture : array or None
        For a shared mean, in place of ``W``: the mean is W times this vector.
    Z : array or None
        The dual variable of a norm of a linear image A W, with ``U = A' Z``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> witness = penalties.Witness(kernel=np.eye(2))
    >>> bound = penalties.TaskClustering(kappa=0.5).value_bound(np.array([[1.0, 3.0]]), witness)
    >>> print(f"{sum(bound):.1f}")
    6.0
    """

    W: Array | None = None
    U: Array | None = None
    kernel: Array | None = None
    multipliers: Array | None = None
    terms: tuple[Witness, ...] = ()
    mixture: Array | None = None
    Z: Array | None = None

    def term(self, index: int) -> Witness:
        return self.terms[index] if self.terms else Witness()
