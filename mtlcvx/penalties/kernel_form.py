"""A penalty as a minimum over task kernels, which is what the kernel methods need."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from mtlcvx.arrays import Array
from mtlcvx.penalties.witness import Witness

if TYPE_CHECKING:
    from mtlcvx.penalties.fixed_kernel import FixedKernel
    from mtlcvx.penalties.learned_kernel import LearnedKernel
    from mtlcvx.penalties.spectral import Spectrum


class Place(NamedTuple):
    """Where a term stands among the terms of a penalty."""

    position: int
    n_terms: int
    beside_mean: bool = False  # Whether the one other term is the shared mean.


class KernelForm(NamedTuple):
    """``ridge / 2 ||W||^2``, plus the least ``tr(W K^+ W') / 2 + cost(K)`` over task kernels K.

    At most one of ``given``, ``spectrum``, ``entries`` and ``features`` describes the kernels. With
    none there is only the ridge.

    With a shared mean m, all this applies to the deviations W - m 1', and m costs
    ``||m||^2 / (2 mean)``. The kernels add, so W has the kernel (ridge I + K^-1)^-1 + mean 11'.
    """

    ridge: float = 0.0
    given: FixedKernel | None = None  # K is known.
    spectrum: Callable[[int], Spectrum] | None = None  # Only K's eigenvalues are constrained.
    entries: LearnedKernel | None = None  # K's entries are constrained.
    features: LearnedKernel | None = None  # The same, but K is D x D and acts on W transposed.
    mean: float = 0.0  # The variance of the shared mean; zero if there is none.
    path: tuple[Place, ...] = ()  # From the whole penalty down to the kernel's term.

    @property
    def learned(self) -> bool:
        return bool(self.spectrum or self.entries or self.features)

    @property
    def ridge_only(self) -> bool:
        """Whether there is no K. There may still be a shared mean."""
        return not (self.given or self.spectrum or self.entries or self.features)

    def correlations(self, n_tasks: int) -> CorrelationSet | None:
        return None if self.entries is None else self.entries.correlation_set(n_tasks)

    def exchangeable(self, n_tasks: int) -> Exchangeable | None:
        """The kernel of W, if it is fixed and treats all tasks alike."""
        if self.ridge_only:
            return Exchangeable(1 / self.ridge, self.mean)
        precisions = self.given.exchangeable_precisions(n_tasks) if self.given else None
        if precisions is None:
            return None
        along, across = (1 / (p + self.ridge) if p + self.ridge else inf for p in precisions)
        return Exchangeable(across, (along - across) / n_tasks + self.mean)

    def in_sum(self, position: int, n_terms: int, ridge: float) -> KernelForm | None:
        """The form of a sum of this term and a ridge."""
        if ridge and self.mean:  # That ridge would act on the mean too.
            return None
        return self._replace(ridge=self.ridge + ridge, path=(Place(position, n_terms), *self.path))

    def witness(self, own: Witness, mean: Witness | None = None) -> Witness:
        """The witness of the whole penalty, from those of the kernel's term and the shared mean."""
        for position, n_terms, beside_mean in reversed(self.path):
            other = mean if mean and beside_mean else Witness()
            own = Witness(terms=tuple(own if k == position else other for k in range(n_terms)))
        return own

    def own_witness(self, whole: Witness) -> Witness:
        """The reverse: that of the kernel's term."""
        for place in self.path:
            whole = whole.term(place.position)
        return whole


class Exchangeable(NamedTuple):
    """The kernel ``own I + shared 11'``. Where the mean is free, ``shared`` is infinite."""

    own: float
    shared: float


class AffineSet(NamedTuple):
    """The psd kernels that meet some linear equations, costing ``<cost, K>``."""

    centre: Array  # A positive definite one.
    cost: Array
    held: Array  # The mask of the entries that stay at the centre's,
    normals: Array  # and a stack of symmetric matrices whose products with K do too.


class CorrelationSet(NamedTuple):
    """The psd kernels with a unit diagonal and no negative entry, costing ``price * sum(K)``."""

    price: float
    group: Array  # Each task's group, within which K is 1.
    apart: Array  # The T x T mask of the entries that are held at zero.
    diagonal: float = 1.0  # In place of 1, for a multiple of such a penalty.
