"""The sentiment tasks of the ASAP-MT paper: does a review have at least so many stars?"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mtlcvx.arrays import (
    Array,
    Matrix,
    as_floats,
    as_labels,
    encode,
    require_counts,
    require_finite,
)
from mtlcvx.data import TaskData
from mtlcvx.datasets.benchmark import Benchmark
from mtlcvx.datasets.text import TextFeatures, tokens


def threshold_tasks(
    table: Any,
    *,
    domains: Sequence[Any] | None = None,
    thresholds: Sequence[float] = (2, 5),
    n_splits: int = 3,
    n_train: int = 64,
    n_validation: int = 32,
    n_test: int = 64,
    min_count: int = 2,
    seed: int | None = 0,
) -> Benchmark:
    """Turn star ratings into the sentiment tasks of the ASAP-MT paper.

    There is a task for each domain, threshold and split. A review is +1 if its stars reach the
    threshold, and -1 otherwise. The features count lower-case words and pairs of words, marked
    where they follow a negation. Their vocabulary and scales come from the training rows alone.

    Repeated texts are removed first. Each training review belongs to one task, and no review is in
    more than one of the training, validation and test sets. If a domain has too few reviews, its
    tasks share held-out ones, and their scores are then not independent.

    Parameters
    ----------
    table : data frame, or anything that makes one
        The reviews, with the columns ``domain``, ``stars`` and ``text``.
    domains : sequence, optional
        The domains to use; all by default.
    thresholds : sequence of float
        The numbers of stars from which a review is positive.
    n_splits : int
        The number of tasks for each domain and threshold.
    n_train, n_validation, n_test : int
        The number of rows per task in each set. ``n_validation`` may be 0.
    min_count : int
        Terms that occur less often than this in all the training rows are dropped.
    seed : int or None
        The random seed. None gives different results each time.

    Returns
    -------
    Benchmark
        The data. ``clusters`` holds the position of each task's threshold in ``thresholds``.

    Examples
    --------
    >>> from mtlcvx import datasets
    >>> table = [{"domain": "books", "stars": 1 + i % 5, "text": f"book {i}"} for i in range(60)]
    >>> tasks = datasets.threshold_tasks(table, n_splits=1, n_train=10, n_validation=5, n_test=5)
    >>> print(tasks.train.tasks)
    ['books >=2 #1' 'books >=5 #1']
    """
    require_counts(n_splits=n_splits, n_train=n_train, n_test=n_test, min_count=min_count)
    require_counts(0, n_validation=n_validation)
    domain_of, stars, texts = _columns(table)
    known = encode(domain_of)[0].tolist()
    domains = known if domains is None else [domains] if isinstance(domains, str) else list(domains)
    for name, values in (("domains", domains), ("thresholds", thresholds)):
        if not 0 < len(values) == len(set(values)):
            raise ValueError(f"{name} must hold one or more distinct values, got {values!r}.")
    for domain in domains:
        if domain not in known:
            raise ValueError(f"The table has no domain {domain!r}. It has: {known}.")
    for threshold in thresholds:
        if not stars.min() < threshold <= stars.max():
            raise ValueError(
                f"Threshold {threshold:g} leaves one class: stars run from {stars.min():g} to "
                f"{stars.max():g}."
            )

    rng = np.random.default_rng(seed)
    chosen = np.flatnonzero(np.any([domain_of == domain for domain in domains], axis=0))
    distinct = _without_repeats(chosen, texts)
    dealt = [
        _deal(
            rng.permutation(distinct[domain_of[distinct] == domain]),
            len(thresholds) * n_splits,
            (n_train, n_validation, n_test),
            domain,
        )
        for domain in domains
    ]
    train, validation, test = (np.vstack(rows) for rows in zip(*dealt, strict=True))

    tasks = list(product(domains, thresholds, range(1, n_splits + 1)))
    names = np.array([f"{d} >={t:g} #{s:0{len(str(n_splits))}}" for d, t, s in tasks])
    clusters = np.array([list(thresholds).index(threshold) for _, threshold, _ in tasks])
    features = TextFeatures(texts[train.ravel()], min_count)

    def part(rows: Array, X: Matrix) -> TaskData:
        positive = stars[rows] >= np.array(thresholds)[clusters, None]
        data = TaskData(X, np.where(positive, 1.0, -1.0).ravel(), names.repeat(rows.shape[1]))
        data.feature_names = features.names
        return data

    def held_out(rows: Array) -> TaskData:
        once, copies = np.unique(rows.ravel(), return_inverse=True)
        return part(rows, features(texts[once])[copies])

    return Benchmark(
        train=part(train, features.training),
        test=held_out(test),
        clusters=clusters[names.argsort()],
        validation=held_out(validation) if n_validation else None,
    )


def _columns(table: Any) -> tuple[Array, Array, Array]:
    import pandas as pd

    frame = pd.DataFrame(table).rename(columns=lambda name: str(name).strip().lower())
    for name in ("domain", "stars", "text"):
        if list(frame.columns).count(name) != 1:
            raise ValueError(f"table needs one column {name!r}. It has: {list(frame.columns)}.")
    frame = frame[["domain", "stars", "text"]].dropna(how="all")
    if frame.empty:
        raise ValueError("table has no rows.")
    stars = as_floats(frame["stars"], "stars")
    require_finite(stars, "stars")
    texts = np.array([str(text) for text in as_labels(frame["text"], "text")], dtype=object)
    return as_labels(frame["domain"], "domain"), stars, texts


def _without_repeats(rows: Array, texts: Array) -> Array:
    """Keep the first of any texts that would have the same features, whatever their domains."""
    first: dict[str, int] = {}
    for row in rows:
        first.setdefault(" ".join(tokens(texts[row])), row)
    return np.array(list(first.values()))


def _deal(
    rows: Array, n_tasks: int, sizes: tuple[int, int, int], domain: Any
) -> tuple[Array, Array, Array]:
    """One domain's training, validation and test rows, each of shape (n_tasks, size)."""
    n_train, n_validation, n_test = sizes
    needed = n_tasks * n_train + n_validation + n_test
    if len(rows) < needed:
        raise ValueError(
            f"Domain {domain!r} has {len(rows):,} distinct reviews, but {n_tasks} tasks of "
            f"{n_train} training rows and {n_validation + n_test} held-out ones need {needed:,}."
        )
    train, rest = np.split(rows, [n_tasks * n_train])
    validation, test = np.split(rest, [len(rest) * n_validation // (n_validation + n_test)])
    return (
        train.reshape(n_tasks, n_train),
        # np.resize goes round a pool again once it is used up.
        np.resize(validation, (n_tasks, n_validation)),
        np.resize(test, (n_tasks, n_test)),
    )
