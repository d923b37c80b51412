"""The commands, from their arguments to their output."""

import csv
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import mtlcvx
from mtlcvx import TaskData, formulations
from mtlcvx.cli import arguments, main

TASKS = ["t1", "t2", "t10", "t11"]  # In natural order, which is not their order as text.
FEATURES = ["age", "dose", "rate"]
COLUMNS = "--task site --target y"
GIVEN = "--lambda1 0.01 --lambda2 0.1"
QUICK = f"{COLUMNS} {GIVEN} --no-compare"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(run):
    def refused(command):
        errors = [line for line in run(command, 2).err.splitlines() if "compiling" not in line]
        assert len(errors) == 1
        assert errors[0].startswith("mtlcvx: error: ") and "Unexpected" not in errors[0]
        return errors[0]

    return refused


@pytest.fixture
def frame(run):
    """Two pairs of like tasks, saved as data.csv."""
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(80, 3)), np.arange(80) % 4
    W = np.array([[2.0, 0, 0], [2, 0.1, 0], [0, 2, -1], [0.1, 2, -1]])
    frame = pd.DataFrame(X * [1, 1, 3] + 1, columns=FEATURES).assign(site=np.take(TASKS, task))
    frame["y"] = (X * W[task]).sum(axis=1) + 0.3 * rng.normal(size=80)
    frame.to_csv("data.csv", index=False)
    return frame


def task_data(frame):
    return TaskData(frame[FEATURES], frame.y, frame.site.map(TASKS.index))


@pytest.fixture
def optimum(frame):
    solution = mtlcvx.solve(formulations.mtrl(task_data(frame), 0.01, 0.1, "squared"), tol=1e-9)
    return pd.DataFrame(solution.W, FEATURES, TASKS)


def predictions(output):
    return pd.read_csv(io.StringIO(output.out), dtype={"site": str}, keep_default_na=False)


def test_demo_beats_the_baselines_finds_the_groups_and_agrees_with_the_reference(run):
    out = run("demo").out
    accuracy = {name: float(x) for name, x in re.findall(r"(\S+) +([\d.]+)%", out)}
    assert min(accuracy["MTRL"], accuracy["ASAP-MT"]) > accuracy["independent"] + 2
    assert accuracy["independent"] > accuracy["pooled"]
    for group in ("even", "large", "round"):
        assert out.count("{" + ", ".join(f"{group} {k}" for k in range(1, 5)) + "}") == 2
    figures = [float(x) for x in re.findall(r" (\de[+-]\d\d)(?= )", out.split("CVXPY form")[1])]
    assert len(figures) == 4 and max(figures) <= 2e-6


