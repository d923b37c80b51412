"""A hand-written loss against its CVXPY expression.

Each part is compared with the expression's values alone, so a fault in one is never blamed on
another.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from mtlcvx.arrays import Array, as_floats, require_positive
from mtlcvx.losses import Loss
from mtlcvx.testing.faults import FaultsError, find_faults
from mtlcvx.testing.shapes import suitable_targets

SIZES = (0.03, 0.3, 3.0, 30.0)  # Of the residuals tried, so that corners are met from both sides.
STEP = 1e-6  # Of the difference quotients, relative to f.
ROUNDING = 100 * np.finfo(float).eps
PARTS = ("value", "derivative", "dual_form", "of_residual", "degree")


class LossError(FaultsError):
    """A loss failed `check_loss`.

    Attributes
    ----------
    faults : dict
        What was found, by the name of each part that is wrong.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import losses, testing
    >>> try:
    ...     testing.check_loss(losses.Squared(), lambda y, f: cp.square(y - f))  # It has no half.
    ... except testing.LossError as error:
    ...     print("value" in error.faults)
    True
    """


def check_loss(
    loss: Loss,
    form: Callable[[Array, cp.Variable], cp.Expression],
    targets: Any = None,
    *,
    tol: float = 1e-6,
    seed: int = 0,
) -> None:
    """Test a hand-written loss against the same loss in CVXPY.

    It checks ``value``, ``derivative`` and any ``dual_form``. At a corner, any subgradient passes.
    It also checks a claim to be ``of_residual`` or to have a ``degree``.

    Parameters
    ----------
    loss : mtlcvx.Loss
        A loss that has a value for each row.
    form : callable
        Takes the targets y as a NumPy vector and the predictions f as a CVXPY vector. Returns a
        convex expression with the loss of each row, as for `mtlcvx.CvxpyLoss`.
    targets : array, optional
        The values of y to try. By default they are drawn to suit the loss.
    tol : float
        The relative error allowed.
    seed : int
        The random seed.

    Raises
    ------
    LossError
        It names the parts that are wrong.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import Loss, testing
    >>> class Quartic(Loss):
    ...     def value(self, y, f):
    ...         return (y - f) ** 4
    ...     def derivative(self, y, f):
    ...         return 4 * (y - f) ** 3  # The sign is wrong.
    >>> testing.check_loss(Quartic(), lambda y, f: cp.power(y - f, 4))
    Traceback (most recent call last):
    mtlcvx.testing.loss_checks.LossError: Quartic.derivative is wrong: ...
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a Loss, got {type(loss).__name__}.")
    require_positive(tol=tol)
    rng = np.random.default_rng(seed)
    y = suitable_targets(loss, rng.normal(size=40)) if targets is None else targets
    y = as_floats(y, "targets").ravel()
    if not len(y):
        raise ValueError("targets is empty, so nothing would be tested.")
    corners = [0 * y, 0 * y + 1, 0 * y - 1, y, y + 1, y - 1]
    others = [centre + size * rng.normal(size=len(y)) for size in SIZES for centre in (0, y)]
    f = np.concatenate(corners + others)
    with np.errstate(all="ignore"):
        faults = find_faults(_Checks(loss, form, np.resize(y, len(f)), f, tol), PARTS)
    if faults:
        raise LossError(loss, faults)


class _Checks:
    """Each public method is named after a part of the loss, and yields what is wrong with it."""

    def __init__(self, loss: Loss, form: Any, y: Array, f: Array, tol: float) -> None:
        self.loss, self.form, self.tol = loss, form, tol
        usable = np.abs(self._truth(y, f)) < 1e100  # An exponential may overflow.
        if not usable.any():
            raise ValueError("The form is not finite for these targets. Pass others as targets=.")
        self.y, self.f = y, f = y[usable], f[usable]
        self.values = self._truth(y, f)
        # Every subgradient of a convex function lies between its difference quotients.
        h = STEP * (1 + np.abs(f))
        self.left, self.right = ((self._truth(y, f + s) - self.values) / s for s in (-h, h))
        self.slack = tol * np.abs(self.right) + ROUNDING * (1 + np.abs(self.values)) / h

    def value(self) -> Iterator[str]:
        yield from self._compare(
            self.loss.value, self.values, self.values, self._slack(self.values)
        )

    def derivative(self) -> Iterator[str]:
        yield from self._compare(self.loss.derivative, self.left, self.right, self.slack)

    def dual_form(self) -> Iterator[str]:
        """The loss is the largest -g f - psi(g) in the box, which a ternary search finds."""
        if (form := self.loss.dual_form(self.y.copy())) is None:
            return
        reach = 10 * (1 + np.abs(self.left) + np.abs(self.right))
        low, high = np.maximum(form.low, -reach), np.minimum(form.high, reach)

        def gain(g: Array) -> Array:
            return -g * self.f - form.cost(g)

        for _ in range(120):
            first, second = (2 * low + high) / 3, (low + 2 * high) / 3
            rises = gain(first) < gain(second)
            low, high = np.where(rises, first, low), np.where(rises, high, second)
        slack = self._slack(self.values)
        yield from self._outside(gain(low), self.values, self.values, slack, "it gives the loss")

    def of_residual(self) -> Iterator[str]:
        if self.loss.of_residual and not self._same(self._truth(self.y + 2, self.f + 2), 1.0):
            yield "the form changes when one number is added to both y and f."

    def degree(self) -> Iterator[str]:
        degree = self.loss.degree
        if degree is not None and not self._same(self._truth(3 * self.y, 3 * self.f), 3.0**degree):
            yield f"tripling y and f does not multiply the form by 3^{degree}."

    def _truth(self, y: Array, f: Array) -> Array:
        variable = cp.Variable(len(y), value=f)
        expression = self.form(y.copy(), variable)
        if not (isinstance(expression, cp.Expression) and expression.shape == y.shape):
            raise TypeError("form must return a CVXPY expression with one entry per row.")
        if not expression.is_convex():
            raise ValueError("CVXPY cannot tell that the form is convex.")
        if expression.value is None:
            raise ValueError("The form must be a formula in f, with no variables of its own.")
        return np.asarray(expression.value, dtype=float)

    def _slack(self, values: Array) -> Array:
        return self.tol * (np.abs(values) + 0.01)

    def _same(self, found: Array, factor: float) -> bool:
        return bool((np.abs(found / factor - self.values) <= self._slack(self.values)).all())

    def _compare(self, method: Any, low: Array, high: Array, slack: Array) -> Iterator[str]:
        y, f = self.y.copy(), self.f.copy()
        found = method(y, f)
        if not (np.array_equal(y, self.y) and np.array_equal(f, self.f)):
            yield "it changes its arguments."
        elif np.shape(found) != f.shape:
            yield f"it returns shape {np.shape(found)}, not one entry per row."
        else:
            yield from self._outside(found, low, high, slack, "it is")

    def _outside(
        self, found: Array, low: Array, high: Array, slack: Array, verb: str
    ) -> Iterator[str]:
        wrong = np.flatnonzero(~((low - slack <= found) & (found <= high + slack)))
        for i in wrong[:1]:
            ends = dict.fromkeys(f"{end[i]:.5g}" for end in (low, high))
            yield (
                f"at y = {self.y[i]:.6g} and f = {self.f[i]:.6g} {verb} {found[i]:.8g}; "
                f"CVXPY has {' to '.join(ends)}."
            )
