"""The ridge, and what every quadratic penalty shares with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import (
    Array,
    require_non_negative,
)
from mtlcvx.notation import Notation
from mtlcvx.penalties.base import Penalty
from mtlcvx.penalties.factors import Factors
from mtlcvx.penalties.group_form import GroupForm, Image
from mtlcvx.penalties.kernel_form import KernelForm


@dataclass(frozen=True, eq=False)
class Quadratic(Penalty):
    """``strength`` times one quadratic form of each row of W."""

    strength: float
    proportional = True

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


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(Factors, Quadratic):
    r"""Shrink all the weights. By itself, it leaves the tasks independent.

    .. math:: R(W) = \frac{s}{2} \sum_j g_j \|W_{j,:}\|_2^2

    Parameters
    ----------
    strength : float
        The strength s, at least 0.
    factors : array of shape (n_features,), optional
        A factor g for each feature, 1 by default. A factor of 0 leaves its feature unpenalised.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Ridge(1.0, factors=[1.0, 0.0]).prox(np.ones((2, 2)), step=1.0)
    array([[0.5, 0.5],
           [1. , 1. ]])
    """

    @property
    def rotation_invariant(self) -> bool:
        return self.factors is None

    def value(self, W: Array) -> float:
        return self.strength / 2 * np.vdot(W, W if self.factors is None else self.column * W)

    def prox(self, V: Array, step: Any) -> Array:
        return V / (1 + step * self.strength * self.column)

    def conjugate(self, U: Array) -> float:
        if self.factors is None:
            return np.vdot(U, U) / (2 * self.strength)
        return self.over_factors((U * U) @ np.ones((U.shape[1], 1))).sum() / (2 * self.strength)

    def kernel_form(self) -> KernelForm | None:
        return KernelForm(ridge=self.strength) if self.factors is None else None

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm | None:
        def build() -> Image:
            roots = np.sqrt(self.factors).repeat(n_tasks)
            return Image(sparse.diags_array(roots, format="csr")[roots > 0])

        return None if self.factors is None else GroupForm("squares", self.strength, build)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        s, (g, notes) = self.strength, self.written_factors
        if not g:
            return Notation(f"{s}/2 ||W||_F^2", f"||U||_F^2/{2 * s}")
        dual = f"sum_j ||U[j,:]||_2^2/({2 * s}{g})"
        return Notation(f"{s}/2 sum_j{g} ||W[j,:]||_2^2", dual, notes=notes)
