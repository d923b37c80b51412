import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import mtlcvx
from mtlcvx import (
    ASAPClassifier,
    IndependentClassifier,
    IndependentRegressor,
    MTRLClassifier,
    MTRLRegressor,
    MultiTaskRegressor,
    TaskData,
    append_tasks,
    formulations,
    penalties,
)
from mtlcvx.kernels import KernelMap
from site_tables import FEATURES, SITES, labelled_table, numbered, site_table


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize(
    ("prefix", "name", "params"),
    [
        ("MTRL", "mtrl", {"lambda1": 0.03, "lambda2": 0.2}),
        ("ASAP", "asap", {"C": 0.3, "kappa": 0.05, "cannot_link": [("north", "007")]}),
        ("Independent", "independent", {"alpha": 0.2}),
        ("Pooled", "pooled", {"alpha": 0.2}),
        ("TraceNorm", "trace_norm", {"alpha": 0.1, "ridge": 0.01}),
        ("L21", "l21", {"alpha": 0.1}),
    ],
)
def test_named_estimators_solve_their_formulations(prefix, name, params, kind):
    X, y = labelled_table() if kind == "Classifier" else site_table()
    model = getattr(mtlcvx, prefix + kind)(**params, task_column="site").fit(X, y)
    data = TaskData(X[FEATURES], y, X["site"])
    shrunk = kind == "Classifier" and name != "independent"
    options = {"fit_intercept": "shrunk" if shrunk else True, "loss": model.loss}
    options["intercept_strength"] = model.intercept_strength_
    problem = getattr(formulations, name)(data, **params, **options)
    solution = mtlcvx.solve(problem)
    assert_allclose(model.coef_, solution.W.T, atol=1e-9)
    values = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(values, solution.predict(data), atol=1e-9)
    assert list(model.tasks_) == sorted(SITES)
    assert model.converged_
    assert model.dual_gap_ == pytest.approx(solution.gap, abs=1e-10)


def test_independent_models_match_scikit_learn():
    X, y = site_table()
    mine = (X["site"] == "NA").to_numpy()
    ours = IndependentRegressor(0.1, task_column="site", tol=1e-12).fit(X, y)
    theirs = Ridge(0.1 * mine.sum()).fit(X[FEATURES][mine], y[mine])
    assert_allclose(ours.predict(X[mine]), theirs.predict(X[FEATURES][mine]), atol=1e-5)
    ours = IndependentClassifier(0.1, task_column="site", fit_intercept=True, tol=1e-12)
    ours.fit(X, y > 0)
    theirs = LogisticRegression(C=10 / mine.sum(), tol=1e-10).fit(X[FEATURES][mine], y[mine] > 0)
    assert_allclose(ours.predict_proba(X[mine]), theirs.predict_proba(X[FEATURES][mine]), atol=1e-5)
    assert not hasattr(IndependentClassifier(loss="hinge"), "predict_proba")


def test_a_formulation_may_be_a_name_a_function_or_a_penalty():
    X, y = site_table()

    def doubled(data, half, **options):
        return formulations.l1(data, 2 * half, **options)

    ways = [("l1", {"alpha": 0.2}), (doubled, {"half": 0.1}), (penalties.L1(0.2), None)]
    coefs = [MultiTaskRegressor(*way, task_column="site").fit(X, y).coef_ for way in ways]
    assert_allclose(coefs[1:], [coefs[0]] * 2)
    with pytest.raises(ValueError, match="alpha"):
        MultiTaskRegressor("l1", task_column="site").fit(X, y)
    with pytest.raises(ValueError, match="one of mtrl"):
        MultiTaskRegressor("lasso", task_column="site").fit(X, y)


def test_learned_relations():
    X, y = labelled_table()
    model = ASAPClassifier(kappa=0.5, task_column="site").fit(X, y)
    cluster = dict(zip(model.tasks_, model.clusters_, strict=True))
    assert [cluster[site] for site in SITES] == [0, 0, 0, 1, 1, 1]
    assert_allclose(model.G_.T @ model.G_, model.task_matrix_, atol=1e-4)
    assert_allclose(model.basis_ @ model.G_, model.coef_.T, atol=1e-3)
    plain = IndependentClassifier(task_column="site").fit(X, y)
    assert not hasattr(plain, "task_matrix_")
    assert_array_equal(plain.clusters_, model.clusters_)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.coo_matrix, np.float32])
