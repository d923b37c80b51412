"""A penalty as a sum of norms, which is what the sparse interior point needs."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from mtlcvx.arrays import Array, Matrix


class GroupForm(NamedTuple):
    """A sum of norms of groups of entries of a linear image of W.

    ``build()`` returns the sparse matrix that acts on W's entries, listed row after row, and the
    group of each of its rows.
    """

    norm: Literal["largest", "euclidean"]
    strength: float
    build: Callable[[], tuple[Matrix, Array]]
    n_couplings: int  # About how many unknowns join the tasks; it sets the cost of a Newton step.
