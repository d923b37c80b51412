"""The papers' toy problems, and a general generator of clustered tasks."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.linalg import norm
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, require_counts, require_non_negative
from mtlcvx.data import TaskData
from mtlcvx.datasets.benchmark import Benchmark


def make_two_groups(
    n_train: int = 10,
    n_test: int = 200,
    *,
    n_validation: int = 0,
    margin: float = 0.0,
    seed: int | None = 0,
) -> Benchmark:
    """Generate the toy of the MTRL paper: two groups of four classifiers, with four features.

    Each task's weights are one of two orthonormal vectors, plus noise. The features are Gaussian,
    and the labels alternate.

    Parameters
    ----------
    n_train, n_test, n_validation : int
        The number of rows per task in each set. With ``n_validation=0`` there is no validation set.
    margin : float
        No row is closer than this to its task's boundary.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data, with the true clusters and weights.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> tasks = datasets.make_two_groups()
    >>> print(tasks.train, tasks.clusters)
    TaskData(80 rows, 4 dense features, 8 tasks) [0 0 0 0 1 1 1 1]
    """
    from scipy.stats import truncnorm

    require_non_negative(margin=margin)
    rng = np.random.default_rng(seed)
    clusters = np.repeat([0, 1], 4)
    W = _weights_around_centres(clusters, n_features=4, spread=0.2, rng=rng)

    def draw(task: Array, position: Array) -> tuple[Array, Array]:
        w, y = W.T[task], np.where(position % 2 == 0, 1.0, -1.0)
        X = rng.standard_normal(w.shape)
        distance = truncnorm.rvs(margin, np.inf, size=len(y), random_state=rng)
        return X + (y * distance - np.vecdot(X, w))[:, None] * w, y

    return _sample(draw, clusters, W, n_train, n_test, n_validation)


def make_xor(
    n_train: int = 4, n_test: int = 100, *, n_validation: int = 0, seed: int | None = 0
) -> Benchmark:
    """Generate the XOR toy of the ASAP-MT paper: 11 tasks with w = (0, 1) and 9 with w = (0, -1).

    The first group lies to the right of the origin and the second to the left.

    Parameters
    ----------
    n_train, n_test, n_validation : int
        The number of rows per task in each set. With ``n_validation=0`` there is no validation set.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data, with the true clusters and weights.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import datasets
    >>> print(np.bincount(datasets.make_xor().clusters))
    [11  9]
    """
    return _plane_toy([(0, 1), (0, -1)], [(1, 0), (-1, 0)], (n_train, n_test, n_validation), seed)


def make_plus(
    n_train: int = 4, n_test: int = 100, *, n_validation: int = 0, seed: int | None = 0
) -> Benchmark:
    """Generate the PLUS toy of the ASAP-MT paper: 11 tasks with w = (1, 0) and 9 with w = (0, 1).

    Parameters
    ----------
    n_train, n_test, n_validation : int
        The number of rows per task in each set. With ``n_validation=0`` there is no validation set.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data, with the true clusters and weights.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> datasets.make_plus().train
    TaskData(80 rows, 2 dense features, 20 tasks)
    """
    return _plane_toy([(1, 0), (0, 1)], [(0, 0), (0, 0)], (n_train, n_test, n_validation), seed)


def make_clustered(
    n_tasks: int = 12,
    n_features: int = 10,
    n_clusters: int = 3,
    *,
    n_train: int | Sequence[int] = 20,
    n_test: int | Sequence[int] = 100,
    n_validation: int | Sequence[int] = 0,
    regression: bool = False,
    spread: float = 0.1,
    noise: float = 0.1,
    density: float | None = None,
    seed: int | None = 0,
) -> Benchmark:
    """Generate linear tasks whose weights, of length 1, gather around a few centres.

    The centres are orthonormal if there are no more of them than features. A target is
    ``x . w + noise * N(0, 1)``, where ``x . w`` has variance 1, or the sign of that.

    Parameters
    ----------
    n_tasks, n_features, n_clusters : int
        The numbers of tasks, of features and of centres.
    n_train, n_test, n_validation : int or sequence of int
        The number of rows per task in each set: one number, or one for each task. With
        ``n_validation=0`` there is no validation set.
    regression : bool
        Whether the targets are real numbers. Otherwise they are the classes -1 and +1.
    spread : float
        The typical distance of a task's weights from their centre.
    noise : float
        The standard deviation of the noise in the targets.
    density : float, optional
        The fraction of features that are present in each row of a sparse X. By default X is dense.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data, with the true clusters and weights.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> tasks = datasets.make_clustered(n_tasks=6, n_features=5, n_clusters=3, n_train=15)
    >>> print(tasks.train, tasks.clusters)
    TaskData(90 rows, 5 dense features, 6 tasks) [0 0 1 1 2 2]
    """
    require_counts(n_tasks=n_tasks, n_features=n_features, n_clusters=n_clusters)
    require_non_negative(spread=spread, noise=noise)
    if n_clusters > n_tasks:
        raise ValueError(f"n_clusters is {n_clusters}, more than the {n_tasks} tasks.")
    if density is not None and not 0 < density <= 1:
        raise ValueError(f"density must be in (0, 1] or None, got {density!r}.")
    rng = np.random.default_rng(seed)
    clusters = np.arange(n_tasks) * n_clusters // n_tasks
    W = _weights_around_centres(clusters, n_features, spread, rng)

    def draw(task: Array, position: Array) -> tuple[Matrix, Array]:
        shape = (len(task), n_features)
        X: Matrix
        if density is None:
            X = rng.standard_normal(shape)
            scores = np.vecdot(X, W.T[task])
        else:
            X = sparse.random_array(
                shape, density=density, rng=rng, data_sampler=rng.standard_normal
            ) / np.sqrt(density)
            scores = np.bincount(X.row, X.data * W[X.col, task[X.row]], minlength=len(task))
        y = scores + noise * rng.standard_normal(len(task))
        return X, y if regression else np.where(y >= 0, 1.0, -1.0)

    return _sample(draw, clusters, W, n_train, n_test, n_validation)


def _weights_around_centres(
    clusters: Array, n_features: int, spread: float, rng: np.random.Generator
) -> Array:
    centres = rng.standard_normal((n_features, clusters.max() + 1))
    if centres.shape[1] <= n_features:
        centres = np.linalg.qr(centres).Q
    W = (centres / norm(centres, axis=0))[:, clusters]
    W += spread / np.sqrt(n_features) * rng.standard_normal(W.shape)
    return W / norm(W, axis=0)


def _plane_toy(
    weights: list[tuple[int, int]],
    shifts: list[tuple[int, int]],
    sizes: tuple[int, int, int],
    seed: int | None,
) -> Benchmark:
    rng = np.random.default_rng(seed)
    clusters = np.repeat([0, 1], [11, 9])
    W, shift = np.array(weights, float)[clusters].T, np.array(shifts)[clusters]

    def draw(task: Array, position: Array) -> tuple[Array, Array]:
        w, y = W.T[task], np.where(position % 2 == 0, 1.0, -1.0)
        X = y[:, None] * w + 0.25 * rng.standard_normal(w.shape)
        overshoot = np.minimum(y * np.vecdot(X, w), 0.0)  # Reflect points on the wrong side.
        return X - 2 * (y * overshoot)[:, None] * w + shift[task], y

    return _sample(draw, clusters, W, *sizes)


def _sample(
    draw: Callable[[Array, Array], tuple[Matrix, Array]],
    clusters: Array,
    W: Array,
    n_train: int | Sequence[int],
    n_test: int | Sequence[int],
    n_validation: int | Sequence[int],
) -> Benchmark:
    """Call ``draw`` with each row's task and its position in that task, for each part."""
    n_tasks = len(clusters)

    def part(name: str, sizes: int | Sequence[int]) -> TaskData:
        if np.shape(sizes) not in ((), (n_tasks,)):
            raise ValueError(f"{name} must be one number or {n_tasks}, one for each task.")
        counts = np.broadcast_to(sizes, n_tasks)
        require_counts(1, **{name: counts.min().item()})
        task = np.arange(n_tasks).repeat(counts)
        return TaskData(*draw(task, np.arange(len(task)) - task.searchsorted(task)), task)

    train, test = part("n_train", n_train), part("n_test", n_test)
    validation = part("n_validation", n_validation) if np.any(n_validation) else None
    return Benchmark(train, test, clusters, W, validation)
