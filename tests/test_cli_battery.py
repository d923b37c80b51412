"""`mtlcvx battery` and `mtlcvx judge`, and the manual's solvers in other languages."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat, savemat

from mtlcvx import TaskData, formulations, solve
from mtlcvx.cli import main
from mtlcvx.cli.arguments import parse
from mtlcvx.cli.weights_file import Axes, read_weights

MANUAL = (Path(__file__).parents[1] / "docs/checking.md").read_text(encoding="utf-8")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def solved(folder, alpha_times=1.0, **options):
    """From the CSV files alone."""
    rows, given = (pd.read_csv(folder / name) for name in ("data.csv", "parameters.csv"))
    data = TaskData(rows.iloc[:, 3:], rows["y"], rows["task"])
    problem = formulations.l21(data, alpha_times * given["alpha"][0], given["loss"][0], **options)
    return solve(problem.with_weights(rows["weight"]), tol=1e-7)


def test_each_outcome_is_named(run):
    command = "battery cases --model l21 --alpha 0.07 --loss squared --shrunk-intercept"
    run(command)
    folders = [Path("cases", name) for name in Path("cases/cases.txt").read_text().split()]
    case = {folder.name.split("-")[2]: folder for folder in folders}
    best = {name: solved(folder, fit_intercept="shrunk") for name, folder in case.items()}

    def write(shape, W):
        np.savetxt(case[shape] / "answer.csv", W, delimiter=",")

    write("repeats", best["repeats"].W)
    run(command)  # That answer is now older than the battery.
    write("tall", np.vstack([best["tall"].W, best["tall"].intercept]))
    write("one_task", best["one_task"].W)
    write("one_feature", best["one_feature"].W)
    savemat(
        case["weighted"] / "answer.mat", {"W": best["weighted"].W, "b": best["weighted"].intercept}
    )
    write("off_centre", solved(case["off_centre"], 2.0, fit_intercept="shrunk").W)
    write("wide", best["wide"].W[:-1])
    write("many_tasks", np.nan * best["many_tasks"].W)
    (case["degenerate"] / "answer.mat").write_text("# Created by Octave")
    write("sparse", best["sparse"].W)
    (case["sparse"] / "parameters.csv").write_text("alpha\n1\n")

    printed = run("judge cases", 1)
    outcomes = {
        shape: word for word, shape in re.findall(r"^(\w+) +l21-squared-(\w+)", printed, re.M)
    }
    assert {shape: word for shape, word in outcomes.items() if word != "missing"} == {
        **dict.fromkeys(["tall", "one_task", "one_feature", "weighted"], "passed"),
        **dict.fromkeys(["wide", "many_tasks", "degenerate"], "malformed"),
        **dict.fromkeys(["repeats", "sparse"], "stale"),
        "off_centre": "wrong",
    }
    assert "alpha at 0.14 in place of 0.07" in printed and "4 of 15 cases passed" in printed


@pytest.mark.parametrize(
    "text, expected",
    [
        ("0.5,0.25\n3,4\n", ([[0.5, 0.25]], [3, 4])),
        ("V1,V2\n0.5,0.25\n3,4\n", ([[0.5, 0.25]], [3, 4])),
        ("1,2\n0.5,0.25\n", ([[0.5, 0.25]], None)),
        (",1.0,2.0\nx1,0.5,0.25\n", ([[0.5, 0.25]], None)),
        ("0.5,NaN\n3,4\n", "line 1, column 2: 'NaN'"),
        ("#NUM!,0.25\n3,4\n", "line 1, column 1: '#NUM!'"),
    ],
)
def test_a_last_row_is_told_from_a_header_and_a_bad_cell(tmp_path, text, expected):
    (file := tmp_path / "answer.csv").write_text(text)
    given = str(file), Axes(["x1"], ["1", "2"], intercepts=True), parse(["judge", "cases"])
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_weights(*given)
    else:
        np.testing.assert_equal(read_weights(*given)[:2], expected)


def test_the_mat_file_and_the_objective_match_the_table(run):
    run("battery cases --model asap --C 3")
    folder = Path("cases/asap-hinge-class_weights")
    rows, case = pd.read_csv(folder / "data.csv"), loadmat(folder / "case.mat")
    own = rows[rows["task"] == 2]
    np.testing.assert_allclose(
        np.hstack([case[n][0, 1] for n in ("Y", "weight", "X")]), own.iloc[:, 1:]
    )
    np.testing.assert_allclose(rows.groupby("y")["weight"].sum(), 3 * len(rows) / 2)
    assert case["C"] == 3.0 and "0.05 sum_{s,t} E[s,t]" in (folder / "objective.txt").read_text()


def test_a_saved_workspace_passes_and_intercepts_of_another_length_do_not(run):
    run("battery cases --model asap --C 3")
    folder = Path("cases/asap-hinge-one_task")
    rows = pd.read_csv(folder / "data.csv")
    problem = formulations.asap(TaskData(rows.iloc[:, 3:], rows["y"], rows["task"]), 3, 0.05)
    W = solve(problem, tol=1e-8).W
    savemat(folder / "answer.mat", {"W": W, "C": 3.0})  # With one task, C could be its intercept.
    assert "1 of 15 cases passed" in run("judge cases", 1)
    savemat(folder / "answer.mat", {"W": W, "b": [1.0, 2.0]})
    assert re.search(r"malformed .* must be a vector of 1 intercepts", run("judge cases", 1))


def test_other_folders_are_refused(run):
    Path("notes.txt").write_text("Mine.")
    assert "holds other files" in run("battery .", 2)
    assert "Write the folder with mtlcvx battery" in run("judge .", 2)
    assert "alpha" in run("battery cases --model l21 --alpha -1", 2)
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "language, program, file", [("matlab", "octave", "solve.m"), ("r", "Rscript", "solve.R")]
)
def test_the_manuals_solver_passes_and_its_bug_is_named(run, language, program, file):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed.")
    blocks = rf"```{language}\n(.*?)```.*?```diff\n-(.*?)\n\+(.*?)\n```.*?```text\n(.*?)```"
    source, right, wrong, shown = re.search(blocks, MANUAL, re.DOTALL).groups()
    run(re.search(r"^mtlcvx (battery .*)", MANUAL, re.MULTILINE)[1])
    for status, script in enumerate([source, source.replace(right, wrong)]):
        Path(file).write_text(script)
        subprocess.run([program, file], check=True)
        printed = run("judge cases", status)
    for line in shown.replace("...\n", "").splitlines():
        assert re.sub(r"\d\.\de-\d+", "", line) in re.sub(r"\d\.\de-\d+", "", printed)
