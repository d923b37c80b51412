import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mtlcvx
import version_1_cases
from mtlcvx import MTRLClassifier, MTRLRegressor, MultiTaskRegressor, load, save
from site_tables import SITES, labelled_table, site_table

# MTRLClassifier(task_column="site", standardize=True), fitted to labelled_table().
VERSION_1 = Path(__file__).parent / "files" / "version_1" / "standardized.npz"
GRAPH = pd.DataFrame(1 - np.eye(6), SITES, SITES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mtl"


@pytest.mark.parametrize(
    ("model", "loaded_type"),
    [
        (MTRLRegressor(standardize=True), "MTRLRegressor"),
        (MTRLRegressor(kernel="rbf", standardize=True), "MTRLRegressor"),
        (mtlcvx.ASAPRegressor(must_link=[("NA", "007")]), "ASAPRegressor"),
        (mtlcvx.MTRLRegressorCV(0.01, [1, 0.1]), "MTRLRegressor"),
        (MultiTaskRegressor("task_graph", {"graph": GRAPH, "alpha": 1}), "MultiTaskRegressor"),
    ],
)
def test_a_loaded_model_predicts_adapts_and_refits_alike(model, loaded_type, path):
    X, y = site_table()
    save(model.set_params(task_column="site").fit(X, y), path)
    loaded = load(path)
    assert type(loaded).__name__ == loaded_type
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-12)
    assert_allclose(loaded.correlations_, model.correlations_, atol=1e-12)
    new = X[:4].assign(site="new")
    assert_allclose(loaded.adapt(new, y[:4]).coef_, model.adapt(new, y[:4]).coef_, atol=1e-7)
    save(loaded, path)
    assert_allclose(load(path).predict(new), model.predict(new), atol=1e-7)
    assert_allclose(loaded.fit(X, y).predict(X), model.predict(X), atol=1e-7)


def test_a_users_penalty_is_left_out(path):
    X, y = site_table()
    model = MultiTaskRegressor(mtlcvx.penalties.L1(0.1), task_column="site").fit(X, y)
    save(model, path)
    assert_allclose(load(path).predict(X), model.predict(X), atol=1e-12)
    with pytest.raises(ValueError, match="not saved"):
        load(path).fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7"],
        [7, "7"],
        [False, True],
        [2**70, 1],
        [b"a", b"\xff"],
        [("a", 1), ("a", 2)],
        [Decimal("1.10"), Decimal("2")],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        list(pd.date_range("2020", periods=2, tz="Europe/Paris")),
        list(pd.period_range("2020-01", periods=2, freq="M")),
        list(pd.to_timedelta([1, 2], unit="h")),
        list(pd.interval_range(0, 2)),
    ],
    ids=str,
)
def test_labels_keep_their_types(labels, path):
    X = pd.DataFrame({"x": np.arange(8.0), "task": pd.Series(labels * 4)})
    y = pd.Series(labels[:1] * 4 + labels[1:] * 4)
    model = MTRLClassifier(task_column="task").fit(X, y)
    save(model, path)
    loaded = load(path)
    for name in ("tasks_", "classes_"):
        assert repr(getattr(loaded, name)) == repr(getattr(model, name))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.score(X, y) == 1


def test_version_1_still_opens():
    X, y = labelled_table()
    model = load(VERSION_1)
    fresh = MTRLClassifier(0.01, task_column="site", fit_intercept=True, standardize=True).fit(X, y)
    assert model.get_params() == fresh.get_params()
    assert_allclose(model.predict_proba(X), fresh.predict_proba(X), atol=1e-2)
    assert list(model.classes_) == ["no", "yes"]


@pytest.mark.parametrize("name", version_1_cases.CASES)
def test_version_1_gives_what_its_release_gave_also_when_saved_again(name, path):
    kind, options, X, _ = version_1_cases.CASES[name]
    expected = json.loads((version_1_cases.FOLDER / "outputs.json").read_text())[name]
    save(model := load(version_1_cases.FOLDER / f"{name}.npz"), path)
    assert (
        json.loads(np.load(version_1_cases.FOLDER / f"{name}.npz")["header"].tobytes())["version"]
        == 1
    )
    for each in (model, load(path)):
        assert (type(each).__name__, each.task_column) == (kind, options.get("task_column"))
        for key, values in version_1_cases.outputs(each, X).items():
            assert_allclose(values, expected[key], atol=1e-9)


def test_version_1_adapts_but_has_no_means_to_fill_a_gap_with():
    (X, y), model = labelled_table(), load(VERSION_1)
    new = X[X["site"] == SITES[0]].assign(site="new")
    assert model.adapt(new, y[new.index]).score(new, y[new.index]) > 0.85
    with pytest.raises(ValueError, match="'c' holds NaN in row 0"):
        model.predict(X.assign(c=np.nan))


def test_a_newer_file_says_so(path):
    header = json.dumps({"format": "mtlcvx model", "version": 3}).encode()
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match="format version 3"):
        load(path)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-200], lambda b: b[:200] + bytes(50) + b[250:]]
)
def test_a_damaged_file_says_so(damage, path):
    path.write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(load(VERSION_1), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_a_private_file_private(path):
    path.touch(mode=0o600)
    before = path.stat().st_mode
    save(load(VERSION_1), path)
    assert path.stat().st_mode == before


def test_a_new_file_has_the_permissions_of_any_other(path):
    save(load(VERSION_1), path)
    (other := path.with_name("other")).touch()
    assert path.stat().st_mode == other.stat().st_mode


@pytest.mark.parametrize("shape", [(12,), (12, 1)])
def test_numpys_text_of_any_length(path, shape):
    labels = np.resize(np.array(["ill", "well"], dtype=np.dtypes.StringDType()), shape)
    X = np.c_[np.arange(12) % 2, np.zeros(12)]
    save(mtlcvx.MTRLClassifier(task_column=-1 if len(shape) == 1 else None).fit(X, labels), path)
    assert load(path).predict(X).tolist() == labels.tolist()
