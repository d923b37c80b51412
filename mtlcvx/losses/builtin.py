"""The built-in losses. Each is its formula, its derivative and its conjugate."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, require_non_negative, require_positive
from mtlcvx.losses.base import Loss
from mtlcvx.losses.dual_form import LOGISTIC, POISSON, DualForm
from mtlcvx.losses.residual_norm import ResidualNorm
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.notation import Notation


@dataclass(frozen=True)
class Hinge(Loss):
    r"""The loss of a support vector machine, for two classes. Its name is "hinge".

    .. math:: \ell(y, f) = \max(0,\ 1 - y f)

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Hinge().value(y=np.ones(3), f=np.array([-1.0, 0.5, 2.0]))
    array([2. , 0.5, 0. ])
    """

    name = "hinge"
    classification = True
    scoring = "auc"  # With rare positives, W = 0 can have the least hinge loss.

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(1 - y * f, 0.0)

    def derivative(self, y: Array, f: Array) -> Array:
        return -y * (y * f < 1)

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, *_between_zero_and(y))

    def best_constant(self, mean: Array) -> Array:
        return np.sign(mean)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return _by_row("max(0, 1 - y_i f_i)", "y_i a_i", "0 <= y_i a_i <= 1")


@dataclass(frozen=True)
class SquaredHinge(Loss):
    r"""A smooth version of the hinge loss, for two classes. Its name is "squared_hinge".

    .. math:: \ell(y, f) = \max(0,\ 1 - y f)^2

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.SquaredHinge().value(y=np.ones(3), f=np.array([-1.0, 0.5, 2.0]))
    array([4.  , 0.25, 0.  ])
    """

    name = "squared_hinge"
    classification = True

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(1 - y * f, 0.0) ** 2

    def derivative(self, y: Array, f: Array) -> Array:
        return -2 * y * np.maximum(1 - y * f, 0.0)

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, *_between_zero_and(y * np.inf), curvature=0.5)

    def best_constant(self, mean: Array) -> Array:
        return mean

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return _by_row("max(0, 1 - y_i f_i)^2", "(y_i a_i - a_i^2/4)", "y_i a_i >= 0")


@dataclass(frozen=True)
class Logistic(Loss):
    r"""The loss of logistic regression, where f is the log odds. Its name is "logistic".

    .. math:: \ell(y, f) = \log(1 + e^{-y f})

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Logistic().value(y=np.ones(3), f=np.array([-1.0, 0.0, 2.0])).round(2)
    array([1.31, 0.69, 0.13])
    """

    name = "logistic"
    classification = True
    log_odds = True

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(-y * f, 0.0) + np.log1p(np.exp(-np.abs(f)))

    def derivative(self, y: Array, f: Array) -> Array:
        with np.errstate(over="ignore"):
            return -y / (1 + np.exp(y * f))

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(0.0, *_between_zero_and(y), family=LOGISTIC)

    def best_constant(self, mean: Array) -> Array:
        return 2 * np.arctanh(np.clip(mean, -1 + 1e-16, 1 - 1e-16))

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        entropy = "(-y_i a_i log(y_i a_i) - (1 - y_i a_i) log(1 - y_i a_i))"
        return _by_row("log(1 + exp(-y_i f_i))", entropy, "0 <= y_i a_i <= 1")


@dataclass(frozen=True)
class Squared(Loss):
    r"""The loss of least squares. Its name is "squared".

    .. math:: \ell(y, f) = (y - f)^2 / 2

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Squared().value(y=np.zeros(3), f=np.array([-1.0, 0.0, 3.0]))
    array([0.5, 0. , 4.5])
    """

    name = "squared"
    of_residual = True
    degree = 2
    scoring = "mse"

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2 / 2

    def derivative(self, y: Array, f: Array) -> Array:
        return f - y

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, curvature=1.0)

    def best_constant(self, mean: Array) -> Array:
        return mean

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return _by_row("(y_i - f_i)^2/2", "(y_i a_i - a_i^2/2)")


@dataclass(frozen=True)
class Huber(Loss):
    r"""A loss that resists outliers: squared for small residuals r = y - f, and linear for large.

    .. math::
        \ell(y, f) = \begin{cases} r^2 / 2 & |r| \le \delta \\ \delta\,(|r| - \delta / 2) & |r| >
        \delta \end{cases}

    Parameters
    ----------
    delta : float
        The size of residual at which the loss becomes linear, in the units of y.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Huber(delta=1.0).value(y=np.zeros(2), f=np.array([1.0, 10.0]))
    array([0.5, 9.5])
    """

    delta: float
    name = "huber"
    of_residual = True

    def __post_init__(self) -> None:
        require_positive(delta=self.delta)

    def value(self, y: Array, f: Array) -> Array:
        clipped = np.clip(y - f, -self.delta, self.delta)
        return clipped * (y - f - clipped / 2)

    def derivative(self, y: Array, f: Array) -> Array:
        return np.clip(f - y, -self.delta, self.delta)

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, -self.delta, self.delta, curvature=1.0)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        clipped = f"min(|y_i - f_i|, {self.delta})"
        value = f"{clipped} (|y_i - f_i| - {clipped}/2)"
        return _by_row(value, "(y_i a_i - a_i^2/2)", f"|a_i| <= {self.delta}")


@dataclass(frozen=True)
class Quantile(Loss):
    r"""The pinball loss, whose best prediction is the q-quantile of y.

    .. math:: \ell(y, f) = \max\big(q\,(y - f),\ (q - 1)(y - f)\big)

    Parameters
    ----------
    q : float
        The quantile, strictly between 0 and 1. The median is 0.5.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Quantile(q=0.9).value(y=np.zeros(2), f=np.array([-1.0, 1.0]))
    array([0.9, 0.1])
    """

    q: float
    name = "quantile"
    of_residual = True
    degree = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.q, Real) and 0 < float(self.q) < 1):
            raise ValueError(f"q must lie strictly between 0 and 1, got {self.q!r}.")

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(self.q * (y - f), (self.q - 1) * (y - f))

    def derivative(self, y: Array, f: Array) -> Array:
        return np.where(y > f, -self.q, np.where(y < f, 1 - self.q, 0.0))

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, self.q - 1, self.q)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        q = self.q
        return _by_row(
            f"max({q} (y_i - f_i), {1 - q} (f_i - y_i))", "y_i a_i", f"{q - 1} <= a_i <= {q}"
        )


@dataclass(frozen=True)
class EpsilonInsensitive(Loss):
    r"""The loss of support vector regression.

    .. math:: \ell(y, f) = \max(|y - f| - \epsilon,\ 0)

    Parameters
    ----------
    epsilon : float
        Residuals up to this size cost nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.EpsilonInsensitive(epsilon=0.5).value(y=np.zeros(2), f=np.array([0.3, 2.0]))
    array([0. , 1.5])
    """

    epsilon: float
    name = "epsilon_insensitive"
    of_residual = True

    def __post_init__(self) -> None:
        require_non_negative(epsilon=self.epsilon)

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(np.abs(y - f) - self.epsilon, 0.0)

    def derivative(self, y: Array, f: Array) -> Array:
        return np.sign(f - y) * (np.abs(y - f) > self.epsilon)

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, -1.0, 1.0, kink=self.epsilon)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        value = f"max(0, |y_i - f_i| - {self.epsilon})"
        return _by_row(value, f"(y_i a_i - {self.epsilon} |a_i|)", "|a_i| <= 1")


@dataclass(frozen=True)
class Poisson(Loss):
    r"""The loss of Poisson regression, for counts y whose mean is exp(f). Its name is "poisson".

    .. math:: \ell(y, f) = e^f - y f + y \log y - y

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> losses.Poisson().value(y=np.array([0.0, 1.0, 3.0]), f=np.zeros(3)).round(2)
    array([1. , 0. , 1.3])
    """

    name = "poisson"

    def value(self, y: Array, f: Array) -> Array:
        excess = f - np.log(np.where(y > 0, y, 1.0))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(f))

    def derivative(self, y: Array, f: Array) -> Array:
        return self.mean(f) - y

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(0.0, high=y, family=POISSON)

    def outside_domain(self, y: Array) -> tuple[Array, str]:
        return y < 0, "a count or a rate >= 0"

    def best_constant(self, mean: Array) -> Array:
        return np.log(np.maximum(mean, 1e-300))

    def mean(self, f: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(f)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        dual = "(y_i log(y_i) - (y_i - a_i) log(y_i - a_i) - a_i)"
        return _by_row("(exp(f_i) - y_i f_i + y_i log(y_i) - y_i)", dual, "a_i <= y_i")


@dataclass(frozen=True)
class SquareRoot(Loss):
    r"""The root of each task's weighted squared error. Its name is "square_root".

    .. math:: \sum_t \sqrt{\sum_{i \in t} c_i\,(y_i - f_i)^2}

    With it, one penalty strength suits tasks of unequal noise. It has no value for a single row.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import TaskData, formulations
    >>> data = TaskData([[1.0], [1.0], [1.0]], [1.0, 7.0, 2.0], ["a", "a", "b"])
    >>> formulations.l21(data, 0.1, "square_root").task_losses(np.zeros((1, 2)))
    array([5., 2.])
    """

    name = "square_root"
    of_residual = True
    degree = 1
    scoring = "rmse"

    def risk(self, rows: Rows) -> Risk:
        return ResidualNorm(rows)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        value = "sum_t sqrt{sum_{i in t} c_i (y_i - f_i)^2}"
        return Notation(value, "sum_i c_i y_i a_i", (), ("sum_{i in t} c_i a_i^2 <= 1",))


KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        EpsilonInsensitive,
        Hinge,
        Huber,
        Logistic,
        Poisson,
        Quantile,
        Squared,
        SquaredHinge,
        SquareRoot,
    )
}
# Those without parameters can be given by name.
LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (Hinge(), SquaredHinge(), Logistic(), Squared(), Poisson(), SquareRoot())
}


def _between_zero_and(end: Array) -> tuple[Array, Array]:
    return np.minimum(end, 0.0), np.maximum(end, 0.0)


def _by_row(value: str, dual: str, *box: str) -> Notation:
    return Notation(f"sum_i c_i {value}", f"sum_i c_i {dual}", (), box)
