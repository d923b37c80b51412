"""Graphs that stay sparse: the penalty, its bound, its method and the helpers."""

import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from benchmarks.sweep_problems import draw
from cases import reference_objective
from mtlcvx import Problem, TaskData, formulations, graphs, losses, penalties
from mtlcvx.linalg.graph import Graph
from mtlcvx.linalg.multigrid import harmonic
from mtlcvx.penalties import Witness, task_graph
from mtlcvx.solvers import auto

# A grid, a cycle, one edge and two isolated nodes.
PIECES = sparse.block_diag(
    [graphs.grid(3, 3), 2 * graphs.cycle(4), 0.3 * graphs.chain(2), graphs.chain(1), [[0.0]]], "csr"
)
LOSSES = {
    "squared": "squared",
    "logistic": "logistic",
    "hinge": "hinge",
    "poisson": "poisson",
    "quantile": losses.Quantile(0.8),
    "insensitive": losses.EpsilonInsensitive(0.2),
    "square_root": "square_root",
}
EXTRAS = {
    "alone": penalties.Ridge(0.0),
    "ridge": penalties.Ridge(0.02),
    "l1": penalties.L1(0.03),
    "l21_ridge": penalties.L21(0.3) + penalties.Ridge(0.01),
}


@pytest.fixture
def sparse_route(monkeypatch):
    """Small graphs are treated as large ones."""
    monkeypatch.setattr(task_graph, "SMALL_GRAPH", 0)
    monkeypatch.setattr(task_graph, "WIDE", 0)


def stratified(n_tasks, loss="squared", rows=4, n_features=3, seed=0):
    """Rows fall on the tasks at random, so some get one or none."""
    rng = np.random.default_rng(seed)
    task = rng.integers(n_tasks, size=rows * n_tasks)
    X = rng.normal(size=(len(task), n_features))
    W = np.sin(np.add.outer(np.linspace(0, 6, n_tasks), np.arange(n_features)))
    y = np.sum(X * W[task], axis=1) + rng.normal(size=len(task))
    y = {"logistic": y > 0, "hinge": y > 0, "poisson": rng.poisson(np.exp(y / 3))}.get(loss, y)
    return TaskData(X, y, task, all_tasks=np.arange(n_tasks))


def cut(graph, kept):
    upper = sparse.triu(graph).tocsr()
    upper.data *= np.random.default_rng(0).random(upper.nnz) < kept
    return upper + upper.T  # With stored zeros, which are no edges.


def assert_agrees(problem, solver):
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, solver=solver)
    assert exact.converged and fast.converged
    assert abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        early = [mtlcvx.solve(problem, solver=solver, max_iter=n) for n in (1, 2, 4)]
    for solution in (fast, *early):
        assert solution.lower_bound <= exact.objective + 1e-11 * exact.scale
        assert abs(reference_objective(problem, solution) - solution.objective) <= 1e-7 * fast.scale


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_sparse_route_agrees_with_the_reference(sparse_route, loss, extra):
    data = stratified(PIECES.shape[0], loss, rows=25)
    data = data.subset((data.task_index != 4) & (data.task_index != 10))
    weights = np.random.default_rng(1).choice([0, 0.02, 0.1], data.n_rows)
    intercepts = (list(LOSSES).index(loss) + list(EXTRAS).index(extra)) % 2 == 0
    penalty = penalties.TaskGraph(0.5, PIECES) + EXTRAS[extra]
    assert_agrees(Problem(data, LOSSES[loss], penalty, weights, intercepts), "conjugate_gradients")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercepts", [False, True])
def test_components_with_too_few_rows_agree(sparse_route, intercepts, storage):
    data = stratified(PIECES.shape[0], rows=2)
    X = np.c_[data.X + 100 * intercepts, data.X[:, 0] + 100 * intercepts, np.zeros(data.n_rows)]
    data = TaskData(storage(X), data.y, data.task_index, data.tasks)
    problem = formulations.task_graph(data, PIECES, 0.5, fit_intercept=intercepts)
    assert_agrees(problem, "conjugate_gradients")


@pytest.mark.parametrize("solver", ["splitting", "interior_point", "conjugate_gradients"])
def test_a_sum_of_graphs_agrees(sparse_route, solver):
    down, across = (graphs.product(a * graphs.chain(3), b * graphs.cycle(4)) for a, b in np.eye(2))
    penalty = penalties.TaskGraph(0.5, down) + penalties.Ridge(0.01)
    if solver != "interior_point":
        penalty += penalties.TaskGraph(2.0, across)
    assert_agrees(Problem(stratified(12), "squared", penalty, fit_intercept=True), solver)


@pytest.mark.parametrize("other", ["graph", "fused"])
def test_a_sum_leaves_free_only_what_every_term_does(sparse_route, other):
    chain = graphs.chain(PIECES.shape[0])
    second = penalties.TaskGraph(0.2, chain) if other == "graph" else penalties.Fused(0.05)
    penalty = penalties.TaskGraph(0.5, PIECES) + second
    assert penalty.free_directions(chain.shape[0]).shape[1] == 1
    solver = "conjugate_gradients" if other == "graph" else "auto"
    assert_agrees(Problem(stratified(chain.shape[0]), "squared", penalty), solver)


def test_a_shared_x_agrees(sparse_route):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(9, 3)), rng.normal(size=(9, PIECES.shape[0]))
    data = TaskData.from_shared(X, np.where(rng.random(Y.shape) < 0.2, np.nan, Y))
    problem = formulations.task_graph(data, PIECES, 0.5, fit_intercept=True)
    assert_agrees(problem, "conjugate_gradients")


