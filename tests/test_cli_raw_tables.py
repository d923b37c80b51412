"""Categories, gaps and every kind of target give on the command line what the library gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

import mtlcvx
from mtlcvx.cli import main

RNG, N = np.random.default_rng(0), 90
X = pd.DataFrame(
    {
        "age": pd.Series(RNG.normal(size=N)).mask(RNG.random(N) < 0.1),
        "diet": pd.Series(RNG.choice(["fish", "meat", "no meat"], N)).mask(RNG.random(N) < 0.1),
        "site": RNG.choice(["north", "south", "west"], N),
    }
)
SIGNAL = (X["age"].fillna(0) + (X["diet"] == "fish") + RNG.normal(size=N) / 3).to_numpy()
GIVEN = "--model mtrl --lambda1 0.01 --lambda2 0.1 --tol 1e-9"
OPTIONS = {"standardize": True, "tol": 1e-9}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(table, options, new=None, **form):
    table.to_csv("t.csv", **{"index": False} | form)
    (table if new is None else new).to_csv("new.csv", **{"index": False} | form)
    assert main(f"fit t.csv {options} {GIVEN} --no-compare --save-weights W.csv".split()) == 0
    assert main(["predict", "t.mtlcvx", "new.csv", "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")


@pytest.mark.filterwarnings("ignore::mtlcvx.errors.TableWarning")
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": " ", "na_rep": "NA", "index": True, "index_label": False, "quoting": 2},
    ],
    ids=["csv", "decimal commas", "write.table"],
)
def test_text_and_gaps(form, capsys):
    y = np.where(np.arange(N) % 10, SIGNAL, np.nan)
    new = X.assign(diet=X["diet"].replace("meat", "eggs"))
    typed = new.assign(diet=new["diet"].str.upper())
    found = predicted(X.assign(y=y), "--task site --target y", typed, **form)
    model = mtlcvx.MTRLRegressor(task_column="site", **OPTIONS).fit(X, y)
    assert_allclose(found["prediction"], model.predict(new), atol=1e-3)
    assert "left out 9 of 90 rows" in capsys.readouterr().err
    assert {"age is missing", "diet=no meat"} < set(pd.read_csv("W.csv")["feature"])


def test_predict_takes_no_summary_for_a_new_task(capsys):
    X.assign(y=SIGNAL).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--task", "site", "--target", "y", "--no-compare"]) == 0
    X.assign(site=[*X["site"][:-1], "Average"]).to_csv("new.csv", index=False)
    assert main(["predict", "t.mtlcvx", "new.csv"]) == 2
    assert "line 91, column 'site': 'Average' looks like a summary" in capsys.readouterr().err
    assert main(["predict", "t.mtlcvx", "new.csv", "--as-typed"]) == 0


def test_more_than_two_classes():
    y = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [0, 1])]
    found = predicted(X.assign(y=y), "--task site --target y")
    model = mtlcvx.MTRLClassifier(task_column="site", **OPTIONS).fit(X, y)
    assert list(found)[2:] == [f"probability of {label}" for label in model.classes_]
    assert_allclose(found.iloc[:, 2:], model.predict_proba(X), atol=1e-3)
    assert found["prediction"].tolist() == model.predict(X).tolist()
    assert pd.read_csv("W.csv")["class"].unique().tolist() == ["low", "mid", "top"]


def test_counts_with_an_exposure(capsys):
    years = np.linspace(1, 9, N)
    table = X.assign(years=years, y=RNG.poisson(years * np.exp(SIGNAL)))
    options = "--task site --target y --exposure years"
    found, logged = predicted(table, options), X.assign(offset=np.log(years))
    model = mtlcvx.MTRLRegressor(task_column="site", offset_column="offset", loss="poisson")
    model.set_params(**OPTIONS).fit(logged, table["y"])
    assert_allclose(found["prediction"], model.predict(logged), rtol=1e-3)

    options += " --features years"
    predicted(table, f"{options} --no-standardize")
    assert main(f"check t.csv {options} {GIVEN} --tol 1e-6 --weights W.csv".split()) == 0
    table.assign(years=years - 1).to_csv("new.csv", index=False)
    assert main(["predict", "t.mtlcvx", "new.csv"]) == 2
    assert "line 2, column 'years': an exposure must be above 0" in capsys.readouterr().err


@pytest.mark.parametrize("classes", [False, True])
def test_several_target_columns(classes):
    Y = pd.DataFrame({"b": SIGNAL, "a": 1 - 2 * SIGNAL})
    Y = Y.map(lambda y: "yes" if y > 0 else "no") if classes else Y
    Y = Y.mask(np.arange(2 * N).reshape(N, 2) % 7 == 0)
    found = predicted(X.join(Y), "--target b a", X)
    model = (mtlcvx.MTRLClassifier if classes else mtlcvx.MTRLRegressor)(**OPTIONS).fit(X, Y)
    names = [f"{task}: {'probability of yes' if classes else 'prediction'}" for task in Y]
    expected = model.predict_proba(X) if classes else model.predict(X)
    assert_allclose(found[names], expected, atol=1e-3)


def test_check_takes_several_target_columns():
    table = pd.DataFrame({"x": np.arange(N) / N, "b": SIGNAL, "a": X["age"]})
    predicted(table, "--target b a --no-standardize")
    assert main(f"check t.csv --target b a {GIVEN} --tol 1e-6 --weights W.csv".split()) == 0


def test_cell_arrays_under_other_names(capsys):
    rows, targets = np.empty((2, 1, 3), dtype=object)
    for t in range(3):
        rows[0, t] = RNG.normal(size=(20, 2))
        targets[0, t] = rows[0, t] @ [[t], [1]]
    fit, predict = f"fit t.mat {GIVEN} --no-compare", "predict t.mtlcvx t.mat -o out.csv"
    for others, fit_with, predict_with in (
        ({"names": np.array([["a", "b", "c"]], dtype=object)}, "", ""),
        ({"spare": -rows, "noise": -targets}, "--features data --target label", "--features data"),
    ):
        savemat("t.mat", {"label": targets, "data": rows, **others})
        assert main(f"{fit} {fit_with}".split()) == main(f"{predict} {predict_with}".split()) == 0
        assert_allclose(pd.read_csv("out.csv")["prediction"], np.vstack(*targets).ravel(), atol=0.6)
    assert main(fit.split()) == 2
    assert "It has: label, data, spare, noise" in capsys.readouterr().err
