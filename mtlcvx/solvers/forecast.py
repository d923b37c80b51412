"""How many iterations a method is expected to need, with its set-up counted in iterations too.

The counts are typical of ``benchmarks.grid``. A wrong one costs time, and never accuracy.
"""

import numpy as np

from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.costs import learns_entries
from mtlcvx.solvers.dual_descent.cost import eigendecomposition
from mtlcvx.solvers.free_columns import free_features
from mtlcvx.solvers.splitting.loss_prox import cheapest_prox


def expected_seconds(name: str, problem: Problem, step: float) -> float:
    """Those of a whole solve by the method, if one of its iterations takes ``step``."""
    corners = not problem.observations.smooth
    if name == "splitting":
        return step * _splitting_steps(problem, corners) + _splitting_set_up(problem)
    if name == "dual_descent":
        return step * _sweeps(problem, corners)
    return step * _newton_steps(problem, corners)


def _newton_steps(problem: Problem, corners: bool) -> float:
    penalty, form = problem.summed_penalty, problem.summed_penalty.kernel_form()
    quadratic = not form.learned if form else penalty.two_level_form(problem.data.n_features)
    unrelated = form and form.entries and problem.data.n_tasks == 1  # It has no entries to learn.
    if corners or not (quadratic or unrelated):
        return tuning.SECOND_ORDER_STEPS[corners]
    return tuning.QUADRATIC_STEPS[problem.observations.least_squares]


def _sweeps(problem: Problem, corners: bool) -> float:
    """The more rows share a task's weights, the more each undoes the others' steps."""
    design = problem.observations.design
    crowding = design.n_rows / design.n_tasks / design.n_features
    steps = tuning.SWEEPS[corners] * np.sqrt(max(crowding, tuning.LEAST_CROWDING))
    if learns_entries(problem) and design.n_features < design.n_tasks:
        steps *= tuning.LOW_RANK_SWEEPS
    return steps * (tuning.UNEVEN_SWEEPS if _has_uneven_features(problem) else 1)


def _splitting_steps(problem: Problem, corners: bool) -> float:
    rows, penalty = problem.observations, problem.summed_penalty
    design, steps = rows.design, float(tuning.SPLITTING_STEPS[corners])
    if not (corners or cheapest_prox(rows).exact):
        steps *= tuning.INEXACT_STEPS
    if not penalty.by_feature and _has_uneven_features(problem):
        steps *= tuning.UNEVEN_STEPS
    if learns_entries(problem):
        return steps * tuning.LEARNED_ENTRIES_STEPS
    if penalty.kernel_form() or design.is_sparse:
        return steps
    forms = (term.group_form(design.n_features, design.n_tasks) for term in penalty.simple_terms())
    polyhedral = all(form and form.kind in ("largest", "limits") for form in forms)
    return steps * (tuning.POLYHEDRAL_STEPS if polyhedral else tuning.NORM_STEPS)[corners]


def _splitting_set_up(problem: Problem) -> float:
    """An exact prox factors a block per task, and that of a given kernel needs its eigenvectors."""
    design, exact = problem.observations.design, cheapest_prox(problem.observations).exact
    D, T = design.n_features, design.n_tasks
    blocks = exact * tuning.DENSE_OPERATION * 2 * D**2 * (design.X.shape[0] + D * T)
    forms = (term.kernel_form() for term in problem.summed_penalty.simple_terms())
    n_kernels = sum(bool(form and form.given and not form.exchangeable(T)) for form in forms)
    return blocks + n_kernels * eigendecomposition(min(T, tuning.LARGEST_LIFT))


def _has_uneven_features(problem: Problem) -> bool:
    """Whether features are in very different units, beyond those that are treated as free."""
    rows, free = problem.observations, free_features(problem)
    if len(free) < len(rows.dominant) or rows.design.is_sparse:  # Sparse ones differ by being rare.
        return len(free) < len(rows.dominant)
    squares = np.delete(rows.column_squares, free)
    squares = squares[squares > 0]
    return len(squares) > 0 and squares.std() > tuning.UNEVEN_SQUARES * squares.mean()
