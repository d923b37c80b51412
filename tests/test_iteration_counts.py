"""How many iterations each method needs, so that a slowdown cannot pass unseen.

Each limit is about a third above the count when it was set: rounding moves counts a little from
one machine to another. Lower a limit when a method improves.
"""

import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from cases import make_data
from mtlcvx import TaskData, formulations
from mtlcvx.penalties import Decomposed, Pooled


def with_mean(formulation):
    def build(*arguments, **options):
        problem = formulation(*arguments, **options)
        return problem.with_penalty(Decomposed(Pooled(0.02), problem.penalty))

    return build


MODELS = {
    "mtrl": (formulations.mtrl, 0.01, 0.1),
    "asap": (formulations.asap, 0.3, 0.02),
    "independent": (formulations.independent, 0.05),
    "trace_norm": (formulations.trace_norm, 0.1),
    "l21": (formulations.l21, 0.1),
    "l1": (formulations.l1, 0.03),
    "mean_regularized": (formulations.mean_regularized, 0.1),
    "fused": (formulations.fused, 0.05),
    "clustered": (formulations.clustered, 0.1, 0.02, 2),
    "mean": (with_mean(formulations.independent), 0.05),
    "mean_mtrl": (with_mean(formulations.mtrl), 0.01, 0.1),
    "mean_asap": (with_mean(formulations.asap), 0.3, 0.02),
    "dirty": (formulations.dirty, 0.2, 0.05),
    "robust_low_rank": (formulations.robust_low_rank, 0.15, 0.1),
}


def words(loss, n_tasks, n_rows, n_words, length):
    """Counts of words under Zipf's law, so that most occur in only a few of the tasks."""
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(n_tasks), n_rows)
    word = (n_words ** rng.random((len(task), length))).astype(int) - 1
    row = np.repeat(np.arange(len(task)), length)
    X = sparse.csr_array((np.full(row.size, length**-0.5), (row, word.ravel())))
    f = (X @ rng.normal(size=(X.shape[1], 2)))[np.arange(len(task)), task % 2]
    y = f - np.median(f) + 0.3 * rng.normal(size=len(task))
    return TaskData(X, y if loss == "squared" else y > 0, task)


SHAPES = {
    "tall": lambda loss: make_data(loss=loss, sizes=(60,) * 8, n_features=8),
    "many": lambda loss: make_data(loss=loss, sizes=(10,) * 60, n_features=4),
    "narrow": lambda loss: make_data(loss=loss, sizes=(15,) * 20, n_features=4),  # Many pairs.
    "wide": lambda loss: make_data(loss=loss, sizes=(15,) * 5, n_features=300),
    "short_texts": lambda loss: words(loss, 14, 12, 60, 3),  # Sweeps go feature by feature.
    "long_texts": lambda loss: words(loss, 12, 4, 400, 30),  # Sweeps use the Gram matrix.
    "crowd": lambda loss: words(loss, 500, 8, 500, 10),
    "corpus": lambda loss: words(loss, 30, 60, 5_000, 20),
}

