"""Which features outside a working set should join it.

A feature violates the optimality conditions at zero if its row of U = X' theta lies outside the
penalty's subdifferential there.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.design import large_rows
from mtlcvx.penalties import Penalty
from mtlcvx.problem.observations import Observations


def find_suspects(
    rows: Observations, penalty: Penalty, theta: Array | None, inside: Array
) -> tuple[Array, Array]:
    """The features not ``inside`` that a cheap test cannot show to stay zero, and their rows of U.

    None stands for theta at W = 0.
    """
    radius = penalty.zero_radius(rows.design.n_tasks)
    if theta is None:
        features, U = large_rows(rows.U_at_zero, radius)
    else:
        features, U = rows.design.large_correlations(theta, radius)
    outside = ~np.isin(features, inside)
    return features[outside], U[outside]


def find_violators(
    rows: Observations, penalty: Penalty, theta: Array | None, inside: Array
) -> Array:
    """Those of them whose weights would not stay zero, the most promising first."""
    suspects, U = find_suspects(rows, penalty, theta, inside)
    if not len(suspects):
        return suspects
    shape = rows.design.n_features, rows.design.n_tasks
    excess = np.linalg.norm(penalty.restricted(suspects, shape).excess_at_zero(U)[0], axis=1)
    order = np.argsort(-excess / np.sqrt(rows.column_squares[suspects]))
    return suspects[order[: np.count_nonzero(excess)]]
