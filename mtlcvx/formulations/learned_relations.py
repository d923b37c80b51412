"""Models that learn how the tasks are related."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from mtlcvx import penalties
from mtlcvx.arrays import require_non_negative, require_positive
from mtlcvx.catalog import declare, ridges, share_of
from mtlcvx.data import TaskData
from mtlcvx.losses import LossLike
from mtlcvx.penalties import Ridge
from mtlcvx.problem import Problem, require_task_data
from mtlcvx.problem.assembling import Options, assemble, plus


def _crowding(data: TaskData) -> float:
    """Omega's trace T falls on at most D directions, which weakens lambda2 by T / D.

    The grid of ridges has room for a factor of 10. This is the rest.
    """
    return max(data.n_tasks / (10 * data.n_features), 1.0)


@declare(
    {
        "lambda2": lambda scales, chosen: scales.ridges() * _crowding(scales.data),
        "lambda1": share_of("lambda2", _crowding),
    },
    defaults={"lambda1": 0.01, "lambda2": 0.1},
    task_ridge="lambda1",
    example={"lambda1": 0.02, "lambda2": 0.2},
)
def mtrl(
    data: TaskData,
    lambda1: float,
    lambda2: float,
    loss: LossLike = "hinge",
    **options: Unpack[Options],
) -> Problem:
    r"""Multi-task relationship learning, or MTRL (Charuvaka and Rangwala, 2014).

    It learns a covariance Omega of the tasks together with their weights. The penalty is

    .. math::
        \frac{\lambda_1}{2} \|W\|_F^2 + \min_{\Omega \succeq 0,\ \operatorname{tr}\Omega = T}
        \frac{\lambda_2}{2} \operatorname{tr}(W \Omega^+ W^\top)

    Parameters
    ----------
    lambda1 : float
        The strength of the ridge on each task's weights.
    lambda2 : float
        The strength of the term that relates the tasks. At 0 they are independent.

    Returns
    -------
    Problem
        The problem. Its solution holds Omega in ``task_matrix``.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve, task_matrices
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2).train
    >>> Omega = solve(formulations.mtrl(data, lambda1=0.01, lambda2=0.1)).task_matrix
    >>> print(task_matrices.cluster_tasks(Omega))
    [0 0 0 1 1 1]
    """
    require_task_data(data)
    require_non_negative(lambda1=lambda1, lambda2=lambda2)
    penalty = Ridge(lambda1) + penalties.TaskCovariance(lambda2, data.n_tasks)
    return assemble(data, loss, penalty, **options)


@declare(
    {
        "C": lambda scales, chosen: 1 / scales.ridges(per_decade=1),
        "kappa": lambda scales, chosen: scales.kappas(chosen["C"]),
    },
    defaults={"C": 1.0, "kappa": 0.0},
    example={"C": 0.5, "kappa": 0.05},
    options={"average": False},
    path_along="kappa",  # C changes the weights of the rows.
)
def asap(
    data: TaskData,
    C: float,
    kappa: float,
    loss: LossLike = "hinge",
    *,
    must_link: Iterable[tuple[Any, Any]] = (),
    cannot_link: Iterable[tuple[Any, Any]] = (),
    **options: Unpack[Options],
) -> Problem:
    r"""Convex task clustering, or ASAP-MT (Barzilai and Crammer, 2015).

    It learns a matrix E whose entry is near 1 for two tasks of one cluster. The objective is

    .. math::
        C \sum_i \ell_i + \min_{E \succeq 0,\ 0 \le E_{st} \le 1,\ E_{tt} = 1} \frac12
        \operatorname{tr}(W E^+ W^\top) + \kappa \sum_{s,t} E_{st}

    Parameters
    ----------
    C : float
        The weight of the loss. A larger C means less regularisation.
    kappa : float
        The cost of relating two tasks. Negative values favour pooling, and from `mtlcvx.kappa_max`
        upward the tasks are independent.
    must_link : list of pairs of task labels
        Tasks that must have the same weights. They keep their own intercepts.
    cannot_link : list of pairs of task labels
        Tasks that must stay unrelated: their entry of the task matrix E is zero.

    Returns
    -------
    Problem
        The problem. Its solution holds E in ``task_matrix``.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve, task_matrices
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2).train
    >>> E = solve(formulations.asap(data, C=0.1, kappa=0.01)).task_matrix
    >>> print(task_matrices.cluster_tasks(E))
    [0 0 0 1 1 1]
    """
    require_task_data(data)
    require_positive(C=C)
    penalty = penalties.TaskClustering(
        kappa,
        _positions(data, must_link, "must_link"),
        _positions(data, cannot_link, "cannot_link"),
    )
    labels = data.tasks.tolist()
    for s, t in penalty.contradictions(data.n_tasks):
        joined = "are the same task" if s == t else "must_link joins, directly or through others"
        raise ValueError(f"cannot_link separates {labels[s]!r} and {labels[t]!r}, which {joined}.")
    return assemble(data, loss, penalty, C, **options)


@declare({"lambda2": ridges(), "lambda1": share_of("lambda2")}, options={"fit_intercept": True})
def zhang_yeung(
    data: TaskData,
    lambda1: float,
    lambda2: float,
    loss: LossLike = "squared",
    **options: Unpack[Options],
) -> Problem:
    """MTRL as Zhang and Yeung scale it: mean squared errors with no half, and Omega of trace 1.

    It is `mtrl` with the loss doubled, ``lambda2`` multiplied by T, and intercepts.

    Parameters
    ----------
    lambda1 : float
        The strength of the ridge on each task's weights.
    lambda2 : float
        The strength of the term that relates the tasks.

    Returns
    -------
    Problem
        The problem. Its solution's ``task_matrix`` is T times their Omega.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve, task_matrices
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2, regression=True).train
    >>> Omega = solve(formulations.zhang_yeung(data, lambda1=0.01, lambda2=0.1)).task_matrix
    >>> print(task_matrices.cluster_tasks(Omega))
    [0 0 0 1 1 1]
    """
    require_task_data(data)
    require_non_negative(lambda1=lambda1, lambda2=lambda2)
    penalty = Ridge(lambda1) + penalties.TaskCovariance(lambda2 * data.n_tasks, data.n_tasks)
    return assemble(data, loss, penalty, 2.0, **options)


@declare(
    {
        "rho1": ridges(),
        "rho2": share_of("rho1"),
        "n_clusters": lambda scales, chosen: np.unique(np.minimum([1, 2, 4], scales.data.n_tasks)),
    },
    example={"rho1": 0.2, "rho2": 0.03, "n_clusters": 1},
)
def clustered(
    data: TaskData,
    rho1: float,
    rho2: float,
    n_clusters: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    """Clustered multi-task learning (CMTL), which favours a few groups of similar tasks.

    It is also known as convex alternating structure optimisation (ASO). The formula of its penalty
    is in `mtlcvx.penalties.Clustered`.

    Parameters
    ----------
    rho1 : float
        The strength with which the tasks of a cluster are drawn together.
    rho2 : float
        The strength of the ridge on all the weights.
    n_clusters : float
        The number of clusters.

    Returns
    -------
    Problem
        The problem. Its solution holds the relaxed cluster matrix M in ``task_matrix``.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve, task_matrices
    >>> data = datasets.make_clustered(n_tasks=6, n_clusters=2, regression=True).train
    >>> M = solve(formulations.clustered(data, rho1=0.1, rho2=0.01, n_clusters=2)).task_matrix
    >>> print(task_matrices.cluster_tasks(M))
    [0 0 0 1 1 1]
    """
    penalty = penalties.Clustered(rho1, rho2, n_clusters)
    return assemble(data, loss, plus(penalty, ridge), **options)


def _positions(
    data: TaskData, pairs: Iterable[tuple[Any, Any]], name: str
) -> tuple[tuple[int, int], ...]:
    position = {label: t for t, label in enumerate(data.tasks)}
    found = []
    for pair in pairs:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"{name} must be a list of pairs of task labels, but holds {pair!r}.")
        for label in pair:
            if label not in position:
                raise ValueError(
                    f"{name} names the task {label!r}, which is not in the data. "
                    "If it has no rows, list every task in all_tasks=."
                )
        found.append((position[pair[0]], position[pair[1]]))
    return tuple(found)
