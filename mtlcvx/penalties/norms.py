"""Norms that act on the entries, rows or columns of W."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, require_non_negative
from mtlcvx.graphs import chain
from mtlcvx.linalg.compiled import compiled
from mtlcvx.penalties.base import Penalty, Witness, negligible
from mtlcvx.penalties.group_form import GroupForm

ZEROING_STEP = 1e-3  # Of the largest weight: how far `with_exact_zeros` may move the others.


@dataclass(frozen=True)
class Norm(Penalty, ABC):
    """``alpha`` times a norm. Its conjugate is zero in a ball of the dual norm."""

    alpha: float

    def __post_init__(self) -> None:
        require_non_negative(alpha=self.alpha)

    @abstractmethod
    def norm(self, W: Array) -> float: ...

    @abstractmethod
    def dual_norm(self, U: Array) -> float: ...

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

    def zero_radius(self, n_tasks: int) -> float:
        if not self.by_feature or self.free_directions(n_tasks).size:
            return 0.0
        # By the triangle inequality, a row's dual norm is at most its absolute sum times this.
        return self.alpha / max(self.dual_norm(np.eye(1, n_tasks, t)) for t in range(n_tasks))

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        excess = self.prox(U, 1.0)  # By Moreau's identity, U less its projection on the dual ball.
        return excess, Witness(U=U - excess)

    def with_exact_zeros(self, witness: Witness) -> Witness:
        W, U = witness.W, witness.U
        if W is None or U is None or not W.any():
            return witness
        step = ZEROING_STEP * np.abs(W).max() / self.alpha
        return replace(witness, W=self.prox(W + step * U, step))


class FeatureNorm(Norm):
    """A norm of each row of W, summed over the rows."""

    @property
    def by_feature(self) -> bool:
        return True


class _SymmetricFeatureNorm(FeatureNorm):
    """One that treats all tasks alike, and is |w| on a row with a single weight w."""

    def zero_radius(self, n_tasks: int) -> float:
        return self.alpha


class L1(_SymmetricFeatureNorm):
    """Keep or drop each weight: $\\alpha \\sum_{jt} |W_{jt}|$."""

    def norm(self, W: Array) -> float:
        return np.abs(W).sum()

    def dual_norm(self, U: Array) -> float:
        return np.abs(U).max()

    def prox(self, V: Array, step: Any) -> Array:
        return V - np.clip(V, -step * self.alpha, step * self.alpha)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        return GroupForm(
            "largest", self.alpha, lambda: _entries(np.arange(n_features * n_tasks)), 0
        )


class L21(_SymmetricFeatureNorm):
    """Keep or drop each feature for all tasks together: $\\alpha \\sum_j \\|W_{j:}\\|_2$."""

    def norm(self, W: Array) -> float:
        return _row_lengths(W).sum()

    def dual_norm(self, U: Array) -> float:
        return _row_lengths(U).max()

    def prox(self, V: Array, step: Any) -> Array:
        return _shrink_rows(V, step * self.alpha)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        return GroupForm(
            "euclidean",
            self.alpha,
            lambda: _entries(np.arange(n_features).repeat(n_tasks)),
            n_features,
        )


class TaskL21(Norm):
    """Keep or drop each task's whole column: $\\alpha \\sum_t \\|w_t\\|_2$."""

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
        return GroupForm(
            "euclidean", self.alpha, lambda: _entries(np.tile(np.arange(n_tasks), n_features)), 0
        )


class L1Inf(_SymmetricFeatureNorm):
    """Pay for each feature's largest weight: $\\alpha \\sum_j \\max_t |W_{jt}|$."""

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
        return GroupForm(
            "largest",
            self.alpha,
            lambda: _entries(np.arange(n_features).repeat(n_tasks)),
            n_features,
        )


class Fused(FeatureNorm):
    """Let ordered tasks change in few places: $\\alpha \\sum_t \\|w_{t+1} - w_t\\|_1$."""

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
        def differences() -> tuple[Matrix, Array]:
            identity = sparse.eye_array(n_tasks, format="csr")
            map = sparse.kron(sparse.eye_array(n_features), identity[1:] - identity[:-1], "csr")
            return map, np.arange(map.shape[0])

        return GroupForm("largest", self.alpha, differences, n_features)


def _entries(group: Array) -> tuple[Matrix, Array]:
    """The entries of W as they are, each in its group."""
    return sparse.eye_array(len(group), format="csr"), group


def _row_lengths(W: Array) -> Array:
    return np.sqrt((W * W) @ np.ones(W.shape[1]))[:, None]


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
