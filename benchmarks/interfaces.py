"""Everything else that a user calls, on a usual input and on one with ten times the rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mtlcvx
from benchmarks.jobs import clustered_tasks
from benchmarks.timing import fresh, show, timed
from mtlcvx import datasets, formulations, plots

N_ROWS, N_TASKS, N_FEATURES = 15_000, 30, 10


def python(*arguments, env=None):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, env=env)


def drawn(draw):
    draw().figure.canvas.draw()
    plt.close("all")


def calls(n_rows, folder):
    data = clustered_tasks(n_rows, N_TASKS, N_FEATURES)
    X, y = mtlcvx.as_table(data)
    parameters = {"lambda1": 1e-3, "lambda2": 1e-2}
    problem = formulations.mtrl(data, **parameters)
    solution = mtlcvx.solve(problem, tol=1e-8)
    model = mtlcvx.MTRLClassifier(task_column=-1, **parameters).fit(X, y)
    tuned = mtlcvx.MTRLClassifierCV(task_column=-1)
    default = mtlcvx.HierarchicalClassifierCV(task_column=-1)
    table, weights, saved = (folder / name for name in ("table.csv", "W.csv", "model.mtlcvx"))
    pd.DataFrame(data.X).add_prefix("x").assign(task=data.task_index, y=y).to_csv(
        table, index=False
    )
    np.savetxt(weights, solution.W, delimiter=",")
    command = ("-m", "mtlcvx")
    given = (table, "--task", "task", "--target", "y")
    fixed = ("--lambda1", 1e-3, "--lambda2", 1e-2)
    return {
        "`solve`, MTRL hinge": lambda: mtlcvx.solve(formulations.mtrl(fresh(data), **parameters)),
        "`certify`, an optimal W": lambda: mtlcvx.certify(problem, solution.W),
        "`MTRLClassifier.fit`": lambda: model.fit(X, y),
        "`MTRLClassifier.predict`": lambda: model.predict(X),
        "`save` and `load`": lambda: (mtlcvx.save(model, saved), mtlcvx.load(saved)),
        "`HierarchicalClassifierCV.fit`": lambda: default.fit(X, y),
        "`MTRLClassifierCV.fit`": lambda: tuned.fit(X, y),
        "`compare`, the default model and four baselines": lambda: mtlcvx.compare(
            default, X, y, task_column=-1, progress=False
        ),
        "`task_stability`": lambda: mtlcvx.task_stability(model, X, y, progress=False),
        "`mtlcvx fit`, tuned and compared": lambda: python(*command, "fit", *given, "-o", saved),
        "`mtlcvx fit`, parameters given, `--no-compare`": lambda: python(
            *command, "fit", *given, *fixed, "--no-compare", "-o", saved
        ),
        "`mtlcvx predict`": lambda: python(*command, "predict", saved, table),
        "`mtlcvx check`": lambda: python(
            *command, "check", *given, *fixed, "--loss", "hinge", "--weights", weights
        ),
    }


def interfaces():
    """The rows of a table: what is called, and its time on the two inputs."""
    plt.switch_backend("Agg")
    columns = []
    for n_rows in (N_ROWS, 10 * N_ROWS):
        with tempfile.TemporaryDirectory() as folder:
            columns.append(
                {name: timed(call) for name, call in calls(n_rows, Path(folder)).items()}
            )
    for name in columns[0]:
        yield name, show(columns[0][name]), show(columns[1][name])

    rng = np.random.default_rng(0)
    matrices = [np.corrcoef(rng.normal(size=(size, 5))) for size in (20, 200)]
    for plot in (plots.hinton, plots.task_matrix):
        times = (timed(lambda m=matrix, p=plot: drawn(lambda: p(m))) for matrix in matrices)
        yield f"`plots.{plot.__name__}`, 20 and 200 tasks", *map(show, times)
    for name, call in (
        ("`load_processed_acl`", datasets.load_processed_acl),
        ("`from mtlcvx import solve`", lambda: python("-c", "from mtlcvx import solve")),
        ("`mtlcvx demo`", lambda: python("-m", "mtlcvx", "demo")),
    ):
        yield name, show(timed(call)), ""

    def uncompiled(*arguments):
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            return show(timed(lambda: python(*arguments, env=environment), most=1))

    first_fit = (
        "from mtlcvx import datasets, formulations, solve;"
        "solve(formulations.mtrl(datasets.make_clustered().train, 0.01, 0.1))"
    )
    yield "The first fit, compilation included", uncompiled("-c", first_fit), ""
    yield "The first `mtlcvx demo`, compilation included", uncompiled("-m", "mtlcvx", "demo"), ""
