"""Held-out scores pool a task's rows over the folds, so small folds do not bias them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_predict

from mtlcvx import (
    IndependentClassifier,
    IndependentRegressor,
    MultiTaskClassifierCV,
    MultiTaskRegressorCV,
    TaskKFold,
)
from mtlcvx.model_selection import held_out_scores
from site_tables import SITES, labelled_table, site_table

FOLDS = TaskKFold(5, task_column="site")
PRECISE = {"task_column": "site", "tol": 1e-10, "standardize": False}


def searched(kind, X, y, metric, weights):
    search = kind("independent", {"alpha": 0.3}, cv=FOLDS, scoring=metric, **PRECISE)
    return search.set_params(search_tol=1e-10).fit(X, y, weights).best_score_


@pytest.mark.parametrize(
    ("metric", "function", "sign"),
    [
        ("mse", metrics.mean_squared_error, -1),
        ("rmse", metrics.root_mean_squared_error, -1),
        ("mae", metrics.mean_absolute_error, -1),
        ("r2", metrics.r2_score, 1),
        ("accuracy", metrics.accuracy_score, 1),
        ("log_loss", metrics.log_loss, -1),
    ],
)
def test_a_score_is_that_of_all_the_held_out_predictions(metric, function, sign):
    classes = metric in ("accuracy", "log_loss")
    X, y = labelled_table(13) if classes else site_table(7)
    y = y if classes else y + 1e6  # A variance from sums of squares would cancel.
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    model = (IndependentClassifier if classes else IndependentRegressor)(0.3, **PRECISE)
    method = "predict_proba" if metric == "log_loss" else "predict"
    f = cross_val_predict(model, X, y, cv=FOLDS, method=method, params={"sample_weight": weights})
    by_site = (X["site"].to_numpy() == site for site in SITES)
    expected = [function(y[mine], f[mine], sample_weight=weights[mine]) for mine in by_site]

    scores = held_out_scores(model, X, y, cv=FOLDS, scoring=metric, sample_weight=weights)
    assert_allclose(scores.loc[SITES].squeeze(), expected, rtol=1e-6)
    kind = MultiTaskClassifierCV if classes else MultiTaskRegressorCV
    assert searched(kind, X, y, metric, weights) == pytest.approx(sign * np.mean(expected), 1e-4)


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_pairs_are_counted_within_each_fit(metric):
    X, y = labelled_table(17)
    rng = np.random.default_rng(0)
    y, weights = np.where(rng.random(len(y)) < 0.3, "no", y), rng.uniform(0.1, 2, len(y))
    model, won, pairs = IndependentClassifier(0.3, **PRECISE), 0, 0
    for train, test in FOLDS.split(X, y):
        f = clone(model).fit(X.iloc[train], y[train], weights[train]).decision_function(X)
        rows = X.assign(f=f if metric == "auc" else np.sign(f), y=y, w=weights).iloc[test]
        both = rows[rows.y == "yes"].merge(rows[rows.y == "no"], on="site")
        weight, ahead = both.w_x * both.w_y, (np.sign(both.f_x - both.f_y) + 1) / 2
        won += (weight * ahead).groupby(both.site).sum().reindex(SITES, fill_value=0)
        pairs += weight.groupby(both.site).sum().reindex(SITES, fill_value=0)

    scores = held_out_scores(model, X, y, cv=FOLDS, scoring=metric, sample_weight=weights)
    assert_allclose(scores.loc[SITES].squeeze(), won / pairs)
    best = searched(MultiTaskClassifierCV, X, y, metric, weights)
    assert best == pytest.approx((won / pairs).mean())


def noise(n_tasks, n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_tasks * n_rows)})
    return X.assign(site=np.arange(len(X)) % n_tasks), rng.normal(size=len(X))


def test_the_rmse_of_one_row_a_fold_is_not_the_absolute_error():
    X, y = noise(50, 5)
    zero = DummyRegressor(strategy="constant", constant=0)
    scores = held_out_scores(zero, X, y, task_column="site").squeeze()
    assert_allclose(scores, np.sqrt(np.mean(y.reshape(5, 50) ** 2, axis=0)))


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_noise_scores_a_half(metric):
    X, y = noise(600, 9)
    model = IndependentClassifier(1.0, task_column="site")
    scores = held_out_scores(model, X, y > 0, scoring=metric)
    assert scores.mean().item() == pytest.approx(0.5, abs=0.03)
