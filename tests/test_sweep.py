"""A quick sample of the convergence sweep in benchmarks/."""

import pytest

import mtlcvx
from benchmarks.sweep import fault
from benchmarks.sweep_problems import draw


def test_an_isolated_task_without_rows_does_not_weaken_the_bound():
    assert mtlcvx.solve(draw(3950)[0]).converged


@pytest.mark.filterwarnings("ignore:The reference stopped")  # Its point is feasible all the same.
@pytest.mark.parametrize("seed", range(132))
def test_defaults_converge_with_true_bounds(seed):
    problem, description = draw(seed, most_tasks=10)
    solution = mtlcvx.solve(problem)
    assert solution.converged, description
    assert fault(problem, solution, against_reference=seed < 44) is None, description
