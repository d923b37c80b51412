"""Models in which a norm makes the weights sparse or of low rank."""

from typing import Unpack

from mtlcvx.catalog import declare, norms
from mtlcvx.data import TaskData
from mtlcvx.losses import LossLike
from mtlcvx.penalties import L1, L21, TraceNorm
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import Options, assemble, plus


@declare(
    {"alpha": norms(TraceNorm)}, defaults={"alpha": 0.01, "ridge": 0.0}, example={"alpha": 0.15}
)
def trace_norm(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Weights of low rank, so that the tasks combine a few shared directions.

    .. math:: R(W) = \alpha \|W\|_*

    The trace norm, or nuclear norm, is the sum of the singular values.

    Parameters
    ----------
    alpha : float
        The strength of the penalty. From `mtlcvx.alpha_max` upward, all the weights are zero.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import datasets, formulations, solve
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2, regression=True).train
    >>> print(np.linalg.matrix_rank(solve(formulations.trace_norm(data, alpha=0.3)).W, tol=0.01))
    2
    """
    return assemble(data, loss, plus(TraceNorm(alpha), ridge), **options)


@declare({"alpha": norms(L21)}, defaults={"alpha": 0.01, "ridge": 0.0}, example={"alpha": 0.1})
def l21(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Joint feature selection: each feature is kept or dropped by all the tasks together.

    .. math:: R(W) = \alpha \sum_j \|W_{j,:}\|_2

    Parameters
    ----------
    alpha : float
        The strength of the penalty. From `mtlcvx.alpha_max` upward, all the weights are zero.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations, solve
    >>> Y = [[9.0, 6.0, 6.0], [0.0, 0.0, 3.0]]  # Unpenalised, W would equal Y.
    >>> data = TaskData.from_shared(np.eye(2), Y)
    >>> solve(formulations.l21(data, alpha=2.0)).W.round(1)
    array([[6.1, 4.1, 4.1],
           [0. , 0. , 0. ]])
    """
    return assemble(data, loss, plus(L21(alpha), ridge), **options)


@declare({"alpha": norms(L1)}, example={"alpha": 0.05}, uncoupled=True)
def l1(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""A separate lasso for each task, which keeps or drops single weights.

    .. math:: R(W) = \alpha \sum_{j,t} |W_{jt}|

    Parameters
    ----------
    alpha : float
        The strength of the penalty. From `mtlcvx.alpha_max` upward, all the weights are zero.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData([[1.0], [1.0], [1.0]], y=[0.0, 1.0, 8.0], tasks=[1, 2, 3])
    >>> solve(formulations.l1(data, alpha=2.0)).W.round(1)
    array([[0., 0., 6.]])
    """
    return assemble(data, loss, plus(L1(alpha), ridge), **options)
