"""``mtlcvx fit``: tune a model, score it beside the baselines, and save it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import mtlcvx
from mtlcvx.cli import models, outputs, printing
from mtlcvx.cli.dataset import Dataset, read_dataset
from mtlcvx.cli.estimator_input import estimator_input, restore_labels, weight_rows
from mtlcvx.cli.held_out import EnoughFolds, report_held_out
from mtlcvx.cli.pictures import MAX_PICTURED, PICTURES, draw_pictures
from mtlcvx.losses import as_loss
from mtlcvx.model_selection import TaskKFold
from mtlcvx.model_selection.metrics import as_metric

ESTIMATORS: dict[bool, tuple[Any, Any]] = {
    True: (mtlcvx.MultiTaskClassifierCV, mtlcvx.MultiTaskClassifier),
    False: (mtlcvx.MultiTaskRegressorCV, mtlcvx.MultiTaskRegressor),
}


def run(arguments: Namespace) -> int:
    params, missing = models.given_parameters(arguments)
    loss = models.given_loss(arguments)
    if arguments.folds is not None and arguments.folds < 2:
        raise ValueError(f"--folds must be at least 2, got {arguments.folds}.")
    output = arguments.output or f"{Path(arguments.table).stem}.mtlcvx"
    files = [output, arguments.save_weights]
    if arguments.pictures and Path(arguments.pictures).exists():
        files += [Path(arguments.pictures, name) for name in PICTURES]
    elif arguments.pictures:
        files.append(arguments.pictures)
    outputs.require_writable(files, [arguments.table])
    dataset = read_dataset(arguments, loss)
    if arguments.pictures and len(dataset.tasks) > MAX_PICTURED:
        raise ValueError(
            f"--pictures draws every pair of tasks, so its limit is {MAX_PICTURED:,} tasks, not "
            f"{len(dataset.tasks):,}."
        )
    if arguments.metric:
        as_metric(arguments.metric, classifier=dataset.classes is not None)
    print(f"Data: {dataset}\nFeatures: {printing.listed(dataset.features)}", flush=True)

    X, y, columns = estimator_input(dataset)
    task_column = columns["task_column"]
    splitter = TaskKFold if arguments.folds else EnoughFolds
    folds = splitter(arguments.folds or 5, task_column=task_column, random_state=arguments.seed)
    tuned, plain = ESTIMATORS[dataset.classes is not None]
    options = _options(arguments, dataset) | columns
    search = tuned(arguments.model, params, **options, cv=folds)
    if missing:
        final = clone(search).set_params(n_jobs=arguments.jobs, progress=None).fit(X, y)
    else:
        final = plain(arguments.model, params, **options).fit(X, y)
    restore_labels(final, dataset)
    solved = getattr(final, "estimators_", [final])
    chosen = "; ".join(printing.parameters(each.params_) for each in solved)
    gap = max(each.solution_.relative_gap for each in solved)
    print(
        f"Model: {arguments.model}, {chosen} "
        f"({'tuned' if missing else 'as given'}), {arguments.loss or as_loss(final.loss).name} loss"
        f"{', standardised features' if arguments.standardize else ''}\n"
        f"Objective: {final.objective_:.7g}, {'proved' if final.converged_ else 'only proved'} "
        f"within {gap:.1e} of the optimum (relative gap)\n\n"
        f"Clusters\n{printing.clusters(final.tasks_, final.clusters_)}\n",
        flush=True,
    )
    mtlcvx.save(final, output)
    saved = [output]
    if arguments.save_weights:
        outputs.save_csv(arguments.save_weights, weight_rows(final, dataset))
        saved.append(arguments.save_weights)
    scores = report_held_out(search, X, y, arguments) if arguments.compare else None
    if arguments.pictures:
        draw_pictures(final, scores, Path(arguments.pictures))
        saved.append(arguments.pictures)
    print(f"Saved: {printing.listed(saved)}")
    return 0


def _options(arguments: Namespace, dataset: Dataset) -> dict[str, Any]:
    return {
        "all_tasks": np.arange(len(dataset.tasks)) if arguments.all_tasks else None,
        "loss": models.given_loss(arguments) or ("logistic" if dataset.classes else "squared"),
        "fit_intercept": arguments.intercept and "auto",
        "standardize": arguments.standardize,
        "tol": arguments.tol,
        **models.class_weight(arguments, dataset.classes),
    }
