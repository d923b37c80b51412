"""Twelve published penalties, each written for `mtlcvx.solve` and as a plain CVXPY script.

A penalty on W is one function, which both sides call. The data is half of Landmine with the hinge
loss, Parkinsons with the squared loss, and a made-up tensor of tasks.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Penalty, TaskData, datasets
from mtlcvx.penalties import Decomposed, Pooled, Ridge, TaskCovariance


class Formulation(NamedTuple):
    data: str
    form: Callable  # From W to an expression and constraints.
    penalty: Callable[[int], Penalty] | None = None  # From T, if it is no `CvxpyPenalty`.

    def built(self, n_tasks):
        return self.penalty(n_tasks) if self.penalty else CvxpyPenalty(self.form)


def shared_mean(W):
    D, T = W.shape
    mean, Omega = cp.Variable((D, 1)), cp.Variable((T, T), symmetric=True)
    V = W - mean @ np.ones((1, T))
    value = 0.01 * cp.sum_squares(mean) + 0.01 * cp.sum_squares(V)
    return (value + 0.1 * cp.matrix_frac(V.T, Omega)) / 2, [cp.trace(Omega) == T]


def built_in_shared_mean(T):
    return Decomposed(Pooled(0.01), Ridge(0.01) + TaskCovariance(0.1, T))


def sparse_kernel(K):
    return 0.02 * cp.trace(K) + 0.002 * cp.sum(cp.abs(K))


def log_det_kernel(K):
    return 0.02 * cp.trace(K) - 0.01 * cp.log_det(K)


def with_kernel(cost, W):
    K = cp.Variable((W.shape[1],) * 2, symmetric=True)
    return cp.matrix_frac(W.T, K) / 2 + cost(K), []


def kernel_cost(cost):
    return Formulation(
        "landmine", partial(with_kernel, cost), lambda _: LearnedTaskKernel(cost=cost)
    )


def block_covariance(W):
    half = W.shape[0] // 2
    Sigma = cp.Variable((W.shape[0],) * 2, symmetric=True)
    return 0.005 * cp.matrix_frac(W, Sigma), [cp.trace(Sigma) == 1, Sigma[:half, half:] == 0]


def clustered(W):
    T = W.shape[1]
    mean, Sigma = cp.mean(W, axis=1, keepdims=True), cp.Variable((T, T), symmetric=True)
    value = 0.01 * T * cp.sum_squares(mean) + 0.05 * cp.matrix_frac((W - mean).T, Sigma)
    limits = [Sigma >> 0.2 * np.eye(T), Sigma << 5 * np.eye(T), cp.trace(Sigma) == 0.2 * T + 4.8]
    return value, limits


def tree_groups(tasks):
    """The nodes of a binary tree, whose leaves are single tasks."""
    yield tasks
    if len(tasks) > 1:
        for half in np.array_split(tasks, 2):
            yield from tree_groups(half)


def tree_guided(W):
    groups = tree_groups(np.arange(W.shape[1]))
    return 0.01 * sum(cp.sum(cp.norm(W[:, group], 2, axis=1)) for group in groups), []


def network_lasso(W):
    first, second = np.transpose(list(combinations(range(W.shape[1]), 2)))
    return 0.002 * cp.sum(cp.norm(W[:, first] - W[:, second], 2, axis=0)), []


def k_support(W, k=3):
    share = cp.Variable(W.shape[0])
    value = sum(cp.quad_over_lin(W[j], share[j]) for j in range(W.shape[0]))
    return 0.05 * value, [share <= 1, cp.sum(share) <= k]


def row_lengths(W):
    return cp.norm(W, 2, axis=1)


def l21_ball(W):
    return 0.0, [cp.sum(row_lengths(W)) <= 3]


def l21_with_factors(W):
    return 0.05 * np.r_[np.zeros(3), np.linspace(0.5, 2, W.shape[0] - 3)] @ row_lengths(W), []


def non_negative_l21(W):
    return 0.05 * cp.sum(row_lengths(W)), [W >= 0]


def tensor_trace_norms(W, modes=(3, 4)):
    first, second = modes
    slices = [W[:, k * second : (k + 1) * second] for k in range(first)]
    by_first = cp.vstack([cp.vec(each, order="F") for each in slices])
    return 0.05 * sum(map(cp.normNuc, (W, by_first, cp.vstack(slices)))), []


FORMULATIONS = {
    "Shared mean and learned covariance": Formulation(
        "landmine", shared_mean, built_in_shared_mean
    ),
    "Sparse task kernel": kernel_cost(sparse_kernel),
    "Log-determinant task kernel": kernel_cost(log_det_kernel),
    "Block-diagonal feature covariance": Formulation("landmine", block_covariance),
    "Clustered norm with a mean": Formulation("landmine", clustered),
    "Tree-guided group lasso": Formulation("parkinsons", tree_guided),
    "Network lasso on all pairs": Formulation("parkinsons", network_lasso),
    "Group k-support norm": Formulation("parkinsons", k_support),
    "L2,1 ball": Formulation("parkinsons", l21_ball),
    "L2,1 with factors, three free": Formulation("parkinsons", l21_with_factors),
    "Non-negative L2,1": Formulation("parkinsons", non_negative_l21),
    "Trace norms of a tensor": Formulation("tensor", tensor_trace_norms),
}


def half_of_landmine():
    half = datasets.split(datasets.load_landmine(), 0.5, seed=0)[0]
    return datasets.standardize(half, constant=True)[0], "hinge"


def parkinsons():
    data = datasets.standardize(datasets.load_parkinsons())[0]
    return TaskData(data.X, (data.y - data.y.mean()) / data.y.std(), data.task_index), "squared"


def tensor(n_rows=40):
    """3 x 4 tasks on 8 features, whose weights are a tensor of rank two."""
    rng, tasks = np.random.default_rng(0), np.arange(12).repeat(n_rows)
    W = np.einsum("ir,jr,kr->ijk", *(rng.normal(size=(n, 2)) for n in (8, 3, 4))).reshape(8, 12)
    X = rng.normal(size=(len(tasks), 8))
    return TaskData(X, np.sum(X * W.T[tasks], axis=1) + rng.normal(size=len(X)), tasks), "squared"


DATA = {"landmine": half_of_landmine, "parkinsons": parkinsons, "tensor": tensor}
