"""What `solve` promises beside the optimum: limits, history, warm starts, and honest bounds."""

import copy
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from cases import GENERAL_METHODS, LOSSES, MODELS, make_arrays, make_data
from mtlcvx import Status, TaskData, formulations, penalties
from mtlcvx.solvers import auto
from mtlcvx.solvers.costs import step_costs
from mtlcvx.solvers.splitting.working_set import uses_working_sets


def objective_of(problem, solution):
    return problem.task_losses(solution.W, solution.intercept).sum() + problem.penalty.value(
        solution.W
    )


@pytest.mark.parametrize("solver", GENERAL_METHODS)
@pytest.mark.parametrize("model", ["mtrl", "asap", "trace_norm_ridge"])
@pytest.mark.parametrize(
    ("limit", "status"),
    [({"max_iter": 2}, Status.ITERATION_LIMIT), ({"time_limit": 0}, Status.TIME_LIMIT)],
)
def test_a_limit_returns_true_bounds_and_warns(solver, model, limit, status):
    problem = MODELS[model](make_data("wide"), "hinge", fit_intercept=True)
    optimum = mtlcvx_reference.solve(problem).objective
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        solution = mtlcvx.solve(problem, solver=solver, **limit)
    assert solution.status is status
    assert not solution.converged
    assert solution.n_iter <= 2
    assert -np.inf < solution.lower_bound < optimum < solution.objective < np.inf


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_method_that_applies_reaches_the_same_optimum(model, loss):
    problem = MODELS[model](make_data("tall", loss, seed=3), loss)
    costs = step_costs(problem)
    solutions = [mtlcvx.solve(problem, solver=name) for name in costs if costs[name] < np.inf]
    assert len(solutions) >= 2
    assert max(s.lower_bound for s in solutions) <= min(s.objective for s in solutions) + 1e-12


@pytest.mark.parametrize("solver", GENERAL_METHODS)
def test_a_full_history_has_every_iteration_and_closes(solver):
    solution = mtlcvx.solve(MODELS["mtrl"](make_data(), "hinge"), solver=solver, full_history=True)
    history = solution.history
    np.testing.assert_array_equal(history.iteration, np.arange(1, solution.n_iter + 1))
    assert (np.diff(history.upper) <= 0).all()
    assert (np.diff(history.lower) >= 0).all()
    assert (history.upper[-1], history.lower[-1]) == (solution.objective, solution.lower_bound)


@pytest.mark.parametrize("solver", ["splitting", "dual_descent"])
def test_a_warm_start_saves_iterations(solver):
    data = make_data("wide")
    near = mtlcvx.solve(formulations.mtrl(data, 0.1, 1.0001), solver=solver, tol=1e-9)
    before, problem = near.W.copy(), formulations.mtrl(data, 0.1, 1.0)
    cold = mtlcvx.solve(problem, solver=solver, full_history=True)
    warm = mtlcvx.solve(problem, solver=solver, warm_start=near, full_history=True)
    assert warm.n_iter < cold.n_iter
    assert mtlcvx.solve(problem, warm_start=near.W).objective == pytest.approx(cold.objective, 2e-6)
    np.testing.assert_array_equal(near.W, before)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_single_shot_gives_its_own_answer_whatever_the_warm_start():
    problem = MODELS["asap"](make_data(), "hinge")
    cold = mtlcvx.solve(problem, solver="single_shot")
    warm = mtlcvx.solve(problem, solver="single_shot", warm_start=mtlcvx.solve(problem))
    assert not warm.converged
    np.testing.assert_array_equal(warm.W, cold.W)


def test_progress_shows_the_gap_only_when_asked(capsys):
    problem = MODELS["mtrl"](make_data(), "hinge")
    mtlcvx.solve(problem)
    assert capsys.readouterr() == ("", "")
    mtlcvx.solve(problem, progress=True)
    assert "gap" in capsys.readouterr().err


def test_ctrl_c_stops_the_solve():
    steps = []

    def interrupted(problem, start):
        for step in auto.METHODS["splitting"](problem, start):
            steps.append(step)
            if len(steps) == 3:
                os.kill(os.getpid(), signal.SIGINT)
            yield step

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        mtlcvx.solve(MODELS["mtrl"](make_data(), "hinge"), solver=interrupted, tol=1e-12)
    signal.signal(signal.SIGINT, previous)
    assert len(steps) == 3


