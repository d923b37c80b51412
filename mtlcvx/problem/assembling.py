"""From a penalty and the options that all formulations take to a `Problem`."""

from typing import Any, TypedDict

from mtlcvx.arrays import require_non_negative
from mtlcvx.data import TaskData
from mtlcvx.data.row_weights import ClassWeight, row_weights
from mtlcvx.losses import LossLike, as_loss
from mtlcvx.penalties import L1, L21, Penalty, Ridge
from mtlcvx.problem.problem import FitIntercept, Problem, require_task_data


class Options(TypedDict, total=False):
    fit_intercept: FitIntercept
    intercept_strength: float | None
    sample_weight: Any
    class_weight: ClassWeight
    average: bool
    offset: Any


def assemble(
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
    """Build the problem whose losses are multiplied by ``multiple``.

    Parameters
    ----------
    data : TaskData
        The training data.
    loss : str, Loss or dict
        "squared", "hinge", "squared_hinge", "logistic", "poisson" or "square_root"; a
        `mtlcvx.Loss`; or a dictionary of these by task label.
    fit_intercept : bool, "shrunk" or "shared"
        True fits an unpenalised intercept per task, and "shrunk" draws these towards their mean.
        "shared" fits one for all the tasks, in `mtlcvx.formulations.pooled` only.
    intercept_strength : float, optional
        How strongly "shrunk" intercepts are drawn together; 1 by default. With
        ``fit_intercept=True`` it draws each towards zero instead. See `mtlcvx.Problem`.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row. A weight of 2 equals a repeated row, and 0 a deleted one.
    class_weight : "balanced", "balanced_per_task" or dict, optional
        Gives the two classes equal total weight, over all the rows or within each task. A
        dictionary gives a weight by class label.
    average : bool
        Whether each task's loss is the mean over its rows (True) or their sum (False).
    offset : array of shape (n_rows,), optional
        Known numbers that are added to the predictions: for counts, the logarithm of the exposure.
        After `mtlcvx.TaskData.from_shared`, it may be a table like ``Y``.
    """
    require_task_data(data)
    if class_weight is not None and not as_loss(loss).classification and len(set(data.y)) > 2:
        raise ValueError("class_weight needs two classes in y.")
    weights = multiple * row_weights(data, sample_weight, class_weight, average)
    repeats = None if sample_weight is None else row_weights(data, sample_weight, average=False)
    return Problem(data, loss, penalty, weights, fit_intercept, offset, intercept_strength, repeats)


def plus(penalty: Penalty, ridge: float, l1: float = 0.0, l21: float = 0.0) -> Penalty:
    """Add the optional terms of a formulation to its penalty.

    Parameters
    ----------
    ridge : float
        Adds ``ridge / 2`` times the sum of the squared weights.
    l1 : float
        Adds ``l1`` times the sum of the absolute weights, which sets single weights to zero.
    l21 : float
        Adds ``l21`` times the sum of the norms of W's rows, which drops whole features.
    """
    require_non_negative(ridge=ridge, l1=l1, l21=l21)
    for extra in (L1(l1), L21(l21), Ridge(ridge)):
        penalty = penalty if extra.is_zero else penalty + extra
    return penalty
