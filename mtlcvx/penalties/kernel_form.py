"""A penalty as a minimum over task kernels, which is what the kernel methods need."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from mtlcvx.arrays import Array
from mtlcvx.penalties.witness import Witness

if TYPE_CHECKING:
    from mtlcvx.penalties.fixed_kernel import FixedKernel
    from mtlcvx.penalties.learned_kernel import LearnedKernel
    from mtlcvx.penalties.spectral import Spectrum


class KernelForm(NamedTuple):
    """``ridge / 2 ||W||^2``, plus the least ``tr(W K^+ W') / 2 + cost(K)`` over task kernels K.

    At most one of ``given``, ``spectrum`` and ``entries`` describes the kernels. With none there
    is only the ridge.
    """

    ridge: float = 0.0
    given: FixedKernel | None = None  # K is known.
    spectrum: Callable[[int], Spectrum] | None = None  # Only K's eigenvalues are constrained.
    entries: LearnedKernel | None = None  # K's entries are constrained.
    position: int = 0  # Of the kernel's term,
    n_terms: int = 1  # among those of the sum.

    @property
    def ridge_only(self) -> bool:
        return self.given is None and self.spectrum is None and self.entries is None

    def correlations(self, n_tasks: int) -> CorrelationSet | None:
        return None if self.entries is None else self.entries.correlation_set(n_tasks)

    def witness(self, own: Witness) -> Witness:
        """The witness of the whole sum, from that of the kernel's term."""
        each = (own if k == self.position else Witness() for k in range(self.n_terms))
        return Witness(terms=tuple(each))


class CorrelationSet(NamedTuple):
    """The psd kernels with a unit diagonal and no negative entry, costing ``price * sum(K)``."""

    price: float
    group: Array  # Each task's group, within which K is 1.
    apart: Array  # The T x T mask of the entries that are held at zero.
