"""What it means for the fast solver and the reference to agree, at early stops too."""

import warnings

from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from cases import reference_objective

SLACK = 1e-7  # The reference is inexact too.


def assert_agrees(problem):
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem)
    assert exact.converged and fast.converged
    assert abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    assert_true_bounds(problem, fast, exact)

    for max_iter in (1, 3, 10):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            early = mtlcvx.solve(problem, max_iter=max_iter)
        assert_true_bounds(problem, early, exact)


def assert_true_bounds(problem, fast, exact):
    # The reference's objective is that of a feasible point, so only rounding is allowed for.
    assert fast.lower_bound <= exact.objective + 1e-11 * exact.scale
    assert fast.objective >= exact.lower_bound - SLACK * exact.scale
    assert abs(reference_objective(problem, fast) - fast.objective) <= SLACK * fast.scale
