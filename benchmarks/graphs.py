"""Stratified models on 100,000 tasks: ``python -m benchmarks.graphs``.

Each task has five features and about four rows, and some have none. Every time runs from arrays
and a sparse graph to the answer. SciPy's conjugate gradients get the normal equations as one CSR
matrix, a diagonal preconditioner, and the loosest tolerance that comes within 1e-6 of the optimum.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg
from threadpoolctl import threadpool_limits

import mtlcvx
from benchmarks.timing import peak_megabytes, show, timed
from mtlcvx import graphs

N_FEATURES, ROWS, ALPHA, RIDGE = 5, 4, 1.0, 1e-3


def grid():
    return graphs.grid(316, 317)


def product():
    """Hours of the day, by weeks of the year, by ages."""
    return graphs.product(graphs.cycle(24), graphs.cycle(52), graphs.chain(80))


def broken_grid():
    """With 55% of the edges cut, it has some 15,000 components."""
    upper = sparse.triu(grid(), format="csr")
    upper.data *= np.random.default_rng(0).random(upper.nnz) < 0.45
    return upper + upper.T


def arrays(n_tasks, loss):
    rng = np.random.default_rng(0)
    task = rng.integers(n_tasks, size=ROWS * n_tasks)
    X = rng.normal(size=(len(task), N_FEATURES))
    W = np.sin(np.add.outer(np.linspace(0, 6, n_tasks), np.arange(N_FEATURES)))
    y = np.sum(X * W[task], axis=1) + rng.normal(size=len(task))
    return X, y if loss == "squared" else y > 0, task


def ours(graph, X, y, task, loss="squared", ridge=RIDGE, **options):
    data = mtlcvx.TaskData(X, y, task, all_tasks=np.arange(graph.shape[0]))
    problem = mtlcvx.formulations.task_graph(data, graph, ALPHA, loss, ridge=ridge, **options)
    solution = mtlcvx.solve(problem)
    assert solution.converged, solution
    return problem, solution


def normal_equations(graph, X, y, task, ridge):
    n_tasks, roots = graph.shape[0], np.bincount(task)[task] ** -0.5
    columns = (task[:, None] * N_FEATURES + np.arange(N_FEATURES)).ravel()
    entries = (X * roots[:, None]).ravel(), columns, np.arange(len(y) + 1) * N_FEATURES
    A = sparse.csr_array(entries, shape=(len(y), n_tasks * N_FEATURES))
    penalty = ALPHA * laplacian(graph) + ridge * sparse.eye_array(n_tasks)
    matrix = A.T.tocsr() @ A + sparse.kron(penalty, sparse.eye_array(N_FEATURES), format="csr")
    return matrix, A.T @ (roots * y)


def scipy_cg(matrix, right, tolerance):
    diagonal = matrix.diagonal()
    inverse = sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1.0))
    return cg(matrix, right, rtol=tolerance, M=inverse)[0]


def against_scipy(graph, rows, ridge):
    """SciPy's seconds with and without building its matrix."""
    (problem, best), system = ours(graph, *rows, ridge=ridge), normal_equations(graph, *rows, ridge)
    for tolerance in 10 ** -np.arange(2, 12, 0.25):
        W = scipy_cg(*system, tolerance).reshape(-1, N_FEATURES).T
        objective = problem.task_losses(W).sum() + problem.penalty.value(W)
        if objective - best.lower_bound <= 1e-6 * best.scale:
            break
    else:
        raise AssertionError("SciPy's conjugate gradients did not reach the optimum.")
    whole = timed(lambda: scipy_cg(*normal_equations(graph, *rows, ridge), tolerance), budget=3)
    return whole, timed(lambda: scipy_cg(*system, tolerance), budget=2)


def from_scratch(build, options):
    graph = build()
    ours(graph, *arrays(graph.shape[0], options.get("loss", "squared")), **options)


JOBS = [
    ("Grid", grid, {}),
    ("Grid, no ridge", grid, {"ridge": 0.0}),
    ("Product of three graphs", product, {}),
    ("Disconnected grid", broken_grid, {}),
    ("Grid, intercepts", grid, {"fit_intercept": True}),
    ("Grid, logistic loss", grid, {"loss": "logistic"}),
    ("Grid, hinge loss", grid, {"loss": "hinge"}),
    ("Grid, l1", grid, {"l1": 0.05}),
]


def main():
    print("| Problem | mtlcvx | Peak memory | SciPy | Ratio | SciPy's iterations alone | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, build, options in JOBS:
        graph, loss = build(), options.get("loss", "squared")
        ours(graphs.grid(30, 30), *arrays(900, loss), **options)  # Compiles.
        rows = arrays(graph.shape[0], loss)
        seconds = timed(partial(ours, graph, *rows, **options), budget=3)
        cells = [
            name,
            show(seconds),
            f"{peak_megabytes(partial(from_scratch, build, options)):.0f} MB",
        ]
        if options.keys() <= {"ridge"}:
            for theirs in against_scipy(graph, rows, options.get("ridge", RIDGE)):
                cells += [show(theirs), f"{seconds / theirs:.2g}x"]
        print("| " + " | ".join(cells + [""] * (7 - len(cells))) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
