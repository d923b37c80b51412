"""``mtlcvx predict``: apply a saved model to new rows, whose columns are matched by name."""

import io
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import mtlcvx
from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.cli import outputs
from mtlcvx.cli.dataset import is_mat, mat_features, require_no_total
from mtlcvx.cli.labels import Names
from mtlcvx.cli.mat_file import read_rows
from mtlcvx.cli.printing import listed, quoted
from mtlcvx.cli.table import Table, open_grid

Column = tuple[str, Array]


def run(arguments: Namespace) -> int:
    outputs.require_writable([arguments.output], [arguments.model, arguments.table])
    model = mtlcvx.load(arguments.model)
    if model.task_column is None:
        raise ValueError(f"{arguments.model} has no task column. Use mtlcvx.load in Python.")
    names = list(getattr(model, "feature_names_in_", []))
    position = model.task_column
    position = names.index(position) if isinstance(position, str) else position
    position %= model.n_features_in_
    read = _from_mat if is_mat(arguments.table) else _from_table
    features, tasks, copied = read(arguments, model, names, position)

    if names:
        X = pd.DataFrame(as_dense(features), columns=names[:position] + names[position + 1 :])
        for k in model._encoding.dates:
            X.isetitem(k, pd.to_datetime(X.iloc[:, k], unit="s"))
        X.insert(position, names[position], tasks)
    else:
        X = mtlcvx.append_tasks(features, tasks)
    columns = [*copied, ("prediction", model.predict(X))]
    if hasattr(model, "predict_proba"):
        columns.append((f"probability of {model.classes_[1]}", model.predict_proba(X)[:, 1]))
    elif hasattr(model, "decision_function"):
        columns.append((f"score for {model.classes_[1]}", model.decision_function(X)))
    body = zip(*(values.tolist() for _, values in columns), strict=True)
    rows = chain([[name for name, _ in columns]], body)
    if arguments.output:
        outputs.save_csv(arguments.output, rows)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        outputs.write_csv(sys.stdout, rows)
    return 0


def _from_table(
    arguments: Namespace, model: Any, names: list[str], position: int
) -> tuple[Matrix, Array, list[Column]]:
    if not names:
        raise ValueError(f"{arguments.model} was fitted without column names to match.")
    table = Table(open_grid(arguments.table, [names[position], names[position - 1]], arguments))
    columns = table.columns(names)
    task = columns.pop(position)
    labels, index = table.labels(task)
    tasks = _known(labels, model, lambda t: table.place((index == t).argmax(), task))[index]
    for k, j in enumerate(columns):
        _require_dates_as_in_training(table, j, k in model._encoding.dates)
    features = table.numbers(columns)
    if not arguments.as_typed:
        require_no_total(table, features)
    kept = [(table.names[j], table.text(j)) for j in table.columns(arguments.keep) if j != task]
    return features, tasks, [*kept, (names[position], tasks)]


def _require_dates_as_in_training(table: Table, column: int, had_dates: bool) -> None:
    """A spreadsheet may write dates as counts of days, which would be taken for seconds."""
    if table.holds_dates(column) != had_dates:
        kind = "dates such as 2024-01-31" if had_dates else "numbers"
        raise ValueError(
            f"{table.place(0, column)}: the model was fitted to {kind} in this column, not to "
            f"cells such as {quoted(table.text(column)[0])}. Write them in the same way."
        )


def _from_mat(
    arguments: Namespace, model: Any, names: list[str], position: int
) -> tuple[Matrix, Array, list[Column]]:
    data = read_rows(arguments.table)
    features = mat_features(data)
    if arguments.keep:
        raise ValueError("A .mat file has no columns to keep.")
    if position != len(features) or names[:-1] not in ([], features):
        raise ValueError(
            f"{arguments.table} has {len(features):,} features without names, which cannot be "
            f"matched to the model's {model.n_features_in_ - 1:,}."
        )
    tasks = _known(list(map(str, data.tasks)), model, lambda t: arguments.table)[data.task_index]
    return data.X, tasks, [("task", tasks)]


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
