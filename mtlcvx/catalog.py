"""What the estimators, searches, command line and test battery know of each formulation.

A formulation is declared once, by `declare` above its function in `mtlcvx.formulations`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter, signature
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.data import TaskData
from mtlcvx.documenting import described_by, options_of
from mtlcvx.penalties import Norm
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import assemble, plus

Params: TypeAlias = dict[str, Any]
Build = TypeVar("Build", bound=Callable[..., Problem])

RIDGE_SHARES = np.array([1.0, 0.03, 0.001])  # From nearly independent tasks to full sharing.


class Scales(Protocol):
    """The strengths that a search's training data suggests, the strongest first."""

    @property
    def data(self) -> TaskData: ...
    def ridges(self, per_decade: int = 2) -> Array: ...
    def norms(self, norm: type[Norm], count: int = 13) -> Array: ...
    def kappas(self, C: float) -> Array: ...


# The values of one parameter in a default grid, given those that are chosen before it.
Axis: TypeAlias = Callable[[Scales, Params], Array]


def ridges(per_decade: int = 2) -> Axis:
    return lambda scales, chosen: scales.ridges(per_decade)


def share_of(name: str, unit: Callable[[TaskData], float] = lambda data: 1.0) -> Axis:
    def shares(scales: Scales, chosen: Params) -> Array:
        return chosen[name] / unit(scales.data) * RIDGE_SHARES if chosen[name] else scales.ridges()

    return shares


def norms(norm: type[Norm], count: int = 13) -> Axis:
    return lambda scales, chosen: scales.norms(norm, count)


SMOOTH_GRID = {"alpha": ridges(), "ridge": share_of("alpha")}


@dataclass(frozen=True)
class Record:
    """A formulation. Its name, parameters and usual loss are those of its function.

    Attributes
    ----------
    grid : the axes of a default search
    defaults : an estimator's parameters, where the user gives none
    example : parameters that suit the data of `testing.battery`, which leaves out those with none
    chain : whether it links each task to the next, so that their order matters
    shared_mean : whether its penalty has one, which predicts for a new task
    uncoupled : whether no task's rows may affect another task, unless the user asks for that
    task_ridge : a ridge on each task's weights, whose default rises for classes in small tasks
    path_along : the parameter that a search's warm starts follow, if not the first
    """

    build: Callable[..., Problem]
    grid: Mapping[str, Axis]
    defaults: Mapping[str, float] = field(default_factory=dict)
    example: Mapping[str, float] = field(default_factory=dict)
    chain: bool = False
    shared_mean: bool = False
    uncoupled: bool = False
    task_ridge: str | None = None
    path_along: str | None = None

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Its own, without the data, the loss and the options that all formulations take."""
        listed, shared = signature(self.build).parameters, signature(assemble).parameters
        return {name: listed[name] for name in listed if name not in shared}

    @property
    def required(self) -> list[str]:
        return [name for name, each in self.parameters.items() if each.default is each.empty]

    @property
    def numbers(self) -> list[str]:
        return [name for name, each in self.parameters.items() if each.annotation is float]

    @property
    def usual_loss(self) -> str:
        return str(self._default("loss"))

    @property
    def average(self) -> bool:
        """Whether each task's loss is a mean, unless the user says otherwise."""
        return bool(self._default("average"))

    @property
    def shrunk(self) -> bool:
        """Whether the intercepts are shrunk, unless the user says otherwise."""
        return bool(self._default("fit_intercept") == "shrunk")

    def _default(self, name: str) -> Any:
        return signature(self.build).parameters[name].default


FORMULATIONS: dict[str, Record] = {}  # Read it from `mtlcvx.formulations`, which fills it.


def declare(
    grid: Mapping[str, Axis], options: Params | None = None, **fields: Any
) -> Callable[[Build], Build]:
    """Enter the function in `FORMULATIONS`, with these fields of its `Record`.

    It gains the options of `assemble`. ``options`` holds any defaults that differ from those.
    """

    def enter(build: Build) -> Build:
        build = described_by(plus)(options_of(assemble, **options or {})(build))
        FORMULATIONS[build.__name__] = Record(build, grid, **fields)
        return build

    return enter
