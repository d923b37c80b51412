import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

import mtlcvx
from mtlcvx import (
    MTRLClassifier,
    MTRLClassifierCV,
    MTRLRegressor,
    MTRLRegressorCV,
    MultiTaskRegressorCV,
    TaskKFold,
    compare,
    penalties,
    task_scorer,
    task_scores,
    task_stability,
)
from mtlcvx.formulations import FORMULATIONS
from mtlcvx.model_selection import held_out_scores
from site_tables import FEATURES, SITES, labelled_table, numbered, site_table


def test_a_path_reaches_each_optimum():
    X, y = site_table()
    problem = mtlcvx.formulations.l21(mtlcvx.TaskData(X[FEATURES], y, X["site"]), 1.0)
    steps = [penalties.L21(a) for a in mtlcvx.alpha_max(problem) * np.geomspace(1.01, 0.01, 6)]
    solutions = mtlcvx.path(problem, steps)
    cold = [mtlcvx.solve(problem.with_penalty(step)).objective for step in steps]
    assert_allclose([solution.objective for solution in solutions], cold, rtol=2e-6)
    assert not solutions[0].W.any()


def test_folds_keep_every_task_and_class():
    tasks = np.repeat([0, 1, 2, 3], [1, 2, 12, 40])
    y = np.r_[0, 0, 1, np.arange(12) < 2, np.arange(40) < 5]
    splits = list(TaskKFold(5, task_column=0).split(tasks[:, None], y))
    for train, test in splits:
        assert set(tasks[train]) == {0, 1, 2, 3}
        assert set(y[train][tasks[train] == 2]) == {0, 1}
        assert y[test][tasks[test] == 3].sum() == 1
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(1, 55))


@pytest.mark.parametrize(("size", "n_splits"), [(2, 2), (2, 4), (4, 2), (5, 5), (6, 4)])
def test_small_tasks_of_one_size_give_every_fold_its_share_of_each_class(size, n_splits):
    tasks, position = np.divmod(np.arange(1000 * size), size)
    for _, test in TaskKFold(n_splits, task_column=0).split(tasks[:, None], position == 0):
        assert len(test) == 1000 * size / n_splits
        assert np.mean(position[test] == 0) == pytest.approx(1 / size, abs=0.05)


def test_folds_keep_every_column_of_a_sparse_y():
    for seed in range(20):
        Y = np.random.default_rng(seed).standard_normal((12, 8))
        Y[np.random.default_rng(seed).random(Y.shape).argsort(axis=0) > 1] = np.nan
        for train, _ in TaskKFold(2).split(np.zeros((12, 1)), Y):
            assert (~np.isnan(Y[train])).any(axis=0).all()


@pytest.mark.parametrize(
    ("metric", "function", "method"),
    [
        ("auc", metrics.roc_auc_score, "decision_function"),
        ("accuracy", metrics.accuracy_score, "predict"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "predict"),
        ("log_loss", metrics.log_loss, "predict_proba"),
        ("mse", metrics.mean_squared_error, None),
        ("rmse", metrics.root_mean_squared_error, None),
        ("mae", metrics.mean_absolute_error, None),
        ("r2", metrics.r2_score, None),
    ],
)
def test_task_scores_match_scikit_learn(metric, function, method):
    X, y = labelled_table() if method else site_table()
    X[FEATURES] = X[FEATURES].round().clip(-1, 1)  # For ties.
    weights = np.random.default_rng(0).random(len(y))
    model = (MTRLClassifier if method else MTRLRegressor)(task_column="site").fit(X, y)
    scores = task_scores(model, X, y, metric, sample_weight=weights)
    for site in SITES:
        mine = (X["site"] == site).to_numpy()
        predicted = getattr(model, method or "predict")(X[mine])
        assert scores[site] == pytest.approx(
            function(y[mine], predicted, sample_weight=weights[mine])
        )


def test_a_one_class_task_has_no_auc():
    X, y = labelled_table()
    y[X["site"] == "NA"] = "no"
    model = MTRLClassifierCV(0.01, task_column="site", cv=3).fit(X, y)
    scores = task_scores(model, X, y)
    assert scores.index[scores.isna()].tolist() == ["NA"]
    assert task_scorer("auc")(model, X, y) == pytest.approx(scores.drop("NA").mean())
    with pytest.raises(ValueError, match="No task"):
        task_scorer("auc")(model, X[y == "no"], y[y == "no"])


