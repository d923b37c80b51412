"""Scorers, folds and searches among the tools of scikit-learn and joblib."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

from mtlcvx import (
    MTRLClassifier,
    MTRLClassifierCV,
    MTRLRegressor,
    MTRLRegressorCV,
    TaskKFold,
    compare,
    task_scorer,
    task_scores,
)
from mtlcvx.model_selection import held_out_scores
from site_tables import FEATURES, site_table

X, y = site_table(12)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(y))
GROUPS = X.groupby("site").cumcount().to_numpy() // 2 + 6 * X["site"].factorize()[0]
FOLDS = TaskKFold(3, task_column="site")


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def by_hand(metric, weighted=True):
    scores = []
    for train, test in FOLDS.split(X, y):
        model = MTRLRegressor(task_column="site").fit(X.iloc[train], y[train], WEIGHTS[train])
        weights = WEIGHTS[test] if weighted else None
        scores.append(-task_scores(model, X.iloc[test], y[test], metric, sample_weight=weights))
    return np.mean(scores, axis=1)


def test_each_of_several_scorers_gets_the_weights():
    scoring = {name: task_scorer(name) for name in ("rmse", "mae")}
    model = MTRLRegressor(task_column="site")
    search = GridSearchCV(model, {"lambda2": [0.1]}, scoring=scoring, refit=False, cv=FOLDS)
    results = search.fit(X, y, sample_weight=WEIGHTS).cv_results_
    for name in scoring:
        assert_allclose(results[f"mean_test_{name}"], by_hand(name).mean())


def test_weights_are_routed_to_a_scorer(routing):
    scoring = {
        "default": task_scorer("mae"),
        "refused": task_scorer("mae").set_score_request(sample_weight=False),
        "alias": task_scorer("mae").set_score_request(sample_weight="equal"),
    }
    model = MTRLRegressor(task_column="site").set_fit_request(sample_weight=True)
    params = {"sample_weight": WEIGHTS, "equal": np.ones(len(y))}
    results = cross_validate(model, X, y, scoring=scoring, cv=FOLDS, params=params)
    for name in scoring:
        assert_allclose(results[f"test_{name}"], by_hand("mae", weighted=name == "default"))


def test_routed_groups_stay_whole(routing):
    model, params = MTRLRegressor(task_column="site"), {"groups": GROUPS}
    found = cross_validate(model, X, y, cv=FOLDS, params=params, return_indices=True)["indices"]
    assert_array_equal(np.sort(np.concatenate(found["test"])), np.arange(len(y)))
    for train, test in zip(found["train"], found["test"], strict=True):
        assert not set(GROUPS[train]) & set(GROUPS[test])
        assert X["site"].iloc[test].value_counts().tolist() == [4] * 6


def test_groups_stay_whole_beside_a_matrix_y():
    for train, test in TaskKFold(3).split(X, np.c_[y, -y], GROUPS):
        assert len(test) == len(y) / 3
        assert not set(GROUPS[train]) & set(GROUPS[test])


def test_a_task_of_one_group_is_never_held_out():
    groups = np.where(X["site"] == "NA", -1, GROUPS)
    held = np.concatenate([test for _, test in FOLDS.split(X, y, groups)])
    assert_array_equal(np.sort(held), np.flatnonzero(groups >= 0))
    with pytest.raises(ValueError, match="not the tasks themselves"):
        list(FOLDS.split(X, y, X["site"]))


@pytest.mark.parametrize("cv", [3, FOLDS, GroupKFold(3)], ids=str)
def test_a_search_routes_groups_to_its_splitter(cv):
    search = MTRLRegressorCV(0.01, [1.0, 0.1], task_column="site", cv=cv)
    expected = clone(search).fit(X, y, WEIGHTS, GROUPS).cv_results_
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(search.set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=WEIGHTS, groups=GROUPS)
    assert_frame_equal(search.cv_results_, expected)


def test_a_search_passes_on_only_what_its_splitter_requests(routing):
    search = MTRLRegressorCV(0.01, [1.0, 0.1], task_column="site", cv=GroupKFold(3))
    expected = search.fit(X, y, groups=GROUPS).cv_results_
    search.set_params(cv=GroupKFold(3).set_split_request(groups="family"))
    assert_frame_equal(search.fit(X, y, family=GROUPS).cv_results_, expected)
    with pytest.raises(TypeError, match="groups"):
        search.set_params(cv=KFold(3)).fit(X, y, groups=GROUPS)
    with (
        sklearn.config_context(enable_metadata_routing=False),
        pytest.raises(TypeError, match="family"),
    ):
        search.fit(X, y, family=GROUPS)


def test_routing_does_not_change_a_comparison():
    model = make_pipeline(MTRLRegressorCV(0.01, [1.0, 0.1], task_column="site", cv=2))
    options = {"cv": 2, "groups": GROUPS, "sample_weight": WEIGHTS}
    with sklearn.config_context(enable_metadata_routing=True):
        routed = held_out_scores(model, X, y, **options)
    assert_frame_equal(routed, held_out_scores(model, X, y, **options))


def several_labels(n_labels):
    features = X[FEATURES].to_numpy()
    noise = np.random.default_rng(0).normal(size=features.shape)
    return features, (features + noise > 0.3).astype(int)[:, :n_labels]


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        MTRLClassifier(),
        OneVsRestClassifier(LogisticRegression()),
        MultiOutputClassifier(LogisticRegression()),
        RandomForestClassifier(3, min_samples_leaf=20, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_of_several_labels_is_a_task(model, n_labels):
    features, Y = several_labels(n_labels)
    chance = model.fit(features, Y).predict_proba(features)
    chance = [each[:, 1] for each in chance] if isinstance(chance, list) else chance.T
    for metric, function in {
        "auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
        "accuracy": lambda y, p: metrics.accuracy_score(y, p > 0.5),
    }.items():
        expected = list(map(function, Y.T, chance))
        for stored in (Y, sparse.csr_array(Y)):
            assert_allclose(task_scores(model, features, stored, metric), expected)


def test_sparse_labels_are_searched_and_compared_like_dense_ones():
    features, Y = several_labels(3)

    def results(Y):
        grid, folds = {"lambda2": [1.0, 0.1]}, TaskKFold(2)
        search = GridSearchCV(MTRLClassifier(), grid, scoring=task_scorer("auc"), cv=folds)
        models = ["pooled", OneVsRestClassifier(LogisticRegression())]
        return [
            search.fit(features, Y).best_score_,
            MTRLClassifierCV(0.01, **grid, cv=2).fit(features, Y).best_score_,
            *compare(models, features, Y, cv=2, baselines=False)["score"],
        ]

    assert_allclose(results(sparse.csr_matrix(Y)), results(Y))


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
@pytest.mark.parametrize("shared", [False, True])
def test_arrow_and_polars_tables_give_the_results_of_pandas(library, shared):
    module = pytest.importorskip(library)
    convert = module.table if library == "pyarrow" else module.DataFrame
    column = None if shared else "site"

    def results(table):
        features = table((X[FEATURES] if shared else X).to_dict("list"))
        by_row = table({"w": WEIGHTS, "g": GROUPS, "y": y})
        targets = table({"z": y, "a": y**2}) if shared else by_row["y"]
        weights, groups = by_row["w"], by_row["g"]
        folds = TaskKFold(2, task_column=column)
        search = MTRLRegressorCV(0.01, [1.0, 0.1], task_column=column, cv=folds)
        search.fit(features, targets, weights, groups)
        options = {"task_column": column, "cv": GroupKFold(2), "groups": groups}
        return (
            search.cv_results_,
            task_scores(search, features, targets, sample_weight=weights).to_frame(),
            held_out_scores("independent", features, targets, sample_weight=weights, **options),
            pd.DataFrame([test for _, test in folds.split(features, targets)]),
        )

    for ours, expected in zip(results(convert), results(pd.DataFrame), strict=True):
        assert_frame_equal(ours, expected)


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing", "loky"])
def test_every_backend_gives_the_serial_result(backend):
    def results(n_jobs):
        search = MTRLRegressorCV(0.01, [1.0, 0.1], task_column="site", cv=2, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_, held_out_scores(search, X, y, cv=2, n_jobs=n_jobs)

    serial = results(None)
    with joblib.parallel_config(backend=backend):
        for ours, expected in zip(results(2), serial, strict=True):
            assert_frame_equal(ours, expected, rtol=1e-9)
