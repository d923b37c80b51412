"""A whole default search as a multiple of one cold fit, and what its short cuts cost in error.

Run ``python -m benchmarks.searches [SHAPE ...] [options]``. The cold fit is the plain
estimator's, given the parameters and the intercepts' strength that the search chose.
``--exhaustive`` also scores every point of each grid, and reports how much higher the default
search's test error is. ``--models`` takes other formulations too, such as trace_norm.
"""

import argparse
from functools import partial

import numpy as np
from sklearn.base import clone

import mtlcvx
from benchmarks.timing import cpu_timed, show
from mtlcvx import datasets
from mtlcvx.formulations import FORMULATIONS

TARGET = 60
SLOW = 30  # Seconds.


def clustered(n_tasks, n_rows, n_features, regression, **options):
    tasks = datasets.make_clustered(
        n_tasks, n_features, n_train=n_rows, regression=regression, noise=0.5, **options
    )
    return tasks.train, tasks.test


def both_kinds(name, *shape, **options):
    kinds = {"classes": False, "numbers": True}
    return {f"{name}, {k}": partial(clustered, *shape, v, **options) for k, v in kinds.items()}


SHAPES = {
    **both_kinds("small: 12 x 20 x 10", 12, 20, 10),
    **both_kinds("tall: 10 x 1,000 x 20", 10, 1000, 20),
    **both_kinds("wide: 8 x 30 x 300", 8, 30, 300),
    **both_kinds("many: 60 x 10 x 5", 60, 10, 5),
    "school, a fifth": lambda: datasets.split(datasets.load_school(), 0.2, 0),
    "landmine, a fifth": lambda: datasets.split(datasets.load_landmine(), 0.2, 0),
}


def searches(kind, models):
    """The cross-validated estimators of these names, or the generic one for a formulation."""
    for name in models:
        if name in FORMULATIONS:
            yield f"MultiTask ({name})", getattr(mtlcvx, f"MultiTask{kind}CV")(name, task_column=-1)
        else:
            yield name, getattr(mtlcvx, f"{name}{kind}CV")(task_column=-1)


def least_time(function):
    """A quick call is repeated, since the first may compile. A slow one has no need."""
    _, seconds = cpu_timed(function)
    return min(seconds, cpu_timed(function, 1 + (seconds < 1))[1]) if seconds < SLOW else seconds


def test_error(model, kind, test):
    metric = "log_loss" if kind == "Classifier" else "rmse"
    return mtlcvx.task_scores(model, *mtlcvx.as_table(test), metric).mean()


def measure(search, kind, train, test, exhaustive):
    X, y = mtlcvx.as_table(train)
    seconds = least_time(lambda: search.fit(X, y))
    plain = getattr(mtlcvx, f"MultiTask{kind}")(
        search._model()[0], search.best_params_, task_column=-1, standardize=True
    )
    plain.set_params(fit_intercept="shrunk", intercept_strength=search.intercept_strength_)
    cold = least_time(lambda: plain.fit(X, y))
    cells = [show(seconds), show(cold), f"{seconds / cold:.0f}"]
    if not exhaustive:
        return cells, seconds / cold, np.nan
    whole, longer = cpu_timed(lambda: clone(search).set_params(exhaustive=True).fit(X, y))
    excess = test_error(search, kind, test) / test_error(whole, kind, test) - 1
    return [*cells, f"{longer / cold:.0f}", f"{excess:+.1%}"], seconds / cold, excess


def main(words, models, exhaustive):
    header = ["Tasks x rows x features", "Estimator", "Search", "Cold fit", "Ratio"]
    header += ["Ratio, exhaustive", "Excess test error"] * exhaustive
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    ratios, excesses = [], []
    for shape, make in SHAPES.items():
        if words and not any(word in shape for word in words):
            continue
        train, test = make()
        kind = "Classifier" if len(np.unique(train.y)) == 2 else "Regressor"
        for name, search in searches(kind, models):
            cells, ratio, excess = measure(search, kind, train, test, exhaustive)
            print(f"| {shape} | {name} | {' | '.join(cells)} |", flush=True)
            ratios.append(ratio)
            excesses.append(excess)
    print(f"\nRatio: median {np.median(ratios):.0f}, largest {max(ratios):.0f}; target {TARGET}.")
    if exhaustive:
        print(f"Excess test error: mean {np.mean(excesses):+.2%}, largest {max(excesses):+.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help="words of the shapes to run; all by default")
    parser.add_argument("--exhaustive", action="store_true")
    parser.add_argument("--models", nargs="+", default=["Hierarchical", "MTRL", "ASAP", "l21"])
    arguments = parser.parse_args()
    main(arguments.shapes, arguments.models, arguments.exhaustive)
