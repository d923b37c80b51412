"""``mtlcvx fit``: tune a model, score it beside the baselines, and save it."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import mtlcvx
from mtlcvx.arrays import Array
from mtlcvx.cli import models, outputs, printing
from mtlcvx.cli.dataset import Dataset, read_dataset
from mtlcvx.cli.labels import as_values
from mtlcvx.model_selection import TaskKFold, held_out_scores, summarize
from mtlcvx.model_selection.metrics import as_metric

ENOUGH_HELD_OUT = 5_000
PICTURES = ("task_correlations.png", "task_clusters.png", "convergence.png", "gains.png")
ESTIMATORS = {
    True: (mtlcvx.MultiTaskClassifierCV, mtlcvx.MultiTaskClassifier),
    False: (mtlcvx.MultiTaskRegressorCV, mtlcvx.MultiTaskRegressor),
}
BASELINES = {
    "independent": ("independent", True),
    "pooled": ("pooled", "shared"),
    "pooled + task intercepts": ("pooled", True),
}


class EnoughFolds(TaskKFold):
    """The first folds, until enough rows have been held out: a large table needs only one."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        enough, held = max(ENOUGH_HELD_OUT, 20 * len(np.unique(_task_codes(X)))), 0
        for train, test in super().split(X, y, groups):
            yield train, test
            if (held := held + len(test)) >= enough:
                return


def run(arguments: Namespace) -> int:
    params, missing = models.given_parameters(arguments)
    output = arguments.output or f"{Path(arguments.table).stem}.mtlcvx"
    files = [output, arguments.save_weights]
    if arguments.pictures and Path(arguments.pictures).exists():
        files += [Path(arguments.pictures, name) for name in PICTURES]
    elif arguments.pictures:
        files.append(arguments.pictures)
    outputs.require_writable(files, [arguments.table])
    dataset = read_dataset(arguments, arguments.loss)
    print(f"Data: {dataset}\nFeatures: {printing.listed(dataset.features)}", flush=True)

    X, task_column = _features_and_tasks(dataset)
    splitter = TaskKFold if arguments.folds else EnoughFolds
    folds = splitter(arguments.folds or 5, task_column=task_column, random_state=arguments.seed)
    options = _options(arguments, dataset) | {"task_column": task_column}
    tuned, plain = ESTIMATORS[dataset.classes is not None]
    model = plain(arguments.model, params, **options)
    if missing:
        model = tuned(arguments.model, params, **options, cv=folds)
    search = {"n_jobs": arguments.jobs, "progress": None} if missing else {}
    final = clone(model).set_params(**search).fit(X, dataset.y)
    # The tasks and the classes went in as codes. The saved model has them as typed.
    final.tasks_ = np.array(as_values(dataset.tasks))
    if dataset.classes:
        final.classes_ = np.array(as_values(dataset.classes))
    print(
        f"Model: {arguments.model}, {printing.parameters(final.params_)} "
        f"({'tuned' if missing else 'as given'}), {final.loss} loss"
        f"{', standardised features' if arguments.standardize else ''}\n"
        f"Objective: {final.objective_:.7g}, {'proved' if final.converged_ else 'only proved'} "
        f"within {final.solution_.relative_gap:.1e} of the optimum (relative gap)\n\n"
        f"Clusters\n{printing.clusters(final.tasks_, final.clusters_)}\n",
        flush=True,
    )
    mtlcvx.save(final, output)
    saved = [output]
    if arguments.save_weights:
        outputs.save_csv(arguments.save_weights, _weight_rows(final, dataset))
        saved.append(arguments.save_weights)
    scores = None
    if arguments.compare:
        candidates = {
            name: tuned(formulation, **options | {"fit_intercept": intercept}, cv=folds)
            for name, (formulation, intercept) in BASELINES.items()
        }
        name = f"{arguments.model} (yours)" if arguments.model in BASELINES else arguments.model
        scores = _compare({name: model} | candidates, X, dataset, folds, arguments)
    if arguments.pictures:
        _draw(final, scores, Path(arguments.pictures))
        saved.append(arguments.pictures)
    print(f"Saved: {printing.listed(saved)}")
    return 0


