"""Shrunk intercepts, and the prior on each intercept alone."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from agreement import assert_agrees
from cases import GENERAL_METHODS, LOSSES, MODELS, RING, make_arrays, make_data
from mtlcvx import CvxpyLoss, CvxpyPenalty, Problem, TaskData, formulations, losses
from mtlcvx.certificate import Iterate, lower_bound
from mtlcvx.penalties import L21, Ridge, TaskGraph

SHRUNK = {"fit_intercept": "shrunk", "intercept_strength": 0.3}
ALONE = {"fit_intercept": True, "intercept_strength": 0.3}
PRIORS = pytest.mark.parametrize("prior", [SHRUNK, ALONE], ids=["shrunk", "alone"])


def with_a_one_class_task(shape="tall"):
    X, y, task = make_arrays(shape)
    return X + 1, np.where(task == 2, 1.0, y), task


@PRIORS
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_the_objective_is_the_documented_one(prior, storage):
    X, y, task = with_a_one_class_task()
    W, b = cp.Variable((3, 4)), cp.Variable(4)
    f = cp.sum(cp.multiply(X, W.T[task]), axis=1) + b[task]
    loss = cp.logistic(-cp.multiply(y, f)) @ (1 / np.bincount(task)[task])
    if prior is SHRUNK:
        levels = b + X.mean(axis=0) @ W
        levels = levels - cp.mean(levels)
    else:
        levels = b + cp.hstack([X[task == t].mean(axis=0) @ W[:, t] for t in range(4)])
    by_hand = cp.Problem(
        cp.Minimize(loss + 0.05 * cp.sum_squares(W) + 0.15 * cp.sum_squares(levels))
    )
    optimum = by_hand.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)

    problem = Problem(TaskData(storage(X), y, task), "logistic", Ridge(0.1), **prior)
    solution = mtlcvx.solve(problem, tol=1e-10)
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    np.testing.assert_allclose(solution.intercept, b.value, atol=1e-3)
    assert mtlcvx_reference.formulate(problem).solve(cp.CLARABEL) == pytest.approx(optimum, 1e-6)
    for form in mtlcvx_reference.available_forms(problem):
        assert mtlcvx_reference.solve(problem, form=form).objective == pytest.approx(optimum, 1e-6)


@pytest.mark.parametrize(("k", "model"), list(enumerate(m for m in MODELS if "intercept" not in m)))
def test_every_model_agrees(k, model):
    loss, shape, storage = (
        LOSSES[k % 4],
        ["tall", "wide"][k % 3 == 0],
        ["dense", "sparse"][k % 5 < 2],
    )
    assert_agrees(MODELS[model](make_data(shape, loss, storage=storage), loss, **SHRUNK))


@PRIORS
@pytest.mark.parametrize(
    "loss",
    [
        "poisson",
        "square_root",
        losses.Quantile(0.8),
        losses.EpsilonInsensitive(0.2),
        CvxpyLoss(lambda y, f: cp.huber(y - f, 0.7)),
        {0: "squared", 1: losses.Huber(1.0), 2: "square_root", 3: "poisson"},
    ],
    ids=["poisson", "square_root", "quantile", "kink", "written", "by_task"],
)
def test_every_kind_of_loss_agrees(loss, prior):
    data = make_data("tall", "poisson")
    offset = np.random.default_rng(0).normal(size=data.n_rows)
    assert_agrees(formulations.l21(data, 0.1, loss, offset=offset, **prior))


@pytest.mark.parametrize("strength", [1e-4, 0.3, 1e3])
@pytest.mark.parametrize(
    ("loss", "shape"), [("hinge", "tall"), ("logistic", "wide"), ("squared", "tall")]
)
def test_every_method_finds_the_mean(loss, shape, strength):
    data, prior = TaskData(*with_a_one_class_task(shape)), SHRUNK | {"intercept_strength": strength}
    written = CvxpyPenalty(lambda W: 0.1 * cp.sum(cp.norm(W, 2, axis=1)))
    cases = {
        formulations.mtrl(data, 0.02, 0.1, loss, **prior): GENERAL_METHODS,
        Problem(data, loss, TaskGraph(0.1, RING) + Ridge(0.1), **prior): ["conjugate_gradients"],
        Problem(data, loss, written, **prior): ["conic"],
    }
    for problem, solvers in cases.items():
        optimum = mtlcvx.solve(problem).objective
        for solver in solvers:
            solution = mtlcvx.solve(problem, solver=solver, max_iter=600)
            assert solution.objective == pytest.approx(optimum, rel=2e-6)


@PRIORS
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_moving_a_column_changes_no_prediction(prior, storage):
    X, y, task = with_a_one_class_task()
    given, moved = TaskData(X, y, task), TaskData(storage(X + np.array([3.0, 0.0, 1e6])), y, task)
    f, g = (
        mtlcvx.solve(formulations.mtrl(data, 0.02, 0.1, "logistic", **prior), tol=1e-11).predict(
            data
        )
        for data in (given, moved)
    )
    np.testing.assert_allclose(f, g, atol=1e-4)
    assert np.abs(f).max() < 10


def test_moving_all_the_targets_moves_the_shrunk_intercepts():
    X, y, task = make_arrays(loss="squared")
    problems = [formulations.l21(TaskData(X, y + c, task), 0.1, **SHRUNK) for c in (0.0, 1e8)]
    for solve in (mtlcvx.solve, mtlcvx_reference.solve):
        given, moved = map(solve, problems)
        np.testing.assert_allclose(moved.intercept - 1e8, given.intercept, atol=1e-3)


@PRIORS
def test_a_weight_of_two_is_a_repeated_row(prior):
    X, y, task = with_a_one_class_task()
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = TaskData(*(column.repeat(counts, axis=0) for column in (X, y, task)))
    weighted = formulations.l21(TaskData(X, y, task), 0.1, "hinge", sample_weight=counts, **prior)
    expected = mtlcvx.solve(formulations.l21(repeated, 0.1, "hinge", **prior)).objective
    assert mtlcvx.solve(weighted).objective == pytest.approx(expected, rel=2e-6)


def test_a_prior_on_each_intercept_alone_leaves_the_tasks_independent():
    X, y, task = with_a_one_class_task()
    together, alone = (
        mtlcvx.solve(formulations.independent(data, 0.1, "logistic", **ALONE), tol=1e-11)
        for data in (TaskData(X, y, task), TaskData(X[task == 2], y[task == 2], task[task == 2]))
    )
    assert together.intercept[2] == pytest.approx(alone.intercept[0], abs=1e-4)


def test_a_task_without_rows_sits_at_the_mean_level():
    X, y, task = with_a_one_class_task()
    data = TaskData(X, y, task, all_tasks=range(5))
    for solve in (mtlcvx.solve, mtlcvx_reference.solve):
        solution = solve(formulations.mtrl(data, 0.02, 0.1, **SHRUNK))
        levels = solution.intercept + X.mean(axis=0) @ solution.W
        assert levels[4] == pytest.approx(levels.mean())


@pytest.mark.parametrize("loss", LOSSES)
def test_no_theta_gives_a_false_bound(loss):
    problem = formulations.l21(TaskData(*with_a_one_class_task()), 0.1, loss, **SHRUNK)
    rows, best = problem.observations, mtlcvx.solve(problem, tol=1e-9)
    # The dual point for another mean of the levels is the likeliest to overshoot.
    held = mtlcvx.solve(problem.rebuilt(**ALONE), tol=1e-9).theta
    for theta in (best.theta + 0.01, best.theta - 0.01, held, -held):
        assert lower_bound(problem, Iterate(theta=rows.own_theta(theta))).bound <= best.objective


@PRIORS
def test_a_warm_start_from_the_answer_needs_no_iteration(prior):
    problem = formulations.mtrl(make_data(), 0.02, 0.1, **prior)
    assert mtlcvx.solve(problem, warm_start=mtlcvx.solve(problem, tol=1e-8)).n_iter == 0


@PRIORS
def test_alpha_max_is_where_the_weights_vanish(prior):
    problem = formulations.l21(TaskData(*with_a_one_class_task()), 1.0, "logistic", **prior)
    top = formulations.alpha_max(problem)
    assert not mtlcvx.solve(problem.with_penalty(L21(1.001 * top)), tol=1e-10).W.any()
    assert mtlcvx.solve(problem.with_penalty(L21(0.999 * top)), tol=1e-10).W.any()


@PRIORS
def test_certify_finds_the_intercepts_and_counts_their_prior(prior):
    problem = formulations.l21(TaskData(*with_a_one_class_task()), 0.1, "logistic", **prior)
    best = mtlcvx.solve(problem, tol=1e-9)
    assert mtlcvx.certify(problem, best.W).optimal
    weaker = mtlcvx.solve(problem.rebuilt(intercept_strength=0.03))
    assert not mtlcvx.certify(problem, weaker).optimal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intercept_strength": 1.0}, "needs fit_intercept"),
        (SHRUNK | {"intercept_strength": -1.0}, "intercept_strength"),
        (SHRUNK | {"intercept_strength": np.inf}, "intercept_strength"),
        (SHRUNK | {"mean_weights": np.arange(76)}, "mean_weights is zero"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Problem(make_data(), "hinge", Ridge(1.0), **options)
