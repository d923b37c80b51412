"""What the generators return."""

from dataclasses import dataclass

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Training and test data of tasks whose true relations are known.

    Attributes
    ----------
    train : TaskData
        The training rows. Classes are -1 and +1.
    test : TaskData
        Other rows of the same tasks.
    clusters : array of shape (n_tasks,)
        The true group of each of ``train.tasks``, numbered from 0.
    W : array of shape (n_features, n_tasks) or None
        The true weights, if there are any.
    validation : TaskData or None
        More held-out rows, if they were asked for.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_clusters=2)
    >>> print(tasks.test, tasks.clusters)
    TaskData(600 rows, 10 dense features, 6 tasks) [0 0 0 1 1 1]
    """

    train: TaskData
    test: TaskData
    clusters: Array
    W: Array | None = None
    validation: TaskData | None = None
