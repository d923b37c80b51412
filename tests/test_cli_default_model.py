"""What ``fit`` and ``predict`` say with the default model, and the folds that score it."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mtlcvx
from mtlcvx.cli import main
from mtlcvx.cli.folds import Folds

RNG, SITE = np.random.default_rng(0), np.repeat(np.arange(12), 10)
TABLE = pd.DataFrame({"dose": RNG.normal(size=120), "height": RNG.normal(size=12)[SITE]})
X = TABLE.assign(site=SITE)
Y = 2 * X.dose + X.height + 0.3 * RNG.normal(size=12)[SITE] + 0.3 * RNG.normal(size=120)
TABLE = X.assign(y=Y)
FIT = "fit t.csv --task site --target y"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, table=TABLE, status=0):
        table.to_csv("t.csv", index=False)
        assert main(command.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


def row_scores(out):
    scores = out.split("Held-out scores")[1].split("Gain of")[0]
    return {name: float(x) for name, x in re.findall(r"^  ([a-z +]+?)  +(\d+\.\d+)", scores, re.M)}


@pytest.mark.parametrize("curves", [False, True])
def test_the_default_is_the_librarys_hierarchical_model(run, curves):
    out = run(f"{FIT} --no-compare --save-summary s.csv {'--curves' * curves}").out
    model = mtlcvx.HierarchicalRegressorCV(task_column="site", curves=curves).fit(X, Y)
    assert_allclose(pd.read_csv("s.csv", index_col=0), model.summary(), rtol=1e-6)
    assert float(re.search(r"height +(\S+)", out.split("Mean effects")[1])[1]) == pytest.approx(
        model.summary().effect["height"], rel=1e-2
    )
    run("predict t.mtlcvx t.csv --interval 0.9 -o p.csv")
    found = pd.read_csv("p.csv")
    assert_allclose(found.prediction, model.predict(X), rtol=1e-6)
    assert_allclose(found[["lower 90%", "upper 90%"]], model.predict_interval(X, 0.9), rtol=1e-6)


def test_an_unseen_task_gets_the_shared_mean_and_a_count(run):
    run(f"{FIT} --no-compare")
    new = X[:5].assign(site=[0, 77, "new", 77, 0])
    notes = run("predict t.mtlcvx t.csv -o p.csv", new).err
    assert notes.count("not seen") == 1 and "3 of 5 rows" in notes
    model, found = mtlcvx.load("t.mtlcvx"), pd.read_csv("p.csv")
    mean = new[["dose", "height"]] @ model.shared_coef_ + model.shared_intercept_
    assert list(found.site) == ["0", "77", "new", "77", "0"]
    assert_allclose(found.prediction[1:4], mean[1:4])
    assert_allclose(found.prediction[[0, 4]], model.predict(X.loc[[0, 4]]))


def test_intervals_do_not_repeat_a_warning(run):
    run(f"{FIT} --no-compare")
    notes = run("predict t.mtlcvx t.csv --interval 0.9", X[:2].assign(height=[np.nan, 1.0])).err
    assert notes.count("has missing values") == 1


def test_a_task_that_a_spreadsheet_respelled_is_not_taken_for_a_new_one(run):
    run(f"{FIT} --no-compare", TABLE.assign(site=[f"{t:03}" for t in SITE]))
    assert "is spelled '000'" in run("predict t.mtlcvx t.csv", status=2).err


def test_a_weight_of_two_is_a_row_twice(run):
    weights = RNG.integers(3, size=120)
    run(f"{FIT} --no-compare --sample-weight w -o weighted", TABLE.assign(w=weights))
    run(f"{FIT} --no-compare -o repeated", TABLE.loc[TABLE.index.repeat(weights)])
    weighted, repeated = (mtlcvx.load(name).predict(X) for name in ("weighted", "repeated"))
    assert_allclose(weighted, repeated, atol=1e-3)


@pytest.mark.slow
def test_folds_by_task_score_new_tasks(run):
    """Levels that no feature explains can be learned from a task's own rows alone."""
    table = TABLE.assign(y=Y + 5 * (-1) ** SITE)
    within, across = (run(f"{FIT} --folds 2 {by}", table) for by in ("", "--group site"))
    assert row_scores(within.out)["hierarchical"] < 1 < 4 < row_scores(across.out)["hierarchical"]
    assert "120 held-out rows belong to tasks that had no training rows" in across.err
    assert "independent" not in row_scores(across.out)