def test_help_imports_nothing_heavy_and_the_module_runs():
    command = [sys.executable, "-X", "importtime", "-m", "mtlcvx", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert not re.search(r"\| +(numpy|numba|duckdb|sklearn|cvxpy)\b", result.stderr)


def test_check_does_not_wait_for_scikit_learn():
    script = "import sys, mtlcvx.cli.check; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_options_cover_the_library(run):
    from mtlcvx.cli.models import MODELS
    from mtlcvx.formulations import FORMULATIONS
    from mtlcvx.model_selection.metrics import METRICS

    assert FORMULATIONS.keys() - MODELS.keys() == {"task_graph", "task_kernel"}
    assert re.search(r"fused +--alpha +--l1 --l21 --ridge", run("models").out)
    assert set(arguments.METRICS) == METRICS.keys()


def test_fit_tunes_compares_draws_and_saves(run, frame, tmp_path):
    out = run(f"fit data.csv {COLUMNS} --model mtrl --folds 2 --pictures pictures").out
    assert "(tuned)" in out and "{t1, t2}" in out and "{t10, t11}" in out
    rmse = {name: float(x) for name, x in re.findall(r"^  ([a-z +]+?)  +(\d\.\d+)", out, re.M)}
    assert rmse.keys() >= {
        "mtrl",
        "independent",
        "pooled + task intercepts",
        "pooled + shrunk intercepts",
    }
    assert 0.25 < rmse["mtrl"] < 0.5 < 1 < rmse["pooled"]
    assert len(list((tmp_path / "pictures").glob("*.png"))) == 3
    assert mtlcvx.load("data.mtlcvx").score(frame.drop(columns="y"), frame.y) > 0.95


def test_predict_matches_the_library_whatever_the_order_of_columns(run, frame):
    run(f"fit data.csv {QUICK}")
    X = frame.drop(columns="y")
    model = mtlcvx.MTRLRegressor(0.01, 0.1, task_column="site", standardize=True).fit(X, frame.y)
    new = X[X.columns[::-1]].rename(columns=str.upper).assign(id=[f"00{k}" for k in range(80)])
    new.assign(SITE=new.SITE.str.upper()).to_csv("new.csv", index=False)
    output = run("predict data.mtlcvx new.csv --keep id")
    assert output.out.splitlines()[1].startswith('"000","t1",')
    np.testing.assert_allclose(predictions(output).prediction, model.predict(X), atol=1e-3)


def test_predict_takes_a_model_that_the_library_saved(run, frame):
    X = frame[["site", *FEATURES]]
    model = mtlcvx.ASAPClassifier(task_column=0, loss="hinge").fit(X, frame.y > 0)
    mtlcvx.save(model, "model")
    found = predictions(run("predict model data.csv"))
    np.testing.assert_allclose(found["score for True"], model.decision_function(X))


@pytest.mark.parametrize(
    ("negative", "positive"), [("no", "Yes"), ("-1", "+1"), ("9", "10"), ("0.0", "1.0"), ("A", "a")]
)
def test_classes_stay_as_typed_and_the_larger_is_positive(run, frame, negative, positive):
    labels = np.where(frame.y > 0, positive, negative)
    frame.assign(y=labels).to_csv("data.csv", index=False)
    run(f"fit data.csv {QUICK}")
    header, *rows = csv.reader(run("predict data.mtlcvx data.csv").out.splitlines())
    assert header == ["site", "prediction", f"probability of {positive}"]
    assert np.mean([row[1] for row in rows] == labels) > 0.85
    assert all((float(row[2]) > 0.5) == (row[1] == positive) for row in rows)


def test_text_is_never_written_as_a_formula(run, frame):
    names = dict(zip(TASKS, ["=1+1", "@x", "-2", "a;=b"], strict=True))
    risky = frame.assign(site=frame.site.map(names)).rename(columns={"age": "+age"})
    risky.to_csv("data.csv", index=False)
    run(f"fit data.csv {QUICK} --no-standardize --save-weights W.csv")
    output = run("predict data.mtlcvx data.csv")
    assert list(predictions(output).site[:4]) == ["'=1+1", "'@x", "-2", "a;=b"]
    assert '"a;=b"' in output.out
    assert pd.read_csv("W.csv").feature[0] == "'+age"
    assert "Optimal" in run(f"check data.csv {COLUMNS} {GIVEN} --weights W.csv").out


def test_no_output_overwrites_an_input(run, refused, frame, tmp_path):
    run(f"fit data.csv {QUICK}")
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in (
        f"fit data.csv {QUICK} -o ./data.csv",
        f"fit data.csv {QUICK} --save-weights link.csv",
        "predict data.mtlcvx data.csv -o data.csv",
        "predict data.mtlcvx data.csv -o data.mtlcvx",
    ):
        assert "is an input" in refused(command)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ctrl_c_while_writing_is_quiet_and_keeps_the_old_file(run, frame, tmp_path, monkeypatch):
    run(f"fit data.csv {QUICK}")
    run("predict data.mtlcvx data.csv -o out.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def interrupted(stream, *_):
        stream.write("half a file")
        raise KeyboardInterrupt

    monkeypatch.setattr("mtlcvx.cli.outputs.write_csv", interrupted)
    assert run("predict data.mtlcvx data.csv -o out.csv", 130).err == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"fit absent.csv {QUICK}", "absent.csv: No such file"),
        ("fit data.csv", "--task and --target"),
        ("fit data.csv --task site --target SITE", "asked for twice"),
        (
            f"fit data.csv {COLUMNS} --model mtrl --C 1",
            "mtrl has no --C. It takes --lambda1, --lambda2",
        ),
        (f"fit data.csv {COLUMNS} --lambda1 -1 --lambda2 1", "lambda1 must be"),
        (f"fit data.csv {QUICK} --loss hinge", "is one of 80 classes"),
        ("fit data.csv --task site --target y dose", "Leave out --task"),
        (f"fit data.csv {QUICK} --exposure dose --loss squared", "--exposure is for counts"),
        (f"fit data.csv {QUICK} --categorical y", "not a feature"),
        (f"fit data.csv {QUICK} --metric auc", "cannot score a regressor"),
        (f"fit data.csv {QUICK} --folds 1", "at least 2"),
        (f"fit data.csv {QUICK} -o absent/model", "does not exist"),
        (f"fit data.csv {QUICK} -o .", "is a folder"),
        (f"fit data.csv {QUICK} -o a --save-weights a", "two outputs"),
        ("predict data.csv data.csv", "not an mtlcvx model"),
        (f"check data.csv {COLUMNS} --weights W.csv --lambda1 1", "give --lambda2"),
    ],
)
def test_an_error_is_one_line(refused, frame, command, message):
    assert message in refused(command)


