"""A penalty as a conic program, which lets one conic solve take the place of many proxes."""

from __future__ import annotations

from typing import Any, Protocol

from mtlcvx.arrays import Array
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.witness import Witness

Point = tuple[Array, Array, Array]  # The variables z, the multipliers y and the slacks s.


class ConicProgram(Protocol):
    """Minimise ``z'Pz/2 + c'z`` with ``b - Az`` in a cone. P and A are sparse.

    ``cone`` is as for SCS: the number of equations "z" and of inequalities "l", the sizes of the
    second-order cones "q", the sides of the psd cones "s", and the three-dimensional "ep" and "p".
    """

    @property
    def P(self) -> Any: ...
    @property
    def c(self) -> Array: ...
    @property
    def A(self) -> Any: ...
    @property
    def b(self) -> Array: ...
    @property
    def cone(self) -> dict[str, Any]: ...


class ConicForm(Protocol):
    """R(W) is the program's minimum when z begins with the columns of W. Forms of terms add."""

    @property
    def program(self) -> ConicProgram: ...

    def __add__(self, other: Any) -> ConicForm: ...

    def __rmul__(self, factor: float) -> ConicForm: ...

    def of_groups(self, form: GroupForm, shape: tuple[int, int]) -> ConicForm:
        """Another term's group form, as a conic form that can be added to this one."""

    def beside_quadratic(self, P: Any, c: Array, length: float, patient: bool) -> Point | None:
        """The point with the least ``w'Pw/2 + c'w + R(W)``.

        The entries of W are expected to be near ``length``. Unless ``patient``, it gives up early
        and returns None.
        """

    def witnesses(self, z: Array, y: Array, s: Array) -> list[Witness]:
        """One for each term, from a `Point`."""
