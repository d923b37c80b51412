"""Small seeded data sets, each of a kind that trips some solver."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from mtlcvx.arrays import Array, Matrix
from mtlcvx.data import TaskData
from mtlcvx.losses import Loss


class Shape(NamedTuple):
    """The tasks' sizes, the number of features, a change to X and y, and factors on the weights."""

    sizes: tuple[int, ...]
    n_features: int
    distort: Callable[[Array, Array, Array], tuple[Matrix, Array]] = lambda X, y, task: (X, y)
    row_factors: Callable[[TaskData, int], Array] = lambda data, seed: np.ones(data.n_rows)
    target_decades: float = 0.0  # How far apart the tasks' units are, where the loss allows units.

    def data(self, classes: bool, seed: int) -> TaskData:
        """Tasks in two related groups, with their rows shuffled."""
        rng, T, D = np.random.default_rng(seed), len(self.sizes), self.n_features
        task = np.repeat(np.arange(T), self.sizes)
        weights = rng.normal(size=(2, D))[np.arange(T) % 2] + 0.4 * rng.normal(size=(T, D))
        X = rng.normal(size=(len(task), D))
        y = np.sum(X * weights[task], axis=1) / np.sqrt(D) + rng.normal(0.2, 0.5, len(task))
        X, y = self.distort(X, y, task)
        order = rng.permutation(len(task))
        return TaskData(
            X[order], (np.where(y > 0, 1.0, -1.0) if classes else y)[order], task[order]
        )


def suitable_targets(loss: Loss, y: Array) -> Array:
    """Real targets as the first kind that the loss takes: counts, positive numbers or shares."""
    if loss.classification:
        return np.where(y > 0, 1.0, -1.0)
    counts = np.floor(np.exp(-y))  # They are all zero where the classes would all be +1.
    for targets in (y, counts, np.exp(y), expit(y)):
        if not loss.outside_domain(targets)[0].any():
            return targets
    raise ValueError(f"The {loss.name} loss takes none of the usual kinds of target.")


def _thinned(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    return sparse.csr_array(X * (np.abs(X) > 1.3)), y


def _repeated(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    X[task == 1], y[task == 1] = X[task == 0], y[task == 0]
    X[:, 1] = X[:, 0]
    return X, y


def _emptied(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    y[task == 1] = np.abs(y[task == 1])
    X[task == 2], X[:, 0] = 0.0, 0.0
    return X, y


def _uneven_features(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    return X * np.logspace(-2, 2, X.shape[1]), y


def _uneven_tasks(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    return X * np.logspace(-1, 1, task.max() + 1)[task, None], y


def _rare_positives(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    return X, y - np.quantile(y, 0.8)


def _off_centre(X: Array, y: Array, task: Array) -> tuple[Matrix, Array]:
    return X * np.linspace(0.5, 2, X.shape[1]) + 1, y + 0.3 * task


def _random_factors(data: TaskData, seed: int) -> Array:
    return np.random.default_rng(seed).choice([0.0, 0.2, 1.0, 1.0, 4.0], data.n_rows)


def _balancing_factors(data: TaskData, seed: int) -> Array:
    """Class weights that give the positive and the negative targets equal totals."""
    positive = data.y > 0
    return 0.5 / np.where(positive, positive.mean(), 1 - positive.mean())


SHAPES = {
    "tall": Shape((14, 31, 20, 25), 5),
    "wide": Shape((4, 7, 5, 6), 30),
    "sparse": Shape((6, 9, 5, 8), 30, _thinned),
    "many_tasks": Shape((9, 12, 7, 15, 10, 8, 11), 3),  # The task matrix is singular.
    "one_task": Shape((20,), 4),
    "one_feature": Shape((10, 16, 12), 1),
    "repeats": Shape((12, 12, 17), 4, _repeated),  # Two equal tasks and two equal features.
    "degenerate": Shape((1, 6, 8, 15), 5, _emptied),  # One row, one class, and zeros in X.
    "uneven_features": Shape((14, 22, 18), 5, _uneven_features),
    "uneven_tasks": Shape((14, 22, 18), 4, _uneven_tasks),
    "weighted": Shape((14, 31, 20), 4, row_factors=_random_factors),
    "class_weights": Shape((30, 45, 24), 4, _rare_positives, _balancing_factors),
    "uneven_sizes": Shape((2, 300, 9, 60), 3),
    "uneven_targets": Shape((16, 21, 13), 4, target_decades=3),
    "off_centre": Shape((18, 26, 15), 4, _off_centre),
}