def test_predict_names_an_unseen_task_and_a_missing_column(run, refused, frame):
    run(f"fit data.csv {QUICK}")
    frame.drop(columns="dose").to_csv("new.csv", index=False)
    assert "no column 'dose'" in refused("predict data.mtlcvx new.csv")
    frame.replace("t10", "t3").to_csv("new.csv", index=False)
    assert "line 4, column 'site': the task 't3'" in refused("predict data.mtlcvx new.csv")


CHECK = f"check data.csv {COLUMNS} {GIVEN} --weights W.csv"
FEATURE_ORDER, TASK_ORDER = "order: age, dose, rate.", "order: t1, t2, t10, t11."


@pytest.mark.parametrize(
    ("written", "assumed"),
    [
        (lambda W: W.iloc[::-1, [2, 0, 3, 1]].to_csv(), []),
        (lambda W: "Weights\n\n" + W.rename(columns=str.upper).to_csv(sep=";", decimal=","), []),
        (lambda W: W.iloc[::-1].assign(name=FEATURES[::-1]).to_csv(index=False), []),
        (lambda W: W.iloc[::-1, ::-1].T.to_csv(), ["transposed"]),
        (lambda W: W.iloc[:, ::-1].to_csv(index=False), [FEATURE_ORDER]),
        (lambda W: W.iloc[::-1].to_csv(header=False), [TASK_ORDER]),
        (lambda W: W.to_csv(header=False, index=False), [FEATURE_ORDER, TASK_ORDER]),
        (lambda W: pd.DataFrame(W.to_numpy()).to_csv(), [FEATURE_ORDER, TASK_ORDER]),
        (
            lambda W: pd.DataFrame(W.to_numpy(), [1, 2, 3], ["V1", "V2", "V3", "V4"]).to_csv(),
            [FEATURE_ORDER, TASK_ORDER],
        ),
    ],
)
def test_check_reads_weights_in_every_layout(run, optimum, tmp_path, written, assumed):
    (tmp_path / "W.csv").write_text(written(optimum))
    out = run(CHECK).out
    assert "Optimal" in out
    assert [text for text in ("transposed", FEATURE_ORDER, TASK_ORDER) if text in out] == assumed


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (lambda W: W.rename(columns={"t2": "t3"}).to_csv(), "lacks the task 't2'"),
        (lambda W: W.rename(index={"dose": "age"}).to_csv(), "repeats the feature 'age'"),
        (lambda W: W.iloc[:2].to_csv(), "lacks the feature 'rate'"),
        (lambda W: W.iloc[:2].to_csv(index=False), "2 x 4 weights"),
        (lambda W: W.to_csv() + "Total,1,2,3,4\n", "the feature 'Total'"),
        (lambda W: W.to_csv(header=False, index=False) + "0.5,2,3,4\n", "name it 'intercept'"),
        (lambda W: W.assign(t1="(2)").to_csv(header=False, index=False), "line 1, column 1"),
        (lambda W: W.assign(t2=np.nan).to_csv(), "line 2, column 't2': the cell is empty"),
    ],
)
def test_check_refuses_weights_that_do_not_match(refused, optimum, tmp_path, written, message):
    (tmp_path / "W.csv").write_text(written(optimum))
    assert message in refused(CHECK)


