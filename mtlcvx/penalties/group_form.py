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
    """``strength`` times a function of the `Image` that ``build`` returns.

    That is the sum of the groups' "euclidean" norms or of their "largest" absolute entries, half
    the sum of "squares", or zero within the "limits".
    """

    kind: Literal["euclidean", "largest", "squares", "limits"]
    strength: float
    build: Callable[[], Image]
    n_couplings: int = 0  # About how many unknowns join the tasks; it sets the cost of a step.
    reach: int = 0  # How far apart two tasks in one row of the map can be.
    radius: float | None = None  # If given, the sum of norms costs nothing and is at most this.
