"""Related tasks made from the handwritten digits that scikit-learn ships."""

import numpy as np

from mtlcvx.data import TaskData
from mtlcvx.datasets.benchmark import Benchmark, require_counts
from mtlcvx.datasets.preparing import split

# The digits that answer each question with yes.
QUESTIONS = {"even": (0, 2, 4, 6, 8), "large": (5, 6, 7, 8, 9), "round": (0, 3, 6, 8, 9)}


def make_digit_tasks(
    tasks_per_group: int = 4,
    n_train: int = 20,
    *,
    n_validation: int = 0,
    pool: int = 2,
    seed: int | None = 0,
) -> Benchmark:
    """Tasks in three groups: is the digit even, is it large (5 to 9), is it round (0, 3, 6, 8, 9)?

    The 1,797 images are dealt out equally, so no two tasks see the same one. What a task does not
    use for training or validation is its test set. Features are centred on the training rows and
    scaled so that a row has a length of about 1: no intercept is needed.

    Parameters
    ----------
    n_train, n_validation : rows a task
    pool : average squares of this side: 1 keeps all 64 pixels, 2 leaves 16 features and 4 leaves 4
    """
    from sklearn.datasets import load_digits

    require_counts(tasks_per_group=tasks_per_group, n_train=n_train, pool=pool)
    require_counts(0, n_validation=n_validation)
    if pool not in (1, 2, 4):
        raise ValueError(f"pool must be 1, 2 or 4, got {pool!r}.")
    images, digits = load_digits(return_X_y=True)
    clusters = np.arange(len(QUESTIONS)).repeat(tasks_per_group)
    size = len(digits) // len(clusters)
    if n_train + n_validation >= size:
        raise ValueError(
            f"Each of the {len(clusters)} tasks has {size} images, so n_train + n_validation = "
            f"{n_train + n_validation} leaves none for testing."
        )

    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(digits))[: size * len(clusters)]
    side = 8 // pool
    X = images[rows].reshape(-1, side, pool, side, pool).mean(axis=(2, 4)).reshape(len(rows), -1)
    answers = np.array([np.isin(np.arange(10), yes) for yes in QUESTIONS.values()])
    y = np.where(answers[clusters.repeat(size), digits[rows]], 1.0, -1.0)
    width = len(str(tasks_per_group))
    names = [f"{name} {k + 1:0{width}}" for name in QUESTIONS for k in range(tasks_per_group)]
    data = TaskData(X, y, np.repeat(names, size))
    data.feature_names = [f"row {i + 1}, column {j + 1}" for i, j in np.ndindex(side, side)]

    sizes = np.array([n_train, size - n_train - n_validation, n_validation])
    train, test, *validation = parts = split(data, sizes[sizes > 0] / size, seed)
    mean, length = train.X.mean(axis=0), np.sqrt(train.X.var(axis=0).sum())
    for part in parts:
        part.X = (part.X - mean) / length
    return Benchmark(train, test, clusters, validation=validation[0] if validation else None)
