"""One conic solve in place of many proxes, and kernels that are written in their eigenvalues."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference
from benchmarks import published_penalties as published
from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Problem, TaskData, clock, losses, solve
from mtlcvx.penalties import L1, L21, Ball, Bounds, GroupNorm, Ridge
from mtlcvx.prototyping import conic
from mtlcvx.prototyping.kernel_set import SpectralKernelSet, compile_kernels


def table(loss, n_tasks=4, n_features=5):
    rng, tasks = np.random.default_rng(0), np.arange(n_tasks).repeat(15)
    X, W = rng.normal(size=(len(tasks), n_features)), 1 + rng.normal(size=(n_tasks, n_features))
    y = np.sum(X * W[tasks], axis=1) + rng.normal(size=len(X))
    y = np.exp(y / 4).round() if loss == "poisson" else y
    return TaskData(X, np.sign(y) if loss in ("hinge", "logistic") else y, tasks)


def stopped(problem, **limits):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(problem, **limits)


def assert_brackets(solution, exact):
    assert solution.lower_bound <= exact.objective + 1e-8 * exact.scale
    assert solution.objective >= exact.lower_bound - 1e-8 * exact.scale


@pytest.mark.parametrize("name", published.FORMULATIONS)
def test_published_penalties_agree_with_the_reference_at_early_stops_too(name):
    formulation = published.FORMULATIONS[name]
    loss = "hinge" if formulation.data == "landmine" else "squared"
    data = table(loss, 12, 3) if formulation.data == "tensor" else table(loss)
    # The reference gets what the plain script does, so the two are shown to be one problem.
    exact = mtlcvx_reference.solve(Problem(data, loss, CvxpyPenalty(formulation.form)))
    for limits in ({"max_iter": 1}, {"max_iter": 6}, {"time_limit": 0}, {}):
        solution = stopped(Problem(data, loss, formulation.built(data.n_tasks)), **limits)
        assert_brackets(solution, exact)
    assert exact.converged and solution.converged
    if formulation.penalty is None:
        assert solution.solver == "conic" and solution.n_iter <= (25 if loss == "hinge" else 1)


@pytest.mark.parametrize(
    "loss", ["hinge", "logistic", "poisson", "squared", losses.EpsilonInsensitive(0.2)], ids=str
)
def test_several_terms_with_weights_intercepts_an_offset_and_sparse_rows(loss):
    dense, rng = table(loss), np.random.default_rng(1)
    X = sparse.csr_array(dense.X * (rng.random(dense.X.shape) < 0.7))
    data = TaskData(X, dense.y, dense.task_index)
    tied = CvxpyPenalty(lambda W: (0.05 * cp.normNuc(W), [W[0, 0] == W[0, 1], W <= 1]))
    penalty = tied + Ridge(0.02) + CvxpyPenalty(published.network_lasso)
    weights = rng.uniform(0.02, 0.1, 60) * (data.task_index != 2)
    problem = Problem(data, loss, penalty, weights, True, rng.normal(size=60) / 3)
    solution = solve(problem, solver="conic")
    assert_brackets(solution, mtlcvx_reference.solve(problem))
    assert solution.converged and solution.n_iter <= 25


def graphical_lasso(K):
    return 0.1 * cp.trace(K) - 0.05 * cp.log_det(K) + 0.01 * cp.sum(cp.abs(K))


SLOW_PROXES = {
    "power": CvxpyPenalty(lambda W: 0.1 * cp.pnorm(cp.vec(W, order="F"), 1.37, approx=False)),
    "exponential": CvxpyPenalty(lambda W: cp.sum(cp.log_sum_exp(cp.hstack([W, -W]), axis=1)) / 9),
    "graphical_lasso": LearnedTaskKernel(cost=graphical_lasso),
    "capped": Ridge(0.1) + LearnedTaskKernel(lambda K: [K << 5 * np.eye(4), K[0, 1] <= 0]),
    "both": LearnedTaskKernel(cost=graphical_lasso) + CvxpyPenalty(published.non_negative_l21),
}


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("name", SLOW_PROXES)
def test_every_kind_of_cone_and_kernels_whose_prox_is_slow(name, loss):
    problem = Problem(table(loss), loss, SLOW_PROXES[name], fit_intercept=True)
    exact, solution = mtlcvx_reference.solve(problem), solve(problem, solver="conic")
    assert_brackets(stopped(problem, solver="conic", max_iter=4), exact)
    assert_brackets(solution, exact)
    assert solution.converged and solution.n_iter <= 30


BUILT_IN = {
    "largest": L1(0.05),
    "euclidean": L21(0.1, factors=[0, 1, 2, 1, 1]),
    "overlapping": GroupNorm(0.05, task_groups=[[0, 1, 2], [1, 2, 3]]),
    "squares": Ridge(0.1, factors=[0, 1, 2, 1, 1]),
    "limits": Bounds(lower=0.0, upper=1.0),
    "ball": Ball(L21(2.0), 5.0),
}


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_terms_join_the_conic_program(name, loss):
    problem = Problem(table(loss), loss, BUILT_IN[name] + 0.05 * CvxpyPenalty(cp.normNuc))
    solution = solve(problem, solver="conic")
    assert_brackets(solution, mtlcvx_reference.solve(problem))
    assert solution.converged and solution.n_iter <= 25


def test_a_built_in_penalty_is_never_taken_for_a_conic_program():
    with pytest.raises(ValueError, match="cannot solve"):
        solve(Problem(table("hinge"), "hinge", L21(0.1)), solver="conic")


EYE = np.eye(4)
SPECTRAL = {
    "log_det": (None, lambda K: 0.1 * cp.trace(K) - 0.05 * cp.log_det(2 * K + EYE / 10)),
    "box": (lambda K: [K >> EYE / 2, K / 2 << 3 * EYE, cp.trace(K) == 9], None),
    "inverse": (lambda K: [cp.lambda_max(K) <= 4], lambda K: cp.tr_inv(K) + cp.sum_squares(K) / 9),
    "smallest": (lambda K: [cp.lambda_min(K) >= 0.3], lambda K: cp.lambda_sum_largest(K, 2)),
    "norms": (None, lambda K: 0.1 * cp.normNuc(K) + 0.2 * cp.sigma_max(K - EYE)),
}
NOT_SPECTRAL = {
    "entry": (lambda K: [K << 5 * EYE, K[0, 1] == 0], None),
    "uneven": (lambda K: [K << np.diag([1.0, 2, 3, 4])], None),
    "masked": (lambda K: [K << 5 * EYE], lambda K: cp.lambda_max(cp.multiply(EYE, K))),
}


@pytest.mark.parametrize("name", SPECTRAL | NOT_SPECTRAL)
def test_only_kernels_that_rotations_preserve_are_written_in_eigenvalues(name):
    penalty = LearnedTaskKernel(*(SPECTRAL | NOT_SPECTRAL)[name])
    assert isinstance(compile_kernels(penalty.form, 4), SpectralKernelSet) == (name in SPECTRAL)
    problem = Problem(table("squared"), "squared", penalty)
    exact = mtlcvx_reference.solve(problem)
    assert_brackets(stopped(problem, max_iter=3), exact)
    assert_brackets(solve(problem), exact)


def test_a_parameter_of_a_spectral_kernel_may_change():
    top = cp.Parameter(value=1.0)
    problem = Problem(table("squared"), "squared", LearnedTaskKernel(lambda K: [K << top * EYE]))
    for top.value in (1.0, 5.0):
        ridge = solve(problem.with_penalty(Ridge(1 / top.value)))
        assert solve(problem).objective == pytest.approx(ridge.objective, rel=2e-6)


def test_both_conic_solvers_stop_at_the_time_limit_in_silence(monkeypatch, capfd):
    penalty = CvxpyPenalty(lambda W: (cp.normNuc(W - 1), [W >= 0, W[0, 0] >= 7]))
    program = penalty.conic_form(5, 4).program
    workspace = conic.Workspace(program)
    attempts = program.interior_point, lambda: workspace.solve(program.c, program.b, None)
    monkeypatch.setattr(conic, "LEAST_SECONDS", 1e-9)
    with clock.limited(0):
        assert all(not program.error(attempt()) <= conic.TRUSTED for attempt in attempts)
    assert all(program.error(attempt()) <= conic.TRUSTED for attempt in attempts)
    assert capfd.readouterr() == ("", "")
