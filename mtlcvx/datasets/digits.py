"""Related tasks made from the handwritten digits that scikit-learn ships."""

import numpy as np

from mtlcvx.arrays import require_counts
from mtlcvx.data import TaskData
from mtlcvx.datasets.benchmark import Benchmark
from mtlcvx.datasets.preparing import split

# The digits that answer each question with yes.
QUESTIONS = {"even": (0, 2, 4, 6, 8), "large": (5, 6, 7, 8, 9), "round": (0, 3, 6, 8, 9)}


def make_digit_tasks(
    tasks_per_group: int = 4,
    n_train: int = 20,
    *,
    n_validation: int = 0,
    n_components: int | None = 16,
    seed: int | None = 0,
) -> Benchmark:
    """Make three groups of tasks from the handwritten digits that come with scikit-learn.

    The groups ask whether a digit is even, large (5 to 9), or round (0, 3, 6, 8, 9). The 1,797
    images are dealt out equally, so no two tasks see the same one. The features are centred on the
    training rows and scaled so that a row has a length of about 1. No intercept is needed.

    Parameters
    ----------
    tasks_per_group : int
        The number of tasks that ask each question.
    n_train, n_validation : int
        The number of rows per task in each set. A task's other images are its test set.
    n_components : int or None
        The number of principal components of the training images to keep. None keeps the 64 pixels.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data, with the true clusters.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> print(datasets.make_digit_tasks(tasks_per_group=2).train.tasks)
    ['even 1' 'even 2' 'large 1' 'large 2' 'round 1' 'round 2']
    """
    from sklearn.datasets import load_digits
    from sklearn.decomposition import PCA

    require_counts(tasks_per_group=tasks_per_group, n_train=n_train)
    require_counts(0, n_validation=n_validation)
    images, digits = load_digits(return_X_y=True)
    clusters = np.arange(len(QUESTIONS)).repeat(tasks_per_group)
    size = len(digits) // len(clusters)
    if n_train + n_validation >= size:
        raise ValueError(
            f"Each of the {len(clusters)} tasks has {size} images, so n_train + n_validation = "
            f"{n_train + n_validation} leaves none for testing."
        )

    most = min(images.shape[1], n_train * len(clusters))
    if n_components is not None and n_components not in range(1, most + 1):
        raise ValueError(f"n_components must be None or from 1 to {most}, got {n_components!r}.")

    rows = np.random.default_rng(seed).permutation(len(digits))[: size * len(clusters)]
    answers = np.array([np.isin(np.arange(10), yes) for yes in QUESTIONS.values()])
    y = np.where(answers[clusters.repeat(size), digits[rows]], 1.0, -1.0)
    width = len(str(tasks_per_group))
    names = [f"{name} {k + 1:0{width}}" for name in QUESTIONS for k in range(tasks_per_group)]
    data = TaskData(images[rows], y, np.repeat(names, size))

    sizes = np.array([n_train, size - n_train - n_validation, n_validation])
    train, test, *validation = parts = split(data, sizes[sizes > 0] / size, seed)
    mean = train.X.mean(axis=0)
    if n_components is None:
        directions = np.eye(64)
        features = [f"row {i + 1}, column {j + 1}" for i, j in np.ndindex(8, 8)]
    else:
        directions = PCA(n_components, svd_solver="full").fit(train.X).components_.T
        features = [f"component {k + 1}" for k in range(n_components)]
    length = np.sqrt((train.X @ directions).var(axis=0).sum())
    for part in parts:
        part.X, part.feature_names = (part.X - mean) @ directions / length, features
    return Benchmark(train, test, clusters, validation=validation[0] if validation else None)
