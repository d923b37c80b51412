"""Penalties written in CVXPY, or by hand, solved by `mtlcvx.solve` and judged by the reference."""

import pickle
import warnings
from copy import deepcopy

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference
from benchmarks.prototyping import RowNorms
from cases import LOSSES, make_arrays, make_data
from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Problem, TaskData, certify, formulations, solve
from mtlcvx.penalties import L1, L21, Decomposed, Ridge, TaskCovariance
from mtlcvx.prototyping import conic

SHAPES = ["tall", "wide"]


def row_norms(W):
    return 0.1 * cp.sum(cp.norm(W, 2, axis=1))


def k_support(W, k=2):
    """The squared k-support norm of each row: the least sum(w^2 / share), shares adding up to k."""
    share, ratio = cp.Variable(W.size), cp.Variable(W.size)
    cones = cp.SOC(ratio + share, cp.vstack([2 * cp.vec(W, "C"), ratio - share]))
    return 0.05 * cp.sum(ratio), [
        cones,
        share <= 1,
        cp.sum(cp.reshape(share, W.shape, "C"), 1) <= k,
    ]


def mtrl_on_weights(W):
    Omega = cp.Variable((4, 4), PSD=True)
    penalty = 0.01 * cp.sum_squares(W) + 0.05 * cp.matrix_frac(W.T, Omega)
    return penalty, [cp.trace(Omega) == 4]


def largest_variance(K):
    top = cp.Variable()
    return 0.02 * cp.abs(top) + 0.05 * cp.sum(cp.pos(cp.diag(K) - top))


def clusters(*extra):
    return LearnedTaskKernel(
        lambda K: [K >= 0, cp.diag(K) == 1, *(K[s, t] == entry for s, t, entry in extra)],
        lambda K: 0.05 * cp.sum(K),
    )


NEW = {
    "capped_pair": LearnedTaskKernel(
        constraints=lambda K: [K >= 0, cp.diag(K) == 1, K[0, 1] <= 0.2],
        cost=lambda K: 0.01 * cp.sum(K),
    ),
    "graph": Ridge(0.02) + LearnedTaskKernel(lambda K: [cp.trace(K) == 40, K[:2, 2:] == 0]),
    "strong_graph": LearnedTaskKernel(lambda K: [cp.trace(K) <= 0.4, K[0, 2] == 0]),
    "box_norm": LearnedTaskKernel(
        lambda K: [K >> 0.5 * np.eye(4), K << 10 * np.eye(4), cp.trace(K) == 15]
    ),
    "sparse_kernel": LearnedTaskKernel(cost=lambda K: 0.01 * cp.sum(cp.abs(K))),
    "quadratic_cost": LearnedTaskKernel(cost=lambda K: 0.001 * cp.sum_squares(K - np.eye(4))),
    "log_det": LearnedTaskKernel(cost=lambda K: 0.02 * (cp.trace(K) - cp.log_det(K))),
    "cost_with_a_variable": LearnedTaskKernel(cost=largest_variance),
    "kernel_plus_l21": LearnedTaskKernel(lambda K: [cp.trace(K) == 40]) + L21(0.05),
    "mtrl_plus_l21": CvxpyPenalty(
        lambda W: 0.01 * cp.sum_squares(W) + 0.0125 * cp.normNuc(W) ** 2 + row_norms(W)
    ),
    "built_on_a_form": CvxpyPenalty(
        lambda W: mtlcvx_reference.penalty_form(TaskCovariance(0.1, 4) + L21(0.05), W)
    ),
    "k_support": CvxpyPenalty(k_support),
    "norm": CvxpyPenalty(row_norms),
    "norm_plus_ridge": CvxpyPenalty(row_norms) + Ridge(0.02),
    "norm_in_parts": Decomposed(CvxpyPenalty(row_norms), L1(0.07)),
    "non_negative": CvxpyPenalty(lambda W: (0.05 * cp.sum(W), [W >= 0])),
    "ball_plus_l1": CvxpyPenalty(lambda W: (0, [cp.norm(W, "fro") <= 1])) + L1(0.02),
    "no_cone": CvxpyPenalty(lambda W: cp.quad_form(cp.vec(W, "F"), (np.eye(W.size) + 0.5) / 10)),
    "away_from_zero": CvxpyPenalty(lambda W: (0.1 * cp.sum_squares(W), [W[0] >= 1])),
}


