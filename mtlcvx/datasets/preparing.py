"""Splitting tasks into parts, and scaling features without looking at held-out rows."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, as_floats, encode
from mtlcvx.data import TaskData


def split(
    data: TaskData, fractions: float | Sequence[float] | Array = 0.5, seed: int | None = 0
) -> tuple[TaskData, ...]:
    """Divide each task's rows at random, keeping its classes in proportion.

    Targets count as classes if they take two values or are not numbers. A rare class goes to the
    first part before the others.

    Parameters
    ----------
    data : TaskData
        The data. Every task that has rows needs at least one per part.
    fractions : float or sequence of float
        The size of each part. If they sum to less than 1, the rest is a last part. So ``0.1`` gives
        two parts, and ``(0.5, 0.25)`` three.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    tuple of TaskData
        The parts. Each holds every task, so a column of W means the same in all of them.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> train, test = datasets.split(datasets.make_clustered(n_tasks=3).train, 0.75)
    >>> print(train.task_sizes, test.task_sizes)
    [15 15 15] [5 5 5]
    """
    shares = np.atleast_1d(as_floats(fractions, "fractions"))
    rest = 1 - shares.sum()
    if shares.ndim != 1 or not (shares.size and (shares > 0).all() and rest > -1e-9):
        raise ValueError(f"fractions must be positive and sum to at most 1, got {fractions!r}.")
    if rest > 1e-9:
        shares = np.append(shares, rest)
    sizes = data.task_sizes
    for t in np.flatnonzero((sizes > 0) & (sizes < len(shares)))[:1]:
        raise ValueError(
            f"Task {data.tasks.tolist()[t]!r} has too few rows ({sizes[t]}) "
            f"for {len(shares)} parts."
        )

    # Line up each task's rows class by class, the rarest first, and deal them out.
    values, target = encode(data.y)
    if len(values) > 2 and all(isinstance(value, int | float) for value in values.tolist()):
        target = np.zeros_like(target)
    _, group, count = np.unique(
        data.task_index * len(values) + target, return_inverse=True, return_counts=True
    )
    shuffle = np.random.default_rng(seed).permutation(data.n_rows)
    order = np.lexsort((shuffle, group, count[group], data.task_index))
    position = np.arange(data.n_rows) - (sizes.cumsum() - sizes).repeat(sizes)
    part = np.empty(data.n_rows, dtype=int)
    part[order] = _dealing_order(shares, sizes.max())[position]
    return tuple(data.subset(part == p) for p in range(len(shares)))


def _dealing_order(shares: Array, n_rows: int) -> Array:
    """Which part takes each row in turn: one each to begin with, then in step with the shares."""
    due = (np.arange(n_rows) + 0.5) / shares[:, None]
    due[:, 0] = 0.0
    return np.argsort(due, axis=None, kind="stable")[:n_rows] // n_rows


def standardize(train: TaskData, *others: TaskData, constant: bool = False) -> tuple[TaskData, ...]:
    """Give each feature mean 0 and variance 1 in the training data, and scale other data alike.

    Sparse features are scaled but not centred, so they stay sparse. A feature that is constant in
    the training data is left alone, since it may be the intercept.

    Parameters
    ----------
    train : TaskData
        The data from which the means and the variances are taken.
    *others : TaskData
        More data to scale in the same way, such as a test set.
    constant : bool
        Whether to append a feature that is always 1, which acts as a penalised intercept.

    Returns
    -------
    tuple of TaskData
        Scaled copies, with ``train`` first.

    Examples
    --------
    >>> from mtlcvx import TaskData, datasets
    >>> train = TaskData([[10.0], [30.0]], [0.0, 1.0], ["a", "a"])
    >>> train, test = datasets.standardize(train, TaskData([[40.0]], [1.0], ["a"]))
    >>> print(train.X.ravel(), test.X.ravel())
    [-1.  1.] [2.]
    """
    from sklearn.preprocessing import StandardScaler

    parts = (train, *others)
    for part in parts:
        if part.feature_map is not None:
            raise ValueError("Standardize the data before passing it through a kernel.")
        named = part.feature_names is not None and train.feature_names is not None
        if part.n_features != train.n_features or (
            named and part.feature_names != train.feature_names
        ):
            raise ValueError("The other data must have the same columns as train.")
    seen = train.X[np.unique(train.row_index)] if train.shared else train.X
    scaler = StandardScaler(with_mean=False).fit(seen)
    centre = not any(sparse.issparse(part.X) for part in parts)
    shift = np.where(np.ptp(seen, axis=0) > 0, scaler.mean_, 0.0) if centre else None

    def scaled(data: TaskData) -> TaskData:
        data = copy(data)
        data.X = scaler.transform(data.X if shift is None else data.X - shift)
        if constant:
            blocks = [data.X, np.ones((data.X.shape[0], 1))]
            is_sparse = sparse.issparse(data.X)
            data.X = sparse.hstack(blocks, format="csr") if is_sparse else np.hstack(blocks)
            if data.feature_names is not None:
                data.feature_names = [*data.feature_names, "constant"]
        return data

    return tuple(map(scaled, parts))
