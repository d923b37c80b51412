"""``mtlcvx predict``: apply a saved model to new rows, whose columns are matched by name."""

import io
import re
import sys
import warnings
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
from mtlcvx.cli.labels import Names, as_values
from mtlcvx.cli.mat_file import read_rows
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.suspects import require_no_summary, require_no_total
from mtlcvx.cli.table import Table, open_grid
from mtlcvx.cli.targets import meaning
from mtlcvx.errors import TableWarning, UnseenTaskWarning

Column = tuple[str, Array]


def run(arguments: Namespace) -> int:
    outputs.require_writable([arguments.output], [arguments.model, arguments.table])
    model = mtlcvx.load(arguments.model)
    X, copied = (_from_mat if is_mat(arguments.table) else _from_table)(arguments, model)
    with warnings.catch_warnings(action="ignore", category=UnseenTaskWarning):  # Noted above.
        columns = [*copied, *_predictions(model, X, arguments.interval)]
    body = zip(*(values.tolist() for _, values in columns), strict=True)
    rows = chain([[name for name, _ in columns]], body)
    if arguments.output:
        outputs.save_csv(arguments.output, rows)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        outputs.write_csv(sys.stdout, rows)
    return 0


def _predictions(model: Any, X: Any, level: float | None) -> Iterator[Column]:
    """The prediction, any probabilities or scores, and any interval, for each target column."""
    predicted, values, kind = model.predict(X), None, "probability of"
    if hasattr(model, "predict_proba"):
        values = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        values, kind = model.decision_function(X), "score for"
    ends = {} if level is None else _intervals(model, X, level)
    prefixes = [f"{task}: " for task in model.tasks_] if model._shared else [""]
    shape = (len(predicted), len(prefixes), -1)
    for t, prefix in enumerate(prefixes):
        yield f"{prefix}prediction", predicted.reshape(shape)[:, t, 0]
        if values is not None:
            n_classes = len(model.classes_)
            for k in range(-n_classes if n_classes > 2 else -1, 0):
                yield f"{prefix}{kind} {model.classes_[k]}", values.reshape(shape)[:, t, k]
        for name, end in ends.items():
            yield f"{prefix}{name}", end.reshape(shape)[:, t, 0]


def _intervals(model: Any, X: Any, level: float) -> dict[str, Array]:
    if not 0 < level < 1:
        raise ValueError(f"--interval must be between 0 and 1, such as 0.95; got {level:g}.")
    if hasattr(model, "estimators_") or model._posterior is None:
        raise ValueError(
            "--interval needs the tuned hierarchical model, for numbers, counts or two classes "
            "under their usual loss, on a table with few features for its number of rows."
        )
    with warnings.catch_warnings(action="ignore", category=TableWarning):  # `predict` gives them.
        ends = model.predict_interval(X, level)
    return {f"lower {100 * level:g}%": ends[..., 0], f"upper {100 * level:g}%": ends[..., 1]}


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
        labels, index = levels = table.labels(j := table.column(task))
        if not arguments.as_typed:
            require_no_summary(table, j, levels, model.tasks_)
        tasks = _tasks(labels, index, model, lambda row: table.place(row, j))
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
    tasks = _tasks(list(map(str, data.tasks)), data.task_index, model, lambda row: arguments.table)
    if not names:
        return mtlcvx.append_tasks(data.X, tasks), [("task", tasks)]
    X = pd.DataFrame(as_dense(data.X), columns=features)
    return X.assign(**{names[-1]: tasks}), [("task", tasks)]


def _tasks(labels: Sequence[str], index: Array, model: Any, place: Callable[[Any], str]) -> Array:
    """Each row's task, by the model's own label. One that it has not seen keeps the file's."""
    finder, own = Names(model.tasks_), model.tasks_.tolist()
    matches = [finder.find(label) for label in labels]
    has_mean = getattr(model, "estimators_", [model])[0].shared_coef_ is not None
    # A spreadsheet turns 007 into 7, which is then more likely that task than a new one.
    by_meaning = {meaning(str(task)): task for task in own}
    for t, (label, match) in enumerate(zip(labels, matches, strict=True)):
        twin = by_meaning.get(meaning(label))
        if len(match) != 1 and (match or twin is not None or not has_mean):
            hint = f"tasks are {listed(own)}" if twin is None else f"task is spelled {twin!r}"
            raise ValueError(
                f"{place((index == t).argmax())}: the task {quoted(label)} was not seen in "
                f"training. The model's {hint}."
            )
    if unseen := [t for t, match in enumerate(matches) if not match]:
        note(
            f"{np.isin(index, unseen).sum():,} of {len(index):,} rows belong to tasks that were "
            "not seen in training, and are predicted by the shared mean: "
            f"{listed(labels[t] for t in unseen)}"
        )
    pairs = zip(labels, matches, strict=True)
    tasks = [own[match[0]] if match else as_values([label])[0] for label, match in pairs]
    return pd.Index(tasks, tupleize_cols=False).to_numpy()[index]
