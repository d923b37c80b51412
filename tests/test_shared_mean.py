"""A shared mean beside each kind of task kernel."""

import itertools
import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from cases import KERNEL, LOSSES, SINGULAR_KERNEL, make_arrays, make_data, reference_objective
from mtlcvx import LearnedTaskKernel, Problem, TaskData, losses
from mtlcvx import penalties as P
from mtlcvx.solvers.interior_point import kernel_newton, systems

DEVIATIONS = {
    "ridge": P.Ridge(0.2),
    "mtrl": P.Ridge(0.02) + P.TaskCovariance(0.1, 4),
    "trace_norm": P.TraceNorm(0.15),
    "clustered": P.Clustered(0.2, 0.03, 2),
    "mean_regularized": P.MeanRegularized(0.2) + P.Ridge(0.1),
    "asap": P.TaskClustering(0.05),
    "asap_linked": P.TaskClustering(0.05, ((0, 3),), ((0, 1),)) + P.Ridge(0.1),
    "kernel": P.TaskKernel(0.1, KERNEL),
    "singular_kernel": P.TaskKernel(0.1, SINGULAR_KERNEL),
}
ON_EITHER_SIDE = list(DEVIATIONS)[:5]
LEARNED = ["mtrl", "clustered", "asap"]


def with_mean(name, loss="squared", shape="tall", mean_first=True, **options):
    terms = (P.Pooled(0.3), DEVIATIONS[name])[:: 1 if mean_first else -1]
    return Problem(make_data(shape, loss), loss, P.Decomposed(*terms), **options)


def assert_brackets(problem, exact, solver):
    for max_iter in (1, 3, 10, 1000):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fast = mtlcvx.solve(problem, solver=solver, max_iter=max_iter)
        assert fast.lower_bound <= exact.objective + 1e-11 * exact.scale
        assert abs(reference_objective(problem, fast) - fast.objective) <= 1e-7 * fast.scale
    assert fast.converged and abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    return fast


@pytest.mark.parametrize(("number", "name"), list(enumerate(DEVIATIONS)))
@pytest.mark.parametrize("loss", LOSSES)
def test_each_kernel_method_agrees_with_the_reference(number, name, loss, monkeypatch):
    turn = number + LOSSES.index(loss)  # Shapes, orders and intercepts take turns.
    problem = with_mean(
        name, loss, ("tall", "wide")[turn % 2], turn % 4 < 2, fit_intercept=turn % 3 > 0
    )
    exact = mtlcvx_reference.solve(problem)
    assert_brackets(problem, exact, "dual_descent")
    kinds = [systems.AllRows, systems.AllWeights] + [systems.TaskBlocks] * (name in ON_EITHER_SIDE)
    for kind in kinds:
        monkeypatch.setattr(kernel_newton, "cheapest_system", lambda _, kind=kind: (0.0, kind))
        assert assert_brackets(problem, exact, "interior_point").n_iter <= 20


@pytest.mark.parametrize(
    "loss",
    [
        losses.Huber(0.5),
        losses.Quantile(0.8),
        losses.EpsilonInsensitive(0.3),
        "poisson",
        "square_root",
    ],
    ids=str,
)
def test_the_other_losses_agree(loss):
    X, y, tasks = make_arrays("tall", "squared")
    penalty = P.Decomposed(P.Pooled(0.3), DEVIATIONS["mtrl"])
    problem = Problem(
        TaskData(X, np.round(2 * np.abs(y)), tasks), loss, penalty, fit_intercept=True
    )
    exact = mtlcvx_reference.solve(problem)
    for solver in ("auto", "dual_descent"):
        assert_brackets(problem, exact, solver)


@pytest.mark.parametrize("solver", ["interior_point", "dual_descent", "splitting"])
@pytest.mark.parametrize("name", ["ridge", *LEARNED])
def test_the_parts_and_the_task_matrix_are_those_of_the_reference(name, solver):
    problem = with_mean(name, shape="wide")
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, solver=solver, tol=1e-10)
    mean, deviations = fast.parts
    assert np.ptp(mean, axis=1).max() == 0
    np.testing.assert_allclose(mean + deviations, fast.W, atol=1e-14)
    np.testing.assert_allclose(fast.parts, exact.parts, atol=1e-3)
    if name == "ridge":
        assert fast.task_matrix is None and exact.task_matrix is None
    else:
        np.testing.assert_allclose(fast.task_matrix, exact.task_matrix, atol=3e-3)


