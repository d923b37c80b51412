"""The conjugates of the built-in losses, in the one form that compiled loops understand.

A row's dual variable is g = theta / c, which is -loss'(y, f) at the optimum. It lies in a box
[low, high], and costs psi(g) = loss*(y, -g) in the dual problem. With a = |g| and m = high - g,

    QUADRATIC   psi(g) = -target g + curvature g^2 / 2 + kink |g|
    LOGISTIC    psi(g) = -target g + a log a + (1 - a) log(1 - a)
    POISSON     psi(g) = -target g + m log m - high log high + g

An offset in the prediction only lowers ``target``. No other file tells the families apart.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled

QUADRATIC, LOGISTIC, POISSON = range(3)
TINY = 1e-300  # Keeps the logarithm in 0 log 0 finite.
ROUNDING = 1e-13
NEWTON_STEPS = 60
NEWTON_TOL = 1e-5  # One more step follows, which squares the error.
SHORT_STEP = 0.3  # Of the way to the edge of the box.

Shape: TypeAlias = tuple[int, float, float]  # A family, a curvature and a kink.


class DualForm(NamedTuple):
    """A loss's conjugate, in the form that the compiled solvers understand.

    A row's dual variable g lies between ``low`` and ``high``. In the quadratic family, it costs
    ``-target g + curvature g^2 / 2 + kink |g|``. Each field has one entry per row, or one for all
    the rows.

    Attributes
    ----------
    target : float or array
        The target, less any offset.
    low : float or array
        The smallest value of g.
    high : float or array
        The largest value of g.
    curvature : float or array
        The coefficient of the square.
    kink : float or array
        The coefficient of the absolute value.
    family : int or array
        Quadratic by default. The logistic and the Poisson loss each have their own.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import losses
    >>> form = losses.Huber(delta=2.0).dual_form(np.array([5.0]))
    >>> form.low, form.high, form.curvature
    (-2.0, 2.0, 1.0)
    """

    target: Any
    low: Any = -np.inf
    high: Any = np.inf
    curvature: Any = 0.0
    kink: Any = 0.0
    family: Any = QUADRATIC

    def cost(self, g: Array) -> Array:
        """psi(g) inside the box, for rows of one family."""
        if self.family == LOGISTIC:
            a = np.abs(g)
            entropy = a * np.log(np.maximum(a, TINY)) + (1 - a) * np.log1p(
                -np.minimum(a, 1 - 1e-16)
            )
            return entropy - self.target * g
        if self.family == POISSON:
            # Written around log(high), since m log m and high log high nearly cancel.
            m, count = self.high - g, np.where(self.high > 0, self.high, 1.0)
            log_ratio = np.log1p(np.maximum(-g / count, -1 + 1e-16))
            own = np.where(
                self.high > 0, m * log_ratio - g * np.log(count), m * np.log(np.maximum(m, TINY))
            )
            return own + g * (1 - self.target)
        smooth = g * (self.curvature / 2 * g - self.target)
        return smooth + self.kink * np.abs(g) if self.kink else smooth

    def safe_margin(self) -> Any:
        """With a one-sided box, how far beyond ``target`` the loss is zero, to rounding."""
        return np.where(self.family == QUADRATIC, 1.0, 60.0)

    def table(self, n_rows: int) -> "DualTable":
        numbers = [np.full(n_rows, field, dtype=float) for field in self[:-1]]
        return DualTable._make([*numbers, np.full(n_rows, self.family, dtype=np.int8)])


class DualTable(NamedTuple):
    """A `DualForm` with every field written out for every row."""

    target: Array
    low: Array
    high: Array
    curvature: Array
    kink: Array
    family: Array

    @property
    def piecewise_linear(self) -> Array:
        """For each row, whether its loss has corners and no curvature."""
        return (self.family == QUADRATIC) & (self.curvature == 0)

    @property
    def smooth(self) -> bool:
        """Whether no row's loss has corners."""
        return not self.piecewise_linear.any()

    @property
    def squared(self) -> Array:
        """For each row, whether it has the squared loss."""
        return np.isinf(self.low) & np.isinf(self.high) & (self.curvature == 1) & (self.kink == 0)

    @property
    def least_squares(self) -> bool:
        """Whether every row has the squared loss."""
        return bool(self.curvature.all() and self.squared.all())

    @property
    def likelihood(self) -> bool:
        """Whether every row's loss is squared, logistic or Poisson, so that it always curves."""
        return bool((self.squared | (self.family != QUADRATIC)).all())

    def curvatures(self, c: Array, theta: Array) -> Array:
        """c times the loss's second derivative, where its slope is -theta / c."""
        h = np.empty(len(c))
        task_curvatures(self, 0, np.array(c), theta, 0.0, h)
        return h

    def one_corner_each(self) -> tuple["DualTable", Any]:
        """The same loss as a sum of pieces without a kink, and the row of each piece.

        A row with a kink becomes two pieces: one for g >= 0, and one for g <= 0.
        """
        if not self.kink.any():
            return self, slice(None)
        row = np.arange(len(self.kink)).repeat(1 + (self.kink > 0))
        second = np.diff(row, prepend=-1) == 0
        side = np.append(second[1:], False) - 1.0 * second
        pieces = DualTable._make(field[row] for field in self)
        return pieces._replace(
            target=pieces.target - side * pieces.kink,
            low=np.where(side > 0, 0.0, pieces.low),
            high=np.where(side < 0, 0.0, pieces.high),
            kink=0 * pieces.kink,
        ), row