def test_the_sparse_penalty_equals_the_dense_one(request):
    rng = np.random.default_rng(0)
    W, steps = rng.normal(size=(3, PIECES.shape[0])), rng.random((3, 1))
    dense = penalties.TaskGraph(0.7, PIECES + sparse.eye_array(PIECES.shape[0]))  # Loops are idle.
    U = dense.gradient(W)
    value, prox, conjugate = dense.value(W), dense.prox(W, steps), dense.conjugate(U)
    request.getfixturevalue("sparse_route")
    large = penalties.TaskGraph(0.7, PIECES)
    assert sparse.issparse(large.matrix)
    assert large.value(W) == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(large.prox(W, steps), prox, atol=1e-12)
    assert large.conjugate(U) == pytest.approx(conjugate, rel=1e-12)
    assert large.conjugate(W) == np.inf
    assert large.conjugate_bound(U, Witness(3 * W)) == pytest.approx(conjugate, rel=1e-12)
    for wrong in (0 * W, W + 0.01 * rng.normal(size=W.shape), rng.normal(size=W.shape)):
        assert conjugate < large.conjugate_bound(U, Witness(wrong)) < np.inf


GRAPHS = {
    "grid": graphs.grid(40, 40),
    "cut grid": cut(graphs.grid(40, 40), 0.45),
    "cut chain": sparse.block_diag([graphs.chain(800)] * 2),
    "product": graphs.product(graphs.cycle(24), graphs.cycle(7), 1 - np.eye(10)),
}


@pytest.mark.parametrize(
    ("graph", "loss", "options", "most"),
    [
        ("grid", "squared", {}, 12),
        ("grid", "squared", {"alpha": 1e4}, 12),
        ("grid", "logistic", {"ridge": 0.01}, 6),
        ("grid", "hinge", {}, 12),
        ("grid", "squared", {"l1": 0.05}, 28),
        ("cut grid", "squared", {}, 20),
        ("cut grid", "quantile", {}, 19),
        ("cut chain", "squared", {"alpha": 1e4}, 40),
        ("product", "poisson", {}, 6),
    ],
)
def test_few_conjugate_gradients_suffice_and_auto_factors_only_a_band(graph, loss, options, most):
    data, options = stratified(GRAPHS[graph].shape[0], loss), {"alpha": 1.0} | options
    problem = formulations.task_graph(
        data, GRAPHS[graph], loss=LOSSES[loss], fit_intercept=True, **options
    )
    solution = mtlcvx.solve(problem, solver="conjugate_gradients")
    assert solution.converged and solution.n_iter <= most
    assert next(iter(auto.plan(problem))).name in ("conjugate_gradients", "sparse_interior_point")


@pytest.mark.parametrize("seed", [0, 1, 2, 5, 40, 50, 52, 78])
def test_a_sample_of_the_sweep_converges(seed):
    problem, description = draw(seed, family="graphs")
    assert mtlcvx.solve(problem, solver="conjugate_gradients").converged, description


def test_no_step_builds_a_matrix_of_all_the_tasks(tmp_path):
    graph = cut(graphs.grid(80, 80), 0.9)
    data = stratified(graph.shape[0], rows=2)
    X = np.c_[data.X, data.task_index]
    model = mtlcvx.MultiTaskRegressor(
        "task_graph", {"graph": graph, "alpha": 1.0}, task_column=-1, all_tasks=data.tasks
    )
    model.fit(X, data.y)  # The compiler's memory is not counted.
    tracemalloc.start()
    try:
        problem = formulations.temporal(data, 1.0, l21=1.0)
        assert mtlcvx.certify(problem, mtlcvx.solve(problem).W, tol=1e-4).verdict == "optimal"
        mtlcvx.save(model.fit(X, data.y), tmp_path / "model")
        np.testing.assert_array_equal(mtlcvx.load(tmp_path / "model").predict(X), model.predict(X))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.n_tasks**2  # An eighth of one such matrix.


def test_harmonic_values_on_a_long_chain_are_a_line():
    known, line = np.isin(np.arange(5000), [0, 4999]), np.linspace(3, 7, 5000)
    np.testing.assert_allclose(harmonic(Graph(graphs.chain(5000)), line * known, known), line, 1e-9)


def test_a_product_joins_nodes_that_differ_in_one_graph():
    factors = [graphs.chain(2).toarray(), 3 * graphs.cycle(4).toarray(), 1 - np.eye(3)]
    nodes = list(itertools.product(range(2), range(4), range(3)))
    expected = np.zeros((24, 24))
    for (i, s), (k, t) in itertools.product(enumerate(nodes), repeat=2):
        if len(differ := np.flatnonzero(np.subtract(s, t))) == 1:
            expected[i, k] = factors[differ[0]][s[differ[0]], t[differ[0]]]
    np.testing.assert_array_equal(graphs.product(*factors).toarray(), expected)
    assert [graphs.cycle(n).sum() / 2 for n in (1, 2, 3, 9)] == [0, 1, 3, 9]
    assert graphs.grid(3, 4).sum() / 2 == 17


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graphs.chain(0), "positive integer"),
        (lambda: graphs.grid(3, 2.5), "positive integer"),
        (lambda: graphs.product(np.ones((2, 3))), "square"),
        (lambda: penalties.TaskGraph(1, sparse.triu(graphs.chain(999))), "symmetric"),
        (lambda: penalties.TaskGraph(1, -graphs.chain(999)), "negative"),
        (lambda: formulations.task_graph(stratified(5), graphs.chain(999), 1), "999 rows for 5"),
    ],
)
def test_bad_graphs_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_graph_beside_a_norm_agrees_on_a_working_set_of_features():
    problem = formulations.temporal(stratified(3, rows=8, n_features=250), 0.1, l21=0.3)
    assert_agrees(problem, "splitting")
