"""The part of the central path that belongs to a term with a `GroupForm`.

The term sees y = ``map @ w`` for its flattened argument w, and answers with a ``dual`` variable u.
Each group of y's entries may have one further unknown, e. Newton's equations are

    change in y - inverse_hessian * change in u - coupling * change in e = first
                 - sum(coupling * change in u) + curvature * change in e = second

with one equation of the first kind for each entry, and one of the second for each group. So u and
e are eliminated group by group, which leaves a Hessian in y of diagonal less rank one in each.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled
from mtlcvx.penalties import GroupForm, Witness
from mtlcvx.penalties.group_form import Image
from mtlcvx.solvers.interior_point.box import Box
from mtlcvx.solvers.interior_point.cones import Cone, Orthant, OvershootingOrthant
from mtlcvx.solvers.interior_point.second_order import SecondOrder
from mtlcvx.solvers.interior_point.sparse_rows import SparseRows


class TermBarrier(ABC):
    map: Matrix
    dual: Array
    cones: tuple[Cone, ...] = ()

    def linearise(self) -> None:  # noqa: B027
        """Set the coefficients of the equations."""

    @abstractmethod
    def block(self) -> Matrix:
        """[[-inverse_hessian, -coupling], [-coupling', curvature]]"""

    @abstractmethod
    def right_side(self, seen: Array, mu: float) -> Array:
        """[first, second]"""

    def follow(self, change: Array) -> float:
        """Take in the changes in u and e, and return how much of them the cones allow."""
        self.dual_change = change
        return np.inf

    def move(self, length: float) -> None:
        """The cones have moved already."""
        self.dual = self.dual + length * self.dual_change

    def witness(self) -> Callable[[], Witness]:
        """How to make that of the present point, once the term has moved on."""
        return Witness


class Entrywise(TermBarrier):
    """A term without groups."""

    inverse_hessian: Array
    group: Any = None

    def block(self) -> Matrix:
        return sparse.diags_array(-self.inverse_hessian)

    def eliminate(self, right: Array, seen_change: Any) -> Array:
        """The changes in the term's own unknowns that go with a change in y."""
        return (seen_change - right) / self.inverse_hessian


class Quadratic(Entrywise):
    def __init__(self, map: Matrix, inverse_hessian: Array) -> None:
        self.map, self.inverse_hessian, self.dual = map, inverse_hessian, np.zeros(map.shape[0])

    def right_side(self, seen: Array, mu: float) -> Array:
        return self.inverse_hessian * self.dual - seen


class Limits(Entrywise):
    """y <= limits."""

    def __init__(self, map: Matrix, limits: Array, sizes: Array, size: float) -> None:
        self.map, self.limits = map, limits
        slack, weight = np.maximum(np.abs(limits), _reach(map, sizes)), size / len(limits)
        self.cone = Orthant(slack, weight / 2 / slack, weight)
        self.cones, self.dual = (self.cone,), self.cone.multiplier

    def linearise(self) -> None:
        self.inverse_hessian = self.cone.slack / self.dual

    def right_side(self, seen: Array, mu: float) -> Array:
        self.goal = self.cone.goal(mu)
        return self.limits - seen - self.inverse_hessian * self.goal

    def follow(self, change: Array) -> float:
        self.dual_change = change
        return self.cone.follow(self.inverse_hessian * (self.goal - change) - self.cone.slack)


class Absolutes(Entrywise):
    """``price * sum |y|``. Each y is like one more row of a loss: its u lies in a box."""

    def __init__(self, price: float, map: Matrix, sizes: Array, size: float) -> None:
        self.map, self.dual = map, np.zeros(n := map.shape[0])
        c = np.full(n, max(size / n, price * _reach(map, sizes).min()) / 2)
        self.box = Box(np.zeros(n), np.array([-price / c, price / c]), c, 0.5)
        self.cones = (self.box,)

    def linearise(self) -> None:
        self.inverse_hessian = np.add(*self.box.z / self.box.slack) / self.box.c

    def right_side(self, seen: Array, mu: float) -> Array:
        return -self.box.aim(seen, mu)

    def follow(self, change: Array) -> float:
        return self.box.follow(change)

    def move(self, length: float) -> None:
        self.dual = self.box.theta


class Levels(Entrywise):
    """A sum of norms: each group's ``level`` lies above its norm, and costs ``price``.

    After a step, a level is ``base + gain * change in e + give * change in price``.
    """

    coupling: Array
    curvature: Any = 0.0
    base: Array
    gain: Any = 1.0
    give: Any = 0.0

    def __init__(self, price: float, map: Matrix, group: Array) -> None:
        self.price, self.map, self.group = price, map, group

    def sums(self, values: Array) -> Array:
        return np.bincount(self.group, values)

    def linearise(self) -> None:
        self.ratios = self.coupling / self.inverse_hessian
        self.pivots = self.curvature + self.sums(self.coupling * self.ratios)

    def block(self) -> Matrix:
        coupling = sparse.coo_array((self.coupling, (self.group, np.arange(len(self.group)))))
        curvature = self.curvature + 0 * self.pivots
        return sparse.block_array(
            [[super().block(), -coupling.T], [-coupling, sparse.diags_array(curvature)]]
        )

    def eliminate(self, right: Array, seen_change: Any) -> Array:
        moved = seen_change - right[: len(self.dual)]
        return _eliminate(moved, right, self.inverse_hessian, self.ratios, self.pivots, self.group)

    def rank_ones(self) -> tuple[Array, Array, Any]:
        """The Hessian is ``diag(1 / inverse_hessian)`` less ``v v' / pivot`` for each group.

        These are the entries of all the v, the pivots, and any further such part: its mix of the
        v, and its pivot.
        """
        return self.ratios, self.pivots, None


@compiled
def _eliminate(
    moved: Array, right: Array, inverse_hessian: Array, ratios: Array, pivots: Array, group: Array
) -> Array:
    change = right.copy()
    e = change[len(group) :]
    for k, g in enumerate(group):
        e[g] += ratios[k] * moved[k]
    for g in range(len(e)):
        e[g] /= pivots[g]
    for k, g in enumerate(group):
        change[k] = moved[k] / inverse_hessian[k] - ratios[k] * e[g]
    return change


class LargestEntries(Levels):
    """Each group's largest |entry|: its level e lies above +entry and -entry."""

    def __init__(self, price: float, image: Image, sizes: Array, size: float) -> None:
        map = sparse.vstack([image.map, -image.map], format="csr")
        super().__init__(price, map, np.tile(np.asarray(image.group), 2))
        self.base, self.coupling = np.zeros(self.group.max() + 1), np.ones(len(self.group))
        np.maximum.at(self.base, self.group, _reach(map, sizes))
        slack = self.base[self.group]
        weight = max(size, price * self.base.min() * len(self.base)) / len(slack)
        self.cone = OvershootingOrthant(slack, weight / 2 / slack, weight)
        self.cones, self.dual = (self.cone,), self.cone.multiplier

    def linearise(self) -> None:
        self.inverse_hessian = self.cone.slack / self.dual
        super().linearise()

    def right_side(self, seen: Array, mu: float) -> Array:
        self.goal = self.cone.goal(mu)
        first = self.base[self.group] - seen - self.inverse_hessian * self.goal
        return np.concatenate([first, self.sums(self.dual) - self.price])

    def follow(self, change: Array, price_change: float = 0.0) -> float:
        self.dual_change, self.level_change = change[: len(self.dual)], change[len(self.dual) :]
        slack_change = self.inverse_hessian * (self.goal - self.dual_change) - self.cone.slack
        return self.cone.follow(slack_change)

    def move(self, length: float) -> None:
        self.dual, self.base = self.cone.multiplier, self.base + length * self.level_change


class GroupLengths(Levels):
    """Each group's Euclidean norm: (level, y) lies in a second-order cone, as does (price, -u).

    At the scaling point (w0, w), e changes by ``2 (w0 change in level - w . change in y)``.
    """

    def __init__(self, price: float, image: Image, sizes: Array, size: float) -> None:
        super().__init__(price, image.map, np.asarray(image.group))
        levels = np.sqrt(self.sums(_reach(self.map, sizes) ** 2))
        weight = 2 * max(size / len(levels), price * levels.min())
        self.cone = SecondOrder(levels, weight / 2 / levels, self.group, weight)
        self.cones, self.dual, self.lay_out = (self.cone,), np.zeros(len(self.group)), image.lay_out

    def linearise(self) -> None:
        self.cone.linearise()
        self.gain, self.coupling = self.cone.split(self.cone.point)
        self.give = self.cone.eta**2
        self.inverse_hessian, self.curvature = self.give[self.group], 0.5 / self.give
        super().linearise()

    def right_side(self, seen: Array, mu: float) -> Array:
        cone = self.cone
        (levels, y), (goal, goals) = cone.split(cone.slack), cone.split(cone.goal(mu))
        self.base, self.aim = levels + self.give * (self.price - goal), self.dual + goals
        second = self.sums(self.coupling * self.aim) - self.gain * (self.price - goal)
        return np.concatenate([self.inverse_hessian * self.aim + (y - seen), second])

    def follow(self, change: Array, price_change: float = 0.0) -> float:
        cone, n = self.cone, len(self.dual)
        self.dual_change, e = change[:n], change[n:]
        levels = self.base + self.gain * e + self.give * price_change
        y = self.inverse_hessian * (self.aim + self.dual_change) + self.coupling * e[self.group]
        prices = self.price + price_change - cone.split(cone.multiplier)[0]
        cone.multiplier_change = np.concatenate([prices, -self.dual_change])
        return cone.follow(np.concatenate([levels - cone.split(cone.slack)[0], y]))

    def witness(self) -> Callable[[], Witness]:
        dual, lay_out = self.dual, self.lay_out
        return lambda: Witness(Z=lay_out(dual) if lay_out else None)


class Budget(Entrywise):
    """A ball: the levels add up to at most ``total``, and their price is that limit's multiplier.

    The price is one more unknown, after the groups' own.
    """

    def __init__(self, levels: LargestEntries | GroupLengths, total: float) -> None:
        self.levels, self.total, self.map, self.dual = levels, total, levels.map, levels.dual
        self.cone = Orthant(np.array([total]), np.array([levels.price]), 2 * total * levels.price)
        self.cones, self.group = (*levels.cones, self.cone), levels.group

    def linearise(self) -> None:
        levels, cone = self.levels, self.cone
        levels.linearise()
        self.inverse_hessian, self.gains = levels.inverse_hessian, levels.gain + 0 * levels.pivots
        self.corner = np.sum(levels.give) - cone.slack[0] / cone.multiplier[0]
        self.shares = self.gains / levels.pivots
        self.pivot = self.corner - self.gains @ self.shares
        self.response = np.concatenate([levels.ratios * self.shares[levels.group], -self.shares])

    def block(self) -> Matrix:
        border = sparse.csr_array(np.r_[0 * self.dual, self.gains][None])
        return sparse.block_array([[self.levels.block(), border.T], [border, [[self.corner]]]])

    def right_side(self, seen: Array, mu: float) -> Array:
        right, cone = self.levels.right_side(seen, mu), self.cone
        self.goal = cone.goal(mu)
        slack = self.total - self.levels.base.sum() - self.goal * cone.slack / cone.multiplier
        return np.concatenate([right, slack])

    def eliminate(self, right: Array, seen_change: Any) -> Array:
        change = self.levels.eliminate(right[:-1], seen_change)
        price = (right[-1] - self.gains @ change[len(self.dual) :]) / self.pivot
        return np.concatenate([change + price * self.response, [price]])

    def rank_ones(self) -> tuple[Array, Array, Any]:
        return self.levels.ratios, self.levels.pivots, (self.shares, self.pivot)

    def follow(self, change: Array) -> float:
        cone, length = self.cone, self.levels.follow(change[:-1], change[-1])
        return min(
            length, cone.follow(cone.slack * ((self.goal - change[-1]) / cone.multiplier - 1))
        )

    def move(self, length: float) -> None:
        self.levels.move(length)
        self.levels.price += length * self.cone.multiplier_change[0]
        self.dual = self.levels.dual

    def witness(self) -> Callable[[], Witness]:
        return self.levels.witness()


def group_barrier(form: GroupForm, sizes: Array, size: float) -> Entrywise:
    """The starting point, for weights of about ``sizes`` and an objective of about ``size``."""
    image = form.build()
    if form.kind == "squares" or not image.map.shape[0]:
        return Quadratic(image.map, np.full(image.map.shape[0], 1 / form.strength))
    if image.limits is not None:
        return Limits(image.map, image.limits, sizes, size)
    price = form.strength * (1.0 if form.radius is None else size / form.radius)
    sizes = affordable(sizes, size, price * np.abs(image.map.data).mean())
    single = np.asarray(image.group).max() + 1 == image.map.shape[0]
    if single and form.kind == "largest" and form.radius is None:
        return Absolutes(price, image.map, sizes, size)
    levels = (LargestEntries if form.kind == "largest" else GroupLengths)(price, image, sizes, size)
    return levels if form.radius is None else Budget(levels, form.radius / form.strength)


def _reach(map: Matrix, sizes: Array) -> Array:
    """How large each entry of the image can be, for weights of these sizes."""
    rows = SparseRows.of(map)
    return rows._replace(entry=np.abs(rows.entry)).times(sizes)


def affordable(sizes: Array, size: float, strength: float) -> Array:
    """Under a norm, larger weights than these would cost more than the whole objective."""
    return np.minimum(sizes, size / (strength * np.sqrt(sizes.size)))
