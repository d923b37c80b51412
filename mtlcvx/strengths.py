"""The strengths at which a penalty takes over completely: where parameter grids start."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from mtlcvx.arrays import Array, require_few_tasks, require_positive
from mtlcvx.data import TaskData
from mtlcvx.documenting import options_of
from mtlcvx.losses import LossLike
from mtlcvx.penalties import Norm, Ridge, Sum
from mtlcvx.penalties.base import cleared
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import Options, assemble
from mtlcvx.solvers.solve import solve

KAPPA_FRACTIONS = (-1, -0.1, 0, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


def alpha_max(problem: Problem, norm: Norm | None = None) -> float:
    """Find the strength at which a norm makes all its weights zero. A path starts there.

    It is the smallest such strength if the loss is smooth and there is no other norm. Weights that
    the norm leaves unpenalised, and shrunk intercepts, are fitted first.

    Parameters
    ----------
    problem : Problem
        The problem. The present strength of its norm does not matter.
    norm : mtlcvx.penalties.Norm, optional
        The norm in question. By default it is the last one in the problem's penalty.

    Returns
    -------
    float
        The value of the norm's ``alpha``.

    Examples
    --------
    >>> from mtlcvx import alpha_max, datasets, formulations, solve
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> top = alpha_max(formulations.l21(data, alpha=1.0))
    >>> print(f"{top:.2f}", solve(formulations.l21(data, 1.01 * top)).W.any())
    1.32 False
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


@options_of(assemble, average=False)
def kappa_max(
    data: TaskData, C: float = 1.0, loss: LossLike = "hinge", **options: Unpack[Options]
) -> float:
    """Find the kappa from which ASAP-MT fits the tasks independently.

    Parameters
    ----------
    data : TaskData
        The training data.
    C : float
        The weight of the loss, as in `mtlcvx.formulations.asap`.

    Returns
    -------
    float
        Half the largest inner product between the independent weights of two tasks. It may be
        negative, and is 0 for a single task.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import datasets, formulations, kappa_max, solve
    >>> data = datasets.make_clustered(n_tasks=4, n_clusters=2).train
    >>> E = solve(formulations.asap(data, C=1.0, kappa=1.1 * kappa_max(data, C=1.0))).task_matrix
    >>> np.allclose(E, np.eye(4), atol=0.01)
    True
    """
    return _largest_off_diagonal(_independent_gram(data, C, loss, options)) / 2


@options_of(assemble, average=False)
def kappa_grid(
    data: TaskData, C: float = 1.0, loss: LossLike = "hinge", **options: Unpack[Options]
) -> Array:
    """Suggest values of ASAP-MT's kappa, from pooled tasks to independent ones.

    Parameters
    ----------
    data : TaskData
        The training data.
    C : float
        The weight of the loss, as in `mtlcvx.formulations.asap`.

    Returns
    -------
    array
        Nine increasing values, scaled to the data.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, kappa_max
    >>> data = datasets.make_clustered(n_tasks=4, n_clusters=2).train
    >>> formulations.kappa_grid(data) / kappa_max(data)
    array([-1.   , -0.1  ,  0.   ,  0.003,  0.01 ,  0.03 ,  0.1  ,  0.3  ,
            1.   ])
    """
    S = _independent_gram(data, C, loss, options)
    top = _largest_off_diagonal(S)
    return (top if top > 0 else np.diag(S).max()) / 2 * np.array(KAPPA_FRACTIONS)


def _independent_gram(data: TaskData, C: float, loss: LossLike, options: Options) -> Array:
    require_positive(C=C)
    problem = assemble(data, loss, Ridge(1.0), C, **options)
    require_few_tasks(data.n_tasks, "ASAP-MT")
    # A loss that is solved through models of it cannot be asked for as many digits.
    W = solve(problem, tol=1e-7 if problem.observations.table is None else 1e-9).W
    return W.T @ W


def _largest_off_diagonal(S: Array) -> float:
    return float(S[np.triu_indices(len(S), 1)].max()) if len(S) > 1 else 0.0
