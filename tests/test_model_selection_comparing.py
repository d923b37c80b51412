"""`compare` on all the rows together, on tiny tasks, on unseen tasks and on many classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import GroupKFold, cross_val_predict

import mtlcvx
from mtlcvx import TaskKFold, compare, task_scores

SITE = {"task_column": "site"}


def alike_tasks(sizes, spread=0.5):
    """One slope for all the tasks, and an intercept for each."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(len(sizes)), sizes)
    X = pd.DataFrame({"a": rng.normal(size=len(site)), "b": rng.normal(size=len(site))})
    noise = spread * rng.normal(size=len(sizes))[site] + rng.normal(size=len(site))
    return X.assign(site=site), (2 * X["a"] + noise).to_numpy()


@pytest.mark.parametrize("classes", [False, True])
def test_the_row_score_is_that_of_all_the_held_out_rows(classes):
    X, y = alike_tasks([20, 24, 30, 60, 16])
    y, weights = y > 0 if classes else y, np.random.default_rng(1).uniform(0.5, 2, len(y))
    kind = mtlcvx.MultiTaskClassifier if classes else mtlcvx.MultiTaskRegressor
    models = {name: kind(name, **SITE) for name in ("independent", "pooled")}
    folds = TaskKFold(3, **SITE)
    table = compare(models, X, y, cv=folds, baselines=False, sample_weight=weights)
    method = "predict_proba" if classes else "predict"
    options = {"cv": folds, "method": method, "params": {"sample_weight": weights}}
    predictions = [cross_val_predict(model, X, y, **options) for model in models.values()]
    error = metrics.log_loss if classes else metrics.root_mean_squared_error

    def errors(kept):
        return [error(y[kept], f[kept], sample_weight=weights[kept]) for f in predictions]

    assert table.attrs["row_metric"] == ("log_loss" if classes else "rmse")
    assert_allclose(table["row_score"], whole := errors(X["site"] >= 0))
    without = [np.subtract(*errors(X["site"] != site)) for site in range(5)]
    margin = stats.t.ppf(0.975, 4) * np.sqrt(4 * np.var(without))
    found = table.loc["pooled", ["row_gain_low", "row_gain", "row_gain_high"]]
    assert_allclose(found, np.subtract(*whole) + margin * np.array([-1, 0, 1]))


def test_gains_are_over_the_best_baseline_unless_one_is_named():
    X, y = alike_tasks([8] * 15)
    model = mtlcvx.MTRLRegressor(**SITE)
    table = compare(model, X, y, cv=2)
    for prefix in ("", "row_"):
        best = table[f"{prefix}score"][1:].idxmin()
        assert table.attrs[f"{prefix}against"] == best != "independent"
        assert table[f"{prefix}gain"][best] == table[f"{prefix}gain"][1:].max() == 0
    table = compare(model, X, y, cv=2, against="independent")
    assert table.loc["independent", ["gain", "row_gain"]].tolist() == [0, 0]


@pytest.mark.filterwarnings("ignore:These baselines are left out")
@pytest.mark.parametrize("cv", [2, 3])
@pytest.mark.parametrize("classes", [False, True])
def test_two_rows_per_task_are_enough(classes, cv):
    X, y = alike_tasks([2] * 60)
    kind = mtlcvx.MTRLClassifier if classes else mtlcvx.MTRLRegressor
    table = compare(kind(**SITE), X, y > 0 if classes else y, cv=cv)
    assert table.attrs["metric"] == ("log_loss" if classes else "rmse")
    assert np.isfinite(table).all(axis=None) and (table["n_tasks"] == 60).all()
    assert table.loc["pooled", "row_score"] < (0.55 if classes else 1.3)


def test_whole_tasks_are_held_out_from_models_with_a_shared_mean():
    X, y = alike_tasks([10] * 12)
    model = mtlcvx.PooledRegressor(fit_intercept="shared", **SITE)
    with pytest.warns(UserWarning) as caught:
        table = compare(model, X, y, cv=GroupKFold(3), groups=X["site"])
    left_out, counted = (str(warning.message) for warning in caught)
    assert left_out.endswith(": 'independent'.")
    assert counted.startswith("120 held-out rows")
    assert (table["row_score"] < 1.3).all() and "pooled" in table.index
    with pytest.raises(ValueError, match="no shared mean"):
        compare(mtlcvx.MTRLRegressor(**SITE), X, y, cv=GroupKFold(3), groups=X["site"])


@pytest.mark.parametrize("shared", [False, True])
def test_scores_of_three_classes_match_scikit_learn(shared):
    X, y = alike_tasks([40, 50])
    y = np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
    if shared:
        X, y = X.drop(columns="site"), pd.DataFrame({0: np.roll(y, 1), 1: y})
    model = mtlcvx.MTRLClassifier(**{} if shared else SITE).fit(X, y)
    mine = (slice(None), 1) if shared else X["site"] == 1
    actual, chances = np.asarray(y)[mine], model.predict_proba(X)[mine]
    each = [(actual == label, p) for label, p in zip(model.classes_, chances.T, strict=True)]
    pairs = [own.sum() * (~own).sum() for own, _ in each]
    expected = {
        "accuracy": np.mean(model.predict(X)[mine] == actual),
        "log_loss": metrics.log_loss(actual, chances),
        "auc": np.average([metrics.roc_auc_score(*pair) for pair in each], weights=pairs),
    }
    for metric, value in expected.items():
        assert task_scores(model, X, y, metric)[1] == pytest.approx(value)
    with pytest.raises(ValueError, match="needs two classes"):
        task_scores(model, X, y, "balanced_accuracy")


def test_stability_of_three_classes_finds_the_groups():
    X, y = alike_tasks([40] * 4)
    y = np.digitize(np.where(X["site"] < 2, y, 2 * X["b"]), [-1, 1])
    found = mtlcvx.task_stability(mtlcvx.MTRLClassifier(**SITE), X, y, n_resamples=8, n_shuffles=2)
    assert found.clusters.tolist() == [0, 0, 1, 1]


def test_the_name_hierarchical_is_the_default_model():
    X, y = alike_tasks([12, 20, 16])
    table = compare(
        ["hierarchical", mtlcvx.HierarchicalRegressorCV()], X, y, baselines=False, **SITE
    )
    assert_allclose(*table.select_dtypes("number").iloc[:, :2].to_numpy())
