"""Held-out scores of the cross-validated estimators with their defaults, beside tuned baselines.

Run ``python -m benchmarks.held_out [landmine] [school] [sentiment] [reviews]``.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import pandas as pd

import mtlcvx
from benchmarks.review_tasks import review_tasks
from mtlcvx import TaskData, datasets
from mtlcvx.model_selection import summarize
from mtlcvx.model_selection.contenders import BASELINES

Splits = Iterator[tuple[TaskData, ...]]


def random_splits(data: TaskData, share: float, count: int) -> Splits:
    return (datasets.split(data, share, seed) for seed in range(count))


def reviews() -> Splits:
    tasks = review_tasks(144)
    yield tasks.train, tasks.test


# The estimator, its training and test sets, and the metrics.
EXPERIMENTS: dict[str, tuple[Any, Any, list[str]]] = {
    "landmine": (
        mtlcvx.MTRLClassifierCV,
        lambda: random_splits(datasets.load_landmine(), 0.5, 5),
        ["auc"],
    ),
    "school": (
        mtlcvx.MTRLRegressorCV,
        lambda: random_splits(datasets.load_school(), 0.5, 3),
        ["rmse"],
    ),
    "sentiment": (
        mtlcvx.MTRLClassifierCV,
        lambda: random_splits(datasets.load_processed_acl(), 0.1, 3),
        ["accuracy", "auc"],
    ),
    "reviews": (mtlcvx.ASAPClassifierCV, reviews, ["accuracy", "auc"]),
}


def run(name: str) -> None:
    estimator, splits, metrics = EXPERIMENTS[name]
    regression = metrics == ["rmse"]
    tuned = mtlcvx.MultiTaskRegressorCV if regression else mtlcvx.MultiTaskClassifierCV
    models = {estimator.__name__: estimator(task_column=-1)}
    for label, (formulation, intercepts) in BASELINES.items():
        models[label] = tuned(formulation, task_column=-1, fit_intercept=intercepts)
    scores: dict[str, list[pd.DataFrame]] = {metric: [] for metric in metrics}
    for train, test in splits():
        for label, model in models.items():
            start = time.process_time()
            model.fit(*mtlcvx.as_table(train))
            chosen = {key: f"{value:.3g}" for key, value in model.params_.items() if value != ()}
            print(f"{name}: {label} chose {chosen} in {time.process_time() - start:.1f} s")
        X, y = mtlcvx.as_table(test)
        for metric in metrics:
            by_model = {k: mtlcvx.task_scores(model, X, y, metric) for k, model in models.items()}
            scores[metric].append(pd.DataFrame(by_model))
    for metric, frames in scores.items():
        table = summarize(pd.concat(frames).groupby("task").mean(), metric)
        print(f"\n{name}, {metric}\n{table.round(4).to_string()}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; all by default")
    for name in parser.parse_args().names or EXPERIMENTS:
        run(name)
