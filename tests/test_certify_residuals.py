"""The residuals vanish at the optimum, are continuous there, and point at a planted fault."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from cases import MODELS, make_arrays, make_data
from mtlcvx import CvxpyLoss, CvxpyPenalty, Problem, TaskData, certify, losses, plots, solve
from mtlcvx.formulations import independent, l21
from mtlcvx.penalties import L21

PROBLEMS = [
    ("l21", "hinge", False),
    ("mtrl", "logistic", True),
    ("asap", "hinge", False),
    ("dirty", "squared", True),
    ("fused", losses.Quantile(0.3), False),
    ("trace_norm", "square_root", False),
    ("pooled", "poisson", "shared"),
    ("l21", "hinge", "shrunk"),
    ("mtrl", "squared", "shrunk"),
]


def residuals(problem, W, intercept=None):
    return certify(problem, W, intercept, diagnose=False).residuals


@pytest.mark.parametrize("model, loss, fit_intercept", PROBLEMS)
def test_they_vanish_at_the_optimum_and_grow_gradually(model, loss, fit_intercept):
    problem = MODELS[model](make_data(loss=loss, n_features=6), loss, fit_intercept=fit_intercept)
    best = solve(problem, tol=1e-8)
    noise = np.random.default_rng(0).normal(size=(6, 1 if model == "pooled" else 4))
    near, far = (residuals(problem, best.W + size * noise, best.intercept) for size in (1e-9, 0.1))
    assert near.total < 1e-3 and far.total > 0.03


def test_for_a_smooth_objective_they_are_nearly_its_gradient():
    data, W = make_data(loss="squared"), np.random.default_rng(0).normal(size=(3, 4))
    tasks = list(map(data.task, range(4)))
    at_zero = np.array([X.T @ y / len(y) for X, y in tasks]).T
    gradient = np.array([X.T @ X @ W[:, t] / len(X) for t, (X, _) in enumerate(tasks)]).T
    expected = (gradient - at_zero + 0.2 * W) / np.linalg.norm(at_zero)
    found = residuals(independent(data, 0.2, "squared"), W).matrix
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_a_row_of_rounding_errors_looks_right():
    problem = l21(make_data("wide", "squared"), 0.3, "squared")
    W = solve(problem, tol=1e-12).W
    assert (dropped := ~W.any(axis=1)).any()
    assert residuals(problem, W + 1e-15 * dropped[:, None]).total < 1e-3


@pytest.mark.parametrize("fit_intercept", [True, "shrunk"])
def test_a_fault_is_placed_by_label_and_name(fit_intercept):
    X, y, task = make_arrays(loss="squared", sizes=(60, 70, 80, 90), n_features=3)
    frame = pd.DataFrame(X, columns=["age", "dose", "$pulse$"])
    data = TaskData(frame, y, np.array([*"abcd"])[task])
    problem = l21(
        data,
        0.02,
        "squared",
        fit_intercept=fit_intercept,
        **{"intercept_strength": 0.1} if fit_intercept == "shrunk" else {},
    )
    best, signs = solve(problem), np.array([0.2, -0.2, 0.2, -0.2])
    report = certify(problem, best.W + np.outer([0, 1, 0], signs))
    assert "concentrated in feature 'dose'" in str(report)
    assert np.array_equal(np.sign(report.residuals.matrix[1]), np.sign(signs))
    assert residuals(problem, best.W + np.outer(signs[:3], [0, 0, 1, 0])).concentrated == [
        "task 'c'"
    ]
    shifted = residuals(problem, best.W, best.intercept + signs)
    assert shifted.concentrated == ["the intercepts"] and shifted.by_intercept.min() > 0.05
    assert [label.get_text() for label in plots.residuals(report).get_xticklabels()] == [*"abcd"]


def test_terms_written_in_cvxpy_give_the_residuals_of_the_built_in_ones():
    data = make_data(loss="squared")
    loss = CvxpyLoss(lambda y, f: cp.square(y - f) / 2)
    penalty = CvxpyPenalty(lambda W: 0.1 * cp.sum(cp.norm(W, 2, axis=1)))
    W = solve(l21(data, 0.1, "squared")).W * [1, 2, 1, 1]
    own, built_in = (
        residuals(Problem(data, *p), W) for p in ((loss, penalty), ("squared", L21(0.1)))
    )
    np.testing.assert_allclose(own.matrix, built_in.matrix, atol=0.03 * built_in.total)
