"""The generators, and splitting and scaling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mtlcvx import TaskData, datasets
from mtlcvx.datasets import make_clustered, make_digit_tasks, split, standardize

TOYS = [datasets.make_two_groups, datasets.make_xor, datasets.make_plus]


def scores(data, W):
    return (data.X @ W)[np.arange(data.n_rows), data.task_index]


@pytest.mark.parametrize("make", [*TOYS, make_clustered, make_digit_tasks])
def test_generators_follow_their_seed(make):
    made = make(seed=1, n_validation=6)
    assert_array_equal(made.train.X, make(seed=1, n_validation=6).train.X)
    assert not np.array_equal(made.train.X, make(seed=2, n_validation=6).train.X)
    assert_array_equal(made.validation.task_sizes, [6] * len(made.clusters))
    assert_array_equal(made.train.tasks, made.test.tasks)
    assert make().validation is None


@pytest.mark.parametrize(("make", "groups"), [*zip(TOYS, [[4, 4], [11, 9], [11, 9]], strict=True)])
def test_toys_are_balanced_and_separated_by_their_weights(make, groups):
    toy = make()
    assert_array_equal(np.bincount(toy.clusters), groups)
    for data in (toy.train, toy.test):
        assert (data.y * scores(data, toy.W) > 0).all()
        assert not np.bincount(data.task_index, data.y).any()


def test_two_groups_has_gaussian_inputs_outside_its_margin():
    assert_allclose(np.cov(datasets.make_two_groups(n_test=2000).test.X.T), np.eye(4), atol=0.05)
    toy = datasets.make_two_groups(margin=0.1)
    assert 0.1 <= abs(scores(toy.test, toy.W)).min() < 0.11


def test_xor_puts_its_groups_on_opposite_sides():
    toy = datasets.make_xor()
    side = np.where(toy.clusters[toy.test.task_index] == 0, 1, -1)
    assert np.mean(toy.test.X[:, 0] * side) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("density", [None, 0.2])
def test_clustered_targets_follow_the_weights(density):
    sizes = [1, 5, 9, 2, 7, 3]
    made = make_clustered(
        6, 40, 2, n_train=sizes, n_test=500, regression=True, spread=0, noise=0.3, density=density
    )
    assert sparse.issparse(made.train.X) == (density is not None)
    assert_array_equal(made.train.task_sizes, sizes)
    assert_allclose(made.W.T @ made.W, np.equal.outer(made.clusters, made.clusters), atol=1e-12)
    signal = scores(made.test, made.W)
    assert signal.std() == pytest.approx(1, rel=0.1)
    assert (made.test.y - signal).std() == pytest.approx(0.3, rel=0.1)


def test_digit_groups_can_be_learned_and_differ():
    made = make_digit_tasks()
    train, test = made.train, made.test
    assert (train.n_tasks, train.n_features, set(train.task_sizes)) == (12, 16, {20})
    assert_allclose(train.X.mean(axis=0), 0, atol=1e-12)
    assert make_digit_tasks(n_components=None).train.n_features == 64
    for group in range(3):
        mine = made.clusters[train.task_index] == group
        X, y = train.X[mine], train.y[mine]
        right = np.sign(test.X @ np.linalg.solve(X.T @ X + np.eye(16), X.T @ y)) == test.y
        same = made.clusters[test.task_index] == group
        assert right[same].mean() > 0.7 > right[~same].mean()


def numbered(y, tasks):
    return TaskData(np.arange(len(y))[:, None], y, tasks)


@pytest.mark.parametrize("fractions", [0.1, 0.5, (0.5, 0.25), (0.1, 0.2, 0.7)])
@pytest.mark.parametrize("kind", ["rare", "text", "numbers"])
def test_split_shares_out_every_task_and_class(fractions, kind):
    rng = np.random.default_rng(0)
    order = rng.permutation(561)
    tasks, rare = np.repeat(["a", "b", "c"], [60, 101, 400])[order], order % 10 == 0
    y = {"rare": rare * 1.0, "text": np.where(rare, "y", "n"), "numbers": rng.random(561)}[kind]
    data = numbered(y, tasks)
    parts = split(data, fractions, seed=1)
    assert sorted(np.concatenate([part.X[:, 0] for part in parts])) == list(range(561))
    for part, share in zip(parts, np.atleast_1d(fractions), strict=False):
        rows = part.X[:, 0].astype(int)
        assert_array_equal(part.y, y[rows])
        assert_allclose(part.task_sizes, share * data.task_sizes, atol=1)
        if kind != "numbers":
            found = np.bincount(part.task_index, rare[rows])
            assert_allclose(found, share * np.bincount(data.task_index, rare), atol=1)
            assert found.all()
    assert_array_equal(split(data, fractions, seed=1)[0].X, parts[0].X)
    assert not np.array_equal(split(data, fractions, seed=2)[0].X, parts[0].X)


def test_split_keeps_tiny_tasks_and_trains_on_a_lone_positive():
    train, test = split(numbered([0, 0] + [0] * 29 + [1], [0, 0] + [1] * 30), 0.1)
    assert (train.task_sizes.tolist(), test.task_sizes.tolist()) == ([1, 3], [1, 27])
    assert train.y.sum() == 1


def test_every_part_gets_a_rare_class_before_any_gets_a_second():
    parts = split(numbered([0] * 57 + [1] * 3, [0] * 60), (0.1, 0.2))
    assert [(part.n_rows, part.y.sum()) for part in parts] == [(6, 1), (12, 1), (42, 1)]


def test_standardize_learns_from_training_rows_only():
    train = TaskData([[1, 7, 0], [5, 7, 0]], [0, 1], [0, 0])
    test = TaskData([[103, 7, 2]], [0], [0])
    new_train, new_test = standardize(train, test, constant=True)
    assert_allclose(new_train.X, [[-1, 7, 0, 1], [1, 7, 0, 1]])
    assert_allclose(new_test.X, [[50, 7, 2, 1]])
    assert train.X[0, 0] == 1


def test_standardize_keeps_sparse_data_sparse():
    data = make_clustered(density=0.3).train
    before = data.X.toarray()
    (scaled,) = standardize(data, constant=True)
    assert isinstance(scaled.X, sparse.csr_array)
    assert_allclose(scaled.X.toarray()[:, :-1], before / before.std(axis=0))
    assert_array_equal(data.X.toarray(), before)


def test_standardize_ignores_shared_rows_that_training_does_not_use():
    data = TaskData.from_shared([[1], [3], [1000]], np.ones((3, 2)))
    (train,) = standardize(data.subset(data.row_index < 2))
    assert_allclose(train.X[:2, 0], [-1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split(numbered([0, 1, 0], ["a", "a", "b"])), "Task 'b' has too few rows"),
        (lambda: split(numbered([0, 1], [0, 0]), (50, 50)), "sum to at most 1"),
        (lambda: split(numbered([0, 1], [0, 0]), 0), "positive"),
        (lambda: standardize(numbered([0], [0]), make_clustered().train), "same columns"),
        (lambda: make_clustered(n_train=[3, 4]), "one for each task"),
        (lambda: make_clustered(n_test=2.5), "n_test must be a whole number"),
        (lambda: make_clustered(2), "n_clusters is 3"),
        (lambda: make_clustered(density=0), "density"),
        (lambda: make_digit_tasks(n_train=149), "none for testing"),
        (lambda: make_digit_tasks(n_components=65), "n_components"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
