"""Any penalty, from its form alone."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms import PSD_ATOMS

from mtlcvx.arrays import Array
from mtlcvx.penalties import Penalty
from mtlcvx.prototyping.atoms import has_formula, parts
from mtlcvx_reference.penalties import THROUGH_GRAM, Form, penalty_form
from mtlcvx_reference.robust.repair import ROUNDING, SOLVER_ACCURACY, Repair, holds, largest
from mtlcvx_reference.robust.terms import NOTHING, Scaled, Term, named, solved
from mtlcvx_reference.robust.units import Units, degree, in_units, own_variables
from mtlcvx_reference.robust.values import Valued


class FormTerm(Term):
    """A penalty that is scaled, repaired and valued by its form alone."""

    def __init__(self, penalty: Penalty, shape: tuple[int, int]) -> None:
        self.penalty, self.W = penalty, cp.Variable(shape)
        self.form = form = penalty_form(penalty, self.W)  # In the user's units, for values.
        self.own = own_variables(form, self.W)
        self.constraints = [
            c for c in (*form.constraints, *form.expression.domain) if c.variables()
        ]
        self.vanishes = form.expression.is_zero() and not form.constraints
        self.never_negative = form.expression.is_nonneg()
        when = THROUGH_GRAM.get(penalty_form.of(penalty))
        self.through_gram = when is not None and when(penalty)
        self.has_conjugate = self._is_ridge()
        items: list[Any] = [form.expression, *form.constraints]
        kinds: Any = (cp.PSD, *PSD_ATOMS)
        self.cones = [
            part.shape[-1] if isinstance(part, cp.PSD) else sum(part.args[0].shape)
            for part in {id(part): part for item in items for part in parts(item)}.values()
            if isinstance(part, kinds) and not part.args[0].is_constant()
        ]

    def _is_ridge(self) -> bool:
        """Whether the form has degree two, and meets W only in its sum of squares."""
        expression, W = self.form.expression, self.W
        if self.own or self.form.constraints or degree(expression, {W.id: 1.0}) != 2:
            return False
        uses = (part for part in parts(expression) if any(each is W for each in part.args))
        return all(type(use).__name__ == "quad_over_lin" and use.size == 1 for use in uses)

    def conjugate(self, U: cp.Expression, units: Units) -> tuple[float, Scaled]:
        strength = 2 * self.settle(np.eye(U.size, 1).reshape(U.shape), [], 1.0).value
        form = Form(cp.sum_squares(U) / 2, [])
        unit = units.weights * np.sqrt(strength / units.objective)
        return unit, Scaled(form, lambda W: self.settle(W, [], units.weights))

    @cached_property
    def repair(self) -> Repair | None:
        """None if there is no telling whether a moved point is feasible."""
        attributes = (value for variable in self.own for value in variable.attributes.values())
        plain = all(value is None or value is False for value in attributes)
        measurable = all(map(has_formula, self.constraints))
        return Repair([self.W, *self.own], self.constraints) if plain and measurable else None

    def scaled(self, V: cp.Expression, units: Units, blocks: bool) -> Scaled:
        if self.vanishes:
            return NOTHING
        found = in_units(form := penalty_form(self.penalty, V), V, units)
        if found is None:  # Then its units change by substitution alone.
            form = penalty_form(self.penalty, units.weights * V)
            found = Form(form.expression / units.objective, form.constraints), 1.0
        scaled, unit = found

        @cache
        def point() -> list[Array]:
            return [units.weights * solved(V), *(unit * solved(v) for v in own_variables(form, V))]

        if not (self.own and any(edge.variables() for edge in form.expression.domain)):
            return Scaled(scaled, lambda W: self.settle(W, point(), units.weights))
        # The best point may be on the edge of the domain, where a formula such as matrix_frac
        # divides one rounding error by another. Then only the solver knows the value.
        height = cp.Variable()

        def settle(W: Array) -> Valued:
            if not self._holds_at(point(), units.weights):
                return Valued(W, np.inf)
            value = units.objective * solved(height).item()
            return Valued(point()[0], value, variables=named(self.own), from_solver=True)

        return Scaled(Form(height, [*scaled.constraints, scaled.expression <= height]), settle)

    def settle(self, W: Array, solvers: Sequence[Array], size: float) -> Valued:
        """The value near W if that can be repaired, and otherwise at the solver's own point."""
        if self.repair:
            values = [W, *(value * W.any() for value in solvers[1:])]
            self.repair(values)
            feasible = holds(self.constraints, ROUNDING, max(map(largest, values)))
            if feasible and (valued := self._valued()).value < np.inf:
                return valued
        return self._valued() if self._holds_at(solvers, size) else Valued(W, np.inf)

    def _holds_at(self, solvers: Sequence[Array], size: float) -> bool:
        for variable, value in zip([self.W, *self.own], solvers, strict=True):
            variable.save_value(value)
        return holds(self.constraints, SOLVER_ACCURACY, max(size, *map(largest, solvers)))

    def _valued(self) -> Valued:
        value = solved(self.form.expression).item()
        value = np.inf if np.isnan(value) else value
        return Valued(solved(self.W), value, variables=named(self.own))
