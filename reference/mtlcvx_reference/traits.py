"""What a penalty's type proves about it. Of any other type, nothing is assumed."""

from mtlcvx import penalties
from mtlcvx.penalties import Penalty

QUADRATIC = (penalties.Ridge, penalties.FixedKernel)
SPECTRAL = (penalties.TraceNorm, penalties.TaskCovariance, penalties.Clustered)
KERNEL = (*SPECTRAL, penalties.LearnedKernel)
NORMS = (
    penalties.L1,
    penalties.L21,
    penalties.TaskL21,
    penalties.L1Inf,
    penalties.Fused,
    penalties.TraceNorm,
)


def leaves(penalty: Penalty) -> list[Penalty]:
    """The simple penalties inside sums and decompositions, without those of zero strength."""
    if isinstance(penalty, penalties.Sum | penalties.Decomposed):
        return [leaf for term in penalty.terms for leaf in leaves(term)]
    return [] if vanishes(penalty) else [penalty]


def vanishes(penalty: Penalty) -> bool:
    if isinstance(penalty, NORMS):
        return penalty.alpha == 0
    return isinstance(penalty, (*QUADRATIC, penalties.TaskCovariance)) and penalty.strength == 0


def degree(penalty: Penalty) -> int | None:
    """The d with R(a W) = a^d R(W), apart from a learned kernel's cost. None if unknown."""
    if isinstance(penalty, NORMS):
        return 1
    return 2 if isinstance(penalty, (*QUADRATIC, *KERNEL)) else None


def rotation_invariant(penalty: Penalty) -> bool:
    """Whether some optimal W lies in the span of the rows, in any orthonormal basis of it."""
    kinds = (*QUADRATIC, *KERNEL, penalties.TaskL21)
    return all(isinstance(leaf, kinds) for leaf in leaves(penalty))


def never_negative(penalty: Penalty) -> bool:
    return all(isinstance(leaf, (*QUADRATIC, *SPECTRAL, *NORMS)) for leaf in leaves(penalty))
