"""Which candidates a search scores, their spread across folds, and the one-standard-error rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import mtlcvx
from mtlcvx import MultiTaskRegressorCV, TaskKFold, task_scorer
from mtlcvx.model_selection import search
from mtlcvx.model_selection.search import Fold
from mtlcvx.penalties import Ridge
from site_tables import site_table


@pytest.mark.parametrize(("name", "most_solves"), [("mtrl", 45), ("asap", 55), ("l21", 30)])
def test_a_default_search_finds_the_best_point_in_a_few_solves(name, most_solves, monkeypatch):
    X, y = site_table(15, noise=1.0)
    model, solves = MultiTaskRegressorCV(name, task_column="site"), []
    whole = clone(model).set_params(exhaustive=True).fit(X, y)
    monkeypatch.setattr(search, "solve", lambda *a, **k: solves.append(1) or mtlcvx.solve(*a, **k))
    model.fit(X, y)
    assert 5 < len(solves) <= most_solves < 5 * len(whole.cv_results_) / 2
    assert model.best_score_ == pytest.approx(whole.best_score_, rel=0.01)


@pytest.mark.parametrize("signal", [0.0, 10.0])
def test_on_wide_data_a_norm_is_weakened_only_as_far_as_that_pays(signal):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(60, 50)), np.arange(60) % 3]
    y = signal * X[:, 0] + rng.normal(size=60)
    model = MultiTaskRegressorCV("l1", task_column=-1, cv=3).fit(X, y)
    whole = clone(model).set_params(exhaustive=True).fit(X, y)
    assert model.best_params_ == whole.best_params_
    weak = model.cv_results_["alpha"].min() < 0.15 * whole.cv_results_["alpha"].max()
    assert weak == bool(signal)


def test_the_standard_error_is_that_of_the_folds_scores():
    X, y = site_table(12)
    folds, options = TaskKFold(4, task_column="site"), {"task_column": "site", "standardize": False}
    model = MultiTaskRegressorCV("independent", {"alpha": 0.1}, cv=folds, search_tol=1e-10)
    found = model.set_params(**options).fit(X, y).cv_results_["standard_error"]
    plain = mtlcvx.IndependentRegressor(0.1, tol=1e-10, **options)
    scores = cross_val_score(plain, X, y, cv=folds, scoring=task_scorer("mse"))
    assert_allclose(found, scores.std(ddof=1) / 2, rtol=1e-3)


STRENGTHS = np.geomspace(1e-3, 1, 10)[[4, 0, 9, 2, 7, 5, 1, 8, 3, 6]]


@pytest.mark.parametrize(
    ("name", "parameter", "values"),
    [
        ("independent", "alpha", STRENGTHS),
        (Ridge(1.0), "penalty", [Ridge(alpha) for alpha in STRENGTHS]),
        ("asap", "C", 0.1 / STRENGTHS),
    ],
)
def test_the_rule_takes_the_strongest_penalty_within_one_standard_error(name, parameter, values):
    X, y = site_table(15, noise=1.5)
    fixed = {"kappa": 0.0} if name == "asap" else None
    model = MultiTaskRegressorCV(name, fixed, {parameter: values}, task_column="site", cv=3)
    results = model.set_params(one_standard_error=True, fit_intercept=True).fit(X, y).cv_results_
    best = results["score"].idxmax()
    near = results["score"] >= results["score"][best] - results["standard_error"][best]
    wanted = np.argmax(STRENGTHS * near)
    assert wanted != best
    assert model.best_params_[parameter] == values[wanted]
    assert model.best_score_ == results["score"][wanted]


def test_the_rule_needs_two_folds():
    one = [(np.arange(40), np.arange(40, 60))]
    model = MultiTaskRegressorCV("pooled", task_column="site", cv=one, one_standard_error=True)
    with pytest.raises(ValueError, match="at least two folds"):
        model.fit(*site_table(10))


def test_a_search_keeps_no_large_answers_to_start_from(monkeypatch):
    starts, trial = [], Fold.trial

    def recorded(fold, params, start):
        starts.append(start)
        return trial(fold, params, start)

    monkeypatch.setattr(Fold, "trial", recorded)
    table = mtlcvx.as_table(mtlcvx.datasets.make_clustered(3, 2, regression=True).train)
    model = mtlcvx.MultiTaskRegressorCV("independent", task_column=-1, cv=2)
    expected = model.fit(*table).best_params_
    assert any(starts)
    starts.clear()
    monkeypatch.setattr("mtlcvx.model_selection.choosing.MOST_KEPT", 5)
    assert model.fit(*table).best_params_ == expected and not any(starts)
