"""Dual descent beside features that are far larger than the rest of their row."""

import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from benchmarks.sweep_problems import draw
from mtlcvx import Problem, TaskData
from mtlcvx import penalties as P
from test_iteration_counts import words
from test_shared_mean import DEVIATIONS, assert_brackets


def with_age_and_price(data, size):
    rng = np.random.default_rng(0)
    age, price = 1 + 0.3 * rng.normal(size=data.n_rows), rng.exponential(size=data.n_rows)
    price[data.task_index == 0] = 0.0
    X = sparse.hstack([data.X, size * np.column_stack([age + 0.1 * data.y, price])], format="csr")
    return TaskData(X, data.y, data.task_index)


@pytest.mark.parametrize(("loss", "fit_intercept"), [("hinge", True), ("logistic", False)])
@pytest.mark.parametrize("name", ["ridge", "mtrl", "asap", "singular_kernel"])
def test_the_answer_is_that_of_the_reference(name, loss, fit_intercept):
    data = with_age_and_price(words(loss, 4, 12, 40, 3), 30)
    penalty = P.Decomposed(P.Pooled(0.3), DEVIATIONS[name]) if fit_intercept else DEVIATIONS[name]
    problem = Problem(data, loss, penalty, fit_intercept=fit_intercept)
    assert_brackets(problem, mtlcvx_reference.solve(problem), "dual_descent")


@pytest.mark.parametrize(
    ("penalty", "size", "limit"),
    [
        (P.Ridge(0.1), 300, 25),
        (P.Decomposed(P.Pooled(0.1), P.Ridge(0.1)), 300, 25),
        (P.Ridge(0.01) + P.TaskClustering(0.02), 300, 92),
        (P.Ridge(0.01) + P.TaskCovariance(0.1, 6), 40, 80),
    ],
    ids=str,
)
def test_the_sweeps_do_not_crawl(penalty, size, limit):
    data = with_age_and_price(words("hinge", 6, 200, 5_000, 20), size)
    problem = Problem(data, "hinge", penalty, fit_intercept=True)
    solution = mtlcvx.solve(problem, solver="dual_descent", max_iter=500)
    assert solution.converged and solution.n_iter <= limit


def test_a_few_features_on_graded_scales_are_left_in_the_rows():
    problem = draw(290, most_tasks=10, family="units")[0]
    assert mtlcvx.solve(problem, solver="dual_descent", max_iter=50).converged
