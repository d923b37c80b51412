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
    r"""A penalty described by a set of task kernels K, for the kernel methods.

    .. math::
        R(W) = \frac{\text{ridge}}{2} \|W\|_F^2 + \min_K \frac12 \operatorname{tr}(W K^+ W^\top) +
        \text{cost}(K)

    At most one of ``given``, ``spectrum``, ``entries`` and ``features`` describes the kernels. With
    none, there is only the ridge. With a shared mean m, all this applies to the deviations from m,
    and m costs ``||m||^2 / (2 mean)``. Kernels add, so W then has the kernel
    ``(ridge I + K^-1)^-1 + mean 11'``.

    Attributes
    ----------
    ridge : float
        The strength of the ridge.
    given : FixedKernel or None
        The penalty, if K is known.
    spectrum : callable or None
        The limits on K's eigenvalues for a number of tasks, if nothing else is constrained.
    entries : LearnedKernel or None
        The penalty, if K's entries are constrained.
    features : LearnedKernel or None
        The same, if K relates the features and acts on W transposed.
    mean : float
        The variance of the shared mean, or 0 if there is none.
    path : tuple
        The way from the whole penalty down to the kernel's term.

    Examples
    --------
    >>> from mtlcvx import penalties
    >>> (penalties.Ridge(0.5) + penalties.TraceNorm(0.1)).kernel_form().ridge
    0.5
    """

    ridge: float = 0.0
    given: FixedKernel | None = None
    spectrum: Callable[[int], Spectrum] | None = None
    entries: LearnedKernel | None = None
    features: LearnedKernel | None = None
    mean: float = 0.0
    path: tuple[Place, ...] = ()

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

    centre: Array
    cost: Array
    held: Array
    normals: Array


class CorrelationSet(NamedTuple):
    """The psd kernels with a unit diagonal and no negative entry, costing ``price * sum(K)``."""

    price: float
    group: Array
    apart: Array
    diagonal: float = 1.0
