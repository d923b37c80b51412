"""A user's y as the numbers that each task's loss takes."""

import numpy as np

from mtlcvx.arrays import Array, as_floats, encode, require_finite
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import class_signs
from mtlcvx.losses import Loss


def read_targets(data: TaskData, parts: list[tuple[Loss, Array]]) -> tuple[Array | None, Array]:
    """The classes, if all the tasks share them, and the targets, with classes as -1 and +1."""
    classifies = np.any([tasks & loss.classification for loss, tasks in parts], axis=0)
    labelled = classifies[data.task_index]
    classes, targets = None, np.zeros(data.n_rows)
    if labelled.all() and (len(parts) == 1 or len(encode(data.y)[0]) <= 2):
        classes, targets = class_signs(data)
    elif not labelled.any():
        targets = as_floats(data.y, "y")
    else:
        targets[~labelled] = as_floats(data.y[~labelled], "y")
        # Tasks that name their classes differently are read one at a time.
        together = len(encode(data.y[labelled])[0]) <= 2
        each = (data.task_index == t for t in np.unique(data.task_index[labelled]))
        for own in [labelled] if together else each:
            targets[own] = class_signs(data.subset(own))[1]
    require_finite(targets, "y")

    for loss, tasks in parts:
        own = tasks[data.task_index]
        outside, wanted = loss.outside_domain(targets[own])
        if outside.any():
            i = np.flatnonzero(own)[outside.argmax()]
            raise ValueError(
                f"y is {targets[i]:g} in row {data.row_index[i]} (task "
                f"{data.tasks.tolist()[data.task_index[i]]!r}), but the {loss.name} loss needs "
                f"{wanted}."
            )
    return classes, targets
