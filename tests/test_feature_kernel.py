"""A learned covariance of the features."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from cases import LOSSES, make_data
from mtlcvx import LearnedFeatureKernel, Problem
from mtlcvx import penalties as P
from mtlcvx.prototyping.kernel_set import _odds


def two_blocks():
    return LearnedFeatureKernel(lambda K: [cp.trace(K) == 5, K[:2, 2:] == 0])


def problem_of(penalty, loss="squared", **options):
    return Problem(make_data("tall", loss, n_features=5), loss, penalty, **options)


@pytest.mark.parametrize(
    ("loss", "beside"),
    [
        *zip(LOSSES, [P.Ridge(0.0), P.Ridge(0.1), P.L1(0.02), P.Ridge(0.0)], strict=True),
        ("square_root", P.Ridge(0.0)),
    ],
    ids=str,
)
def test_it_agrees_with_the_reference_at_every_stop(loss, beside):
    problem = problem_of(two_blocks() + beside, loss, fit_intercept=True)
    exact = mtlcvx_reference.solve(problem)
    for max_iter in (1, 3, 10, 1000):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fast = mtlcvx.solve(problem, max_iter=max_iter)
        assert fast.lower_bound <= exact.objective + 1e-7 * exact.scale
        assert fast.objective >= exact.lower_bound - 1e-7 * exact.scale
    assert fast.converged and abs(fast.objective - exact.objective) <= 1e-6 * exact.scale


@pytest.mark.parametrize("solver", ["interior_point", "splitting"])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_linear_equations_and_a_linear_cost_open_the_interior_point(shape, solver):
    kernel = LearnedFeatureKernel(
        lambda K: [K[0, 0] == K[1, 1], K[0, 2] == 0.3, K[:2, 3:] == 0],
        lambda K: 0.02 * cp.trace(K) + 0.01 * K[0, 1] + 1,
    )
    data = make_data(shape, "hinge", n_features=5 if shape == "tall" else 20)
    problem = Problem(data, "hinge", kernel + P.Ridge(0.01), fit_intercept=True)
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, solver=solver)
    assert fast.converged and abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    assert fast.lower_bound <= exact.objective + 1e-7 * exact.scale
    assert solver == "splitting" or fast.n_iter <= 25


@pytest.mark.parametrize("solver", ["interior_point", "splitting"])
def test_a_multiple_reports_the_matrix_as_it_was_written(solver):
    problem = problem_of(0.2 * LearnedFeatureKernel(lambda K: [cp.trace(K) == 1, K[:2, 2:] == 0]))
    same = mtlcvx.solve(problem_of(two_blocks()), tol=1e-8)
    for found in (mtlcvx.solve(problem, solver=solver, tol=1e-8), mtlcvx_reference.solve(problem)):
        assert found.objective == pytest.approx(same.objective, rel=1e-6)
        np.testing.assert_allclose(found.feature_matrix, same.feature_matrix / 5, atol=1e-3)


def test_an_inequality_is_left_to_splitting():
    problem = problem_of(LearnedFeatureKernel(lambda K: [cp.diag(K) <= 1]))
    assert mtlcvx.solve(problem).solver == "splitting"
    for solver in ("interior_point", "sparse_interior_point", "dual_descent"):
        with pytest.raises(ValueError, match="cannot solve"):
            mtlcvx.solve(problem, solver=solver)


def test_the_matrix_is_the_root_of_each_block_of_w_w():
    problem = problem_of(two_blocks())
    for solution in (mtlcvx.solve(problem, tol=1e-8), mtlcvx_reference.solve(problem)):
        root = np.zeros((5, 5))
        for block in (slice(0, 2), slice(2, 5)):
            left, s, _ = np.linalg.svd(solution.W[block], full_matrices=False)
            root[block, block] = (left * s) @ left.T
        np.testing.assert_allclose(solution.feature_matrix, 5 * root / np.trace(root), atol=2e-3)
        assert solution.task_matrix is None


@pytest.mark.parametrize(
    ("constraints", "built_in"),
    [(None, P.TraceNorm(0.2)), (lambda K: [cp.diag(cp.diag(K)) == K], P.L21(0.2))],
    ids=["full", "diagonal"],
)
def test_a_cost_on_the_trace_gives_the_known_norms(constraints, built_in):
    written = LearnedFeatureKernel(constraints, lambda K: 0.2**2 / 2 * cp.trace(K))
    found, known = (mtlcvx.solve(problem_of(penalty)) for penalty in (written, built_in))
    assert found.objective == pytest.approx(known.objective, rel=2e-6)
    assert known.feature_matrix is None


def test_it_stands_beside_a_shared_mean():
    problem = problem_of(P.Decomposed(P.Pooled(0.3), two_blocks()))
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem)
    assert fast.objective == pytest.approx(exact.objective, rel=2e-6)
    np.testing.assert_allclose(fast.feature_matrix, exact.feature_matrix, atol=2e-2)


def test_certify_finds_the_best_matrix_for_w():
    problem = problem_of(two_blocks())
    best = mtlcvx.solve(problem, tol=1e-8)
    assert mtlcvx.certify(problem, best.W).verdict == "optimal"
    assert mtlcvx.certify(problem, 1.1 * best.W).verdict == "suboptimal"


def test_it_survives_pickling_and_a_warm_start():
    problem = problem_of(two_blocks(), "hinge")
    first = mtlcvx.solve(problem, tol=1e-4)
    again = mtlcvx.solve(pickle.loads(pickle.dumps(problem)), warm_start=first)
    assert again.converged and first.lower_bound <= again.objective <= first.objective + 1e-9


def test_too_many_features_are_refused_at_once():
    with pytest.raises(ValueError, match=r"limited to 500 features.* 501 features"):
        Problem(make_data("wide", n_features=501), "hinge", two_blocks())


def test_the_repair_of_a_kernel_takes_repeated_eigenvalues():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        noise = 1e-17 * rng.normal(size=(14, 14))
        assert _odds(-0.3 * np.eye(14) + (noise + noise.T), np.eye(14) * 5 / 14) == 0