def saved_by_numpy(W, **options):
    np.savetxt(text := io.StringIO(), W, **options)
    return text.getvalue()


def saved_by_r(W, separator=" ", **options):
    """As ``write.table`` does it: quoted names, and no corner in the header."""
    return W.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC, **options)


UNNAMED = [FEATURE_ORDER, TASK_ORDER]
BY_PROGRAMS = {
    "savetxt": (saved_by_numpy, UNNAMED),
    "savetxt_transposed": (lambda W: saved_by_numpy(W.T), ["transposed", *UNNAMED]),
    "savetxt_comments": (lambda W: saved_by_numpy(W, header="W\nrun 3", footer="end"), UNNAMED),
    "savetxt_header": (
        lambda W: saved_by_numpy(W[TASKS[::-1]], header=" ".join(TASKS[::-1])),
        [FEATURE_ORDER],
    ),
    "savetxt_csv_header": (
        lambda W: saved_by_numpy(W[TASKS[::-1]], delimiter=",", header=",".join(TASKS[::-1])),
        [FEATURE_ORDER],
    ),
    "ascii": (lambda W: saved_by_numpy(W, fmt="%16.7e", delimiter="", newline="\r\n"), UNNAMED),
    "ascii_tabs": (lambda W: saved_by_numpy(W, fmt="%16.7e\t", delimiter=""), UNNAMED),
    "r": (lambda W: saved_by_r(W.iloc[::-1, ::-1]), []),
    "r_tabs": (lambda W: saved_by_r(W.iloc[::-1, ::-1], "\t"), []),
    "r_unquoted": (lambda W: saved_by_r(W.iloc[::-1, ::-1]).replace('"', ""), []),
    "r_decimal_commas": (lambda W: saved_by_r(W.iloc[::-1]).replace(".", ","), []),
    "r_no_row_names": (lambda W: saved_by_r(W.iloc[:, ::-1], index=False), [FEATURE_ORDER]),
    "r_counted": (
        lambda W: saved_by_r(pd.DataFrame(W.to_numpy(), list("123"), ["V1", "V2", "V3", "V4"])),
        UNNAMED,
    ),
    "aligned_under_a_title": (lambda W: "The weights\n" + W.to_string(float_format=str), []),
}


@pytest.mark.parametrize("name", BY_PROGRAMS)
def test_check_reads_what_numpy_matlab_and_r_write(run, optimum, tmp_path, name):
    written, assumed = BY_PROGRAMS[name]
    (tmp_path / "W.csv").write_text(written(optimum))
    out = run(CHECK).out
    assert "Optimal" in out
    assert [text for text in ("transposed", *UNNAMED) if text in out] == assumed


def test_names_in_a_weights_file_may_hold_spaces_commas_and_hashes(run, frame, optimum, tmp_path):
    names = {"age": "# visits", "rate": "rate, per 10"}
    frame.rename(columns=names).to_csv("data.csv", index=False)
    W = optimum.rename(index=names)
    for text in (saved_by_r(W), W.to_csv(header=False), W.iloc[::-1].to_csv()):
        (tmp_path / "W.csv").write_text(text)
        assert "does not name the features" not in run(CHECK).out


def test_a_fault_among_spaced_weights_is_placed(refused, optimum, tmp_path):
    text = saved_by_numpy(optimum, header="W")
    (tmp_path / "W.csv").write_text(text.replace(f"{optimum.t2.dose:.18e}", "nan"))
    assert "line 3, column 2" in refused(CHECK)
    (tmp_path / "W.csv").write_text(text.replace(f"{optimum.t2.dose:.18e}", ""))
    assert "line 3 has fewer cells" in refused(CHECK)


CHECK_MAT = CHECK.replace("W.csv", "W.mat")


