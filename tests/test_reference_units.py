"""The reference's "converged" means the same in any units, and for every task."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference as reference
from cases import MODELS, SIZES, make_arrays, reference_objective
from mtlcvx import Problem, TaskData, formulations

STORAGE = {"dense": np.asarray, "sparse": sparse.csr_array}


@pytest.mark.parametrize("shifted", ["every task", "one task"])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("model", ["mtrl", "l21"])
def test_a_constant_in_y_changes_only_the_intercepts(model, shape, shifted):
    X, y, tasks = make_arrays(shape, "squared")
    shift = 1.7e9 * (np.arange(4) == 2 if shifted == "one task" else np.ones(4))
    y = (y + 1.7e9) - 1.7e9  # So that the shift loses no digits.
    plain, moved = (
        reference.solve(MODELS[model](TaskData(X, each, tasks), "squared", fit_intercept=True))
        for each in (y, y + shift[tasks])
    )
    assert moved.objective == pytest.approx(plain.objective, rel=2e-7)
    assert moved.scale == pytest.approx(plain.scale, rel=2e-7)
    np.testing.assert_allclose(moved.intercept - shift, plain.intercept, atol=1e-3)


@pytest.mark.parametrize(("start", "step"), [(1e8, 1.0), (1.7e9, 1e5), (1.7e18, 1e14)])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize(("model", "loss"), [("mtrl", "hinge"), ("l21", "squared")])
def test_timestamps_change_only_the_intercepts(model, loss, shape, storage, start, step):
    X, y, tasks = make_arrays(shape, loss)
    elapsed = step * np.random.default_rng(0).integers(-3, 4, len(y))
    problems = [
        MODELS[model](TaskData(STORAGE[storage](np.c_[X, t]), y, tasks), loss, fit_intercept=True)
        for t in (elapsed, start + elapsed)
    ]
    plain, moved = map(reference.solve, problems)
    assert moved.objective == pytest.approx(plain.objective, rel=2e-7)
    assert reference_objective(problems[1], moved) == pytest.approx(plain.objective, rel=1e-6)


@pytest.mark.parametrize("n_features", [3, 30])
def test_an_offset_in_features_that_the_tasks_share(n_features):
    rng = np.random.default_rng(0)
    X, Y = rng.integers(-3, 4, (10, n_features)), rng.normal(size=(10, 3))
    problems = [
        formulations.mtrl(TaskData.from_shared(X + c, Y), 0.1, 0.1, "squared", fit_intercept=True)
        for c in (0.0, 1e8)
    ]
    plain, moved = map(reference.solve, problems)
    assert reference_objective(problems[1], moved) == pytest.approx(plain.objective, rel=1e-6)


def uneven(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    Y = (X @ rng.normal(size=(5, 4)) / 2 + 0.3 * rng.normal(size=(60, 4))) * [scale, 1, 1, 1]
    return X, Y, TaskData(np.tile(X, (4, 1)), Y.T.ravel(), np.repeat(list("abcd"), 60))


@pytest.mark.parametrize("model", ["independent", "l21", "dirty", "mtrl"])
def test_a_large_task_does_not_use_up_the_tolerance(model):
    X, Y, data = uneven(1e5)
    solution = reference.solve(MODELS[model](data, "squared"))
    assert solution.converged and solution.gap <= 1e-3 * Y.var(axis=0).min() / 2
    if model != "mtrl":  # There, the large task rightly shrinks the others.
        assert np.mean((Y - X @ solution.W) ** 2, axis=0)[1:].max() < 0.3
    if model == "independent":
        expected = np.linalg.solve(X.T @ X / 60 + 0.1 * np.eye(5), X.T @ Y / 60)
        np.testing.assert_allclose(solution.W[:, 1:], expected[:, 1:], atol=1e-4)


def test_tasks_that_arithmetic_cannot_resolve_are_named():
    problem = formulations.l21(uneven(1e9)[2], 0.1)
    with pytest.warns(ConvergenceWarning, match="unresolved: b, c, d.*one scale"):
        solution = reference.solve(problem, "CLARABEL")
    assert solution.status == "stalled" and solution.relative_gap < 1e-7


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_task_that_a_constant_fits_sets_no_goal(fit_intercept):
    X, y, tasks = make_arrays(loss="squared")
    for loss, targets in (
        ("squared", np.where(tasks, y, 0.1)),
        ("logistic", (y > 0) | (tasks < 1)),
    ):
        problem = formulations.l21(
            TaskData(X, targets, tasks), 0.1, loss, fit_intercept=fit_intercept
        )
        assert reference.solve(problem).converged


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("model", ["mtrl", "asap", "task_graph", "l21"])
def test_a_task_without_rows_is_still_in_the_penalty(model, shape):
    X, y, tasks = make_arrays(shape)
    penalty, kept = MODELS[model](TaskData(X, y, tasks), "hinge").penalty, tasks != 3
    data = TaskData(X[kept], y[kept], tasks[kept], all_tasks=range(4))
    problem = Problem(data, "hinge", penalty, np.ones(kept.sum()), fit_intercept=True)
    W, b = cp.Variable((X.shape[1], 4)), cp.Variable(3)
    value, constraints = reference.penalty_form(penalty, W)
    for t in range(3):
        value += cp.sum(cp.pos(1 - cp.multiply(y[tasks == t], X[tasks == t] @ W[:, t] + b[t])))
    expected = cp.Problem(cp.Minimize(value), constraints).solve(cp.CLARABEL)
    for form in reference.available_forms(problem):
        solution = reference.solve(problem, form=form)
        assert solution.objective == pytest.approx(expected, rel=1e-6)
        assert solution.W.shape[1] == 4
        # At the mean row, the task without rows predicts between the others.
        levels = X[kept].mean(axis=0) @ solution.W + solution.intercept
        assert levels[:3].min() < levels[3] < levels[:3].max()
