"""The reference's dual variables are those of the fast solver, in the order of the rows."""

import numpy as np
import pytest

import mtlcvx_reference
from cases import make_arrays
from mtlcvx import TaskData, losses, solve
from mtlcvx.formulations import mtrl


@pytest.mark.parametrize(
    "loss, fit_intercept, form",
    [
        ("hinge", False, "primal"),
        ("hinge", True, "dual"),
        ("logistic", True, "primal"),
        ("squared", "shrunk", "primal"),
        ("squared", "shrunk", "dual"),
        (losses.Quantile(0.3), True, "primal"),
        ("square_root", False, "primal"),
        ({0: "hinge", 1: "squared", 2: "hinge", 3: "squared"}, True, "dual"),
    ],
)
def test_theta_agrees(loss, fit_intercept, form):
    classes = loss in ("hinge", "logistic") or isinstance(loss, dict)
    X, y, task = make_arrays(loss="hinge" if classes else "squared")
    y = np.where(task == 2, 1.0, y) if classes else 30 * y + 100  # One class, or other units.
    problem = mtrl(TaskData(X, y, task), 0.02, 0.1, loss, fit_intercept=fit_intercept)
    problem = problem.with_weights(problem.weights * np.resize([1.0, 0.0, 3.0], len(y)))
    expected = solve(problem, tol=1e-10).theta
    found = mtlcvx_reference.solve(problem, form=form).theta
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
