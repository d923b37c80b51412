"""Between a user's y and the numbers that each task's loss takes, in both directions."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from mtlcvx.arrays import Array, as_floats, encode
from mtlcvx.data import TaskData
from mtlcvx.linalg.bisection import bisect, enclose
from mtlcvx.losses import Loss
from mtlcvx.losses.by_task import risk_of
from mtlcvx.losses.risk import Rows
from mtlcvx.problem.targets import read_targets

Parts: TypeAlias = list[tuple[Loss, Array]]  # As from `Loss.parts`.
# By the position of each task that classifies among a regressor's: its two labels, negative first.
TaskClasses: TypeAlias = dict[int, list[Any]]

MAX_CLASSES = 200


def tasks_with(parts: Parts, trait: str) -> Array:
    """For each task, whether its loss has the trait."""
    return np.any([tasks & bool(getattr(loss, trait)) for loss, tasks in parts], axis=0)


def part_of(parts: Parts) -> Array:
    """For each task, the position of its loss among the parts."""
    return np.argmax([tasks for _, tasks in parts], axis=0)


def in_place(data: TaskData, kept: Array) -> TaskData:
    """A subset whose rows keep their numbers, so that an error names the user's own."""
    data = copy(data)
    data.shared = True  # A shared X is never cut down.
    return data.subset(kept)


def learn_targets(
    data: TaskData, parts: Parts, pairs: Sequence[tuple[Any, Any]] = ()
) -> tuple[Array, TaskClasses]:
    """The checked targets, and the classes of the tasks that classify.

    A task that lacks a class takes it from the other tasks, or from the ``pairs`` of earlier ones.
    """
    classifies = tasks_with(parts, "classification")
    labelled = classifies[data.task_index]
    seen: dict[int, set[Any]] = {t: set() for t in np.flatnonzero(classifies).tolist()}
    for t, label in zip(data.task_index[labelled].tolist(), data.y[labelled].tolist(), strict=True):
        seen[t].add(label)
    known = {frozenset(pair) for pair in (*pairs, *seen.values()) if len(pair) == 2}
    classes = {}
    for t, own in seen.items():
        fitting = [own] if len(own) == 2 else [set(pair) for pair in known if own <= pair]
        if len(fitting) != 1:
            raise ValueError(
                f"The task {data.tasks.tolist()[t]!r} has a loss for two classes, but its y has "
                f"{len(own)}"
                + (", and the other tasks do not tell which are meant." if len(own) < 2 else ".")
            )
        classes[t] = encode(np.fromiter(fitting[0], dtype=object))[0].tolist()
    return known_targets(data, parts, classes), classes


def known_targets(data: TaskData, parts: Parts, classes: TaskClasses) -> Array:
    """The checked targets of new rows, with the classes that were learned."""
    y = data.y.astype(object) if classes else data.y
    for i in np.flatnonzero(np.isin(data.task_index, list(classes))):
        if y[i] not in (pair := classes[data.task_index[i]]):
            raise ValueError(
                f"y holds {y[i]!r} in row {data.row_index[i]}, but its task's classes are {pair}."
            )
        y[i] = 2.0 * pair.index(y[i]) - 1
    numbers = copy(data)
    numbers.y = as_floats(y, "y")
    return read_targets(numbers, parts)[1]


def classes_of(y: Array) -> Array:
    """The sorted labels of a classifier's targets."""
    classes, _ = encode(y)
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}.")
    if len(classes) > 2 and any(isinstance(x, float) and x % 1 for x in classes.tolist()):
        raise ValueError("Unknown label type: y is continuous. Use a regressor.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and each needs a fit of its own, so the limit is "
            f"{MAX_CLASSES}. If y is a quantity, use a regressor."
        )
    return classes


def class_index(y: Array, classes: Array) -> Array:
    """The position of each label among the classes."""
    distinct, index = encode(y)
    known = classes.tolist()
    for label in distinct.tolist():
        if label not in known:
            raise ValueError(f"y holds {label!r}, but the classes are {known}.")
    return np.array([known.index(label) for label in distinct.tolist()])[index]


def signs(y: Array, classes: Array) -> Array:
    """-1 for the first of two classes and +1 for the second."""
    return 2.0 * class_index(y, classes) - 1


def means(parts: Parts, f: Array, task: Array) -> Array:
    """What each f says about y, under the loss of its task."""
    y = np.empty(f.shape)
    for loss, tasks in parts:
        y[tasks[task]] = loss.mean(f[tasks[task]])
    return y


def with_labels(y: Array, f: Array, task: Array, classes: TaskClasses) -> Array:
    """The predictions y, with a class in place of a number for the tasks that classify."""
    if not classes:
        return y
    numbers = all(isinstance(label, int | float) for pair in classes.values() for label in pair)
    y = y.astype(float if numbers else object)
    labels = np.zeros((max(task.max(), *classes) + 1, 2), dtype=y.dtype)
    labels[list(classes)] = list(classes.values())
    return np.where(np.isin(task, list(classes)), labels[task, (f > 0).astype(int)], y)


def linked(parts: Parts, predicted: Array, task: Array) -> Array:
    """The reverse of `means`, with which a loss can score any model's predictions."""

    def excess(f: Array) -> Array:
        return means(parts, f, task) - predicted

    if not excess(predicted).any():
        return predicted
    return bisect(excess, *enclose(excess, np.zeros(len(task)), np.ones(len(task))))[1]


def explained(parts: Parts, rows: Rows, f: Array, group: Array) -> float:
    """D^2: the share of the best constant's loss that f removes, as a mean over the groups."""
    kept = rows.c > 0
    rows, f, (names, group) = rows.only(kept), f[kept], encode(group[kept])
    risk = risk_of(parts, rows)
    constant = risk.best_shifts(None, group, len(names))[0][group]
    left, whole = (np.bincount(group, risk.values(each) - risk.least) for each in (f, constant))
    first = rows.y[np.unique(group, return_index=True)[1]]
    defined = (np.bincount(group, rows.y != first[group]) > 0) & (whole > 0)
    # Where a constant leaves no loss, scikit-learn's R^2 is 1 for a perfect fit and otherwise 0.
    return float(np.where(defined, 1 - left / np.where(defined, whole, 1.0), left == 0).mean())
