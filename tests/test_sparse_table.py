"""The table of wide sparse rows gives the products that a dense U = X' theta gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mtlcvx
from mtlcvx import TaskData, formulations
from mtlcvx.solvers.dual_descent.gram_sweeps import GramSweeps
from mtlcvx.solvers.free_columns import FreeColumns
from mtlcvx.solvers.sweeps import KernelSweeps


def documents(n_rows, n_tasks, n_words=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.poisson(3 / np.arange(1, n_words + 1), (n_rows, n_words)) * 1.0
    X[3] = 0
    y = np.where(X[:, 1] + rng.normal(size=n_rows) > 1.5, 1, -1)
    return TaskData(sparse.csr_array(X), y, np.arange(n_rows) % n_tasks, range(n_tasks + 1))


def shared_documents():
    X = documents(12, 1).X
    return TaskData.from_shared(X, np.random.default_rng(0).choice([-1.0, 1.0], (12, 3)))


@pytest.mark.parametrize("fit_intercept", [False, "shrunk"])
@pytest.mark.parametrize("data", [documents(40, 8), shared_documents()], ids=["own", "shared"])
def test_the_products_are_those_of_dense_rows(data, fit_intercept):
    design = formulations.mtrl(data, 1, 1, fit_intercept=fit_intercept).observations.design
    rng = np.random.default_rng(1)
    theta, root = rng.normal(size=design.n_rows), rng.normal(size=(data.n_tasks, data.n_tasks))
    X, K = design.X.toarray()[design.row], root @ root.T
    U = X.T @ (theta[:, None] * np.eye(data.n_tasks)[design.task])

    weights = design.by_feature.combine(theta, K)
    assert design.by_feature.layout.signed == bool(fit_intercept)
    assert_allclose(weights.dense(), U @ K, atol=1e-11)
    assert_allclose(weights.predictions, np.vecdot(X, (U @ K).T[design.task]), atol=1e-10)
    assert_allclose(weights.root.T @ weights.root, U.T @ U, atol=1e-10)
    assert_allclose(design.row_gram, X @ X.T, atol=1e-11)


@pytest.mark.parametrize("unit", [1e-30, 0.3, 1e30])
def test_sweeps_from_the_gram_matrix_have_double_precision(unit):
    data, rng = documents(40, 10), np.random.default_rng(2)
    data = TaskData(unit * data.X, data.y, data.task_index, data.tasks)
    free = FreeColumns(formulations.mtrl(data, 1, 1, "squared", fit_intercept=True).observations)
    K = (np.eye(data.n_tasks) + 0.1) / unit**2
    found, expected = (
        kind(free, theta, None, None)
        for theta in [rng.normal(size=data.n_rows)]
        for kind in (GramSweeps, KernelSweeps)
    )
    for _ in range(200):
        found.sweep(K), expected.sweep(K)
    assert_allclose(found.theta, expected.theta, atol=1e-12)
    assert_allclose(found.S / unit**2, expected.S / unit**2, atol=1e-12)


def test_shrunk_intercepts_keep_many_tasks_sparse():
    data = documents(600, 200, n_words=2000)
    problem = formulations.mean_regularized(
        data, 0.1, ridge=0.1, loss="logistic", fit_intercept="shrunk"
    )
    layout = problem.observations.design.by_feature.layout
    assert len(layout.entry_value) <= data.X.nnz + 2 * (data.n_rows + data.n_tasks)
    solution = mtlcvx.solve(problem, solver="dual_descent")
    assert mtlcvx.certify(problem, solution.W, intercept=solution.intercept, tol=1e-5).optimal
