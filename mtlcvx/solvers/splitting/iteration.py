"""Douglas-Rachford splitting on a `Problem`: its starting point, its first rho and its iterates."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.certificate import Iterate
from mtlcvx.penalties.constraints import within_constraints
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.method import Deferred
from mtlcvx.solvers.splitting.consensus import node_of
from mtlcvx.solvers.splitting.douglas_rachford import DouglasRachford
from mtlcvx.solvers.splitting.loss_prox import loss_prox
from mtlcvx.solvers.splitting.mean_prox import WithMeanLevel
from mtlcvx.solvers.splitting.row_prox import RowProx, Start
from mtlcvx.solvers.units import weight_scale


class RelativeRho(float):
    """rho over the curvature of the loss: what a warm start keeps."""


def on_all_features(problem: Problem, start: Iterate | None) -> Iterator[Deferred]:
    rows, start = problem.observations, start or Iterate()
    design, origin = rows.design, rows.origin
    W, intercept, theta = start.dense_W(), start.intercept, start.theta
    if W is None or not W.any():
        W, U = np.zeros((2, design.n_features, design.n_tasks))
        intercept, theta = origin.intercept, np.zeros(design.n_rows)
    else:
        intercept = intercept if intercept is not None and rows.fit_intercept else origin.intercept
        if theta is None:
            theta = rows.risk.theta_at(design.predict(W) + intercept[design.task])
        U = design.correlate(theta)

    relative = start.state
    if not isinstance(relative, RelativeRho):
        relative = RelativeRho(tuning.FIRST_RHO[rows.dual_table.least_squares])
    free = free_features(problem)
    rho = relative * _curvatures(problem, free)
    penalty = node_of(problem.summed_penalty, W, U, start.witness, rho, weight_scale(rows))
    loss = loss_prox(rows, Start(W, intercept, theta, free))
    method = DouglasRachford(penalty, loss)
    # Weights that the penalty hardly feels are best taken from the loss, unless a kernel's range
    # must hold them.
    from_loss = free[: 0 if any(leaf.is_kernel for leaf in method.leaves) else None]
    for residual in method:
        yield Deferred(partial(_iterate, problem, method, loss, relative, from_loss), residual)


def _curvatures(problem: Problem, free: Array) -> Array | float:
    """The loss's curvature in each feature, or a single one if the prox needs a single step."""
    rows, penalty = problem.observations, problem.summed_penalty
    squares = rows.origin.curvature * rows.column_squares / rows.design.n_tasks
    # A penalty that can hold a dominant feature's weights does so only with a rho as large.
    matched = np.setdiff1d(rows.dominant, free) if penalty.by_feature else free[:0]
    usual = np.delete(squares, np.r_[free, matched])
    usual = usual if usual.any() else squares
    typical = float(usual[usual > 0].mean()) if usual.any() else 1.0
    if not penalty.by_feature:
        return typical
    # The best rho lies between the loss's curvature and the penalty's, which is the same for
    # every feature.
    curvatures = np.sqrt(np.where(squares > 0, squares, typical) * typical)
    curvatures[matched] = squares[matched]
    return curvatures[:, None]


def _iterate(
    problem: Problem,
    method: DouglasRachford,
    loss: RowProx | WithMeanLevel,
    relative: float,
    from_loss: Array,
) -> Iterate:
    witness = within_constraints(problem.summed_penalty, method.penalty.witness())
    W = witness.W
    assert W is not None
    if len(from_loss):
        W = W.copy()
        W[from_loss] = method.W[from_loss]
    return Iterate(W, *loss.duals(), witness, RelativeRho(relative * method.rho_factor))
