"""The penalty's part of the central path, when it is a minimum over a kernel K.

At the optimum W = K U (with the kernel's side of both along the rows), and the gradient
``cost - U U'/2`` is balanced by the multipliers of the constraints on K.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import FixedKernel, Penalty, Spectral, TaskClustering, Witness
from mtlcvx.solvers import cholesky
from mtlcvx.solvers.interior.cones import Orthant, Semidefinite
from mtlcvx.solvers.interior.pairs import Pairs
from mtlcvx.solvers.interior.systems import System


class GivenKernel:
    """W = expand(V), at a cost of sum(prior * V^2) / 2. There is nothing to learn."""

    cones: tuple[Orthant, ...] = ()

    def __init__(self, system: System, L: Array, prior: Array) -> None:
        design = system.design
        self.system, self.L, self.prior = system, L, prior
        self.V = np.zeros((len(prior), design.n_tasks if system.on_features else design.n_features))

    def linearise(self, h: Array, W: Array) -> None:
        self.system.factor(h, self.L, self.prior)
        self.offset = np.zeros_like(W)

    def direction(self, mu: float, corrected: bool) -> tuple[Array, float]:
        """The change in W, and how much of it the cones allow."""
        self.V_change = self.system.solve(self.offset, self.prior[:, None] * self.V)
        return self.system.expand(self.V_change), np.inf

    def move(self, length: float) -> None:
        self.V = self.V + length * self.V_change

    def witness(self) -> Witness:
        return Witness()


class MovingKernel:
    """K moves along ``pairs``, between ``low`` and ``high`` in the psd order."""

    def __init__(
        self,
        system: System,
        K: Array,
        pairs: Pairs,
        cost: Array,
        weight: float,
        *,
        bounds: tuple[float, float] = (0.0, np.inf),
        fixed_trace: bool = False,
        members: Array | None = None,
    ) -> None:
        design, identity = system.design, np.eye(len(K))
        self.system, self.K, self.pairs, self.cost = system, K, pairs, cost
        self.fixed_trace, self.members = fixed_trace, members
        self.U = np.zeros((len(K), design.n_tasks if system.on_features else design.n_features))
        self.U_change, self.K_change = self.U, 0 * K
        slacks = [K - bounds[0] * identity]
        if np.isfinite(bounds[1]):
            slacks.append(bounds[1] * identity - K)
        self.walls = [Semidefinite(s, weight / 2 * np.linalg.inv(s), weight) for s in slacks]
        self.cones: tuple[Orthant, ...] = tuple(self.walls)
        self.entries: Orthant | None = None

    def linearise(self, h: Array, W: Array) -> None:
        for wall in self.walls:
            wall.linearise()
        self.W, self.root = W, cholesky.factor(self.K)
        self.inverse_root = cholesky.invert(self.root)
        L = self.root if self.members is None else self.members @ self.root
        self.system.factor(h, L, np.ones(len(self.K)))
        extra = [matrix for wall in self.walls for matrix in (wall.inverse, wall.multiplier)]
        schur = self.system.schur(self.pairs, self.U, self.inverse_root, extra)
        if self.entries:
            np.einsum("kk->k", schur)[:] += self.entries.multiplier / self.entries.slack
        self.schur_root = cholesky.factor(schur)
        if self.fixed_trace:
            self.trace = self.pairs.products(np.eye(len(self.K)))
            self.trace_response = cholesky.solve(self.schur_root, self.trace)

    def direction(self, mu: float, corrected: bool) -> tuple[Array, float]:
        system, U, force = self.system, self.U, self.root.T @ self.U
        product, gradient = self.K @ U, U @ U.T / 2 - self.cost
        if corrected:
            product = product + self.K_change @ self.U_change
            gradient += self.U_change @ self.U_change.T / 2

        # First the response of U to the rows alone, then the kernel's step, then U's again.
        gradient += self.inverse_root.T @ system.solve(self._offset(product), force) @ U.T
        for sign, wall in zip((1, -1), self.walls, strict=False):
            gradient += sign * wall.goal(mu, corrected)
        right = self.pairs.products(gradient)
        if self.entries:
            right += self.entries.goal(mu, corrected)
        step = cholesky.solve(self.schur_root, right)
        if self.fixed_trace:
            step -= self.trace_response * (self.trace @ step) / (self.trace @ self.trace_response)
        self.K_change = self.pairs.matrix(step)
        offset = self._offset(product + self.K_change @ U)
        V = system.solve(offset, force)
        self.U_change = self.inverse_root.T @ V

        lengths = [
            wall.follow(sign * self.K_change)
            for sign, wall in zip((1, -1), self.walls, strict=False)
        ]
        if self.entries:
            lengths.append(self.entries.follow(step))
        return offset + system.expand(V), min(lengths)

    def _offset(self, product: Array) -> Array:
        if self.system.on_features:
            return product - self.W
        return (product if self.members is None else self.members @ product).T - self.W

    def move(self, length: float) -> None:
        self.K, self.U = self.K + length * self.K_change, self.U + length * self.U_change

    def witness(self) -> Witness:
        return Witness()


class ClusteringKernel(MovingKernel):
    """ASAP-MT's E, with one row for each group of must-linked tasks."""

    def __init__(self, system: System, term: TaskClustering, size: float) -> None:
        n_tasks = system.design.n_tasks
        self.term, self.group = term, term.groups(n_tasks)
        members = np.eye(self.group.max() + 1)[self.group]
        self.sizes, n = members.sum(axis=0), members.shape[1]
        pairs = Pairs((members.T @ term.apart(n_tasks) @ members + np.eye(n)) == 0)
        entry = 0.5 / (n - 1) if term.cannot_link else 0.5
        K = np.eye(n) + pairs.matrix(np.full(len(pairs), entry))
        cost = term.kappa * np.outer(self.sizes, self.sizes)
        weight = max(size, np.abs(cost).sum()) / n
        super().__init__(system, K, pairs, cost, weight, members=members)
        slack, weight = K[pairs.i, pairs.j], weight / np.sqrt(n)
        self.entries = Orthant(slack, weight / 2 / slack, weight)
        self.cones += (self.entries,)

    def witness(self) -> Witness:
        assert self.entries is not None
        # What the psd multiplier leaves of the gradient belongs to the other constraints.
        rest = self.cost - self.U @ self.U.T / 2 - self.walls[0].multiplier
        rest[self.pairs.i, self.pairs.j] = self.entries.multiplier / 2
        rest[self.pairs.j, self.pairs.i] = self.entries.multiplier / 2
        expand = np.ix_(self.group, self.group)
        spread = (rest / np.outer(self.sizes, self.sizes))[expand]
        return Witness(kernel=self.K[expand], multipliers=self.term.kappa - spread)


