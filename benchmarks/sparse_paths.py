"""L2,1 and L1 paths of 50 points, beside adelie.

    python -m benchmarks.sparse_paths FOLDER [--seed N] [--only TEXT]

adelie needs an older NumPy, so it gets an environment of its own in FOLDER, made on the first run.

Every point of ours is certified to 1e-6. adelie need not prove anything: it gets the loosest
tolerance, in powers of ten, at which each of its objectives is within 1e-6 of our lower bound.
Those tolerances are kept in FOLDER, so a second run is shorter. Times are processor
times on one thread.
"""

import argparse
import itertools
import json
import os
import subprocess
import venv
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import mtlcvx
from benchmarks.timing import cpu_timed, show
from mtlcvx import TaskData, formulations

ACCURACY, FIRST_DIGITS = 1e-6, 6
SHAPES = (  # Whether X is shared; tasks, rows per task, features.
    (True, 20, 200, 30),
    (True, 20, 2000, 200),
    (True, 20, 200, 1500),
    (True, 10, 100, 20_000),
    (False, 30, 200, 50),
    (False, 20, 100, 1000),
)


def draw(shared, n_tasks, n_rows, n_features, loss, seed=0):
    """Neighbouring features are correlated, and the same 15 of them matter in every task."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features) if shared else (n_tasks, n_rows, n_features))
    for j in range(1, n_features):
        X[..., j] = 0.7 * X[..., j - 1] + 0.7 * X[..., j]
    used, W = rng.choice(n_features, 15, replace=False), rng.standard_normal((n_tasks, 15, 1))
    Y = (X[..., used] @ W)[..., 0].T + 2 * rng.standard_normal((n_rows, n_tasks))
    return X, Y if loss == "squared" else np.sign(Y)


def build(X, Y, loss, penalty):
    if X.ndim == 2:
        data = TaskData.from_shared(X, Y)
    else:
        data = TaskData(np.vstack(X), Y.T.ravel(), np.arange(len(X)).repeat(len(Y)))
    return getattr(formulations, penalty)(data, 1.0, loss)


def strengths(problem):
    return formulations.alpha_max(problem) * np.geomspace(1, 0.01, 50)


def our_path(X, Y, loss, penalty, alphas, tol=ACCURACY):
    problem = build(X, Y, loss, penalty)
    solutions = mtlcvx.path(problem, [alpha * problem.penalty for alpha in alphas], tol=tol)
    assert all(solution.converged for solution in solutions)
    return solutions


def adelie_python(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "adelie"], check=True)
    return python


def time_adelie(python, X, Y, loss, penalty, alphas, first_digits=FIRST_DIGITS):
    """adelie's seconds, and the digits of its tolerance."""
    exact = our_path(X, Y, loss, penalty, alphas, ACCURACY / 100)
    goals = [point.lower_bound + ACCURACY * point.scale for point in exact]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder:
        given, worker = Path(folder, "problem.npz"), Path(__file__).with_name("adelie_worker.py")
        np.savez(given, X=X, Y=Y, loss=loss, penalty=penalty, alphas=alphas, goals=goals)
        command = [python, "-I", worker, given, str(first_digits)]
        seconds, digits = subprocess.check_output(command, env=environment).split()[-2:]
    return float(seconds), int(digits)


def cases(only="", seed=0, shapes=SHAPES):
    for shape, loss, penalty in itertools.product(shapes, ("squared", "logistic"), ("l21", "l1")):
        sizes = " x ".join(f"{size:,}" for size in shape[1:])
        name = f"{penalty}, {loss}, {'shared' if shape[0] else 'own'} X, {sizes}"
        if only in name:
            case = (*draw(*shape, loss, seed), loss, penalty)
            yield name, (*case, strengths(build(*case)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where adelie is, or will be, installed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose name has this text")
    arguments = parser.parse_args()
    python = adelie_python(arguments.folder)
    kept = arguments.folder / f"digits-{arguments.seed}.json"
    digits = json.loads(kept.read_text()) if kept.exists() else {}
    print("| Path (tasks x rows x features) | mtlcvx | adelie | Its tolerance | Times as fast |")
    print("|---|---|---|---|---|")
    ratios = {}
    for name, case in cases(arguments.only, arguments.seed):
        theirs, digits[name] = time_adelie(python, *case, digits.get(name, FIRST_DIGITS))
        kept.write_text(json.dumps(digits))
        with threadpool_limits(1):
            ours = cpu_timed(partial(our_path, *case), 1 if theirs > 1 else 3)[1]
        ratios[name] = theirs / ours
        cells = name, show(ours), show(theirs), f"1e-{digits[name]}", f"{ratios[name]:.2g}"
        print(f"| {' | '.join(cells)} |", flush=True)
    worst = min(ratios, key=ratios.get)
    print(
        f"\nGeometric mean {gmean(list(ratios.values())):.2g}x; least {ratios[worst]:.2g}x: {worst}"
    )


if __name__ == "__main__":
    main()
