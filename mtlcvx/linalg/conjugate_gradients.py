"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952). The caller stops them."""

from collections.abc import Callable, Iterator

import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array

DIVERGED = 1e6  # Only rounding, in a singular system, lets the error grow so much.


def conjugate_gradients(
    times: Callable[[Array], Array], b: Array, precondition: Callable[[Array], Array] = np.copy
) -> Iterator[tuple[Array, Array, float]]:
    """x from zero, its residual r = b - times(x), and the product of r with ``precondition(r)``.

    The arrays are overwritten by the next iteration. It ends where rounding takes over.
    """
    x, residual = np.zeros(b.shape), np.array(b, order="C")
    direction = precondition(residual)
    error = least = float(np.vdot(residual, direction))
    while True:
        yield x, residual, error
        clock.check()
        product = times(direction)
        curvature = np.vdot(direction, product)
        if not (0 < error <= DIVERGED * least and curvature > 0):
            return
        x += error / curvature * direction
        residual -= error / curvature * product
        preconditioned = precondition(residual)
        error, previous = float(np.vdot(residual, preconditioned)), error
        direction *= error / previous
        direction += preconditioned
        least = min(least, error)
