"""Models from no pooling, through partial pooling around a shared mean, to full pooling."""

from typing import Unpack

from mtlcvx import penalties
from mtlcvx.arrays import require_non_negative, require_positive
from mtlcvx.catalog import SMOOTH_GRID, declare, ridges, share_of
from mtlcvx.data import TaskData
from mtlcvx.losses import LossLike
from mtlcvx.penalties import Decomposed, Penalty, Ridge
from mtlcvx.problem import Problem, require_task_data
from mtlcvx.problem.assembling import Options, assemble, plus


@declare({"alpha": ridges()}, defaults={"alpha": 0.01}, example={"alpha": 0.1}, uncoupled=True)
def independent(
    data: TaskData, alpha: float, loss: LossLike = "squared", **options: Unpack[Options]
) -> Problem:
    r"""A separate ridge model for each task: the baseline that shares nothing.

    .. math:: R(W) = \frac{\alpha}{2} \|W\|_F^2

    Parameters
    ----------
    alpha : float
        The strength of the penalty.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData([[1.0], [1.0], [1.0]], y=[0.0, 1.0, 8.0], tasks=[1, 2, 3])
    >>> solve(formulations.independent(data, alpha=1.0)).W.round(1)
    array([[0. , 0.5, 4. ]])
    """
    require_non_negative(alpha=alpha)
    return assemble(data, loss, Ridge(alpha), **options)


@declare({"alpha": ridges()}, defaults={"alpha": 0.01}, example={"alpha": 0.1}, shared_mean=True)
def pooled(
    data: TaskData, alpha: float, loss: LossLike = "squared", **options: Unpack[Options]
) -> Problem:
    r"""One weight vector w for all the tasks: the baseline that shares everything.

    .. math:: R(W) = \frac{\alpha}{2} \|w\|^2 \quad \text{if every } w_t = w

    Parameters
    ----------
    alpha : float
        The strength of the penalty.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData([[1.0], [1.0], [1.0]], y=[0.0, 1.0, 8.0], tasks=[1, 2, 3])
    >>> solve(formulations.pooled(data, alpha=1.5)).W.round(1)
    array([[2., 2., 2.]])
    """
    require_positive(alpha=alpha)
    return assemble(data, loss, penalties.Pooled(alpha), **options)


@declare(
    {"beta": ridges(), "alpha": share_of("beta")},
    defaults={"alpha": 1.0, "beta": 10.0},
    example={"alpha": 0.5, "beta": 2.0},
    options={"average": False, "fit_intercept": "shrunk"},
    shared_mean=True,
)
def hierarchical(
    data: TaskData,
    alpha: float,
    beta: float,
    loss: LossLike = "squared",
    *,
    learn_covariance: bool = False,
    **options: Unpack[Options],
) -> Problem:
    r"""A mean m that the tasks share, and a deviation from it for each task.

    .. math:: R(W) = \min_m \frac{\alpha}{2} \|m\|^2 + \frac{\beta}{2} \sum_t \|w_t - m\|^2

    This is a mixed model with given variances. Under the squared loss, beta is the variance of the
    noise divided by that of a deviation.

    Parameters
    ----------
    alpha : float or array of shape (n_features,)
        The strength of the ridge on the mean, above 0.
    beta : float or array of shape (n_features,)
        The strength of the ridge on the deviations, above 0. Where an entry is infinite, all the
        tasks have the same weight for that feature.
    learn_covariance : bool
        Whether to learn the covariance of the deviations V, which the solution then holds in
        ``task_matrix``. Their term becomes MTRL's, ``beta/2 ||V||_*^2 / min(n_features, T)``, and
        both strengths must be single numbers.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData([[1.0], [1.0], [1.0]], y=[0.0, 1.0, 8.0], tasks=[1, 2, 3])
    >>> solve(formulations.hierarchical(data, alpha=0.75, beta=1.0, fit_intercept=False)).W.round(1)
    array([[1. , 1.5, 5. ]])
    """
    require_task_data(data)
    penalty: Penalty = penalties.Hierarchical(alpha, beta)
    if learn_covariance:
        if not penalty.rotation_invariant:
            raise ValueError("With learn_covariance, alpha and beta must be single numbers.")
        strength = beta * data.n_tasks / min(data.n_features, data.n_tasks)
        deviations = penalties.TaskCovariance(strength, data.n_tasks)
        penalty = Decomposed(penalties.Pooled(alpha), deviations)
    return assemble(data, loss, penalty, **options)


@declare(SMOOTH_GRID, example={"alpha": 0.2, "ridge": 0.02}, shared_mean=True)
def mean_regularized(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l1: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Draw the weights of the tasks towards their mean, which is itself unpenalised.

    .. math:: R(W) = \frac{\alpha}{2} \sum_t \|w_t - \bar w\|^2

    Parameters
    ----------
    alpha : float
        The strength of the penalty.

    Returns
    -------
    Problem
        The problem, ready for `mtlcvx.solve`.

    Examples
    --------
    >>> from mtlcvx import TaskData, formulations, solve
    >>> data = TaskData([[1.0], [1.0], [1.0]], y=[0.0, 1.0, 8.0], tasks=[1, 2, 3])
    >>> solve(formulations.mean_regularized(data, alpha=1.0)).W.round(1)
    array([[1.5, 2. , 5.5]])
    """
    require_non_negative(alpha=alpha)
    return assemble(data, loss, plus(penalties.MeanRegularized(alpha), ridge, l1), **options)
