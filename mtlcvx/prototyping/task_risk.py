"""The risk of a loss on a whole task, written in CVXPY: one small conic program a task."""

from collections.abc import Callable
from functools import cached_property

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.bisection import bisect, enclose
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.prototyping.conic import TRUSTED, Answer, largest, unhurried
from mtlcvx.prototyping.formula import value_of
from mtlcvx.prototyping.function import ConicFunction
from mtlcvx.prototyping.prox import BoxProx, WarmProx, prox_of

Form = Callable[[Array, cp.Expression, Array], cp.Expression]
INSIDE = 1 + 3 * TRUSTED  # On the very edge of the conjugate's domain, a solver proves nothing.
FAR = 1e9  # In units of the targets: here a loss has reached its last slope, if it has one.


class TaskLoss:
    """One task's loss, as a function of x = root * f, in which its prox has a single step."""

    def __init__(self, form: Form, rows: Rows) -> None:
        self.unit = rows.c.mean()
        self.root, self.x = np.sqrt(rows.c / self.unit), cp.Variable(len(rows.y))
        f = cp.multiply(1 / self.root, self.x)
        self.expression = form(rows.y, f if rows.offset is None else f + rows.offset, rows.c)
        self._value, self.length = value_of(self.expression), largest(rows.y) or 1.0

    @cached_property
    def function(self) -> ConicFunction:
        return ConicFunction(self.x, self.expression, [])

    @cached_property
    def prox(self) -> WarmProx | BoxProx:
        return prox_of(self.function)

    @cached_property
    def lowest(self) -> Answer:
        answer = unhurried(self.function.tilted, np.zeros(self.x.size), self.length)
        if answer.verdict:
            raise ValueError("The loss is unbounded: in some task it can fall without limit.")
        return answer

    def value(self, f: Array) -> float:
        with np.errstate(all="ignore"):
            return np.asarray(self._value(self.root * f)).item()

    def theta_at(self, f: Array) -> Array:
        return -self.root * self.function.subgradient(self.root * f, self.length)

    def conjugate(self, theta: Array) -> float:
        slope = -theta / self.root
        answer = self.function.tilted(slope, self.length) if slope.any() else self.lowest
        return self.function.conjugate_bound(answer, slope, self.length)

    def dual_scale(self, theta: Array) -> float:
        reach = self.function.reach(-INSIDE * theta / self.root)
        return 1.0 if reach >= 1 - TRUSTED else max(reach, 0.0)

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        step = float(q.mean() / self.unit)
        v = self.root * f - step * theta / self.root
        return self.root * (self.prox(v, step).z[: len(v)] - v) / step

    def last_slopes(self, side: float) -> Array:
        """How fast the loss grows in the end, as each prediction alone goes to that side."""
        f, far = np.zeros(self.x.size), FAR * self.length
        slopes = np.zeros(len(f))
        for i in range(len(f)):
            heights = []
            for f[i] in side * far * np.array([1.0, 2.0, 3.0]):
                heights.append(self.value(f))
            first, second = np.diff(heights) / far
            slopes[i], f[i] = max(second, 0.0) if second <= 1.001 * first else np.inf, 0.0
        return slopes


class TaskRisk(Risk):
    """Rows of zero weight are not shown to the loss."""

    by_row = False

    def __init__(self, form: Form, rows: Rows) -> None:
        super().__init__(rows)
        used = np.flatnonzero(rows.c > 0)
        used = used[np.argsort(rows.task[used], kind="stable")]
        groups = np.split(used, np.flatnonzero(np.diff(rows.task[used])) + 1)
        self.tasks = [(TaskLoss(form, rows.only(own)), own) for own in groups if len(own)]

    def _each(self, function: Callable[..., Array | float], *vectors: Array) -> Array:
        """Apply a method of `TaskLoss`. A number is shared among the task's rows."""
        result = np.zeros(len(self.c))
        for task, own in self.tasks:
            found = function(task, *(vector[own] for vector in vectors))
            result[own] = found if np.ndim(found) else found / len(own)
        return result

    def values(self, f: Array) -> Array:
        return self._each(TaskLoss.value, f)

    def theta_at(self, f: Array) -> Array:
        return self._each(TaskLoss.theta_at, f)

    def conjugates(self, theta: Array) -> Array:
        return self._each(TaskLoss.conjugate, theta)

    def dual_step(self, theta: Array, f: Array, q: Array) -> Array:
        return self._each(TaskLoss.dual_step, theta, f, q)

    def dual_scale(self, theta: Array) -> float:
        return min((task.dual_scale(theta[own]) for task, own in self.tasks), default=1.0)

    @cached_property
    def least(self) -> Array:
        return self._each(lambda task: task.value(task.lowest.z[: task.x.size] / task.root))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            low = -self._each(lambda task: task.last_slopes(1.0))
            return low, self._each(lambda task: task.last_slopes(-1.0))

    def best_shifts(self, f: Array | None, group: Array, n_groups: int) -> tuple[Array, Array]:
        """The search uses differences of values, since each subgradient costs a conic solve."""
        base = np.zeros(len(self.c)) if f is None else f
        width = np.zeros(n_groups)
        np.maximum.at(width, group, np.abs(self.rows.y - self.rows.shifted(base)))
        width[width == 0] = 1.0

        def rises(b: Array) -> Array:
            below, above = (self.values(base + (b + h * width)[group]) for h in (-1e-9, 1e-9))
            return np.bincount(group, above - below, n_groups)

        with np.errstate(all="ignore"):
            b = np.mean(bisect(rises, *enclose(rises, np.zeros(n_groups), width)), axis=0)
        return b, self._balanced_between(base, b - 1e-6 * width, b + 1e-6 * width, group)
