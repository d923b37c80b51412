"""Degenerate and badly scaled problems have known answers, which both solvers must give."""

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import LinearSVC

import mtlcvx
import mtlcvx_reference
from cases import LOSSES, SIZES, by_task, make_arrays, make_data, reference_objective
from mtlcvx import TaskData, formulations


@pytest.fixture(params=["fast", "reference"])
def solve(request):
    def checked(problem):
        if request.param == "fast":
            solution = mtlcvx.solve(problem, tol=1e-7)
        else:
            solution = mtlcvx_reference.solve(problem)
        assert solution.converged
        assert np.isfinite(solution.W).all() and np.isfinite(solution.intercept).all()
        error = reference_objective(problem, solution) - solution.objective
        assert abs(error) <= 1e-7 * solution.scale
        return solution

    return checked


def svms(data, ridge):
    """The optimum of independent SVMs on each task's mean hinge loss, according to liblinear."""
    total = 0.0
    for X, y in zip(*by_task(data), strict=True):
        settings = {"loss": "hinge", "fit_intercept": False, "tol": 1e-10, "max_iter": 10**7}
        w = LinearSVC(C=1 / (ridge * len(y)), random_state=0, **settings).fit(X, y).coef_[0]
        total += np.maximum(1 - y * (X @ w), 0).mean() + ridge / 2 * w @ w
    return total


def close(value):
    return pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize("shape", SIZES)
def test_one_task_is_an_svm(solve, shape):
    data = make_data(shape, sizes=(12,))
    mtrl, asap = solve(formulations.mtrl(data, 0.02, 0.1)), solve(formulations.asap(data, 0.5, 0.3))
    assert mtrl.objective == close(svms(data, 0.02 + 0.1))
    assert asap.objective == close(0.5 * 12 * svms(data, 1 / (0.5 * 12)) + 0.3)
    np.testing.assert_allclose([mtrl.task_matrix, asap.task_matrix], np.ones((2, 1, 1)))


def test_one_feature_decouples_mtrl(solve):
    data = make_data(n_features=1)
    assert solve(formulations.mtrl(data, 0.02, 0.1)).objective == close(svms(data, 0.02 + 0.1 / 4))


@pytest.mark.parametrize("shape", SIZES)
def test_two_identical_tasks_are_one(solve, shape):
    X, y, _ = make_arrays(shape, sizes=(12,))
    twins = TaskData.from_tasks([X, X], [y, y])
    assert solve(formulations.mtrl(twins, 0.02, 0.1)).objective == close(svms(twins, 0.02 + 0.05))
    assert solve(formulations.asap(twins, 0.5, 1e-3)).task_matrix[0, 1] == pytest.approx(
        1, abs=1e-4
    )


MODELS = {
    "mtrl": lambda data, loss, **options: formulations.mtrl(data, 0.02, 0.1, loss, **options),
    "asap": lambda data, loss, **options: formulations.asap(data, 0.5, 0.05, loss, **options),
}


def with_a_one_class_task(shape, n_rows):
    X, y, tasks = make_arrays(shape, sizes=(8, 9, 7, n_rows))
    return TaskData(X, np.where(tasks == 3, -1.0, y), tasks)


@pytest.mark.parametrize("n_rows", [1, 6])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("model", MODELS)
def test_a_one_class_task_is_well_posed_without_an_intercept(solve, model, loss, shape, n_rows):
    problem = MODELS[model](with_a_one_class_task(shape, n_rows), loss)
    plain = mtlcvx_reference.formulate(problem).solve(solver="CLARABEL")
    assert solve(problem).objective == close(plain)


@pytest.mark.parametrize("n_rows", [1, 6])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES[:3])
def test_a_one_class_task_with_an_intercept_costs_nothing(solve, loss, shape, n_rows):
    data = with_a_one_class_task(shape, n_rows)
    others = data.subset(data.task_index < 3)
    # The task drops out, but for its share of tr Omega = T and its diagonal entry of E.
    mtrl = solve(formulations.mtrl(data, 0.02, 0.1, loss, fit_intercept=True))
    without = solve(formulations.mtrl(others, 0.02, 0.1 * 3 / 4, loss, fit_intercept=True))
    assert mtrl.objective == close(without.objective)
    assert mtrl.predict(data)[data.task_index == 3].max() <= -1
    asap, without = (solve(MODELS["asap"](d, loss, fit_intercept=True)) for d in (data, others))
    assert asap.objective == close(without.objective + 0.05)


@pytest.mark.parametrize("loss", LOSSES[:3])
def test_one_class_in_every_task_gives_zero_weights(solve, loss):
    X, _, tasks = make_arrays()
    solution = solve(MODELS["mtrl"](TaskData(X, tasks % 2, tasks), loss, fit_intercept=True))
    assert solution.objective <= 1e-15 and np.abs(solution.W).max() <= 1e-7
    np.testing.assert_array_equal(np.sign(solution.intercept), [-1, 1, -1, 1])


