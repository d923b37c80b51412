"""A CVXPY expression of one variable, as plain functions for its value and its slope.

CVXPY's own ``grad`` builds a sparse Jacobian at every node. Where each entry of the result depends
on one entry of the variable, a single forward pass gives all the derivatives.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import BinaryOperator
from scipy.special import expit, softmax

from mtlcvx.arrays import Array
from mtlcvx.prototyping.atoms import dense_value

Pair = tuple[Array, Array]  # A value, and its change as every entry of the variable rises by one.


def _among_largest(x: Array, axis: int | None) -> Array:
    tied = x == x.max(axis=axis, keepdims=True)
    return tied / np.maximum(tied.sum(axis=axis, keepdims=True), 1)


def _norm_slope(atom: Any, x: Array) -> Array:
    p = float(atom.p)
    length = np.linalg.norm(x, p, axis=atom.axis, keepdims=True)
    return np.sign(x) * (np.abs(x) / np.where(length > 0, length, 1.0)) ** (p - 1)


def _power_slope(atom: Any, x: Array) -> Array:
    p = float(atom.p.value)
    return 2 * x if p == 2 else p * x ** (p - 1)


# By the name of an atom, a subgradient in its first argument. Any other argument is constant.
SLOPES: dict[str, Callable[..., Array]] = {
    "abs": lambda _, x: np.sign(x),
    "exp": lambda _, x: np.exp(x),
    "xexp": lambda _, x: (1 + x) * np.exp(x),
    "logistic": lambda _, x: expit(x),
    "huber": lambda atom, x, *_: 2 * np.clip(x, -atom.M.value, atom.M.value),
    "Power": _power_slope,
    # These reduce an axis, as in cp.norm(cp.vstack([y - f, ones]), axis=0).
    "Pnorm": _norm_slope,
    "norm1": lambda _, x: np.sign(x),
    "norm_inf": lambda atom, x: np.sign(x) * _among_largest(np.abs(x), atom.axis),
    "max": lambda atom, x: _among_largest(x, atom.axis),
    "min": lambda atom, x: _among_largest(-x, atom.axis),
    "log_sum_exp": lambda atom, x: softmax(x, atom.axis),
    "quad_over_lin": lambda _, x, divisor: 2 * x / divisor,
}
SLOPES["HuberAtom"] = SLOPES["huber"]


def value_of(node: Any) -> Callable[[Array], Array]:
    """The expression as a function of its variable. Parameters keep the values they have now."""
    if node.is_constant():
        value = dense_value(node.value)
        return lambda _: value
    if isinstance(node, cp.Variable):
        return lambda x: x
    arguments, numeric = [value_of(argument) for argument in node.args], _numeric(node)
    return lambda x: numeric([argument(x) for argument in arguments])


def slope_of(node: Any) -> Callable[[Array], Pair]:
    """The same, with the slope along a vector of ones."""
    if node.is_constant():
        pair = dense_value(node.value), np.zeros(node.shape)
        return lambda _: pair
    if isinstance(node, cp.Variable):
        ones = np.ones(node.shape)
        return lambda x: (x, ones)
    arguments = [slope_of(argument) for argument in node.args]
    numeric, chain = _numeric(node), _chain_rule(node)

    def forward(x: Array) -> Pair:
        values, slopes = map(list, zip(*(argument(x) for argument in arguments), strict=True))
        value = numeric(values)
        return value, chain(value, values, slopes)

    return forward


def _numeric(node: Any) -> Callable[[list[Array]], Array]:
    if isinstance(node, cp.multiply):
        for k, factor in enumerate(node.args):
            if factor.is_constant() and not (used := dense_value(factor.value) != 0).all():
                # Zero times an exponential that has overflowed is still zero.
                return lambda values: values[k] * np.where(used, values[1 - k], 0.0)
    return node.numeric


def _chain_rule(node: Any) -> Callable[[Array, list[Array], list[Array]], Array]:
    """The node's slope, from its value and from the values and slopes of its arguments."""
    names, numeric = [kind.__name__ for kind in type(node).__mro__], _numeric(node)
    constant = [argument.is_constant() for argument in node.args]
    if isinstance(node, BinaryOperator):  # A product or a quotient, linear in the side that varies.
        return lambda _, values, slopes: numeric(
            [(values if fixed else slopes)[k] for k, fixed in enumerate(constant)]
        )
    if "AffAtom" in names:
        return lambda _, values, slopes: numeric(slopes)
    if "maximum" in names or "minimum" in names:
        return lambda value, values, slopes: np.select([x == value for x in values], slopes)
    rule = next((SLOPES[name] for name in names if name in SLOPES), None)
    if rule is None or not all(constant[1:]):
        raise ValueError(
            f"The loss uses {names[0]}, whose derivative is not known row by row. Write it for a "
            "whole task, as CvxpyLoss(lambda y, f, c: ..., by_task=True)."
        )

    def chain(value: Array, values: list[Array], slopes: list[Array]) -> Array:
        terms = rule(node, *values) * slopes[0]
        return terms if "Elementwise" in names else terms.sum(node.axis).reshape(node.shape)

    return chain
