"""What both kinds of penalty do with the functions that a user has written."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import cvxpy as cp
import numpy as np
from cvxpy.atoms import PSD_ATOMS

from mtlcvx.penalties import Penalty
from mtlcvx.prototyping.atoms import as_written, parts

LARGEST_CONE = 2_000  # The side of a matrix inequality.


class WrittenPenalty(Penalty):
    """Holds functions that return CVXPY objects, and what they compile to at each shape.

    They are called again for every new `Problem`, and whenever a ``cp.Parameter`` has changed.
    """

    def __init__(self, **functions: Callable[..., Any] | None) -> None:
        for name, function in functions.items():
            if function is not None and not callable(function):
                raise TypeError(
                    f"{name} must be a function, such as a lambda, got {type(function).__name__}."
                )
        self._functions = functions
        self._compiled: dict[Any, Any] = {}

    @property
    def exact(self) -> bool:
        return False

    def __getstate__(self) -> dict[str, Any]:
        # The standard pickle refuses a lambda.
        return {**vars(self), "_functions": cloudpickle.dumps(self._functions), "_compiled": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _functions=cloudpickle.loads(state["_functions"]))

    def __repr__(self) -> str:
        given = (
            f"{name}={getattr(function, '__name__', type(function).__name__)}"
            for name, function in self._functions.items()
            if function is not None
        )
        return f"{type(self).__name__}({', '.join(given)})"


def in_cvxpy(expression: cp.Expression, constraints: Any = ()) -> str:
    """As CVXPY prints it, on one line."""
    text = f"{expression}{' subject to ' * bool(constraints)}{', '.join(map(str, constraints))}"
    text = re.sub(r"Promote\(([^,()]+), \([\d, ]*\)\)", r"\1", text)
    text = text.replace("Approx(", "(")  # Exponents are made exact before anything is solved.
    return f"in CVXPY: {' '.join(text.split())}"


def as_expression(given: Any, name: str) -> cp.Expression:
    if not isinstance(given, cp.Expression | int | float | np.number | np.ndarray):
        raise TypeError(f"{name} must return a CVXPY expression, got {type(given).__name__}.")
    return given if isinstance(given, cp.Expression) else cp.Constant(given)


def convex_scalar(given: Any, name: str) -> cp.Expression:
    expression = as_expression(given, name)
    if expression.size != 1:
        raise ValueError(
            f"{name} must return one number, but its expression has shape {expression.shape}. "
            "Add up its entries with cp.sum."
        )
    expression = convex(expression, name)
    return cp.sum(expression) if expression.shape else expression


def convex(expression: cp.Expression, name: str) -> cp.Expression:
    expression = as_written(expression, name)
    _require_solvable(expression, name)
    if not expression.is_convex():
        faulty = (part for part in parts(expression) if not part.is_dcp())
        culprit = min(faulty, key=lambda part: len(str(part)), default=expression)
        raise ValueError(
            f"{name} is not convex by CVXPY's rules: the curvature of {short(culprit)} is "
            f"{culprit.curvature.lower()}."
        )
    return expression


def convex_constraints(given: Any, name: str) -> list[cp.Constraint]:
    constraints = [given] if isinstance(given, cp.Constraint) else given
    if not isinstance(constraints, list | tuple | Iterator):
        raise TypeError(f"{name} must be a list of CVXPY constraints, got {type(given).__name__}.")
    constraints = list(constraints)
    for number, constraint in enumerate(constraints, 1):
        if not isinstance(constraint, cp.Constraint):
            raise TypeError(
                f"{name} must be a list of CVXPY constraints, but item {number} is "
                f"{short(constraint)}, of type {type(constraint).__name__}."
            )
        constraint = constraints[number - 1] = as_written(constraint, f"Constraint {number}")
        _require_solvable(constraint, f"Constraint {number}")
        if not constraint.is_dcp():
            raise ValueError(
                f"Constraint {number} is not convex by CVXPY's rules: {short(constraint)}. "
                "Write convex <= concave, or affine == affine."
            )
    return constraints


def _require_solvable(item: Any, name: str) -> None:
    for variable in item.variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise ValueError(f"{name} is not convex: the variable {variable} takes whole values.")
    for parameter in item.parameters():
        if parameter.value is None:
            raise ValueError(f"{name} uses the parameter {parameter}, which has no value.")
    for constant in item.constants():
        if np.isnan(abs(constant.value).sum()):
            raise ValueError(f"{name} contains NaN.")
    for part in parts(item):
        needs_cone = isinstance(part, (cp.PSD, *PSD_ATOMS))
        if needs_cone and max(part.args[0].shape, default=1) > LARGEST_CONE:
            raise ValueError(
                f"{name} needs a matrix inequality of side above {LARGEST_CONE:,}, which no conic "
                "solver can handle. Write it as a LearnedTaskKernel, which stays T x T."
            )


def short(item: Any) -> str:
    text = " ".join(str(item).split())
    return text if len(text) <= 120 else text[:117] + "..."
