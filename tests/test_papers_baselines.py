"""SHAMO and GO-MTL: descent, each convex step against CVXPY, and planted clusters."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from mtlcvx import TaskData, formulations
from mtlcvx.datasets import make_clustered
from mtlcvx.papers import go_mtl, latent_tasks, shamo, shared_models

LOSSES = {
    "hinge": lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    "logistic": lambda y, f: cp.logistic(-cp.multiply(y, f)),
    "squared": lambda y, f: cp.square(y - f) / 2,
}
TALL = make_clustered(6, 4, 3, n_train=16, noise=0.5, spread=0.5).train
WIDE = make_clustered(6, 50, 2, n_train=8, density=0.2).train
FITS = {
    "shamo": lambda data, **options: shamo(data, 3, 0.5, **options),
    "go_mtl": lambda data, **options: go_mtl(data, 2, 0.02, 0.01, **options),
}
every_case = pytest.mark.parametrize(
    ("data", "loss", "fit_intercept"),
    [
        (TALL, "hinge", True),
        (TALL, "logistic", False),
        (WIDE, "hinge", False),
        (WIDE, "squared", True),
    ],
)


def summed_loss(data, loss, W, intercept):
    tasks = map(data.task, range(data.n_tasks))
    return sum(
        cp.sum(LOSSES[loss](y, X @ W[:, t] + intercept[t])) for t, (X, y) in enumerate(tasks)
    )


def shamo_objective(data, loss, models, intercepts, assignments):
    member = np.eye(models.shape[1])[:, assignments]
    losses = summed_loss(data, loss, models @ member, intercepts @ member)
    return 0.5 * losses + cp.sum_squares(models) / 2


def go_mtl_objective(data, loss, L, S, intercept):
    mean_losses = summed_loss(data, loss, L @ S, intercept) / data.task_sizes[0]
    return mean_losses + 0.02 * cp.sum(cp.abs(S)) + 0.01 * cp.sum_squares(L)


def least(objective):
    return cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)


@every_case
def test_shamo_steps_match_cvxpy(data, loss, fit_intercept):
    problem = formulations.asap(data, 0.5, 0.0, loss, fit_intercept=fit_intercept)
    assignments = np.array([2, 0, 2, 0, 0, 2])  # Model 1 has no task.
    models, intercepts, objective = shared_models.refit(problem, assignments, 3)
    free = cp.Variable(models.shape), fit_intercept * cp.Variable(3)
    assert objective == pytest.approx(
        least(shamo_objective(data, loss, *free, assignments)), rel=2e-6
    )
    assert shamo_objective(data, loss, models, intercepts, assignments).value == pytest.approx(
        objective
    )

    by_model = [problem.task_losses(models[:, [k] * 6], intercepts[[k] * 6]) for k in range(3)]
    assert_array_equal(
        shared_models.assign(problem, models, intercepts), np.argmin(by_model, axis=0)
    )


@every_case
def test_go_mtl_steps_match_cvxpy(data, loss, fit_intercept):
    problem = formulations.independent(data, 1.0, loss, fit_intercept=fit_intercept)
    L, free = (
        np.random.default_rng(0).standard_normal((data.n_features, 2)),
        fit_intercept * cp.Variable(6),
    )
    S = latent_tasks.best_mixtures(problem, L, 0.02)
    best = least(go_mtl_objective(data, loss, L, cp.Variable((2, 6)), free))
    assert least(go_mtl_objective(data, loss, L, S, free)) == pytest.approx(best, rel=2e-6)

    L, intercept, _ = latent_tasks.best_latent_tasks(problem, S, 0.01)
    best = least(go_mtl_objective(data, loss, cp.Variable(L.shape), S, free))
    assert go_mtl_objective(data, loss, L, S, intercept).value == pytest.approx(best, rel=2e-6)


@every_case
@pytest.mark.parametrize("method", FITS)
def test_no_round_raises_the_objective(monkeypatch, method, data, loss, fit_intercept):
    """Every round is watched, since the result's own history leaves out one that gains nothing."""

    def watch(rounds, restarts, seed, max_iter, tol):
        steps = rounds(0, np.random.default_rng(0))
        return [next(steps) for _ in range(6)]

    monkeypatch.setattr(shared_models if method == "shamo" else latent_tasks, "best_of", watch)
    fits = FITS[method](data, loss=loss, fit_intercept=fit_intercept)
    objectives = np.array([fit.objective for fit in fits])
    assert (np.diff(objectives) <= 2e-6 * objectives[1:]).all()
    fit = fits[-1]
    if method == "shamo":
        written = 0.5 * summed_loss(data, loss, fit.W, fit.intercept) + np.sum(fit.models**2) / 2
    else:
        written = go_mtl_objective(data, loss, fit.L, fit.S, fit.intercept)
    assert written.value == pytest.approx(fit.objective)


@pytest.mark.parametrize("seed", range(3))
def test_planted_clusters_are_recovered(seed):
    planted = make_clustered(12, 6, 3, n_train=40, spread=0.05, seed=seed)
    hard, mixed = shamo(planted.train, 3), go_mtl(planted.train, 3, 0.05, 0.01)
    assert adjusted_rand_score(planted.clusters, hard.assignments) == 1
    assert adjusted_rand_score(planted.clusters, np.abs(mixed.S).argmax(axis=0)) == 1
    for fit in (hard, mixed):
        assert fit.settled
        assert fit.history[-1] == fit.objective
        assert (np.sign(fit.predict(planted.test)) == planted.test.y).mean() > 0.88


@pytest.mark.parametrize("method", FITS)
def test_seeds_repeat_and_restarts_never_hurt(method):
    one, several, again = (FITS[method](TALL, seed=3, restarts=n, max_iter=2) for n in (1, 4, 4))
    assert_array_equal(several.W, again.W)
    assert several.objective <= one.objective
    assert len(several.history) <= 2
    assert not hasattr(several, "lower_bound")


@pytest.mark.parametrize("method", FITS)
def test_shared_and_sparse_rows_give_the_fit_of_stacked_ones(method):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((15, 4)), rng.standard_normal((15, 4))
    shared = TaskData.from_shared(sparse.csr_array(X), Y, list("abcd"))
    stacked = TaskData(X.repeat(4, axis=0), Y.ravel(), list("abcd") * 15)
    first, second = (FITS[method](data, loss="squared", max_iter=3) for data in (shared, stacked))
    assert_allclose(first.predict(shared), second.predict(stacked), atol=1e-2)


def test_go_mtl_survives_a_mu_that_removes_every_weight():
    fit = go_mtl(TALL, 6, 1e3, 0.01)
    assert not fit.W.any()
    assert fit.objective == pytest.approx(6 * np.log(2))


def test_bad_parameters_are_named():
    with pytest.raises(ValueError, match="n_clusters is 7, but there are 6 tasks"):
        shamo(TALL, 7)
    with pytest.raises(ValueError, match="restarts must be"):
        shamo(TALL, 2, restarts=0)
    with pytest.raises(ValueError, match="n_latent must be"):
        go_mtl(TALL, 1.5, 0.1, 0.1)
    with pytest.raises(ValueError, match="mu must be"):
        go_mtl(TALL, 2, 0.0, 0.1)
