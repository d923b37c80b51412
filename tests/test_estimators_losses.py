"""The estimators and the searches under losses other than the classic four."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, huber
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, PoissonRegressor, QuantileRegressor, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import mtlcvx
from mtlcvx import IndependentRegressor, MultiTaskRegressor, MultiTaskRegressorCV, losses, penalties
from mtlcvx.model_selection import TaskKFold, held_out_scores

N, TASKS = 40, ["a", "b", "c"]
rng = np.random.default_rng(0)
FEATURES, TASK = rng.normal(size=(3 * N, 3)), np.tile(TASKS, N)
SIGNAL = FEATURES @ [0.6, -0.4, 0.0] + 0.3 * (TASK == "b") * FEATURES[:, 2]
EXPOSURE = rng.uniform(0.5, 8, 3 * N)
Y, COUNTS = 5 + SIGNAL + 0.5 * rng.standard_t(3, 3 * N), rng.poisson(EXPOSURE * np.exp(SIGNAL))
X = pd.DataFrame(FEATURES, columns=["u", "v", "w"]).assign(site=TASK)
EXPOSED = X.assign(log_time=np.log(EXPOSURE))
SITE = {"task_column": "site"}
POISSON = {"loss": "poisson", "offset_column": "log_time", **SITE}
MIXED = {"a": "logistic", "b": "poisson", "c": "squared"}
LABELS = np.where(Y > 5, "ill", "well").astype(object)
Y_MIXED = np.where(TASK == "a", LABELS, np.where(TASK == "b", COUNTS, Y).astype(object))
FOLDS = list(TaskKFold(2, **SITE).split(X, Y))


class Counts(mtlcvx.Loss):
    """The Poisson loss as a user would write it."""

    def value(self, y, f):
        return np.exp(f) - y * f

    def derivative(self, y, f):
        return np.exp(f) - y

    def mean(self, f):
        return np.exp(f)


class Cubed(Counts):
    def mean(self, f):
        return f**3


def by_task(model, y, weights=None):
    predicted = np.empty(len(y))
    for own in (label == TASK for label in TASKS):
        fitted = clone(model).fit(FEATURES[own], y[own], None if weights is None else weights[own])
        predicted[own] = fitted.predict(FEATURES[own])
    return predicted


def reloaded(model, folder):
    mtlcvx.save(model, folder / "model.npz")
    return mtlcvx.load(folder / "model.npz")


def test_quantiles_match_scikit_learn():
    model = MultiTaskRegressor("l1", {"alpha": 0.02}, loss=losses.Quantile(0.81), tol=1e-9, **SITE)
    predicted = model.fit(X, Y).predict(X)
    assert_allclose(predicted, by_task(QuantileRegressor(quantile=0.81, alpha=0.02), Y), atol=1e-4)
    assert model.score(X, Y) == pytest.approx(metrics.d2_pinball_score(Y, predicted, alpha=0.81))


def test_support_vector_regression_matches_scikit_learn():
    model = IndependentRegressor(0.1, loss=losses.EpsilonInsensitive(0.2), tol=1e-10, **SITE)
    theirs = SVR(kernel="linear", C=1 / (0.1 * N), epsilon=0.2, tol=1e-8)
    assert_allclose(model.fit(X, Y).predict(X), by_task(theirs, Y), atol=1e-3)


@pytest.mark.parametrize("loss", ["poisson", Counts()], ids=["built in", "own"])
def test_counts_match_scikit_learn_on_rates(loss):
    model = IndependentRegressor(0.1, tol=1e-10, **POISSON | {"loss": loss}).fit(EXPOSED, COUNTS)
    for t, own in enumerate(label == TASK for label in TASKS):
        theirs = PoissonRegressor(alpha=0.1 / EXPOSURE[own].mean(), tol=1e-10)
        theirs.fit(FEATURES[own], (COUNTS / EXPOSURE)[own], EXPOSURE[own])
        assert_allclose(model.coef_[t], theirs.coef_, atol=1e-4)
        wanted = EXPOSURE[own] * theirs.predict(FEATURES[own])
        assert_allclose(model.predict(EXPOSED[own]), wanted, rtol=1e-3)
    wanted = metrics.d2_tweedie_score(COUNTS, model.predict(EXPOSED), power=1)
    assert model.score(EXPOSED, COUNTS) == pytest.approx(wanted)


def test_the_offset_follows_the_rows_and_is_never_left_out():
    model = IndependentRegressor(standardize=True, tol=1e-10, **POISSON)
    scaler = ColumnTransformer(
        [("scaled", StandardScaler(), ["u", "v", "w"])],
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    predicted = cross_val_predict(make_pipeline(scaler, model), EXPOSED, COUNTS, cv=FOLDS)
    train, test = FOLDS[0]
    model.fit(EXPOSED, COUNTS, sample_weight=np.isin(np.arange(3 * N), train))
    assert_allclose(predicted[test], model.predict(EXPOSED)[test], rtol=1e-3)
    doubled = EXPOSED.assign(log_time=np.log(2 * EXPOSURE))
    assert_allclose(model.predict(doubled), 2 * model.predict(EXPOSED))
    with pytest.raises(ValueError, match="log_time"):
        model.predict(X)
    with pytest.raises(ValueError, match=r"offset column 'log_time'.*row 7"):
        model.predict(EXPOSED.assign(log_time=np.where(np.arange(3 * N) == 7, -np.inf, 0)))
    kept = SelectFromModel(model, max_features=3).fit(EXPOSED, COUNTS).get_feature_names_out()
    assert kept.tolist() == ["u", "site", "log_time"]


def test_a_formulation_cannot_drop_the_offset():
    def mine(data, offset, **options):
        return mtlcvx.formulations.independent(data, 1.0, **options)

    with pytest.raises(ValueError, match="with the offset it is given"):
        MultiTaskRegressor(mine, **POISSON).fit(EXPOSED, COUNTS)


def test_a_table_of_targets_takes_an_offset_in_sparse_rows():
    offset, table = np.log(EXPOSURE), np.column_stack([Y, 100 * Y[::-1]])
    table[::7, 0] = np.nan
    rows = sparse.csr_array(np.column_stack([offset, FEATURES]))
    model = mtlcvx.MTRLRegressor(standardize=True, tol=1e-10)
    wanted = model.fit(FEATURES, table - offset[:, None]).predict(FEATURES) + offset[:, None]
    assert_allclose(model.set_params(offset_column=0).fit(rows, table).predict(rows), wanted, 1e-4)


def test_standardising_leaves_hubers_delta_in_the_units_of_y():
    scaled, table = StandardScaler().fit_transform(FEATURES), np.column_stack([Y, 30 * Y])
    model = IndependentRegressor(0.1, loss=losses.Huber(0.5), standardize=True, tol=1e-12)
    model.fit(scaled, table)
    for y, w, b in zip(table.T, model.coef_, model.intercept_, strict=True):
        best = minimize(
            lambda v, y=y: huber(0.5, y - scaled @ v[1:] - v[0]).mean() + 0.05 * v[1:] @ v[1:],
            [np.median(y), 0, 0, 0],
            tol=1e-9,
        )
        assert_allclose([b, *w], best.x, atol=2e-3)


def test_standardising_leaves_counts_alone():
    table = np.column_stack([COUNTS, 50 * COUNTS[::-1]])
    model = mtlcvx.MTRLRegressor(loss="poisson", standardize=True, tol=1e-10).fit(FEATURES, table)
    assert_allclose(model.predict(FEATURES).sum(axis=0), table.sum(axis=0), rtol=1e-4)


def test_a_task_of_zeros_predicts_zero_and_sways_nothing():
    y, others = COUNTS * (TASK != "b"), TASK != "b"
    model = MultiTaskRegressorCV("independent", standardize=False, cv=2, **POISSON)
    model.set_params(all_tasks=[*TASKS, "empty"], grid={"alpha": [0.1]}).fit(EXPOSED, y)
    assert model.converged_ and model.predict(EXPOSED)[~others].max() < 1e-12
    without = IndependentRegressor(0.1, **POISSON).fit(EXPOSED[others], y[others])
    assert_allclose(model.coef_[[0, 2]], without.coef_, atol=1e-2)
    assert abs(model.intercept_[3]) < 1
    new = EXPOSED[:6].assign(site="new")
    wanted = without.adapt(new, COUNTS[:6]).predict(new)
    assert_allclose(model.adapt(new, COUNTS[:6]).predict(new), wanted, rtol=1e-2)


def test_classes_and_numbers_in_one_model(tmp_path):
    model = IndependentRegressor(0.1, loss=MIXED | {"d": "logistic"}, tol=1e-10, **SITE)
    predicted = model.fit(X, Y_MIXED).predict(X)
    a, b, c = (label == TASK for label in TASKS)
    theirs = LogisticRegression(C=1 / (0.1 * N), tol=1e-9).fit(FEATURES[a], LABELS[a])
    assert_array_equal(predicted[a], theirs.predict(FEATURES[a]))
    chance = expit(model.linear_predictor(X)[a])
    assert_allclose(chance, theirs.predict_proba(FEATURES[a])[:, 1], atol=1e-4)
    counts = by_task(PoissonRegressor(alpha=0.1, tol=1e-9), COUNTS)[b]
    assert_allclose(predicted[b].astype(float), counts, rtol=1e-3)
    assert_allclose(predicted[c].astype(float), by_task(Ridge(0.1 * N), Y)[c], atol=1e-4)
    wanted = [
        metrics.log_loss(LABELS[a], chance),
        metrics.mean_poisson_deviance(COUNTS[b], counts) / 2,
        metrics.mean_squared_error(Y[c], predicted[c]) / 2,
    ]
    assert_allclose(mtlcvx.task_scores(model, X, Y_MIXED), wanted, rtol=1e-3)
    assert 0 < model.score(X, Y_MIXED) < 1

    loaded, new = reloaded(model, tmp_path), X[a].assign(site="d")
    assert_array_equal(loaded.predict(X), predicted)
    assert np.mean(loaded.adapt(new[:1], LABELS[a][:1]).predict(new) == predicted[a]) > 0.8


def test_mixed_tasks_are_tuned_and_compared():
    model = MultiTaskRegressorCV("l21", loss=MIXED, cv=2, **SITE)
    table = mtlcvx.compare(model, X, Y_MIXED, cv=2)
    assert table.attrs["metric"] == "loss" and table.score.notna().all()
    for _, test in TaskKFold(4, **SITE).split(X, Y_MIXED):
        ill = np.sum(Y_MIXED[test] == "ill") - np.sum(Y_MIXED == "ill") / 4
        assert abs(ill) < 1
    with pytest.raises(ValueError, match="cannot score the tasks that have classes"):
        model.set_params(scoring="mse").fit(X, Y_MIXED)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, y: model.fit(X, y, sample_weight=np.arange(3 * N) > 10),
        lambda model, y: mtlcvx.compare(model, X, y),
        lambda model, y: mtlcvx.task_stability(model, X, y),
        lambda model, y: model.fit(X, COUNTS).score(X, y),
        lambda model, y: mtlcvx.task_scores(model.fit(X, COUNTS), X, y),
        lambda model, y: model.fit(X, COUNTS).adapt(X.assign(site=X.site + "2"), y),
    ],
)
def test_a_negative_count_is_named_by_the_users_row(call):
    y = np.where(np.arange(3 * N) == 100, -2, COUNTS)
    with pytest.raises(ValueError, match=r"y is -2 in row 100 \(task 'b"):
        call(IndependentRegressor(loss="poisson", **SITE), y)


def test_a_classifier_refuses_counts_and_a_regressor_classes():
    with pytest.raises(ValueError, match="Use a regressor"):
        mtlcvx.MTRLClassifier(loss="poisson", **SITE).fit(X, LABELS)
    with pytest.raises(ValueError, match="needs a loss for numbers"):
        mtlcvx.MTRLRegressor(loss="hinge", **SITE).fit(X, Y > 5)


@pytest.mark.parametrize(
    ("options", "y", "error"),
    [
        (
            {"loss": losses.Quantile(0.9)},
            Y,
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
        ),
        ({"loss": losses.Huber(0.3)}, Y, lambda y, p: huber(0.3, y - p).mean()),
        ({"loss": "square_root"}, Y, metrics.root_mean_squared_error),
        (POISSON, COUNTS, lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        (POISSON | {"scoring": "mae"}, COUNTS, metrics.mean_absolute_error),
    ],
    ids=["quantile", "huber", "square_root", "poisson", "poisson by mae"],
)
def test_held_out_rows_are_scored_to_suit_the_loss(options, y, error):
    options = options | SITE | {"standardize": False, "tol": 1e-7}
    search = MultiTaskRegressorCV("independent", {"alpha": 0.2}, cv=FOLDS, search_tol=1e-7)
    search.set_params(**options).fit(EXPOSED, y)
    scoring = options.pop("scoring", None)
    plain = IndependentRegressor(0.2, **options)
    predicted = cross_val_predict(plain, EXPOSED, y, cv=FOLDS)
    wanted = [error(y[label == TASK], predicted[label == TASK]) for label in TASKS]
    # Where the quantile falls between two rows, the intercept is not unique.
    assert -search.best_score_ == pytest.approx(np.mean(wanted), rel=1e-2)
    assert_allclose(
        held_out_scores(plain, EXPOSED, y, cv=FOLDS, scoring=scoring).iloc[:, 0], wanted
    )


def test_another_librarys_model_is_scored_by_our_loss():
    numbered = np.column_stack([FEATURES, np.arange(3 * N) % 3])
    models = [IndependentRegressor(loss="poisson", task_column=-1), PoissonRegressor()]
    scores = held_out_scores(models, numbered, COUNTS, cv=FOLDS)["PoissonRegressor"]
    predicted = cross_val_predict(PoissonRegressor(), numbered, COUNTS, cv=FOLDS)
    assert 2 * scores.mean() == pytest.approx(metrics.mean_poisson_deviance(COUNTS, predicted))


@pytest.mark.parametrize(
    "loss",
    [lambda unit: losses.Quantile(0.71), losses.Huber, lambda unit: "square_root"],
    ids=["quantile", "huber", "square_root"],
)
def test_default_grids_and_adapt_follow_the_units_of_y(loss):
    new, predicted = X[:5].assign(site="new"), []
    for unit in (1.0, 1e4):
        model = MultiTaskRegressorCV("independent", loss=loss(unit), cv=2, exhaustive=True, **SITE)
        model.fit(X, unit * Y).adapt(new, unit * Y[:5])
        alphas = model.cv_results_.alpha
        assert alphas.min() < model.best_params_["alpha"] < alphas.max()
        predicted.append(model.predict(pd.concat([X, new])) / unit)
    assert_allclose(*predicted, atol=5e-3)


def test_adapt_finds_a_new_tasks_quantile_and_rate():
    model = mtlcvx.MTRLRegressor(loss=losses.Quantile(0.9), **SITE).fit(X, Y)
    new = X.assign(site="new")
    assert 0.84 < np.mean(model.adapt(new, Y + 0.5).predict(new) >= Y + 0.5) < 0.94
    model, new = mtlcvx.MTRLRegressor(**POISSON).fit(EXPOSED, COUNTS), EXPOSED.assign(site="new")
    model.adapt(new, 3 * COUNTS)
    assert model.predict(new).sum() == pytest.approx(3 * COUNTS.sum(), rel=0.03)
    assert model.intercept_[-1] == pytest.approx(np.log(3), abs=0.15)


def test_stability_shuffles_each_count_with_its_exposure():
    seen = []

    def spy(data, **options):
        seen.append(sorted(zip(data.y, options["offset"], strict=True)))
        return mtlcvx.formulations.independent(data, 0.1, **options)

    model = MultiTaskRegressor(spy, **POISSON)
    mtlcvx.task_stability(model, EXPOSED, COUNTS, n_resamples=1, n_shuffles=1)
    assert seen == 5 * [sorted(zip(COUNTS, np.log(EXPOSURE), strict=True))]


@pytest.mark.parametrize(
    "loss",
    [losses.Quantile(0.3), "poisson", {"a": losses.Huber(2.0), "b": "poisson", "c": "squared"}],
    ids=["quantile", "poisson", "by task"],
)
def test_a_saved_model_keeps_its_loss_and_offset(loss, tmp_path):
    model = mtlcvx.MTRLRegressor(**POISSON | {"loss": loss}).fit(EXPOSED, COUNTS)
    loaded = reloaded(model, tmp_path)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(EXPOSED), model.predict(EXPOSED))


def test_a_model_saved_without_its_users_loss_predicts_rightly_or_asks_for_it(tmp_path):
    model = IndependentRegressor(loss=Counts(), **SITE).fit(X, COUNTS)
    loaded, new = reloaded(reloaded(model, tmp_path), tmp_path), X[:4].assign(site="new")
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"own loss \(Counts\) is not saved"):
        loaded.adapt(new, COUNTS[:4])
    loaded.set_params(loss=Counts()).adapt(new, COUNTS[:4])
    assert_allclose(loaded.predict(new), model.adapt(new, COUNTS[:4]).predict(new))
    with pytest.raises(ValueError, match=r"own loss \(Cubed\) is not saved"):
        reloaded(model.set_params(loss=Cubed()), tmp_path).predict(X)


@pytest.mark.parametrize("by_task", [False, True], ids=["by row", "by task"])
def test_a_loss_written_in_cvxpy_is_tuned_and_saved(by_task, tmp_path):
    forms = (lambda y, f: cp.huber(y - f, 0.5) / 2, lambda y, f, c: c @ cp.huber(y - f, 0.5) / 2)
    written = mtlcvx.CvxpyLoss(forms[by_task], by_task=by_task)
    search = MultiTaskRegressorCV(
        "independent", grid={"alpha": [0.3]}, cv=FOLDS[:1], tol=1e-5, **SITE
    )
    mine, built_in = (clone(search).set_params(loss=loss) for loss in (written, losses.Huber(0.5)))
    mine, built_in = clone(mine).fit(X, Y), built_in.fit(X, Y)
    assert_allclose(mine.cv_results_.score, built_in.cv_results_.score, rtol=1e-2)
    assert_allclose(reloaded(mine, tmp_path).predict(X), built_in.predict(X), atol=1e-2)
    assert mine.score(X, Y) == pytest.approx(built_in.score(X, Y), rel=1e-3)
    new = X.assign(site="new")
    assert_allclose(mine.adapt(new, Y).predict(new), built_in.adapt(new, Y).predict(new), atol=0.02)


def test_a_classifier_takes_a_loss_written_in_cvxpy():
    loss = mtlcvx.CvxpyLoss(lambda y, f: cp.logistic(-cp.multiply(y, f)), classification=True)
    mine, built_in = (mtlcvx.MTRLClassifier(loss=each, **SITE) for each in (loss, "logistic"))
    scores = held_out_scores({"mine": mine, "built in": built_in}, X, LABELS, cv=2, scoring="loss")
    wanted = held_out_scores(built_in, X, LABELS, cv=2, scoring="log_loss").iloc[:, 0]
    assert_allclose(scores, np.column_stack([wanted, wanted]), rtol=1e-2)


def test_a_task_without_rows_takes_the_level_of_its_own_loss():
    model = IndependentRegressor(loss=MIXED | {"d": "poisson"}, all_tasks=[*TASKS, "d"], **SITE)
    model.fit(X, np.where(TASK == "c", 1000 * Y, Y_MIXED))
    assert model.intercept_[3] == pytest.approx(model.intercept_[1], abs=0.1)


def test_a_task_of_zero_weight_keeps_its_position_in_a_penalty():
    penalty = penalties.GroupNorm(0.05, task_groups=[[0], [1]]) + penalties.Ridge(0.01)
    found = MultiTaskRegressor(penalty, **SITE).fit(X, Y, sample_weight=TASK != "a")
    listed = MultiTaskRegressor(penalty, all_tasks=TASKS, **SITE)
    assert_allclose(found.coef_, listed.fit(X[TASK != "a"], Y[TASK != "a"]).coef_, atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_bounds_hold_in_the_units_that_are_penalised(standardize):
    penalty = penalties.Bounds(0.0, 0.2) + penalties.Ridge(0.01)
    model = MultiTaskRegressor(penalty, standardize=standardize, **SITE).fit(X.assign(u=X.u / 2), Y)
    unit = X.u.std(ddof=0) / 2 if standardize else 1.0
    assert_allclose(model.coef_[:, :2], [[0.2 / unit, 0.0]] * 3, atol=1e-6)
