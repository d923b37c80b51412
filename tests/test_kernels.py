"""Kernels, judged by scikit-learn's Gram matrices and by duals written from them."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import mtlcvx
import mtlcvx_reference
from mtlcvx import TaskData, certify, formulations, solve
from mtlcvx.kernels import MAX_ROWS, KernelMap, kernelize

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((24, 2)), RNG.standard_normal((9, 2))
X[5] = X[4]  # A repeated row makes every Gram matrix singular.
TASKS = np.arange(24) % 3
Y = np.where((X**2).sum(axis=1) + 0.3 * RNG.standard_normal(24) > 1.3, 1.0, -1.0)
DATA = TaskData(X, Y, TASKS)
KERNELS = [
    ("rbf", {}),
    ("rbf", {"gamma": 1e-3}),
    ("polynomial", {}),
    ("polynomial", {"gamma": 2.0, "degree": 2, "coef0": 0.0}),
]


@pytest.mark.parametrize(("kernel", "parameters"), KERNELS)
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_inner_products_equal_the_kernel(kernel, parameters, form):
    feature_map = KernelMap(kernel, **parameters)
    F = feature_map.fit_transform(form(X))
    assert F.shape[1] < len(X)
    assert_allclose(F @ F.T, pairwise_kernels(X, metric=kernel, **parameters), atol=1e-10)
    between = pairwise_kernels(NEW, X, metric=kernel, **parameters)
    for new in (NEW, sparse.coo_array(NEW)):
        assert_allclose(feature_map.transform(new) @ F.T, between, atol=1e-10)


def test_rbf_is_accurate_far_from_the_origin():
    F = KernelMap().fit_transform(X + 1e8)
    assert_allclose(F @ F.T, rbf_kernel(X), atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-10), ("float32", 1e-4)])
def test_a_precomputed_kernel(kernel, dtype, error):
    gram, between = (pairwise_kernels(A, X, metric=kernel).astype(dtype) for A in (X, NEW))
    before, feature_map = (gram.copy(), between.copy()), KernelMap("precomputed")
    F = feature_map.fit_transform(gram)
    assert_allclose(F @ F.T, gram, atol=error)
    assert_allclose(feature_map.transform(between) @ F.T, between, atol=10 * error)
    assert_array_equal(gram, before[0])
    assert_array_equal(between, before[1])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("form", "error"), [("%.5g", 2e-3), ("%.4f", 2e-3), ("%.2f", 0.1)])
def test_a_kernel_that_was_rounded_when_saved_predicts_like_the_exact_one(kernel, form, error):
    rows = np.random.default_rng(0).normal(size=(150, 2))
    y = np.sin(rows[:100]) @ [[1.0], [0.5]]
    exact = pairwise_kernels(rows, rows[:100], metric=kernel)
    saved = np.char.mod(form, exact).astype(float)
    assert np.linalg.eigvalsh(saved[:100])[0] < -1e-6
    model = mtlcvx.IndependentRegressor(0.01, kernel="precomputed", fit_intercept=False)
    wanted = exact[100:] @ np.linalg.solve(exact[:100] + np.eye(100), y)
    assert_allclose(model.fit(saved[:100], y).predict(saved[100:]), wanted, atol=error)


@pytest.mark.parametrize(
    ("feature_map", "rows"),
    [
        (KernelMap(), X),
        (KernelMap("polynomial", 0.3, 2, 0.5), sparse.csr_array(X)),
        (KernelMap("precomputed"), rbf_kernel(X)),
    ],
)
def test_a_map_is_stored_without_pickling(tmp_path, feature_map, rows):
    feature_map.fit_transform(rows)
    np.savez(tmp_path / "map.npz", **feature_map.to_arrays())
    with np.load(tmp_path / "map.npz", allow_pickle=False) as arrays:
        restored = KernelMap.from_arrays(arrays)
    assert_allclose(restored.transform(rows), feature_map.transform(rows), atol=1e-12)


def dual_parts(gram, largest):
    """The hinge loss's alpha, and a matrix U with U'U = S, from the Gram matrix alone."""
    alpha = cp.Variable(24, bounds=[0, largest])
    values, vectors = np.linalg.eigh(gram)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    return alpha, root @ cp.diag(cp.multiply(alpha, Y)) @ np.eye(3)[TASKS]


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_asap_matches_its_kernel_dual(kernel):
    alpha, U = dual_parts(pairwise_kernels(X, metric=kernel), 1.0)
    Z = cp.Variable((3, 3), symmetric=True)
    block = cp.bmat([[2 * (0.1 - Z), U.T], [U, np.eye(24)]])
    constraints = [block >> 0, cp.upper_tri(Z) >= 0]
    dual = cp.Problem(cp.Maximize(cp.sum(alpha) + cp.trace(Z)), constraints)
    solution = solve(formulations.asap(kernelize(DATA, kernel), 1.0, 0.1), tol=1e-7)
    assert solution.objective == pytest.approx(dual.solve(solver=cp.CLARABEL), rel=1e-6)


def test_mtrl_matches_its_kernel_dual():
    alpha, U = dual_parts(rbf_kernel(X), 1 / 8)
    shrunk = cp.Variable(U.shape)
    conjugate = cp.sum_squares(U - shrunk) / (2 * 0.01) + cp.sigma_max(shrunk) ** 2 * 3 / (2 * 0.05)
    dual = cp.Problem(cp.Maximize(cp.sum(alpha) - conjugate))
    solution = solve(formulations.mtrl(kernelize(DATA), 0.01, 0.05), tol=1e-7)
    assert solution.objective == pytest.approx(dual.solve(solver=cp.CLARABEL), rel=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_robust_low_rank_matches_its_kernel_dual_and_the_reference(kernel):
    alpha, U = dual_parts(pairwise_kernels(X, metric=kernel), 1 / 8)
    balls = [cp.sigma_max(U) <= 0.1, cp.norm(U, axis=0) <= 0.08]
    optimum = cp.Problem(cp.Maximize(cp.sum(alpha)), balls).solve(solver=cp.CLARABEL)
    problem = formulations.robust_low_rank(kernelize(DATA, kernel), 0.1, 0.08, "hinge")
    solution = solve(problem, tol=1e-7)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert mtlcvx_reference.solve(problem).objective == pytest.approx(optimum, rel=1e-6)
    assert certify(problem, solution.W, tol=1e-5).verdict == "optimal"
    assert certify(problem, 1.2 * solution.W, tol=1e-5).verdict == "suboptimal"


def test_new_rows_get_the_predictions_of_kernel_ridge_regression():
    K, new_tasks = 0.5 + 0.5 * np.eye(3), np.arange(9) % 3
    theta = np.linalg.solve(rbf_kernel(X) * K[np.ix_(TASKS, TASKS)] + np.eye(24), Y)
    expected = rbf_kernel(NEW, X) * K[np.ix_(new_tasks, TASKS)] @ theta
    train = kernelize(DATA)
    solution = solve(formulations.task_kernel(train, K, 1.0, average=False), tol=1e-12)
    test = kernelize(TaskData(NEW, np.zeros(9), new_tasks), train.feature_map)
    assert_allclose(solution.predict(test), expected, atol=1e-5)
    assert DATA.feature_map is None
    assert_array_equal(DATA.X, X)


def test_shared_rows_stay_shared():
    mapped = kernelize(TaskData.from_shared(X, np.c_[Y, -Y]))
    assert (len(mapped.X), mapped.n_rows) == (24, 48)


def precomputed(gram):
    return KernelMap("precomputed").fit_transform(gram)


REFUSALS = [
    ("acts on single features", lambda: formulations.l21(kernelize(DATA), 0.1)),
    ("acts on single features", lambda: formulations.sparse_low_rank(kernelize(DATA), 0.1, 0.1)),
    ("through a kernel already", lambda: kernelize(kernelize(DATA))),
    ("kernel must be one of", lambda: KernelMap("sigmoid")),
    ("gamma must be", lambda: KernelMap(gamma=0)),
    ("degree must be", lambda: KernelMap(degree=2.5)),
    ("coef0 must be", lambda: KernelMap(coef0=-1)),
    ("call fit_transform first", lambda: KernelMap().transform(X)),
    ("X has 1 columns, but needs 2", lambda: kernelize(DATA).feature_map.transform(X[:, :1])),
    ("X has 20,001 rows", lambda: KernelMap().fit_transform(np.zeros((MAX_ROWS + 1, 1)))),
    ("overflows", lambda: KernelMap("polynomial", coef0=0).fit_transform(1e80 * X)),
    ("must be square", lambda: precomputed(X)),
    ("must be symmetric", lambda: precomputed([[1, 0.5], [0, 1]])),
    ("must be positive semidefinite", lambda: precomputed([[1, 2], [2, 1]])),
    ("must be positive semidefinite", lambda: precomputed([[1, 0], [0, -1]])),
    ("no positive entry on its diagonal", lambda: precomputed(1 - np.eye(3))),
]


@pytest.mark.parametrize(("message", "call"), REFUSALS, ids=[pair[0] for pair in REFUSALS])
def test_bad_input_is_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()