@pytest.mark.parametrize("shape", SIZES)
def test_a_task_without_features_has_no_weights(solve, shape):
    X, y, tasks = make_arrays(shape)
    solution = solve(MODELS["mtrl"](TaskData(X * (tasks != 1)[:, None], y, tasks), "hinge"))
    np.testing.assert_allclose(solution.W[:, 1], 0, atol=1e-7)
    np.testing.assert_allclose(solution.task_matrix[1], 0, atol=1e-7)


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES)
def test_zero_weights_give_the_identity_for_omega(solve, loss, shape):
    X, y, tasks = make_arrays(shape)
    X = np.round(8 * X) / 8  # The two copies of a row then cancel exactly, in any order.
    contradictory = TaskData(np.r_[X, X], np.r_[y, -y], np.r_[tasks, tasks])
    solution = solve(MODELS["mtrl"](contradictory, loss))
    assert not solution.W.any()
    np.testing.assert_array_equal(solution.task_matrix, np.eye(4))


def test_all_zero_features_give_zero_weights(solve):
    X, y, tasks = make_arrays("wide")
    solution = solve(MODELS["mtrl"](TaskData(0 * X, y, tasks), "hinge"))
    assert solution.objective == close(4.0) and not solution.W.any()


def test_lambda1_zero_is_well_posed_with_a_singular_omega(solve):
    data = make_data()
    paper = mtlcvx_reference.mtrl(*by_task(data), 0.0, 0.1)
    paper.solve(solver="CLARABEL")
    solution = solve(formulations.mtrl(data, 0.0, 0.1))
    assert solution.objective == close(paper.solution.opt_val)
    assert np.linalg.matrix_rank(solution.task_matrix, tol=1e-9) <= data.n_features < data.n_tasks


@pytest.mark.parametrize("shape", SIZES)
def test_lambda2_zero_gives_independent_svms(solve, shape):
    data = make_data(shape)
    assert solve(formulations.mtrl(data, 0.05, 0.0)).objective == close(svms(data, 0.05))


@pytest.mark.parametrize("shape", SIZES)
def test_no_regularisation_is_a_linear_program_for_the_reference_alone(shape):
    data, expected = make_data(shape), 0.0
    for X, y in zip(*by_task(data), strict=True):
        n, D = X.shape
        cost, margins = np.r_[np.zeros(D), np.full(n, 1 / n)], np.c_[y[:, None] * X, np.eye(n)]
        bounds = [(None, None)] * D + [(0, None)] * n
        expected += linprog(cost, -margins, -np.ones(n), bounds=bounds).fun
    problem = formulations.mtrl(data, 0.0, 0.0)
    assert mtlcvx_reference.solve(problem).objective == close(expected)
    with pytest.raises(ValueError, match="no regularisation"):
        mtlcvx.solve(problem)


RESCALED = {
    "mtrl": lambda data, s, loss: formulations.mtrl(data, 0.02 * s**2, 0.1 * s**2, loss),
    "asap": lambda data, s, loss: formulations.asap(data, 0.5 / s**2, 0.05 / s**2, loss),
    "l21": lambda data, s, loss: formulations.l21(data, 0.1 * s, loss),
    "trace_norm": lambda data, s, loss: formulations.trace_norm(data, 0.15 * s, loss),
}


@pytest.mark.parametrize("s", [1e-6, 1e3, 1e6])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("model", RESCALED)
def test_the_units_of_the_features_do_not_matter(solve, model, loss, shape, s):
    X, y, tasks = make_arrays(shape, loss)
    usual = solve(RESCALED[model](TaskData(X, y, tasks), 1.0, loss))
    scaled = solve(RESCALED[model](TaskData(s * X, y, tasks), s, loss))
    assert scaled.objective * (s**2 if model == "asap" else 1) == close(usual.objective)
    if usual.task_matrix is not None:
        np.testing.assert_allclose(scaled.task_matrix, usual.task_matrix, atol=5e-3)


@pytest.mark.parametrize("s", [1e-6, 1e6])
@pytest.mark.parametrize("shape", SIZES)
def test_the_units_and_origin_of_the_targets_do_not_matter(solve, shape, s):
    X, y, tasks = make_arrays(shape, "squared")
    usual, moved = (
        solve(MODELS["mtrl"](TaskData(rows, targets, tasks), "squared", fit_intercept=True))
        for rows, targets in [(X, y), (X + 100, s * (y + 1e4))]
    )
    assert moved.objective / s**2 == close(usual.objective)
