"""The estimators under scikit-learn's own checks, and inside its meta-estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import mtlcvx
from mtlcvx import MTRLClassifier, TaskKFold, append_tasks, task_scorer
from site_tables import FEATURES, labelled_table

FEW = {"cv": 2, "tol": 1e-10}
ESTIMATORS = [
    *(getattr(mtlcvx, name)(tol=1e-10) for name in mtlcvx.estimators.__all__ if name[0].isupper()),
    mtlcvx.MTRLClassifierCV(0.01, [1.0, 0.1], **FEW),
    mtlcvx.MTRLRegressorCV(0.01, [1.0, 0.1], **FEW),
    mtlcvx.ASAPClassifierCV([0.1, 1.0], 0.0, **FEW),
    mtlcvx.ASAPRegressorCV([0.1, 1.0], 0.0, **FEW),
    pytest.param(mtlcvx.HierarchicalClassifierCV(**FEW), marks=pytest.mark.slow),
    pytest.param(mtlcvx.HierarchicalRegressorCV(**FEW), marks=pytest.mark.slow),
    mtlcvx.MultiTaskClassifierCV("independent", **FEW),
    mtlcvx.MultiTaskRegressorCV("independent", **FEW),
]


@pytest.mark.filterwarnings("ignore:task_column is None")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_estimator_checks(estimator):
    for model, check in estimator_checks_generator(estimator):
        # It cannot apply: the solvers take NumPy and SciPy arrays, not those of other libraries.
        if not check.func.__name__.startswith("check_array_api"):
            check(model)


def reviews(seed=0):
    """Texts in which "small" is praise for phones and blame for hotels, so the task matters."""
    rng = np.random.default_rng(seed)
    topic, size = rng.choice(["phones", "hotels"], 120), rng.choice(["small", "big"], 120)
    text = [f"{word} w{rng.integers(40)} w{rng.integers(40)}" for word in size]
    y = np.where((topic == "phones") == (size == "small"), "yes", "no")
    return pd.DataFrame({"text": text, "topic": topic}), y


@pytest.fixture(params=["frame", "sparse text"])
def case(request):
    if request.param == "frame":
        return MTRLClassifier(task_column="site"), *labelled_table()
    table, y = reviews()
    counts = CountVectorizer().fit_transform(table["text"])
    X = append_tasks(counts, table["topic"], labels=["phones", "hotels"])
    return MTRLClassifier(task_column=-1), X, y


def test_grid_search(case):
    model, X, y = case
    folds = TaskKFold(3, task_column=model.task_column)
    search = GridSearchCV(model, {"lambda2": [1e4, 0.1]}, scoring=task_scorer("log_loss"), cv=folds)
    assert search.fit(X, y).best_params_ == {"lambda2": 0.1}
    assert task_scorer("auc")(search, X, y) > 0.95


def test_cross_val_predict(case):
    model, X, y = case
    folds = TaskKFold(3, task_column=model.task_column)
    chance = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    assert np.mean((chance[:, 1] > 0.5) == (y == "yes")) > 0.85


def test_calibration(case):
    model, X, y = case
    calibrated = CalibratedClassifierCV(model.set_params(loss="hinge"), cv=3).fit(X, y)
    assert calibrated.score(X, y) > 0.85
    assert task_scorer("log_loss")(calibrated, X, y) > -0.4


def test_one_vs_rest(case):
    model, X, y = case
    y = np.where((np.arange(len(y)) % 9 == 0), "unsure", y)
    wrapped = OneVsRestClassifier(model).fit(X, y)
    assert wrapped.predict_proba(X).shape == (len(y), 3)
    assert wrapped.score(X, y) > 0.75


def test_clone_set_params_and_pickle(case):
    model, X, y = case
    values = model.fit(X, y).decision_function(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), values)
    assert_array_equal(clone(model).fit(X, y).decision_function(X), values)
    stronger = clone(model).set_params(lambda1=10.0).fit(X, y)
    assert abs(stronger.coef_).max() < abs(model.coef_).max() / 5


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_pipeline_on_a_frame(output):
    X, y = labelled_table()
    columns = ColumnTransformer([("scale", StandardScaler(), FEATURES)], remainder="passthrough")
    model = make_pipeline(columns.set_output(transform=output), MTRLClassifier(task_column=-1))
    assert task_scorer("accuracy")(model.fit(X, y), *labelled_table(seed=1)) > 0.85
    assert "007" in model[-1].tasks_


def test_pipeline_on_text():
    steps = [("words", CountVectorizer(), "text"), ("task", OrdinalEncoder(), ["topic"])]
    model = make_pipeline(ColumnTransformer(steps), MTRLClassifier(task_column=-1))
    assert model.fit(*reviews()).score(*reviews(1)) == 1
    table = mtlcvx.compare(model, *reviews(), task_column="topic", cv=2, scoring="accuracy")
    assert table.loc["MTRLClassifier", "score"] > 0.9
    assert table.loc["pooled", "score"] < 0.7
