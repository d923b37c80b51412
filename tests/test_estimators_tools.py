"""Feature selectors, and several labels in scikit-learn's own scorers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from mtlcvx import L21Regressor, MTRLClassifier, MTRLRegressor

X, TASK = np.random.default_rng(0).normal(size=(90, 5)), np.arange(90) % 3
TARGET = X[:, 0] - X[:, 3]


@pytest.mark.parametrize("selector", [SelectFromModel, lambda m: RFE(m, n_features_to_select=3)])
@pytest.mark.parametrize(("column", "kept"), [(0, [0, 1, 4]), (-1, [0, 3, 5])])
def test_selectors_keep_the_task_and_the_right_features(selector, column, kept):
    table = np.insert(X * [1e6, 1, 1e-6, 1, 1], column % 6, TASK, axis=1)
    model = L21Regressor(alpha=0.1, task_column=column, standardize=True)
    pipeline = make_pipeline(selector(model), model).fit(table, TARGET)
    assert pipeline[0].get_support(indices=True).tolist() == kept
    assert pipeline.score(table, TARGET) > 0.95
    assert model.coef_.shape == (3, 2)


def test_a_selector_with_a_named_task_column():
    table = pd.DataFrame(X, columns=list("abcde"))
    table.insert(2, "site", np.take(list("xyz"), TASK))
    selector = SelectFromModel(L21Regressor(alpha=0.1, task_column="site")).fit(table, TARGET)
    assert selector.get_feature_names_out().tolist() == ["a", "site", "d"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"task_column": 2}, "first or last"), ({"task_column": -4, "kernel": "rbf"}, "kernel")],
)
def test_a_selection_that_would_be_wrong_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        RFE(MTRLRegressor(**options)).fit(np.insert(X, 2, TASK, axis=1), TARGET)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_several_labels_in_cross_val_predict(n_labels, method):
    Y = (X[:, :n_labels] + X[:, 4:] > 0).astype(int)
    expected = [
        getattr(MTRLClassifier().fit(X[train], sparse.csr_array(Y[train])), method)(X[test])
        for train, test in KFold(2).split(X)
    ]
    # For the other methods, scikit-learn itself cannot split a sparse y.
    for y in [Y, sparse.csr_array(Y)] if method == "predict" else [Y]:
        found = cross_val_predict(MTRLClassifier(), X, y, cv=KFold(2), method=method)
        assert_allclose(found, np.vstack(expected))


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("kind", [int, bool])
def test_several_labels_in_scorers(n_labels, kind):
    Y = (X[:, :n_labels] + X[:, 4:] > 0).astype(kind)
    model = make_pipeline(MaxAbsScaler(), MTRLClassifier()).fit(X[:, :4], Y)
    chance, predicted = model.predict_proba(X[:, :4]), model.predict(X[:, :4])
    by_chance = metrics.make_scorer(metrics.roc_auc_score, response_method="predict_proba")
    for scorer, y, expected in (
        (by_chance, Y, metrics.roc_auc_score(Y, chance)),
        ("average_precision", Y, metrics.average_precision_score(Y, chance)),
        ("f1_macro", sparse.csr_array(Y), metrics.f1_score(Y, predicted, average="macro")),
    ):
        assert metrics.get_scorer(scorer)(model, X[:, :4], y) == pytest.approx(expected)
    assert model.score(X[:, :4], sparse.csr_array(Y)) == pytest.approx(np.mean(predicted == Y))
    assert model.classes_.tolist() == [0, 1]
