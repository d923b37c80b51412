"""The features, tasks and targets that ``fit`` and ``check`` read from a table or a .mat file."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mtlcvx.arrays import Array, as_floats, encode
from mtlcvx.cli import suspects, targets
from mtlcvx.cli.labels import Names, tidy
from mtlcvx.cli.models import MODELS
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.reading import require_small
from mtlcvx.cli.table import Table, open_grid
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import is_natural
from mtlcvx.estimators.columns import Levels
from mtlcvx.estimators.targets import classes_of
from mtlcvx.losses import Loss
from mtlcvx.problem.targets import read_targets
from mtlcvx.wording import counted


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target, in the order of the file.

    Attributes
    ----------
    X : from a table, a data frame of numbers, dates and categories; for ``check``, only numbers
    task_column : None if each task is a target column
    tasks, task_index : the labels in order, and the position among them of each row's task or,
        without a task column, of each column of y
    y : numbers, or -1 and +1 for two ``classes``, or positions among more. Without a task column
        it has a column per target, with NaN for the missing ones
    exposure : the logarithm of each count's exposure, under the name "log(COLUMN)"
    table : the cells of these rows, unless they come from a .mat file
    """

    X: Any
    features: list[str]
    task_column: str | None
    tasks: list[str]
    task_index: Array
    y: Array
    classes: list[str] | None
    exposure: pd.Series | None = None
    table: Table | None = None

    def __str__(self) -> str:
        counts = len(self.y), len(self.tasks), len(self.features)
        sizes = ", ".join(map(counted, counts, ("row", "task", "feature")))
        if self.classes is None:
            return f"{sizes}; the target is a number"
        if len(self.classes) > 2:
            return f"{sizes}; the classes are {listed(map(quoted, self.classes))}"
        negative, positive = map(quoted, self.classes)
        return f"{sizes}; the classes are {negative} (-1) and {positive} (+1)"

    def observations(self) -> tuple[TaskData, Array | None]:
        """The numbers exactly as given, and each observation's offset."""
        tasks = np.array(self.tasks, dtype=object)
        build: Any = TaskData.from_shared if self.task_column is None else TaskData
        data = build(self.X, self.y, tasks[self.task_index], all_tasks=tasks)
        return data, None if self.exposure is None else self.exposure.to_numpy()[data.row_index]


def read_dataset(arguments: Namespace, loss: Loss | None, aside: Sequence[str] = ()) -> Dataset:
    """The columns ``aside`` serve another purpose, and are features only if --features says so."""
    if is_mat(arguments.table):
        dataset = _from_mat(arguments, loss)
    else:
        dataset = _from_table(arguments, loss, aside)
    if arguments.command == "check" and len(dataset.classes or ()) > 2:
        raise ValueError(f"check takes two classes, not {listed(dataset.classes or ())}.")
    if arguments.all_tasks:
        return _with_tasks(dataset, list(map(tidy, arguments.all_tasks)))
    if MODELS[arguments.model].chain and not is_natural(dataset.tasks):
        raise ValueError(
            f"--model {arguments.model} links each task to the next, but the labels "
            f"{listed(dataset.tasks)} do not say which comes next. List them in order after "
            "--all-tasks, or use numbers or dates such as 2024-01-31."
        )
    return dataset


def _with_tasks(dataset: Dataset, tasks: list[str]) -> Dataset:
    finder, place = Names(tasks), dict[int, str]()
    for label in [*tasks, *dataset.tasks]:
        if len(found := finder.find(label)) != 1:
            fault = "repeats" if found else "lacks"
            raise ValueError(f"--all-tasks {fault} the task {quoted(label)}. Name each task once.")
    for label in dataset.tasks:
        if (twin := place.setdefault(finder.find(label)[0], label)) != label:
            raise ValueError(f"--all-tasks has one name for {quoted(twin)} and {quoted(label)}.")
    if empty := [label for t, label in enumerate(tasks) if t not in place]:
        note(f"these tasks of --all-tasks have no rows: {listed(empty)}")
    as_typed = [place.get(t, label) for t, label in enumerate(tasks)]
    return replace(dataset, tasks=as_typed, task_index=np.array(list(place))[dataset.task_index])


