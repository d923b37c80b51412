"""The penalty's part of the central path, when it is a minimum over a kernel K.

At the optimum W = K U (with the kernel's side of both along the rows), and the gradient
``cost - U U'/2`` is balanced by the multipliers of the constraints on K.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from mtlcvx.arrays import Array
from mtlcvx.penalties import KernelForm, LearnedKernel, Witness
from mtlcvx.penalties.kernel_form import CorrelationSet
from mtlcvx.solvers.interior_point.cones import Cone, Orthant, Semidefinite
from mtlcvx.solvers.interior_point.pairs import Factors, Pairs


class GivenKernel(NamedTuple):
    """Nothing to learn: W is L V, at a cost of sum(prior * V^2) / 2."""

    L: Array
    prior: Array


class MovingKernel(Cone):
    """K moves along ``pairs``, between two multiples of the identity in the psd order."""

    members: Array | None = None  # Tasks by groups, where K has one row per group.
    entries: Orthant | None = None  # Keeps the entries at ``pairs`` positive.

    def __init__(
        self,
        K: Array,
        width: int,
        pairs: Pairs,
        cost: Array,
        weight: float,
        bounds: tuple[float, float] = (0.0, np.inf),
        fixed_trace: bool = False,
    ) -> None:
        identity = np.eye(len(K))
        self.K, self.pairs, self.cost, self.fixed_trace = K, pairs, cost, fixed_trace
        self.trace = pairs.products(identity)
        self.normals = self.trace[:, None][:, : int(fixed_trace)]  # A step is orthogonal to these.
        self.U = np.zeros((len(K), width))
        slacks = [K - bounds[0] * identity]
        if np.isfinite(bounds[1]):
            slacks.append(bounds[1] * identity - K)
        self.psd_cones = [Semidefinite(s, weight / 2 * np.linalg.inv(s), weight) for s in slacks]
        self.cones: tuple[Orthant, ...] = tuple(self.psd_cones)

    def linearise(self) -> Factors:
        """The barrier's curvature, for `Pairs.kronecker`."""
        for cone in self.psd_cones:
            cone.linearise()
        self.product, self.descent = self.K @ self.U, self.U @ self.U.T / 2 - self.cost
        return [(cone.inverse, cone.multiplier) for cone in self.psd_cones]

    def entry_curvature(self) -> Array:
        if self.entries is None:
            return np.zeros(len(self.pairs))
        return self.entries.multiplier / self.entries.slack

    def correct(self, weight: float, mu: float) -> None:
        """It has two products, K U and U U' / 2."""
        self.correction = self.product, self.descent
        if weight:
            change = weight * self.U_change
            product = self.product + self.K_change @ change
            self.correction = product, self.descent + change @ self.U_change.T / 2

    def residuals(self, mu: float) -> tuple[Array, Array]:
        """What W should be, and minus the gradient in the kernel's coordinates."""
        (product, descent), (lower, *upper) = self.correction, self.psd_cones
        descent = descent + lower.goal(mu)
        for cone in upper:
            descent -= cone.goal(mu)
        right = self.pairs.products(descent)
        return product, right + self.entries.goal(mu) if self.entries else right

    def follow(self, step: Array, K_change: Array, U_change: Array) -> float:
        """Take in the changes, and return how much of them the cones allow."""
        self.K_change, self.U_change, (lower, *upper) = K_change, U_change, self.psd_cones
        length = lower.follow(K_change)
        for cone in upper:
            length = min(length, cone.follow(-K_change))
        return min(length, self.entries.follow(step)) if self.entries else length

    def move(self, length: float) -> None:
        self.K, self.U = self.K + length * self.K_change, self.U + length * self.U_change

    def witness(self) -> Callable[[], Witness]:
        """How to make that of the present point, once the kernel has moved on."""
        multipliers = [cone.multiplier for cone in self.cones]
        return partial(self._witness, self.K, self.U, *multipliers)

    def _witness(self, K: Array, U: Array, *multipliers: Array) -> Witness:
        return Witness()


