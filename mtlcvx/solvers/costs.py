"""Roughly, the seconds that one iteration of each method takes; infinite if it cannot run."""

import numpy as np

from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.active_set.iteration import active_set_seconds
from mtlcvx.solvers.block_newton import block_newton_seconds
from mtlcvx.solvers.conic.cost import conic_cost
from mtlcvx.solvers.dual_descent.cost import dual_descent_seconds, eigendecomposition
from mtlcvx.solvers.interior_point.cost import cheapest_hessian, cheapest_system, sparse_seconds
from mtlcvx.solvers.interior_point.graph_newton import suits_graph_newton
from mtlcvx.solvers.splitting.loss_prox import cheapest_prox
from mtlcvx.solvers.splitting.working_set import uses_working_sets


def step_costs(problem: Problem) -> dict[str, float]:
    conic = conic_cost(problem)
    return {
        "block_newton": block_newton_seconds(problem),
        "conic": conic.step,
        "interior_point": _interior_point(problem),
        "sparse_interior_point": min(cheapest_hessian(problem)[0], sparse_seconds(problem)),
        "dual_descent": dual_descent_seconds(problem) + conic.prox,
        "splitting": _splitting(problem) + conic.prox,
        "active_set": active_set_seconds(problem),
        "conjugate_gradients": _conjugate_gradients(problem),
    }


def learns_entries(problem: Problem) -> bool:
    terms = problem.summed_penalty.simple_terms()
    return any((term.on_transpose or term).learned_kernel for term in terms)


def _interior_point(problem: Problem) -> float:
    form, n_rows = problem.summed_penalty.kernel_form(), problem.observations.design.n_rows
    learned = bool(form and form.learned)
    seconds = tuning.INTERIOR_STEP * (1 + learned) + tuning.INTERIOR_ROW * n_rows
    return seconds + tuning.DENSE_OPERATION * cheapest_system(problem)[0]


def _conjugate_gradients(problem: Problem) -> float:
    """Those of one Newton step, with all its conjugate gradients."""
    if not suits_graph_newton(problem):
        return np.inf
    D, T = problem.observations.design.n_features, problem.data.n_tasks
    seconds = tuning.GRAPH_STEP + T * (tuning.GRAPH_WEIGHT * D + tuning.GRAPH_BLOCK * D**3)
    return seconds * len(problem.summed_penalty.others)


def _splitting(problem: Problem) -> float:
    rows, penalty = problem.observations, problem.summed_penalty
    D, T = rows.design.n_features, rows.design.n_tasks
    if D * T > tuning.LARGEST_SPLIT and penalty.others and not uses_working_sets(problem):
        return np.inf
    seconds = tuning.SPLITTING_STEP + tuning.SPLITTING_WEIGHT * D * T * len(penalty.terms)
    seconds += tuning.ITERATIVE_PROX * sum(term.iterative_prox for term in penalty.simple_terms())
    forms = (term.kernel_form() for term in penalty.simple_terms())
    if learns_entries(problem):
        seconds += eigendecomposition(D + T)
    elif any(form and form.spectrum for form in forms):
        seconds += tuning.SVD_CALL + tuning.SVD_PRODUCT * D * T * min(D, T)
    return seconds + cheapest_prox(rows).seconds(rows)
