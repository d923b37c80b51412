"""More than two classes: one against the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.multiclass import OneVsRestClassifier

import mtlcvx
from site_tables import FEATURES, site_table

X, _ = site_table()
Y = np.array(["bus", "car", "foot"])[X[FEATURES[:3]].to_numpy().argmax(axis=1)]
FOLDS = list(mtlcvx.TaskKFold(2, task_column="site").split(X, Y))
MODELS = [
    mtlcvx.MTRLClassifier(task_column="site", standardize=True, class_weight="balanced"),
    mtlcvx.PooledClassifier(task_column="site", kernel="rbf"),
    mtlcvx.MTRLClassifierCV(0.01, [1.0, 0.1], task_column="site", cv=FOLDS),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_it_equals_scikit_learns_wrapper_and_is_saved_whole(model, tmp_path):
    model, wrapped = clone(model).fit(X, Y), OneVsRestClassifier(model).fit(X, Y)
    assert_allclose(model.predict_proba(X), wrapped.predict_proba(X), atol=1e-9)
    assert_array_equal(model.predict(X), wrapped.predict(X))
    assert model.score(X, Y) == wrapped.score(X, Y) > 0.8
    assert get_scorer("roc_auc_ovr")(model, X, Y) > 0.9
    assert model.dual_gap_ == sum(each.dual_gap_ for each in wrapped.estimators_)
    assert model.coef_.shape[:2] == model.intercept_.shape == (3, len(model.tasks_))

    mtlcvx.save(model, tmp_path / "model")
    loaded, new = mtlcvx.load(tmp_path / "model"), X[:6].assign(site="new")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.correlations_, model.correlations_)
    each = zip(wrapped.estimators_, model.classes_, strict=True)
    expected = [one.adapt(new, Y[:6] == label).decision_function(new) for one, label in each]
    for own in (model, loaded):
        assert_allclose(own.adapt(new, Y[:6]).decision_function(new).T, expected, atol=1e-5)
        assert len(own.clusters_) == len(own.tasks_) == 7


def test_a_class_weight_acts_on_its_own_class():
    model = mtlcvx.MTRLClassifier(task_column="site", class_weight={"car": 5.0})
    alone = clone(model).set_params(class_weight={True: 5.0}).fit(X, Y == "car")
    assert_allclose(model.fit(X, Y).coef_[1], alone.coef_)
    with pytest.raises(ValueError, match="'tram'"):
        model.set_params(class_weight={"tram": 2.0}).fit(X, Y)


def test_a_column_per_task():
    targets = np.column_stack([Y, np.where(Y == "bus", "car", "bus")])
    model = mtlcvx.MTRLClassifier().fit(X[FEATURES], targets)
    assert model.predict_proba(X[FEATURES]).shape == (len(X), 2, 3)
    accuracy = np.mean(model.predict(X[FEATURES]) == targets)
    assert model.score(X[FEATURES], targets) == pytest.approx(accuracy)
    assert accuracy > 0.8


def test_a_quantity_is_not_taken_for_classes():
    with pytest.raises(ValueError, match="300 classes"):
        mtlcvx.MTRLClassifier().fit(np.ones((300, 1)), np.arange(300)[:, None])
