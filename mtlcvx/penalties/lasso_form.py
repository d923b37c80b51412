"""A penalty as a lasso or a group lasso: what the active-set method needs."""

from typing import Any, NamedTuple


class LassoForm(NamedTuple):
    """``sum_j strengths_j |W_j| + ridge / 2 ||W||^2``, over the rows W_j of W.

    The norm of a row is the Euclidean one if ``joint``, and otherwise the sum of absolute values.
    """

    strengths: Any  # A number, or an array with one for each feature.
    joint: bool
    ridge: float = 0.0
