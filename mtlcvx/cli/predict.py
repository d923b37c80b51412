"""``mtlcvx predict``: apply a saved model to new rows, whose columns are matched by name."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import mtlcvx
from mtlcvx.arrays import Array, as_dense
from mtlcvx.cli import outputs
from mtlcvx.cli.dataset import is_mat, mat_features, read_exposure
from mtlcvx.cli.labels import Names
from mtlcvx.cli.mat_file import read_rows
from mtlcvx.cli.printing import listed, quoted
from mtlcvx.cli.suspects import require_no_total
from mtlcvx.cli.table import Table, open_grid

Column = tuple[str, Array]


def run(arguments: Namespace) -> int:
    outputs.require_writable([arguments.output], [arguments.model, arguments.table])
    model = mtlcvx.load(arguments.model)
    X, copied = (_from_mat if is_mat(arguments.table) else _from_table)(arguments, model)
    columns = [*copied, *_predictions(model, X)]
    body = zip(*(values.tolist() for _, values in columns), strict=True)
    rows = chain([[name for name, _ in columns]], body)
    if arguments.output:
        outputs.save_csv(arguments.output, rows)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        outputs.write_csv(sys.stdout, rows)
    return 0


def _predictions(model: Any, X: Any) -> Iterator[Column]:
    """The prediction, then the probabilities or scores. Each target column has its own."""
    predicted, values, kind = model.predict(X), None, "probability of"
    if hasattr(model, "predict_proba"):
        values = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        values, kind = model.decision_function(X), "score for"
    prefixes = [f"{task}: " for task in model.tasks_] if model._shared else [""]
    shape = (len(predicted), len(prefixes), -1)
    for t, prefix in enumerate(prefixes):
        yield f"{prefix}prediction", predicted.reshape(shape)[:, t, 0]
        if values is not None:
            n_classes = len(model.classes_)
            for k in range(-n_classes if n_classes > 2 else -1, 0):
                yield f"{prefix}{kind} {model.classes_[k]}", values.reshape(shape)[:, t, k]


def _from_table(arguments: Namespace, model: Any) -> tuple[pd.DataFrame, list[Column]]:
    if not (names := list(getattr(model, "feature_names_in_", []))):
        raise ValueError(f"{arguments.model} was fitted without column names to match.")
    if arguments.features:
        raise ValueError("--features is for .mat files. A table's columns are matched by name.")
    features = model._names()
    task = None if model._task_position is None else names[model._task_position]
    table = Table(open_grid(arguments.table, [features[-1], *filter(None, [task])], arguments))
    X, copied = _features(table, features, model._encoding.levels, arguments.as_typed), []
    if model._offset_position is not None:
        offset = names[model._offset_position]
        X[offset] = _offset(table, offset)
    if task is not None:
        labels, index = table.labels(j := table.column(task))
        tasks = _known(labels, model, lambda t: table.place((index == t).argmax(), j))[index]
        X[task], copied = tasks, [(task, tasks)]
    kept = [j for j in table.columns(arguments.keep) if task is None or j != table.column(task)]
    return X[names], [(table.names[j], table.text(j)) for j in kept] + copied


def _features(
    table: Table, names: list[str], levels: dict[int, list[str]], as_typed: bool
) -> pd.DataFrame:
    """Each column is read as it was in training. Levels are matched as tasks are."""
    columns = table.columns(names)
    frame = table.frame(columns, set(columns), {columns[k] for k in levels})
    if not as_typed:
        require_no_total(table, frame)
    for k, known in levels.items():
        finder, column = Names(known), frame[columns[k]]
        matches = {label: finder.find(label) for label in column.cat.categories}
        own = {x: known[match[0]] if len(match) == 1 else x for x, match in matches.items()}
        frame[columns[k]] = column.map(own)
    return frame.set_axis(names, axis=1)


def _offset(table: Table, name: str) -> Any:
    """``fit --exposure years`` names its offset "log(years)"."""
    if (logarithm := re.fullmatch(r"log\((.*)\)", name)) and name not in table.names:
        return read_exposure(table, logarithm[1])
    return table.numbers([table.column(name)])[:, 0]


def _from_mat(arguments: Namespace, model: Any) -> tuple[Any, list[Column]]:
    data = read_rows(arguments.table, arguments.features)
    features, names = mat_features(data), list(getattr(model, "feature_names_in_", []))
    if arguments.keep:
        raise ValueError("A .mat file has no columns to keep.")
    if model._task_position != len(features) or names[:-1] not in ([], features):
        raise ValueError(
            f"{arguments.table} has {len(features):,} features without names, which cannot be "
            f"matched to the model's {len(model._names()):,}."
        )
    tasks = _known(list(map(str, data.tasks)), model, lambda t: arguments.table)[data.task_index]
    if not names:
        return mtlcvx.append_tasks(data.X, tasks), [("task", tasks)]
    X = pd.DataFrame(as_dense(data.X), columns=features)
    return X.assign(**{names[-1]: tasks}), [("task", tasks)]


def _known(labels: Sequence[str], model: Any, place: Callable[[int], str]) -> Array:
    """The model's own label for each of the file's."""
    finder = Names(model.tasks_)
    matches = [finder.find(label) for label in labels]
    for t, match in enumerate(matches):
        if len(match) != 1:
            raise ValueError(
                f"{place(t)}: the task {quoted(labels[t])} was not seen in training. "
                f"The model's tasks are {listed(model.tasks_)}."
            )
    return np.asarray(model.tasks_)[[match[0] for match in matches]]
