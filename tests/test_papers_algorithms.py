"""BMRM, gradient projection and single shot, judged by the reference."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference
from mtlcvx import Status, TaskData, formulations, solve
from mtlcvx.datasets import make_clustered, make_plus, make_two_groups, make_xor
from mtlcvx.papers import BMRM, GradientProjection, SingleShot, project
from mtlcvx.solvers.published.simplex import minimise_on_simplex
from mtlcvx.task_matrices import cluster_tasks

DATA = {
    "fewer features than tasks": make_clustered(8, 3, 2, n_train=12, noise=0.4).train,
    "tall": make_clustered(3, 5, 2, n_train=20, noise=0.4).train,
    "wide sparse": make_clustered(4, 60, 2, n_train=6, density=0.2).train,
    "one task": make_clustered(1, 4, 1, n_train=15, noise=0.4).train,
}
SMALL = DATA["fewer features than tasks"]


def assert_true_bounds(solution, problem):
    optimum = mtlcvx_reference.solve(problem).objective
    slack = 1e-6 * solution.scale
    assert solution.history.lower.max() <= optimum + slack
    assert solution.history.upper.min() >= optimum - slack
    return (solution.objective - optimum) / solution.scale


def stopped_short(problem, **options):
    with pytest.warns(ConvergenceWarning):
        return solve(problem, **options)


def solve_over_kernels(objective, size):
    E = cp.Variable((size, size), PSD=True)
    cp.Problem(cp.Minimize(objective(E)), [E >= 0, E <= 1, cp.diag(E) == 1]).solve(
        solver=cp.SCS, eps_abs=1e-9, eps_rel=1e-9
    )
    return E.value


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(
    ("lambda1", "lambda2", "loss"),
    [(0.01, 0.1, "hinge"), (0.0, 0.1, "hinge"), (0.1, 0.0, "hinge"), (0.01, 0.1, "logistic")],
)
def test_bmrm_reaches_the_optimum(data, lambda1, lambda2, loss):
    problem = formulations.mtrl(DATA[data], lambda1, lambda2, loss)
    solution = solve(problem, solver="bmrm", tol=1e-3)
    assert solution.converged
    assert assert_true_bounds(solution, problem) <= 1e-3


def test_bmrm_takes_the_same_steps_when_cuts_are_too_large_to_store():
    data = DATA["wide sparse"]
    empty = sparse.csr_array((data.n_rows, 10_000))
    padded = TaskData(sparse.hstack([data.X, empty]), data.y, data.task_index)
    dense, implicit = (
        solve(formulations.mtrl(each, 0.01, 0.1, "logistic"), solver="bmrm", tol=1e-3)
        for each in (data, padded)
    )
    assert_allclose(implicit.history.upper[:10], dense.history.upper[:10], rtol=1e-6)
    assert implicit.objective == pytest.approx(dense.objective, rel=1e-3)
    assert implicit.history.details[0].slope is None


def test_the_printed_alternation_stalls_and_smoothing_is_the_cure():
    problem = formulations.mtrl(make_two_groups().train, 0.001, 0.1)
    printed = stopped_short(problem, solver=BMRM.as_printed())
    assert printed.status is Status.STALLED
    assert assert_true_bounds(printed, problem) > 0.02
    unlimited = stopped_short(problem, solver=BMRM(smoothing=False), tol=1e-3)
    assert unlimited.status is Status.STALLED
    assert assert_true_bounds(unlimited, problem) > 0.02
    assert solve(problem, solver=BMRM(), tol=1e-3).converged


def test_the_history_holds_planes_that_touch_the_risk_from_below():
    problem = formulations.mtrl(SMALL, 0.01, 0.1)
    solution = solve(problem, solver="bmrm", tol=1e-2)
    cuts = solution.history.details
    assert len(cuts) == solution.n_iter
    assert cuts[0].round == 0 < cuts[-1].round
    risks = [problem.task_losses(cut.point).sum() for cut in cuts]
    planes = np.array([[np.vdot(a.slope, b.point) + a.offset for b in cuts] for a in cuts])
    assert_allclose(np.diag(planes), risks)
    assert_allclose(planes.max(axis=0), risks)
    assert all(cut.model_minimum <= cut.objective + 1e-12 for cut in cuts)


@pytest.mark.parametrize("rank", [1, 3, 20])
def test_the_quadratic_program_of_the_cuts_matches_cvxpy(rank):
    rng = np.random.default_rng(rank)
    A, b = rng.standard_normal((12, rank)), rng.standard_normal(12)
    A[5], A[7] = A[4], 0.0  # A repeated slope and a flat cut.
    x = cp.Variable(12, nonneg=True)
    program = cp.Problem(cp.Minimize(cp.sum_squares(A.T @ x) - b @ x), [cp.sum(x) == 1])
    least = program.solve(solver=cp.CLARABEL)
    for start in (np.eye(12)[0], np.full(12, 1 / 12)):
        x.value = minimise_on_simplex(A @ A.T, b, start)
        assert x.value.sum() == pytest.approx(1.0)
        assert program.objective.value == pytest.approx(least, abs=1e-7)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("kappa", [-0.01, 0.0, 0.05])
def test_gradient_projection_reaches_the_optimum(data, loss, kappa):
    problem = formulations.asap(DATA[data], 1.0, kappa, loss)
    solution = solve(problem, solver="gradient_projection", tol=1e-3)
    assert solution.converged
    assert assert_true_bounds(solution, problem) <= 1e-3


@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": True}, {"cannot_link": [(0, 1)]}, {"class_weight": "balanced"}],
    ids=lambda options: next(iter(options)),
)
def test_gradient_projection_covers_the_options(options):
    problem = formulations.asap(SMALL, 1.0, 0.02, **options)
    solution = solve(problem, solver="gradient_projection", tol=1e-3)
    assert assert_true_bounds(solution, problem) <= 1e-3


@pytest.mark.parametrize("step", [None, 0.3])
def test_exact_gradients_reach_the_optimum_of_a_smooth_loss(step):
    problem = formulations.asap(SMALL, 1.0, 0.02, "logistic")
    solution = solve(problem, solver=GradientProjection(step, exact_gradients=True), tol=1e-3)
    assert assert_true_bounds(solution, problem) <= 1e-3


def test_the_step_waits_for_the_projection_where_the_curvature_is_tiny():
    data = make_clustered(6, 1, 2, n_train=30, noise=0.4, seed=36).train
    problem = formulations.asap(data, 0.01, 0.1, "logistic", fit_intercept=True)
    assert solve(problem, solver="gradient_projection", tol=1e-3, max_iter=300).converged


def test_a_step_far_too_long_ends_by_itself_with_true_bounds():
    problem = formulations.asap(SMALL, 1.0, 0.02)
    solution = stopped_short(problem, solver=GradientProjection(step=1e4))
    assert solution.status is Status.STALLED
    assert_true_bounds(solution, problem)


@pytest.mark.parametrize("make", [make_xor, make_plus])
def test_gradient_projection_finds_the_groups_of_the_toys(make):
    toy = make()
    solution = solve(
        formulations.asap(toy.train, 0.1, 0.003), solver="gradient_projection", tol=1e-4
    )
    found = cluster_tasks(solution.task_matrix)
    assert np.array_equal(found == found[0], toy.clusters == toy.clusters[0])


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("data", ["fewer features than tasks", "wide sparse"])
def test_single_shot_is_one_full_step_from_the_independent_models(data, loss):
    data = DATA[data]
    kappa = 0.1 * formulations.kappa_max(data, 1.0, loss)
    problem = formulations.asap(data, 1.0, kappa, loss)
    solution = stopped_short(problem, solver="single_shot")
    assert solution.status is Status.STALLED
    assert assert_true_bounds(solution, problem) > 1e-4

    W0 = mtlcvx_reference.solve(formulations.independent(data, 1.0, loss, average=False)).W
    gradient, E = kappa - W0.T @ W0 / 2, solution.task_matrix
    best = solve_over_kernels(lambda E: cp.sum(cp.multiply(gradient, E)), data.n_tasks)
    assert np.vdot(gradient, E) == pytest.approx(np.vdot(gradient, best), rel=1e-4)
    fixed = formulations.task_kernel(data, E + 1e-9 * np.eye(len(E)), 1.0, loss, average=False)
    refitted = solve(fixed).objective + kappa * E.sum()
    assert solution.objective == pytest.approx(refitted, rel=1e-4)


def test_single_shot_converges_where_its_answer_is_provably_optimal():
    solution = solve(formulations.asap(SMALL, 1.0, 100.0), solver=SingleShot())
    assert_allclose(solution.task_matrix, np.eye(8), atol=1e-9)


@pytest.mark.parametrize("solver", ["bmrm", "gradient_projection", "single_shot"])
@pytest.mark.parametrize("max_iter", [1, 7])
def test_early_stops_keep_true_bounds(solver, max_iter):
    build = formulations.mtrl if solver == "bmrm" else formulations.asap
    problem = build(SMALL, 0.3, 0.02)
    solution = stopped_short(problem, solver=solver, max_iter=max_iter)
    assert solution.status is Status.ITERATION_LIMIT
    assert_true_bounds(solution, problem)


@pytest.mark.parametrize("solver", ["bmrm", "gradient_projection"])
@pytest.mark.parametrize("scale", [0.0, 1e-5, 1e5])
def test_the_own_step_suits_any_units(solver, scale):
    data, square = TaskData(scale * SMALL.X, SMALL.y, SMALL.task_index), scale**2 or 1.0
    if solver == "bmrm":
        problem = formulations.mtrl(data, 0.01 * square, 0.1 * square)
    else:
        problem = formulations.asap(data, 1 / square, 0.02 / square)
    assert solve(problem, solver=solver, tol=1e-3, max_iter=1000).converged


@pytest.mark.parametrize("solver", ["bmrm", "gradient_projection"])
def test_a_warm_start_saves_iterations(solver):
    build = formulations.mtrl if solver == "bmrm" else formulations.asap
    near, problem = solve(build(SMALL, 0.05, 0.018)), build(SMALL, 0.05, 0.02)
    # Certified at every iteration, or the two counts could be rounded up to the same certificate.
    options = {"solver": solver, "tol": 1e-5, "full_history": True}
    assert solve(problem, warm_start=near, **options).n_iter < solve(problem, **options).n_iter


@pytest.mark.parametrize("size", [1, 2, 9])
@pytest.mark.parametrize("spread", [0.3, 5.0])
def test_the_projection_matches_cvxpy(size, spread):
    Z = 0.3 + spread * np.random.default_rng(size).standard_normal((size, size))
    E = project(Z)
    assert_allclose(E, solve_over_kernels(lambda E: cp.sum_squares(E - Z), size), atol=1e-4)
    assert np.linalg.eigvalsh(E)[0] >= -1e-14
    assert 0 <= E.min() <= E.max() == np.diag(E).min() == 1
    assert_allclose(project(E), E, atol=1e-9)


REFUSALS = [
    ("BMRM solves MTRL", lambda: solve(formulations.l21(SMALL, 0.1), solver="bmrm")),
    (
        "BMRM has no intercepts",
        lambda: solve(formulations.mtrl(SMALL, 1, 1, fit_intercept=True), solver="bmrm"),
    ),
    ("solve ASAP-MT", lambda: solve(formulations.mtrl(SMALL, 1, 1), solver="single_shot")),
    (
        "must_link",
        lambda: solve(formulations.asap(SMALL, 1, 0, must_link=[(0, 1)]), solver="single_shot"),
    ),
    ("step must be", lambda: GradientProjection(step=0.0)),
    ("max_cuts must be", lambda: BMRM(max_cuts=0)),
    ("Z must be a square matrix", lambda: project(np.ones((2, 3)))),
    ("Z holds NaN", lambda: project([[np.nan]])),
]


@pytest.mark.parametrize(("message", "call"), REFUSALS, ids=[pair[0] for pair in REFUSALS])
def test_what_is_not_covered_is_refused_by_name(message, call):
    with pytest.raises(ValueError, match=message):
        call()
