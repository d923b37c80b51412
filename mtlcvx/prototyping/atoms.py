"""Making CVXPY's cone program mean what the user wrote, where by default it would not."""

import sys
from collections.abc import Callable, Iterator
from threading import RLock
from typing import Any
from unittest.mock import patch

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.constraints import Equality, Inequality
from cvxpy.expressions.leaf import Leaf
from scipy import sparse

from mtlcvx.arrays import Array

# Constraints whose violation is a formula. For the others CVXPY calls a solver of its own choice.
MEASURABLE = (Equality, Inequality, cp.Zero, cp.NonNeg, cp.SOC, cp.PSD)
_patching = RLock()


def called(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, letting ``cp.matrix_frac(X, P)`` take a matrix X and a NumPy P.

    CVXPY hands that case to a quadratic form, which takes only a vector.
    """

    def quadratic_form(X: Any, inverse: Any) -> cp.Expression:
        if np.linalg.eigvalsh(inverse)[0] <= 0:
            raise ValueError("cp.matrix_frac(X, P) needs a positive definite P.")
        return cp.sum_squares(np.linalg.cholesky(inverse).T @ X)

    module = sys.modules[cp.matrix_frac.__module__]
    with _patching, patch.object(module, "QuadForm", quadratic_form):
        return function(*arguments)


def as_written(item: Any, name: str) -> Any:
    """The expression or constraint with exact exponents and without infinite bounds.

    Raises if it holds any other approximation, whose bounds would be another problem's.
    """
    item = _without_infinite_bounds(_with_exact_exponents(item))
    for part in parts(item):
        kind = type(part).__name__
        if _is_rounded(part) or kind == "PowCone3DApprox":
            raise ValueError(
                f"{name} uses {kind.removesuffix('Approx')}, whose exponents CVXPY rounds to "
                "fractions, so the bounds would be another problem's. Pass approx=False to it."
            )
        if getattr(part, "quad_approx", None) or kind.endswith("RelEntrConeQuad"):
            raise ValueError(
                f"{name} uses {kind}, which CVXPY approximates by quadrature, so the bounds would "
                "be another problem's. Use cp.rel_entr, cp.ExpCone, cp.log_det, or "
                "cp.von_neumann_entr without quad_approx."
            )
    return item


def parts(item: Any) -> Iterator[Any]:
    """The item, and everything that it is made of."""
    yield item
    hidden = [item.f] if hasattr(item, "f") else []  # The function in a perspective.
    for argument in (*item.args, *hidden):
        for each in argument if isinstance(argument, list) else [argument]:
            yield from parts(each)


def has_formula(item: Any) -> bool:
    """Whether an expression's value, or a constraint's violation, is found without a solver."""
    kinds = Atom, Leaf, *MEASURABLE
    return all(isinstance(p, kinds) and not isinstance(p, SuppFuncAtom) for p in parts(item))


def is_named(variable: cp.Variable) -> bool:
    """Whether its name was given, and not made up by CVXPY."""
    return variable.name() != f"{cp.settings.VAR_PREFIX}{variable.id}"


def dense_value(value: Any) -> Array:
    """A CVXPY value, which may be a number or a sparse matrix, as an array."""
    return value.toarray() if sparse.issparse(value) else np.asarray(value)


def _is_rounded(part: Any) -> bool:
    return getattr(part, "approx_error", 0.0) > 1e-14


def _with_exact_exponents(item: Any) -> Any:
    if not isinstance(item, Atom | cp.Constraint):
        return item
    arguments = [_with_exact_exponents(argument) for argument in item.args]
    if _is_rounded(item) and isinstance(item, Power):
        return cp.power(arguments[0], item.p, approx=False)
    if _is_rounded(item) and isinstance(item, Pnorm):
        return cp.pnorm(arguments[0], item.original_p, keepdims=item.keepdims, approx=False)
    unchanged = all(new is old for new, old in zip(arguments, item.args, strict=True))
    return item if unchanged else item.copy(arguments)


def _without_infinite_bounds(item: Any) -> Any:
    """The entries of an inequality that bind. A conic solver takes no infinite number."""
    if not isinstance(item, Inequality):
        return item
    sides = list(item.args)
    for k, limitless in enumerate((-np.inf, np.inf)):
        bound = sides[k].value if sides[k].is_constant() and not sides[k].parameters() else None
        if isinstance(bound, np.ndarray | float) and np.any(bound == limitless):
            bound = np.broadcast_to(bound, item.shape).ravel("F")
            binding = np.flatnonzero(bound != limitless)
            if not len(binding):
                return cp.Constant(0.0) <= 1
            other = cp.vec(sides[1 - k] + np.zeros(item.shape), order="F")
            sides[k], sides[1 - k] = bound[binding], other[binding]
            return sides[0] <= sides[1]
    return item
