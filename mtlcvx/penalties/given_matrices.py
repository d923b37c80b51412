"""Fixed kernels that come from a user's matrix: contrasts, or the kernel itself."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mtlcvx.arrays import (
    Array,
    as_dense,
    as_matrix,
    read_only,
    require_few_tasks,
    require_positive,
    row_labels,
)
from mtlcvx.linalg.rounding import SAVED_PRECISION, negative_by_rounding
from mtlcvx.notation import Notation, shown
from mtlcvx.penalties.fixed_kernel import FixedKernel


@dataclass(frozen=True, eq=False)
class _GivenMatrix(FixedKernel):
    """A fixed kernel that comes from a user's matrix, with one row per task."""

    matrix: Any
    _noise: ClassVar[float]  # The relative precision in which it was given.

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["task_labels"] = row_labels(self.matrix)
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

    def _symmetrise(self) -> None:
        matrix = self.matrix
        if matrix.shape != matrix.T.shape or np.abs(matrix - matrix.T).max() > (
            2 * SAVED_PRECISION * np.abs(matrix).max()
        ):
            raise ValueError(f"{self._name} must be square and symmetric.")
        vars(self)["matrix"] = read_only((matrix + matrix.T) / 2)

    def _psd_eigenpairs(self, matrix: Array, noise: float = 1e-15) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(matrix)
        if values[0] < -negative_by_rounding(matrix, values[-1]):
            raise ValueError(f"{self._name} has the negative eigenvalue {values[0]:.3g}.")
        return np.where(values > 2 * noise * len(values) * values[-1], values, 0.0), vectors


class TaskContrasts(_GivenMatrix):
    r"""Penalise given linear combinations of the tasks, such as their differences.

    .. math:: R(W) = \frac{s}{2} \|W B\|_F^2

    Parameters
    ----------
    strength : float
        The strength s, at least 0.
    matrix : array of shape (n_tasks, n_contrasts)
        B, with one combination per column.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> difference = penalties.TaskContrasts(1.0, [[1.0], [-1.0]])
    >>> print(round(difference.value(np.array([[1.0, 4.0]])), 6))
    4.5
    """

    def _decompose(self) -> tuple[Array, Array]:
        vectors, s, _ = np.linalg.svd(
            self.matrix, full_matrices=len(self.matrix.T) < len(self.matrix)
        )
        s = np.where(s > self._noise * len(vectors) * s.max(initial=0.0), s, 0.0)
        return self.strength * np.pad(s, (0, len(vectors) - len(s))) ** 2, vectors

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        s, notes = self.strength, (("B", shown(self.matrix)),)
        return Notation(f"{s}/2 ||W B||_F^2", f"||Y||_F^2/{2 * s}", (), ("U = Y B'",), notes)


class TaskKernel(_GivenMatrix):
    r"""Relate the tasks by a given kernel: a matrix of their similarities.

    .. math:: R(W) = \frac{s}{2} \operatorname{tr}(W K^+ W^\top)

    If K is singular, the rows of W must lie in its range.

    Parameters
    ----------
    strength : float
        The strength s, above 0.
    matrix : array of shape (n_tasks, n_tasks)
        K, which must be positive semidefinite.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> similar = penalties.TaskKernel(1.0, [[1.0, 0.9], [0.9, 1.0]])
    >>> alike, opposed = np.array([[1.0, 1.0]]), np.array([[1.0, -1.0]])
    >>> print(f"{similar.value(alike):.2f} {similar.value(opposed):.2f}")
    0.53 10.00
    """

    def _decompose(self) -> tuple[Array, Array]:
        require_positive(strength=self.strength)
        self._symmetrise()
        values, vectors = self._psd_eigenpairs(self.matrix, self._noise)
        if not values.all():  # Keep the psd matrix that was meant, for whoever reads it.
            vars(self)["matrix"] = read_only((vectors * values) @ vectors.T)
        with np.errstate(divide="ignore"):
            return self.strength / values, vectors

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        s, notes = self.strength, (("K", shown(self.matrix)),)
        value, dual = f"{s}/2 tr(W K^+ W')", f"tr(U K U')/{2 * s}"
        return Notation(value, dual, ("W = W K^+ K",), (), notes)
