"""Any `mtlcvx.Problem`, word for word, as a CVXPY problem."""

import cvxpy as cp

from mtlcvx.problem import Problem
from mtlcvx_reference.losses import loss_form
from mtlcvx_reference.penalties import penalty_form
from mtlcvx_reference.rows import Rows


def formulate(problem: Problem) -> cp.Problem:
    """The problem in its own units, to read or to edit. `solve` is the one to trust.

    ``var_dict`` holds "W" and, where the model has them, "b", "Omega", "E", "M", "P" and "Q".
    """
    rows = Rows.of(problem)
    W = cp.Variable(rows.shape, name="W")
    f = rows.operator() @ cp.vec(W, order="F") + rows.offset
    if rows.n_intercepts:
        f = f + cp.Variable(rows.n_intercepts, name="b")[rows.intercept_index]
    loss = sum(loss_form(own, rows.y[i], f[i], rows.weights[i]) for own, i, _ in rows.batches)
    penalty, constraints = penalty_form(problem.penalty, W)
    return cp.Problem(cp.Minimize(loss + penalty), constraints)
