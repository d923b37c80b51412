"""``mtlcvx judge``: compare the answers in a battery's folder with the reference's optima."""

import json
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mtlcvx import Problem, TaskData
from mtlcvx.arrays import Array, require_positive
from mtlcvx.cli import models
from mtlcvx.cli.battery import ANSWERS, RECORD, digest, stamps
from mtlcvx.cli.mat_file import read_matrices
from mtlcvx.cli.printing import printable
from mtlcvx.cli.weights_file import Axes, read_weights
from mtlcvx.testing import Case
from mtlcvx.testing.assertions import faults_of


def run(arguments: Namespace) -> int:
    require_positive(tol=arguments.tol)
    folder, outcomes = Path(arguments.folder), Counter[str]()
    record = _read_record(folder)
    for name in record["cases"]:
        outcome, remark = _judged(folder / name, record, arguments)
        outcomes[outcome] += 1
        print(printable(f"{outcome:<10} {name}{': ' * bool(remark)}{remark}"), flush=True)
    passed, total = outcomes.pop("passed", 0), len(record["cases"])
    others = "".join(f"; {number} {outcome}" for outcome, number in outcomes.items())
    print(f"\n{passed} of {total} cases passed at --tol {arguments.tol:g}{others}.")
    return int(passed < total)


def _read_record(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        if record["cases"] and record["model"] in models.MODELS:
            return record
    raise ValueError(f"{folder} has no complete {RECORD}. Write the folder with mtlcvx battery.")


def _judged(folder: Path, record: dict[str, Any], arguments: Namespace) -> tuple[str, str]:
    """The outcome in a word, and why."""
    entry = record["cases"][folder.name]
    try:
        changed = digest(folder) != entry["digest"]
    except FileNotFoundError:
        changed = True
    if changed:
        return "stale", "Its data.csv or parameters.csv has changed. Write the battery again."
    found = stamps(folder)
    fresh = [name for name in found if found[name] != entry["earlier_answers"].get(name)]
    if not found:
        return "missing", f"There is no {' or '.join(ANSWERS)}."
    if not fresh:
        return "stale", f"{' and '.join(found)} came before the battery. Run the solver again."
    if len(fresh) > 1:
        return "malformed", f"There are two answers, {' and '.join(fresh)}. Keep one."
    problem = _read_problem(folder, record)
    try:
        answer = _read_answer(folder / fresh[0], problem, record, arguments)
    except (ValueError, OSError) as error:
        return "malformed", str(error)
    faults = list(faults_of(answer, Case(folder.name, lambda: problem), arguments.tol))
    return "wrong" if faults else "passed", " ".join(faults)


def _read_problem(folder: Path, record: dict[str, Any]) -> Problem:
    table = np.loadtxt(folder / "data.csv", delimiter=",", skiprows=1)
    problem = models.MODELS[record["model"]].build(
        TaskData(table[:, 3:], table[:, 1], table[:, 0].astype(int)),
        loss=models.read_loss(record["cases"][folder.name]["loss"]),
        fit_intercept=record["fit_intercept"],
        **record["parameters"],
    )
    return problem.with_weights(table[:, 2])


def _read_answer(
    file: Path, problem: Problem, record: dict[str, Any], arguments: Namespace
) -> tuple[Array, Array | None]:
    D, T = problem.data.n_features, problem.data.n_tasks
    if file.suffix == ".mat":  # A saved workspace also holds the variables of case.mat.
        return read_matrices(str(file), D, T, constants=record["parameters"], reserved=["b"])[:2]
    features = [f"x{j + 1}" for j in range(D)]
    axes = Axes(
        features, list(map(str, problem.data.tasks)), intercepts=bool(problem.fit_intercept)
    )
    return read_weights(str(file), axes, arguments)[:2]
