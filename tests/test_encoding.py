"""Text, categories and gaps in the features, and rows without a target."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_selection import SelectFromModel

import mtlcvx
from mtlcvx import MTRLClassifier, MTRLRegressor
from mtlcvx.errors import TableWarning

pytestmark = pytest.mark.filterwarnings("error::mtlcvx.errors.TableWarning")

RNG, N = np.random.default_rng(0), 120
X = pd.DataFrame(
    {
        "grade": RNG.choice(["K", "1", "2"], N),
        "age": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(size=N)),
        "site": RNG.choice(["a", "b", "c"], N),
        "sex": RNG.choice(["F", "M"], N),
        "dose": RNG.normal(size=N),
        "diet": pd.Series(RNG.choice(["fish", "meat"], N)).mask(RNG.random(N) < 0.2),
    }
)
Y = (2.0 * (X["grade"] == "K") + X["age"].fillna(3) + RNG.normal(size=N) / 10).to_numpy()
BY_HAND = pd.DataFrame(
    {
        **{f"grade={level}": X["grade"] == level for level in "12K"},
        "age": X["age"].fillna(X["age"].mean()),
        "age is missing": X["age"].isna(),
        "sex=M": X["sex"] == "M",
        "dose": X["dose"],
        **{f"diet={level}": X["diet"] == level for level in ("fish", "meat")},
        "diet is missing": X["diet"].isna(),
        "site": X["site"],
    }
)


def fitted(X=X, y=Y, sample_weight=None, **options):
    return MTRLRegressor(**{"task_column": "site", "tol": 1e-10} | options).fit(X, y, sample_weight)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"kernel": "rbf"}])
def test_the_model_is_that_of_the_table_coded_by_hand(options, tmp_path):
    given = X.copy()
    model, expected = fitted(given, **options), fitted(BY_HAND, **options)
    assert model.feature_names_.tolist() == list(BY_HAND)[:-1]
    assert model.feature_names_[model._encoding.numeric].tolist() == ["age", "dose"]
    assert_allclose(model.predict(X[:7]), expected.predict(BY_HAND[:7]), atol=1e-6)
    mtlcvx.save(model, tmp_path / "model")
    loaded = mtlcvx.load(tmp_path / "model")
    assert_allclose(loaded.predict(X[:7]), model.predict(X[:7]), atol=1e-12)
    assert loaded.feature_names_.tolist() == model.feature_names_.tolist()
    pd.testing.assert_frame_equal(given, X)


def as_typed(frame):
    text = frame.to_csv(index=False, na_rep="NA")
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    "stored",
    [
        as_typed,
        lambda X: X.astype(object),
        lambda X: X.convert_dtypes(),
        lambda X: X.assign(sex=pd.Categorical(X["sex"], ["M", "unused", "F"])),
        lambda X: X.assign(sex=np.where(X.index % 2, X["sex"], X["sex"] + " ")),
        lambda X: pytest.importorskip("polars").from_pandas(X),
    ],
)
def test_the_storage_changes_no_prediction(stored):
    expected = fitted().predict(X)
    assert_allclose(fitted(stored(X)).predict(X), expected, atol=1e-5)
    assert_allclose(fitted().predict(stored(X)), expected, atol=1e-12)


def test_an_array_of_objects_is_a_table_too():
    model = fitted(X.to_numpy(), task_column=2)
    assert model.feature_names_[[2, 5]].tolist() == ["x0=K", "x3=M"]
    assert_allclose(model.predict(X.to_numpy()), fitted().predict(X), atol=1e-9)


def test_levels_that_arrive_as_numbers_are_found():
    rows, model = X[X["grade"] != "K"], fitted()
    assert_allclose(model.predict(rows.astype({"grade": float})), model.predict(rows))


@pytest.mark.parametrize(("column", "new"), [("grade", "3"), ("sex", None), ("dose", np.nan)])
def test_what_training_did_not_see_gets_the_training_average(column, new):
    model, one_row = fitted(), X.iloc[[0] * N].reset_index(drop=True)
    with pytest.warns(TableWarning, match=f"'{column}'.* 1 of 1 rows"):
        found = model.predict(one_row[:1].assign(**{column: new}))
    assert_allclose(found, model.predict(one_row.assign(**{column: X[column]})).mean())


def test_rows_of_no_weight_have_no_say_and_a_weight_repeats_a_row():
    table, weights = X.copy(), np.arange(N) % 3
    table.loc[weights == 0, ["grade", "age", "dose"]] = ["held out", 1e6, np.nan]
    rows = np.arange(N).repeat(weights)
    model, expected = fitted(table, Y, weights), fitted(table.iloc[rows], Y[rows])
    assert model.feature_names_.tolist() == expected.feature_names_.tolist()
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{k / 7}" if k != 9 else "lost" for k in range(N)], "row 9: 'lost'"),
        ([k % 2 if k != 9 else "yse" for k in range(N)], "row 9: 'yse'"),
        ([f"{k}" if k % 2 else "<5" for k in range(N)], "row 0: '<5'"),
        ([f"{k % 40},5" for k in range(N)], "row 0: '0,5'"),
        ([f"{k % 28 + 1}/01/2024" for k in range(N)], "row 0: '1/01/2024'"),
        ([f"2024-02-{k % 30 + 1:02}" for k in range(N)], "row 29: '2024-02-30'"),
        ([f"{k % 20} Sep 2024" for k in range(N)], "holds numbers or dates"),
        ([f"Sep {k % 20}, 2024" for k in range(N)], "holds numbers or dates"),
        ([f"{k % 20}-09-2024" for k in range(N)], "holds numbers or dates"),
        ([f"{k % 20} kg" for k in range(N)], "holds numbers or dates"),
        ([f"{k % 20}{'-' * (k % 2)}" for k in range(N)], "holds numbers or dates"),
        ([f"pupil {k % 110}" for k in range(N)], "110 different values"),
        ([np.inf] * N, "infinity in row 0"),
    ],
)
def test_a_column_that_is_no_category_is_named(cells, cause):
    with pytest.raises(ValueError, match=f"'dose'.*{cause}"):
        fitted(X.assign(dose=cells))


def test_new_rows_must_hold_what_training_did():
    days = pd.date_range("2024-01-01", periods=N)
    dated = fitted(X.assign(dose=days.strftime("%Y-%m-%d")), standardize=True)
    assert dated.score(X.assign(dose=days), Y) > 0.9
    for model, cells, cause in (
        (dated, 45_000, "held dates"),
        (fitted(), days, "held numbers"),
        (fitted(), "high", "'high' is not a number"),
    ):
        with pytest.raises(ValueError, match=f"'dose'.*{cause}"):
            model.predict(X.assign(dose=cells))


def test_many_stated_levels_are_sparse():
    table = X.assign(dose=pd.Categorical(np.arange(N)))
    model = fitted(table)
    assert sparse.issparse(model._read_new(table).features)
    by_hand = BY_HAND.drop(columns="dose").join(pd.get_dummies(table["dose"], prefix="dose"))
    assert_allclose(model.predict(table), fitted(by_hand).predict(by_hand), atol=1e-4)


def test_compare_learns_each_encoding_from_its_training_rows():
    table = X.assign(
        grade=np.where(X.index < 100, X.index % 3, "3+"), dose=X["dose"].mask(X.index > 110)
    )
    train, test = np.arange(100), np.arange(100, N)
    model = MTRLRegressor(task_column="site")
    found = mtlcvx.compare(model, table, Y, cv=[(train, test)], baselines=False)
    model.fit(table[:100].astype({"grade": "category"}), Y[:100])
    with pytest.warns(TableWarning):
        expected = mtlcvx.task_scores(model, table[100:], Y[100:]).mean()
    assert found["score"].item() == pytest.approx(expected)


def test_a_selector_ranks_whole_columns():
    selector = SelectFromModel(mtlcvx.L21Regressor(alpha=0.05, task_column="site"), threshold=0.5)
    assert selector.fit(X, Y).get_feature_names_out().tolist() == ["grade", "age", "site"]


@pytest.mark.parametrize(
    ("kind", "y", "gap"),
    [
        (MTRLRegressor, Y, np.nan),
        (MTRLClassifier, np.where(Y > 1, "ill", "well"), None),
        (MTRLClassifier, np.where(Y > 1, "ill", "well"), ""),
    ],
)
def test_rows_without_a_target_are_left_out(kind, y, gap):
    known = np.arange(N) % 5 > 0
    holed, model = np.where(known, y, gap), kind(task_column="site", standardize=True)
    expected = model.fit(X[known], y[known]).coef_
    with pytest.warns(TableWarning, match="24 of 120 rows"):
        assert_allclose(model.fit(X, holed).coef_, expected, atol=1e-9)
    assert model.score(X, holed) == model.score(X[known], y[known])
    pd.testing.assert_series_equal(
        mtlcvx.task_scores(model, X, holed), mtlcvx.task_scores(model, X[known], y[known])
    )
    with pytest.raises(ValueError, match="every row"):
        model.fit(X, [gap] * N)