def test_check_reads_weights_and_intercepts_from_a_mat_file(run, frame, optimum):
    W = optimum.to_numpy()
    for variables in ({"W": W, "C": 10.0}, {"W_hat": sparse.csc_array(W)}, {"w": W.T, "k": 1}):
        savemat("W.mat", variables)
        assert "intercepts: none" in run(CHECK_MAT).out
    problem = formulations.mtrl(task_data(frame), 0.01, 0.1, "squared", fit_intercept=True)
    best = mtlcvx.solve(problem, tol=1e-9)
    for variables in ({"c": best.intercept}, {"C": best.intercept[:, None], "funcVal": W}):
        savemat("W.mat", {"W": best.W, **variables})
        assert "intercepts: given" in run(CHECK_MAT).out
    savemat("W.mat", {"W": best.W, "c": best.intercept[::-1]})
    run(CHECK_MAT, status=1)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"P": np.ones((3, 4)), "Q": np.ones((3, 4))}, "no variable 'W'. It has: P, Q"),
        ({"W": np.ones((4, 4))}, "is 4 x 4, but the data has 3 features x 4 tasks"),
        ({"W": np.full((3, 4), np.nan)}, "finite real numbers"),
        ({"W": np.full((3, 4), 1j)}, "finite real numbers"),
        ({"W": np.ones((3, 4)), "c": np.ones(4), "C": np.ones(4)}, "may be the intercepts"),
    ],
)
def test_check_refuses_a_mat_file_that_does_not_fit(refused, frame, variables, message):
    savemat("W.mat", variables)
    assert message in refused(CHECK_MAT)


def test_check_exits_by_the_verdict_and_prints_the_true_objective(run, frame, optimum):
    W = 1.1 * optimum
    W.to_csv("W.csv")
    out = run(CHECK, status=1).out
    errors = (frame[FEATURES].to_numpy() * W[frame.site].T.to_numpy()).sum(axis=1) - frame.y
    penalty = 0.01 / 2 * (W**2).sum().sum() + 0.1 / 4 / 2 * np.linalg.norm(W, "nuc") ** 2
    printed = float(re.search(r"objective +(\S+)", out)[1])
    assert "Suboptimal" in out
    assert printed == pytest.approx((errors**2).sum() / 2 / 20 + penalty, rel=1e-8)


def test_check_takes_numbers_in_a_header_as_task_labels(run, frame, optimum):
    numbers = dict(zip(TASKS, [1, 2, 10, 11], strict=True))
    frame.assign(site=frame.site.map(numbers)).to_csv("data.csv", index=False)
    optimum.rename(columns=numbers).iloc[:, ::-1].to_csv("W.csv", index=False)
    assert "does not name the tasks" not in run(CHECK).out


def test_ordered_models_take_the_tasks_in_natural_order(run, frame):
    model = f"data.csv {COLUMNS} --model temporal --alpha 1 --ridge 0.1"
    run(f"fit {model} --no-standardize --no-compare --save-weights W.csv")
    problem = formulations.temporal(task_data(frame), 1.0, ridge=0.1, fit_intercept=True)
    saved = pd.read_csv("W.csv", index_col=0)
    np.testing.assert_allclose(saved.loc[FEATURES, TASKS], mtlcvx.solve(problem).W, atol=5e-3)
    assert "intercepts: given" in run(f"check {model} --weights W.csv").out
    saved.loc[FEATURES].to_csv("W.csv")
    run(f"check {model} --weights W.csv --intercept")
    run(f"check {model} --weights W.csv", status=1)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])
def test_cell_arrays_serve_all_three_commands(run, frame, optimum, storage):
    X, Y = np.empty((2, 1, 4), dtype=object)
    for t, task in enumerate(TASKS):
        rows = frame[frame.site == task]
        X[0, t], Y[0, t] = storage(rows[FEATURES].to_numpy()), rows[["y"]].to_numpy()
    savemat("data.mat", {"X": X, "Y": Y})
    np.savetxt("W.csv", optimum, delimiter=",")
    assert "order: 1, 2, 3, 4." in run(f"check data.mat {GIVEN} --weights W.csv").out
    run(f"fit data.mat {GIVEN} --no-compare --no-standardize --no-intercept")
    expected = np.concatenate([X[0, t] @ optimum[task].to_numpy() for t, task in enumerate(TASKS)])
    savemat("new.mat", {"X": X})
    for file in ("data.mat", "new.mat"):
        found = predictions(run(f"predict data.mtlcvx {file}"))
        np.testing.assert_allclose(found.prediction, expected, atol=1e-2)