def test_a_later_process_neither_compiles_nor_imports_cvxpy():
    script = """
import sys, numba.core.event, mtlcvx
data = mtlcvx.TaskData([[1, 0], [0, 1], [1, 1], [2, 1]], [1, 0, 1, 0], [0, 0, 1, 1])
with numba.core.event.install_recorder("numba:compile") as compilations:
    assert mtlcvx.solve(mtlcvx.formulations.asap(data, 1, 0.1)).converged
slow_to_import = {"cvxpy", "sklearn", "matplotlib", "scipy.optimize"}
print(len(compilations.buffer), slow_to_import & set(sys.modules))
"""
    for _ in range(2):
        ran = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        )
    assert ran.stdout == "0 set()\n"


@pytest.mark.parametrize("model", ["mtrl", "asap", "trace_norm", "l21"])
def test_wide_sparse_data_is_never_made_dense(model):
    rng = np.random.default_rng(0)
    n_rows, n_features = 12_000, 1_000_000  # 96 GB, were it dense.
    columns = (n_features * rng.random((n_rows, 6)) ** 6).astype(int)
    X = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(n_rows + 1) * 6), (n_rows, n_features)
    )
    data = TaskData(X, (columns < 10).any(axis=1), np.arange(n_rows) % 3)
    problem = (
        formulations.l21(data, 0.003, "logistic")
        if model == "l21"
        else MODELS[model](data, "logistic")
    )
    assert mtlcvx.solve(problem).converged


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize(
    "penalty",
    [
        penalties.L21(0.2),
        penalties.L1(0.1) + penalties.Ridge(0.01),
        penalties.Fused(0.05) + penalties.L1(0.05) + penalties.L21(0.1),
        penalties.MeanRegularized(0.5) + penalties.L1(0.1),
        penalties.Decomposed(penalties.L1Inf(0.4), penalties.L1(0.2)),
    ],
    ids=repr,
)
def test_working_sets_find_the_optimum_of_all_the_features(penalty, storage):
    data = make_data("wide", "logistic", storage=storage, sizes=(9, 8, 10), n_features=260)
    problem = mtlcvx.Problem(data, "logistic", penalty, fit_intercept=True)
    assert uses_working_sets(problem)
    solution = mtlcvx.solve(problem, solver="splitting")
    assert solution.objective == pytest.approx(mtlcvx_reference.solve(problem).objective, 1.1e-6)
    assert 0 < solution.W.any(axis=1).sum() < data.n_features / 2


@pytest.mark.parametrize("n_features", [6, 90])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_shared_x_gives_the_answer_of_its_stacked_copies(n_features, fit_intercept):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, n_features)), rng.normal(size=(30, 4))
    both = TaskData.from_shared(X, Y), TaskData.from_tasks([X] * 4, Y.T)
    shared, stacked = (
        mtlcvx.solve(formulations.l21(d, 0.2, fit_intercept=fit_intercept), tol=1e-10) for d in both
    )
    np.testing.assert_allclose(shared.W, stacked.W, atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "sparse_interior_point"])
def test_dropped_features_are_exactly_zero(solver):
    problem = formulations.l21(make_data("wide"), 0.3, "hinge")
    exact = np.abs(mtlcvx_reference.solve(problem).W).max(axis=1) > 1e-5
    assert 0 < exact.sum() < len(exact)
    np.testing.assert_array_equal(
        mtlcvx.solve(problem, solver=solver, tol=1e-8).W.any(axis=1), exact
    )


def test_empty_columns_do_not_count_as_free_weights():
    X, y, tasks = make_arrays()
    padded = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 5_000))])
    plain, wide = (
        mtlcvx.solve(formulations.mean_regularized(TaskData(rows, y, tasks), 0.1, "logistic"))
        for rows in (X, padded)
    )
    assert wide.objective == pytest.approx(plain.objective, 2e-6)


def test_changed_data_is_not_solved_from_a_stale_cache():
    data = make_data(loss="squared")
    first = formulations.mtrl(data, 0.1, 0.1, "squared")
    before = mtlcvx.solve(first).objective
    with pytest.raises(ValueError, match="read-only"):
        data.X *= 10
    data.X = 10 * data.X
    second = formulations.mtrl(data, 0.1, 0.1, "squared")
    assert mtlcvx.solve(second).objective == pytest.approx(
        mtlcvx_reference.solve(second).objective, 2e-6
    )
    assert objective_of(first, mtlcvx.solve(first)) == pytest.approx(before)


@pytest.mark.parametrize("name", ["penalty", "weights", "fit_intercept", "loss", "data"])
def test_a_problem_cannot_change(name):
    problem = copy.copy(MODELS["l21"](make_data(), "hinge"))
    with pytest.raises(AttributeError, match=f"{name} cannot change"):
        setattr(problem, name, getattr(problem, name))
    with pytest.raises(ValueError, match="read-only"):
        problem.weights[0] = 2


