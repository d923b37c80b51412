"""An estimator's answers depend on the numbers, and not on how they are written down."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import mtlcvx
from mtlcvx.estimators.standardizing import origins_and_scales
from mtlcvx.model_selection.content_folds import ContentFolds

MODELS = {
    "mtrl": mtlcvx.MTRLRegressor(),
    "no intercept": mtlcvx.MTRLRegressor(fit_intercept=False),
    "l21": mtlcvx.L21Regressor(alpha=0.1),
    "asap": mtlcvx.ASAPRegressor(C=0.1, kappa=0.01),
    "pooled": mtlcvx.PooledRegressor(fit_intercept="shared"),
    "logistic": mtlcvx.MTRLClassifier(class_weight="balanced"),
    "shrunk": mtlcvx.MTRLRegressor(fit_intercept="shrunk"),
    "default": mtlcvx.HierarchicalRegressorCV(learn_covariance=False),
    "rbf": mtlcvx.MTRLRegressor(kernel="rbf"),
    "polynomial": mtlcvx.IndependentRegressor(alpha=0.5, kernel="polynomial"),
}
N_ROWS, N_TASKS, N_RAW = 60, 4, 200


class Case:
    """A measurement, one far from zero, a count, two indicators and a constant, in five tasks.

    The last task is left for `adapt`.
    """

    def __init__(self, name, seed, standardize):
        self.rng = rng = np.random.default_rng(seed)
        draws = [rng.normal(size=N_ROWS), rng.normal(5, 1, N_ROWS), rng.poisson(0.3, N_ROWS)]
        draws += [rng.random(N_ROWS) < 0.85, rng.permutation(N_ROWS) % 2, np.full(N_ROWS, 0.7)]
        self.X, self.task = np.column_stack(draws), np.arange(N_ROWS) % (N_TASKS + 1)
        W = rng.normal(size=6) + 0.5 * rng.normal(size=(N_TASKS + 1, 6))
        y = np.vecdot(self.X - self.X.mean(axis=0), W[self.task]) + rng.normal(size=N_ROWS)
        self.y = y > 0 if name == "logistic" else y
        self.model = clone(MODELS[name]).set_params(
            task_column=-1, standardize=standardize, tol=1e-9
        )

    def answers(self, X=None, task=None, rows=slice(None), store=np.asarray):
        X, task = self.X if X is None else X, self.task if task is None else task
        table = np.column_stack([X, task])
        old, new = (np.arange(N_ROWS)[rows][(self.task[rows] == N_TASKS) == k] for k in (0, 1))
        model = clone(self.model).fit(store(table[old]), self.y[old])
        model.adapt(store(table[new]), self.y[new])
        return getattr(model, "decision_function", model.predict)(store(table))

    def assert_unchanged(self, **changes):
        assert_allclose(self.answers(**changes), self.answers(), atol=2e-3)


@pytest.fixture(params=[(name, seed) for name in MODELS for seed in (0, 1)], ids=str)
def case(request):
    name, seed = request.param
    return Case(name, seed, standardize=bool(seed))


def test_the_order_of_the_rows(case):
    case.assert_unchanged(rows=case.rng.permutation(N_ROWS))


def test_the_names_of_the_tasks(case):
    case.assert_unchanged(task=case.rng.permutation(100)[case.task])


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame])
def test_the_storage(case, store):
    case.assert_unchanged(store=store)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_units_of_standardised_features(name, store):
    case = Case(name, 2, standardize=True)
    unit = 10.0 ** case.rng.uniform(-9, 9, 6)
    origin = case.rng.normal(0, 1e4, 6) if case.model.fit_intercept else 0
    case.assert_unchanged(X=unit * (case.X + origin), store=store)


def raw_table(seed):
    """Numbers with gaps, text, and two clusters of tasks. Also a count for each row."""
    rng, task = np.random.default_rng(seed), np.arange(N_RAW) % 12
    x, kind = rng.normal(size=N_RAW), rng.choice(["p", "q", "r"], N_RAW)
    sex = rng.choice(["f", "m"], N_RAW)
    f = (-1) ** task * (2 * x + 3 * (kind == "p") - 3 * (sex == "f")) + rng.normal(size=N_RAW)
    x[rng.random(N_RAW) < 0.1] = np.nan
    X = pd.DataFrame({"x": x, "kind": kind, "sex": sex, "site": task})
    return X, f, rng.integers(0, 3, N_RAW)


def rewritten(X):
    """Other names, units and order of the columns."""
    names = {"kind": {"p": "z", "q": "a"}, "sex": {"f": "w"}}
    return X.replace(names).assign(x=1e6 - 1e3 * X["x"], site=X["site"] * 5 % 13).iloc[:, ::-1]


@pytest.mark.parametrize(
    "loss",
    ["squared", *(pytest.param(name, marks=pytest.mark.slow) for name in ("logistic", "hinge"))],
)
def test_the_default_model_and_its_folds_on_a_raw_table(loss):
    X, f, counts = raw_table(0)
    kind = mtlcvx.HierarchicalRegressorCV if loss == "squared" else mtlcvx.HierarchicalClassifierCV
    model, y = kind(task_column="site", loss=loss, cv=2), f if loss == "squared" else f > 0
    expected = model.fit(X, y, counts).linear_predictor(X)
    assert model.best_params_["learn_covariance"]
    rows = np.random.default_rng(0).permutation(np.arange(N_RAW).repeat(counts))
    found = model.fit(rewritten(X).iloc[rows], y[rows]).linear_predictor(rewritten(X))
    assert_allclose(found, expected, atol=2e-3)


def test_the_unit_of_survey_weights():
    X, f, _ = raw_table(0)
    weights = np.random.default_rng(0).uniform(500, 5000, N_RAW)
    model = mtlcvx.HierarchicalRegressorCV(task_column="site", learn_covariance=False)
    large, small = (model.fit(X, f, c).predict_interval(X) for c in (weights, weights / 1e4))
    assert_allclose(large, small, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("targets", ["numbers", "classes", "matrix"])
def test_the_default_folds_hold_out_the_same_rows(seed, targets):
    X, f, counts = raw_table(seed)
    y = {"numbers": f, "classes": (f > 0) * 1.0, "matrix": np.c_[f, f**2]}[targets]
    model = mtlcvx.HierarchicalRegressorCV(task_column=None if y.ndim == 2 else "site")

    def held_out(X, rows, weights=None):
        table = X.iloc[rows].drop(columns=["site"] * (y.ndim == 2))
        splits = ContentFolds(3).divide(model._training(table, y[rows], weights))
        return [set(rows[test]) & set(np.flatnonzero(counts)) for _, test in splits]

    expected = held_out(X, np.arange(N_RAW), counts)
    assert sum(map(len, expected)) == np.count_nonzero(counts) and all(expected)
    rows = np.random.default_rng(seed).permutation(np.arange(N_RAW).repeat(counts))
    assert held_out(rewritten(X), rows) == expected


def discrete_table(seed):
    """Two yes-or-no features and a noisy class, so that every row has many equals."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, 2, (N_RAW, 2)), rng.integers(0, 4, N_RAW)]) * 1.0
    return X, X[:, 0] - X[:, 1] + rng.normal(size=N_RAW) > 0


