"""Named models. Each only assembles a loss, row weights and a penalty into a `Problem`.

All of them take any ``loss`` that `Problem` takes, and these options:

- ``fit_intercept``: an unpenalised intercept a task. False by default, as in the papers.
  "shrunk" draws the intercepts towards their mean, by ``intercept_strength``: see `Problem`.
- ``sample_weight``: one weight a row; a weight of 2 equals a repeated row.
- ``class_weight``: "balanced", "balanced_per_task", or a weight by class label.
- ``average``: whether each task's loss is a mean (the default, but for `asap`) or a sum.
- ``offset``: one known number a row, which is added to its prediction.
"""

from collections.abc import Iterable
from typing import Any, TypedDict, Unpack

import numpy as np

from mtlcvx import graphs, penalties
from mtlcvx.arrays import require_non_negative, require_positive
from mtlcvx.catalog import FORMULATIONS as FORMULATIONS
from mtlcvx.catalog import declare, norms, ridges, share_of
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.data.task_order import as_objects, is_natural, listed
from mtlcvx.data.task_tables import in_task_order
from mtlcvx.losses import LossLike, as_loss
from mtlcvx.penalties import L1, L21, Decomposed, Penalty, Ridge, TaskL21, TraceNorm
from mtlcvx.problem import FitIntercept, Problem, require_task_data
from mtlcvx.strengths import alpha_max as alpha_max
from mtlcvx.strengths import kappa_grid as kappa_grid
from mtlcvx.strengths import kappa_max as kappa_max


class Options(TypedDict, total=False):
    fit_intercept: FitIntercept
    intercept_strength: float | None
    sample_weight: Any
    class_weight: ClassWeight
    average: bool
    offset: Any


_SMOOTH_GRID = {"alpha": ridges(), "ridge": share_of("alpha")}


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
    """Multi-task relationship learning (Charuvaka and Rangwala, 2014).

    The penalty is ``lambda1/2 ||W||_F^2 + lambda2/2 tr(W Omega^-1 W')``, minimised also over the
    psd Omega of trace T, which is returned as the task matrix.
    """
    require_task_data(data)
    require_non_negative(lambda1=lambda1, lambda2=lambda2)
    penalty = Ridge(lambda1) + penalties.TaskCovariance(lambda2, data.n_tasks)
    return _assemble(data, loss, penalty, **options)


