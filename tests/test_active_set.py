"""The active-set method, in each form that its linear algebra takes."""

import numpy as np
import pytest

import mtlcvx
import mtlcvx_reference
from agreement import assert_true_bounds
from cases import FACTORS, make_data
from mtlcvx import Problem, TaskData, formulations, losses
from mtlcvx.losses import as_loss
from mtlcvx.penalties import L1, L21, Ridge
from mtlcvx.solvers import tuning


def table(loss, n_rows, n_features, layout):
    """Four tasks on one X, of which "own" gives each a different part."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1)) + 1
    X[:, 1] = X[:, 0]  # So that no Hessian is invertible.
    Y = (X[:, :6] - 1) @ rng.normal(size=(6, 4)) + rng.normal(size=(n_rows, 4))
    if as_loss(loss).classification:
        Y = np.sign(Y)
    if layout == "own":
        task = np.minimum(np.arange(n_rows) % 5, 3)
        return TaskData(X, Y[np.arange(n_rows), task], task)
    if layout == "gaps":
        Y[rng.random(Y.shape) < 0.2] = np.nan
    return TaskData.from_shared(X, Y)


def at_share(problem, share):
    return problem.with_penalty(share * formulations.alpha_max(problem) * problem.penalty)


def assert_solves(problem, most_iterations):
    fast = mtlcvx.solve(problem, solver="active_set")
    assert fast.converged and fast.n_iter <= most_iterations
    assert_true_bounds(problem, fast, mtlcvx_reference.solve(problem))


@pytest.mark.parametrize("layout", ["own", "shared", "gaps"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("form", ["small grams", "large grams", "rows"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_each_form_of_the_ridge_problem(form, loss, layout, fit_intercept, monkeypatch):
    if form != "small grams":
        monkeypatch.setattr(tuning, "SMALL_GRAM", 0)
    if form == "rows":
        for name in ("ROW_FORM", "ROW_FORM_TASK", "ROW_FORM_CALL"):
            monkeypatch.setattr(tuning, name, 0)
    data = table(loss, 30, 40, layout)
    problem = at_share(Problem(data, loss, L21(1.0), fit_intercept=fit_intercept), 0.05)
    assert_solves(problem, 5 if loss == "squared" else 13)


@pytest.mark.parametrize("kind", [L1, L21])
@pytest.mark.parametrize("ridge", [0.0, 0.05])
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize(
    "loss", ["squared", "logistic", "squared_hinge", "poisson", losses.Huber(0.5)], ids=str
)
def test_weights_factors_and_a_ridge(loss, shape, ridge, kind):
    data = make_data(shape, loss)
    weights = np.resize([0.1, 0.0, 0.03, 0.2, 0.05], data.n_rows)
    penalty = kind(0.02, factors=FACTORS[: data.n_features] + 0.3) + Ridge(ridge)
    assert_solves(Problem(data, loss, penalty, weights, fit_intercept=True), 20)


@pytest.mark.parametrize("kind", [L1, L21])
@pytest.mark.parametrize(
    ("loss", "layout", "fit_intercept", "strength"),
    [
        ("squared", "own", "shrunk", 1e3),
        ("squared", "shared", "shrunk", 0.3),
        ("squared", "gaps", True, 0.3),
        ("logistic", "own", "shrunk", 0.3),
        ("logistic", "shared", "shrunk", 1e3),
        ("logistic", "gaps", "shrunk", 1e-4),
        ("logistic", "own", True, 0.3),
    ],
)
def test_a_prior_on_the_intercepts(loss, layout, fit_intercept, strength, kind):
    prior = {"fit_intercept": fit_intercept, "intercept_strength": strength}
    problem = at_share(Problem(table(loss, 30, 40, layout), loss, kind(1.0), **prior), 0.05)
    assert_solves(problem, 5 if loss == "squared" else 13)


@pytest.mark.parametrize("layout", ["own", "shared"])
def test_a_lasso_that_fits_every_row(layout):
    problem = at_share(Problem(table("squared", 30, 80, layout), "squared", L1(1.0)), 1e-4)
    assert_solves(problem, 12)


@pytest.mark.parametrize(
    ("kind", "loss", "limit"),
    [(L1, "squared", 36), (L21, "squared", 36), (L1, "logistic", 60), (L21, "logistic", 60)],
)
def test_a_path_takes_few_iterations(kind, loss, limit):
    problem = Problem(table(loss, 60, 600, "shared"), loss, kind(1.0), fit_intercept=True)
    alphas = formulations.alpha_max(problem) * np.geomspace(0.9, 0.05, 30)
    path = mtlcvx.path(problem, map(kind, alphas))
    assert all(point.converged and point.solver == "active_set" for point in path)
    assert sum(point.n_iter for point in path) <= limit
    other = mtlcvx.solve(problem.with_penalty(kind(alphas[-1])), solver="splitting")
    assert path[-1].objective == pytest.approx(other.objective, rel=2e-6)


@pytest.mark.parametrize("kind", [L1, L21])
def test_a_warm_start_from_the_answer_is_kept(kind):
    problem = Problem(table("logistic", 30, 40, "own"), "logistic", kind(0.02))
    first = mtlcvx.solve(problem)
    np.testing.assert_array_equal(mtlcvx.solve(problem, warm_start=first).W, first.W)


def test_a_few_separable_tasks_among_many_do_not_diverge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 6))
    y = np.sign(X[:, :4].sum(axis=1) + rng.normal(size=len(X)))
    data = TaskData(X, y, np.arange(len(X)) // 10)
    problem = at_share(Problem(data, "logistic", L1(1.0), fit_intercept=True), 0.003)
    assert mtlcvx.solve(problem, solver="active_set", max_iter=30).converged


@pytest.mark.parametrize(("delta", "chosen"), [(0.1, False), (5.0, True)])
def test_auto_leaves_a_narrow_huber_loss_to_other_methods(delta, chosen):
    problem = Problem(table("squared", 60, 10, "shared"), losses.Huber(delta), L21(0.01))
    assert (mtlcvx.solve(problem).solver == "active_set") == chosen


@pytest.mark.parametrize("kind", [L1, L21])
def test_a_large_working_set_goes_to_another_method(kind, monkeypatch):
    monkeypatch.setattr(tuning, "LARGEST_BLOCKS", 100)
    solution = mtlcvx.solve(Problem(make_data("wide", "logistic"), "logistic", kind(0.02)))
    assert solution.converged and solution.solver != "active_set"


@pytest.mark.parametrize(
    ("loss", "penalty", "storage"),
    [
        ("hinge", L1(0.1), "dense"),
        ("logistic", L1(0.1), "sparse"),
        ("logistic", L21(0.1, factors=FACTORS[:3]), "dense"),
        ("logistic", L1(0.1) + L21(0.1), "dense"),
    ],
)
def test_what_it_declines(loss, penalty, storage):
    problem = Problem(make_data(storage=storage), loss, penalty)
    with pytest.raises(ValueError, match="cannot solve"):
        mtlcvx.solve(problem, solver="active_set")
