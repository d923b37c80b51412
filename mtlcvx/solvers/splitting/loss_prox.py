"""Which way of taking the loss's prox suits the rows."""

from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.coordinate_prox import CoordinateDescent
from mtlcvx.solvers.splitting.least_squares import LeastSquares, SharedLeastSquares
from mtlcvx.solvers.splitting.mean_prox import WithMeanLevel
from mtlcvx.solvers.splitting.row_prox import RowProx, Start
from mtlcvx.solvers.splitting.task_newton import Newton


def loss_prox(rows: Observations, start: Start) -> RowProx | WithMeanLevel:
    kind = cheapest_prox(rows)
    lagged = rows.shrinkage and not kind.finds_mean
    return WithMeanLevel(kind, rows, start) if lagged else kind(rows, start)


def cheapest_prox(rows: Observations) -> type[RowProx]:
    if "prox" not in rows.cache:
        rows.cache["prox"] = _cheapest(rows)
    return rows.cache["prox"]


def _cheapest(rows: Observations) -> type[RowProx]:
    design, least_squares = rows.design, rows.dual_table.least_squares
    n_features, rows_a_task = design.n_features, design.n_rows / design.n_tasks
    if rows.shared_least_squares and not design.is_sparse:
        return SharedLeastSquares
    filled = design.X.nnz / design.X.shape[0] if design.is_sparse else n_features
    few = n_features <= max(tuning.FEW_FEATURES, min(2 * rows_a_task, tuning.NEWTON_FILL * filled))
    if few and design.n_tasks * n_features**2 <= tuning.LARGEST_BLOCKS:
        return LeastSquares if least_squares else Newton
    return CoordinateDescent
