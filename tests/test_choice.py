"""Which method ``solver="auto"`` tries first, where the others are several times slower."""

import pytest

import mtlcvx
from benchmarks.grid_problems import builder
from mtlcvx.solvers import auto

FIRST = {
    ("l1", "hinge", "wide"): "sparse_interior_point",
    ("fused", "squared", "wide"): "sparse_interior_point",
    ("task_graph", "hinge", "shared"): "sparse_interior_point",
    ("dirty", "hinge", "sparse"): "splitting",
    ("mtrl", "squared", "mid"): "splitting",
    ("asap", "squared", "mid"): "dual_descent",
    ("asap", "squared", "raw"): "interior_point",
    ("mtrl", "hinge", "tall"): "interior_point",
}


@pytest.mark.parametrize("cell", FIRST, ids="-".join)
def test_the_quickest_method_goes_first(cell):
    assert next(iter(auto.plan(builder(*cell, seed=0)()))).name == FIRST[cell]


def test_a_start_is_bounded_from_below_only_if_it_may_be_optimal():
    build = builder("mtrl", "hinge", "raw", seed=0)
    cold, other = mtlcvx.solve(build()), builder("mtrl", "hinge", "raw", 0, strength=2.0)()
    assert mtlcvx.solve(build(), warm_start=cold).n_iter == 0
    warm = mtlcvx.solve(other, warm_start=cold)
    assert warm.history.lower[0] == -float("inf") and warm.history.upper[0] < float("inf")
    assert warm.converged and warm.n_iter <= mtlcvx.solve(other).n_iter