def test_a_gap_lost_in_the_rounding_of_kappa_is_not_convergence():
    X, y, tasks = make_arrays(loss="squared")
    with pytest.warns(ConvergenceWarning):
        solution = mtlcvx.solve(formulations.asap(TaskData(X, 1e-9 * y, tasks), 1, -1, "squared"))
    assert solution.status is Status.STALLED
    assert solution.gap > 0
    assert solution.n_iter < 5_000


@pytest.mark.parametrize("model", ["mtrl", "asap", "l21"])
def test_intercepts_absorb_a_timestamp(model):
    X, y, tasks = make_arrays()
    X[:, 0] = np.round(8 * X[:, 0]) / 8  # Exact beside the offset.
    plain, stamped = (
        MODELS[model](
            TaskData(X + np.array([offset, 0, 0]), y, tasks), "logistic", fit_intercept=True
        )
        for offset in (0, 1.7e12)
    )
    expected, solution = mtlcvx.solve(plain), mtlcvx.solve(stamped)
    assert solution.objective == pytest.approx(expected.objective, 2e-6)
    assert solution.lower_bound <= expected.objective + 1e-12
    np.testing.assert_allclose(
        solution.predict(stamped.data), expected.predict(plain.data), atol=0.01
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_objective_is_that_of_the_returned_point_despite_cancellation():
    X, y, tasks = make_arrays(loss="squared")
    problem = formulations.pooled(
        TaskData(1e6 * X, y, tasks), 0.01, fit_intercept=True, average=False
    )
    solution = mtlcvx.solve(problem, solver="dual_descent", max_iter=300)
    assert solution.objective == pytest.approx(objective_of(problem, solution), 1e-9)


def test_an_ordered_categorical_orders_the_tasks():
    X, y, tasks = make_arrays(loss="squared")
    names = ["low", "mid", "high", "top"]
    named = TaskData(X, y, pd.Categorical.from_codes(tasks, names, ordered=True))
    assert named.tasks.tolist() == names
    np.testing.assert_array_equal(named.task_index, tasks)


def test_reordered_columns_are_not_predicted():
    X, y, tasks = make_arrays()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    solution = mtlcvx.solve(MODELS["mtrl"](TaskData(frame, y, tasks), "hinge"))
    with pytest.raises(ValueError, match="training columns"):
        solution.predict(TaskData(frame[["b", "a", "c"]], y, tasks))


def test_given_matrices_are_read_at_their_own_precision():
    with pytest.raises(ValueError, match="too far apart"):
        penalties.TaskGraph(1.0, np.diag([1e14, 1, 1], 1) + np.diag([1e14, 1, 1], -1))
    root = np.random.default_rng(0).normal(size=(4, 2))
    precision = penalties.TaskKernel(1.0, (root @ root.T).astype(np.float32)).directions(4)[0]
    assert np.isfinite(precision).sum() == 2


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda data: formulations.temporal(data, 1.0), (20_000, 2_000)),
        (lambda data: formulations.fused(data.merged(np.arange(5000) % 3), 1.0), (5_000, 5_000)),
        (formulations.kappa_max, (20_000, 2)),
        (lambda data: formulations.asap(data, 1, 1), (5_000, 2)),
        (lambda data: formulations.sparse_low_rank(data, 1, 1), (100, 300_000)),
    ],
)
def test_what_would_exhaust_memory_is_refused(build, shape):
    data = TaskData(sparse.eye_array(*shape), np.arange(shape[0]) % 2, np.arange(shape[0]))
    with pytest.raises(ValueError, match="limit"):
        mtlcvx.solve(build(data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "newton"}, "solver must be one of"),
        ({"solver": "dual_descent"}, "cannot solve"),
        ({"tol": 0}, "tol"),
        ({"time_limit": -1}, "time_limit"),
        ({"warm_start": np.zeros((4, 3))}, "warm_start has shape"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mtlcvx.solve(MODELS["l21"](make_data(), "hinge"), **options)


def test_working_sets_are_certified_on_all_the_features_only_at_the_end():
    data = make_data("wide", "logistic", storage="sparse", sizes=(9, 8, 10), n_features=260)
    solution = mtlcvx.solve(
        mtlcvx.Problem(data, "logistic", penalties.L21(0.1)), solver="splitting"
    )
    assert solution.converged and solution.W.any() and len(solution.history.iteration) == 1
