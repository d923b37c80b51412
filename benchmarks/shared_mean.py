"""A shared mean beside a task kernel, and a learned covariance of the features.

    OMP_NUM_THREADS=1 python -m benchmarks.shared_mean [landmine] [acl] [many_tasks]

Times are processor seconds, from arrays to a certified gap of 1e-6. The plain CVXPY script runs
under Clarabel at its loosest accurate tolerance. The data is read from MTLCVX_DATA.
"""

import sys
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import published_penalties as published
from benchmarks.prototyping import landmine_data, loosest_plain
from benchmarks.timing import Row, cpu_timed, faster, show, solved, table
from mtlcvx import LearnedFeatureKernel, Problem, TaskData, datasets
from mtlcvx import penalties as P

MEAN, RHO1, RHO2, CLUSTERS = 0.5, 0.1, 0.01, 2


def clustered_about_a_mean(W):
    """Jacob, Bach and Vert's model, with the weights centred on a mean that is itself learned."""
    (D, T), eta = W.shape, RHO2 / RHO1
    mean, M = cp.Variable((D, 1)), cp.Variable((T, T), symmetric=True)
    spread = cp.matrix_frac((W - mean @ np.ones((1, T))).T, eta * np.eye(T) + M)
    value = MEAN / 2 * cp.sum_squares(mean) + RHO1 * eta * (1 + eta) * spread
    return value, [M >> 0, M << np.eye(T), cp.trace(M) == CLUSTERS]


def time_solve(data, penalty, weights=None, loss="hinge", repeats=3, **options):
    build = partial(Problem, loss=loss, penalty=penalty, weights=weights, **options)
    return cpu_timed(partial(solved, build, data), repeats)[1]


def landmine():
    data = landmine_data()
    half = data.n_features // 2
    models = {
        "Shared mean and learned covariance": (
            published.built_in_shared_mean(data.n_tasks),
            published.shared_mean,
        ),
        "Clustered norm about a shared mean": (
            P.Decomposed(P.Pooled(MEAN), P.Clustered(RHO1, RHO2, CLUSTERS)),
            clustered_about_a_mean,
        ),
        # 0.005 tr(W' Sigma^-1 W) is tr(W' K^-1 W) / 2 for K = 100 Sigma.
        "Block-diagonal feature covariance of trace 1": (
            LearnedFeatureKernel(lambda K: [cp.trace(K / 100) == 1, K[:half, half:] == 0]),
            published.block_covariance,
        ),
    }
    for name, (penalty, form) in models.items():
        optimum = solved(partial(Problem, loss="hinge", penalty=penalty), data, tol=1e-7)
        plain = loosest_plain(Problem(data, "hinge", penalty), form, optimum, "CLARABEL")
        if plain == np.inf:
            raise RuntimeError(f"{name}: the plain script never reached the same optimum.")
        yield faster(f"{name}, Landmine, hinge", time_solve(data, penalty), "CVXPY", plain)


def acl():
    data = datasets.load_processed_acl()
    for name, penalty, weights, strength in (
        ("MTRL", P.Ridge(0.01) + P.TaskCovariance(0.1, data.n_tasks), None, 0.1),
        ("ASAP-MT", P.TaskClustering(1.0), np.full(data.n_rows, 0.01), 1.0),
    ):
        alone = time_solve(data, penalty, weights)
        ours = time_solve(data, P.Decomposed(P.Pooled(strength), penalty), weights)
        yield faster(f"Shared mean beside {name}, processed_acl", ours, "without it", alone)


def many_tasks(n_tasks=20_000, n_rows=8, n_words=2_000, length=10):
    rng, tasks = np.random.default_rng(0), np.arange(n_tasks).repeat(n_rows)
    word = (n_words ** rng.random(len(tasks) * length)).astype(int) - 1  # Zipf's law.
    row = np.arange(len(tasks)).repeat(length)
    texts = sparse.csr_array((np.full(len(word), length**-0.5), (row, word)))
    penalty = P.Decomposed(P.Pooled(10.0), P.Ridge(1.0))
    for shape, X in (
        ("5 features", rng.normal(size=(len(tasks), 5))),
        (f"{n_words:,} words", texts),
    ):
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(tasks)) > 0
        seconds = time_solve(TaskData(X, y, tasks), penalty, repeats=2, fit_intercept=True)
        job = f"Shared mean and ridge, {n_tasks:,} tasks of {n_rows} rows, {shape}"
        yield Row(job, show(seconds))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (landmine, acl, many_tasks)}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for line in table(row for chosen in sys.argv[1:] or parts for row in parts[chosen]()):
            print(line, flush=True)
