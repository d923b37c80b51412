"""A hand-written penalty against its CVXPY expression.

The value, the prox and the conjugate are each compared with a conic program of their own, so a
fault in one is never blamed on another.
"""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.stats import ortho_group

from mtlcvx.arrays import Array, require_counts, require_positive
from mtlcvx.penalties import Penalty
from mtlcvx.penalties.base import without
from mtlcvx.testing.faults import FaultsError, find_faults

SIZES = (0.03, 0.3, 3.0, 30.0)  # Of the entries tried, so that thresholds are met from both sides.
STEPS = (0.3, 2.0)


class PenaltyError(FaultsError):
    """A penalty failed `check_penalty`.

    Attributes
    ----------
    faults : dict
        What was found, by the name of each part that is wrong.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from mtlcvx import penalties, testing
    >>> try:
    ...     testing.check_penalty(penalties.Ridge(1.0), cp.sum_squares)  # It has no half.
    ... except testing.PenaltyError as error:
    ...     print(list(error.faults))
    ['value', 'prox', 'conjugate']
    """


def check_penalty(
    penalty: Penalty,
    expression: Callable[[cp.Variable], Any],
    shape: tuple[int, int] = (5, 4),
    *,
    tol: float = 1e-5,
    seed: int = 0,
) -> None:
    """Test a hand-written penalty against the same penalty in CVXPY.

    It checks ``value``, ``prox`` and ``conjugate``, and a claim to be ``rotation_invariant`` or
    ``by_feature``.

    Parameters
    ----------
    penalty : mtlcvx.Penalty
        The penalty to test.
    expression : callable
        Takes a CVXPY variable W. Returns the penalty as a convex expression, or as a pair
        ``(expression, constraints)``. It is minimised over any other variables.
    shape : pair of int
        The shape of W: the numbers of features and of tasks.
    tol : float
        The relative error allowed in a value. A prox is allowed ``sqrt(tol) / 10``.
    seed : int
        The random seed.

    Raises
    ------
    PenaltyError
        It names the parts that are wrong.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> from mtlcvx import Penalty, testing
    >>> class Lasso(Penalty):
    ...     def value(self, W):
    ...         return np.abs(W).sum()
    ...     def prox(self, V, step):
    ...         return V - np.clip(V, -1, 1)  # The step is forgotten.
    >>> testing.check_penalty(Lasso(), lambda W: cp.sum(cp.abs(W)))
    Traceback (most recent call last):
    mtlcvx.testing.penalty_checks.PenaltyError: Lasso.prox is wrong: ...
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    require_counts(n_features=shape[0], n_tasks=shape[1])
    require_positive(tol=tol)
    penalty.check(*shape)
    checks = _Checks(penalty, _Truth(expression, shape), tol, np.random.default_rng(seed))
    faults = find_faults(checks, ("value", "prox", "conjugate", "rotation_invariant", "by_feature"))
    if faults:
        raise PenaltyError(penalty, faults)


class _Truth:
    """The three operations, by CVXPY."""

    def __init__(self, expression: Callable[[cp.Variable], Any], shape: tuple[int, int]) -> None:
        self.W, self.given = W, given = cp.Variable(shape), cp.Parameter(shape)
        form = expression(W)
        R, constraints = form if isinstance(form, tuple) else (form, [])
        if not (isinstance(R, cp.Expression) and R.is_scalar()):
            raise TypeError("expression must return a scalar CVXPY expression of W.")
        self.step = cp.Parameter(nonneg=True)
        self._value = cp.Problem(cp.Minimize(R), [*constraints, given == W])
        if not self._value.is_dcp():
            raise ValueError("CVXPY cannot tell that the expression and constraints are convex.")
        near = self.step * R + cp.sum_squares(W - given) / 2
        self._prox = cp.Problem(cp.Minimize(near), constraints)
        self._conjugate = cp.Problem(cp.Maximize(cp.sum(cp.multiply(given, W)) - R), constraints)

    def value(self, W: Array) -> float:
        return self._solved(self._value, W)

    def prox(self, V: Array, step: float) -> Array:
        self.step.value = step
        if not np.isfinite(self._solved(self._prox, V)):
            raise ValueError("The expression has no prox: no W meets it, or it has no minimum.")
        return np.array(self.W.value)

    def conjugate(self, U: Array) -> float:
        return self._solved(self._conjugate, U)

    def _solved(self, program: cp.Problem, given: Array) -> float:
        self.given.value = given
        with warnings.catch_warnings():  # Ten digits are asked for, and far fewer are needed.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            try:
                program.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
            except cp.SolverError:
                program.solve(cp.SCS, eps_abs=1e-9, eps_rel=1e-9)
        return np.asarray(program.value).item()


class _Checks:
    """Each method is named after a part of the penalty, and yields what is wrong with it."""

    def __init__(self, penalty: Penalty, truth: _Truth, tol: float, rng: Any) -> None:
        self.penalty, self.truth, self.tol, self.rng = penalty, truth, tol, rng
        self.prox_tol, shape = np.sqrt(tol) / 10, truth.W.shape
        # Uneven rows, so that a threshold keeps some and removes others.
        self.points = [
            (size * rng.normal(size=shape) * rng.uniform(0.1, 1.5, (shape[0], 1)), step)
            for size, step in product(SIZES, STEPS)
        ]
        self.points[0][0][0] = 0.0
        self.points.append((np.zeros(shape), 1.0))
        self.proxes = [truth.prox(V, step) for V, step in self.points]
        try:
            self.prox_faults = list(self._compare_proxes())
        except NotImplementedError:
            self.prox_faults = ["it is not defined."]

    def prox(self) -> Iterator[str]:
        yield from self.prox_faults

    def value(self) -> Iterator[str]:
        for W, _ in self.points:
            yield from self._compare(self.penalty.value, self.truth.value(W), W, "W")
        # A prox that is right meets the constraints exactly. CVXPY's may miss them by rounding.
        for W in self.proxes:
            if not self.prox_faults or np.isfinite(self.penalty.value(W.copy())):
                yield from self._compare(self.penalty.value, self.truth.value(W), W, "W")

    def conjugate(self) -> Iterator[str]:
        free = self.penalty.free_directions(self.truth.W.shape[1])
        for (V, step), P in zip(self.points, self.proxes, strict=True):
            # A subgradient lies where the conjugate is finite, and often at the very edge.
            edge = without((V - P) / step, free)
            for U in (V, 0.98 * edge, 1.02 * edge):
                yield from self._compare(self.penalty.conjugate, self.truth.conjugate(U), U, "U")

    def rotation_invariant(self) -> Iterator[str]:
        if not self.penalty.rotation_invariant:
            return
        for (V, step), P in zip(self.points, self.proxes, strict=True):
            Q = ortho_group.rvs(len(V), random_state=self.rng) if len(V) > 1 else -np.eye(1)
            if not self._near(self.truth.prox(Q @ V, step), Q @ P, V):
                yield "the expression changes when the features are rotated."

    def by_feature(self) -> Iterator[str]:
        if not self.penalty.by_feature or self.prox_faults:
            return
        for V, step in self.points:
            steps = step * self.rng.uniform(0.2, 2.0, len(V))
            rows = [self.penalty.prox(V[[j]], float(steps[j])) for j in range(len(V))]
            try:
                together = self.penalty.prox(V.copy(), steps[:, None])
            except (TypeError, ValueError) as error:
                yield f"the prox fails on a column of steps, one per row: {error}"
            else:
                if not self._near(together, np.vstack(rows), V):
                    yield "the rows do not separate, each with a step of its own."

    def _compare_proxes(self) -> Iterator[str]:
        found = []
        for (V, step), P in zip(self.points, self.proxes, strict=True):
            lent = V.copy()
            found.append(np.asarray(self.penalty.prox(lent, step)))
            if not np.array_equal(lent, V):
                yield "it changes its argument."
            elif found[-1].shape != V.shape:
                yield f"it returns shape {found[-1].shape} for a V of shape {V.shape}."
            elif not self._near(found[-1], P, V):
                yield (
                    f"at a V of length {np.linalg.norm(V):.3g} and step {step:g}, it is "
                    f"{np.linalg.norm(found[-1] - P):.3g} away from CVXPY's minimiser."
                )
        if all(map(self._near, found, self.proxes, (V for V, _ in self.points))):
            self.proxes = found

    def _near(self, found: Array, wanted: Array, V: Array) -> bool:
        size = max(np.linalg.norm(V), np.linalg.norm(wanted), SIZES[0])
        return found.shape == V.shape and np.linalg.norm(found - wanted) <= self.prox_tol * size

    def _compare(
        self, function: Callable[[Array], float], wanted: float, matrix: Array, name: str
    ) -> Iterator[str]:
        lent = matrix.copy()
        found = function(lent)
        if not np.array_equal(lent, matrix):
            yield "it changes its argument."
        elif np.ndim(found):
            yield f"it returns shape {np.shape(found)}, not a number."
        elif not np.isclose(found, wanted, rtol=self.tol, atol=self.tol * 1e-2):
            length = np.linalg.norm(matrix)
            yield f"at a {name} of length {length:.3g} it is {found:.8g}; CVXPY has {wanted:.8g}."