@pytest.mark.parametrize("model", ["temporal", "fused"])
def test_a_chain_of_months_needs_their_order(run, refused, frame, model):
    months = ["Jan", "Feb", "Apr", "May"]
    frame.assign(site=np.resize(months, 80)).to_csv("m.csv", index=False)
    given = f"m.csv {COLUMNS} --model {model} --alpha 0.1"
    assert "--all-tasks" in refused(f"fit {given}")
    assert "lacks the task 'May'" in refused(f"fit {given} --all-tasks Jan Feb Apr")
    given += " --all-tasks jan Feb Mar Apr May"
    assert "no rows: Mar" in run(f"fit {given} --no-standardize --folds 2 --save-weights W.csv").err
    run(f"check {given} --weights W.csv")
    data = TaskData(frame[FEATURES], frame["y"], np.resize([0, 1, 3, 4], 80), all_tasks=range(5))
    best = mtlcvx.solve(getattr(formulations, model)(data, 0.1, fit_intercept=True))
    saved = mtlcvx.load("m.mtlcvx")
    assert saved.tasks_.tolist() == ["Jan", "Feb", "Mar", "Apr", "May"]
    assert saved.objective_ == pytest.approx(best.objective)


@pytest.mark.parametrize(
    ("option", "loss"),
    [("quantile:0.9", mtlcvx.losses.Quantile(0.9)), ("poisson", mtlcvx.losses.Poisson())],
)
def test_other_losses_are_fitted_predicted_and_checked(run, frame, option, loss):
    frame["y"] = (frame.y > 0) * 3  # Two values, which these losses take as numbers.
    frame.to_csv("data.csv", index=False)
    problem = f"data.csv {COLUMNS} --model independent --alpha 0.1 --loss {option}"
    out = run(f"fit {problem} --no-standardize --folds 2 --save-weights W.csv").out
    assert f"{option} loss" in out and re.search(r"loss, all rows +loss, mean over 4 tasks", out)
    assert mtlcvx.load("data.mtlcvx").loss == loss
    run("predict data.mtlcvx data.csv -o out.csv")
    model = mtlcvx.IndependentRegressor(0.1, loss=loss, task_column="site")
    X = frame.drop(columns="y")
    wanted = model.fit(X, frame.y).predict(X)
    assert np.allclose(pd.read_csv("out.csv").prediction, wanted, atol=1e-2)
    run(f"check {problem} --weights W.csv --tol 1e-5")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--loss huber", "must be written as huber:DELTA"),
        ("--loss quantile:90", "between 0 and 1"),
        ("--loss quantile:0,9", "must be written as quantile:Q"),
        ("--loss l2", "epsilon_insensitive:EPSILON"),
        ("--loss poisson", "line 4, column 'y': the poisson loss needs a count"),
        ("--model lasso", "--model must be one of mtrl"),
    ],
)
def test_a_bad_loss_or_model_is_named(refused, frame, option, message):
    frame.assign(y=np.where(frame.index == 2, -1, frame.index)).to_csv("data.csv", index=False)
    assert message in refused(f"fit data.csv {QUICK} {option}")


@pytest.mark.parametrize("fitted_by", ["command", "library"])
def test_predict_does_not_take_a_spreadsheets_day_counts_for_seconds(run, refused, fitted_by):
    days = np.arange(12)
    dates = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=12), "site": days % 2})
    tables = {"dates": dates, "counts": dates.assign(when=45_292 + days)}
    for name, frame in tables.items():
        frame.assign(y=days).to_csv(f"{name}.csv", index=False)
        if fitted_by == "command":
            model = "--model independent --alpha 0.01 --no-compare"
            run(f"fit {name}.csv --task site --target y {model}")
        else:
            regressor = mtlcvx.IndependentRegressor(task_column="site", standardize=True)
            mtlcvx.save(regressor.fit(frame, days), f"{name}.mtlcvx")
        run(f"predict {name}.mtlcvx {name}.csv -o out.csv")
        assert np.abs(pd.read_csv("out.csv")["prediction"] - days).max() < 0.1
    assert "column 'when' held dates" in refused("predict dates.mtlcvx counts.csv")
    assert "held numbers" in refused("predict counts.mtlcvx dates.csv")
