"""The interior point's equations in the rows, which it uses on wide data under norms."""

import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from agreement import assert_true_bounds
from mtlcvx import Problem, TaskData, graphs
from mtlcvx import penalties as P
from mtlcvx.solvers.interior_point import central_path, row_newton

PENALTIES = {
    "l1": P.L1(0.5),
    "bounded l21": P.L21(1.0) + P.Bounds(-0.1, 0.2),
    "fused": P.Fused(0.3) + P.L1(0.2),
    "graph": P.TaskGraph(1.0, graphs.chain(4)) + P.L21(0.5),
    "dirty": P.Decomposed(P.L1Inf(1.0), P.L1(0.6)) + P.Ridge(0.1),
    "outlying tasks": P.Decomposed(P.L21(1.0), P.TaskL21(2.5)),
}


def in_the_rows(problem, start):
    return central_path.certified_late(problem, row_newton.RowNewton)


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(
    ("loss", "storage", "intercepts", "by_task"),
    [("hinge", np.asarray, True, True), ("squared", sparse.csr_array, False, False)],
)
def test_it_agrees_with_the_reference(monkeypatch, name, loss, storage, intercepts, by_task):
    monkeypatch.setattr(row_newton, "row_operations", lambda *each: float(each[-1] != by_task))
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 3], [6, 11, 8])  # One has no rows.
    X = rng.normal(size=(len(task), 30))
    data = TaskData(storage(X), np.sign(X[:, :3].sum(axis=1)), task, all_tasks=range(4))
    problem = Problem(data, loss, PENALTIES[name], fit_intercept=intercepts)
    fast = mtlcvx.solve(problem, solver=in_the_rows)
    assert fast.converged and fast.n_iter <= 20
    assert_true_bounds(problem, fast, mtlcvx_reference.solve(problem))
