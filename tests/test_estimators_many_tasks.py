"""With more tasks than features, nothing needs a matrix of all the pairs of tasks."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mtlcvx
from mtlcvx import kernels, task_matrices


def rows(n_tasks, n_rows=6):
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(n_tasks * n_rows, 3)), np.arange(n_tasks * n_rows) % n_tasks
    return np.c_[X, task], X[np.arange(len(X)), task % 3] + 0.1 * rng.normal(size=len(X))


@pytest.mark.parametrize("seed", range(20))
def test_clusters_from_a_factor_are_those_of_its_matrix(seed):
    rng = np.random.default_rng(seed)
    G = rng.normal(size=(4, 5))[:, rng.integers(5, size=40)]
    G = (G + 0.1 * (seed % 4) * rng.normal(size=G.shape)) * (rng.random(40) > 0.1)
    matrix = G.T @ G + 0.2 * (seed % 3) * np.eye(40)
    expected = task_matrices.cluster_tasks(matrix)
    assert_array_equal(task_matrices.cluster_columns(G, matrix.diagonal()), expected)


@pytest.mark.parametrize(
    ("name", "params"),
    [("mtrl", {})] + [("clustered", {"rho1": 0.1, "rho2": 0.1, "n_clusters": k}) for k in (2, 5)],
)
def test_a_factored_task_matrix_is_the_solvers(name, params, tmp_path):
    fitted = mtlcvx.MultiTaskRegressor(name, params, task_column=-1).fit(*rows(9))
    mtlcvx.save(fitted, tmp_path / "model")
    matrix = fitted.solution_.task_matrix
    for model in (fitted, mtlcvx.load(tmp_path / "model")):
        assert_allclose(model.task_matrix_, matrix, atol=1e-12)
        assert_allclose(model.G_.T @ model.G_, matrix, atol=1e-9)
        assert_array_equal(model.clusters_, task_matrices.cluster_tasks(matrix))


@pytest.mark.parametrize("estimator", [mtlcvx.MTRLRegressor, mtlcvx.IndependentRegressor])
def test_no_square_matrix_is_built(estimator, tmp_path):
    n_tasks, (X, y) = 1500, rows(1501)
    old = X[:, -1] < n_tasks
    model = estimator(task_column=-1).fit(X[old], y[old])
    mtlcvx.save(model, tmp_path / "model")
    mtlcvx.load(tmp_path / "model").adapt(X[~old], y[~old])  # Compiled before it is measured.
    tracemalloc.start()
    try:
        mtlcvx.save(model.adapt(X[~old], y[~old]), tmp_path / "model")
        clusters = mtlcvx.load(tmp_path / "model").clusters_
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * n_tasks**2  # A quarter of such a matrix.
    assert np.mean(clusters == np.arange(n_tasks + 1) % 3) > 0.95


def test_kernel_predictions_go_in_batches(monkeypatch):
    X, y = rows(5)
    model = mtlcvx.MTRLRegressor(task_column=-1, kernel="rbf").fit(X, y)
    expected, sizes, transform = model.predict(X), [], kernels.KernelMap.transform
    monkeypatch.setattr(kernels, "BATCH_ENTRIES", 7 * 30)
    monkeypatch.setattr(
        kernels.KernelMap, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    assert_allclose(model.predict(X), expected)
    assert sizes == [7, 7, 7, 7, 2]


def test_a_node_without_rows_follows_its_neighbours_or_is_refused(tmp_path):
    graph = np.zeros((6, 6))
    graph[[0, 1, 2, 4], [1, 2, 3, 5]] = 1  # The chain 0 - 1 - 2 - 3, and 4 - 5 apart.
    X = np.column_stack([np.tile([-1.0, 1.0], 4), np.repeat([0, 3], 4)])
    params = {"graph": graph + graph.T, "alpha": 1.0, "ridge": 0.1}
    model = mtlcvx.MultiTaskRegressor("task_graph", params, task_column=-1, all_tasks=range(6))
    mtlcvx.save(model.fit(X, X[:, 0] + 10 * X[:, 1]), tmp_path / "model")
    for each in (model, mtlcvx.load(tmp_path / "model")):
        assert each.predict([[0, 1], [0, 2]]) == pytest.approx([10, 20], abs=1e-3)
        with pytest.raises(ValueError, match="no prediction for the task 5"):
            each.predict([[0, 1], [0, 5]])


def test_the_grid_of_mtrl_reaches_strong_sharing_among_many_tasks():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(6000, 2)), np.arange(6000) % 1500])
    model = mtlcvx.MTRLRegressorCV(lambda1=0.0, task_column=-1, cv=2).fit(X, rng.normal(size=6000))
    # The targets are noise, and a ridge of 5 leaves weights of about sqrt(3) / 4 / 5.75 = 0.075.
    assert model.coef_.std() < 0.1
