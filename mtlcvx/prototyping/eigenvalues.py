"""A cost and constraints that see only a kernel's eigenvalues, rewritten as functions of those.

A log-determinant or a matrix inequality then needs no psd cone (Lewis, 1996).
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from mtlcvx.prototyping.atoms import dense_value

Form = tuple[cp.Expression, list[cp.Constraint]]

# By the name of an atom of a symmetric matrix, the same function of its eigenvalues x.
OF_EIGENVALUES: dict[str, Callable[[Any, cp.Expression], cp.Expression]] = {
    "Trace": lambda _, x: cp.sum(x),
    "log_det": lambda _, x: cp.sum(cp.log(x)),
    "tr_inv": lambda _, x: cp.sum(cp.inv_pos(x)),
    "von_neumann_entr": lambda _, x: cp.sum(cp.entr(x)),
    "lambda_max": lambda _, x: cp.max(x),
    "lambda_sum_largest": lambda atom, x: cp.sum_largest(x, atom.k),
    "normNuc": lambda _, x: cp.norm1(x),
    "sigma_max": lambda _, x: cp.norm_inf(x),
    "quad_over_lin": lambda atom, x: cp.quad_over_lin(x, atom.args[1]),
}
LINEAR = {"AddExpression", "NegExpression", "multiply", "DivExpression"}


class NotSpectral(Exception):
    """The form looks at more than the eigenvalues, or in a way that is not recognised."""


def of_eigenvalues(form: Form, K: cp.Variable, x: cp.Expression) -> Form:
    """The form of K, for a K whose eigenvalues are x."""

    def number(node: Any) -> Any:
        if node.size != 1 or isinstance(node, cp.Variable):
            raise NotSpectral
        if not node.variables():
            return node
        rule = OF_EIGENVALUES.get(type(node).__name__)
        if rule and not any(other.variables() for other in node.args[1:]):
            return rule(node, matrix(node.args[0]))
        return node.copy([number(argument) for argument in node.args])

    def matrix(node: Any) -> Any:
        """The eigenvalues of a K + b I."""
        if node is K:
            return x
        kind = type(node).__name__
        if node.shape != K.shape or (node.variables() and kind not in LINEAR):
            raise NotSpectral
        if not node.variables():
            return _multiple_of(node, np.eye(x.size)) * np.ones(x.size)
        if kind in ("AddExpression", "NegExpression"):
            total = sum(map(matrix, node.args[1:]), matrix(node.args[0]))
            return total if kind == "AddExpression" else -total
        varying, factor = sorted(node.args, key=lambda argument: not argument.variables())
        scale = _multiple_of(factor, np.ones(factor.shape))
        return matrix(varying) * (scale if kind == "multiply" else 1 / scale)

    def constraint(given: cp.Constraint) -> cp.Constraint:
        if isinstance(given, cp.PSD):
            return matrix(given.args[0]) >= 0
        if not isinstance(given, Equality | Inequality):
            raise NotSpectral
        return type(given)(*map(number, given.args))

    return number(form[0]), [constraint(each) for each in form[1]]


def _multiple_of(constant: cp.Expression, pattern: np.ndarray) -> float:
    value = dense_value(constant.value)
    if not np.array_equal(value, value.flat[0] * pattern):
        raise NotSpectral
    return float(value.flat[0])