class CorrelationKernel(MovingKernel):
    """ASAP-MT's E, with one row for each group of must-linked tasks."""

    def __init__(self, allowed: CorrelationSet, n_features: int, size: float) -> None:
        self.kappa, self.group = allowed.price, allowed.group
        self.members = members = np.eye(self.group.max() + 1)[self.group]
        self.areas, n = np.outer(members.sum(axis=0), members.sum(axis=0)), members.shape[1]
        pairs = Pairs((members.T @ allowed.apart @ members + np.eye(n)) == 0)
        slack = np.full(len(pairs), 0.5 / (n - 1) if allowed.apart.any() else 0.5)
        slack, cost = allowed.diagonal * slack, self.kappa * self.areas
        weight = max(size, allowed.diagonal * np.abs(cost).sum()) / n
        super().__init__(
            allowed.diagonal * np.eye(n) + pairs.matrix(slack), n_features, pairs, cost, weight
        )
        weight /= np.sqrt(n)
        self.entries = Orthant(slack, weight / 2 / slack, weight)
        self.cones += (self.entries,)

    def _witness(self, K: Array, U: Array, *multipliers: Array) -> Witness:
        # On the held entries, the multipliers are what the psd cone leaves of the gradient.
        rest = self.cost - U @ U.T / 2 - multipliers[0]
        i, j = self.pairs.i, self.pairs.j
        rest[i, j] = rest[j, i] = multipliers[1] / 2
        tasks = np.ix_(self.group, self.group)
        return Witness(kernel=K[tasks], multipliers=self.kappa - (rest / self.areas)[tasks])


class AffineKernel(MovingKernel):
    """A kernel under linear equations, which its start meets and its steps keep."""

    def __init__(self, term: LearnedKernel, n: int, width: int, size: float) -> None:
        self.term, allowed = term, term.affine_set(n)
        assert allowed is not None
        K, pairs = allowed.centre, Pairs(~allowed.held)
        if (price := np.trace(allowed.cost)) > 0:  # Start where the cost is about ``size``.
            K = 0.999 * term.feasible_kernel(size / price * np.eye(n)) + 0.001 * K
        weight = max(size, abs(float(np.vdot(allowed.cost, K)))) / n
        super().__init__(K, width, pairs, allowed.cost, weight)
        if len(allowed.normals):
            self.normals = orth(np.transpose([pairs.products(each) for each in allowed.normals]))

    def _witness(self, K: Array, U: Array, *multipliers: Array) -> Witness:
        kernel = self.term.feasible_kernel(K)
        return Witness(kernel=kernel, multipliers=U @ U.T / 2 + multipliers[0])


def kernel_barrier(
    form: KernelForm, shape: tuple[int, int], on_features: bool, size: float, length: float
) -> GivenKernel | MovingKernel:
    """The starting point, for an objective of about ``size`` and weights of about ``length``."""
    n, width = shape if on_features else shape[::-1]
    if form.given:
        precision, Q = form.given.allowed_directions(n)
        return GivenKernel(Q, precision)
    if form.features:
        return AffineKernel(form.features, n, width, size)
    if allowed := form.correlations(n):
        group = allowed.group
        if ((group[:, None] != group) & ~allowed.apart).any():
            return CorrelationKernel(allowed, shape[0], size)
        return GivenKernel(
            np.eye(group.max() + 1)[group], np.full(group.max() + 1, 1 / allowed.diagonal)
        )
    identity = np.eye(n)
    if not form.spectrum:
        return GivenKernel(identity, np.zeros(n))
    spectrum = form.spectrum(n)
    k = spectrum.best(np.full(n, length * np.sqrt(shape[1])))[0]
    if spectrum.price:
        k = min(k, 10 * size / (n * spectrum.price))
    elif n == 1 or k >= (1 - 1e-12) * spectrum.high:
        return GivenKernel(identity, np.full(n, 1 / k))
    return MovingKernel(
        k * identity,
        width,
        Pairs(np.ones((n, n))),
        cost=spectrum.price * identity,
        weight=max(size / n, k * spectrum.price),
        bounds=(spectrum.low, spectrum.high),
        fixed_trace=spectrum.total is not None,
    )