LIMITS = {
    ("mtrl", "hinge", "tall", "interior_point"): 12,
    ("mtrl", "logistic", "many", "interior_point"): 8,
    ("mtrl", "squared_hinge", "wide", "interior_point"): 8,
    ("asap", "hinge", "tall", "interior_point"): 13,
    ("asap", "hinge", "narrow", "interior_point"): 17,
    ("mean_asap", "logistic", "narrow", "interior_point"): 13,
    ("asap", "logistic", "wide", "interior_point"): 10,
    ("clustered", "squared", "tall", "interior_point"): 8,
    ("mean_regularized", "hinge", "tall", "interior_point"): 12,
    ("l1", "hinge", "tall", "sparse_interior_point"): 16,
    ("fused", "hinge", "tall", "sparse_interior_point"): 16,
    ("l21", "hinge", "many", "sparse_interior_point"): 13,
    ("dirty", "hinge", "tall", "sparse_interior_point"): 16,
    ("robust_low_rank", "logistic", "tall", "sparse_interior_point"): 11,
    ("mtrl", "hinge", "tall", "splitting"): 65,
    ("mtrl", "squared", "many", "splitting"): 11,
    ("asap", "logistic", "tall", "splitting"): 37,
    ("trace_norm", "logistic", "tall", "splitting"): 24,
    ("l21", "squared", "tall", "splitting"): 13,
    ("l21", "logistic", "wide", "splitting"): 64,
    ("l21", "logistic", "short_texts", "splitting"): 33,
    ("l21", "squared_hinge", "corpus", "splitting"): 32,
    ("l1", "squared", "wide", "splitting"): 560,
    ("fused", "logistic", "many", "splitting"): 39,
    ("dirty", "squared", "tall", "splitting"): 60,
    ("robust_low_rank", "squared", "many", "splitting"): 29,
    ("l21", "squared", "tall", "active_set"): 2,
    ("l21", "logistic", "wide", "active_set"): 6,
    ("l1", "squared", "wide", "active_set"): 7,
    ("l1", "logistic", "many", "active_set"): 7,
    ("mtrl", "hinge", "wide", "dual_descent"): 18,
    ("mtrl", "hinge", "short_texts", "dual_descent"): 31,
    ("mtrl", "logistic", "long_texts", "dual_descent"): 30,
    ("mtrl", "hinge", "corpus", "dual_descent"): 79,
    ("asap", "hinge", "short_texts", "dual_descent"): 233,
    ("asap", "squared", "long_texts", "dual_descent"): 27,
    ("asap", "logistic", "corpus", "dual_descent"): 61,
    ("trace_norm", "squared", "short_texts", "dual_descent"): 39,
    ("independent", "hinge", "corpus", "dual_descent"): 10,
    ("mean", "hinge", "many", "interior_point"): 11,
    ("mean_mtrl", "hinge", "many", "interior_point"): 11,
    ("mean_asap", "hinge", "tall", "interior_point"): 12,
    ("mean_mtrl", "logistic", "wide", "interior_point"): 8,
    ("mean", "hinge", "crowd", "dual_descent"): 16,
    ("mean_mtrl", "hinge", "corpus", "dual_descent"): 18,
    ("mean_asap", "hinge", "short_texts", "dual_descent"): 64,
    ("mean_mtrl", "squared", "long_texts", "dual_descent"): 23,
    ("mtrl", "hinge", "corpus", "auto"): 79,
    ("mtrl", "hinge", "many", "auto"): 11,
    ("dirty", "hinge", "tall", "auto"): 16,
    ("l21", "hinge", "tall", "auto"): 12,
}


def build(model, loss, shape):
    formulation, *parameters = MODELS[model]
    return formulation(SHAPES[shape](loss), *parameters, loss, fit_intercept=shape != "wide")


@pytest.mark.parametrize("case", LIMITS, ids="-".join)
def test_iterations_stay_within_their_limit(case):
    *description, solver = case
    assert mtlcvx.solve(build(*description), solver=solver).n_iter <= LIMITS[case]


@pytest.mark.parametrize("case", [case for case in LIMITS if "texts" in case[2]], ids="-".join)
def test_many_sparse_tasks_agree_with_the_reference(case):
    *description, solver = case
    problem = build(*description)
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, solver=solver)
    assert abs(fast.objective - exact.objective) <= 1e-6 * exact.scale
    assert fast.lower_bound <= exact.objective + 1e-11 * exact.scale


def test_asap_with_many_more_tasks_than_features():
    made = mtlcvx.datasets.make_clustered(n_tasks=120, n_features=4, n_train=6).train
    assert mtlcvx.solve(formulations.asap(made, 0.1, 0.0), tol=1e-4).n_iter <= 240
