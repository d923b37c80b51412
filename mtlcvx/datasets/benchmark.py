"""What the generators return."""

from dataclasses import dataclass

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Tasks whose relations are known.

    Attributes
    ----------
    train, test : the same tasks, on different rows
    clusters : the true group of each of ``train.tasks``, numbered from 0
    W : the true weights, of shape (n_features, n_tasks), where there are any
    validation : more held-out rows, where they were asked for
    """

    train: TaskData
    test: TaskData
    clusters: Array
    W: Array | None = None
    validation: TaskData | None = None
