"""The features, tasks and targets that ``fit`` and ``check`` read from a table or a .mat file."""

import re
from argparse import Namespace
from dataclasses import dataclass, replace

import numpy as np

from mtlcvx.arrays import Array, Matrix
from mtlcvx.cli.labels import Names, key, tidy
from mtlcvx.cli.models import MODELS
from mtlcvx.cli.numbers import looks_numeric
from mtlcvx.cli.printing import listed, note, quoted
from mtlcvx.cli.reading import require_small
from mtlcvx.cli.table import Table, meaning, open_grid
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import is_natural
from mtlcvx.losses import Loss
from mtlcvx.problem.targets import read_targets

SUMMARY = re.compile(r"(grand |sub-? ?)?(totals?|sum|mean|average):?")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in the order of the file.

    Attributes
    ----------
    tasks, task_index : the labels in order, and each row's position among them
    y : numbers or, if there are ``classes``, -1 for the first and +1 for the second
    dates : the features that were written as dates
    """

    X: Matrix
    features: list[str]
    task_column: str
    tasks: list[str]
    task_index: Array
    y: Array
    classes: list[str] | None
    dates: tuple[str, ...] = ()

    def __str__(self) -> str:
        sizes = f"{len(self.y):,} rows, {len(self.tasks):,} tasks, {len(self.features):,} features"
        if self.classes is None:
            return f"{sizes}; the target is a number"
        negative, positive = map(quoted, self.classes)
        return f"{sizes}; the classes are {negative} (-1) and {positive} (+1)"


def read_dataset(arguments: Namespace, loss: Loss | None) -> Dataset:
    """With no ``loss`` to say otherwise, a target of two values is a class."""
    dataset = (_from_mat if is_mat(arguments.table) else _from_table)(arguments, loss)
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


def _from_table(arguments: Namespace, loss: Loss | None) -> Dataset:
    if arguments.task is None or arguments.target is None:
        raise ValueError("Name the table's columns with --task and --target.")
    named = [arguments.task, arguments.target]
    table = Table(open_grid(arguments.table, named, arguments))
    taken = table.columns(named + arguments.ignore)
    features = arguments.features or table.other_columns(taken)
    if not features:
        raise ValueError(f"{arguments.table} has no column left for the features.")
    task, target, *columns = table.columns(named + features)

    tasks, task_index = table.labels(task)
    if not arguments.as_typed:
        _require_distinct_tasks(table, task, tasks, task_index)
    for j in columns:
        _remark_on_feature(table, j)
    classes, y = _classes(table, target, loss)
    X = table.numbers(columns if classes else [*columns, target])
    if not arguments.as_typed:
        require_no_total(table, X)
    if not classes:
        X, y = X[:, :-1], X[:, -1]
    if loss is not None:
        outside, wanted = loss.outside_domain(y)
        for i in np.flatnonzero(outside)[:1]:
            place = table.place(i, target)
            raise ValueError(f"{place}: the {loss.name} loss needs {wanted}, not {y[i]:g}.")
    features = [table.names[j] for j in columns]
    classes, y = _oriented(classes, y, arguments.positive)
    dates = tuple(table.names[j] for j in columns if table.holds_dates(j))
    return Dataset(X, features, table.names[task], tasks, task_index, y, classes, dates)


def is_mat(file: str) -> bool:
    return file.lower().endswith(".mat")


def mat_features(data: TaskData) -> list[str]:
    return [f"x{j + 1}" for j in range(data.n_features)]


def require_no_total(table: Table, X: Array) -> None:
    above, last = X[:-1], X[-1]
    # Among zeros and ones, a row may equal the sum of the others by chance.
    telling = ((above != 0).sum(axis=0) >= 4) & (last != 0)
    if telling.any() and np.allclose(above.sum(axis=0), last, rtol=1e-4, atol=0):
        raise ValueError(
            f"{table.grid.place(len(X))} is the sum of the rows above it. Delete it or, if it is "
            "data, pass --as-typed."
        )


def _from_mat(arguments: Namespace, loss: Loss | None) -> Dataset:
    from mtlcvx.datasets.matlab import read_mat

    if arguments.task or arguments.target or arguments.features or arguments.ignore:
        raise ValueError("A .mat file has cell arrays X and Y, and no columns to name.")
    require_small(arguments.table)
    data = read_mat(arguments.table)
    features = mat_features(data)
    values, y, classes = np.unique(data.y), data.y, None
    if len(values) == 2 and (loss is None or loss.classification):
        classes, y = [f"{value:.15g}" for value in values], np.where(y == values[1], 1.0, -1.0)
    elif loss is not None and loss.classification:
        raise ValueError(
            f"The {loss.name} loss needs two classes, but Y has {len(values):,} values."
        )
    elif loss is not None:
        read_targets(data, loss.parts(data.tasks))  # Names a target that the loss cannot take.
    classes, y = _oriented(classes, y, arguments.positive)
    return Dataset(
        data.X, features, "task", list(map(str, data.tasks)), data.task_index, y, classes
    )


def _classes(table: Table, column: int, loss: Loss | None) -> tuple[list[str] | None, Array]:
    """Two classes and each row's sign, or None if the target is to be read as numbers."""
    if len(set(table.text(column))) > 20 if loss is None else not loss.classification:
        return None, np.empty(0)
    found, index = table.classes(column)
    counts, name = np.bincount(index), quoted(table.names[column])
    if len(found) == 2:
        return found, 2.0 * index - 1
    if len(found) == 1:
        raise ValueError(f"The column {name} holds only {quoted(found[0])}: nothing to learn.")
    rarest, numeric = counts.argmin(), np.array([looks_numeric(label) for label in found])
    place = table.place((index == rarest).argmax(), column)
    if loss is None and numeric.sum() > 2:
        if len(found) == 3 == numeric.sum():
            note(f"{name} holds {listed(found)}, so it is read as a number and not as a class")
        return None, np.empty(0)
    raise ValueError(
        f"{place}: {quoted(found[rarest])} is one of {len(found):,} classes ({listed(found, 6)}), "
        "but a classifier needs two."
    )


