"""From a dual point and a kernel to the primal point that goes with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.losses.dual_form import DualTable
from mtlcvx.penalties import KernelForm, Witness
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.large_columns import Reflection
from mtlcvx.solvers.sweeps import KernelSweeps


def iterate_at(
    form: KernelForm,
    sweeps: KernelSweeps,
    theta: Array,
    multipliers: Array,
    reflection: Reflection | None,
    answer: Callable[[], tuple[Array, Witness]],
) -> Iterate:
    (K, witness), free, large, rows = answer(), sweeps.free, sweeps.large, sweeps.rows
    W, mean = sweeps.weights(theta, K), Witness(mixture=sweeps.mixture(K))
    multipliers, quadratic = multipliers[:, : sweeps.swept.n_free], float(theta @ W.predictions)
    large_weights = np.zeros_like(large.scales)
    if reflection:
        large_weights, U = reflection.prox(partial(sweeps.solve_shifted, K))
        quadratic += float(np.vdot(U, large_weights))
    if not rows.dual_table.smooth:
        both = np.hstack([multipliers, (large_weights * large.scales).T])
        f = W.predictions + np.einsum("ik,ik->i", sweeps.swept.free, both[rows.design.task])
        factor = _best_multiple(rows, f, quadratic)
        W, multipliers, large_weights = (
            W.times(factor),
            factor * multipliers,
            factor * large_weights,
        )
    free_weights, intercept = free.weights(multipliers)
    if not len(free.features) + len(large.features):
        return Iterate(W, intercept, theta, form.witness(witness, mean))
    dense = W.dense()
    dense[free.features], dense[large.features] = free_weights, large_weights
    intercept = intercept - np.sum(large.means * large_weights, axis=0)
    if form.entries and witness.kernel is not None:  # Free rows lie outside the kernel's range.
        root = np.vstack([W.compressed(), free_weights, large_weights])
        if mean.mixture is not None:
            root -= root @ mean.mixture[:, None]
        centre = form.entries.feasible_kernel(np.eye(len(K)))
        witness = replace(witness, kernel=form.entries.cushioned(root, witness.kernel, centre))
    return Iterate(dense, intercept, theta, form.witness(witness, mean))


def _best_multiple(rows: Observations, f: Array, quadratic: float) -> float:
    """The m >= 0 that minimises the loss at m f, plus ``m^2 / 2 * quadratic``.

    Rows that belong on a corner fall just short of it, which a weak penalty makes expensive.
    """
    table, squared = rows.dual_table, rows.dual_table.squared
    if not (quadratic > 0 and (table.piecewise_linear | squared).all()):
        return 1.0
    weighted = (rows.c * f)[squared]
    quadratic, linear = quadratic + weighted @ f[squared], weighted @ table.target[squared]
    pieces, row = DualTable._make(field[~squared] for field in table).one_corner_each()
    c, f = rows.c[~squared][row], f[~squared][row]
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = pieces.target / f
    ahead = np.flatnonzero((corners > 0) & (f != 0))
    ahead = ahead[np.argsort(corners[ahead])]
    # Minus the loss's slope in m. It starts from its value at m = 0, and falls at each corner.
    rising = np.where(pieces.target != 0, pieces.target > 0, f < 0)
    falls = (c * (pieces.high - pieces.low) * np.abs(f))[ahead]
    at_zero = linear + (c * np.where(rising, pieces.high, pieces.low)) @ f
    descent = at_zero - np.r_[0.0, np.cumsum(falls)]
    return float(max(np.minimum(descent / quadratic, np.r_[corners[ahead], np.inf]).max(), 0.0))