def _from_table(arguments: Namespace, loss: Loss | None, aside: Sequence[str]) -> Dataset:
    if len(arguments.target) > 1 and arguments.task is not None:
        raise ValueError("Several --target columns are the tasks themselves. Leave out --task.")
    if len(arguments.target) < 2 and (arguments.task is None or not arguments.target):
        raise ValueError("Name the table's columns with --task and --target.")
    task = [] if arguments.task is None else [arguments.task]
    named = [*task, *arguments.target, *filter(None, [arguments.exposure])]
    table = Table(open_grid(arguments.table, named, arguments))
    taken = table.columns(named + arguments.ignore) + [table.column(name) for name in aside]
    # A rate may depend on its own exposure, so that alone can be a feature as well.
    required = [*arguments.target, *task]
    columns = table.columns(required + (arguments.features or table.other_columns(taken)))
    goals, columns = columns[: len(arguments.target)], columns[len(required) :]
    if not columns:
        raise ValueError(f"{arguments.table} has no column left for the features.")

    labels, index = targets.read_labels(table, goals)
    table, index = _rows_with_a_target(table, goals, index, arguments.command == "check")
    tasks, task_index = [table.names[j] for j in goals], np.arange(len(goals))
    if task:
        tasks, task_index = levels = table.labels(j := table.column(arguments.task))
        if not arguments.as_typed:
            suspects.require_no_summary(table, j, levels)
            suspects.require_one_spelling(table, j, levels)
    classes, index = targets.read_classes(table, goals, labels, index, loss)
    X, frame = _features(table, columns, [] if classes else goals, arguments)
    if classes and not arguments.as_typed:
        targets.require_no_stray_class(table, goals, classes, index)
    y = np.where(index < 0, np.nan, index) if classes else as_floats(frame[goals], "The target")
    classes, y = targets.oriented(classes, y, arguments.positive)
    if loss is not None and not classes:
        outside, wanted = loss.outside_domain(y[index >= 0])
        for i, k in np.argwhere(index >= 0)[outside][:1]:
            place = table.place(i, goals[k])
            raise ValueError(f"{place}: the {loss.name} loss needs {wanted}, not {y[i, k]:g}.")
    return Dataset(
        X,
        [table.names[j] for j in columns],
        table.names[table.column(arguments.task)] if task else None,
        tasks,
        task_index,
        y[:, 0] if task else y,
        classes,
        read_exposure(table, arguments.exposure) if arguments.exposure else None,
        table,
    )


def _rows_with_a_target(
    table: Table, goals: list[int], index: Array, exact: bool
) -> tuple[Table, Array]:
    for k in np.flatnonzero((index < 0).all(axis=0))[:1]:
        raise ValueError(f"The column {quoted(table.names[goals[k]])} has no values.")
    if (kept := index.max(axis=1) >= 0).all():
        return table, index
    if exact:
        place = table.place(kept.argmin(), goals[0])
        raise ValueError(f"{place}: the target is missing. Fill it in, or delete its row.")
    note(
        f"left out {(~kept).sum():,} of {len(kept):,} rows, which have no target; the first is "
        f"{table.grid.place(kept.argmin() + 1)}"
    )
    return table.only(kept), index[kept]


def _features(
    table: Table, columns: list[int], goals: list[int], arguments: Namespace
) -> tuple[Any, pd.DataFrame]:
    """X, and a frame that also holds the numeric targets, since all share one decimal mark."""
    exact = arguments.command == "check"
    categories = [] if exact else table.columns(arguments.categorical)
    for j in set(categories) - set(columns):
        raise ValueError(f"--categorical names {quoted(table.names[j])}, which is not a feature.")
    frame = table.frame(columns + goals, goals, categories)
    if not arguments.as_typed:
        suspects.require_no_total(table, frame)
    for j in columns:
        suspects.remark_on_feature(table.names[j], frame[j])
        if exact and frame[j].dtype == "category":
            name = quoted(table.names[j])
            raise ValueError(f"check needs numbers, but {name} holds text. Try --ignore {name}.")
        if frame[j].dtype == "category" and not arguments.as_typed:
            levels = Levels(list(frame[j].cat.categories), frame[j].cat.codes.to_numpy())
            suspects.require_one_spelling(table, j, levels)
        elif exact and frame[j].hasnans:
            table.numbers([j])  # It names the empty cell.
    X = frame[columns].set_axis([table.names[j] for j in columns], axis=1)
    return as_floats(X, "X") if exact else X, frame


def read_exposure(table: Table, name: str) -> pd.Series:
    exposure = table.numbers([j := table.column(name)])[:, 0]
    for i in np.flatnonzero(exposure <= 0)[:1]:
        raise ValueError(f"{table.place(i, j)}: an exposure must be above 0, not {exposure[i]:g}.")
    return pd.Series(np.log(exposure), name=f"log({table.names[j]})")


def is_mat(file: str) -> bool:
    return file.lower().endswith(".mat")


def mat_features(data: TaskData) -> list[str]:
    return [f"x{j + 1}" for j in range(data.n_features)]


def _from_mat(arguments: Namespace, loss: Loss | None) -> Dataset:
    from mtlcvx.datasets.matlab import read_mat

    names = arguments.features or [None], arguments.target or [None]
    others = (
        arguments.task,
        arguments.ignore,
        arguments.exposure,
        vars(arguments).get("categorical"),
    )
    if any(others) or max(map(len, names)) > 1:
        raise ValueError(
            "A .mat file has no columns to name. --features and --target name its cell arrays."
        )
    require_small(arguments.table)
    data = read_mat(arguments.table, names[0][0], names[1][0])
    (values, index), y, classes = encode(data.y), data.y, None
    if loss.classification if loss else len(values) == 2:
        classes, y = [f"{value:.15g}" for value in classes_of(values)], index.astype(float)
    elif loss is not None:
        read_targets(data, loss.parts(data.tasks))  # Names a target that the loss cannot take.
    classes, y = targets.oriented(classes, y, arguments.positive)
    tasks = list(map(str, data.tasks))
    return Dataset(data.X, mat_features(data), "task", tasks, data.task_index, y, classes)
