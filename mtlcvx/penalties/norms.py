"""Norms that act on the entries, rows or columns of W."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, Matrix, require_non_negative
from mtlcvx.graphs import chain
from mtlcvx.linalg.compiled import compiled
from mtlcvx.notation import Notation
from mtlcvx.penalties import blocks
from mtlcvx.penalties.base import Penalty, Witness, negligible
from mtlcvx.penalties.blocks import Blocks
from mtlcvx.penalties.factors import Factors
from mtlcvx.penalties.from_prox import zeroing_step
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.lasso_form import LassoForm

ZEROING_STEP = 1e-3  # Of the largest weight: how far `with_exact_zeros` may move the others.


@dataclass(frozen=True)
class Norm(Penalty, ABC):
    """The base class of penalties that are ``alpha`` times a norm.

    A subclass defines ``norm`` and ``prox``. The conjugate is zero in a ball of the dual norm, so
    defining ``dual_norm`` too makes the duality gap cheaper.

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> class Frobenius(penalties.Norm):
    ...     def norm(self, W):
    ...         return np.linalg.norm(W)
    ...     def prox(self, V, step):
    ...         return V * (1 - step * self.alpha / max(self.norm(V), step * self.alpha))
    >>> print(Frobenius(alpha=2.0).value(np.array([[3.0, 4.0]])))
    10.0
    """

    alpha: float
    proportional = True

    def __post_init__(self) -> None:
        require_non_negative(alpha=self.alpha)

    @abstractmethod
    def norm(self, W: Array) -> float: ...

    def dual_norm(self, U: Array) -> float:
        """The largest <U, W> over ``norm(W) <= 1``."""
        unit = self if self.alpha else replace(self, alpha=1.0)
        return unit.alpha * zeroing_step(unit, U)

    def dual_norm_bound(self, U: Array, witness: Witness) -> float:
        return self.dual_norm(U)

    @property
    def has_conjugate(self) -> bool:
        return type(self).dual_norm is not Norm.dual_norm

    @property
    def is_norm(self) -> bool:
        return True

    @property
    def is_zero(self) -> bool:
        return self.alpha == 0

    def value(self, W: Array) -> float:
        return self.alpha * self.norm(W)

    def conjugate(self, U: Array) -> float:
        if not negligible(U @ self.free_directions(U.shape[1]), U):
            return np.inf
        return self.conjugate_bound(U, Witness())

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        radius = self.alpha * (1 + 1e-12)  # A rescaled point may round outward.
        return 0.0 if self.dual_norm(U) <= radius else np.inf

    def dual_scale(self, U: Array) -> float:
        length = self.dual_norm(U)
        return 1.0 if length <= self.alpha else self.alpha / length

    def _written(self, norm: str, dual_norm: str, *free: str) -> Notation:
        return Notation(f"{self.alpha} {norm}", "", (), (f"{dual_norm} <= {self.alpha}", *free))

    def drops_features(self, n_tasks: int) -> bool:
        return self.by_feature and not (self.is_zero or self.free_directions(n_tasks).size)

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        excess = self.prox(U, 1.0)  # By Moreau's identity, U less its projection on the dual ball.
        return excess, Witness(U=U - excess)

    def with_exact_zeros(self, witness: Witness) -> Witness:
        W, U = witness.W, witness.U
        if W is None or U is None or not W.any():
            return witness
        step = ZEROING_STEP * np.abs(W).max() / max(self.alpha, np.abs(U).max())
        return replace(witness, W=self.warm_prox(W + step * U, step, witness).W)


class FeatureNorm(Norm):
    """The base class of norms that are a sum over the rows of W.

    On wide data, the solvers can then work on a few features at a time. A subclass defines ``norm``
    and a ``prox`` that also accepts a column of steps, one per row.

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> from mtlcvx import penalties
    >>> isinstance(penalties.L21(0.1), penalties.FeatureNorm)
    True
    """

    @property
    def by_feature(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, repr=False)
class _FactoredNorm(Factors, FeatureNorm):
    @property
    def feature_strengths(self) -> Any:
        return self.alpha * (1.0 if self.factors is None else self.factors)

    def _with_factors(self, sums: str, norm: str, dual_norm: str) -> Notation:
        g, notes = self.written_factors
        bound = f"{dual_norm} <= {self.alpha}{g}"
        return Notation(f"{self.alpha} {sums}{g} {norm}", "", (), (bound,), notes)

    def zero_radius(self, n_tasks: int) -> Any:
        return self.feature_strengths


class L1(_FactoredNorm):
    r"""The lasso: keep or drop each weight separately.

    .. math:: R(W) = \alpha \sum_{j,t} g_j |W_{jt}|

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    factors : array of shape (n_features,), optional
        A factor g for each feature, 1 by default. A factor of 0 leaves its feature unpenalised.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> W = np.array([[3.0, 4.0], [0.0, 1.0]])
    >>> penalties.L1(1.0).prox(W, step=1.0)
    array([[2., 3.],
           [0., 0.]])
    """

    def norm(self, W: Array) -> float:
        return (np.abs(W) if self.factors is None else self.factors @ np.abs(W)).sum()

    def dual_norm(self, U: Array) -> float:
        return self.over_factors(np.abs(U)).max()

    def prox(self, V: Array, step: Any) -> Array:
        threshold = step * self.alpha * self.column
        return V - np.clip(V, -threshold, threshold)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        rows = partial(_by_rows, n_features, n_tasks, np.arange(n_tasks + 1), self.column)
        return blocks.group_form("largest", self.alpha, rows, 0)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._with_factors("sum_{j,t}", "|W[j,t]|", "|U[j,t]|")

    def lasso_form(self) -> LassoForm:
        return LassoForm(self.feature_strengths, joint=False)


class L21(_FactoredNorm):
    r"""Keep or drop each feature for all the tasks together.

    .. math:: R(W) = \alpha \sum_j g_j \|W_{j,:}\|_2

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    factors : array of shape (n_features,), optional
        A factor g for each feature, 1 by default. A factor of 0 leaves its feature unpenalised.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> W = np.array([[3.0, 4.0], [0.0, 1.0]])
    >>> penalties.L21(1.0).prox(W, step=1.0)
    array([[2.4, 3.2],
           [0. , 0. ]])
    """

    def norm(self, W: Array) -> float:
        return (self.column * _row_lengths(W)).sum()

    def dual_norm(self, U: Array) -> float:
        return self.over_factors(_row_lengths(U)).max()

    def prox(self, V: Array, step: Any) -> Array:
        return _shrink_rows(V, step * self.alpha * self.column)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        rows = partial(_by_rows, n_features, n_tasks, np.array([0, n_tasks]), self.column)
        return blocks.group_form("euclidean", self.alpha, rows, n_features)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._with_factors("sum_j", "||W[j,:]||_2", "||U[j,:]||_2")

    def lasso_form(self) -> LassoForm:
        return LassoForm(self.feature_strengths, joint=True)


class TaskL21(Norm):
    r"""Keep or drop all the weights of each task together.

    .. math:: R(W) = \alpha \sum_t \|w_t\|_2

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.TaskL21(1.0).prox(np.array([[3.0, 0.0], [4.0, 0.5]]), step=1.0)
    array([[2.4, 0. ],
           [3.2, 0. ]])
    """

    @property
    def rotation_invariant(self) -> bool:
        return True

    def norm(self, W: Array) -> float:
        return _row_lengths(W.T).sum()

    def dual_norm(self, U: Array) -> float:
        return _row_lengths(U.T).max()

    def prox(self, V: Array, step: Any) -> Array:
        return _shrink_rows(V.T, step * self.alpha).T

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        def columns() -> Blocks:
            B = blocks.picking(np.arange(n_tasks), n_tasks)
            return Blocks(blocks.all_features(n_features), B, np.arange(n_tasks + 1))

        return blocks.group_form("euclidean", self.alpha, columns, 0)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._written("sum_t ||W[:,t]||_2", "||U[:,t]||_2")


class L1Inf(FeatureNorm):
    r"""Penalise each feature's largest weight, so that the other tasks can use it at no cost.

    .. math:: R(W) = \alpha \sum_j \max_t |W_{jt}|

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> W = np.array([[3.0, 4.0], [0.0, 1.0]])
    >>> penalties.L1Inf(1.0).prox(W, step=1.0)
    array([[3., 3.],
           [0., 0.]])
    """

    def norm(self, W: Array) -> float:
        return np.abs(W).max(axis=1).sum()

    def dual_norm(self, U: Array) -> float:
        return np.abs(U).sum(axis=1).max()

    def prox(self, V: Array, step: Any) -> Array:
        # Cut each row at the level that removes step * alpha in all.
        largest = -np.sort(-np.abs(V), axis=1)
        levels = (largest.cumsum(axis=1) - step * self.alpha) / np.arange(1, V.shape[1] + 1)
        level = np.maximum(levels.max(axis=1, keepdims=True), 0.0)
        return np.clip(V, -level, level)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        rows = partial(_by_rows, n_features, n_tasks, np.array([0, n_tasks]))
        return blocks.group_form("largest", self.alpha, rows, n_features)

    def zero_radius(self, n_tasks: int) -> float:
        return self.alpha

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._written("sum_j max_t |W[j,t]|", "||U[j,:]||_1")


class Fused(FeatureNorm):
    r"""Let the weights of ordered tasks change in only a few places.

    .. math:: R(W) = \alpha \sum_t \|w_{t+1} - w_t\|_1

    Parameters
    ----------
    alpha : float
        The strength, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Fused(1.0).prox(np.array([[0.0, 1.0, 5.0, 6.0]]), step=2.0)
    array([[1.5, 1.5, 4.5, 4.5]])
    """

    def norm(self, W: Array) -> float:
        return np.abs(np.diff(W, axis=1)).sum()

    def dual_norm(self, U: Array) -> float:
        return np.abs(U.cumsum(axis=1)[:, :-1]).max(initial=0.0)

    def neighbours(self, n_tasks: int) -> Matrix:
        return self.alpha * chain(n_tasks)

    def free_directions(self, n_tasks: int) -> Array:
        return np.full((n_tasks, 1), n_tasks**-0.5)

    def prox(self, V: Array, step: Any) -> Array:
        slack = np.full((len(V), 1), step * self.alpha, dtype=float).ravel()
        return _taut_strings(np.ascontiguousarray(V, dtype=float), slack)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        def differences() -> Blocks:
            later = np.arange(1, n_tasks)
            B = blocks.comparing(later - 1, later, np.ones(n_tasks - 1), n_tasks)
            return Blocks(blocks.each_feature(n_features), B, np.arange(n_tasks))

        return blocks.group_form("largest", self.alpha, differences, n_features, reach=1)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return self._written(
            "sum_{j,t} |W[j,t+1] - W[j,t]|", "|sum_{s <= t} U[j,s]|", "sum_t U[j,t] = 0"
        )


def _by_rows(n_features: int, n_tasks: int, run_start: Array, weights: Any = 1.0) -> Blocks:
    B = blocks.picking(np.arange(n_tasks), n_tasks)
    return Blocks(blocks.each_feature(n_features), B, run_start, weights)


def _row_lengths(W: Array) -> Array:
    return np.sqrt(np.einsum("jt,jt->j", W, W))[:, None]


def _shrink_rows(V: Array, amount: Any) -> Array:
    lengths = _row_lengths(V)
    return V * (np.maximum(lengths - amount, 0.0) / np.where(lengths > 0, lengths, 1.0))


@compiled
def _taut_strings(V: Array, slack: Array) -> Array:
    """The slopes of the shortest path that stays within ``slack`` of each row's running sum."""
    W = np.empty_like(V)
    n = V.shape[1]
    for j in range(len(V)):
        first, carried = 0, 0.0
        while first < n:
            # Extend a straight piece until no slope fits, and bend it at the binding wall.
            total, low, high, low_at, high_at = carried, -np.inf, np.inf, first, first
            slope, last = 0.0, first
            for t in range(first, n):
                total += V[j, t]
                room = slack[j] if t < n - 1 else 0.0
                least, most = (total - room) / (t - first + 1), (total + room) / (t - first + 1)
                if least > high:
                    slope, last, carried = high, high_at, -slack[j]
                    break
                if most < low:
                    slope, last, carried = low, low_at, slack[j]
                    break
                if least >= low:
                    low, low_at = least, t
                if most <= high:
                    high, high_at = most, t
                slope, last = least, t
            for t in range(first, last + 1):
                W[j, t] = slope
            first = last + 1
    return W
