"""Features on a scale far above all the others, such as a timestamp beside word counts.

Their weights are so small that the penalty hardly feels them, so they act like more intercepts.
"""

import numpy as np

from mtlcvx.arrays import Array

MOST_DOMINANT = 8
DOMINANCE = 1e5  # Of a feature's sum of squares over that of all the smaller features together.
HUGE = 1e10  # The mean square from which features are dominant even with none beside them.


def dominant_features(
    column_squares: Array, total_weight: float, ratio: float = DOMINANCE
) -> Array:
    """Their positions, given each feature's weighted sum of squares."""
    if np.count_nonzero(column_squares > column_squares.max() / ratio) > MOST_DOMINANT:
        return np.zeros(0, dtype=int)  # The usual case, and quick to see.
    largest = np.flatnonzero(column_squares)
    if len(largest) > MOST_DOMINANT:
        largest = largest[np.argpartition(-column_squares[largest], MOST_DOMINANT)[:MOST_DOMINANT]]
    largest = largest[np.argsort(-column_squares[largest])]
    squares, others = column_squares[largest], np.delete(column_squares, largest).sum()
    smaller = others + np.r_[np.cumsum(squares[:0:-1])[::-1], 0.0][: len(squares)]
    dwarfs = squares > np.where(smaller > 0, ratio * smaller, HUGE * total_weight)
    return np.sort(largest[: np.flatnonzero(dwarfs).max(initial=-1) + 1])
