"""Each simple penalty's part of the central path, for `SparseNewton`.

A term sees ``map @ w`` for its flattened argument w, and answers with a ``force`` u. With any
further unknowns e of its own, its Newton equations are

    map @ change in w - compliance @ change in u - coupling @ change in e = first
                        - coupling' @ change in u + curvature @ change in e = second
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.penalties import (
    L1,
    L21,
    FixedKernel,
    Fused,
    L1Inf,
    Norm,
    Penalty,
    Ridge,
    Spectral,
    TaskClustering,
    TaskL21,
    Witness,
)
from mtlcvx.solvers.interior_point.cones import Orthant
from mtlcvx.solvers.interior_point.kernel_barrier import GivenKernel, MovingKernel, kernel_barrier

KNOWN = (Ridge, FixedKernel, L1, L21, L1Inf, TaskL21, Fused, Spectral, TaskClustering)


class TermBarrier(ABC):
    map: Matrix
    force: Array
    cones: tuple[Orthant, ...] = ()

    @abstractmethod
    def block(self) -> Matrix:
        """[[-compliance, -coupling], [-coupling', curvature]]"""

    @abstractmethod
    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        """[first, second]"""

    def follow(self, change: Array) -> float:
        """Take in the changes in u and e, and return how much of them the cones allow."""
        self.force_change = change
        return np.inf

    def move(self, length: float) -> None:
        self.force = self.force + length * self.force_change

    def witness(self) -> Witness:
        return Witness()


class Quadratic(TermBarrier):
    def __init__(self, map: Matrix, compliance: Array) -> None:
        self.map, self.compliance, self.force = map, compliance, np.zeros(len(compliance))

    def block(self) -> Matrix:
        return sparse.diags_array(-self.compliance)

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        return self.compliance * self.force - seen


class LargestEntries(TermBarrier):
    """alpha times the sum of each group's largest |entry|: a level e above +entry and -entry."""

    def __init__(self, alpha: float, map: Matrix, group: Array, sizes: Array, size: float) -> None:
        self.alpha, self.map = alpha, sparse.vstack([map, -map])
        self.members = _members(np.r_[group, group])
        self.levels = _largest(abs(map) @ sizes, group)
        slack = self.members @ self.levels
        weight = max(size, alpha * self.levels.min() * len(self.levels)) / len(slack)
        self.cone = Orthant(slack, weight / 2 / slack, weight)
        self.cones, self.force = (self.cone,), self.cone.multiplier

    def block(self) -> Matrix:
        compliance = sparse.diags_array(self.cone.slack / self.force)
        return -sparse.block_array([[compliance, self.members], [self.members.T, None]])

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        self.goal = self.cone.goal(mu, corrected)
        first = self.members @ self.levels - seen - self.cone.slack * self.goal / self.force
        return np.r_[first, self.members.T @ self.force - self.alpha]

    def follow(self, change: Array) -> float:
        self.force_change, self.level_change = np.split(change, [len(self.force)])
        growth = (self.goal - self.force_change) / self.force - 1
        return self.cone.follow(self.cone.slack * growth)

    def move(self, length: float) -> None:
        super().move(length)
        self.levels = self.levels + length * self.level_change


class GroupLengths(TermBarrier):
    """alpha ||w|| is the least ||w||^2 / (2 e) + alpha^2 e / 2 over e > 0, for each group."""

    def __init__(self, alpha: float, group: Array, sizes: Array, size: float) -> None:
        self.price, self.map, self.members = alpha**2 / 2, _identity(len(group)), _members(group)
        self.force = self.force_change = np.zeros(len(group))
        e = np.sqrt(self.members.T @ sizes**2) / alpha
        weight = max(size / len(e), self.price * e.min())
        self.cone = Orthant(e, weight / 2 / e, weight)
        self.cones = (self.cone,)

    def block(self) -> Matrix:
        coupling = self.members * self.force[:, None]
        compliance = sparse.diags_array(self.members @ self.cone.slack)
        curvature = sparse.diags_array(self.cone.multiplier / self.cone.slack)
        return sparse.block_array([[-compliance, -coupling], [-coupling.T, curvature]])

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        change = self.force_change * corrected
        first = (self.members @ self.cone.slack) * self.force - seen
        first += (self.members @ self.cone.slack_change) * change
        second = self.members.T @ (self.force**2 + change**2) / 2 - self.price
        return np.r_[first, second + self.cone.goal(mu, corrected)]

    def follow(self, change: Array) -> float:
        self.force_change, step = np.split(change, [len(self.force)])
        return self.cone.follow(step)


class Kernel(TermBarrier):
    """A `MovingKernel`, on the rows of W (features) or, through ``map``, of W' (tasks)."""

    def __init__(self, kernel: MovingKernel, map: Matrix) -> None:
        self.kernel, self.map, self.cones, self.force = kernel, map, kernel.cones, kernel.U.ravel()

    def block(self) -> Matrix:
        kernel, pairs, width = self.kernel, self.kernel.pairs, self.kernel.U.shape[1]
        factors = kernel.linearise()
        curvature = pairs.kronecker(factors)
        curvature += np.triu(curvature, 1).T + np.diag(kernel.entry_curvature())
        rows = np.r_[pairs.i, pairs.j].astype(int)[:, None] * width + np.arange(width)
        columns = np.tile(np.arange(len(pairs)), 2).repeat(width)
        coupling = sparse.coo_array(
            (kernel.U[np.r_[pairs.j, pairs.i]].ravel(), (rows.ravel(), columns))
        )
        # A held trace adds one equation; a free one gets a trivial equation in its place.
        trace = kernel.trace[None] * kernel.fixed_trace
        return sparse.block_array(
            [
                [-sparse.kron(kernel.K, _identity(width)), -coupling, None],
                [-coupling.T, curvature, trace.T],
                [None, trace, np.array([[1.0 - kernel.fixed_trace]])],
            ]
        )

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        product, second = self.kernel.residuals(mu, corrected)
        return np.r_[product.ravel() - seen, second, 0.0]

    def follow(self, change: Array) -> float:
        self.force_change, step = np.split(change[:-1], [len(self.force)])
        return self.kernel.follow(step, self.force_change.reshape(self.kernel.U.shape))

    def move(self, length: float) -> None:
        super().move(length)
        self.kernel.move(length)

    def witness(self) -> Witness:
        return self.kernel.witness()


def term_barrier(term: Penalty, sizes: Array, size: float) -> TermBarrier:
    """The starting point, for weights of about ``sizes`` and an objective of about ``size``."""
    n_features, n_tasks = sizes.shape
    if isinstance(term, Norm):  # Larger weights would cost more than the whole objective.
        sizes = np.minimum(sizes, size / (term.alpha * np.sqrt(sizes.size)))
    entry = np.arange(sizes.size)
    identity, flat = _identity(sizes.size), sizes.ravel()
    if isinstance(term, Ridge):
        return Quadratic(identity, np.full(sizes.size, 1 / term.strength))
    if isinstance(term, FixedKernel):
        precision, Q = term.directions(n_tasks)
        map = sparse.kron(_identity(n_features), Q[:, precision > 0].T, format="csr")
        return Quadratic(map, np.tile(1 / precision[precision > 0], n_features))
    if isinstance(term, L1 | L1Inf):
        group = entry if isinstance(term, L1) else entry // n_tasks
        return LargestEntries(term.alpha, identity, group, flat, size)
    if isinstance(term, Fused):
        map = sparse.kron(_identity(n_features), np.diff(np.eye(n_tasks), axis=0), format="csr")
        if n_tasks == 1:
            return Quadratic(map, np.zeros(0))
        return LargestEntries(term.alpha, map, np.arange(map.shape[0]), flat, size)
    if isinstance(term, L21 | TaskL21):
        group = entry // n_tasks if isinstance(term, L21) else entry % n_tasks
        return GroupLengths(term.alpha, group, flat, size)

    on_features = isinstance(term, Spectral) and n_features <= n_tasks
    kernel = kernel_barrier(term, sizes.shape, on_features, size, sizes.max())
    if isinstance(kernel, GivenKernel):
        return Quadratic(identity, np.full(sizes.size, 1 / kernel.prior[0]))
    return Kernel(
        kernel, identity if on_features else identity[entry.reshape(sizes.shape).T.ravel()]
    )


def _identity(size: int) -> Matrix:
    return sparse.eye_array(size, format="csr")


def _members(group: Array) -> Matrix:
    return _identity(group.max() + 1)[group]


def _largest(values: Array, group: Array) -> Array:
    largest = np.zeros(group.max() + 1)
    np.maximum.at(largest, group, values)
    return largest