@compiled
def row_shape(table: DualTable, i: int) -> Shape:
    return int(table.family[i]), table.curvature[i], table.kink[i]


@compiled
def coordinate_step(
    shape: Shape, target: float, low: float, high: float, old: float, f: float, q: float
) -> float:
    """Minimise ``psi(g) + f g + q (g - old)^2 / 2`` over g.

    This is exact dual coordinate descent (Shalev-Shwartz and Zhang, 2013) when ``f`` is the
    row's prediction and ``q`` is how far a unit of g moves it.
    """
    family, curvature, kink = shape
    if family == LOGISTIC:
        y = low + high
        return y * _logistic_step(y * (f - target), y * old, q)
    if family == POISSON:
        return high - _poisson_step(f - target, high - old, q)
    residual = target - f + q * old
    if abs(residual) <= kink:
        return 0.0
    return min(max((residual - math.copysign(kink, residual)) / (curvature + q), low), high)


@compiled
def descent_step(
    shape: Shape, target: float, low: float, high: float, old: float, f: float, q: float
) -> float:
    """`coordinate_step` for a sweep, which will be back: a short move takes one Newton step."""
    below, above = old - low, high - old
    if shape[0] != QUADRATIC and min(below, above) > TINY:  # Nearer, the curvature overflows.
        slope = dual_slope(shape, target, old, below, above) + f
        step = slope / (dual_curvature(shape, below, above) + q)
        if abs(step) < SHORT_STEP * min(below, above):
            return old - step
    return coordinate_step(shape, target, low, high, old, f, q)


@compiled
def _logistic_step(margin: float, old: float, q: float) -> float:
    """The a in (0, 1) with ``logit(a) + margin + q (a - old) = 0``."""
    # Mirrored so that z = logit(a) <= 0, the left side is convex in z, and Newton's method
    # converges from anywhere.
    constant = margin - q * old
    mirrored = constant + q / 2 < 0.0
    if mirrored:
        constant, margin = -constant - q, -margin
    z, a = min(-margin, -constant, 0.0), 0.0
    for _ in range(NEWTON_STEPS):
        odds = math.exp(z)
        a = odds / (1.0 + odds)
        step = (z + constant + q * a) / (1.0 + q * a * (1.0 - a))
        if abs(step) < NEWTON_TOL:
            a -= a * (1.0 - a) * step
            break
        z = min(z - step, -constant, 0.0)
    return 1.0 - a if mirrored else a