@pytest.mark.parametrize(
    ("tuned", "plain", "table", "metric"),
    [
        (MTRLRegressorCV, MTRLRegressor, site_table, "mse"),
        (MTRLClassifierCV, MTRLClassifier, labelled_table, "log_loss"),
    ],
)
def test_the_search_equals_a_plain_grid_search(tuned, plain, table, metric):
    X, y = table()
    grid = {"lambda2": [10.0, 0.3, 0.01]}
    folds, model = TaskKFold(3, task_column="site"), plain(0.01, task_column="site", tol=1e-10)
    ours = tuned(0.01, **grid, task_column="site", cv=folds, search_tol=1e-10, standardize=False)
    intercepts = {"fit_intercept": "shrunk", "intercept_strength": 0.05}
    ours.set_params(**intercepts).fit(X, y)
    model.set_params(**intercepts)
    theirs = GridSearchCV(model, grid, scoring=task_scorer(metric), cv=folds).fit(X, y)
    assert_allclose(ours.cv_results_["score"], theirs.cv_results_["mean_test_score"], rtol=1e-4)
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-2)


@pytest.mark.parametrize("name", FORMULATIONS)
def test_every_formulation_has_a_default_grid(name):
    X, y = site_table(12)
    X["site"] = X["site"].astype("category").cat.as_ordered()
    params = {"task_graph": {"graph": 1 - np.eye(6)}, "task_kernel": {"kernel": 1 + np.eye(6)}}
    halves = [(np.arange(48), np.arange(48, 72))]
    model = MultiTaskRegressorCV(name, params.get(name), task_column="site", cv=halves)
    model.set_params(standardize=False).fit(X, y)
    assert model.score(*site_table(seed=1)) > (0.3 if name == "pooled" else 0.85)


@pytest.mark.parametrize("name", ["mtrl", "asap", "pooled", "trace_norm", "l21", "temporal"])
def test_units_change_nothing(name):
    X, y = site_table(12, noise=1.0)
    X["site"] = X["site"].astype("category").cat.as_ordered()
    changed = X.assign(**{feature: 1e3 * X[feature] + 1e5 for feature in FEATURES})
    first = MultiTaskRegressorCV(name, task_column="site", cv=2).fit(X, y)
    second = MultiTaskRegressorCV(name, task_column="site", cv=2).fit(changed, y / 50 + 3)
    assert_allclose(50**2 * second.cv_results_["score"], first.cv_results_["score"], rtol=1e-6)
    assert_allclose(50 * (second.predict(changed) - 3), first.predict(X), atol=0.01)


def test_sparse_and_dense_tables_get_one_grid():
    X, y = site_table()
    model = MultiTaskRegressorCV("independent", task_column=-1, cv=2)
    dense = model.fit(numbered(X), y).cv_results_
    padded = sparse.hstack([sparse.csr_array((len(y), 3)), numbered(X)])
    assert_allclose(model.fit(padded, y).cv_results_, dense, rtol=1e-2)
    assert model.coef_.shape == (6, 7)


def test_a_users_penalty_needs_a_grid():
    X, y = site_table()
    model = MultiTaskRegressorCV(penalties.L1(1.0), task_column="site", cv=2)
    with pytest.raises(ValueError, match="needs a grid"):
        model.fit(X, y)
    model.set_params(grid={"penalty": [penalties.L1(9.0), penalties.L1(0.05)]})
    assert model.fit(X, y).best_params_ == {"penalty": penalties.L1(0.05)}


def test_a_task_missing_from_a_training_fold_is_not_scored():
    X, y = site_table()
    X.loc[0, "site"] = "rare"
    model = mtlcvx.ASAPRegressorCV([0.1, 1], 0, must_link=[("rare", "NA")], task_column="site")
    with pytest.warns(UserWarning, match="'rare' has held-out rows but no training rows"):
        assert "rare" in model.set_params(cv=KFold(2)).fit(X, y).tasks_
    with pytest.warns(UserWarning, match="'rare' has held-out rows"):
        scores = held_out_scores(MTRLRegressor(task_column="site"), X, y, cv=KFold(2))
    assert scores.index[scores["MTRLRegressor"].isna()].tolist() == ["rare"]
    with pytest.raises(ValueError, match="not the tasks themselves"):
        model.set_params(cv=GroupKFold(2)).fit(X, y, groups=X["site"])


