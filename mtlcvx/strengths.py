"""The strengths at which a penalty takes over completely: where parameter grids start."""

from dataclasses import replace
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, require_few_tasks, require_positive
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.losses import LossLike
from mtlcvx.penalties import Norm, Ridge, Sum
from mtlcvx.penalties.base import cleared
from mtlcvx.problem import FitIntercept, Problem, require_task_data
from mtlcvx.solvers.solve import solve

KAPPA_FRACTIONS = (-1, -0.1, 0, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


def alpha_max(problem: Problem, norm: Norm | None = None) -> float:
    """A strength of the problem's norm, or of ``norm``, from which it makes its weights zero.

    It is the least such strength when the norm is the only one and the loss is smooth. Weights
    that the norm leaves unpenalised, and intercepts under a prior, are fitted first.
    """
    terms, shape = problem.summed_penalty.terms, (problem.data.n_features, problem.data.n_tasks)
    if norm is None:
        norms = [term for term in terms if isinstance(term, Norm)]
        if not norms:
            raise ValueError(f"{problem.penalty!r} is not a norm. Pass one of its norms too.")
        norm = norms[-1]
    norm.check(*shape)
    if norm.free_directions(shape[1]).size:
        raise ValueError(f"No strength of {type(norm).__name__} makes W zero: it has free weights.")
    if any(term.is_constraint and term.value(np.zeros(shape)) for term in terms):
        raise ValueError(
            f"No strength makes W zero under {problem.penalty!r}: it is out of bounds."
        )
    rows, free = problem.observations, norm.free_entries(*shape)
    strength = float(norm.dual_norm(cleared(rows.U_at_zero, free)))
    if not (free.any() or problem.intercept_strength):
        return strength
    # Any strength that is large enough gives the same fit, and so the same X' theta.
    others = Sum(*(term for term in terms if term is not norm))
    for trial in (strength or 1.0) * 10.0 ** np.arange(1, 12):
        fit = solve(problem.with_penalty(others + replace(norm, alpha=trial)), tol=1e-9)
        assert fit.theta is not None
        U = rows.design.correlate(rows.own_theta(fit.theta))
        if (strength := float(norm.dual_norm(cleared(U, free)))) < trial / 2:
            break
    return strength


def kappa_max(data: TaskData, C: float = 1.0, loss: LossLike = "hinge", **options: Any) -> float:
    """The kappa from which E = I is optimal in ASAP-MT. It may be negative.

    It is the largest w_s . w_t / 2 between two independent models, and 0 for a single task.
    The options are those of `formulations.asap`, without the links.
    """
    return _largest_off_diagonal(_independent_gram(data, C, loss, **options)) / 2


def kappa_grid(data: TaskData, C: float = 1.0, loss: LossLike = "hinge", **options: Any) -> Array:
    """Values of kappa from pooling to independence, in the units of the data."""
    S = _independent_gram(data, C, loss, **options)
    top = _largest_off_diagonal(S)
    return (top if top > 0 else np.diag(S).max()) / 2 * np.array(KAPPA_FRACTIONS)


def _independent_gram(
    data: TaskData,
    C: float,
    loss: LossLike,
    fit_intercept: FitIntercept = False,
    average: bool = False,
    offset: Any = None,
    intercept_strength: float | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
) -> Array:
    require_task_data(data)
    require_positive(C=C)
    require_few_tasks(data.n_tasks, "ASAP-MT")
    weights = C * row_weights(data, sample_weight, class_weight, average)
    repeats = row_weights(data, sample_weight, average=False)
    problem = Problem(
        data, loss, Ridge(1.0), weights, fit_intercept, offset, intercept_strength, repeats
    )
    # A loss that is solved through models of it cannot be asked for as many digits.
    W = solve(problem, tol=1e-7 if problem.observations.table is None else 1e-9).W
    return W.T @ W


def _largest_off_diagonal(S: Array) -> float:
    return float(S[np.triu_indices(len(S), 1)].max()) if len(S) > 1 else 0.0
