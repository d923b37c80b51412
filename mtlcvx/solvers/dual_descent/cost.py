"""Roughly, the seconds of an iteration of `dual_descent`, and how it shares them out."""

import numpy as np

from mtlcvx.linalg.design import Design
from mtlcvx.penalties import KernelForm
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning


def dual_descent_seconds(problem: Problem) -> float:
    design, penalty = problem.observations.design, problem.summed_penalty
    T = design.n_tasks
    form = penalty.kernel_form()
    if form is None or form.features or penalty.free_directions(T).size:
        return np.inf
    if form.exchangeable(T):
        return tuning.SWEEP_STEP + tuning.SWEEP_ENTRY * design.n_entries + tuning.SWEEP_TASK * T
    return _sweep(design) + min(kernel_steps(form, design), 2) * eigendecomposition(T)


def kernel_steps(form: KernelForm, design: Design) -> int:
    """The steps in the kernel per sweep: several, if it has constraints and they cost less.

    The more tasks, the more slowly the constraints settle. The steps after the first are
    linearised, and together cost about as much as it does.
    """
    if not (form.entries and form.entries.exact):  # An inexact one calls a conic solver.
        return 1
    step = tuning.SVD_CALL + eigendecomposition(design.n_tasks)
    return int(design.n_tasks).bit_length() if _sweep(design) >= 2 * step else 1


def eigendecomposition(side: int) -> float:
    seconds = tuning.EIGH_SQUARE * side**2 + tuning.EIGH_CUBE * side**3
    return seconds if side <= tuning.LARGEST_LIFT else np.inf


def _sweep(design: Design) -> float:
    entry = tuning.SWEEP_ENTRY + tuning.SWEEP_ENTRY_TASK * design.n_tasks
    return tuning.SWEEP_STEP + entry * design.n_entries
