"""Models in which a graph, a kernel or an order says how the tasks are related."""

from typing import Any, Unpack

from mtlcvx import graphs, penalties
from mtlcvx.arrays import require_non_negative, require_positive
from mtlcvx.catalog import SMOOTH_GRID, declare, norms, ridges
from mtlcvx.data import TaskData
from mtlcvx.data.task_order import as_objects, is_natural
from mtlcvx.data.task_tables import in_task_order
from mtlcvx.losses import LossLike
from mtlcvx.penalties import L1
from mtlcvx.problem import Problem, require_task_data
from mtlcvx.problem.assembling import Options, assemble, plus
from mtlcvx.wording import listed


@declare(SMOOTH_GRID)
def task_graph(
    data: TaskData,
    graph: Any,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l1: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Draw together the weights of tasks that are neighbours in a given graph A.

    .. math:: R(W) = \frac{\alpha}{2} \sum_{s < t} A_{st} \|w_s - w_t\|^2

    Parameters
    ----------
    graph : array, sparse matrix or data frame of shape (n_tasks, n_tasks)
        Symmetric edge weights, at least 0, such as those of `mtlcvx.graphs`. An array follows the
        order of ``data.tasks``, and a data frame is matched by its labels. A node without rows must
        be in the data's ``all_tasks``.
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
    >>> graph = [[0, 0, 1], [0, 0, 0], [1, 0, 0]]  # The first task and the last are joined.
    >>> solve(formulations.task_graph(data, graph, alpha=0.5)).W.round(1)
    array([[2., 1., 6.]])
    """
    require_non_negative(alpha=alpha)
    penalty = penalties.TaskGraph(alpha, _in_task_order(data, graph, "graph"))
    return assemble(data, loss, plus(penalty, ridge, l1), **options)


@declare({"alpha": ridges()})
def task_kernel(
    data: TaskData,
    kernel: Any,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l1: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Relate the tasks by a given kernel K: a matrix of their similarities.

    .. math:: R(W) = \frac{\alpha}{2} \operatorname{tr}(W K^+ W^\top)

    Parameters
    ----------
    kernel : array, sparse matrix or data frame of shape (n_tasks, n_tasks)
        A positive semidefinite matrix. An array follows the order of ``data.tasks``, and a data
        frame is matched by its labels.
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
    >>> kernel = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]  # The first two tasks are the same.
    >>> solve(formulations.task_kernel(data, kernel, alpha=1.0)).W.round(1)
    array([[0.3, 0.3, 4. ]])
    """
    require_positive(alpha=alpha)
    penalty = penalties.TaskKernel(alpha, _in_task_order(data, kernel, "kernel"))
    return assemble(data, loss, plus(penalty, ridge, l1), **options)


@declare(SMOOTH_GRID, chain=True)
def temporal(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l21: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Let the weights drift smoothly from task to task, in the order of ``data.tasks``.

    .. math:: R(W) = \frac{\alpha}{2} \sum_t \|w_{t+1} - w_t\|^2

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
    >>> solve(formulations.temporal(data, alpha=2.0)).W.round(1)
    array([[1.8, 2.7, 4.5]])
    """
    _require_order(data, "temporal")
    require_non_negative(alpha=alpha)
    chain = graphs.chain(data.n_tasks)
    return assemble(data, loss, plus(penalties.TaskGraph(alpha, chain), ridge, l21=l21), **options)


@declare(
    {"alpha": norms(L1, 7), "ridge": ridges(per_decade=1)},
    example={"alpha": 0.05, "l1": 0.02},
    chain=True,
)
def fused(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l1: float = 0.0,
    l21: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    r"""Let the weights jump in a few places along the tasks, in the order of ``data.tasks``.

    .. math:: R(W) = \alpha \sum_t \|w_{t+1} - w_t\|_1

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
    >>> solve(formulations.fused(data, alpha=2.0)).W.round(1)
    array([[1.5, 1.5, 6. ]])
    """
    _require_order(data, "fused")
    return assemble(data, loss, plus(penalties.Fused(alpha), ridge, l1, l21), **options)


def _in_task_order(data: TaskData, matrix: Any, name: str) -> Any:
    require_task_data(data)
    return in_task_order(matrix, data.tasks, name)


def _require_order(data: TaskData, name: str) -> None:
    require_task_data(data)
    if not (data.order_stated or is_natural(labels := list(as_objects(data.tasks)))):
        raise ValueError(
            f"{name} links each task to the next, but the labels {listed(labels)} do not say which "
            "comes next. Give their order in all_tasks=, or use numbers, dates or an ordered "
            "categorical."
        )
