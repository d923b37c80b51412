"""A form in the units of the conic solver, found from how its expression grows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.constraints import Equality, Inequality

from mtlcvx_reference.penalties import Form

# An atom's degree from those of its arguments. Any that is not here is taken to have none.
RULES: dict[str, Callable[..., float]] = {
    "MulExpression": lambda _, a, b: a + b,
    "DivExpression": lambda _, a, b: a - b,
    "QuadForm": lambda _, a, b: 2 * a + b,
    "quad_over_lin": lambda _, a, b: 2 * a - b,
    "MatrixFrac": lambda _, a, b: 2 * a - b,
    "Power": lambda atom, a: a * float(atom.p.value),
}
# These have the degree that all their arguments share, and the cones hold in any unit.
HOMOGENEOUS = {
    *("AffAtom", "abs", "maximum", "minimum", "max", "min", "sum_largest", "lambda_max"),
    *("norm1", "norm_inf", "Pnorm", "normNuc", "sigma_max"),
    *("Equality", "Inequality", "Zero", "NonNeg", "SOC", "PSD", "ExpCone", "PowCone3D"),
}


class Units(NamedTuple):
    """The solver sees V = W / weights, and the objective divided by ``objective``."""

    weights: float
    objective: float


def degree(item: Any, degrees: dict[int, float]) -> float | None:
    """The d by which the item grows as a^d, when each variable grows as a^degrees[its id]."""
    if isinstance(item, cp.Variable):
        return None if item.bounds is not None and degrees[item.id] else degrees[item.id]
    if not any(degrees[variable.id] for variable in item.variables()):
        return 0.0
    for name in (kind.__name__ for kind in type(item).__mro__):
        if name in RULES:
            found = [degree(argument, degrees) for argument in item.args]
            return None if None in found else RULES[name](item, *found)
        if name in HOMOGENEOUS:  # Zero has every degree.
            shared = {degree(each, degrees) for each in item.args if not each.is_zero()}
            return shared.pop() if len(shared) == 1 else None
    return None


def in_units(form: Form, V: cp.Expression, units: Units) -> tuple[Form, float] | None:
    """The form of V as that of ``units.weights * V``, and the unit of its own variables.

    The change of unit is taken out of each addend and constraint, so that the variables that CVXPY
    adds are near 1 too. None if some part of the form has no degree.
    """
    own = own_variables(form, V)
    for own_degree in (1.0, 0.0) if own else (0.0,):  # Like W, or else like a share of something.
        degrees = {v.id: 1.0 for v in V.variables()} | {v.id: own_degree for v in own}
        addends = [(degree(addend, degrees), addend) for addend in _addends(form.expression)]
        constraints: list[Any] = [
            _constraint(each, degrees, units.weights, limits=not own_degree)
            for each in form.constraints
        ]
        if all(d is not None for d, _ in addends) and all(c is not None for c in constraints):
            expression: Any = sum(
                units.weights ** (d or 0.0) / units.objective * addend for d, addend in addends
            )
            return Form(expression, constraints), units.weights**own_degree
    return None


def own_variables(form: Form, W: cp.Expression) -> list[cp.Variable]:
    """The variables that the form of W brings in, in the order in which they were made."""
    items: list[Any] = [form.expression, *form.constraints]
    found = {variable.id: variable for item in items for variable in item.variables()}
    return [found[key] for key in sorted(found.keys() - {v.id for v in W.variables()})]


def _addends(expression: cp.Expression) -> list[cp.Expression]:
    if not isinstance(expression, AddExpression):
        return [expression]
    return [addend for argument in expression.args for addend in _addends(argument)]


def _constraint(
    constraint: cp.Constraint, degrees: dict[int, float], unit: float, limits: bool
) -> cp.Constraint | None:
    """With ``limits``, it may also compare sides of two degrees, such as a norm and a radius."""
    if degree(constraint, degrees) is not None:
        return constraint
    if not (limits and isinstance(constraint, Equality | Inequality)):
        return None
    left, right = (degree(side, degrees) for side in constraint.args)
    if left is None or right is None:
        return None
    top, (lower, upper) = max(left, right), constraint.args
    return type(constraint)(unit ** (left - top) * lower, unit ** (right - top) * upper)
