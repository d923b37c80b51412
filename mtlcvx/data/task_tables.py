"""A graph or a kernel among the tasks, given as a table that is labelled by task."""

from typing import Any

import numpy as np

from mtlcvx.arrays import Array, as_floats, as_labels, as_pandas
from mtlcvx.data.task_order import as_objects, find


def labelled(matrix: Any, tasks: Array) -> Any:
    """A table as a data frame with labels on both axes. Anything else is kept.

    Arrow and Polars tables have no index, and only text for names. Their rows are labelled by a
    first column or, if they are square, follow their columns.
    """
    frame = as_pandas(matrix)
    if frame is matrix or frame.ndim != 2:
        return frame
    spelled = {str(label).removesuffix(" 00:00:00"): label for label in as_objects(tasks)}
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_index(frame.columns[0])
        spelled = {str(label).removesuffix(" 00:00:00"): label for label in frame.index} | spelled
    elif frame.shape[1] == len(frame) and not spelled.keys().isdisjoint(frame.columns):
        frame.index = frame.columns
    else:
        return frame.to_numpy()
    whole = tasks.dtype.kind in "iu"

    def meant(name: Any) -> Any:
        number = whole and isinstance(name, str) and name.removeprefix("-").isdecimal()
        return int(name) if number else spelled.get(name, name)

    return frame.rename(index=meant, columns=meant)


def nodes(matrix: Any, tasks: Array) -> Array:
    """The tasks that a labelled matrix names. A plain matrix names none."""
    frame = labelled(matrix, tasks)
    return as_labels(list(frame.index), "The labels") if hasattr(frame, "loc") else tasks[:0]


def in_task_order(matrix: Any, tasks: Array, name: str) -> Any:
    """The matrix with a row and a column for each of ``tasks``. A plain one has them already."""
    frame = labelled(matrix, tasks)
    if not hasattr(frame, "loc"):
        return frame
    axes = [as_labels(list(axis), f"The labels of {name}") for axis in frame.axes]
    rows, columns = (find(tasks, labels) for labels in axes)
    for label in as_objects(tasks[np.minimum(rows, columns) < 0][:1]):
        raise ValueError(f"{name} has no row and column labelled {label!r}.")
    for axis in frame.axes:
        for label in axis[axis.duplicated()][:1]:
            raise ValueError(f"{name} repeats the label {label!r}.")
    linked = as_floats(frame, name) != 0
    for labels, links in zip(axes, (linked[:, columns], linked[rows].T), strict=True):
        for label in as_objects(labels[links.any(axis=1) & (find(labels, tasks) < 0)][:1]):
            raise ValueError(
                f"{name} links the task {label!r}, which has no rows, to others. To keep it, list "
                f"every task in all_tasks=. To leave it out, drop it from {name}."
            )
    return frame.iloc[rows, columns]
