"""Each loss in CVXPY, for the targets y, the predictions f and the rows' weights c."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx import losses
from mtlcvx.arrays import Array
from mtlcvx.losses import Loss, as_loss
from mtlcvx.prototyping import CvxpyLoss
from mtlcvx_reference.registry import Registry


@Registry
def loss_form(loss: str | Loss, y: Array, f: cp.Expression, weights: Array) -> cp.Expression:
    """State a weighted loss in CVXPY.

    Register the form of your own class of loss with ``@loss_form.register``. A form takes the same
    arguments, and returns the weighted loss of each row. If it returns one number, it is applied to
    each task separately.

    Parameters
    ----------
    loss : str or mtlcvx.Loss
        The loss.
    y : array of shape (n_rows,)
        The targets. Classes are -1 and +1.
    f : cvxpy.Expression of shape (n_rows,)
        The predictions, for one task or for several.
    weights : array of shape (n_rows,)
        The row weights.

    Returns
    -------
    cvxpy.Expression
        The sum of the weighted losses.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import mtlcvx_reference
    >>> f = cp.Constant(np.array([0.5, -1.0]))
    >>> print(mtlcvx_reference.loss_form("hinge", np.ones(2), f, np.ones(2)).value)
    2.5
    """
    loss = as_loss(loss) if isinstance(loss, str) else loss
    return cp.sum(loss_form.of(loss)(loss, y, f, weights))


@singledispatch
def loss_of_task(loss: Loss, label: Any) -> Loss:
    """The loss that a task has. Register here a class that gives each task its own."""
    return loss


@loss_of_task.register
def _by_task(loss: losses.ByTask, label: Any) -> Loss:
    return loss.losses[label]


class OfResidual(NamedTuple):
    """Optional, for accuracy in any units: declares that a form depends on y - f alone.

    Multiplying y - f, and the loss's fields named in ``lengths``, by a multiplies it by a^degree.
    """

    degree: float
    lengths: tuple[str, ...] = ()

    def __call__(self, form: Callable[..., Any]) -> Callable[..., Any]:
        OF_RESIDUAL[form] = self
        return form


OF_RESIDUAL: dict[Callable[..., Any], OfResidual] = {}


@loss_form.register
def hinge(loss: losses.Hinge, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.multiply(c, cp.pos(1 - cp.multiply(y, f)))


@loss_form.register
def squared_hinge(loss: losses.SquaredHinge, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.square(cp.pos(cp.multiply(np.sqrt(c), 1 - cp.multiply(y, f))))


@loss_form.register
def logistic(loss: losses.Logistic, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.multiply(c, cp.logistic(-cp.multiply(y, f)))


@loss_form.register
@OfResidual(degree=2)
def squared(loss: losses.Squared, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.square(cp.multiply(np.sqrt(c), y - f)) / 2


@loss_form.register
@OfResidual(degree=2, lengths=("delta",))
def huber(loss: losses.Huber, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.multiply(c, cp.huber(y - f, loss.delta)) / 2


@loss_form.register
@OfResidual(degree=1)
def quantile(loss: losses.Quantile, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.multiply(c, loss.q * cp.pos(y - f) + (1 - loss.q) * cp.pos(f - y))


@loss_form.register
@OfResidual(degree=1, lengths=("epsilon",))
def epsilon_insensitive(
    loss: losses.EpsilonInsensitive, y: Array, f: cp.Expression, c: Array
) -> cp.Expression:
    return cp.multiply(c, cp.pos(cp.abs(y - f) - loss.epsilon))


@loss_form.register
def poisson(loss: losses.Poisson, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    count = np.where(y > 0, y, 1.0)  # Measured from log y, the exponential stays near 1.
    excess = f - np.log(count)
    return cp.multiply(c * count, cp.exp(excess)) - cp.multiply(c * y, excess + 1)


@loss_form.register
@OfResidual(degree=1)
def square_root(loss: losses.SquareRoot, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return cp.norm(cp.multiply(np.sqrt(c), y - f))


@loss_form.register
def written(loss: CvxpyLoss, y: Array, f: cp.Expression, c: Array) -> cp.Expression:
    return loss.form(y, f, c)
