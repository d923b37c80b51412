"""Penalties from building blocks: factors, groups, bounds, balls, multiples and sums."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from agreement import assert_agrees
from cases import FACTORS, KERNEL, RING, make_arrays, make_data
from mtlcvx import Problem, formulations, losses
from mtlcvx import penalties as P
from mtlcvx.solvers.splitting.working_set import uses_working_sets
from test_iteration_counts import words

FREE = FACTORS[:3]  # The first feature is unpenalised.
TREE = [[0, 1, 2, 3], [0, 1], [2, 3], [0], [1]]
TWO_PARTS = np.kron(np.eye(2), [[0, 1], [1, 0]])
BLOCKS = {
    "l1_factors": P.L1(0.05, factors=FREE),
    "ridge_factors": P.Ridge(0.2, factors=FREE),
    "tree": P.GroupNorm(0.04, TREE),
    "some_tasks": P.GroupNorm(0.1, [[0, 1], [1, 2]], [[0, 1]]),
    "non_negative_alone": P.Bounds(lower=0.0),
    "non_negative_free": P.L21(0.1, factors=FREE) + P.Bounds(lower=0.0),
    "away_from_zero": P.Bounds([[0.2], [-1.0], [-np.inf]], [1, 1, 0.5, np.inf]) + P.L1(0.05),
    "ball": P.Ball(P.L21(2.0, factors=FREE), 3.0),
    "ball_of_groups": P.Ball(P.GroupNorm(1.0, [[0, 1, 2], [2, 3]]), 2.0),
    "ball_of_differences": P.Ball(P.Fused(1.0), 0.8),
    "ball_and_bounds": P.Ball(P.L1(1.0), 2.5) + P.Bounds(lower=0.1) + P.TraceNorm(0.05),
    "graph_free": P.TaskGraph(0.2, TWO_PARTS) + P.L21(0.1, factors=FREE),
    "fused_non_negative": P.Fused(0.05) + P.Bounds(lower=0.0),
    "network": P.NetworkLasso(0.05, sparse.csr_array(RING)),
    "network_free": P.NetworkLasso(0.1, TWO_PARTS) + P.L1(0.05, factors=FREE),
    "graph_free_in_a_box": P.Bounds(-1, 1) + P.L21(0.1, factors=FREE) + P.TaskGraph(0.2, RING),
    "free_in_two": P.Bounds(lower=0.1) + P.L21(0.1, factors=FREE) + P.GroupNorm(0.05, [[0, 1]]),
    "mtrl_bounded": P.TaskCovariance(0.1, 4) + P.Bounds(-0.3, 0.3),
}


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_agree_with_the_reference(name, loss):
    assert_agrees(Problem(make_data(loss=loss), loss, BLOCKS[name], fit_intercept=True))


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_sparse_plus_a_ball_of_the_trace_norm_is_the_penalised_model_at_its_radius(loss):
    data = make_data(loss=loss)
    penalised = mtlcvx.solve(formulations.sparse_low_rank(data, 0.08, 0.05, loss), tol=1e-9)
    radius = np.linalg.norm(penalised.parts[0], "nuc")
    problem = Problem(data, loss, P.Decomposed(P.Ball(P.TraceNorm(1.0), radius), P.L1(0.05)))
    assert_agrees(problem)
    solution = mtlcvx.solve(problem)
    assert solution.objective == pytest.approx(penalised.objective - 0.08 * radius, rel=2e-6)
    assert np.linalg.norm(solution.parts[0], "nuc") <= radius * (1 + 1e-12)
    assert mtlcvx.certify(problem, solution.W, tol=1e-5).optimal


@pytest.mark.parametrize("loss", [losses.Quantile(0.3), "square_root", "poisson"], ids=str)
@pytest.mark.parametrize("name", ["tree", "away_from_zero", "ball"])
def test_blocks_take_the_other_losses(name, loss):
    X, y, tasks = make_arrays(loss="squared")
    assert_agrees(Problem(mtlcvx.TaskData(X, np.round(np.exp(y)), tasks), loss, BLOCKS[name]))


@pytest.mark.parametrize("solver", ["splitting", "sparse_interior_point"])
@pytest.mark.parametrize("name", BLOCKS)
def test_each_method_solves_blocks_and_certify_agrees(name, solver):
    problem = Problem(make_data(loss="logistic"), "logistic", BLOCKS[name])
    solution = mtlcvx.solve(problem, solver=solver, tol=1e-7)
    assert solution.converged
    assert mtlcvx.certify(problem, solution.W).optimal
    assert not mtlcvx.certify(problem, 0.7 * solution.W, diagnose=False).optimal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["splitting", "sparse_interior_point"])
@pytest.mark.parametrize("max_iter", [1, 4, 1000])
def test_returned_weights_meet_bounds_and_balls(solver, max_iter):
    penalty = P.L21(0.02) + P.Ball(P.L1(1.0), 2.0) + P.Bounds(0.1, 0.3)
    problem = Problem(make_data(), "hinge", penalty)
    W = mtlcvx.solve(problem, solver=solver, max_iter=max_iter).W
    assert W.min() >= 0.1 and W.max() <= 0.3 and np.abs(W).sum() <= 2.0 * (1 + 1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("order", [1, -1])
def test_a_part_stays_in_its_ball_when_bounds_move_the_weights(order):
    terms = [P.L1(0.5), P.Ball(P.TraceNorm(1.0), 0.1)][::order]
    problem = Problem(make_data(), "logistic", P.Bounds(lower=0.1) + P.Decomposed(*terms))
    solution = mtlcvx.solve(problem, solver="splitting", max_iter=2)
    assert solution.W.min() >= 0.1
    assert np.linalg.norm(solution.parts[::order][1], "nuc") <= 0.1 * (1 + 1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_iteration_is_spent_on_zero_where_bounds_exclude_it():
    problem = Problem(make_data(), "hinge", P.L21(100.0) + P.Bounds(lower=0.1))
    assert mtlcvx.solve(problem, max_iter=1).W.min() >= 0.1


@pytest.mark.parametrize(
    ("penalty", "matrix"), [(P.NetworkLasso, RING), (P.TaskGraph, RING), (P.TaskKernel, KERNEL)]
)
def test_a_table_with_the_tasks_in_another_order_is_refused(penalty, matrix):
    data = make_data()
    table, shuffled = pd.DataFrame(matrix, data.tasks, data.tasks), data.tasks[[2, 0, 1, 3]]
    in_order, plain = (Problem(data, "squared", penalty(0.1, given)) for given in (table, matrix))
    assert_allclose(mtlcvx.solve(in_order).W, mtlcvx.solve(plain).W)
    with pytest.raises(ValueError, match=r"another order than data\.tasks"):
        Problem(data, "hinge", penalty(0.1, table.loc[shuffled, shuffled]))


def test_constraints_that_contradict_each_other_give_no_weights():
    problem = Problem(make_data(), "hinge", P.Bounds(lower=1.0) + P.Ball(P.L1(1.0), 1.0))
    with pytest.raises(RuntimeError, match="may contradict each other"):
        mtlcvx.solve(problem, max_iter=10)


def test_certify_names_the_broken_constraint():
    problem = Problem(make_data(), "hinge", P.L21(0.02) + P.Bounds(lower=0.0))
    assert "Bounds" in mtlcvx.certify(problem, -np.ones((3, 4))).violation


def wide_blocks(D):
    factors = np.resize([1.0, 2.0, 0.5], D) * (np.arange(D) > 1)
    windows = [range(j, min(j + 6, D)) for j in range(0, D, 4)]
    return {
        "factors": P.L21(0.03, factors=factors),
        "bounds": P.L21(0.02) + P.Bounds(lower=0.0, upper=np.linspace(0.5, 3, D)[:, None]),
        "ball": P.Ball(P.L21(1.0), 10.0),
        "ball_and_norm": P.Ball(P.L1(1.0), 5.0) + P.L21(0.01),
        "tree": P.GroupNorm(0.01, TREE),
        "windows": P.GroupNorm(0.02, feature_groups=windows) + P.Ridge(0.001),
    }


@pytest.mark.parametrize("name", wide_blocks(1))
def test_blocks_get_working_sets_on_wide_sparse_data(name):
    data = words("squared", 4, 25, 500, 12)
    problem = Problem(data, "squared", wide_blocks(data.n_features)[name], fit_intercept=True)
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, solver="splitting")
    assert uses_working_sets(problem) and fast.converged and fast.n_iter < 400
    assert abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    assert fast.lower_bound <= exact.objective + 1e-11 * exact.scale
    assert 0 < fast.W.any(axis=1).sum() < data.n_features / 2


def test_the_network_lasso_merges_tasks_on_wide_sparse_data_beside_a_ridge():
    penalty = P.NetworkLasso(0.1, RING + 10 * TWO_PARTS) + P.Ridge(0.01)
    problem = Problem(words("squared", 4, 8, 5_000, 30), "squared", penalty)
    assert_agrees(problem)
    W = mtlcvx.solve(problem).W
    assert np.array_equal(W[:, 0], W[:, 1]) and W.any()


def test_too_many_unpenalised_weights_are_refused():
    data = words("squared", 2, 5, 50_000, 200)
    factors = 1.0 * (np.arange(data.n_features) > 4_000)
    with pytest.raises(ValueError, match="leaves 4,001 weights of a task unpenalised"):
        mtlcvx.solve(Problem(data, "squared", P.L1(0.1, factors=factors)))


@pytest.mark.parametrize(
    "penalty",
    [
        *(P.L21(0.1), P.Ridge(0.1, factors=FREE), P.TraceNorm(0.1) + P.Ridge(0.02)),
        *(P.TaskCovariance(0.1, 4), P.Clustered(0.2, 0.03, 2), P.TaskKernel(0.1, KERNEL)),
        *(P.TaskGraph(0.1, RING), P.Decomposed(P.Pooled(0.1), P.TaskClustering(0.02))),
        *(P.TaskClustering(0.02), P.Ball(P.L1(1.0), 1.0)),
        mtlcvx.LearnedTaskKernel(lambda K: [K <= 1], lambda K: 0.02 * K.trace()),
        mtlcvx.CvxpyPenalty(lambda W: 0.1 * cp.sum(cp.norm(W, 2, axis=1))),
        mtlcvx.LearnedFeatureKernel(lambda K: [K <= 1], lambda K: 0.02 * K.trace()),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_a_multiple_is_the_same_as_lighter_rows_and_keeps_its_method(penalty):
    data = make_data(loss="logistic")
    lighter = Problem(data, "logistic", penalty, weights=np.full(data.n_rows, 0.05))
    problem = Problem(data, "logistic", np.float64(4) * penalty, np.full(data.n_rows, 0.2))
    expected, found = mtlcvx.solve(lighter), mtlcvx.solve(problem)
    assert found.converged and found.solver == expected.solver
    assert found.objective == pytest.approx(4 * expected.objective, rel=3e-6)
    if expected.task_matrix is not None:
        assert_allclose(found.task_matrix, expected.task_matrix, atol=0.03)
    if isinstance(penalty, P.TaskClustering):
        assert mtlcvx.certify(problem, found.W, task_matrix=found.task_matrix, tol=1e-5).optimal
        descent = mtlcvx.solve(problem, solver="dual_descent")
        assert descent.objective == pytest.approx(found.objective, rel=3e-6)


def test_arithmetic():
    assert 2 * P.L21(0.25, factors=FREE) == P.L21(0.5, factors=FREE) != P.L21(0.5)
    assert sum([P.L1(1.0), P.L21(1.0) * 3]).terms == (P.L1(1.0), P.L21(3.0))
    assert (0 * P.Pooled(1.0)).is_zero
    with pytest.raises(ValueError, match="multiple must be a finite number >= 0"):
        -1 * P.L1(1.0)
    with pytest.raises(TypeError):
        P.L1(1.0) * P.L1(1.0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: P.L1(1.0, factors=[1, -1, 1]), "feature 1 has -1"),
        (lambda: P.Ridge(1.0, factors=[1, np.nan, 1]), "factors holds NaN in row 1"),
        (lambda: P.L21(1.0, factors=[1, 1]), "2 factors for 3 features"),
        (lambda: P.GroupNorm(1.0, [0, 1]), "list of lists"),
        (lambda: P.GroupNorm(1.0, [[0, 4]]), "position 4, but there are 4 tasks"),
        (lambda: P.GroupNorm(1.0, [[0], []]), "no empty one"),
        (lambda: P.GroupNorm(1.0, feature_groups=[[True, False]]), "must hold positions"),
        (lambda: P.GroupNorm(1.0, feature_groups=[[1, 1]]), "position twice"),
        (lambda: P.Bounds(lower=[0, 0, 0]), "give a column"),
        (lambda: P.Bounds(1.0, 0.0), "lower is above upper"),
        (lambda: P.Bounds(upper=np.nan), "upper must hold numbers"),
        (lambda: P.Ball(P.L1(1.0), -1.0), "radius must be"),
    ],
)
def test_bad_blocks_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        Problem(make_data(), "hinge", build())


@pytest.mark.parametrize(
    "norm", [P.L21(1.0, factors=FREE), P.GroupNorm(1.0, [[0, 1, 2], [1, 3]], [[0, 1], [1, 2]])]
)
def test_alpha_max_is_where_a_path_leaves_zero(norm):
    problem = Problem(make_data(loss="logistic"), "logistic", norm, fit_intercept=True)
    top = formulations.alpha_max(problem)
    above, below = mtlcvx.path(problem, [1.01 * top * norm, 0.99 * top * norm], tol=1e-9)
    assert norm.value(above.W) == 0 < norm.value(below.W)


def test_estimators_save_and_load_models_with_blocks(tmp_path):
    def formulation(data, loss="squared", **options):
        penalty = 2 * BLOCKS["tree"] + BLOCKS["ball"] + P.Bounds(lower=0.0)
        return formulations.independent(data, 1.0, loss, **options).with_penalty(penalty)

    X, y, tasks = make_arrays(loss="squared")
    X = np.column_stack([tasks, X])
    model = mtlcvx.MultiTaskRegressor(formulation, task_column=0).fit(X, y)
    mtlcvx.save(model, tmp_path / "model.npz")
    loaded = mtlcvx.load(tmp_path / "model.npz")
    assert model.coef_.min() == 0 < model.coef_.max()
    assert np.array_equal(loaded.predict(X), model.predict(X))
    W = model.coef_.T
    assert pickle.loads(pickle.dumps(BLOCKS["tree"])).value(W) == BLOCKS["tree"].value(W)
