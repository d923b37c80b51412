"""``mtlcvx fit``: tune a model, score it beside the baselines, and save it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import mtlcvx
from mtlcvx.cli import findings, models, outputs, printing
from mtlcvx.cli.dataset import Dataset, read_dataset
from mtlcvx.cli.estimator_input import estimator_input, restore_labels, weight_rows
from mtlcvx.cli.folds import USUAL_FOLDS, Folds, row_options
from mtlcvx.cli.held_out import report_held_out
from mtlcvx.cli.pictures import PICTURES, draw_pictures
from mtlcvx.model_selection.metrics import as_metric


def run(arguments: Namespace) -> int:
    params, missing = models.given_parameters(arguments)
    output = arguments.output or f"{Path(arguments.table).stem}.mtlcvx"
    _check_options(arguments, params, output)
    aside = list(filter(None, [arguments.sample_weight, arguments.group]))
    dataset = read_dataset(arguments, models.given_loss(arguments), aside)
    if arguments.metric:
        as_metric(arguments.metric, classifier=dataset.classes is not None)
    X, y, columns = estimator_input(dataset)
    by_row = row_options(arguments, dataset)
    print(f"Data: {dataset}\nFeatures: {printing.listed(dataset.features)}", flush=True)

    options = _options(arguments, dataset, tuned=bool(missing)) | columns
    kind = "Regressor" if dataset.classes is None else "Classifier"
    if arguments.model == "hierarchical" and not params:
        search = getattr(mtlcvx, f"Hierarchical{kind}CV")(curves=arguments.curves, **options)
    else:
        search = getattr(mtlcvx, f"MultiTask{kind}CV")(arguments.model, params, **options)
    folds = Folds(
        arguments.folds or USUAL_FOLDS, arguments.seed, bool(arguments.folds), bool(arguments.time)
    )
    search.set_params(cv=folds, one_standard_error=arguments.one_standard_error)
    if arguments.save_summary and not search._has_shared_mean():
        raise ValueError(f"--save-summary needs a shared mean, which {arguments.model} lacks.")
    if missing:
        final = clone(search).set_params(n_jobs=arguments.jobs, progress=None).fit(X, y, **by_row)
    else:
        final = getattr(mtlcvx, f"MultiTask{kind}")(arguments.model, params, **options)
        final.fit(X, y, by_row.get("sample_weight"))

    # The slow steps come after saving, so that an interrupt loses nothing.
    unfitted = clone(final)  # Its all_tasks are codes still, as in X.
    restore_labels(final, dataset)
    findings.print_model(final, arguments, tuned=bool(missing))
    saved = _save(final, dataset, arguments, output)
    stability = findings.report_clusters(final, unfitted, X, y, by_row, arguments)
    scores = report_held_out(search, X, y, by_row, arguments) if arguments.compare else None
    if arguments.pictures:
        draw_pictures(final, stability, scores, Path(arguments.pictures))
        saved.append(arguments.pictures)
    print(f"Saved: {printing.listed(saved)}")
    return 0


def _check_options(arguments: Namespace, params: dict[str, float], output: str) -> None:
    if arguments.folds is not None and arguments.folds < 2:
        raise ValueError(f"--folds must be at least 2, got {arguments.folds}.")
    if arguments.curves and (arguments.model != "hierarchical" or params):
        raise ValueError("--curves needs the hierarchical model, with no parameter given.")
    if arguments.curves and arguments.save_weights:
        raise ValueError("A model with --curves is not linear, so it has no --save-weights.")
    files = [output, arguments.save_weights, arguments.save_summary]
    if arguments.pictures and Path(arguments.pictures).exists():
        files += [Path(arguments.pictures, name) for name in PICTURES]
    elif arguments.pictures:
        files.append(arguments.pictures)
    outputs.require_writable(files, [arguments.table])


def _options(arguments: Namespace, dataset: Dataset, tuned: bool) -> dict[str, Any]:
    # A regression whose parameters are all given is that very problem, in the comparison too.
    as_stated = not (tuned or dataset.classes or arguments.model == "hierarchical")
    return {
        "all_tasks": np.arange(len(dataset.tasks)) if arguments.all_tasks else None,
        "loss": models.given_loss(arguments) or ("logistic" if dataset.classes else "squared"),
        "fit_intercept": arguments.intercept and (arguments.free_intercepts or as_stated or "auto"),
        "standardize": arguments.standardize,
        "tol": arguments.tol,
        **models.class_weight(arguments, dataset.classes),
    }


def _save(model: Any, dataset: Dataset, arguments: Namespace, output: str) -> list[str]:
    mtlcvx.save(model, output)
    if arguments.save_weights:
        outputs.save_csv(arguments.save_weights, weight_rows(model, dataset))
    if arguments.save_summary:
        summary = model.summary().reset_index()
        cells = summary.astype(object).where(summary.notna(), "").to_numpy().tolist()
        outputs.save_csv(arguments.save_summary, [list(summary), *cells])
    return list(filter(None, [output, arguments.save_weights, arguments.save_summary]))
