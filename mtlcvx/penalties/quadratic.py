"""Quadratic penalties, which tie the tasks together in a way that is given, not learned."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import helmert
from scipy.sparse.csgraph import connected_components

from mtlcvx.arrays import (
    Array,
    as_dense,
    as_matrix,
    read_only,
    require_few_tasks,
    require_non_negative,
    require_positive,
)
from mtlcvx.penalties.base import Penalty, Witness, negligible


@dataclass(frozen=True, eq=False)
class _Quadratic(Penalty):
    """``strength`` times one quadratic form of each row of W."""

    strength: float

    def __post_init__(self) -> None:
        require_non_negative(strength=self.strength)

    @property
    def rotation_invariant(self) -> bool:
        return True

    @property
    def by_feature(self) -> bool:
        return True

    @property
    def is_zero(self) -> bool:
        return self.strength == 0

    def dual_scale(self, U: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class Ridge(_Quadratic):
    """``strength / 2 * ||W||_F^2``: the tasks stay independent."""

    def value(self, W: Array) -> float:
        return self.strength / 2 * np.vdot(W, W)

    def prox(self, V: Array, step: Any) -> Array:
        return V / (1 + step * self.strength)

    def conjugate(self, U: Array) -> float:
        return np.vdot(U, U) / (2 * self.strength)


@dataclass(frozen=True, eq=False)
class FixedKernel(_Quadratic, ABC):
    """``sum_k precision_k / 2 * ||W q_k||^2`` over orthonormal directions q_k among the tasks.

    A direction of zero precision is free, and one of infinite precision is forbidden.
    """

    @abstractmethod
    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        """The precisions, and the directions as columns."""

    def free_directions(self, n_tasks: int) -> Array:
        precision, Q = self.directions(n_tasks)
        return Q[:, precision == 0]

    def check(self, n_features: int, n_tasks: int) -> None:
        require_few_tasks(n_tasks, type(self).__name__)

    def confines(self, n_tasks: int) -> bool:
        return bool(np.isinf(self.directions(n_tasks)[0]).any())

    def value(self, W: Array) -> float:
        precision, Q = self.directions(W.shape[1])
        allowed = np.isfinite(precision)
        if not negligible(W @ Q[:, ~allowed], W):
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


class Pooled(FixedKernel):
    """One weight vector w for all the tasks, at a cost of ``strength / 2 * ||w||^2``."""

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)

    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        precision = np.r_[self.strength / n_tasks, np.full(n_tasks - 1, np.inf)]
        return precision, helmert(n_tasks, full=True).T

    def value(self, W: Array) -> float:
        w = W[:, :1]
        return self.strength / 2 * np.vdot(w, w) if negligible(W - w, W) else np.inf

    def prox(self, V: Array, step: Any) -> Array:
        total = V.sum(axis=1, keepdims=True)
        return np.repeat(total / (V.shape[1] + step * self.strength), V.shape[1], axis=1)


class MeanRegularized(FixedKernel):
    """``strength / 2 * sum_t ||w_t - mean(w)||^2``. The mean itself is free."""

    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        return np.r_[0.0, np.full(n_tasks - 1, self.strength)], helmert(n_tasks, full=True).T


@dataclass(frozen=True, eq=False)
class _GivenMatrix(FixedKernel):
    """A fixed kernel that comes from a user's matrix, with one row a task."""

    matrix: Any
    _noise: ClassVar[float]  # The relative precision in which it was given.

    def __post_init__(self) -> None:
        super().__post_init__()
        single = getattr(self.matrix, "dtype", None) == np.float32
        matrix = as_matrix(self.matrix, self._name)
        require_few_tasks(matrix.shape[0], type(self).__name__)
        matrix = read_only(as_dense(matrix))
        vars(self).update(matrix=matrix, _noise=1e-7 if single else 1e-15)
        self._eigenpairs  # noqa: B018  Refuse a bad matrix now.

    @property
    def _name(self) -> str:
        return f"The matrix of {type(self).__name__}"

    @abstractmethod
    def _decompose(self) -> tuple[Array, Array]: ...

    @cached_property
    def _eigenpairs(self) -> tuple[Array, Array]:
        return self._decompose()

    def directions(self, n_tasks: int) -> tuple[Array, Array]:
        return self._eigenpairs

    def check(self, n_features: int, n_tasks: int) -> None:
        if len(self.matrix) != n_tasks:
            raise ValueError(f"{self._name} has {len(self.matrix)} rows for {n_tasks} tasks.")

    def _require_symmetric(self) -> None:
        matrix = self.matrix
        if matrix.shape != matrix.T.shape or np.abs(matrix - matrix.T).max() > (
            100 * self._noise * np.abs(matrix).max()
        ):
            raise ValueError(f"{self._name} must be square and symmetric.")

    def _psd_eigenpairs(self, matrix: Array, noise: float = 1e-15) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(matrix)
        noise *= 2 * len(values) * np.abs(values).max()
        if values[0] < -noise:
            raise ValueError(f"{self._name} has the negative eigenvalue {values[0]:.3g}.")
        return np.where(values > noise, values, 0.0), vectors


class TaskGraph(_GivenMatrix):
    """``strength / 2 * sum_{s < t} A_st ||w_s - w_t||^2`` for the edge weights A in ``matrix``."""

    def _decompose(self) -> tuple[Array, Array]:
        self._require_symmetric()
        if (self.matrix < 0).any():
            raise ValueError(f"{self._name} has a negative edge weight.")
        values, vectors = self._psd_eigenpairs(np.diag(self.matrix.sum(axis=1)) - self.matrix)
        count, component = connected_components(self.matrix > 0)
        if np.sum(values < 1e-12 * values.max()) > count:
            raise ValueError(f"{self._name} has edge weights too far apart for double precision.")
        # Each component's mean is free. Any mixture of them would blur their separate constraints.
        values[:count], vectors[:, :count] = (
            0.0,
            np.eye(count)[component] / np.sqrt(np.bincount(component)),
        )
        return self.strength * values, vectors


class TaskContrasts(_GivenMatrix):
    """``strength / 2 * ||W R||_F^2``, where each column of R in ``matrix`` compares tasks."""

    def _decompose(self) -> tuple[Array, Array]:
        vectors, s, _ = np.linalg.svd(
            self.matrix, full_matrices=len(self.matrix.T) < len(self.matrix)
        )
        s = np.where(s > self._noise * len(vectors) * s.max(initial=0.0), s, 0.0)
        return self.strength * np.pad(s, (0, len(vectors) - len(s))) ** 2, vectors


class TaskKernel(_GivenMatrix):
    """``strength / 2 * tr(W K^+ W')`` for the psd K in ``matrix``; W's rows lie in its range."""

    def _decompose(self) -> tuple[Array, Array]:
        require_positive(strength=self.strength)
        self._require_symmetric()
        values, vectors = self._psd_eigenpairs(self.matrix, self._noise)
        with np.errstate(divide="ignore"):
            return self.strength / values, vectors
