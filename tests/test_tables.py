"""Dates, and the tables of Arrow and Polars."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mtlcvx
from mtlcvx import TaskData, formulations

LEVELS = ["low", "mid", "high"]
RNG = np.random.default_rng(0)
TASK = np.arange(30) % 3
FRAME = pd.DataFrame(
    {
        "a": RNG.normal(size=30),
        "flag": RNG.random(30) < 0.4,
        "when": pd.date_range("2024-03-20", periods=30, tz="Europe/Paris"),
        "level": pd.Categorical.from_codes(TASK, LEVELS, ordered=True),
    }
)
Y = FRAME["a"].to_numpy() * TASK + np.arange(30) / 10
DAYS = np.array(["1970-01-02", "NaT"], dtype="M8[D]")
WITH_A_GAP = {
    "days": DAYS,
    "nanoseconds": DAYS.astype("M8[ns]"),
    "durations": DAYS - np.datetime64(0, "D"),
    "list": list(DAYS),
    "objects": np.array(list(DAYS), dtype=object),
    "dates": [date(1970, 1, 2), None],
    "series": pd.Series(DAYS),
    "zone": pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "masked": np.ma.array(DAYS[[0, 0]], mask=[False, True]),
}


@pytest.fixture(params=["pyarrow", "polars"])
def convert(request):
    arrow = pytest.importorskip("pyarrow")
    if request.param == "pyarrow":
        return lambda frame: arrow.Table.from_pandas(frame, preserve_index=False)
    polars = pytest.importorskip("polars")
    enum = {"level": polars.Enum(LEVELS)}
    return lambda frame: polars.from_pandas(frame).cast(enum if "level" in frame else {})


def as_column(values):
    if isinstance(values, pd.Series):
        return values.to_frame("when").assign(other=1.0)
    return values[:, None] if isinstance(values, np.ndarray) else [[value] for value in values]


@pytest.mark.parametrize("name", WITH_A_GAP)
def test_a_date_is_its_seconds_and_a_missing_one_is_missing(name):
    values, X = WITH_A_GAP[name], np.ones((2, 1))
    assert TaskData(as_column(values[:1]), [0], [0]).X[0, 0] == 86_400
    for arguments in (
        (as_column(values), [0, 1], [0, 0]),
        (X, values, [0, 0]),
        (X, [0, 1], values),
    ):
        with pytest.raises(ValueError, match=r"NaN.* row 1"):
            TaskData(*arguments)
    assert mtlcvx.MTRLRegressor().fit(as_column(values), X).feature_names_[1].endswith("missing")
    assert TaskData.from_shared(X, as_column(values)).task_sizes[0] == 1


def test_the_resolution_of_a_timestamp_changes_no_prediction():
    model = mtlcvx.MTRLRegressor(task_column="level", standardize=True).fit(FRAME, Y)
    assert model.score(FRAME, Y) > 0.95
    coarse = FRAME.assign(when=FRAME["when"].dt.as_unit("s").dt.tz_convert("UTC"))
    assert_allclose(model.predict(coarse), model.predict(FRAME))


def test_task_data_from_a_table(convert):
    features = FRAME.drop(columns="level")
    expected, table = TaskData(features, Y, FRAME["level"]), convert(FRAME.assign(y=Y))
    data = TaskData(convert(features), table["y"], table["level"])
    assert (data.tasks.tolist(), data.feature_names) == (LEVELS, ["a", "flag", "when"])
    assert_allclose(data.X, expected.X, rtol=0)
    assert data.task_index.tolist() == TASK.tolist()
    targets = convert(pd.DataFrame({"z": Y, "b": np.where(TASK, Y, np.nan)}))
    shared = TaskData.from_shared(convert(features), targets)
    assert (shared.tasks.tolist(), shared.task_sizes.tolist()) == (["z", "b"], [30, 20])


@pytest.mark.parametrize("column", ["a", "when", "level"])
def test_a_null_is_missing(convert, column):
    holed = convert(FRAME.assign(**{column: FRAME[column].mask(np.arange(30) == 4)}))
    model = mtlcvx.MTRLRegressor(task_column="level", standardize=True)
    if column == "level":
        with pytest.raises(ValueError, match=r"'level'.*NaN.* row 4"):
            model.fit(holed, Y)
    else:
        assert f"{column} is missing" in model.fit(holed, Y).feature_names_


def test_an_estimator_on_a_table(convert):
    model = mtlcvx.MultiTaskRegressorCV("temporal", task_column="level", standardize=True, cv=2)
    expected, table = model.fit(FRAME, Y).predict(FRAME), convert(FRAME)
    assert_allclose(model.fit(table, convert(pd.DataFrame({"y": Y}))["y"]).predict(table), expected)
    assert model.feature_names_in_.tolist() == list(FRAME)
    X, targets = convert(FRAME[["a"]]), pd.DataFrame({"z": Y, "b": -Y})
    model = mtlcvx.MTRLRegressor().fit(X, convert(targets))
    assert model.score(X, convert(targets[["b", "z"]])) == pytest.approx(model.score(X, targets))


@pytest.mark.parametrize("labels", [LEVELS, [10, 2, 7]])
@pytest.mark.parametrize("first_column", [False, True])
def test_a_graph_and_weights_are_matched_by_name(convert, labels, first_column, tmp_path):
    data = TaskData(FRAME[["a", "flag"]], Y, np.take(labels, TASK))
    graph = pd.DataFrame([[0, 1, 0], [1, 0, 3], [0, 3, 0]], labels, labels)
    table = convert((graph[::-1].reset_index() if first_column else graph).rename(columns=str))
    best = mtlcvx.solve(formulations.task_graph(data, graph, 0.1))
    W = pd.DataFrame(best.W, data.feature_names, data.tasks)[labels]
    W = convert((W[::-1].reset_index() if first_column else W).rename(columns=str))
    assert mtlcvx.certify(formulations.task_graph(data, table, 0.1), W).verdict == "optimal"

    X = FRAME[["a", "flag"]].assign(task=np.take(labels, TASK))
    model = mtlcvx.MultiTaskRegressor("task_graph", {"graph": table, "alpha": 0.1}, task_column=-1)
    mtlcvx.save(model.fit(X[TASK != 1], Y[TASK != 1]), tmp_path / "model")
    assert mtlcvx.load(tmp_path / "model").tasks_.tolist() == data.tasks.tolist()