def kernel_barrier(
    system: System, term: Penalty | None, size: float, length: float
) -> GivenKernel | MovingKernel:
    """The starting point, for an objective of about ``size`` and weights of about ``length``."""
    design = system.design
    n = design.n_features if system.on_features else design.n_tasks
    identity = np.eye(n)
    if isinstance(term, FixedKernel):
        precision, Q = term.directions(n)
        return GivenKernel(system, Q[:, precision < np.inf], precision[precision < np.inf])
    if isinstance(term, TaskClustering):
        group = term.groups(n)
        if ((group[:, None] != group) & ~term.apart(n)).any():
            return ClusteringKernel(system, term, size)
        return GivenKernel(system, np.eye(group.max() + 1)[group], np.ones(group.max() + 1))
    if not isinstance(term, Spectral):
        return GivenKernel(system, identity, np.zeros(n))
    spectrum = term.spectrum(n)
    k = spectrum.best(np.full(n, length * np.sqrt(design.n_tasks)))[0]
    if spectrum.total is not None and (n == 1 or k >= (1 - 1e-12) * spectrum.high):
        return GivenKernel(system, identity, np.full(n, 1 / k))
    return MovingKernel(
        system,
        k * identity,
        Pairs(np.ones((n, n))),
        spectrum.price * identity,
        max(size / n, k * spectrum.price),
        bounds=(spectrum.low, spectrum.high),
        fixed_trace=spectrum.total is not None,
    )
