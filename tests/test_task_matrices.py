import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mtlcvx.task_matrices import basis, cluster_order, cluster_tasks, correlations, factor


def blocks(labels, within=1.0, between=0.0):
    E = np.where(np.equal.outer(labels, labels), within, between)
    np.fill_diagonal(E, 1.0)
    return E


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_correlations_match_numpy_in_any_units(unit):
    W = np.random.default_rng(0).normal(size=(30, 5)) * [1, 10, 100, 0.1, 0.01]
    assert_allclose(correlations(np.cov(W.T) * unit), np.corrcoef(W.T))


@pytest.mark.parametrize("variance", [0.0, -1e-17, 1e-18])
def test_a_task_without_variance_has_no_correlations(variance):
    Omega = np.array([[4, 0, -1], [0, variance, 0], [-1, 0, 1]])
    expected = [[1, np.nan, -0.5], [np.nan] * 3, [-0.5, np.nan, 1]]
    assert_allclose(correlations(Omega), expected)
    assert_allclose(correlations(correlations(Omega)), expected)
    assert_array_equal(cluster_tasks(Omega), [0, 1, 2])


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[3.0]], [0]),
        (np.eye(4), [0, 1, 2, 3]),
        (np.ones((4, 4)), [0, 0, 0, 0]),
        (np.zeros((3, 3)), [0, 1, 2]),
        (blocks([2, 1, 2, 0, 1]), [0, 1, 0, 2, 1]),
        (blocks([0, 1, 0, 1], between=-1.0), [0, 1, 0, 1]),
        (blocks([0, 0, 1, 1], within=0.95, between=0.9), [0, 0, 0, 0]),
        (blocks([0, 0, 1, 1], within=0.05), [0, 1, 2, 3]),
    ],
)
def test_clusters(matrix, expected):
    assert_array_equal(cluster_tasks(matrix), expected)


def test_an_opposed_group_does_not_join_two_unrelated_ones():
    W = np.array([[1, 0], [0, 1], [-1, -1]]).repeat(2, axis=0).T
    assert_array_equal(cluster_tasks(W.T @ W), [0, 0, 1, 1, 2, 2])


def test_a_weak_entry_does_not_break_a_cluster():
    E = blocks([0] * 6 + [1] * 4, within=0.9)
    E[0, 1] = E[1, 0] = 0.31
    assert_array_equal(cluster_tasks(E), [0] * 6 + [1] * 4)


def test_order_keeps_clusters_together():
    labels = np.random.default_rng(0).integers(5, size=200)
    order = cluster_order(blocks(labels, 0.8, 0.1))
    assert sorted(order) == list(range(200))
    assert np.count_nonzero(np.diff(labels[order])) == 4
    assert_array_equal(cluster_order([[1.0]]), [0])


def test_factor_and_basis_rebuild_E_and_W():
    rng = np.random.default_rng(0)
    A = rng.random((3, 7))
    E = A.T @ A
    W = rng.normal(size=(20, 7)) @ E
    G = factor(E)
    assert G.shape == (3, 7)
    assert_allclose(G.T @ G, E)
    assert_allclose(G @ G.T, np.diag(np.linalg.eigvalsh(E)[:-4:-1]), atol=1e-12)
    assert_allclose(basis(W, G) @ G, W)
    order = rng.permutation(7)
    assert_allclose(factor(E[np.ix_(order, order)]), G[:, order])


def test_signs_are_fixed_where_a_row_sums_to_zero():
    G = factor(blocks([0, 0, 1, 1], between=0.5))
    assert_array_equal(np.sign(G), [[1, 1, 1, 1], [1, 1, -1, -1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: correlations(None), "learns no task matrix"),
        (lambda: correlations(np.ones((2, 3))), "shape"),
        (lambda: cluster_tasks([[1, 0], [1, 1]]), "symmetric"),
        (lambda: cluster_tasks([[np.inf]]), "infinity"),
        (lambda: factor([[1, 2], [2, 1]]), "not positive semidefinite"),
        (lambda: basis(np.ones((4, 3)), np.ones((1, 4))), "column per task"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
