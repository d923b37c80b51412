"""Searches and comparisons follow the user's tasks, and not the units of the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import mtlcvx
from mtlcvx import MTRLRegressorCV, MultiTaskRegressor, MultiTaskRegressorCV, compare, task_scores
from mtlcvx.model_selection import held_out_scores
from site_tables import FEATURES, SITES, numbered, site_table


def test_searches_standardise_and_keep_their_other_defaults():
    for name in (name for name in mtlcvx.model_selection.__all__ if name.endswith("CV")):
        search = getattr(mtlcvx, name)()
        assert search.standardize is True
        assert search.loss == ("logistic" if "Classifier" in name else "squared")


def test_by_default_a_comparison_ignores_the_units_of_a_column():
    X, y = site_table(10)
    changed = X.assign(a=1e4 * X["a"] + 1e7, d=X["d"] / 1e3)
    first, second = (compare("l21", each, y, task_column="site", cv=2) for each in (X, changed))
    assert_allclose(second["score"], first["score"], rtol=1e-3)


def test_storage_does_not_change_a_search():
    X, y = site_table(10)
    X = numbered(X.assign(a=X["a"] + 50, b=(X["b"] > 1) * 3.0))
    search = MTRLRegressorCV(task_column=-1, cv=2, search_tol=1e-9)
    dense = search.fit(X, y).cv_results_
    assert_allclose(search.fit(sparse.csr_array(X), y).cv_results_, dense, rtol=1e-4)


def test_a_large_column_of_y_does_not_decide_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(260, 6))
    Y = np.c_[rng.normal(size=260), X @ rng.normal(size=(6, 3)) + 0.1 * rng.normal(size=(260, 3))]
    units = [1e6, 1, 1, 1e-3]
    plain = MultiTaskRegressorCV("l21", cv=3).fit(X[:60], Y[:60])
    scaled = clone(plain).fit(X[:60], Y[:60] * units)
    assert_allclose(scaled.cv_results_, plain.cv_results_, rtol=1e-4)
    assert task_scores(scaled, X[60:], Y[60:] * units, "r2")[1:].min() > 0.95


def test_held_out_rows_do_not_reach_the_scales():
    X, y = site_table(8)
    X, Y = np.array(X[FEATURES]), np.c_[y, y**2]
    X[-1], Y[-1] = 1e3, [1e4, -1e4]
    train, test = np.arange(30), np.arange(30, 48)
    search = MTRLRegressorCV(cv=2)
    scores = held_out_scores(search, X, Y, cv=[(train, test)])
    assert_allclose(scores.squeeze(), task_scores(search.fit(X[train], Y[train]), X[test], Y[test]))


def test_a_stated_order_reaches_every_fold():
    X, y = site_table(10)
    codes = X.assign(site=X["site"].map(SITES.index))
    ordered = X.assign(site=pd.Categorical(X["site"], SITES, ordered=True))
    search = MultiTaskRegressorCV("temporal", grid={"alpha": [1.0, 0.1]}, task_column="site", cv=2)
    cv = [(np.arange(40), np.arange(40, 60))]
    expected = held_out_scores(search, codes, y, cv=cv).set_axis(pd.Index(SITES, name="task"))
    assert_frame_equal(held_out_scores(search, ordered, y, cv=cv), expected)
    search.set_params(cv=[(np.arange(28), np.arange(28, 40))])
    expected = held_out_scores(search, ordered, y, cv=cv)
    assert_frame_equal(held_out_scores(search.set_params(all_tasks=SITES), X, y, cv=cv), expected)


@pytest.mark.parametrize("name", ["mtrl", "temporal", "asap", "l21", "pooled"])
def test_a_search_keeps_a_task_without_rows(name):
    X, y = site_table(10)
    tasks = [*SITES[:3], "planned", *SITES[3:]]
    search = MultiTaskRegressorCV(name, task_column="site", all_tasks=tasks, cv=2).fit(X, y)
    assert search.tasks_.tolist() == tasks
    assert np.isfinite(search.cv_results_["score"]).all()
    assert search.score(*site_table(seed=1)) > (0.3 if name == "pooled" else 0.8)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("name", ["temporal", "task_graph"])
def test_a_task_that_a_split_empties_keeps_its_place(name, shared):
    X, y = site_table(10)
    task = X["site"].map(SITES.index).to_numpy()
    held = (task == 2) | (np.arange(len(y)) >= 45)
    train, test = np.flatnonzero(~held), np.flatnonzero(held & (task != 2))
    if shared:
        X, y = X[FEATURES].to_numpy(), np.where(task[:, None] == np.arange(6), y[:, None], np.nan)
    else:
        X = numbered(X)
    chain = {"graph": np.eye(6, k=1) + np.eye(6, k=-1)} if name == "task_graph" else {}
    model = MultiTaskRegressor(name, {"alpha": 1.0} | chain, task_column=None if shared else -1)
    with pytest.warns(UserWarning, match="2 has held-out rows but no training rows"):
        scores = held_out_scores(model, X, y, cv=[(train, np.flatnonzero(held))]).squeeze()
    model.set_params(all_tasks=range(6)).fit(X[train], y[train])
    assert_allclose(scores, task_scores(model, X[test], y[test]).reindex(range(6)))
    assert np.isnan(scores[2])


def test_a_precomputed_kernel_is_searched_as_it_is():
    X, y = site_table(6)
    K, Y = X[FEATURES].to_numpy() @ X[FEATURES].to_numpy().T, np.c_[y, y**2]
    kernel = MultiTaskRegressorCV("independent", kernel="precomputed", cv=2).fit(K, Y / Y.std(0))
    linear = MultiTaskRegressorCV("independent", standardize=False, cv=2)
    linear.fit(X[FEATURES], Y / Y.std(0))
    assert_allclose(kernel.predict(K), linear.predict(X[FEATURES]), atol=0.05)
