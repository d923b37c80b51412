"""A quick sample of the convergence sweep in benchmarks/."""

import pytest

import mtlcvx
import mtlcvx_reference
from benchmarks.sweep import fault
from benchmarks.sweep_problems import draw


@pytest.mark.parametrize("seed", [3950, 6568], ids=["separable components", "interpolation"])
def test_free_weights_that_fit_some_rows_exactly_are_certified(seed):
    assert mtlcvx.solve(draw(seed)[0]).converged


@pytest.mark.parametrize("seed", [230, 236], ids=["a tied timestamp", "a nearly free mean"])
def test_hard_hierarchical_problems_are_certified(seed):
    assert mtlcvx.solve(draw(seed, most_tasks=25, family="hierarchical")[0]).converged


def test_the_reference_never_values_a_sum_of_squares_below_zero():
    exact = mtlcvx_reference.solve(draw(33, family="losses")[0])
    assert exact.converged and exact.objective >= 0


def test_a_nearly_free_mean_does_not_hide_the_deviations():
    assert mtlcvx.solve(draw(109, most_tasks=25, family="means")[0]).converged


@pytest.mark.filterwarnings("ignore:The reference stopped")
@pytest.mark.parametrize("seed", [*range(24, 48), 119, 511, 523])
def test_building_blocks_converge_with_true_bounds(seed):
    problem, description = draw(seed, most_tasks=10, family="blocks")
    solution = mtlcvx.solve(problem)
    assert solution.converged, description
    assert fault(problem, solution, against_reference=True) is None, description


@pytest.mark.filterwarnings("ignore:The reference stopped")  # Its point is feasible all the same.
@pytest.mark.parametrize("seed", range(132))
def test_defaults_converge_with_true_bounds(seed):
    problem, description = draw(seed, most_tasks=10)
    solution = mtlcvx.solve(problem)
    assert solution.converged, description
    assert fault(problem, solution, against_reference=seed < 44) is None, description


@pytest.mark.filterwarnings("ignore:The reference stopped")
@pytest.mark.parametrize("seed", range(44))
@pytest.mark.parametrize(
    "family", ["units", "losses", "means", pytest.param("hierarchical", marks=pytest.mark.slow)]
)
def test_the_other_families_converge_with_true_bounds(family, seed):
    problem, description = draw(seed, most_tasks=5, family=family)
    solution = mtlcvx.solve(problem)
    assert solution.converged, description
    assert fault(problem, solution, against_reference=seed < 22) is None, description