@pytest.mark.slow
def test_folds_forward_in_time_do_not_see_a_later_change(run):
    day = np.tile(np.arange(10), 12)
    table = TABLE.assign(
        y=Y + 5 * (day == 9), day=pd.Timestamp("2024-01-01") + day * pd.Timedelta("1D")
    )
    out = run(f"{FIT} --time day --ignore day --folds 2", table).out
    assert "60 rows in 2 folds forward in 'day'" in out
    # A fifth of the scored rows are 5 too low.
    assert row_scores(out)["hierarchical"] == pytest.approx(5**0.5, rel=0.1)


def test_the_order_of_the_rows_and_the_names_of_the_tasks_change_no_score(run):
    command = f"{FIT} --model l21 --folds 2"
    rewritten = TABLE.assign(site=TABLE.site * 5 % 13).sample(frac=1, random_state=0)
    expected, found = (run(command, table).out for table in (TABLE, rewritten))
    assert row_scores(found) == pytest.approx(row_scores(expected), rel=2e-3)
    assert re.search(r"alpha=\S+", found)[0] == re.search(r"alpha=\S+", expected)[0]


def test_folds_keep_groups_whole_and_times_in_order():
    groups = RNG.integers(9, size=120)
    training = mtlcvx.PooledRegressor(task_column="site")._training(X, Y, None)
    for train, test in Folds(3).divide(training, groups):
        assert set(groups[train]).isdisjoint(groups[test])
    splits = Folds(5, forward=True).divide(training, groups)
    assert [set(groups[test]) for _, test in splits] == [{8}, {7}, {6}, {5}, {4}]
    for train, test in splits:
        assert list(train) == list(np.flatnonzero(groups < groups[test].min()))


def test_a_large_table_uses_only_the_first_folds():
    for n_rows, n_folds in ((100, 5), (15_000, 2), (30_000, 1)):
        table = pd.DataFrame({"x": 0.0, "task": np.arange(n_rows) % 3})
        model = mtlcvx.PooledRegressor(task_column="task")
        assert len(Folds(5).divide(model._training(table, np.arange(n_rows), None))) == n_folds


def test_two_rows_per_task_are_enough(run):
    out = run(f"{FIT} --folds 2", TABLE.assign(site=np.arange(120) // 2, y=Y > 0)).out
    assert row_scores(out)["hierarchical"] < 0.5 and "log_loss, all rows" in out


def test_only_real_clusters_are_printed(run):
    data = mtlcvx.datasets.make_clustered(6, 6, n_train=20, regression=True, noise=0.3).train
    table = pd.DataFrame(data.X).add_prefix("x").assign(site=data.task_index, y=data.y)
    command = f"{FIT} --lambda1 0.01 --lambda2 0.1 --no-compare --clusters"
    assert "{0, 1}\n  {2, 3}\n  {4, 5}\n" in run(command, table).out
    shuffled = table.assign(y=np.random.default_rng(0).permutation(data.y))
    assert "Clusters: none survive" in run(command, shuffled).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sample-weight dose", "column 'dose': a weight cannot be negative"),
        ("--group one", "'one' has one value"),
        ("--group site --model mtrl", "no shared mean"),
        ("--model l21 --save-summary s.csv", "needs a shared mean"),
        ("--model l21 --curves", "--curves needs the hierarchical model"),
        ("--curves --save-weights W.csv", "is not linear"),
    ],
)
def test_options_that_cannot_be_met_are_refused(run, options, message):
    assert message in run(f"{FIT} {options}", TABLE.assign(one=1), status=2).err
