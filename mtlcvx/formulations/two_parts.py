"""Models that split the weights into a shared part P and a private part Q."""

from typing import Unpack

from mtlcvx.arrays import require_non_negative
from mtlcvx.catalog import declare, norms
from mtlcvx.data import TaskData
from mtlcvx.losses import LossLike
from mtlcvx.penalties import L1, L21, Decomposed, L1Inf, TaskL21, TraceNorm
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import Options, assemble, plus


@declare({"alpha": norms(L1Inf, 7), "beta": norms(L1, 7)}, example={"alpha": 0.12, "beta": 0.06})
def dirty(
    data: TaskData,
    alpha: float,
    beta: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""The dirty model: features that all the tasks share, plus a few private weights.

    .. math:: R(W) = \min_{P + Q = W} \alpha \sum_j \max_t |P_{jt}| + \beta \sum_{j,t} |Q_{jt}|

    Parameters
    ----------
    alpha, beta : float
        The strengths of the penalties on P and on Q.

    Returns
    -------
    Problem
        The problem. Its solution holds P and Q in ``parts``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations, solve
    >>> Y = [[9.0, 6.0, 6.0], [0.0, 0.0, 3.0]]  # Unpenalised, W would equal Y.
    >>> data = TaskData.from_shared(np.eye(2), Y)
    >>> P, Q = solve(formulations.dirty(data, alpha=1.5, beta=1.0)).parts
    >>> print(abs(Q) > 0.01)  # The private weights.
    [[ True False False]
     [False False  True]]
    """
    require_non_negative(alpha=alpha, beta=beta)
    return assemble(data, loss, plus(Decomposed(L1Inf(alpha), L1(beta)), ridge), **options)


@declare({"alpha": norms(L21, 7), "beta": norms(TaskL21, 7)})
def robust_features(
    data: TaskData,
    alpha: float,
    beta: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Features that all the tasks share, plus extra weights for a few outlying tasks.

    .. math:: R(W) = \min_{P + Q = W} \alpha \sum_j \|P_{j,:}\|_2 + \beta \sum_t \|q_t\|_2

    Parameters
    ----------
    alpha, beta : float
        The strengths of the penalties on P and on Q.

    Returns
    -------
    Problem
        The problem. Its solution holds P and Q in ``parts``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData.from_shared(np.eye(2), [[6.0, 6.0, 6.0, 6.0], [0.0, 0.0, 0.0, 9.0]])
    >>> P, Q = solve(formulations.robust_features(data, alpha=1.3, beta=1.0)).parts
    >>> print(np.linalg.norm(Q, axis=0) > 0.01)  # The outlying tasks.
    [False False False  True]
    """
    require_non_negative(alpha=alpha, beta=beta)
    return assemble(data, loss, plus(Decomposed(L21(alpha), TaskL21(beta)), ridge), **options)


@declare({"alpha": norms(TraceNorm, 7), "beta": norms(TaskL21, 7)})
def robust_low_rank(
    data: TaskData,
    alpha: float,
    beta: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Shared weights of low rank, plus extra weights for a few outlying tasks.

    .. math:: R(W) = \min_{P + Q = W} \alpha \|P\|_* + \beta \sum_t \|q_t\|_2

    Parameters
    ----------
    alpha, beta : float
        The strengths of the penalties on P and on Q.

    Returns
    -------
    Problem
        The problem. Its solution holds P and Q in ``parts``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData.from_shared(np.eye(2), [[6.0, 6.0, 6.0, 6.0], [0.0, 0.0, 0.0, 9.0]])
    >>> P, Q = solve(formulations.robust_low_rank(data, alpha=1.3, beta=1.0)).parts
    >>> print(np.linalg.norm(Q, axis=0) > 0.01)  # The outlying tasks.
    [False False False  True]
    """
    require_non_negative(alpha=alpha, beta=beta)
    return assemble(data, loss, plus(Decomposed(TraceNorm(alpha), TaskL21(beta)), ridge), **options)


@declare({"alpha": norms(TraceNorm, 7), "beta": norms(L1, 7)})
def sparse_low_rank(
    data: TaskData,
    alpha: float,
    beta: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Shared weights of low rank, plus a few private weights.

    .. math:: R(W) = \min_{P + Q = W} \alpha \|P\|_* + \beta \sum_{j,t} |Q_{jt}|

    Parameters
    ----------
    alpha, beta : float
        The strengths of the penalties on P and on Q.

    Returns
    -------
    Problem
        The problem. Its solution holds P and Q in ``parts``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData.from_shared(np.eye(2), [[6.0, 6.0, 6.0, 6.0], [0.0, 0.0, 0.0, 9.0]])
    >>> P, Q = solve(formulations.sparse_low_rank(data, alpha=1.3, beta=1.0)).parts
    >>> print(abs(Q) > 0.01)  # The private weights.
    [[False False False False]
     [False False False  True]]
    """
    require_non_negative(alpha=alpha, beta=beta)
    return assemble(data, loss, plus(Decomposed(TraceNorm(alpha), L1(beta)), ridge), **options)
