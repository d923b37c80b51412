"""Any `mtlcvx.Problem`, word for word, as a CVXPY problem."""

import cvxpy as cp

from mtlcvx.problem import Problem
from mtlcvx_reference.losses import loss_form
from mtlcvx_reference.penalties import penalty_form
from mtlcvx_reference.rows import Rows


def formulate(problem: Problem) -> cp.Problem:
    """State any problem in CVXPY, to read or to edit.

    Nothing is rescaled, so for an accurate answer use `solve`.

    Parameters
    ----------
    problem : mtlcvx.Problem
        The problem.

    Returns
    -------
    cvxpy.Problem
        Its ``var_dict`` holds "W" and, where the model has them, "b", "m", "Omega", "E", "M", "P"
        and "Q".

    Examples
    --------
    >>> import cvxpy as cp
    >>> import mtlcvx_reference
    >>> from mtlcvx import datasets, formulations
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> stated = mtlcvx_reference.formulate(formulations.l21(data, alpha=0.1))
    >>> print(f"{stated.solve(cp.CLARABEL):.3f}", stated.var_dict["W"].shape)
    0.338 (3, 4)
    """
    rows = Rows.of(problem)
    W = cp.Variable(rows.shape, name="W")
    f = rows.operator() @ cp.vec(W, order="F") + rows.offset
    if rows.n_intercepts:
        b = cp.Variable(rows.n_intercepts, name="b")
        f = f + b[rows.intercept_index]
    loss = sum(loss_form(own, rows.y[i], f[i], rows.weights[i]) for own, i, _ in rows.batches)
    penalty, constraints = penalty_form(problem.penalty, W)
    if rows.intercept_strength:
        at_mean = rows.prior_rows()
        levels = at_mean.operator() @ cp.vec(W, order="F") + b[at_mean.task]
        # At the optimum, m is the mean of the levels.
        m = cp.Variable(name="m") if rows.shrunk else 0.0
        penalty = penalty + rows.intercept_strength / 2 * cp.sum_squares(levels - m)
    return cp.Problem(cp.Minimize(loss + penalty), constraints)
