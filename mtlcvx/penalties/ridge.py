"""The ridge, and what every quadratic penalty shares with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import (
    Array,
    require_non_negative,
)
from mtlcvx.penalties.base import Penalty
from mtlcvx.penalties.kernel_form import KernelForm


@dataclass(frozen=True, eq=False)
class Quadratic(Penalty):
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
class Ridge(Quadratic):
    """``strength / 2 * ||W||_F^2``: the tasks stay independent."""

    def value(self, W: Array) -> float:
        return self.strength / 2 * np.vdot(W, W)

    def prox(self, V: Array, step: Any) -> Array:
        return V / (1 + step * self.strength)

    def conjugate(self, U: Array) -> float:
        return np.vdot(U, U) / (2 * self.strength)

    def kernel_form(self) -> KernelForm:
        return KernelForm(ridge=self.strength)
