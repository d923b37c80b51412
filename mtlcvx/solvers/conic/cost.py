"""Roughly, the seconds that a penalty's conic program costs: solved whole, and as one prox."""

from typing import NamedTuple

import numpy as np

from mtlcvx.penalties.conic_form import ConicProgram
from mtlcvx.problem import Problem
from mtlcvx.problem.observations import Observations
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
    program, design = form.program, rows.design
    D, T, sides = design.n_features, design.n_tasks, np.array(program.cone["s"], dtype=float)
    iteration = tuning.SCS_STEP + tuning.SCS_ENTRY * (program.A.nnz + len(program.c))
    iteration += np.sum(tuning.EIGH_SQUARE * sides**2 + tuning.EIGH_CUBE * sides**3)
    iteration += tuning.SCS_NONSYMMETRIC * (program.cone["ep"] + len(program.cone["p"]))
    prox = tuning.SCS_PROX_STEPS * iteration
    if max(T * D**2, design.X.shape[0] * D * design.is_sparse) > tuning.LARGEST_BLOCKS:
        return ConicCost(prox=prox)
    grams = tuning.DENSE_OPERATION * design.n_rows * D**2
    if not rows.plain_least_squares:
        return ConicCost(grams + newton_step_seconds(program, rows), prox)
    whole = grams + tuning.SPARSE_OPERATION * T * D**3
    whole += tuning.SCS_STEPS * (iteration + tuning.SCS_GRAM_ENTRY * T * D**2)
    return ConicCost(whole / tuning.SECOND_ORDER_STEPS[False], prox)


def newton_step_seconds(program: ConicProgram, rows: Observations) -> float:
    """Infinite if the interior point cannot take the program."""
    design, cone = rows.design, program.cone
    side = len(program.c) - len(eliminated(program, design.n_features * design.n_tasks))
    side += design.n_tasks * rows.fit_intercept + cone["z"]
    triangles = np.array([k * (k + 1) / 2 for k in cone["s"]])
    if triangles.max(initial=side) > tuning.LARGEST_MATRIX:
        return np.inf
    entries = side**2 + np.sum(triangles**2) + np.sum(np.diff(incidence(program).indptr) ** 2.0)
    seconds = tuning.CONIC_STEP + tuning.CONIC_PSD * len(triangles) + tuning.CONIC_ENTRY * entries
    return seconds + tuning.INTERIOR_ROW * design.n_rows + tuning.DENSE_OPERATION * side**3 / 3
