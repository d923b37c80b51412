"""The search for a mistake that explains an answer.

A mistake is named only once it is proved that, allowing for it, the answer is nearly optimal.
"""

from contextlib import suppress

import numpy as np

from mtlcvx.checking.answer import Answer
from mtlcvx.checking.feasibility import Infeasible
from mtlcvx.checking.rearranging import rearrangements
from mtlcvx.checking.report import Slip
from mtlcvx.checking.reweighting import reweighting_slip
from mtlcvx.checking.trial import Judge, Trial


def find_slip(judge: Judge, answer: Answer, trial: Trial | None, tol: float) -> Slip | None:
    """``trial`` is the answer's own, or None if W is infeasible."""
    scale, excess = judge.optimum.scale, np.inf
    tol = judge.allowed(tol) / scale
    if trial is not None:
        given = [name for name in ("task_matrix", "parts") if getattr(answer, name) is not None]
        if answer.intercept is not None and judge.problem.fit_intercept:
            given.append("intercept")
        if given:
            trial = Trial(judge, Answer(answer.W, hint=answer.hint))
            if trial.settle(tol * scale, precise=True):
                message = f"W itself is optimal. The fault is in the given {' or '.join(given)}."
                return Slip(given[0], message)
        excess = trial.excess[0] / scale
        if excess <= tol:
            return None

    # An explanation must remove 99% of the excess or, for a small one, bring it within tolerance.
    allowed = min(max(tol, min(excess / 100, 1e-3)), excess / 10)
    for slip, W in rearrangements(answer.W, judge.optimum.W, judge.problem.data.tasks):
        with suppress(Infeasible):
            retrial = Trial(judge, Answer(W))
            if retrial.settle(allowed * scale):
                proof = f"is within {retrial.excess[1] / scale:.1e} of the optimum."
                return slip._replace(message=f"{slip.message} {proof}")
    if trial is None or not answer.W.any():  # Zero is optimal for any strong enough penalty.
        return None
    return reweighting_slip(trial, allowed, tol)
