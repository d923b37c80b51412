"""Each simple penalty's part of the central path, for `SparseNewton`.

A term sees ``map @ w`` for its flattened argument w, and answers with a ``dual`` variable u.
With any further unknowns e of its own, its Newton equations are

    map @ change in w - inverse_hessian @ change in u - coupling @ change in e = first
                            - coupling' @ change in u + curvature @ change in e = second
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.penalties import GroupForm, Penalty, Witness
from mtlcvx.solvers.interior_point.cones import Orthant
from mtlcvx.solvers.interior_point.kernel_barrier import GivenKernel, MovingKernel, kernel_barrier


class TermBarrier(ABC):
    map: Matrix
    dual: Array
    cones: tuple[Orthant, ...] = ()

    @abstractmethod
    def block(self) -> Matrix:
        """[[-inverse_hessian, -coupling], [-coupling', curvature]]"""

    @abstractmethod
    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        """[first, second]"""

    def follow(self, change: Array) -> float:
        """Take in the changes in u and e, and return how much of them the cones allow."""
        self.dual_change = change
        return np.inf

    def move(self, length: float) -> None:
        self.dual = self.dual + length * self.dual_change

    def witness(self) -> Witness:
        return Witness()


class Quadratic(TermBarrier):
    def __init__(self, map: Matrix, inverse_hessian: Array) -> None:
        self.map, self.inverse_hessian, self.dual = (
            map,
            inverse_hessian,
            np.zeros(len(inverse_hessian)),
        )

    def block(self) -> Matrix:
        return sparse.diags_array(-self.inverse_hessian)

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        return self.inverse_hessian * self.dual - seen


class LargestEntries(TermBarrier):
    """alpha times the sum of each group's largest |entry|: a level e above +entry and -entry."""

    def __init__(self, alpha: float, map: Matrix, group: Array, sizes: Array, size: float) -> None:
        self.alpha, self.map = alpha, sparse.vstack([map, -map])
        self.members = _members(np.r_[group, group])
        self.levels = _largest(abs(map) @ sizes, group)
        slack = self.members @ self.levels
        weight = max(size, alpha * self.levels.min() * len(self.levels)) / len(slack)
        self.cone = Orthant(slack, weight / 2 / slack, weight)
        self.cones, self.dual = (self.cone,), self.cone.multiplier

    def block(self) -> Matrix:
        inverse_hessian = sparse.diags_array(self.cone.slack / self.dual)
        return -sparse.block_array([[inverse_hessian, self.members], [self.members.T, None]])

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        self.goal = self.cone.goal(mu, corrected)
        first = self.members @ self.levels - seen - self.cone.slack * self.goal / self.dual
        return np.r_[first, self.members.T @ self.dual - self.alpha]

    def follow(self, change: Array) -> float:
        self.dual_change, self.level_change = np.split(change, [len(self.dual)])
        growth = (self.goal - self.dual_change) / self.dual - 1
        return self.cone.follow(self.cone.slack * growth)

    def move(self, length: float) -> None:
        super().move(length)
        self.levels = self.levels + length * self.level_change


class GroupLengths(TermBarrier):
    """alpha ||w|| is the least ||w||^2 / (2 e) + alpha^2 e / 2 over e > 0, for each group."""

    def __init__(self, alpha: float, map: Matrix, group: Array, sizes: Array, size: float) -> None:
        self.price, self.map, self.members = alpha**2 / 2, map, _members(group)
        self.dual = self.dual_change = np.zeros(len(group))
        e = np.sqrt(self.members.T @ (abs(map) @ sizes) ** 2) / alpha
        weight = max(size / len(e), self.price * e.min())
        self.cone = Orthant(e, weight / 2 / e, weight)
        self.cones = (self.cone,)

    def block(self) -> Matrix:
        coupling = self.members * self.dual[:, None]
        inverse_hessian = sparse.diags_array(self.members @ self.cone.slack)
        curvature = sparse.diags_array(self.cone.multiplier / self.cone.slack)
        return sparse.block_array([[-inverse_hessian, -coupling], [-coupling.T, curvature]])

    def right_side(self, seen: Array, mu: float, corrected: bool) -> Array:
        change = self.dual_change * corrected
        first = (self.members @ self.cone.slack) * self.dual - seen
        first += (self.members @ self.cone.slack_change) * change
        second = self.members.T @ (self.dual**2 + change**2) / 2 - self.price
        return np.r_[first, second + self.cone.goal(mu, corrected)]

    def follow(self, change: Array) -> float:
        self.dual_change, step = np.split(change, [len(self.dual)])
        return self.cone.follow(step)


class Kernel(TermBarrier):
    """A `MovingKernel`, on the rows of W (features) or, through ``map``, of W' (tasks)."""

    def __init__(self, kernel: MovingKernel, map: Matrix) -> None:
        self.kernel, self.map, self.cones, self.dual = kernel, map, kernel.cones, kernel.U.ravel()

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
        self.dual_change, step = np.split(change[:-1], [len(self.dual)])
        return self.kernel.follow(step, self.dual_change.reshape(self.kernel.U.shape))

    def move(self, length: float) -> None:
        super().move(length)
        self.kernel.move(length)

    def witness(self) -> Witness:
        return self.kernel.witness()


def term_barrier(term: Penalty, sizes: Array, size: float) -> TermBarrier:
    """The starting point, for weights of about ``sizes`` and an objective of about ``size``."""
    n_features, n_tasks = sizes.shape
    if groups := term.group_form(n_features, n_tasks):
        return _group_barrier(groups, _affordable(sizes, size, groups.strength).ravel(), size)
    form, identity = term.kernel_form(), _identity(sizes.size)
    assert form is not None
    if form.ridge_only:
        return Quadratic(identity, np.full(sizes.size, 1 / form.ridge))
    if form.given:
        precision, Q = form.given.directions(n_tasks)
        map = sparse.kron(_identity(n_features), Q[:, precision > 0].T, format="csr")
        return Quadratic(map, np.tile(1 / precision[precision > 0], n_features))

    on_features = bool(form.spectrum) and n_features <= n_tasks
    if form.spectrum and (price := form.spectrum(1).price):
        sizes = _affordable(sizes, size, np.sqrt(2 * price))
    kernel = kernel_barrier(form, sizes.shape, on_features, size, sizes.max())
    if isinstance(kernel, GivenKernel):
        return Quadratic(identity, np.full(sizes.size, 1 / kernel.prior[0]))
    by_task = np.arange(sizes.size).reshape(sizes.shape).T.ravel()
    return Kernel(kernel, identity if on_features else identity[by_task])


def _affordable(sizes: Array, size: float, strength: float) -> Array:
    """Under a norm, larger weights than these would cost more than the whole objective."""
    return np.minimum(sizes, size / (strength * np.sqrt(sizes.size)))


def _group_barrier(form: GroupForm, sizes: Array, size: float) -> TermBarrier:
    map, group = form.build()
    if not len(group):
        return Quadratic(map, np.zeros(0))
    barrier = LargestEntries if form.norm == "largest" else GroupLengths
    return barrier(form.strength, map, group, sizes, size)


def _identity(size: int) -> Matrix:
    return sparse.eye_array(size, format="csr")


def _members(group: Array) -> Matrix:
    return _identity(group.max() + 1)[group]


def _largest(values: Array, group: Array) -> Array:
    largest = np.zeros(group.max() + 1)
    np.maximum.at(largest, group, values)
    return largest
