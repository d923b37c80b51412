"""The hierarchical formulation and its method, judged by the reference."""

import numpy as np
import pytest

import mtlcvx_reference
from benchmarks.sweep_problems import draw
from cases import make_data
from mtlcvx import certify, formulations, losses, penalties, solve
from mtlcvx.linalg.arrowhead import Arrowhead, Effects, TwoLevelDesign

ALPHA, BETA = np.array([0.3, 2.0, 0.7]), np.array([4.0, np.inf, 0.5])


def assert_optimal(problem, solution):
    optimum = mtlcvx_reference.solve(problem).objective
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=2e-6)
    assert solution.lower_bound <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("fit_intercept", ["shrunk", True, False])
@pytest.mark.parametrize(
    ("loss", "most_steps"),
    [("squared", 1), ("logistic", 6), ("poisson", 8), ("hinge", 15), (losses.Quantile(0.8), 15)],
)
def test_block_newton_reaches_the_optimum(loss, most_steps, fit_intercept):
    data = make_data("tall", loss).with_tasks(range(5))  # The last task has no rows.
    offset = np.linspace(-0.3, 0.3, data.n_rows)
    options = {"fit_intercept": fit_intercept, "offset": offset}
    problem = formulations.hierarchical(data, ALPHA, BETA, loss, **options)
    solution = solve(problem)
    assert (solution.solver, np.ptp(solution.W[1])) == ("block_newton", 0)
    assert solution.n_iter <= most_steps
    assert_optimal(problem, solution)


@pytest.mark.parametrize(
    ("solver", "alpha", "beta"),
    [("splitting", ALPHA, BETA), ("dual_descent", 0.5, 2.0), ("interior_point", 0.5, 2.0)],
)
def test_other_methods_take_the_penalty(solver, alpha, beta):
    problem = formulations.hierarchical(make_data("tall", "logistic"), alpha, beta, "logistic")
    assert_optimal(problem, solve(problem, solver=solver))


@pytest.mark.parametrize("learn_covariance", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_wide_sparse_data(learn_covariance):
    data = make_data("wide", "logistic", storage="sparse")
    problem = formulations.hierarchical(data, 0.5, 2, "logistic", learn_covariance=learn_covariance)
    assert_optimal(problem, solution := solve(problem))
    assert (solution.task_matrix is not None) == learn_covariance
    assert certify(problem, 0.8 * solution.W).verdict == "suboptimal"


def test_wide_data_is_not_solved_by_dense_blocks():
    problem = formulations.hierarchical(make_data(n_features=300), 50.0, 200.0, "logistic")
    assert solve(problem).solver != "block_newton"


def test_the_penalty_is_a_pooled_part_plus_a_ridge_part():
    W, penalty = np.random.default_rng(0).normal(size=(3, 4)), penalties.Hierarchical(0.5, 2.0)
    mean = penalty.shared_mean(W, penalties.Witness())[:, None]
    np.testing.assert_allclose(mean[:, 0], 2.0 * W.sum(axis=1) / (0.5 + 4 * 2.0))
    assert penalty.value(W) == pytest.approx(0.25 * np.sum(mean**2) + np.sum((W - mean) ** 2))
    assert penalties.Hierarchical(ALPHA, BETA).value(W) == np.inf


@pytest.mark.parametrize(
    ("alpha", "beta", "options", "message"),
    [
        (0.0, 1.0, {}, "alpha must be a positive number"),
        (1.0, np.inf, {}, "beta must be a positive number"),
        (1.0, [1.0, np.nan, 1.0], {}, "beta must be a positive number"),
        ([1.0, 2.0], 1.0, {}, "alpha has 2 entries for 3 features"),
        (1.0, BETA, {"learn_covariance": True}, "single numbers"),
    ],
)
def test_bad_strengths_are_named(alpha, beta, options, message):
    with pytest.raises(ValueError, match=message):
        formulations.hierarchical(make_data(), alpha, beta, **options)


def test_the_blocks_are_those_of_the_dense_inverse():
    rng, task, (P, K, T) = np.random.default_rng(0), np.repeat([0, 1, 3], [5, 2, 6]), (4, 2, 4)
    Z, h = rng.normal(size=(P, len(task))), rng.random(len(task))
    design, ridges = TwoLevelDesign(Z, K, task, T), Effects(rng.random(P), rng.random(K))
    system = Arrowhead(design.grams(h), ridges)

    whole = np.vstack([Z, *(Z[:K] * (task == t) for t in range(T))])
    gram = whole * h @ whole.T
    inverse = np.linalg.inv(gram + np.diag(np.r_[ridges.mean, np.tile(ridges.deviations, T)]))
    step, freedom = system.step(design.correlate(h), design.zeros()), np.diag(inverse @ gram)
    np.testing.assert_allclose(np.r_[step.mean, step.deviations.ravel()], inverse @ whole @ h)
    expected = np.r_[freedom[:P], freedom[P:].reshape(T, K).sum(axis=0)]
    np.testing.assert_allclose(np.concatenate(system.degrees_of_freedom()), expected)
    variances = system.inverse.of_predictions(Z, task)
    np.testing.assert_allclose(variances, np.diag(whole.T @ inverse @ whole))


@pytest.mark.parametrize("seed", [107, 141, 146, 355, 474, 830])
def test_block_newton_keeps_its_digits_under_almost_no_penalty(seed):
    problem = draw(seed, family="hierarchical", most_tasks=25)[0]
    assert solve(problem, solver="block_newton").converged
