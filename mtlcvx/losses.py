"""Losses of a target y and a prediction f. Class labels are -1 and +1.

Solvers work with the *pull* of a row, g = theta / c, which is -loss'(y, f) at the optimum. Its
cost in the dual problem is psi(g) = loss*(y, -g).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import entr, expit

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled

HINGE, SQUARED_HINGE, LOGISTIC, SQUARED = range(4)


@dataclass(frozen=True)
class Loss(ABC):
    name: ClassVar[str]
    code: ClassVar[int]  # Selects the loss inside compiled loops.
    classification: ClassVar[bool] = True
    smooth: ClassVar[bool] = True
    largest_pull: ClassVar[float] = np.inf  # For classes, 0 <= y g <= largest_pull.
    safe_margin: ClassVar[float] = 2.0  # A value of y f at which the loss is zero, to rounding.

    @abstractmethod
    def value(self, y: Array, f: Array) -> Array:
        """The loss of each row."""

    @abstractmethod
    def derivative(self, y: Array, f: Array) -> Array:
        """A subgradient in f."""

    @abstractmethod
    def dual_cost(self, y: Array, pull: Array) -> Array:
        """psi(pull), for pulls inside the box."""

    @abstractmethod
    def best_constant(self, mean: Array) -> Array:
        """The constant prediction with the least loss on targets of the given mean."""

    def box(self, y: Array) -> tuple[Array, Array]:
        """The least and the greatest pull of each row."""
        if not self.classification:
            return np.full(len(y), -np.inf), np.full(len(y), np.inf)
        far = y * self.largest_pull
        return np.minimum(far, 0.0), np.maximum(far, 0.0)

    def conjugate(self, y: Array, slope: Array) -> Array:
        """loss*(y, slope), the largest value of slope * f - loss(y, f)."""
        inside = np.clip(-slope, *self.box(y))
        return np.where(inside == -slope, self.dual_cost(y, inside), np.inf)

    def prox(self, y: Array, f: Array, step: float | Array) -> Array:
        """Minimise ``step * loss(y, p) + (p - f)^2 / 2`` over p."""
        steps = np.full(len(y), step, dtype=float)
        return f + steps * coordinate_steps(self.code, y, np.zeros(len(y)), f, steps)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - y f)"""

    name = "hinge"
    code = HINGE
    smooth = False
    largest_pull = 1.0

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(1 - y * f, 0.0)

    def derivative(self, y: Array, f: Array) -> Array:
        return -y * (y * f < 1)

    def dual_cost(self, y: Array, pull: Array) -> Array:
        return -y * pull

    def best_constant(self, mean: Array) -> Array:
        return np.sign(mean)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 - y f)^2"""

    name = "squared_hinge"
    code = SQUARED_HINGE

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(1 - y * f, 0.0) ** 2

    def derivative(self, y: Array, f: Array) -> Array:
        return -2 * y * np.maximum(1 - y * f, 0.0)

    def dual_cost(self, y: Array, pull: Array) -> Array:
        return pull * (pull / 4 - y)

    def best_constant(self, mean: Array) -> Array:
        return mean


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(-y f))"""

    name = "logistic"
    code = LOGISTIC
    largest_pull = 1.0
    safe_margin = 60.0

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(-y * f, 0.0) + np.log1p(np.exp(-np.abs(f)))

    def derivative(self, y: Array, f: Array) -> Array:
        return -y * expit(-y * f)

    def dual_cost(self, y: Array, pull: Array) -> Array:
        a = y * pull
        return (1 - a) * np.log1p(-np.minimum(a, 1 - 1e-16)) - entr(a)

    def best_constant(self, mean: Array) -> Array:
        return 2 * np.arctanh(np.clip(mean, -1 + 1e-16, 1 - 1e-16))


@dataclass(frozen=True)
class Squared(Loss):
    """(y - f)^2 / 2"""

    name = "squared"
    code = SQUARED
    classification = False

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2 / 2

    def derivative(self, y: Array, f: Array) -> Array:
        return f - y

    def dual_cost(self, y: Array, pull: Array) -> Array:
        return pull * (pull / 2 - y)

    def best_constant(self, mean: Array) -> Array:
        return mean


LOSSES: dict[str, Loss] = {
    loss.name: loss for loss in (Hinge(), SquaredHinge(), Logistic(), Squared())
}


def as_loss(loss: str | Loss) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(map(repr, LOSSES))}, got {loss!r}.")
    return LOSSES[loss]


@compiled
def coordinate_step(code: int, y: float, pull: float, f: float, stiffness: float) -> float:
    """Minimise ``psi(g) + f g + stiffness (g - pull)^2 / 2`` over g.

    This is exact dual coordinate descent when ``f`` is the row's prediction and ``stiffness`` is
    how far a unit of pull moves it.
    """
    if code == SQUARED:
        return (y - f + stiffness * pull) / (1.0 + stiffness)
    margin = y * (f - stiffness * pull)  # The margin without this row's own pull.
    if code == SQUARED_HINGE:
        return y * max(1.0 - margin, 0.0) / (0.5 + stiffness)
    if code == HINGE:
        return 0.0 if margin >= 1.0 else y * min((1.0 - margin) / stiffness, 1.0)

    # Solve z + margin + stiffness * sigmoid(z) = 0, mirrored so that z <= 0. There the left
    # side is convex, and Newton's method converges from anywhere.
    mirrored = margin + stiffness / 2 < 0.0
    offset = -margin - stiffness if mirrored else margin
    z = min(y * f if mirrored else -y * f, -offset, 0.0)
    a = 0.0
    for _ in range(60):
        odds = math.exp(z)
        a = odds / (1.0 + odds)
        step = (z + offset + stiffness * a) / (1.0 + stiffness * a * (1.0 - a))
        if abs(step) < 1e-5:
            a -= a * (1.0 - a) * step
            break
        z = min(z - step, -offset, 0.0)
    return y * (1.0 - a if mirrored else a)


@compiled
def logistic_pull(y: float, f: float) -> float:
    """y / (1 + exp(y f)), in plain arithmetic: a loop that calls exp is not vectorised."""
    margin = y * f
    x = (60.0 if margin > 60.0 else -60.0 if margin < -60.0 else margin) / 512
    power = 1.0
    for k in range(10, 0, -1):
        power = 1.0 + power * x * (1.0 / k)
    for _ in range(9):
        power *= power
    return y / (1.0 + power)


@compiled
def dual_slope(code: int, y: float, pull: float) -> float:
    """psi'(pull), inside the box."""
    if code == LOGISTIC:
        return y * math.log(y * pull / max(1.0 - y * pull, 1e-16))
    return dual_curvature(code, y, pull) * pull - y


@compiled
def dual_curvature(code: int, y: float, pull: float) -> float:
    """psi''(pull), inside the box."""
    if code == LOGISTIC:
        return 1.0 / (y * pull * max(1.0 - y * pull, 1e-16))
    return 0.0 if code == HINGE else 0.5 if code == SQUARED_HINGE else 1.0


@compiled
def coordinate_steps(code: int, y: Array, pull: Array, f: Array, stiffness: Array) -> Array:
    moved = np.empty(len(y))
    for i in range(len(y)):
        moved[i] = coordinate_step(code, y[i], pull[i], f[i], stiffness[i])
    return moved