def continuous_table(seed):
    case = Case("logistic", seed, standardize=True)
    return np.column_stack([case.X, case.task]), case.y


@pytest.mark.parametrize("table", [discrete_table, continuous_table])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "search",
    [
        mtlcvx.MTRLClassifierCV(0.01, [0.01, 1.0], loss="logistic"),
        mtlcvx.MultiTaskRegressorCV("l21", grid={"alpha": [0.3, 0.01]}),
    ],
    ids=["classifier", "regressor"],
)
def test_a_search_scores_the_same_however_the_table_is_written(search, table, grouped):
    (X, y), rng = table(0), np.random.default_rng(1)
    groups, weights = rng.integers(0, 20, len(y)), rng.choice([0.5, 1.5], len(y))
    search = clone(search).set_params(task_column=-1, cv=3, search_tol=1e-10)

    def scores(X, rows):
        search.fit(X, y[rows] * 1.0, weights[rows], groups[rows] if grouped else None)
        return search.cv_results_["score"]

    expected, rows = scores(X, slice(None)), rng.permutation(len(y))
    features = (X[:, :-1] + 1e4) * 10.0 ** rng.uniform(-6, 6, X.shape[1] - 1)
    renamed = np.column_stack([features, rng.permutation(9)[X[:, -1].astype(int)]])
    assert_allclose(scores(sparse.csr_array(renamed[rows]), rows), expected, rtol=1e-4)