def test_integer_labels_match_through_floats(convert):
    X, y = site_table()
    table = pd.DataFrame(numbered(X)).astype({4: int})
    model = MTRLRegressor(task_column=-1).fit(table, y)
    assert_allclose(model.predict(convert(numbered(X))), model.predict(table), atol=1e-5)
    refitted = MTRLRegressor(task_column=-1).fit(convert(numbered(X)), y)
    assert refitted.tasks_.tolist() == list(range(6))
    assert refitted.tasks_.dtype == np.int64


def test_unseen_and_weightless_tasks_are_named():
    X, y = site_table()
    model = MTRLRegressor(task_column="site").fit(X, y, sample_weight=X["site"] != "east")
    with pytest.raises(ValueError, match="'east' was not seen"):
        model.predict(X)
    with pytest.raises(ValueError, match="task 7 was not seen"):
        model.predict(X.assign(site=7))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_a_scaled_task_column_is_refused(scaler):
    X, y = site_table()
    with pytest.raises(ValueError, match=r"column 4.*scaler"):
        make_pipeline(scaler, MTRLRegressor(task_column=4)).fit(numbered(X), y)
    model = MTRLRegressor(task_column=4).fit(numbered(X), y)
    with pytest.raises(ValueError, match="scaler"):
        model.predict(scaler.fit_transform(numbered(X)))


def test_labels_that_floats_would_merge_are_refused():
    X, y = site_table()
    with pytest.raises(ValueError, match="too large for float32"):
        MTRLRegressor(task_column=4).fit(np.float32(numbered(X) + np.eye(5)[4] * 2**24), y)


@pytest.mark.parametrize("names", [list("abcdt"), [10, 11, 12, 13, 14]])
def test_reordered_columns_are_refused(names):
    X, y = site_table()
    table = pd.DataFrame(numbered(X), columns=names)
    model = MTRLRegressor(task_column=-1).fit(table, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.iloc[:, [1, 0, 2, 3, 4]])


@pytest.mark.parametrize(
    ("task_column", "change", "message"),
    [
        ("Site", {}, "one column named 'Site'"),
        (9, {}, "has 5 columns"),
        ("site", {"c": np.inf}, "'c' holds infinity"),
        ("site", {"site": None}, "'site' is missing"),
    ],
)
def test_bad_tables_name_the_cause(task_column, change, message):
    X, y = site_table()
    with pytest.raises(ValueError, match=message):
        MTRLRegressor(task_column=task_column).fit(X.assign(**change), y)


def test_a_forgotten_task_column_warns():
    X, y = site_table()
    with pytest.warns(UserWarning, match="one task"):
        MTRLRegressor().fit(numbered(X), y)


def test_append_tasks():
    X = sparse.csr_array(np.eye(3, dtype=np.int8))
    assert append_tasks(X, [300, 0, 2]).toarray()[:, -1].tolist() == [300, 0, 2]
    coded = append_tasks(X, ["b", "b", "c"], labels=["a", "b", "c"])
    assert coded.toarray()[:, -1].tolist() == [1, 1, 2]
    with pytest.raises(ValueError, match="labels="):
        append_tasks(X, ["b", "b", "c"])
    assert append_tasks(np.eye(2), ["007", "7"]).tolist() == [[1, 0, "007"], [0, 1, "7"]]