@pytest.mark.parametrize("solver", ["auto", "dual_descent", "splitting"])
def test_a_kernel_written_in_cvxpy_matches_the_built_in_one(solver):
    written = LearnedTaskKernel(lambda K: [K >= 0, cp.diag(K) == 1], lambda K: 0.05 * cp.sum(K))
    problem = with_mean("asap", "logistic", "wide")
    built_in = mtlcvx.solve(problem, tol=1e-9)
    found = mtlcvx.solve(problem.with_penalty(P.Decomposed(P.Pooled(0.3), written)), solver=solver)
    assert found.converged and found.objective == pytest.approx(built_in.objective, rel=2e-6)
    np.testing.assert_allclose(found.task_matrix, built_in.task_matrix, atol=1e-2)


def test_a_ridge_on_the_whole_of_w_is_not_taken_for_one_on_the_deviations():
    problem = with_mean("mtrl")
    problem = problem.with_penalty(problem.penalty + P.Ridge(0.5))
    assert_brackets(problem, mtlcvx_reference.solve(problem), "auto")


@pytest.mark.parametrize("name", LEARNED)
def test_a_warm_start_saves_sweeps(name):
    problem = with_mean(name, "hinge")
    rough = mtlcvx.solve(problem, solver="dual_descent", tol=1e-5)
    assert mtlcvx.solve(problem, solver="dual_descent", warm_start=rough).n_iter < rough.n_iter


@pytest.mark.parametrize(("shape", "mean_first"), [("tall", True), ("wide", False)])
@pytest.mark.parametrize("name", LEARNED)
def test_certify_judges_w_with_or_without_the_matrix_and_the_parts(name, shape, mean_first):
    problem = with_mean(name, shape=shape, mean_first=mean_first)
    best = mtlcvx.solve(problem, tol=1e-10)
    for matrix, parts in itertools.product([None, best.task_matrix], [None, best.parts]):
        report = mtlcvx.certify(problem, best.W, task_matrix=matrix, parts=parts)
        assert report.verdict == "optimal"
        scaled = parts and tuple(1.1 * part for part in parts)
        report = mtlcvx.certify(
            problem, 1.1 * best.W, task_matrix=matrix, parts=scaled, diagnose=False
        )
        assert report.verdict == "suboptimal"


@pytest.mark.parametrize("name", LEARNED)
def test_certify_blames_a_wrong_matrix_or_a_wrong_mean(name):
    problem = with_mean(name)
    best = mtlcvx.solve(problem, solver="dual_descent", tol=1e-10)
    flat = np.eye(4) * np.trace(best.task_matrix) / 4
    assert mtlcvx.certify(problem, best.W, task_matrix=flat).slips[0].kind == "task_matrix"
    mean, _ = best.parts
    halved = mtlcvx.certify(problem, best.W, parts=(mean / 2, best.W - mean / 2))
    assert halved.slips[0].kind == "parts"
    unshared = mtlcvx.certify(problem, best.W, parts=(best.W, 0 * best.W))
    assert unshared.verdict == "infeasible" and "Pooled" in unshared.violation


def test_certify_finds_a_summed_loss():
    problem = with_mean("mtrl", shape="wide")
    summed = mtlcvx.solve(problem.with_weights(np.ones(problem.data.n_rows)), tol=1e-9)
    assert mtlcvx.certify(problem, summed.W).slips[0].kind == "summed_loss"


@pytest.mark.parametrize("n_features", [3, 24])
def test_an_estimator_reports_the_matrix_of_the_deviations(n_features):
    X, y, tasks = make_arrays("tall", "squared", n_features=n_features)
    penalty = P.Decomposed(P.Pooled(0.3), DEVIATIONS["mtrl"])
    model = mtlcvx.MultiTaskRegressor(penalty, task_column=0).fit(np.column_stack([tasks, X]), y)
    np.testing.assert_allclose(model.task_matrix_, model.solution_.task_matrix, atol=1e-7)


ALIKE = {
    "shared_mean": P.Decomposed(P.Pooled(30.0), P.Ridge(1.0)),
    "mean_regularized": P.MeanRegularized(1.0) + P.Ridge(0.01),
    "pooled": P.Pooled(30.0),
    "independent": P.Ridge(1.0),
}


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("name", ALIKE)
def test_tasks_that_are_treated_alike_need_no_matrix_of_tasks(name, shape):
    n_tasks, rng = 4_000, np.random.default_rng(0)
    tasks = np.arange(n_tasks).repeat(5)
    X = rng.normal(size=(len(tasks), 3))
    if shape == "wide":
        X = sparse.random_array((len(tasks), 100), density=0.03, rng=rng, format="csr")
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(tasks))
    problem = Problem(TaskData(X, y, tasks), "squared", ALIKE[name], fit_intercept=True)
    solver = "interior_point" if shape == "tall" else "dual_descent"
    mtlcvx.solve(problem, solver=solver, tol=1.0)  # Compiling is not counted.
    tracemalloc.start()
    solution = mtlcvx.solve(problem, solver=solver)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.converged and peak < 8 * n_tasks**2 / 2
