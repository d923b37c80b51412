"""What a value and a prox prove about a conjugate that was not written.

If W is the prox of ``step * R`` at V, then U = (V - W) / step is a subgradient at W, and
R*(U) = <U, W> - R(W) exactly. In particular, prox(U, 1) = 0 proves R*(U) = -R(0). For a norm, those
U are the whole domain of R*.
"""

from dataclasses import dataclass

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.errors import InconsistentBoundsError
from mtlcvx.penalties.base import Penalty, Term, Witness

ROUNDING = 1e-12  # A rescaled point may round outward by this much.
PROBE_STEPS = (0.1, 0.9)  # Of the step at which the prox of a norm would be about zero.
PROBE_MOVE = 1e-3  # How far the prox is moved, as a share of the way to another point.
PROBE_SLACK = 1e-9  # What it may gain by that, as a share of its objective.


def require_prox_of_value(penalty: Penalty, shape: tuple[int, int]) -> None:
    """A wrong prox agrees with the bounds that are built from it, so test it against the value.

    No small move from the prox of a random point may lower the objective that defines it.
    """
    V = np.random.default_rng(0).standard_normal(shape)
    V *= 1 + np.arange(shape[0])[:, None] % 3  # Rows of unequal length tell more norms apart.
    size = abs(penalty.value(V))
    unit = np.vdot(V, V) / size if 0 < size < np.inf else 1.0

    def objective(W: Array, step: float) -> float:
        return step * penalty.value(W) + np.vdot(W - V, W - V) / 2

    for step in (share * unit for share in PROBE_STEPS):
        W = penalty.prox(V.copy(), step)
        found = objective(W, step)
        nearby = (W + sign * PROBE_MOVE * move for move in (W, V - W) for sign in (1, -1))
        best = min(objective(other, step) for other in nearby)
        if best + PROBE_SLACK * (abs(found) + np.vdot(V, V)) < found:
            raise InconsistentBoundsError(
                f"The suspect is the penalty {penalty!r}: its prox does not minimise step * "
                "value(W) + ||W - V||^2 / 2, so no bound can rest on it. "
                "mtlcvx.testing.check_penalty tests it."
            )


def zeroing_step(penalty: Penalty, U: Array) -> float:
    """A step at which the prox of U is zero, or infinity. For a norm it is the least such step.

    This is Dinkelbach's method for the largest <U, P> / R(P).
    """
    P, step = U, 0.0
    for margin in 1e-15 * 2.0 ** np.arange(60):
        if not P.any():
            return step
        if (value := penalty.value(P)) <= 0:
            break
        step = max(np.vdot(U, P) / value, step * (1 + margin)) or 1e-100
        P = penalty.prox(U, step)
    return np.inf


def acts_as_norm(penalty: Penalty, shape: tuple[int, int]) -> bool:
    """Whether, at a random point, it grows in proportion to W and has a prox that can reach zero.

    No bound rests on the answer. It only tells whether `AtZero` can close the gap.
    """
    V = np.random.default_rng(0).standard_normal(shape)
    W = penalty.prox(V, 1e-30)
    values = [penalty.value(size * W) / size for size in (1e-9, 1.0, 1e9)]
    proportional = 0 < values[0] < np.inf and np.allclose(values, values[0], rtol=1e-9, atol=0)
    return bool(proportional and zeroing_step(penalty, V) < np.inf)


@dataclass(frozen=True)
class AtZero(Penalty):
    """R* on the subgradients at zero, and infinity as its bound elsewhere."""

    penalty: Penalty

    def dual_scale(self, U: Array) -> float:
        return 1 / max(zeroing_step(self.penalty, U), 1.0)

    def conjugate(self, U: Array) -> float:
        return np.inf if self.penalty.prox(U, 1 + ROUNDING).any() else -self.penalty.value(0 * U)


@dataclass(frozen=True)
class Tangent(Penalty):
    """R* at one subgradient. Convexity bounds it on the way from there to zero."""

    penalty: Penalty
    length: float  # Of the subgradient.
    exact_value: float

    @classmethod
    def at(cls, penalty: Penalty, V: Array, step: float) -> Term:
        """At the subgradient that the prox at V finds."""
        W = penalty.prox(V, step)
        U = (V - W) / step
        tangent = cls(penalty, float(np.linalg.norm(U)), np.vdot(U, W) - penalty.value(W))
        return Term(tangent, U, Witness())

    def dual_scale(self, U: Array) -> float:
        return 1.0

    def conjugate(self, U: Array) -> float:
        share = float(np.linalg.norm(U)) / self.length if self.length else 1.0
        if share >= 1 - ROUNDING:
            return self.exact_value
        return share * self.exact_value + (1 - share) * AtZero(self.penalty).conjugate(0 * U)