def test_a_column_a_task_keeps_the_order_of_y():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 3))
    Y = pd.DataFrame(X @ rng.standard_normal((3, 3)), columns=["m6", "m12", "a"])
    Y = Y.mask(rng.random(Y.shape) < 0.3)
    model = MTRLRegressor(tol=1e-10).fit(X, Y)
    assert list(model.tasks_) == ["m6", "m12", "a"]
    rows, columns = np.nonzero(Y.notna().to_numpy())
    stacked = append_tasks(X[rows], columns)
    long = MTRLRegressor(task_column=-1, tol=1e-10).fit(stacked, Y.to_numpy()[rows, columns])
    assert_allclose(model.predict(X)[rows, columns], long.predict(stacked), atol=1e-4)
    assert model.score(X, Y[["a", "m12", "m6"]]) == pytest.approx(model.score(X, Y))

    labels = Y.map(lambda value: "up" if value > 0 else "down", na_action="ignore")
    classifier = MTRLClassifier().fit(X, labels)
    assert classifier.score(X, labels) > 0.85
    assert_array_equal(classifier.predict_proba(X) > 0.5, classifier.predict(X) == "up")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_standardize_reports_the_original_units(convert):
    X, y = site_table()
    units, origin = np.array([1e3, 1e-3, 1, 5, 1]), np.array([50, 0, -7, 0, 0])
    first = MTRLRegressor(task_column=-1, standardize=True, tol=1e-12).fit(numbered(X), y)
    changed = convert(numbered(X) * units + origin)
    second = MTRLRegressor(task_column=-1, standardize=True, tol=1e-12).fit(changed, y)
    assert_allclose(second.coef_ * units[:4], first.coef_, atol=1e-4)
    assert_allclose(second.predict(changed), first.predict(numbered(X)), atol=1e-4)


def test_a_kernel_fits_a_curve():
    (X, _), (new, _) = site_table(), site_table(seed=1)
    kernel = KernelMap("polynomial", degree=2)
    model = MTRLRegressor(1e-4, 1e-3, task_column="site", kernel=kernel, standardize=True)
    assert model.fit(X, X.a * X.b).score(new, new.a * new.b) > 0.99
    with pytest.raises(ValueError, match="no training rows yet"):
        kernel.transform(X[FEATURES])
    with pytest.raises(ValueError, match="single features"):
        mtlcvx.L21Regressor(task_column="site", kernel="rbf").fit(X, X.a)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "squared"])
def test_other_losses_classify(loss):
    model = MTRLClassifier(task_column="site", loss=loss, class_weight="balanced")
    assert model.fit(*labelled_table()).score(*labelled_table(seed=1)) > 0.85


def test_adapt_finds_the_posterior_mode_and_leaves_the_rest():
    X, y = site_table()
    new = (X["site"] == "west").to_numpy()
    model = MTRLRegressor(task_column="site", tol=1e-12).fit(X[~new], y[~new])
    before, few = model.predict(X[~new]), X[new][:3]

    centre = X[~new][FEATURES].mean().to_numpy()
    V = np.column_stack([model.coef_, model.intercept_ + model.coef_ @ centre])
    noise = np.mean((before - y[~new]) ** 2)
    squares = np.r_[np.mean(model.coef_**2, axis=0), V[:, -1].var() + noise]
    prior = np.cov(V.T) + 0.05 * np.diag(squares)
    Z = np.column_stack([X[new][FEATURES] - centre, np.ones(new.sum())])
    gram, residual = Z[:3] @ prior @ Z[:3].T + noise * np.eye(3), y[new][:3] - Z[:3] @ V.mean(0)
    expected = Z @ (V.mean(0) + prior @ Z[:3].T @ np.linalg.solve(gram, residual))

    model.adapt(few, y[new][:3])
    assert_allclose(model.predict(X[new]), expected, atol=1e-4)
    assert r2_score(y[new], expected) > 0.7
    assert_array_equal(model.predict(X[~new]), before)
    assert np.isnan(model.correlations_[-1]).all()
    assert len(model.clusters_) == 6
    with pytest.raises(ValueError, match="'west' is in the model already"):
        model.adapt(few, y[new][:3])


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_adapt_classifies_from_one_class(loss):
    X, y = labelled_table(60)
    new = (X["site"] == "west").to_numpy()
    model = MTRLClassifier(task_column="site", loss=loss).fit(X[~new], y[~new])
    few = np.flatnonzero(new & (y == "yes"))[:6]
    assert model.adapt(X.iloc[few], y[few]).score(X[new], y[new]) > 0.75
    with pytest.raises(ValueError, match="'maybe'"):
        model.adapt(X[:1].assign(site="other"), ["maybe"])


def test_inputs_are_left_alone():
    X, y = site_table()
    array, weights = numbered(X), np.ones(len(y))
    for values in (array, y, weights):
        values.flags.writeable = False
    model = MTRLRegressor(task_column=-1, standardize=True).fit(array, y, weights)
    assert model.score(array, y) > 0.9