def _features_and_tasks(dataset: Dataset) -> tuple[Any, str | int]:
    """X with a last column of task codes, which keep the tasks in natural order."""
    if sparse.issparse(dataset.X):
        return mtlcvx.append_tasks(dataset.X, dataset.task_index), -1
    X = pd.DataFrame(dataset.X, columns=dataset.features)
    X[dataset.task_column] = dataset.task_index
    return X, dataset.task_column


def _task_codes(X: Any) -> Array:
    return X[:, [-1]].toarray() if sparse.issparse(X) else X.iloc[:, -1].to_numpy()


def _options(arguments: Namespace, dataset: Dataset) -> dict[str, Any]:
    return {
        "loss": arguments.loss or ("logistic" if dataset.classes else "squared"),
        "fit_intercept": arguments.intercept,
        "standardize": arguments.standardize,
        "tol": arguments.tol,
        **models.class_weight(arguments, dataset.classes),
    }


def _compare(
    candidates: dict[str, Any], X: Any, dataset: Dataset, folds: Any, arguments: Namespace
) -> pd.DataFrame | None:
    """Print the held-out scores, and return those of each task."""
    try:
        splits = list(folds.split(X, dataset.y))
        scores = held_out_scores(
            candidates, X, dataset.y, cv=splits, scoring=arguments.metric, n_jobs=arguments.jobs
        )
        table = summarize(scores, scores.attrs["metric"])
    except ValueError as error:  # Too few rows to hold out. The model is saved all the same.
        printing.note(f"no held-out scores: {error}")
        return None
    metric = scores.attrs["metric"]
    rows = [("", metric, "gain over independent (95%)", "tasks helped", "harmed")]
    for name, row in table.iterrows():
        gain = f"{row.gain:+.3g}"
        gain += "" if np.isnan(row.gain_low) else f" ({row.gain_low:+.2g} to {row.gain_high:+.2g})"
        versus = (gain, f"{row.tasks_helped:.0f}", f"{row.tasks_harmed:.0f}")
        rows.append((name, f"{row.score:#.4g}", *(("",) * 3 if name == "independent" else versus)))
    print(
        f"Held-out scores: the mean over {table.n_tasks.iloc[0]:,} tasks, on {len(splits)} of "
        f"{folds.n_splits} folds, tuning on training rows only\n{printing.columns(rows, '<><>>')}\n"
    )
    return scores


def _weight_rows(model: Any, dataset: Dataset) -> Iterator[list[Any]]:
    yield ["feature", *dataset.tasks]
    for name, weights in zip(dataset.features, model.coef_.T.tolist(), strict=True):
        yield [name, *weights]
    if model.fit_intercept:
        yield ["(intercept)", *model.intercept_.tolist()]


def _draw(model: Any, scores: pd.DataFrame | None, folder: Path) -> None:
    from matplotlib.figure import Figure

    plots, tasks, matrix = mtlcvx.plots, model.tasks_, model.correlations_
    side = min(6 + 0.08 * len(tasks), 16)
    pictures = [
        lambda ax: plots.hinton(matrix, tasks, ax=ax),
        lambda ax: plots.task_matrix(matrix, tasks, ax=ax),
        lambda ax: plots.bounds(model.solution_, ax=ax),
    ]
    if scores is not None:
        sign = as_metric(scores.attrs["metric"]).sign
        mine, names = scores.iloc[:, 0].to_numpy(), tasks[scores.index]
        baseline = scores["independent"].to_numpy()
        pictures.append(
            lambda ax: plots.gains(mine, baseline, names, higher_is_better=sign > 0, ax=ax)
        )
    folder.mkdir(exist_ok=True)
    for name, draw in zip(PICTURES, pictures, strict=False):
        figure = Figure((side, 0.85 * side), layout="constrained")
        draw(figure.subplots())
        with outputs.drafted(folder / name) as draft:
            figure.savefig(draft, dpi=150, bbox_inches="tight")
