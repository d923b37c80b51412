"""Quadratic penalties, which tie the tasks together in a way that is given, not learned."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import helmert

from mtlcvx.arrays import (
    Array,
    require_few_tasks,
    require_positive,
)
from mtlcvx.notation import Notation
from mtlcvx.penalties.base import Witness, negligible, negligible_by_row
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.ridge import Quadratic


@dataclass(frozen=True, eq=False)
class FixedKernel(Quadratic, ABC):
    r"""The base class of quadratic penalties that relate the tasks in a given way.

    .. math:: R(W) = \sum_k \frac{p_k}{2} \|W q_k\|^2

    A subclass defines ``directions``, which gives the precisions p and the orthonormal directions q
    among the tasks. A direction of zero precision is free, and one of infinite precision is
    forbidden.

    Parameters
    ----------
    strength : float
        The strength, which multiplies the precisions.

    Examples
    --------
    >>> from mtlcvx import graphs, penalties
    >>> precisions, directions = penalties.TaskGraph(1.0, graphs.chain(3)).directions(3)
    >>> precisions.round(6)
    array([0., 1., 3.])
    """

    @abstractmethod
    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        """The precisions, and the directions as columns."""

    def allowed_directions(self, n_tasks: int) -> tuple[Array, Array]:
        """`directions`, without the forbidden ones."""
        precision, Q = self.directions(n_tasks)
        return precision[precision < np.inf], Q[:, precision < np.inf]

    def rank(self, n_tasks: int) -> int:
        """The number of `allowed_directions`."""
        return int(np.isfinite(self.directions(n_tasks)[0]).sum())

    def exchangeable_precisions(self, n_tasks: int) -> tuple[float, float] | None:
        """The precisions along the tasks' mean and across it, if there are only these two."""
        return None

    def kernel_form(self) -> KernelForm:
        return KernelForm(given=self)

    def tied_basis(self, n_tasks: int) -> Array | None:
        return self.allowed_directions(n_tasks)[1] if self.confines(n_tasks) else None

    def free_directions(self, n_tasks: int) -> Array:
        precision, Q = self.directions(n_tasks)
        return Q[:, precision == 0]

    def check(self, n_features: int, n_tasks: int) -> None:
        require_few_tasks(n_tasks, type(self).__name__)

    def confines(self, n_tasks: int) -> bool:
        return self.rank(n_tasks) < n_tasks

    def value(self, W: Array) -> float:
        precision, Q = self.directions(W.shape[1])
        allowed = np.isfinite(precision)
        if not negligible_by_row(W @ Q[:, ~allowed], W):
            return np.inf
        return ((W @ Q[:, allowed]) ** 2 @ precision[allowed]).sum() / 2

    def prox(self, V: Array, step: Any) -> Array:
        precision, Q = self.directions(V.shape[1])
        return (V @ Q / (1 + step * precision)) @ Q.T

    def conjugate(self, U: Array) -> float:
        if not negligible(U @ self.free_directions(U.shape[1]), U):
            return np.inf
        return self.conjugate_bound(U, Witness())

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        precision, Q = self.directions(U.shape[1])
        return ((U @ Q[:, precision > 0]) ** 2 / precision[precision > 0]).sum() / 2


class _AboutTheMean(FixedKernel):
    """A kernel that treats all tasks alike. Its formulas need no T x T matrix."""

    def check(self, n_features: int, n_tasks: int) -> None:
        """Any number of tasks will do."""

    @abstractmethod
    def exchangeable_precisions(self, n_tasks: int) -> tuple[float, float]: ...

    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        along, across = self.exchangeable_precisions(n_tasks)
        return np.r_[along, np.full(n_tasks - 1, across)], helmert(n_tasks, full=True).T

    @staticmethod
    def _mean_direction(n_tasks: int) -> Array:
        return np.full((n_tasks, 1), n_tasks**-0.5)


class Pooled(_AboutTheMean):
    r"""Give all the tasks one weight vector w, under a ridge.

    .. math:: R(W) = \frac{s}{2} \|w\|^2 \quad \text{if every } w_t = w

    Parameters
    ----------
    strength : float
        The strength s, above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Pooled(2.0).prox(np.array([[0.0, 4.0]]), step=1.0)
    array([[1., 1.]])
    """

    pools = True

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)

    def exchangeable_precisions(self, n_tasks: int) -> tuple[float, float]:
        return self.strength / n_tasks, np.inf

    def two_level_form(self, n_features: int) -> tuple[Array, Array]:
        return np.full(n_features, float(self.strength)), np.full(n_features, np.inf)

    def allowed_directions(self, n_tasks: int) -> tuple[Array, Array]:
        return np.array([self.strength / n_tasks]), self._mean_direction(n_tasks)

    def rank(self, n_tasks: int) -> int:
        return 1

    def free_directions(self, n_tasks: int) -> Array:
        return np.zeros((n_tasks, 0))

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return np.sum(U.sum(axis=1) ** 2) / (2 * self.strength)

    def value(self, W: Array) -> float:
        w = W[:, :1]
        return self.strength / 2 * np.vdot(w, w) if negligible_by_row(W - w, W) else np.inf

    def prox(self, V: Array, step: Any) -> Array:
        total = V.sum(axis=1, keepdims=True)
        return np.repeat(total / (V.shape[1] + step * self.strength), V.shape[1], axis=1)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        s = self.strength
        return Notation(f"{s}/2 ||w||_2^2", f"||sum_t U[:,t]||_2^2/{2 * s}", ("W[:,t] = w",))


class MeanRegularized(_AboutTheMean):
    r"""Draw the weights of the tasks towards their mean, which is itself unpenalised.

    .. math:: R(W) = \frac{s}{2} \sum_t \|w_t - \bar w\|^2

    Parameters
    ----------
    strength : float
        The strength s, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.MeanRegularized(1.0).prox(np.array([[0.0, 4.0]]), step=1.0)
    array([[1., 3.]])
    """

    @property
    def has_shared_mean(self) -> bool:
        return not self.is_zero

    def exchangeable_precisions(self, n_tasks: int) -> tuple[float, float]:
        return 0.0, self.strength

    def rank(self, n_tasks: int) -> int:
        return n_tasks

    def free_directions(self, n_tasks: int) -> Array:
        return self._mean_direction(n_tasks)

    def value(self, W: Array) -> float:
        return self.strength / 2 * np.sum((W - W.mean(axis=1, keepdims=True)) ** 2)

    def prox(self, V: Array, step: Any) -> Array:
        mean = V.mean(axis=1, keepdims=True)
        return mean + (V - mean) / (1 + step * self.strength)

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return np.sum((U - U.mean(axis=1, keepdims=True)) ** 2) / (2 * self.strength)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        value = f"{self.strength}/2 sum_t ||W[:,t] - mean_s W[:,s]||_2^2"
        return Notation(value, f"||U||_F^2/{2 * self.strength}", (), ("sum_t U[:,t] = 0",))
