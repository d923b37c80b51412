"""Roots of many increasing functions of one variable at once. The functions may jump."""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array

DOUBLINGS = 60
HALVINGS = 54  # One for each bit of a double, and one more.

Increasing = Callable[[Array], Array]


def enclose(function: Increasing, centre: Array, width: Array) -> tuple[Array, Array]:
    """Widen ``centre +- width`` until it holds a root, or as far as `DOUBLINGS` allows."""
    ends = []
    for side in (-1.0, 1.0):
        reach = side * width
        for _ in range(DOUBLINGS):
            short = side * function(centre + reach) < 0
            if not short.any():
                break
            reach = np.where(short, 2 * reach, reach)
        ends.append(centre + reach)
    return ends[0], ends[1]


def bisect(function: Increasing, low: Array, high: Array) -> tuple[Array, Array]:
    """Narrow intervals that hold a root, keeping ``function(low) <= 0 <= function(high)``."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        values = function(middle)
        low, high = np.where(values <= 0, middle, low), np.where(values < 0, high, middle)
    return low, high