def test_compare_pairs_the_tasks():
    X, y = site_table(10)
    table = compare(["mtrl"], X, y, task_column="site", cv=3)
    assert list(table.index) == [
        "mtrl",
        "independent",
        "pooled",
        "pooled + task intercepts",
        "pooled + shrunk intercepts",
    ]
    by_task = pd.DataFrame(table.attrs["task_scores"])
    assert table.attrs["against"] == by_task.drop(columns="mtrl").mean().idxmin() == "independent"
    interval = stats.ttest_rel(by_task["independent"], by_task["mtrl"]).confidence_interval()
    assert_allclose(table.loc["mtrl", ["gain_low", "gain_high"]], interval)
    assert table.loc["mtrl", "gain"] > 0
    assert table.loc["pooled", "tasks_harmed"] == (by_task["pooled"] > by_task["independent"]).sum()
    assert table.loc["pooled", "tasks_harmed"] >= 4


def test_compare_with_a_column_a_task():
    X, y = site_table(8)
    Y = pd.DataFrame({"z": y, "a": 100 + y, "m": -y}).mask(np.eye(len(y), 3, dtype=bool))
    scores = held_out_scores(MTRLRegressor(), X[FEATURES], Y, cv=2)
    assert list(scores.index) == ["z", "a", "m"]
    assert scores.max().item() < 1.2 * y.std()


class Memoriser(RegressorMixin, BaseEstimator):
    """Right about any value of the column "a" that it has seen."""

    def fit(self, X, y):
        self.seen_ = dict(zip(X["a"], y, strict=True))
        return self

    def predict(self, X):
        return X["a"].map(self.seen_).fillna(0.0).to_numpy()


def test_compare_does_not_leak():
    X, y = site_table()
    blind = np.sqrt(pd.Series(y**2).groupby(X["site"]).mean()).mean()
    X, y = pd.concat([X, X]), np.tile(y, 2)
    options = {"task_column": "site", "cv": 2}
    scores = held_out_scores(Memoriser().fit(X, y), X, y, groups=X.index, **options)
    assert scores.mean().item() == pytest.approx(blind, rel=0.05)
    assert held_out_scores(Memoriser(), X, y, **options).mean().item() < 0.9 * blind
    with pytest.raises(ValueError, match="row 5 in both"):
        compare("mtrl", X, y, task_column="site", cv=[(np.arange(6), np.arange(5, 99))])


def test_compare_hands_its_task_column_to_a_model_without_one():
    X, y = site_table()
    scores = held_out_scores(MTRLRegressor(), numbered(X), y, task_column=-1, cv=2)
    assert scores.max().item() < 1


def test_stability_tells_real_relations_from_noise():
    X, y = site_table()
    model = MTRLRegressor(task_column="site")
    real = task_stability(model, X, y, n_resamples=20)
    same_group = np.equal.outer(np.arange(6) // 3, np.arange(6) // 3)
    assert (real.stable.loc[SITES, SITES] == same_group).all(axis=None)
    clusters = real.clusters[SITES].to_numpy()
    assert (np.equal.outer(clusters, clusters) == same_group).all()
    noise = np.random.default_rng(1).standard_normal(len(y))
    by_chance = task_stability(model, X, noise, n_resamples=20)
    assert np.triu(by_chance.stable, 1).sum() <= 2
    assert len(set(model.fit(X, noise).clusters_)) < by_chance.clusters.nunique() == 6


def test_threads_give_the_serial_result_and_a_bar(capsys):
    model = MTRLRegressorCV(0.01, task_column="site", cv=2)
    serial = model.fit(*site_table()).cv_results_
    assert not capsys.readouterr().err
    with joblib.parallel_config(backend="threading"):
        model.set_params(n_jobs=2, progress=True).fit(*site_table())
    assert_frame_equal(model.cv_results_, serial)
    assert "tuning" in capsys.readouterr().err


def test_warnings_come_back_from_workers():
    model = MTRLClassifier(task_column="site", max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        held_out_scores(model, *labelled_table(), cv=2, n_jobs=2)


def test_a_dask_cluster_gives_the_serial_result():
    distributed = pytest.importorskip("distributed")
    X, y = labelled_table()

    def search(n_jobs):
        model = MTRLClassifierCV(task_column="site", cv=2, n_jobs=n_jobs).fit(X, y)
        plain = MTRLClassifier(task_column="site")
        return (
            model.cv_results_,
            compare(plain, X, y, cv=2, n_jobs=n_jobs),
            task_stability(plain, X, y, n_resamples=3, n_shuffles=1, n_jobs=n_jobs).agreement,
        )

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        parallel = search(-1)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert all(done.values())
    for ours, serial in zip(parallel, search(None), strict=True):
        assert_frame_equal(ours, serial, rtol=1e-9)