@declare(
    {
        "C": lambda scales, chosen: 1 / scales.ridges(per_decade=1),
        "kappa": lambda scales, chosen: scales.kappas(chosen["C"]),
    },
    defaults={"C": 1.0, "kappa": 0.0},
    example={"C": 0.5, "kappa": 0.05},
    average=False,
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
    """ASAP-MT, convex task clustering (Barzilai and Crammer, 2015).

    The objective is ``C sum(loss) + tr(W E^+ W')/2 + kappa sum(E)``, minimised also over the psd
    E with entries in [0, 1] and a unit diagonal, which is returned as the task matrix. Links are
    pairs of task labels that must share their weights, or whose entry of E must be zero.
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
    options.setdefault("average", False)
    return _assemble(data, loss, penalty, C, **options)


@declare({"lambda2": ridges(), "lambda1": share_of("lambda2")})
def zhang_yeung(
    data: TaskData,
    lambda1: float,
    lambda2: float,
    loss: LossLike = "squared",
    **options: Unpack[Options],
) -> Problem:
    """Zhang and Yeung's MTRL: mean squared errors with no half, intercepts, and tr Omega = 1.

    The task matrix is T times their Omega. Any other loss is doubled too.
    """
    require_task_data(data)
    require_non_negative(lambda1=lambda1, lambda2=lambda2)
    penalty = Ridge(lambda1) + penalties.TaskCovariance(lambda2 * data.n_tasks, data.n_tasks)
    options.setdefault("fit_intercept", True)
    return _assemble(data, loss, penalty, 2.0, **options)


@declare(
    {"beta": ridges(), "alpha": share_of("beta")},
    defaults={"alpha": 1.0, "beta": 10.0},
    example={"alpha": 0.5, "beta": 2.0},
    average=False,
    shared_mean=True,
    shrunk=True,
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
    """A shared mean m and deviations V = W - m 1': ``alpha/2 ||m||^2 + beta/2 ||V||_F^2``.

    This is a mixed model with given variances. Unless the options say otherwise, the losses are
    summed and the intercepts are shrunk, with the strength 1.

    Parameters
    ----------
    alpha, beta : each a positive number, or an array with one entry per feature. Where beta is
        infinite, the feature has no deviations
    learn_covariance : replace the last term by MTRL's, ``beta/2 ||V||_*^2 / min(D, T)``. The task
        matrix is then the covariance of the deviations, and the strengths must be single numbers

    Returns
    -------
    The `Problem`.

    Examples
    --------
    >>> from mtlcvx import datasets, formulations, solve
    >>> data = datasets.make_clustered(regression=True).train
    >>> solve(formulations.hierarchical(data, alpha=1.0, beta=5.0)).converged
    True
    """
    require_task_data(data)
    penalty: Penalty = penalties.Hierarchical(alpha, beta)
    if learn_covariance:
        if not penalty.rotation_invariant:
            raise ValueError("With learn_covariance, alpha and beta must be single numbers.")
        strength = beta * data.n_tasks / min(data.n_features, data.n_tasks)
        deviations = penalties.TaskCovariance(strength, data.n_tasks)
        penalty = Decomposed(penalties.Pooled(alpha), deviations)
    options.setdefault("average", False)
    options.setdefault("fit_intercept", "shrunk")
    return _assemble(data, loss, penalty, **options)


@declare({"alpha": ridges()}, defaults={"alpha": 0.01}, example={"alpha": 0.1}, uncoupled=True)
def independent(
    data: TaskData, alpha: float, loss: LossLike = "squared", **options: Unpack[Options]
) -> Problem:
    """One model a task: ``alpha/2 ||W||_F^2``."""
    require_non_negative(alpha=alpha)
    return _assemble(data, loss, Ridge(alpha), **options)


@declare({"alpha": ridges()}, defaults={"alpha": 0.01}, example={"alpha": 0.1}, shared_mean=True)
def pooled(
    data: TaskData, alpha: float, loss: LossLike = "squared", **options: Unpack[Options]
) -> Problem:
    """One weight vector w for all tasks: ``alpha/2 ||w||^2``.

    ``fit_intercept=True`` gives each task an intercept, and ``"shared"`` gives one to all.
    """
    require_positive(alpha=alpha)
    return _assemble(data, loss, penalties.Pooled(alpha), **options)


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
    """Low rank: ``alpha ||W||_* + ridge/2 ||W||_F^2``."""
    return _assemble(data, loss, _plus(TraceNorm(alpha), ridge), **options)


@declare({"alpha": norms(L21)}, defaults={"alpha": 0.01, "ridge": 0.0}, example={"alpha": 0.1})
def l21(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    """Features shared by all tasks: ``alpha`` times the sum of the norms of W's rows."""
    return _assemble(data, loss, _plus(L21(alpha), ridge), **options)


@declare({"alpha": norms(L1)}, example={"alpha": 0.05}, uncoupled=True)
def l1(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    """A lasso a task: ``alpha sum |W_jt|``."""
    return _assemble(data, loss, _plus(L1(alpha), ridge), **options)


@declare(_SMOOTH_GRID, example={"alpha": 0.2, "ridge": 0.02}, shared_mean=True)
def mean_regularized(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l1: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    """Tasks near their mean: ``alpha/2 sum_t ||w_t - mean(w)||^2 + l1 sum |W_jt|``."""
    require_non_negative(alpha=alpha)
    return _assemble(data, loss, _plus(penalties.MeanRegularized(alpha), ridge, l1), **options)


@declare(_SMOOTH_GRID)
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
    """Neighbours in a given graph: ``alpha/2 sum_{s<t} graph[s, t] ||w_s - w_t||^2``.

    ``graph`` holds symmetric edge weights >= 0, in the order of ``data.tasks`` or, as a data
    frame, labelled by task. A node without rows must be in the data's ``all_tasks``.
    """
    require_non_negative(alpha=alpha)
    penalty = penalties.TaskGraph(alpha, _in_task_order(data, graph, "graph"))
    return _assemble(data, loss, _plus(penalty, ridge, l1), **options)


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
    """A psd similarity of tasks, ordered as in `task_graph`: ``alpha/2 tr(W kernel^+ W')``."""
    require_positive(alpha=alpha)
    penalty = penalties.TaskKernel(alpha, _in_task_order(data, kernel, "kernel"))
    return _assemble(data, loss, _plus(penalty, ridge, l1), **options)


@declare(_SMOOTH_GRID, chain=True)
def temporal(
    data: TaskData,
    alpha: float,
    loss: LossLike = "squared",
    *,
    l21: float = 0.0,
    ridge: float = 0.0,
    **options: Unpack[Options],
) -> Problem:
    """Tasks that drift, in the order of ``data.tasks``: ``alpha/2 sum ||w_t+1 - w_t||^2``."""
    _require_order(data, "temporal")
    require_non_negative(alpha=alpha)
    chain = graphs.chain(data.n_tasks)
    return _assemble(
        data, loss, _plus(penalties.TaskGraph(alpha, chain), ridge, l21=l21), **options
    )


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
    """Tasks that jump, in the order of ``data.tasks``: ``alpha sum ||w_t+1 - w_t||_1``."""
    _require_order(data, "fused")
    return _assemble(data, loss, _plus(penalties.Fused(alpha), ridge, l1, l21), **options)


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
    """CMTL, which is also convex ASO, with the penalty `penalties.Clustered`."""
    penalty = penalties.Clustered(rho1, rho2, n_clusters)
    return _assemble(data, loss, _plus(penalty, ridge), **options)


def _decomposed(
    first: type[penalties.Norm], second: type[penalties.Norm], name: str, doc: str, **fields: Any
) -> Any:
    def formulation(
        data: TaskData,
        alpha: float,
        beta: float,
        loss: LossLike = "squared",
        *,
        ridge: float = 0.0,
        **options: Unpack[Options],
    ) -> Problem:
        require_non_negative(alpha=alpha, beta=beta)
        penalty = Decomposed(first(alpha), second(beta))
        return _assemble(data, loss, _plus(penalty, ridge), **options)

    formulation.__name__ = formulation.__qualname__ = name
    formulation.__doc__ = f"W = P + Q, returned as ``solution.parts``. {doc}"
    return declare({"alpha": norms(first, 7), "beta": norms(second, 7)}, **fields)(formulation)


dirty = _decomposed(
    penalties.L1Inf,
    L1,
    "dirty",
    "Shared and private features: ``alpha sum_j max_t |P_jt| + beta sum |Q_jt|``.",
    example={"alpha": 0.12, "beta": 0.06},
)
robust_features = _decomposed(
    L21,
    TaskL21,
    "robust_features",
    "Shared features and outlying tasks: ``alpha sum_j ||P_j:|| + beta sum_t ||q_t||``.",
)
robust_low_rank = _decomposed(
    TraceNorm,
    TaskL21,
    "robust_low_rank",
    "Low rank and outlying tasks: ``alpha ||P||_* + beta sum_t ||q_t||``.",
)
sparse_low_rank = _decomposed(
    TraceNorm,
    L1,
    "sparse_low_rank",
    "Low rank and private features: ``alpha ||P||_* + beta sum |Q_jt|``.",
)


def _assemble(
    data: TaskData,
    loss: LossLike,
    penalty: Penalty,
    multiple: float = 1.0,
    /,
    *,
    fit_intercept: FitIntercept = False,
    intercept_strength: float | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    average: bool = True,
    offset: Any = None,
) -> Problem:
    require_task_data(data)
    if class_weight is not None and not as_loss(loss).classification and len(set(data.y)) > 2:
        raise ValueError("class_weight needs two classes in y.")
    weights = multiple * row_weights(data, sample_weight, class_weight, average)
    repeats = None if sample_weight is None else row_weights(data, sample_weight, average=False)
    return Problem(data, loss, penalty, weights, fit_intercept, offset, intercept_strength, repeats)


def _plus(penalty: Penalty, ridge: float, l1: float = 0.0, l21: float = 0.0) -> Penalty:
    require_non_negative(ridge=ridge, l1=l1, l21=l21)
    for extra in (L1(l1), L21(l21), Ridge(ridge)):
        penalty = penalty if extra.is_zero else penalty + extra
    return penalty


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
