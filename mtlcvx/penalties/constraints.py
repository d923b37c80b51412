"""Penalties that are zero inside a convex set, and infinite outside it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy import sparse

from mtlcvx.arrays import Array, as_floats, read_only, require_positive
from mtlcvx.notation import Notation, penalty_notation, shown
from mtlcvx.penalties.base import Penalty, Witness, negligible
from mtlcvx.penalties.from_prox import require_prox_of_value
from mtlcvx.penalties.group_form import GroupForm, Image
from mtlcvx.penalties.norms import L1, ZEROING_STEP, Norm
from mtlcvx.penalties.spectral import TraceNorm, singular_values

ROUNDING = 1e-12  # Of the radius: how far outside a ball a point still counts as on it.


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Penalty):
    """The constraint ``lower <= W <= upper``.

    Parameters
    ----------
    lower, upper : float or array, optional
        The bounds, which broadcast to the shape of W. A column gives one bound per feature, and a
        row one per task. None, or an infinite entry, leaves that side open.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Bounds(lower=0.0, upper=1.0).prox(np.array([[-2.0, 0.5, 3.0]]), 1.0)
    array([[0. , 0.5, 1. ]])
    """

    lower: Any = None
    upper: Any = None
    is_constraint = True

    def __post_init__(self) -> None:
        for name, open_end in (("lower", -np.inf), ("upper", np.inf)):
            given = getattr(self, name)
            bound = as_floats(open_end if given is None else given, name)
            if bound.ndim > 2 or np.isnan(bound).any() or (bound == -open_end).any():
                raise ValueError(f"{name} must hold numbers or {open_end}, in at most two axes.")
            vars(self)[name] = read_only(np.atleast_2d(bound))

    def __repr__(self) -> str:
        shown = (
            f"{name}={bound.item() if bound.size == 1 else '<{} x {}>'.format(*bound.shape)}"
            for name, bound in (("lower", self.lower), ("upper", self.upper))
        )
        return f"Bounds({', '.join(shown)})"

    def check(self, n_features: int, n_tasks: int) -> None:
        for name, bound in (("lower", self.lower), ("upper", self.upper)):
            if bound.shape[0] not in (1, n_features) or bound.shape[1] not in (1, n_tasks):
                raise ValueError(
                    f"{name} has shape {bound.shape}, which does not broadcast to the {n_features} "
                    f"x {n_tasks} weights. For one bound per feature, give a column: "
                    f"{name}[:, None]."
                )
        for j, t in np.argwhere(self.lower > self.upper)[:1]:
            raise ValueError(f"lower is above upper for feature {j} and task {t}.")

    @cached_property
    def by_feature(self) -> bool:
        return bool((self.lower <= 0).all() and (self.upper >= 0).all())

    @cached_property
    def is_zero(self) -> bool:
        return bool(np.isinf(self.lower).all() and np.isinf(self.upper).all())

    def confines(self, n_tasks: int) -> bool:
        return not self.is_zero

    def open_sides(self, n_features: int, n_tasks: int) -> tuple[Array, Array]:
        return np.isinf(self.lower), np.isinf(self.upper)

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        return np.isinf(self.lower) & np.isinf(self.upper)

    def value(self, W: Array) -> float:
        return np.inf if (self.lower > W).any() or (self.upper < W).any() else 0.0

    def prox(self, V: Array, step: Any) -> Array:
        return np.clip(V, self.lower, self.upper)

    def into_domain(self, W: Array) -> Array:
        return self.prox(W, 1.0)

    def conjugate(self, U: Array) -> float:
        total = 0.0
        for bound, side in ((self.lower, np.less), (self.upper, np.greater)):
            if bound.any():
                pushed = side(U, 0.0)
                total += U[pushed] @ np.broadcast_to(bound, U.shape)[pushed]
        return total

    def dual_scale(self, U: Array) -> float:
        return float(self.conjugate(U) < np.inf)

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        return U - np.clip(U, ridge * self.lower, ridge * self.upper)

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        low, high = np.where(self.lower < 0, -np.inf, 0.0), np.where(self.upper > 0, np.inf, 0.0)
        excess = np.clip(U, low, high)
        return excess, Witness(U=U - excess)

    def with_exact_zeros(self, witness: Witness) -> Witness:
        W, U = witness.W, witness.U
        if W is None or U is None or not U.any():
            return witness
        moved = self.into_domain(W + ZEROING_STEP * np.abs(W).max() / np.abs(U).max() * U)
        reached = (moved == self.lower) | (moved == self.upper)
        return replace(witness, W=np.where(reached, moved, W))

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        def build() -> Image:
            shape, identity = (n_features, n_tasks), sparse.eye_array(n_features * n_tasks)
            limits = np.ravel([np.broadcast_to(each, shape) for each in (-self.lower, self.upper)])
            map = sparse.vstack([-identity, identity], format="csr")
            return Image(map[limits < np.inf], limits=limits[limits < np.inf])

        return GroupForm("limits", 1.0, build)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        notes = ("lower", shown(self.lower.squeeze())), ("upper", shown(self.upper.squeeze()))
        dual = "sum_{j,t} max(lower[j,t] U[j,t], upper[j,t] U[j,t])"
        return Notation("", dual, ("lower <= W <= upper",), (), notes)


@dataclass(frozen=True)
class Ball(Penalty):
    """The constraint that a norm of W is at most a radius.

    Parameters
    ----------
    norm : Norm
        The norm, such as ``TraceNorm(1.0)``.
    radius : float
        The largest value that ``norm.value(W)`` may take.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalties.Ball(penalties.L21(1.0), radius=1.0).prox(np.array([[3.0, 4.0]]), 1.0).round(3)
    array([[0.6, 0.8]])
    """

    norm: Norm
    radius: float
    is_constraint = True

    def __post_init__(self) -> None:
        if not isinstance(self.norm, Norm):
            raise TypeError(f"norm must be a Norm, such as TraceNorm(1.0), got {self.norm!r}.")
        require_positive(radius=self.radius)

    def check(self, n_features: int, n_tasks: int) -> None:
        self.norm.check(n_features, n_tasks)
        if not self.norm.has_conjugate:  # Then the ball's conjugate comes from the norm's prox.
            require_prox_of_value(self.norm, (n_features, n_tasks))

    @property
    def rotation_invariant(self) -> bool:
        return self.norm.rotation_invariant

    @property
    def is_zero(self) -> bool:
        return self.norm.is_zero

    def confines(self, n_tasks: int) -> bool:
        return not self.is_zero

    def free_directions(self, n_tasks: int) -> Array:
        return self.norm.free_directions(n_tasks)

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        return self.norm.free_entries(n_features, n_tasks)

    def value(self, W: Array) -> float:
        return 0.0 if self.norm.value(W) <= self.radius * (1 + ROUNDING) else np.inf

    def prox(self, V: Array, step: Any) -> Array:
        """The projection: the norm's own prox, at the step that lands on the sphere."""

        # The trace norm is the L1 norm of the singular values, so one decomposition serves.
        spectral = type(self.norm) is TraceNorm
        norm, A = (L1(self.norm.alpha), singular_values(V)) if spectral else (self.norm, V)

        def overshoot(level: float) -> float:
            return (norm.value(norm.prox(A, level)) if level else size) - self.radius

        if not (size := norm.value(A)) > self.radius:
            return V.copy()
        low, high = 0.0, np.vdot(V, V) / size
        while overshoot(high) > 0:
            low, high = high, 4 * high
        level = scipy.optimize.brentq(overshoot, low, high, xtol=1e-15 * high, disp=False)
        return self.into_domain(self.norm.prox(V, level) if level else V)

    def into_domain(self, W: Array) -> Array:
        """W, with its penalised part shrunk until it is inside."""
        margin = 1e-15
        while (size := self.norm.value(W)) > self.radius and margin < 1:
            N = self.free_directions(W.shape[1])
            free = np.where(self.free_entries(*W.shape), W, W @ N @ N.T)
            W, margin = free + (W - free) * (self.radius / size * (1 - margin)), 10 * margin
        return W

    def conjugate(self, U: Array) -> float:
        if not negligible(U @ self.free_directions(U.shape[1]), U):
            return np.inf
        return self.conjugate_bound(U, Witness())

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return self.radius / self.norm.alpha * self.norm.dual_norm_bound(U, witness)

    def dual_scale(self, U: Array) -> float:
        return 1.0

    def drops_features(self, n_tasks: int) -> bool:
        return self.norm.by_feature and self.norm.drops_features(n_tasks)

    def restricted(self, features: Array, shape: tuple[int, ...]) -> Ball:
        return replace(self, norm=self.norm.restricted(features, shape))  # type: ignore[arg-type]

    def beyond(self, features: Array, shape: tuple[int, ...], inside: Witness) -> Penalty:
        """The norm, times the constraint's multiplier."""
        if inside.U is None or not len(features):
            return 0.0 * self.norm
        return self.restricted(features, shape)._multiplier(inside) * self.norm

    def _multiplier(self, witness: Witness) -> float:
        assert witness.U is not None
        U = np.where(self.free_entries(*witness.U.shape), 0.0, witness.U)
        multiplier = self.conjugate_bound(U, witness) / self.radius
        return multiplier if multiplier < np.inf else 0.0

    def with_exact_zeros(self, witness: Witness) -> Witness:
        W = witness.W
        if W is None or witness.U is None or self.norm.value(W) < (1 - ZEROING_STEP) * self.radius:
            return witness
        return (self._multiplier(witness) * self.norm).with_exact_zeros(witness)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm | None:
        form = self.norm.group_form(n_features, n_tasks)
        return form and form._replace(radius=self.radius)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        norm = penalty_notation(self.norm, n_features, n_tasks)
        inside, other = (f"{norm.renamed(W=W).value} <= {self.radius}" for W in "WV")
        return Notation("", f"max_{{{other}}} tr(U' V)", (inside,), (), norm.notes)


