"""The quadratic program inside BMRM."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mtlcvx.arrays import Array


def minimise_on_simplex(M: Array, b: Array, alpha: Array) -> Array:
    """Minimise ``alpha' M alpha - b' alpha`` over alpha >= 0 of sum 1, from a feasible ``alpha``.

    This is an active-set method, so a start that is right but for a few entries takes a few steps.
    """
    alpha, free = alpha.copy(), np.flatnonzero(alpha)
    for _ in range(10 + 3 * len(b)):
        step = _newton_step(M[np.ix_(free, free)], b[free], alpha[free])
        falling = step < 0
        room = alpha[free[falling]] / -step[falling]
        if room.min(initial=1.0) < 1.0:  # Go as far as the first entry that reaches zero.
            blocking = free[falling][room.argmin()]
            alpha[free] = np.maximum(alpha[free] + room.min() * step, 0.0)
            alpha[blocking], free = 0.0, free[free != blocking]
            continue
        alpha[free] = np.maximum(alpha[free] + step, 0.0)
        gradient = 2 * M @ alpha - b
        entering = gradient.argmin()
        if gradient[entering] >= gradient[free].min() - 1e-12 * np.abs(b[free]).max():
            break
        free = np.append(free, entering)
    return alpha / alpha.sum()


def _newton_step(M: Array, b: Array, alpha: Array) -> Array:
    """The step of sum zero to the minimum, with the signs of alpha left free."""
    # Dependent cuts make M singular. With the ridge, the step is then long and meets a bound.
    # The constant changes nothing along steps of sum zero, and conditions the rest.
    sizes = np.diag(M)
    offset = sizes[sizes > 0].min() if sizes.any() else 1.0
    curvature = 2 * M + offset + np.diag(1e-12 * (sizes + offset))
    gradient = 2 * M @ alpha - b
    sides = np.column_stack([gradient - gradient.mean(), np.ones(len(b))])
    factor = cho_factor(curvature, overwrite_a=True, check_finite=False)
    downhill, uniform = cho_solve(factor, sides, check_finite=False).T
    return uniform * (downhill.sum() / uniform.sum()) - downhill
