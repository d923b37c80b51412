"""The interior point's equations in the rows, which it uses on wide data under norms."""

import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from agreement import assert_true_bounds
from mtlcvx import Problem, TaskData, graphs
from mtlcvx import penalties as P
from mtlcvx.solvers.interior_point import row_newton
from mtlcvx.solvers.interior_point.chain_newton import ChainNewton
from mtlcvx.solvers.interior_point.methods import certified_late

PENALTIES = {
    "l1": P.L1(0.5),
    "bounded l21": P.L21(1.0) + P.Bounds(-0.1, 0.2),
    "ball": P.Ball(P.L21(1.0), 1.5),
    "fused": P.Fused(0.3) + P.L1(0.2),
    "graph": P.TaskGraph(1.0, graphs.chain(4)) + P.L21(0.5),
    "dirty": P.Decomposed(P.L1Inf(1.0), P.L1(0.6)) + P.Ridge(0.1),
    "outlying tasks": P.Decomposed(P.L21(1.0), P.TaskL21(2.5)),
}


def assert_solves(equations, penalty, loss, storage, intercepts):
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 3], [6, 11, 8])  # One has no rows.
    X = rng.normal(size=(len(task), 30))
    data = TaskData(storage(X), np.sign(X[:, :3].sum(axis=1)), task, all_tasks=range(4))
    problem = Problem(data, loss, penalty, fit_intercept=intercepts)
    fast = mtlcvx.solve(problem, solver=lambda each, _: certified_late(each, equations))
    assert fast.converged and fast.n_iter <= 20
    assert_true_bounds(problem, fast, mtlcvx_reference.solve(problem))


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(
    ("loss", "storage", "intercepts", "by_task"),
    [("hinge", np.asarray, True, True), ("squared", sparse.csr_array, False, False)],
)
def test_it_agrees_with_the_reference(monkeypatch, name, loss, storage, intercepts, by_task):
    monkeypatch.setattr(row_newton, "row_operations", lambda *each: float(each[-1] != by_task))
    assert_solves(row_newton.RowNewton, PENALTIES[name], loss, storage, intercepts)


@pytest.mark.parametrize(
    ("penalty", "loss", "intercepts"),
    [
        (PENALTIES["fused"], "hinge", True),
        (PENALTIES["fused"], "hinge", "shrunk"),
        (P.TaskGraph(1.0, graphs.chain(4)) + P.L1(0.5), "squared", False),
    ],
)
def test_so_does_the_filter_along_a_chain_of_tasks(penalty, loss, intercepts):
    assert_solves(ChainNewton, penalty, loss, np.asarray, intercepts)