@compiled
def _poisson_step(f: float, old: float, q: float) -> float:
    """The mean m with ``log(m) - f + q (m - old) = 0``."""
    if q == 0.0:
        return math.exp(f)
    # The left side is convex in z = log(m). Both starting points lie above the root.
    constant = f + q * old
    z, m = min(constant, math.log(max(constant + math.log(q), 1.0) / q)), 0.0
    for _ in range(NEWTON_STEPS):
        m = math.exp(z)
        step = (z + q * m - constant) / (1.0 + q * m)
        if abs(step) < NEWTON_TOL:
            return m * (1.0 - step)
        z -= step
    return m


@compiled
def task_steps(table: DualTable, first: int, old: Array, f: Array, q: float, g: Array) -> None:
    """Set g to the `coordinate_step` of each row from ``first`` on."""
    end = first + len(g)
    target, low, high = table.target[first:end], table.low[first:end], table.high[first:end]
    done = 0
    while q == 0.0 and done < len(g) and table.family[first + done] == LOGISTIC:
        done += 1
    for i in range(done):  # In a loop of their own, these rows are vectorised.
        y = low[i] + high[i]
        g[i] = y / (1.0 + _plain_exp(y * (f[i] - target[i])))
    for i in range(done, len(g)):
        shape = row_shape(table, first + i)
        g[i] = coordinate_step(shape, target[i], low[i], high[i], old[i], f[i], q)


@compiled
def _plain_exp(x: float) -> float:
    """exp(x) up to |x| = 60, in plain arithmetic: a loop that calls exp is not vectorised."""
    x = (60.0 if x > 60.0 else -60.0 if x < -60.0 else x) / 512
    power = 1.0
    for k in range(10, 0, -1):
        power = 1.0 + power * x * (1.0 / k)
    for _ in range(9):
        power *= power
    return power


@compiled
def dual_slope(shape: Shape, target: float, g: float, below: float, above: float) -> float:
    """psi'(g) without its kink, given also ``below`` = g - low and ``above`` = high - g."""
    family, curvature, _ = shape
    if family == LOGISTIC:
        return math.log(below / above) - target
    if family == POISSON:
        return -math.log(above) - target
    return curvature * g - target


@compiled
def dual_curvature(shape: Shape, below: float, above: float) -> float:
    """psi''(g), for g as in `dual_slope`."""
    family, curvature, _ = shape
    if family == LOGISTIC:
        return 1.0 / (below * above)
    return 1.0 / above if family == POISSON else curvature


@compiled
def dual_slopes(table: DualTable, g: Array, below: Array, above: Array) -> Array:
    """`dual_slope` for every row."""
    slopes, family = np.empty(len(g)), table.family
    target, curvature, quadratic = table.target, table.curvature, True
    for i in range(len(g)):  # Without logarithms, a loop is vectorised.
        slopes[i] = dual_slope((QUADRATIC, curvature[i], 0.0), target[i], g[i], 1.0, 1.0)
        quadratic &= family[i] == QUADRATIC
    for i in range(0 if quadratic else len(g)):
        shape = int(family[i]), curvature[i], 0.0
        slopes[i] = dual_slope(shape, target[i], g[i], below[i], above[i])
    return slopes


@compiled
def task_curvatures(
    table: DualTable, first: int, c: Array, theta: Array, smoothing: float, h: Array
) -> None:
    """Set h to c times the loss's curvature, 1 / (psi'' + smoothing), from row ``first`` on."""
    end = first + len(h)  # A loop over slices is vectorised.
    low, high, family = table.low[first:end], table.high[first:end], table.family[first:end]
    curvature, kink = table.curvature[first:end], table.kink[first:end]
    for i in range(len(h)):
        unit = 1.0 / c[i]
        below, above = (theta[i] - c[i] * low[i]) * unit, (c[i] * high[i] - theta[i]) * unit
        inside = (theta[i] != 0.0) | (kink[i] == 0.0)  # Not at a kink,
        inside &= min(below, above) > ROUNDING * abs(theta[i] * unit)  # nor at an end of the box.
        second = dual_curvature((int(family[i]), curvature[i], kink[i]), below, above)
        h[i] = c[i] / (second + smoothing) if inside else 0.0