def within_constraints(penalty: Penalty, witness: Witness) -> Witness:
    """The witness, with its W, and any parts of it, moved inside all bounds and balls."""
    if not any(term.is_constraint for term in penalty.simple_terms()):
        return witness
    W = witness.W
    assert W is not None
    if penalty.splits:
        parts = enumerate(zip(penalty.terms, penalty.parts(W, witness), strict=True))
        P, Q = (within_constraints(p, replace(witness.term(k), W=part)) for k, (p, part) in parts)
        assert P.W is not None and Q.W is not None
        return replace(witness, W=P.W + Q.W, terms=(P, Q))
    terms = [witness.term(k) for k in range(len(penalty.terms))]
    for k, term in enumerate(penalty.terms):
        if term.splits:
            terms[k] = within_constraints(term, replace(terms[k], W=W))
            W = terms[k].W
    assert W is not None
    return replace(witness, W=inside_all(penalty, W), terms=tuple(terms))


def inside_all(penalty: Penalty, W: Array) -> Array:
    """A point near W that is inside the bounds and balls among the penalty's summands."""
    sets = [term for term in penalty.terms or (penalty,) if term.is_constraint]

    def in_turn(V: Array) -> Array:
        for each in sets:
            V = each.into_domain(V)
        return V

    def is_inside(V: Array) -> bool:
        return not any(each.value(V) for each in sets[:-1])

    if is_inside(moved := in_turn(W)):
        return moved
    # One set has undone another's work. Alternating projections find a point in all of them, and
    # W retreats towards that.
    anchor = np.zeros_like(W)
    for _ in range(100):
        if is_inside(in_turn(anchor)):
            break
        for each in sets:
            anchor = each.prox(anchor, 1.0)
    for share in np.r_[2.0 ** np.arange(-48, 0), 1 - 2.0 ** np.arange(-2, -8, -1), 1]:
        if is_inside(moved := in_turn(W + share * (anchor - W))):
            break
    return moved
