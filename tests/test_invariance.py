"""Seeded properties: an answer depends on the problem, and not on how it was written down."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mtlcvx
from cases import LOSSES, MODELS, make_arrays
from mtlcvx import TaskData, losses

UNORDERED = ["mtrl", "asap", "independent", "pooled", "trace_norm_ridge", "l21_ridge", "clustered"]
UNORDERED += ["mean_regularized", "sparse_low_rank"]  # Each has a ridge, and so a unique W.
OF_RESIDUAL = ["squared", losses.Huber(0.5), losses.Quantile(0.3), "square_root"]
seeded = pytest.mark.parametrize("seed", range(18))


class Draw:
    def __init__(self, seed, choices=(*LOSSES, "poisson", *OF_RESIDUAL[1:])):
        self.rng, self.model = np.random.default_rng(seed), MODELS[UNORDERED[seed % 9]]
        self.loss = choices[self.rng.integers(len(choices))]
        self.X, self.y, self.tasks = make_arrays(["tall", "wide"][seed // 9], self.loss, seed)
        self.weights = self.rng.uniform(0.5, 2, len(self.y))
        self.expected = self.solve(self.X, self.y, self.tasks, self.weights)

    def solve(self, X, y, tasks, weights):
        data = TaskData(X, y, tasks)
        problem = self.model(data, self.loss, sample_weight=weights, fit_intercept=True)
        return mtlcvx.solve(problem, tol=5e-7)

    def check(self, solution, columns=slice(None)):
        assert solution.objective == pytest.approx(self.expected.objective, 1e-6)
        assert_allclose(solution.W[:, columns], self.expected.W, atol=0.01)


@seeded
def test_the_order_of_rows_does_not_matter(seed):
    draw = Draw(seed)
    order = draw.rng.permutation(len(draw.y))
    draw.check(draw.solve(draw.X[order], draw.y[order], draw.tasks[order], draw.weights[order]))


@seeded
def test_the_storage_does_not_matter(seed):
    draw = Draw(seed)
    storage = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, np.asfortranarray][seed % 4]
    draw.check(draw.solve(storage(draw.X), draw.y, draw.tasks, draw.weights))


@seeded
def test_the_names_of_unordered_tasks_do_not_matter(seed):
    draw = Draw(seed)
    names = draw.rng.permutation(["oak", "elm", "ash", "yew"])
    solution = draw.solve(draw.X, draw.y, names[draw.tasks], draw.weights)
    draw.check(solution, [solution.tasks.tolist().index(name) for name in names])


@seeded
def test_intercepts_absorb_offsets_in_the_targets(seed):
    draw = Draw(seed, OF_RESIDUAL)
    draw.y = np.round(draw.y * 2**20) / 2**20  # Exact beside the offsets.
    draw.expected = draw.solve(draw.X, draw.y, draw.tasks, draw.weights)
    offsets = draw.rng.choice([0, 1e8, -1e7], 4) + np.eye(4)[seed % 4] * 1e8
    draw.check(draw.solve(draw.X, draw.y + offsets[draw.tasks], draw.tasks, draw.weights))


@seeded
def test_intercepts_absorb_offsets_in_the_features(seed):
    draw = Draw(seed)
    X = draw.X + draw.rng.choice([0, 50, 2020, -1e6], draw.X.shape[1])
    draw.check(draw.solve(sparse.csr_array(X) if seed % 2 else X, draw.y, draw.tasks, draw.weights))