def assert_agree(solution, exact):
    """The solution is converged, near the reference's optimum, and its bounds hold it."""
    slack = 2e-7 * exact.scale
    assert solution.converged and not solution.exact_bounds
    assert solution.lower_bound - slack <= exact.objective <= solution.objective + slack
    assert solution.objective - exact.objective <= 1e-6 * solution.scale + slack


def assert_right_or_warned(problem, exact, **options):
    """Every bound holds, and the solve either reaches the optimum or says that it has not."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        solution = solve(problem, **options)
    slack = 2e-7 * exact.scale
    assert solution.history.lower.max() - slack <= exact.objective <= solution.objective + slack
    assert [w.category for w in caught] == ([] if solution.converged else [ConvergenceWarning])
    if solution.converged:
        assert_agree(solution, exact)
    return solution


@pytest.mark.parametrize(("shape", "loss"), [("tall", "hinge"), ("wide", "squared")])
@pytest.mark.parametrize("name", NEW)
def test_new_penalties_match_the_reference(name, shape, loss):
    problem = Problem(make_data(shape, loss), loss, NEW[name], fit_intercept=shape == "tall")
    assert_agree(solve(problem), mtlcvx_reference.solve(problem))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "penalty",
    [Ridge(0.02) + LearnedTaskKernel(lambda K: [cp.trace(K) == 40]), CvxpyPenalty(mtrl_on_weights)],
    ids=["on_kernel", "on_weights"],
)
def test_mtrl_rewritten_reaches_the_built_in_optimum(penalty, shape):
    built_in = formulations.mtrl(make_data(shape), 0.02, 0.1)
    assert_agree(solve(built_in.with_penalty(penalty)), solve(built_in, tol=1e-8))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_asap_rewritten_reaches_the_built_in_optimum(loss, shape):
    built_in = formulations.asap(make_data(shape, loss, storage="sparse"), 0.5, 0.05, loss)
    solution, exact = solve(built_in.with_penalty(clusters())), solve(built_in, tol=1e-8)
    assert_agree(solution, exact)
    np.testing.assert_allclose(solution.task_matrix, exact.task_matrix, atol=0.02)
    assert "conic solver" in repr(solution)


@pytest.mark.parametrize("shape", SHAPES)
def test_constraints_that_leave_only_singular_kernels(shape):
    links = {"must_link": [(0, 3)], "cannot_link": [(0, 1)]}
    built_in = formulations.asap(make_data(shape), 0.5, 0.05, **links)
    solution = solve(built_in.with_penalty(clusters((0, 3, 1), (0, 1, 0))))
    assert_agree(solution, mtlcvx_reference.solve(built_in))
    assert_agree(solution, mtlcvx_reference.solve(built_in.with_penalty(solution.penalty)))
    np.testing.assert_allclose(solution.W[:, 0], solution.W[:, 3], atol=1e-9)


def test_a_task_with_a_tiny_variance_is_not_taken_for_a_silent_one():
    variances = np.array([1e-8, 1, 1, 100])
    penalty = LearnedTaskKernel(lambda K: [cp.diag(K) == variances])
    assert penalty.tied_basis(4) is None
    best = np.sqrt(variances).sum() ** 2 / 2  # All tasks perfectly correlated.
    assert best * (1 - 1e-9) <= penalty.support(np.ones((4, 4)), None) <= best * (1 + 1e-6)


@pytest.mark.parametrize(
    ("shape", "loss"), [("wide", "hinge"), ("wide", "squared"), ("tall", "hinge")]
)
def test_a_full_solve_with_variances_1e10_apart(shape, loss):
    penalty = LearnedTaskKernel(lambda K: [cp.diag(K) == np.array([1e-8, 1, 1, 100])])
    problem = Problem(make_data(shape, loss), loss, penalty)
    exact = mtlcvx_reference.solve(problem, tol=2e-7)  # The slack that its bounds are given.
    solution = assert_right_or_warned(problem, exact)
    assert solution.lower_bound == pytest.approx(exact.objective, rel=1e-3)


def test_bounds_hold_when_auxiliary_variables_differ_in_size_by_1e12():
    X, y, tasks = make_arrays("tall", "squared")
    unit, tiny = (
        Problem(TaskData(X, u * y, tasks), "squared", NEW["k_support"]) for u in (1, 1e-6)
    )
    optimum = 1e-12 * mtlcvx_reference.solve(unit).objective  # The objective has degree two.
    with pytest.warns(ConvergenceWarning):
        solution = solve(tiny, max_iter=30)
    assert solution.lower_bound <= optimum <= solution.objective


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize("kind", ["kernel", "norm"])
def test_the_units_of_the_features_do_not_matter(kind, unit, shape):
    def problem(unit):
        X, y, tasks = make_arrays(shape)
        penalty = LearnedTaskKernel(cost=lambda K: 0.01 * unit**2 * cp.sum(cp.abs(K)))
        if kind == "norm":
            penalty = CvxpyPenalty(lambda W: unit * row_norms(W))
        return Problem(TaskData(unit * X, y, tasks), "hinge", penalty)

    assert_agree(solve(problem(unit)), mtlcvx_reference.solve(problem(1.0)))


@pytest.mark.parametrize(
    "penalty", [clusters(), LearnedTaskKernel(cost=lambda K: 0.1 * cp.trace(K)), NEW["norm"]]
)
def test_one_task(penalty):
    problem = Problem(make_data(sizes=(20,)), "hinge", penalty)
    assert_agree(solve(problem), mtlcvx_reference.solve(problem))


@pytest.mark.parametrize(
    "function",
    [
        lambda W: 100 * row_norms(W),
        lambda W: (10 * cp.sum(W), [W >= 0]),
        lambda W: (10 * (top := cp.Variable()), [cp.abs(W) <= top]),
    ],
)
def test_a_strong_penalty_gives_exactly_zero(function):
    solution = solve(Problem(make_data(), "hinge", CvxpyPenalty(function)))
    assert solution.converged and not solution.W.any()


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    "function",
    [lambda W: 0.05 * cp.sum(cp.abs(cp.diff(W, axis=1))), lambda W: row_norms(W[1:])],
    ids=["free_mean", "free_feature"],
)
def test_unpenalised_directions(function, fit_intercept):
    data = make_data("tall", "squared")
    problem = Problem(data, "squared", CvxpyPenalty(function), fit_intercept=fit_intercept)
    assert_agree(solve(problem), mtlcvx_reference.solve(problem))


def others(W):
    return 0.05 * cp.norm1(W[1:])


def weighted(first):
    return CvxpyPenalty(lambda W: 0.05 * cp.norm1(cp.multiply(np.c_[[first, 1, 1]], W)))


# Penalties that pose the same problem whatever the unit of the first feature.
UNIT_FREE = {
    "left_out": lambda unit: CvxpyPenalty(others),
    "zero_weight": lambda unit: weighted(0.0),
    "tiny_weight": weighted,
    "one_task_free": lambda unit: CvxpyPenalty(lambda W: (others(W), [W[0, 1:] == 0])),
    "only_a_sign": lambda unit: CvxpyPenalty(lambda W: (others(W), [W[0] <= 0])),
    "only_tied": lambda unit: CvxpyPenalty(lambda W: (others(W), [W[0, 1:] == W[0, 0]])),
    "tiny_ridge": lambda unit: CvxpyPenalty(lambda W: others(W) + cp.sum_squares(unit * W[0]) / 9),
    "in_a_sum": lambda unit: CvxpyPenalty(others) + CvxpyPenalty(lambda W: row_norms(W[1:2])),
    "in_parts": lambda unit: Decomposed(CvxpyPenalty(others), L21(0.07)),
}


def with_first_feature_in(unit, loss, penalty):
    X, y, tasks = make_arrays("tall", loss)
    return Problem(TaskData(X * [unit, 1, 1], y, tasks), loss, penalty)


@pytest.mark.parametrize("loss", ["squared", "hinge"])
@pytest.mark.parametrize("name", UNIT_FREE)
def test_a_tiny_unpenalised_feature_is_never_overlooked(name, loss):
    plain, tiny = (with_first_feature_in(u, loss, UNIT_FREE[name](u)) for u in (1.0, 1e-10))
    exact = mtlcvx_reference.solve(plain)
    assert_agree(solve(plain), exact)
    assert_right_or_warned(tiny, exact, max_iter=60)


def test_a_tiny_feature_that_is_penalised_does_not_delay_the_proof():
    problem = with_first_feature_in(1e-10, "hinge", weighted(1.0))
    assert_agree(solve(problem, max_iter=100), solve(problem.with_penalty(L1(0.05)), tol=1e-8))


class RowNormsButTheFirst(RowNorms):
    def value(self, W):
        return super().value(W[1:])

    def prox(self, V, step):
        return np.vstack([V[:1], super().prox(V[1:], step)])

    def conjugate(self, U):
        return np.inf if U[0].any() else super().conjugate(U)

    def free_entries(self, n_features, n_tasks):
        return np.arange(n_features)[:, None] == 0


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_penalty_written_by_hand_declares_a_free_feature(loss, storage):
    data = make_data("tall", loss, storage=storage)
    problem = Problem(data, loss, RowNormsButTheFirst(0.1), fit_intercept=True)
    exact = mtlcvx_reference.solve(problem.with_penalty(CvxpyPenalty(lambda W: row_norms(W[1:]))))
    solution = solve(problem)
    assert solution.converged and solution.exact_bounds
    assert solution.lower_bound <= exact.objective * (1 + 1e-8)
    assert solution.objective == pytest.approx(exact.objective, rel=2e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "penalty",
    [
        CvxpyPenalty(others) + CvxpyPenalty(lambda W: row_norms(W[:-1])),
        CvxpyPenalty(others) + L21(0.02),
        CvxpyPenalty(lambda W: row_norms(W[:, 1:])),
        CvxpyPenalty(lambda W: 0.05 * cp.norm1(cp.diff(W[1:], axis=1))),
    ],
    ids=["each_frees_another", "one_holds_all", "free_task", "free_mean_and_feature"],
)
def test_free_entries_beside_other_terms_and_directions(penalty, shape):
    data = make_data(shape, "squared", sizes=(12, 9, 10, 11))
    problem = Problem(data, "squared", penalty, fit_intercept=True)
    assert_agree(solve(problem), mtlcvx_reference.solve(problem))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_fused_penalty_reaches_zero_where_one_model_fits_every_row(fit_intercept):
    penalty = CvxpyPenalty(lambda W: 0.05 * cp.norm1(cp.diff(W, axis=1)))
    problem = Problem(make_data("wide", "squared"), "squared", penalty, fit_intercept=fit_intercept)
    solution = solve(problem, max_iter=1_000)
    assert solution.converged and solution.objective < 1e-14


@pytest.mark.parametrize(
    "name", ["capped_pair", "sparse_kernel", "box_norm", "norm", "mtrl_plus_l21"]
)
def test_bounds_hold_when_the_conic_solver_is_cut_short(name, monkeypatch):
    problem = Problem(make_data(), "hinge", NEW[name])
    exact = mtlcvx_reference.solve(problem)
    monkeypatch.setattr(conic, "ACCURACY", 1e-3)
    problem = problem.with_penalty(deepcopy(NEW[name]))
    with pytest.warns(ConvergenceWarning):
        solution = solve(problem, tol=1e-9, max_iter=40, solver="splitting")
    slack = 2e-7 * exact.scale
    assert solution.history.lower.max() - slack <= exact.objective
    assert exact.objective <= solution.history.upper.min() + slack


@pytest.mark.parametrize("name", ["capped_pair", "graph", "sparse_kernel", "norm", "k_support"])
def test_certify_takes_user_penalties(name):
    problem = Problem(make_data(), "hinge", NEW[name])
    W = solve(problem, tol=1e-7).W
    assert certify(problem, W, tol=1e-5).verdict == "optimal"
    assert certify(problem, 1.2 * W, tol=1e-5, diagnose=False).verdict == "suboptimal"


@pytest.mark.parametrize("name", ["graph", "norm"])
@pytest.mark.parametrize("copied", [deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_problems_and_solutions_are_copied_without_their_solvers(name, copied):
    problem = Problem(make_data(), "hinge", NEW[name])
    solution = solve(problem)
    assert len(pickle.dumps(problem.penalty)) < 5_000
    again = solve(copied(problem), warm_start=copied(solution))
    assert again.objective == pytest.approx(solution.objective, rel=2e-6)


def test_a_new_problem_sees_the_current_value_of_a_parameter():
    alpha, data = cp.Parameter(nonneg=True), make_data()
    penalty = CvxpyPenalty(lambda W: alpha * cp.sum(cp.abs(W)))
    for alpha.value in (0.02, 0.1):
        exact = solve(formulations.l1(data, alpha.value, "hinge"), tol=1e-8)
        assert_agree(solve(Problem(data, "hinge", penalty)), exact)


def test_a_penalty_on_weights_is_never_taken_for_rotation_invariant():
    assert not CvxpyPenalty(cp.sum_squares).rotation_invariant
    assert clusters().rotation_invariant


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("extra", [Ridge(0.0), Ridge(0.02), L1(0.02)])
def test_a_penalty_written_by_hand_matches_the_built_in_one(extra, shape):
    data = make_data(shape)
    solution = solve(Problem(data, "hinge", RowNorms(0.1) + extra))
    exact = mtlcvx_reference.solve(Problem(data, "hinge", L21(0.1) + extra))
    assert solution.converged and solution.exact_bounds and solution.solver == "splitting"
    assert solution.objective == pytest.approx(exact.objective, rel=2e-6)


@pytest.mark.parametrize("loss", ["squared", "hinge"])
@pytest.mark.parametrize("remainder", [1e-9, 1e-11])
def test_free_columns_that_nearly_cancel_are_never_overlooked(remainder, loss):
    """W[0] - W[1] is free, so it can fit what is left of x0 - x1, however small."""
    X, y, tasks = make_arrays("tall", loss)
    penalty = CvxpyPenalty(lambda W: 0.05 * (cp.norm1(W[0] + W[1]) + cp.norm1(W[2])))
    plain, cancelling = (
        Problem(TaskData(np.c_[X[:, 1] + size * X[:, 0], X[:, 1:]], y, tasks), loss, penalty)
        for size in (1.0, remainder)
    )
    exact = mtlcvx_reference.solve(plain)
    assert_agree(solve(plain), exact)
    assert_right_or_warned(cancelling, exact, max_iter=200)


def test_columns_that_nearly_cancel_converge_where_the_penalty_holds_them():
    X, y, tasks = make_arrays("tall", "squared")
    data = TaskData(np.c_[X[:, 1] + 1e-9 * X[:, 0], X[:, 1:]], y, tasks)
    written = solve(Problem(data, "squared", CvxpyPenalty(lambda W: 0.05 * cp.sum(cp.abs(W)))))
    assert written.objective == pytest.approx(solve(formulations.l1(data, 0.05)).objective, 2e-6)
