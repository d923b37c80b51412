"""Star-threshold tasks and their text features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.review_tasks import review_tasks
from mtlcvx.datasets import threshold_tasks
from mtlcvx.datasets.text import TextFeatures, tokens

SMALL = {"thresholds": (5, 2), "n_splits": 2, "n_train": 5, "n_validation": 3, "n_test": 4}


def table(size):
    """Each review spells out its domain, its stars and, in binary, its number."""
    rows = [
        (domain, 1 + i % 5, " ".join(f"bit{k}" for k in range(7) if i >> k & 1))
        for domain in ("toys", "books")
        for i in range(size)
    ]
    return pd.DataFrame(
        [(d, s, f"{d} stars{s} {bits}") for d, s, bits in rows], columns=["domain", "stars", "text"]
    )


def words(data):
    names = np.array(data.feature_names)
    return [frozenset(n for n in names[row > 0] if " " not in n) for row in data.X.toarray()]


@pytest.mark.parametrize("size", [27, 32, 48], ids=["fewest", "shared", "own"])
def test_no_review_is_in_two_sets_even_if_the_table_repeats_it(size):
    once = table(size)
    shouted = once.assign(text=once["text"].str.upper() + " ", domain=once["domain"][::-1].values)
    made = threshold_tasks(pd.concat([once, shouted]), **SMALL, min_count=1)
    train, validation, test = (set(words(d)) for d in (made.train, made.validation, made.test))
    assert len(train) == 8 * 5
    assert not (train & validation or train & test or validation & test)
    assert len(validation) + len(test) == 2 * (size - 20)
    for data, n in ((made.validation, 3), (made.test, 4)):
        assert len(set(zip(data.task_index, words(data), strict=True))) == data.n_rows == 8 * n


def test_labels_and_clusters_follow_the_task_names():
    made = threshold_tasks(table(48).rename(columns=str.title), domains=["toys", "books"], **SMALL)
    for data in (made.train, made.validation, made.test):
        for review, y, t in zip(words(data), data.y, data.task_index, strict=True):
            domain, threshold, _ = data.tasks[t].split()
            assert domain in review
            assert threshold == f">={SMALL['thresholds'][made.clusters[t]]}"
            assert (y > 0) == any(f"stars{s}" in review for s in range(int(threshold[2:]), 6))


def test_the_vocabulary_comes_from_training_rows():
    reviews = table(48)
    reviews["text"] += [f" only{i}" for i in range(96)]
    made = threshold_tasks(reviews, **SMALL | {"n_validation": 0}, min_count=1)
    assert sum(name.startswith("only") for name in made.test.feature_names) == 40
    assert not any(word.startswith("only") for review in words(made.test) for word in review)
    assert made.validation is None


@pytest.mark.parametrize("negation", ["don't", "do n't", "DON\N{RIGHT SINGLE QUOTATION MARK}T"])
def test_negation_lasts_until_punctuation(negation):
    expected = ["i", "do", "n't", "neg_like", "neg_it", ",", "junk", "!"]
    assert tokens(f"I {negation} like it, junk!") == expected


def test_features_are_cut_off_and_scaled_on_training_text():
    features = TextFeatures(["so so good", "so good", "rare"], min_count=2)
    assert features.names == ["good", "so", "so good"]
    assert_allclose(features.training.toarray(), [[1, 1, 1], [1, 0.5, 1], [0, 0, 0]])
    assert_allclose(features(["so so so so rare new"]).toarray(), [[0, 1, 0]])


@pytest.mark.parametrize(
    ("reviews", "changes", "message"),
    [
        (table(26), {}, "'books' has 26 distinct reviews.* need 27"),
        (table(30), {"domains": ["cars"]}, "no domain 'cars'"),
        (table(30), {"thresholds": (1, 5)}, "Threshold 1 leaves one class"),
        (table(30), {"thresholds": (5, 5)}, "distinct"),
        (table(30), {"min_count": 1000}, "No term occurs"),
        (table(30).drop(columns="stars"), {}, "column 'stars'"),
        (table(30).assign(text=None), {}, "text is missing"),
        (table(30).assign(stars="five"), {}, "stars must hold numbers"),
    ],
)
def test_bad_input_is_named(reviews, changes, message):
    with pytest.raises(ValueError, match=message):
        threshold_tasks(reviews, **SMALL | changes)


@pytest.mark.parametrize(
    ("n_tasks", "n_groups", "sizes"), [(12, 4, (20, 40)), (144, 4, (20, 40)), (192, 2, (64, 64))]
)
def test_the_papers_setups_can_be_built(data_folder, n_tasks, n_groups, sizes):
    made = review_tasks(n_tasks, data_folder)
    assert_array_equal(np.bincount(made.clusters), [n_tasks // n_groups] * n_groups)
    for data, size in zip((made.train, made.test), sizes, strict=True):
        assert_array_equal(data.task_sizes, [size] * n_tasks)
        assert (data.X.min(), data.X.max()) == (0, 1)
    positive = np.bincount(made.clusters[made.test.task_index], made.test.y > 0)
    assert (np.diff(positive) < 0).all()
