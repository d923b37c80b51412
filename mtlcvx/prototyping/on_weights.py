"""A penalty on W, written in CVXPY."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import cvxpy as cp
import numpy as np

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.notation import Notation
from mtlcvx.penalties import Penalty, Witness
from mtlcvx.penalties.base import Term, without
from mtlcvx.prototyping.atoms import called, has_formula
from mtlcvx.prototyping.conic import ACCURACY, TRUSTED, Answer, Program, largest, unhurried
from mtlcvx.prototyping.freedom import Freedom, find_freedom
from mtlcvx.prototyping.function import ConicFunction
from mtlcvx.prototyping.joint import JointForm
from mtlcvx.prototyping.prox import BoxProx, prox_of
from mtlcvx.prototyping.written import WrittenPenalty, convex_constraints, convex_scalar, in_cvxpy

MOST_WEIGHTS = 500_000
Form = tuple[cp.Expression, list[cp.Constraint]]


class CvxpyPenalty(WrittenPenalty):
    """A convex penalty written in CVXPY. A conic solver works out its prox and its conjugate.

    Parameters
    ----------
    function : callable
        Takes W as a CVXPY expression of shape (n_features, n_tasks). Returns a scalar expression,
        or a pair ``(expression, constraints)``. The penalty is minimised over any variables that
        the function creates.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import CvxpyPenalty, Problem, datasets, solve
    >>> non_negative = CvxpyPenalty(lambda W: (0.1 * cp.sum(cp.norm(W, 2, axis=1)), [W >= 0]))
    >>> data = datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train
    >>> print(f"{solve(Problem(data, 'squared', non_negative)).objective:.2f}")
    1.78
    """

    def __init__(self, function: Callable[[cp.Expression], Any]) -> None:
        if function is None:
            raise TypeError("function must be a function of W, got None.")
        super().__init__(function=function)
        self._n_features: dict[int, int] = {}  # By number of tasks, from the latest problem.

    def form(self, W: cp.Expression) -> Form:
        """The expression and the constraints at W, checked to be convex."""
        given = called(self._functions["function"], W)  # type: ignore[arg-type]
        expression, constraints = given if _is_pair(given) else (given, [])
        return (
            convex_scalar(expression, "The penalty"),
            convex_constraints(constraints, "The penalty's constraints"),
        )

    def check(self, n_features: int, n_tasks: int) -> None:
        compiled = CompiledPenalty(self.form, (n_features, n_tasks))
        verdict = None if compiled.is_plainly_proper else compiled.lowest.verdict
        if verdict == "infeasible":
            raise ValueError("No W satisfies all the constraints of the penalty.")
        if verdict == "unbounded":
            raise ValueError(
                "The penalty is unbounded: it can fall without limit. Put the terms or "
                "constraints that bound it inside the same function."
            )
        self._compiled[n_features, n_tasks], self._n_features[n_tasks] = compiled, n_features

    def value(self, W: Array) -> float:
        return self._at(W.shape).value(W.ravel("F"))

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        compiled = self._at(W.shape)
        return compiled.function.named_variables(W.ravel("F"), compiled.latest)

    def prox(self, V: Array, step: Any) -> Array:
        compiled = self._at(V.shape)
        answer = compiled.latest = compiled.prox(V.ravel("F"), float(step))
        clock.check()
        W = answer.z[: V.size].reshape(V.shape, order="F")
        if (free := compiled.freedom.free_directions).size:
            # Noise, where the penalty means a row that lies wholly along the free directions.
            rest = without(W, free)
            W -= rest * (np.abs(rest).max(axis=1, keepdims=True) < ACCURACY * largest(V))
        return W.copy()

    def conic_form(self, n_features: int, n_tasks: int) -> JointForm | None:
        compiled = self._at((n_features, n_tasks))
        return None if isinstance(compiled.prox, BoxProx) else JointForm(compiled.W.size, compiled)

    def conjugate(self, U: Array) -> float:
        return self._at(U.shape).conjugate(U.ravel("F"), np.zeros(U.size))

    def dual_scale(self, U: Array) -> float:
        reach = self._at(U.shape).function.reach(U.ravel("F"))
        return 1.0 if reach >= 1 - TRUSTED / 10 else max(reach - TRUSTED, 0.0)

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        # The solver's own share needs no further conic solve.
        return super().share_beside_ridge(U, ridge, witness) if witness.U is None else witness.U

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        compiled, u = self._at(U.shape), U.ravel("F")
        w = np.zeros(U.size) if witness.W is None else witness.W.ravel("F")
        own, scale, bound = compiled.function, 1.0, np.inf
        if compiled.latest is not None:
            bound = own.conjugate_bound(own.aimed(compiled.latest, u), u, w)
        if bound == np.inf and compiled.finite_so_far:
            bound = compiled.conjugate(u, w)
        if bound == np.inf:
            compiled.finite_so_far = False
            scale = self.dual_scale(U)
            bound = compiled.conjugate(scale * u, w)
        at_zero = compiled.conjugate(0 * u, 0 * w)
        if bound == np.inf or not scale:
            scale, bound = 0.0, at_zero
        return [Term(Chord(largest(U), scale, bound, at_zero), U, witness)]

    def free_directions(self, n_tasks: int) -> Array:
        if n_tasks not in self._n_features:
            return super().free_directions(n_tasks)
        return self._at((self._n_features[n_tasks], n_tasks)).freedom.free_directions

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        return self._at((n_features, n_tasks)).freedom.free_entries

    def confines(self, n_tasks: int) -> bool:
        if n_tasks not in self._n_features:
            return True
        return bool(self._at((self._n_features[n_tasks], n_tasks)).constraints)

    def _at(self, shape: tuple[int, ...]) -> "CompiledPenalty":
        if shape not in self._compiled:
            self._compiled[shape] = CompiledPenalty(self.form, shape)
        elif not self._compiled[shape].function.is_current:
            self.check(*shape)
        return self._compiled[shape]

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        expression, constraints = self.form(cp.Variable((n_features, n_tasks), name="W"))
        return Notation("R(W)", "R^*(U)", notes=(("R", in_cvxpy(expression, constraints)),))


@dataclass(frozen=True)
class Chord(Penalty):
    """A bound on R* along the ray s * U, by convexity from its two ends: s = 0 and ``scale``."""

    length: float  # The largest entry of U.
    scale: float
    at_scale: float
    at_zero: float

    def dual_scale(self, U: Array) -> float:
        return min(self.scale * self.length / largest(U), 1.0) if U.any() else 1.0

    def conjugate(self, U: Array) -> float:
        if not U.any():
            return self.at_zero
        part = largest(U) / (self.scale * self.length)
        if part >= 1 - 1e-15:
            return self.at_scale if part <= 1 + 1e-15 else np.inf
        return part * self.at_scale + (1 - part) * self.at_zero


class CompiledPenalty:
    """The penalty at one shape, as a function of W's entries, column after column."""

    def __init__(self, form: Callable[[cp.Expression], Form], shape: tuple[int, ...]) -> None:
        if shape[0] * shape[1] > MOST_WEIGHTS:
            raise ValueError(
                f"W has {shape[0]:,} x {shape[1]:,} entries, and a CvxpyPenalty can have at most "
                f"{MOST_WEIGHTS:,}. Use a LearnedTaskKernel, or write the prox by hand."
            )
        self.shape, self.W, self.lock = shape, cp.Variable(shape, name="W"), Lock()
        self.expression, constraints = form(self.W)
        self.function = ConicFunction(self.W, self.expression, constraints)
        self.constraints = [c for c in (*constraints, *self.expression.domain) if c.variables()]
        self.prox = prox_of(self.function)
        self.latest: Answer | None = None
        self.finite_so_far = True

    @cached_property
    def lowest(self) -> Answer:
        return unhurried(self.function.tilted, np.zeros(self.W.size))

    @cached_property
    def is_plainly_proper(self) -> bool:
        """Whether it takes no solve to see that the penalty is finite at zero, and least there."""
        program = self.program
        first, last = program.cone["z"], program.cone["z"] + program.cone["l"]
        holds_zero = not (program.b[:first].any() or program.b[last:].any()) and all(program.b >= 0)
        return holds_zero and not self.function.constant and self.expression.is_nonneg()

    @property
    def program(self) -> Program:
        return self.function.program

    def witness(self, answer: Answer) -> Witness:
        """Keep an answer of the whole problem, whose multipliers and slacks bound this term."""
        self.latest, n = answer, self.W.size
        W, U = answer.z[:n], self.function.cut(answer).slope
        return Witness(W.reshape(self.shape, order="F"), U.reshape(self.shape, order="F"))

    def value(self, w: Array) -> float:
        latest, own = self.latest, self.function
        if not self.is_explicit:
            # At the solver's own W, the last prox has already found the other variables.
            known = latest is not None and np.array_equal(latest.z[: len(w)], w)
            height = own.height(latest) if latest and known else np.inf
            return height if height < np.inf else own.value(w)
        with self.lock, np.errstate(all="ignore"):
            self.W.value = w.reshape(self.shape, order="F")
            value = float(np.asarray(self.expression.value))
            room = TRUSTED * max(largest(w), largest(own.program.b))
            inside = all(largest(c.violation()) <= room for c in self.constraints)
        return value if inside and not np.isnan(value) else np.inf

    @cached_property
    def is_explicit(self) -> bool:
        """Whether the value is a formula in W alone, and so needs no solve."""
        items = self.expression, *self.constraints
        alone = all(variable is self.W for item in items for variable in item.variables())
        return alone and all(map(has_formula, items))

    def conjugate(self, u: Array, w: Array) -> float:
        if self.is_plainly_proper and not u.any():
            return 0.0
        answer = self.function.tilted(u, largest(w), self.latest) if u.any() else self.lowest
        return self.function.conjugate_bound(answer, u, w)

    @cached_property
    def freedom(self) -> Freedom:
        return find_freedom(self.function.program, *self.shape)


def _is_pair(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2