def _oriented(
    classes: list[str] | None, y: Array, positive: str | None
) -> tuple[list[str] | None, Array]:
    if positive is None or (classes and meaning(positive) == meaning(classes[1])):
        return classes, y
    if not classes or meaning(positive) != meaning(classes[0]):
        raise ValueError(f"--positive {positive} is not a class ({listed(classes or ['none'])}).")
    return classes[::-1], -y


def _require_distinct_tasks(table: Table, column: int, tasks: list[str], index: Array) -> None:
    sizes, first_with = np.bincount(index), dict[float | str, int]()
    for t, label in enumerate(tasks):
        twin = first_with.setdefault(meaning(label), t)
        if sizes[t] == 1 and SUMMARY.fullmatch(key(label)):
            raise ValueError(
                f"{table.place((index == t).argmax(), column)}: {quoted(label)} looks like a "
                "summary of the other rows. Delete it or, if it is a task, pass --as-typed."
            )
        if twin != t and key(label) == key(tasks[twin]):
            rare, common = sorted((t, twin), key=lambda k: sizes[k])
            raise ValueError(
                f"{table.place((index == rare).argmax(), column)}: {quoted(tasks[rare])} differs "
                f"from {quoted(tasks[common])} only in case or a mark. Spell them alike or, if "
                "they are two tasks, pass --as-typed."
            )
        if twin != t:
            note(f"{quoted(tasks[twin])} and {quoted(label)} are taken as two tasks")
    if lone := [label for label, size in zip(tasks, sizes, strict=True) if size == 1]:
        note(f"these tasks have only one row, so check their spelling: {listed(lone)}")


def _remark_on_feature(table: Table, column: int) -> None:
    cells, name = table.text(column), quoted(table.names[column])
    if table.holds_dates(column):
        note(f"the feature {name} is read as seconds since 1970; to leave it out, pass --ignore")
    elif not any(looks_numeric(cell) or key(cell) in ("true", "false") for cell in cells):
        raise ValueError(
            f"{table.place(0, column)}: {quoted(cells[0])} is not a number, nor is any cell below "
            f"it. If the column is not a feature, pass --ignore {name}. If it holds dates, write "
            "them as 2024-01-31."
        )
    start = cells[0].strip()
    if start in ("0", "1") and len(cells) > 4:
        counted = (cell.strip() == str(k) for k, cell in enumerate(cells, int(start)))
        if all(counted):
            note(f"the feature {name} just counts the rows; to leave it out, pass --ignore {name}")
