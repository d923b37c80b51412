"""A penalty as a simple function of a linear image of W: what its interior point needs."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from mtlcvx.arrays import Array, Matrix


class Image(NamedTuple):
    """``map`` is a sparse matrix that acts on W's entries, listed row after row."""

    map: Matrix
    group: Array | None = None  # Of each of its rows, for a sum of norms. No number is skipped.
    limits: Array | None = None  # On each of its rows, from above.
    lay_out: Callable[[Array], Array] | None = None  # Its dual variable, as `Witness.Z`.


class GroupForm(NamedTuple):
    """A penalty described by groups of weights, for the sparse interior-point method.

    Attributes
    ----------
    kind : str
        "euclidean" sums the norms of the groups, and "largest" their largest absolute entries.
        "squares" is half the sum of squares, and "limits" is zero within given limits.
    strength : float
        What the sum is multiplied by.
    build : callable
        Returns the linear map from W to the groups, as an ``Image``.
    n_couplings : int
        About how many unknowns join the tasks. It sets the cost of a step.
    reach : int
        How far apart two tasks in one row of the map can be.
    radius : float or None
        If given, the sum of norms costs nothing, but may not exceed this.

    Examples
    --------
    >>> from mtlcvx import penalties
    >>> penalties.L21(0.1).group_form(n_features=3, n_tasks=2).kind
    'euclidean'
    """

    kind: Literal["euclidean", "largest", "squares", "limits"]
    strength: float
    build: Callable[[], Image]
    n_couplings: int = 0
    reach: int = 0
    radius: float | None = None