def test_the_level_of_a_task_changes_no_fold():
    case = Case("mtrl", 0, standardize=False)
    model, X = mtlcvx.MTRLRegressor(task_column=-1), np.column_stack([case.X, case.task])
    raised = (case.task == 2) * 1e6
    plain, shifted = (
        [list(test) for _, test in ContentFolds(3).divide(model._training(*table, None))]
        for table in [(X, case.y), (X + np.outer(raised, np.eye(7)[0]), case.y + raised)]
    )
    assert plain == shifted


def test_equal_rows_of_a_discrete_table_are_separate_observations():
    X, y = discrete_table(0)
    cell = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)[1]
    common = np.flatnonzero(np.bincount(cell) > 5)
    training = mtlcvx.MTRLClassifier(task_column=-1)._training(X, y, None)
    for train, _ in ContentFolds(5).divide(training):
        assert np.isin(common, cell[train]).all()


@pytest.mark.parametrize("name", ["mtrl", "l21", "asap", "rbf"])
def test_the_units_of_standardised_targets(name, tmp_path):
    case = Case(name, 3, standardize=True)
    Y = case.X @ case.rng.normal(size=(6, 4)) + case.rng.normal(size=(N_ROWS, 4))
    Y[case.rng.random(Y.shape) < 0.2] = np.nan

    def answers(unit):
        model = clone(case.model).set_params(task_column=None).fit(case.X, (Y * unit)[:, :3])
        mtlcvx.save(model, tmp_path / "model")
        model = mtlcvx.load(tmp_path / "model").adapt(case.X, (Y * unit)[:, 3:])
        return model.predict(case.X) / unit

    assert_allclose(answers(np.array([1e6, 1, 1e-5, 300])), answers(np.ones(4)), atol=2e-3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_rare_values_are_not_blown_up(store):
    rare, ramp = np.arange(100) < 2, np.arange(100.0)
    X = np.column_stack([rare, ~rare, ramp, np.full(100, -3.0), np.zeros(100)])
    origin, scale = origins_and_scales(store(X), np.ones(100))
    assert_allclose(origin, [0, 1, 49.5, -3, 0])
    assert_allclose(scale, [0.7, 0.7, ramp.std(), 3, 1])


def test_standardising_does_not_harm_word_counts(data_folder):
    train, test = mtlcvx.datasets.split(mtlcvx.datasets.load_processed_acl(), 0.05, 0)
    raw, standardised = (
        mtlcvx.IndependentClassifier(task_column=-1, standardize=choice, tol=1e-3)
        .fit(*mtlcvx.as_table(train))
        .score(*mtlcvx.as_table(test))
        for choice in (False, True)
    )
    assert standardised >= raw


def test_an_rbf_kernel_of_sparse_timestamps():
    case = Case("rbf", 0, standardize=False)
    case.assert_unchanged(X=case.X + np.eye(6)[1] * 1.7e9, store=sparse.csr_array)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_polynomial_kernel_refuses_an_uncentred_timestamp(store, standardize):
    case = Case("polynomial", 0, standardize)
    case.model.set_params(fit_intercept=False)
    with pytest.raises(ValueError, match="Column 1 of X is so large"):
        case.answers(X=case.X + np.eye(6)[1] * 1.7e9, store=store)


@pytest.mark.parametrize("kernel", ["polynomial", "rbf"])
@pytest.mark.parametrize("density", [0.01, 0.5])
def test_storage_changes_no_digit_of_a_kernel(kernel, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 200)) * (rng.random((50, 200)) < density)
    X[:, 0] = rng.normal(2e4, 100, 50)
    maps = [mtlcvx.kernels.KernelMap(kernel, gamma=1e-3) for _ in range(2)]
    stored = np.asarray, sparse.csr_array
    trained = [
        kernel.fit_transform(store(X[:40])) for kernel, store in zip(maps, stored, strict=True)
    ]
    new = [
        kernel.transform(store(X[40:])) for kernel, store in zip(maps, stored[::-1], strict=True)
    ]
    np.testing.assert_array_equal(*trained)
    np.testing.assert_array_equal(*new)


@pytest.mark.parametrize("seed", range(5))
def test_the_origin_is_the_value_with_most_of_the_weight_or_else_the_mean(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(40, 2)), rng.uniform(size=40)
    heavy = rng.choice(40, 5, replace=False)
    X[heavy, 0], weights[heavy] = 7.0, 8.0
    origin, _ = origins_and_scales(X, weights)
    assert origin[0] == 7.0
    assert origin[1] == pytest.approx(np.average(X[:, 1], weights=weights), abs=1e-14)
