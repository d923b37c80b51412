"""The default estimators, shrunk intercepts, and what a shared mean answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binom, norm
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, cross_val_predict

import mtlcvx
from mtlcvx import HierarchicalClassifierCV, HierarchicalRegressorCV, datasets, losses
from mtlcvx.errors import UnseenTaskWarning
from mtlcvx.model_selection import contest
from mtlcvx.solvers.block_newton import DampedNewton

MEAN, SPREAD = np.array([1.0, -0.5, 0.0]), np.array([0.5, 0.0, 0.0])
pytestmark = pytest.mark.filterwarnings("ignore::mtlcvx.errors.UnseenTaskWarning")


def tasks(n_tasks=40, n_rows=12, seed=0):
    """A table, and its linear predictor. The same tasks come with every seed."""
    rng = np.random.default_rng(99)
    W, b = rng.normal(MEAN, SPREAD, (n_tasks, 3)), rng.normal(0.5, 0.8, n_tasks)
    rng, task = np.random.default_rng(seed), np.arange(n_tasks).repeat(n_rows)
    X = rng.normal(size=(len(task), 3))
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(site=task)
    return table, np.vecdot(X, W[task]) + b[task], rng


def numbers(*sizes, **options):
    X, f, rng = tasks(*sizes, **options)
    return X, rng.normal(f, 0.7)


def classes(*sizes, **options):
    X, f, rng = tasks(*sizes, **options)
    return X, rng.random(len(f)) < expit(f)


def regressor(**options):
    return HierarchicalRegressorCV(task_column="site", **options)


def test_the_strength_of_balanced_intercepts_is_that_of_the_analysis_of_variance():
    X, y = numbers(30, 6)
    by_task = y.reshape(30, 6)
    noise = by_task.var(axis=1, ddof=1).mean()
    between = by_task.mean(axis=1).var(ddof=1) - noise / 6
    model = regressor().fit(X.assign(a=1.0, b=1.0, c=1.0), y)
    assert model.intercept_strength_ == pytest.approx(noise / between, rel=0.03)
    error = np.sqrt((between + noise / 6) / 30)
    expected = [y.mean(), error, np.sqrt(between)]
    np.testing.assert_allclose(model.summary().iloc[0, :3], expected, rtol=0.02)


def test_the_summary_finds_effects_and_spreads_in_the_given_units():
    X, y = numbers(100, 20)
    level = np.random.default_rng(1).normal(size=100)[X["site"]]
    kind = np.resize(["p", "q", "r"], len(y))
    X = X.assign(a=50 + 10 * X["a"], level=level, kind=kind)
    summary = regressor().fit(X, y + 0.7 * level + 0.6 * (kind == "r")).summary()
    assert summary.loc["intercept", "standard_error"] == pytest.approx(0.08, rel=0.2)
    summary = summary.iloc[1:]
    assert list(summary.index) == ["a", "b", "c", "level", "kind=p", "kind=q", "kind=r"]
    errors = summary["effect"] - [0.1, -0.5, 0.0, 0.7, -0.2, -0.2, 0.4]
    assert (errors.abs() < 3 * summary["standard_error"]).all()
    expected = [0.05 / 10, 0.016, 0.016, 0.08, 0.023, 0.023, 0.023]
    np.testing.assert_allclose(summary["standard_error"], expected, rtol=0.35)
    assert summary.loc["a", "spread"] == pytest.approx(0.05, rel=0.2)
    assert summary.loc["level", "spread"] == 0 and summary.loc["b", "spread"] < 0.1
    ax = mtlcvx.plots.effects(summary.rename({"a": "$a_{"}), n_top=2)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$a_{", "level"]


def test_intervals_cover_new_targets_in_known_and_new_tasks():
    (X, y), (new_X, f, rng) = numbers(200, 8), tasks(200, 20, seed=1)
    model, new_y = regressor().fit(X[X["site"] < 100], y[X["site"] < 100]), rng.normal(f, 0.7)
    for truth, noise in ((new_y, True), (f, False)):
        low, high = model.predict_interval(new_X, 0.9, noise=noise).T
        covered = ((low < truth) & (truth < high)).reshape(2, -1).mean(axis=1)
        np.testing.assert_allclose(covered, 0.9, atol=0.05)


def test_counts_with_an_exposure():
    X, f, rng = tasks()
    X["log_years"] = rng.uniform(0, 2, len(f))
    y = rng.poisson(np.exp(f / 2 + X["log_years"]))
    model = regressor(loss="poisson", offset_column="log_years").fit(X, y)
    np.testing.assert_allclose(model.shared_coef_, MEAN / 2, atol=0.1)
    low, high = model.predict_interval(X, 0.8).T
    assert 0.8 < np.mean((low <= y) & (y <= high)) < 0.97


@pytest.mark.parametrize("curves", [False, True])
def test_quantiles(curves):
    model = regressor(loss=losses.Quantile(0.8), curves=curves, cv=2).fit(*numbers(15, 30))
    X, y = numbers(15, 100, seed=1)
    assert model.converged_ and np.mean(y < model.predict(X)) == pytest.approx(0.8, abs=0.05)
    assert model.summary()["standard_error"].isna().all()
    with pytest.raises(ValueError, match="squared, logistic or Poisson"):
        model.predict_interval(X)


def test_curves_bend_the_shared_mean_and_continue_straight():
    (X, y), (new_X, new_y) = numbers(), numbers(seed=1)
    y, new_y = y + 2 * np.cos(2 * X["b"]), new_y + 2 * np.cos(2 * new_X["b"])
    straight, curved = (regressor(curves=curves).fit(X, y) for curves in (False, True))
    assert root_mean_squared_error(new_y, straight.predict(new_X)) > 1.4
    assert root_mean_squared_error(new_y, curved.predict(new_X)) < 0.9
    assert not np.ptp(curved.coef_[:, 3:], axis=0).any() and len(curved.summary()) == 4
    far = curved.predict(X.iloc[[0, 0]].assign(b=[100.0, 101.0]))
    assert far[1] - far[0] == pytest.approx(curved.coef_[0, 1])


def test_the_covariance_is_learned_where_tasks_cluster():
    tasks = datasets.make_clustered(18, n_features=8, n_clusters=2, n_train=9, regression=True)
    (X, y), errors = mtlcvx.as_table(tasks.test), []
    for learn in (False, True):
        model = HierarchicalRegressorCV(task_column=-1, learn_covariance=learn, cv=3)
        model.fit(*mtlcvx.as_table(tasks.train))
        errors.append(root_mean_squared_error(y, model.predict(X)))
    assert errors[1] < 0.85 * errors[0]
    np.testing.assert_array_equal(model.clusters_, tasks.clusters)
    low, high = model.predict_interval(X).T
    assert 0.92 < np.mean((low < y) & (y < high)) < 0.995
    X, y = mtlcvx.as_table(tasks.train)
    assert "learn_covariance" not in model.fit(X, y, groups=X[:, -1]).best_params_


def test_adapt_uses_the_learned_covariance_also_after_saving(tmp_path):
    tasks = datasets.make_clustered(24, regression=True)
    (X, y), (test_X, test_y) = mtlcvx.as_table(tasks.train), mtlcvx.as_table(tasks.test)
    new, asked = X[:, -1] % 6 == 0, test_X[:, -1] % 6 == 0
    model = HierarchicalRegressorCV(task_column=-1, cv=3).fit(X[~new], y[~new])
    mtlcvx.save(model, tmp_path / "model.npz")
    for each in (mtlcvx.load(tmp_path / "model.npz"), model):
        each.adapt(X[new][::3], y[new][::3])
        assert root_mean_squared_error(test_y[asked], each.predict(test_X[asked])) < 0.3


def test_intervals_stay_wide_where_the_tasks_can_fit_their_rows_exactly():
    tasks = datasets.make_clustered(30, n_train=5, n_clusters=10, regression=True, seed=6)
    model = HierarchicalRegressorCV(task_column=-1, learn_covariance=False)
    X, y = mtlcvx.as_table(tasks.test)
    low, high = model.fit(*mtlcvx.as_table(tasks.train)).predict_interval(X).T
    assert np.mean((low < y) & (y < high)) > 0.9


def test_wide_sparse_rows_are_tuned_on_folds():
    rng, task = np.random.default_rng(0), np.arange(240) % 2
    words = sparse.random_array((240, 150), density=0.2, rng=rng, format="csr")
    f = words @ rng.normal(size=150)
    X, y = mtlcvx.append_tasks(words, task), f > np.median(f)
    model = HierarchicalClassifierCV(task_column=-1, cv=2).fit(X[:200], y[:200])
    assert model.best_params_["alpha"] < model.best_params_["beta"]
    assert model.score(X[200:], y[200:]) > 0.7 and len(model.cv_results_) > 1
    with pytest.raises(ValueError, match="curves=True needs"):
        model.set_params(curves=True).fit(X[:200], y[:200])


@pytest.mark.parametrize("curves", [False, True])
def test_units_storage_and_repeated_rows_change_nothing(curves):
    (X, y), model = numbers(15, 20), HierarchicalRegressorCV(task_column=-1, curves=curves)
    X, counts = X.to_numpy(), np.arange(len(y)) % 3
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    moved = X * [1e-4, 1, 1e5, 1] + [0, 1e6, 0, 0]
    found = model.fit(sparse.csr_array(moved), 1e3 * y + 1e8, counts).predict(moved)
    np.testing.assert_allclose((found - 1e8) / 1e3, expected, atol=1e-5)
    plain = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y, np.full(len(y), 1e-3)).predict(X), plain, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X, 0 * y + 3),
        lambda X, y: (X, X["a"] + X["site"]),
        lambda X, y: (X.assign(site=0), y),
        lambda X, y: (X.assign(b=X["a"], c=0.0), y),
    ],
    ids=["constant y", "no noise", "one task", "collinear"],
)
def test_degenerate_tables_are_fitted(change):
    X, y = change(*numbers(8, 10))
    model = regressor(learn_covariance=False).fit(X, y)
    assert model.converged_ and np.isfinite(model.predict_interval(X)).all()
    assert np.std(y - model.predict(X)) <= 0.8 * np.std(y) + 1e-9


def test_a_lone_task_is_the_shared_mean():
    X, y = numbers(1, 200)
    summary, Z = regressor().fit(X, y).summary(), np.c_[np.ones(200), X[["a", "b", "c"]]]
    np.testing.assert_allclose(summary["effect"][1:], np.linalg.lstsq(Z, y)[0][1:], atol=0.01)
    np.testing.assert_allclose(summary["standard_error"][1:], 0.7 / np.sqrt(200), rtol=0.15)
    assert not summary["spread"].any()


@pytest.mark.parametrize("make", [datasets.make_xor, datasets.make_plus])
def test_a_gap_between_the_classes_gets_a_weak_penalty(make):
    tasks = make(seed=7)
    model = HierarchicalClassifierCV(task_column=-1).fit(*mtlcvx.as_table(tasks.train))
    X, y = mtlcvx.as_table(tasks.test)
    assert log_loss(y, model.predict_proba(X)) < 0.002


@pytest.mark.parametrize("spread", [1.0, 3.0])
def test_the_spread_of_intercepts_is_found_in_tiny_tasks_of_two_classes(spread):
    rng, task = np.random.default_rng(0), np.arange(2000).repeat(3)
    y = rng.random(len(task)) < expit(rng.normal(-1, spread, 2000)[task])
    model = HierarchicalClassifierCV(task_column=-1).fit(np.c_[0 * task, task], y)
    counts, k = np.bincount(y.reshape(-1, 3).sum(axis=1)), np.arange(4)[:, None]
    normal = norm.ppf(np.arange(0.5, 1000) / 1000)

    def deviance(prior):
        chances = binom.pmf(k, 3, expit(prior[0] + prior[1] * normal))
        return -counts @ np.log(chances.mean(axis=1))

    likeliest = minimize(deviance, [0, 1]).x[1]
    assert model.summary().loc["intercept", "spread"] == pytest.approx(likeliest, rel=0.05)


def test_one_class_per_task_leaves_the_spread_of_intercepts_at_one():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=300), np.arange(300)]
    model = HierarchicalClassifierCV(task_column=-1).fit(X, rng.random(300) < expit(X[:, 0]))
    assert model.summary().loc["intercept", "spread"] == pytest.approx(1)


def test_slopes_that_do_not_vary_in_tiny_tasks_take_few_updates(monkeypatch):
    rng, task, steps = np.random.default_rng(0), np.arange(800).repeat(3), []
    X = rng.normal(size=(len(task), 6))
    y = rng.normal(X.sum(axis=1) + rng.normal(size=800)[task])
    step = DampedNewton.step
    monkeypatch.setattr(DampedNewton, "step", lambda *given: steps.append(1) or step(*given))
    model = HierarchicalRegressorCV(task_column=-1, learn_covariance=False).fit(np.c_[X, task], y)
    assert len(steps) <= 22
    assert model.summary()["spread"].iloc[1:].max() < 0.2


def test_a_fold_fits_few_covariances_and_none_knows_its_held_out_targets(monkeypatch):
    (X, y), penalties, solve = clustered_patients(0), [], contest.solve
    held = np.arange(len(y)) % 5 == 0
    monkeypatch.setattr(
        contest, "solve", lambda p, **options: penalties.append(p.penalty) or solve(p, **options)
    )
    model = HierarchicalRegressorCV(task_column=-1, cv=[(*np.where(~held), *np.where(held))])
    alphas = []
    for shift in (0, 2):
        model.fit(X, y + shift * held * X[:, 0])
        alphas.append(penalties[-1].first.strengths()["strength"])
    assert alphas[0] == pytest.approx(alphas[1], rel=0.02)
    penalties.clear()
    for seed in range(3):
        model.set_params(cv=5).fit(*clustered_patients(seed))
    assert len(penalties) <= 80  # The ridge and every multiple would make 105.


def clustered_patients(seed):
    rng, task = np.random.default_rng(seed), np.arange(12).repeat(20)
    X, W = rng.normal(size=(240, 10)), np.repeat(np.eye(3, 2), 4, axis=0).repeat(5, axis=1) / 2
    return np.c_[X, task], rng.normal(np.vecdot(X, W[task]) + 4 * rng.normal(size=12)[task])


@pytest.mark.slow
def test_a_modest_gain_from_the_covariance_is_usually_seen():
    model = HierarchicalRegressorCV(task_column=-1)
    chosen = [model.fit(*clustered_patients(seed)).best_params_ for seed in range(12)]
    assert sum("learn_covariance" in params for params in chosen) >= 10


@pytest.mark.slow
def test_classes_that_separate_by_chance_get_no_extreme_probability():
    rng = np.random.default_rng(2)
    w, task = rng.normal(size=2), np.arange(6).repeat(15)

    def draw(task):
        X = rng.normal(size=(len(task), 2))
        f = 20 * (-1) ** task * (X @ w) / np.linalg.norm(w)
        return np.c_[X, task], rng.random(len(task)) < expit(f)

    model = HierarchicalClassifierCV(task_column=-1).fit(*draw(task))
    X, y = draw(task.repeat(20))
    assert log_loss(y, model.predict_proba(X)) < 0.2


def test_a_column_per_task_keeps_free_intercepts():
    X, y = numbers(1, 100)
    Y = pd.DataFrame({"mm": 1e3 * y + 5e4, "m": y + X["c"], "again": y})
    model = HierarchicalRegressorCV().fit(X := X.drop(columns="site"), Y)
    assert model.intercept_strength_ == 0
    assert np.isnan((intercept := model.summary().iloc[0])["standard_error"])
    assert intercept["spread"] == pytest.approx(np.std(Y.mean() / Y.std()), rel=0.01)
    np.testing.assert_allclose(model.predict(X).mean(axis=0), Y.mean(), rtol=1e-6)
    widths = np.diff(model.predict_interval(X)).mean(axis=0)[:, 0]
    assert widths[0] == pytest.approx(1e3 * widths[2], rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        regressor(),
        mtlcvx.PooledRegressor(task_column="site"),
        mtlcvx.MultiTaskRegressor("mean_regularized", {"alpha": 1.0}, task_column="site"),
    ],
)
def test_the_shared_mean_predicts_unseen_tasks(model):
    X, y = numbers()
    X["a"] += 20
    new = X[:5].assign(site=[0, 77, 77, 1, 78])
    with pytest.warns(UnseenTaskWarning, match="3 of 5 rows .* such as 77"):
        predicted = model.fit(X, y).predict(new)
    expected = new[["a", "b", "c"]] @ model.shared_coef_ + model.shared_intercept_
    np.testing.assert_allclose(predicted[[1, 2, 4]], expected.iloc[[1, 2, 4]])
    assert predicted[0] == pytest.approx(model.predict(X[:1])[0])
    held_out = cross_val_predict(model, X, y, groups=X["site"], cv=GroupKFold(3))
    best = root_mean_squared_error(y, (X[["a", "b", "c"]] - [20, 0, 0]) @ MEAN + 0.5)
    assert model._has_shared_mean() and root_mean_squared_error(y, held_out) < 1.03 * best


def test_a_model_without_a_shared_mean_refuses():
    X, y = numbers(4)
    model = mtlcvx.MTRLRegressor(task_column="site").fit(X, y)
    assert model.shared_coef_ is None and not model._has_shared_mean()
    with pytest.raises(ValueError, match="77 was not seen"):
        model.predict(X.assign(site=77))
    with pytest.raises(ValueError, match="shared mean"):
        model.summary()


@pytest.mark.parametrize(
    "model",
    [
        regressor(),
        regressor(loss=losses.Huber(1.0), cv=2, learn_covariance=False),
        mtlcvx.PooledRegressor(task_column="site", fit_intercept="shrunk"),
    ],
)
def test_adapt_gives_what_the_fit_gives_a_task_with_the_same_rows(model, tmp_path):
    X, y = numbers()
    mtlcvx.save(model.fit(X, y), tmp_path / "model")
    model, first = mtlcvx.load(tmp_path / "model"), X["site"] == 0
    twin = X[first].assign(site=77)
    np.testing.assert_allclose(
        model.adapt(twin, y[first]).predict(twin), model.predict(X[first]), atol=5e-3
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_saved_models_answer_alike(tmp_path, n_classes):
    X, y = numbers(12, 20)
    labels = np.digitize(y, [0.0, 1.0][: n_classes - 1])
    model = HierarchicalClassifierCV(task_column="site", curves=True).fit(X, labels)
    mtlcvx.save(model, tmp_path / "model")
    loaded, new = mtlcvx.load(tmp_path / "model"), X.assign(site=X["site"] + 6)
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    np.testing.assert_array_equal(loaded.intercept_strength_, model.intercept_strength_)
    with pytest.warns(UnseenTaskWarning) as caught:
        np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert len(caught) == 2
    if n_classes == 2:
        np.testing.assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))
        np.testing.assert_allclose(clone(loaded).fit(X, labels).coef_, model.coef_, atol=1e-9)
    added = [m.adapt(new[-20:], labels[-20:]).predict_proba(new) for m in (loaded, model)]
    np.testing.assert_allclose(*added)


@pytest.mark.parametrize(
    "kind", [HierarchicalClassifierCV, mtlcvx.PooledClassifier, mtlcvx.IndependentClassifier]
)
def test_tasks_of_one_class_get_no_extreme_probability(kind):
    (X, y), (new_X, new_y) = classes(100, 3), classes(100, 10, seed=1)
    options = {"alpha": 1.0} if kind is mtlcvx.IndependentClassifier else {}
    model = kind(task_column="site", **options).fit(X, y)
    assert model.intercept_strength_ > 0 and model.predict_proba(X).min() > 1e-3
    assert log_loss(new_y, model.predict_proba(new_X)) < (0.8 if options else 0.62)


def test_the_default_ridge_of_mtrl_rises_in_small_tasks():
    X, y = classes(100, 4)
    model = mtlcvx.MTRLClassifier(task_column="site").fit(X, y)
    assert model.params_["lambda1"] == pytest.approx(0.04) and model.predict_proba(X).min() > 1e-3
    assert model.fit(X, y, np.full(400, 5)).params_["lambda1"] == 0.01
    assert model.set_params(loss="hinge").fit(X, y).params_["lambda1"] == 0.01


def test_independent_classifiers_stay_uncoupled():
    X, y = classes(6, 10)
    model, others = mtlcvx.IndependentClassifier(task_column="site", tol=1e-10), X["site"] > 0
    before = model.fit(X, y).predict_proba(X[:10])
    after = model.fit(X.assign(a=X["a"] + 9 * others), y | others).predict_proba(X[:10])
    np.testing.assert_allclose(after, before, atol=1e-4)
    np.testing.assert_allclose(model.fit(X, y, np.full(60, 1e-3)).predict_proba(X[:10]), before)


def test_which_estimators_shrink_their_intercepts():
    X, y = numbers(10, 8)

    def strength(kind, *formulation, **options):
        return kind(*formulation, task_column="site", **options).fit(X, y).intercept_strength_

    assert strength(mtlcvx.MTRLRegressor) == 0
    assert strength(mtlcvx.MultiTaskRegressorCV, "independent", cv=2) == 0
    assert strength(mtlcvx.MTRLRegressor, fit_intercept="shrunk", intercept_strength=0.3) == 0.3
    # The same prior, beside losses that are means over 8 rows.
    summed = strength(HierarchicalRegressorCV, learn_covariance=False)
    assert strength(mtlcvx.MultiTaskRegressor, "hierarchical") == pytest.approx(summed)
    assert strength(mtlcvx.MultiTaskRegressorCV, "pooled", cv=2) == pytest.approx(summed / 8)


ADAPTERS = [
    regressor(learn_covariance=False),
    HierarchicalClassifierCV(task_column="site", learn_covariance=False),
    mtlcvx.MTRLRegressor(task_column="site"),
    mtlcvx.PooledRegressor(task_column="site"),
    mtlcvx.PooledClassifier(task_column="site"),
    mtlcvx.MultiTaskRegressor("mean_regularized", {"alpha": 1.0}, task_column="site"),
    mtlcvx.MultiTaskRegressor(
        "mean_regularized", {"alpha": 1.0}, task_column="site", fit_intercept=False
    ),
]


def adapted(model, X, y, weights, path):
    """Predictions for a task that is added after saving, and for one that is never seen."""
    old = (X["site"] > 0).to_numpy()
    mtlcvx.save(clone(model).set_params(tol=1e-10).fit(X[old], y[old], weights[old]), path)
    model = mtlcvx.load(path).adapt(X[~old], y[~old], weights[~old])
    sites = [0, 77 if model._has_shared_mean() else 1]
    return model.linear_predictor(tasks(2, 1)[0].assign(site=sites))


@pytest.mark.parametrize("model", ADAPTERS)
def test_adapt_reads_weights_as_fit_does(model, tmp_path):
    (X, y), path = (classes if is_classifier(model) else numbers)(10, 12), tmp_path / "model"
    counts = 1 + np.arange(len(y)) % 4
    small, large = (adapted(model, X, y, unit * counts, path) for unit in (1e-3, 123.4))
    np.testing.assert_allclose(small, large, atol=1e-4)
    rows = np.arange(len(y)).repeat(counts)
    repeated = adapted(model, X.iloc[rows], y[rows], np.ones(len(rows)), path)
    np.testing.assert_allclose(adapted(model, X, y, counts, path), repeated, atol=1e-4)
