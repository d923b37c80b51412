"""The dual constraints of weights that are bounded on one side, and otherwise unpenalised.

If a weight can rise without limit or cost, its entry of U must not be positive. No scaling of theta
fixes a wrong sign, so such entries are made zero, as they are at the optimum. Under a
`MixedFreedom`, the same goes for the entries of W N and U N.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate.dual_feasibility import Freedom
from mtlcvx.certificate.repair import repaired
from mtlcvx.problem import Problem

ROUNDS = 6
MARGIN = 3.0  # Entries within this multiple of the worst error might change sign in the repair.


def repaired_with_signs(problem: Problem, theta: Array, free: Freedom) -> tuple[Array, Freedom]:
    """A repaired theta, and all that was made to vanish in its U."""
    rows, design = problem.observations, problem.observations.design
    shape = design.n_features, design.n_tasks
    mixed = problem.summed_penalty.mixed_freedom(*shape)
    falls, rises = mixed.open_sides() if mixed else problem.summed_penalty.open_sides(*shape)
    sign, vanishing = 1.0 * rises - falls, falls & rises

    for _ in range(ROUNDS):
        if mixed:
            masks = np.broadcast_to(vanishing, (shape[0], mixed.N.shape[1])).T
            pairs = zip(map(np.flatnonzero, masks), mixed.N.T[:, :, None], strict=True)
            free = free._replace(patches=tuple(pair for pair in pairs if len(pair[0])))
        elif sign.any():
            free = free._replace(entries=free.entries | vanishing)
        theta = repaired(rows, theta, free)
        if not sign.any():
            break
        U = design.correlate(theta) / np.sqrt(np.maximum(rows.column_squares, 1e-300))[:, None]
        wrong = np.where((sign != 0) & ~vanishing, sign * (U @ mixed.N if mixed else U), -np.inf)
        if wrong.max() <= 0:
            break
        vanishing = vanishing | (wrong > -MARGIN * wrong.max())
    return theta, free
