"""A convex function, canonicalised by CVXPY once and from then on handled as matrices.

With z = (x, auxiliary variables), f(x) is the least ``z'Pz/2 + c'z + constant`` in the cone.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.scs_conif import dims_to_solver_dict
from scipy import sparse

from mtlcvx import clock
from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import dense_value, is_named
from mtlcvx.prototyping.conic import TRUSTED, Answer, Program, largest, unhurried


class Cut(NamedTuple):
    """f(x) >= <slope, x> - offset for every x. That is, f*(slope) <= offset."""

    slope: Array
    offset: float


class ConicFunction:
    """The least ``expression`` under ``constraints``, as a function of the entries of x."""

    def __init__(
        self, x: cp.Variable, expression: cp.Expression, constraints: Sequence[cp.Constraint]
    ) -> None:
        # The zero term keeps x in the program, and CVXPY wants a constraint for SCS.
        objective = cp.Minimize(expression + 0 * cp.sum(x))
        problem = cp.Problem(objective, [*constraints, 0 * cp.sum(x) <= 0])
        data, chain, inverse = problem.get_problem_data(cp.SCS, ignore_dpp=True)
        n, first = len(data["c"]), data[cp.settings.PARAM_PROB].var_id_to_col[x.id]
        order = np.roll(np.arange(n), -first)  # x comes first.
        P = sparse.csc_array(data.get("P", (n, n)))[order][:, order]
        A = sparse.csc_array(data["A"])[:, order]
        A.eliminate_zeros()
        dims = dims_to_solver_dict(data["dims"])
        cone = {kind: dims[kind] for kind in ("z", "l", "q", "s", "ep", "p")}
        self.program = Program(P, data["c"][order], A, data["b"], cone).without_empty_rows()
        self.constant = float(inverse[-1][cp.settings.OFFSET])
        self.size, self.n_auxiliary = x.size, n - x.size
        self.slope_unit = max(largest(data["c"]), largest(P.data)) or 1.0  # A typical slope.
        self._starts: dict[str, Answer] = {}
        self.watch(problem.parameters())
        self._way_back = chain, inverse, np.argsort(order), len(data["b"])
        named = (v for v in problem.variables() if v is not x and is_named(v))
        self._named = sorted(named, key=lambda variable: variable.id)

    def watch(self, parameters: Sequence[cp.Parameter]) -> None:
        self._parameters = [(parameter, deepcopy(parameter.value)) for parameter in parameters]

    @property
    def is_current(self) -> bool:
        """Whether each ``cp.Parameter`` still has the value that is in the matrices."""
        return all(_same(parameter.value, value) for parameter, value in self._parameters)

    def padded(self, x: Array) -> Array:
        return np.concatenate([x, np.zeros(self.n_auxiliary)])

    def cut(self, answer: Answer) -> Cut:
        """The affine minorant that the multipliers prove, however far they are from optimal.

        It is the Lagrangian, linearised at z. Only its slope in the auxiliary variables, which
        should be zero, rests on the solver's accuracy: that is charged for, or refused.
        """
        program, n, (z, y, _, verdict) = self.program, self.size, answer
        terms = program.P @ z, program.c, program.A.T @ y
        slope = terms[0] + terms[1] + terms[2]
        if verdict or not largest(slope[n:]) <= TRUSTED * max(map(largest, terms)):
            return Cut(np.zeros(n), np.inf)
        # A variable that the solver left near zero may belong anywhere up to its limit in b.
        doubt = np.abs(slope[n:]) @ (np.abs(z[n:]) + largest(program.b))
        return Cut(slope[:n], z @ terms[0] / 2 + program.b @ y - self.constant + doubt)

    def conjugate_bound(self, answer: Answer, slope: Array, reach: Array | float) -> float:
        """f*(slope) from the answer's cut, if that has this slope to the solver's accuracy.

        What remains of the difference is charged for, at the answer's x and as far as ``reach``.
        """
        cut = self.cut(answer)
        missed = np.abs(cut.slope - slope)
        if not largest(missed) <= TRUSTED * (largest(slope) or self.slope_unit):
            return np.inf
        return cut.offset + missed @ (np.abs(answer.z[: self.size]) + np.abs(reach))

    def subgradient(self, x: Array, length: float) -> Array:
        """One at x, to the solver's accuracy: the multipliers of the rows that hold x there."""
        first = self.program.cone["z"]
        return -self._held_at(x, length).y[first : first + self.size]

    def aimed(self, answer: Answer, slope: Array) -> Answer:
        """Move x until the cut has the given slope, in the entries that have their own ridge."""
        P, n = self.program.P, self.size
        ridge = np.where(np.diff(P.indptr) == 1, P.diagonal(), 0.0)[:n]
        move = np.divide(slope - self.cut(answer).slope, ridge, np.zeros(n), where=ridge > 0)
        return answer._replace(z=answer.z + self.padded(move))

    def height(self, answer: Answer) -> float:
        """f at the answer's x, plus what its residuals may have saved; infinite if infeasible."""
        program, (z, y, s, verdict) = self.program, answer
        residual = program.A @ z + s - program.b
        size = max(largest(s), largest(program.b), largest(z))
        if verdict or not largest(residual) <= TRUSTED * size:
            return np.inf
        doubt = np.abs(y) @ np.abs(residual)
        return z @ (program.P @ z) / 2 + program.c @ z + self.constant + doubt

    def value(self, x: Array) -> float:
        """f(x), by a solve for the auxiliary variables."""
        program, n = self.program, self.size
        # Zero is the answer of last resort, so its value is needed however late it is.
        z, y, s, verdict = self._held_at(x) if x.any() else unhurried(self._held_at, x)
        if not largest(z[:n] - x) <= TRUSTED * max(largest(z), largest(program.b), not x.any()):
            return np.inf
        added = program.cone["z"] + np.arange(n)
        if not x.any() and not program.b.any():
            return self.constant  # Every cone holds zero, and a residual has nothing to compare to.
        return self.height(Answer(z, np.delete(y, added), np.delete(s, added), verdict))

    def named_variables(self, x: Array, known: Answer | None = None) -> list[tuple[str, Array]]:
        """The named auxiliary variables at which f(x) is reached, from ``known`` if it is at x."""
        if not self._named:
            return []
        at_x = known is not None and np.array_equal(known.z[: self.size], x)
        answer = known if known and at_x else self._held_at(x)
        chain, inverse, order, n_rows = self._way_back
        info = {"status_val": 1, **dict.fromkeys(("pobj", "iter", "solve_time", "setup_time"), 0)}
        found = {"x": answer.z[order], "y": np.zeros(n_rows), "info": info}
        values = chain.invert(found, inverse).primal_vars
        unit = np.nan if answer.verdict else 1.0  # Outside the domain of f there are none.
        return [(v.name(), unit * dense_value(values[v.id]).reshape(v.shape)) for v in self._named]

    def tilted(self, slope: Array, length: float = 1.0, near: Answer | None = None) -> Answer:
        """Minimise ``f(x) - <slope, x>``, where x is expected to have entries near ``length``."""
        program = replace(self.program, c=self.program.c - self.padded(slope))
        return self._solve("tilted", program, length, near)

    def reach(self, slope: Array) -> float:
        """The largest s <= 1 at which f*(s * slope) is finite, if that is positive.

        It is the least rate at which f grows along a ray, for a unit of ``<slope, x>``.
        """
        program, unit = self.program, largest(slope)
        if not unit:
            return 1.0
        row = self.padded(slope / unit)
        rays = replace(program, P=0 * program.P, c=program.c / unit - row, b=0 * program.b)
        curved = program.P[np.flatnonzero(program.P.diagonal())]
        if curved.shape[0]:
            rays = rays.with_rows(curved / largest(curved.data), np.zeros(curved.shape[0]), True)
        rays = rays.with_rows(row[None], np.ones(1), equal=False)
        answer = self._starts["reach"] = rays.solve(self._starts.get("reach"))
        if clock.remaining() < 0 and not rays.error(answer) <= TRUSTED:
            return 0.0
        return -np.inf if answer.verdict else min(1 + rays.c @ answer.z, 1.0)

    def _held_at(self, x: Array, length: float = 0.0) -> Answer:
        rows = sparse.eye_array(self.size, len(self.program.c))
        held = self.program.with_rows(rows, x, equal=True)
        return self._solve("value", held, max(largest(x), length))

    def _solve(
        self, name: str, program: Program, length: float, near: Answer | None = None
    ) -> Answer:
        """Solve in units that make the tolerances relative, from ``near`` or the last answer."""
        length = length or 1.0
        unit = max(largest(program.c), length * largest(program.P.data)) or 1.0
        scaled = replace(
            program, P=program.P * (length / unit), c=program.c / unit, b=program.b / length
        )
        near = near or self._starts.get(name)
        answer = scaled.solve(near and near.times(1 / length, 1 / unit)).times(length, unit)
        self._starts[name] = answer
        return answer


def _same(first: Any, second: Any) -> bool:
    return first is not None and np.array_equal(dense_value(first), dense_value(second))
