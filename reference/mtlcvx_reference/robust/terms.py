"""A penalty in the units of the conic solver, and the way back to a feasible point.

All that is known of a penalty comes from the form that is registered for it, never from its class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import dense_value, is_named
from mtlcvx_reference.penalties import Form, added
from mtlcvx_reference.robust.units import Units
from mtlcvx_reference.robust.values import Valued


class Scaled(NamedTuple):
    """A form in the solver's units. After a solve, ``settle(W)`` values it in the user's."""

    form: Form
    settle: Callable[[Array], Valued]


class Term(ABC):
    """A penalty on a W of one shape."""

    vanishes = False  # It is zero for every W.
    never_negative = False
    through_gram = False  # It depends on W only through W'W.
    has_kernel = False  # It needs a matrix inequality.
    spectral = False  # Its kernel may stand on either side of W.
    on_features = False  # Its kernel is D x D.
    has_conjugate = False
    cones: Sequence[int] = ()  # The sides of any other matrix inequalities that it needs.

    @abstractmethod
    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        """``R(units.weights * V) / units.objective``; ``blocks`` splits up matrix inequalities."""

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        """A unit, and the conjugate of `scaled` at that unit times U, if ``has_conjugate``."""
        raise NotImplementedError

    def leaves(self) -> list["Term"]:
        """The simple terms inside sums and decompositions, without those that vanish."""
        return [] if self.vanishes else [self]


NOTHING = Scaled(added([]), lambda W: Valued(W, 0.0))


def solved(expression: cp.Expression) -> Array:
    """The value after a solve; zero for a variable that the program never mentions."""
    value = expression.value
    return np.full(expression.shape, 0.0 if value is None else dense_value(value), dtype=float)


def block_rows(side: int) -> int:
    """The rows of W in each matrix inequality. Clarabel's work, (side + k)^6 / k, is near least."""
    return max(2, side // 3)


def named(variables: Sequence[cp.Variable]) -> tuple[tuple[str, Array], ...]:
    return tuple((variable.name(), solved(variable)) for variable in filter(is_named, variables))
