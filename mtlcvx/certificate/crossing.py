"""A lower bound above a feasible objective proves that something it rests on is wrong."""

import numpy as np

from mtlcvx.certificate.bounds import Iterate, Lower, Upper, predictions
from mtlcvx.errors import InconsistentBoundsError
from mtlcvx.problem import Problem

# Of the terms that the two bounds add up, which may be far larger than their sums.
ROUNDING, CONIC_ERROR = 1e-10, 1e-6


def require_consistent(problem: Problem, point: Iterate, upper: Upper, lower: Lower) -> None:
    """The gap is the sum of two Fenchel-Young gaps, the loss's and the penalty's.

    Neither can be negative, so the one that is points to the fault.
    """
    rows, W = problem.observations, point.dense_W()
    assert W is not None
    sizes = rows.design.with_features(abs(rows.design.X)).predict(np.abs(W)) + np.abs(rows.y)
    terms = np.abs(lower.theta) @ sizes + abs(upper.objective) + upper.scale
    allowed = terms * (ROUNDING if problem.exact else CONIC_ERROR)
    if lower.bound - upper.objective <= allowed:
        return
    f = predictions(problem, point)
    loss_gap = rows.risk.total(f) + rows.risk.conjugates(lower.theta).sum() + lower.theta @ f
    if loss_gap < -allowed:
        suspect = (
            f"the loss {problem.loss!r}: its derivative or conjugate does not match its value, or "
            "it is not convex. mtlcvx.testing.check_loss tests it"
        )
    else:
        suspect = (
            f"the penalty {problem.penalty!r}: its conjugate does not match its value, it is not "
            "convex, or one of its parameters changed during the solve. "
            "mtlcvx.testing.check_penalty tests it"
        )
    raise InconsistentBoundsError(
        f"The lower bound {lower.bound:.9g} is above the objective {upper.objective:.9g} of a "
        f"feasible point, which is impossible. The suspect is {suspect}."
    )
