"""Roughly, the seconds that a penalty's conic program costs: solved whole, and as one prox."""

from typing import NamedTuple

import numpy as np

from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.conic.form import conic_form
from mtlcvx.solvers.conic.normal_equations import eliminated, incidence


class ConicCost(NamedTuple):
    step: float = np.inf  # One of the interior point, or as large a share of a single solve.
    prox: float = 0.0


def conic_cost(problem: Problem) -> ConicCost:
    form, rows = conic_form(problem), problem.observations
    if form is None:
        return ConicCost()
    program, design, cone = form.program, rows.design, form.program.cone
    D, T, sides = design.n_features, design.n_tasks, np.array(cone["s"], dtype=float)
    iteration = tuning.SCS_STEP + tuning.SCS_ENTRY * (program.A.nnz + len(program.c))
    iteration += np.sum(tuning.EIGH_SQUARE * sides**2 + tuning.EIGH_CUBE * sides**3)
    prox = tuning.SCS_PROX_STEPS * iteration
    if max(T * D**2, design.X.shape[0] * D * design.is_sparse) > tuning.LARGEST_BLOCKS:
        return ConicCost(prox=prox)
    grams = tuning.DENSE_OPERATION * design.n_rows * D**2
    if rows.dual_table.least_squares:
        iteration += tuning.SCS_GRAM_ENTRY * T * D**2
        whole = grams + tuning.SPARSE_OPERATION * T * D**3 + tuning.SCS_STEPS * iteration
        return ConicCost(whole / tuning.SECOND_ORDER_STEPS[False], prox)
    side = len(program.c) - len(eliminated(program, D * T)) + T * rows.fit_intercept + cone["z"]
    triangles = sides * (sides + 1) / 2
    if cone["ep"] or len(cone["p"]) or max(side, *triangles, 0) > tuning.LARGEST_MATRIX:
        return ConicCost(prox=prox)
    entries = side**2 + np.sum(triangles**2) + np.sum(np.diff(incidence(program).indptr) ** 2.0)
    step = tuning.CONIC_STEP + tuning.CONIC_PSD * len(sides) + tuning.CONIC_ENTRY * entries
    step += grams + tuning.INTERIOR_ROW * design.n_rows + tuning.DENSE_OPERATION * side**3 / 3
    return ConicCost(step, prox)
