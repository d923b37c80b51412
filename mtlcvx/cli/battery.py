"""``mtlcvx battery``: write the test problems to a folder, for a solver in any language."""

import json
from argparse import Namespace
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from mtlcvx import Problem
from mtlcvx.arrays import as_dense
from mtlcvx.cli import models
from mtlcvx.cli.arguments import option
from mtlcvx.cli.outputs import save_csv
from mtlcvx.estimators.drafts import drafted
from mtlcvx.testing import LOSSES, battery

RECORD, ANSWERS = "battery.json", ("answer.csv", "answer.mat")
README = """\
Each line of cases.txt names a folder that holds one problem.

  objective.txt    the problem and its dual, with every constant
  data.csv         a line for each row: task (from 1), y, weight, and the features x1, x2, ...
  parameters.csv   one line: the loss, the intercepts ("none", "free" or "shrunk") and the numbers
  case.mat         the same: cell arrays X, Y and weight with a cell for each task, and parameters

The weight is the c_i of objective.txt. It already includes any mean, class weight and constant C.

Solve each problem, and write the weights W, with a row for each feature and a column for each task,
into the problem's folder: as answer.csv with at least 10 digits, or as the variable W in answer.mat
(saved with -v7). Intercepts are optional: a last row in answer.csv, or a vector b in answer.mat.

Then run: mtlcvx judge FOLDER
"""


def run(arguments: Namespace) -> int:
    given, missing = models.given_parameters(arguments)
    model = models.MODELS[arguments.model]
    if needed := [option(name) for name in missing if name not in model.example]:
        raise ValueError(
            f"For a battery of --model {arguments.model}, give {' and '.join(needed)}."
        )
    defaults = {name: model.parameters[name].default for name in model.numbers}
    params = defaults | dict(model.example) | given
    named = arguments.loss or [model.usual_loss]
    losses = LOSSES if named == ["all"] else [*dict.fromkeys(map(models.read_loss, named))]
    folder = Path(arguments.folder)
    if folder.exists() and not (folder / RECORD).is_file() and any(folder.iterdir()):
        raise ValueError(f"{folder} holds other files. Name a new folder, or an earlier battery.")

    build = {arguments.model: lambda data, **options: model.build(data, **params, **options)}
    cases = battery(build, losses, fit_intercept=arguments.intercept, seed=arguments.seed)
    problems = {case.name: case.problem for case in cases}  # Any error comes before any writing.
    folder.mkdir(parents=True, exist_ok=True)
    record: dict[str, Any] = {"model": arguments.model, "parameters": params}
    record["fit_intercept"] = arguments.intercept
    _save(folder / RECORD, json.dumps(record))  # Without cases, it marks an unfinished battery.
    record["cases"] = {name: _write(folder / name, p, params) for name, p in problems.items()}
    _save(folder / "cases.txt", "".join(f"{name}\n" for name in problems))
    _save(folder / "README.txt", README)
    _save(folder / RECORD, json.dumps(record, indent=1))
    print(f"Wrote {len(cases)} cases to {folder}. Its README.txt says how to answer them.")
    return 0


def _write(folder: Path, problem: Problem, params: dict[str, float]) -> dict[str, Any]:
    """Write one case, and return what `mtlcvx judge` needs to know of it."""
    folder.mkdir(exist_ok=True)
    data, numbers = problem.data, asdict(problem.loss)  # type: ignore[call-overload]
    intercepts = {False: "none", True: "free"}.get(problem.fit_intercept, problem.fit_intercept)  # type: ignore[arg-type]
    settings = {"loss": problem.loss.name, "intercepts": intercepts, **numbers, **params}
    if problem.intercept_strength:
        settings["intercept_strength"] = problem.intercept_strength
    save_csv(str(folder / "parameters.csv"), [settings, settings.values()])

    header = ["task", "y", "weight", *(f"x{j + 1}" for j in range(data.n_features))]
    table = np.column_stack([problem.targets, problem.weights, as_dense(data.X)]).tolist()
    rows = ([t + 1, *row] for t, row in zip(data.task_index.tolist(), table, strict=True))
    save_csv(str(folder / "data.csv"), [header, *rows])

    cells = {name: np.empty((1, data.n_tasks), object) for name in ("X", "Y", "weight")}
    for t in range(data.n_tasks):
        mine = data.task_index == t
        for name, whole in (("X", data.X), ("Y", problem.targets), ("weight", problem.weights)):
            cells[name][0, t] = whole[mine]
    # MATLAB would round whatever it multiplied by an integer.
    floats = {name: v if isinstance(v, str) else float(v) for name, v in settings.items()}
    with drafted(folder / "case.mat") as draft:
        savemat(draft, cells | floats, oned_as="column")
    _save(folder / "objective.txt", f"{problem.describe()}\n")
    return {
        "loss": ":".join([problem.loss.name, *map(repr, numbers.values())]),
        "digest": digest(folder),
        "earlier_answers": stamps(folder),
    }


def digest(folder: Path) -> str:
    """Of the case's numbers. A change of line endings, as by Git, leaves it the same."""
    texts = ((folder / name).read_bytes() for name in ("parameters.csv", "data.csv"))
    return sha256(b"".join(texts).replace(b"\r", b"")).hexdigest()


def stamps(folder: Path) -> dict[str, int]:
    """When each of the case's answers was last written."""
    return {
        name: (folder / name).stat().st_mtime_ns for name in ANSWERS if (folder / name).exists()
    }


def _save(path: Path, text: str) -> None:
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8")
