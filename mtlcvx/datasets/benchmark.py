"""What the generators return, and the check of the counts that they take."""

from dataclasses import dataclass
from numbers import Integral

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


def require_counts(least: int = 1, **counts: object) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= least):
            raise ValueError(f"{name} must be a whole number >= {least}, got {count!r}.")
