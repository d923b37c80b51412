"""How much a psd matrix may have changed when somebody wrote it down."""

import numpy as np

from mtlcvx.arrays import Array

SAVED_PRECISION = 5e-5  # Relative: five significant digits, which is MATLAB's default.
DECIMALS = range(2, 9)
MOST_ROUNDING = 0.01  # Of the largest eigenvalue. A larger negative one is a mistake.


def negative_by_rounding(matrix: Array, largest_eigenvalue: float) -> float:
    """How far below zero rounding the entries can have pushed an eigenvalue."""
    sample = matrix[:: max(len(matrix) // 100, 1)]
    places = (d for d in DECIMALS if np.allclose(sample.round(d), sample, rtol=1e-7, atol=0.0))
    error = max(0.5 * 10.0 ** -next(places, np.inf), SAVED_PRECISION * np.abs(matrix).max())
    return min(len(matrix) * error, MOST_ROUNDING * largest_eigenvalue)
