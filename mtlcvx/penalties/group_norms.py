"""Sums of Frobenius norms of blocks that may overlap, and so have no closed-form prox."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, as_dense, read_only, row_labels
from mtlcvx.linalg.graph import Graph, without_loops
from mtlcvx.notation import Notation, shown
from mtlcvx.penalties import blocks as layouts
from mtlcvx.penalties.base import NO_ENTRIES, Penalty, Term, Witness
from mtlcvx.penalties.blocks import Blocks
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.norms import L1, Norm
from mtlcvx.penalties.task_graph import SMALL_GRAPH, edge_weights

LARGEST_IMAGE = 100_000_000  # Entries of the dual variable Z: 800 MB.
WARM_SWEEPS, WARM_REDUCTION = 20, 0.03  # For a prox that continues from the last one.
COLD_SWEEPS = 20_000
DUAL_NORM_ROUNDS, ROUND_SWEEPS = 40, 200


@dataclass(frozen=True, eq=False)
class BlockNorm(Norm):
    """``alpha`` times the sum of the Frobenius norms of some `Blocks` of a linear image of W."""

    iterative_prox = True

    @abstractmethod
    def lay_out(self, n_features: int, n_tasks: int) -> Blocks: ...

    def blocks(self, *shape: int) -> Blocks:
        known = vars(self).setdefault("_blocks", {})
        if shape not in known:
            known[shape] = self.lay_out(*shape)
        return known[shape]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def _require_small(self, n_entries: int) -> None:
        if n_entries > LARGEST_IMAGE:
            raise ValueError(
                f"{type(self).__name__} needs {n_entries:,} dual variables, one for each weight in "
                f"each group or edge. The limit is {LARGEST_IMAGE:,}."
            )

    def norm(self, W: Array) -> float:
        blocks = self.blocks(*W.shape)
        return (blocks.weights * blocks.lengths(blocks.image(W))).sum()

    def prox(self, V: Array, step: Any) -> Array:
        return self.blocks(*V.shape).shrink(V, step, self.alpha, None, 0.0, COLD_SWEEPS)[0]

    def warm_prox(self, V: Array, step: Any, last: Witness) -> Witness:
        blocks, Z = self.blocks(*V.shape), self._dual_in(last, V)
        W, Z = blocks.shrink(V, step, self.alpha, Z, WARM_REDUCTION, WARM_SWEEPS)
        return Witness(W=W, Z=Z)

    def _dual_in(self, witness: Witness, like: Array) -> Array | None:
        fits = witness.Z is not None and witness.Z.shape == self.blocks(*like.shape).dual_shape
        return witness.Z if fits else None

    def dual_norm(self, U: Array) -> float:
        """An upper bound, tight to about ten digits."""
        return min(most for _, most in self._dual_norm_bounds(U))

    def _dual_norm_bounds(self, U: Array) -> Iterator[tuple[float, float]]:
        """Any P gives the lower bound <U, P> / norm(P). The prox at that level gives the next P."""
        blocks, P, Z, least = self.blocks(*U.shape), U, None, 0.0
        for _ in range(DUAL_NORM_ROUNDS):
            least = max(least, np.vdot(U, P) / (self.norm(P) or np.inf))
            P, Z = blocks.shrink(U, 1.0, least, Z, 1e-3, ROUND_SWEEPS)
            most = blocks.gauge(U, Z)
            yield least, most
            if not (1 + 1e-13) * least < most < np.inf:
                return

    def dual_norm_bound(self, U: Array, witness: Witness) -> float:
        Z = self._dual_in(witness, U)
        return self.dual_norm(U) if Z is None else self.blocks(*U.shape).gauge(U, Z)

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        for least, most in self._dual_norm_bounds(U):
            if least > (radius := self.alpha * (1 + 1e-12)) or most <= radius:
                break
        return 0.0 if most <= radius else np.inf

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        # Along the ray through U, the conjugate is that of alpha |w| at the dual norm.
        length = min(self.dual_norm_bound(U, witness), 1e300)
        return [Term(L1(self.alpha), np.full((1, 1), length), Witness())]

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        if (Z := self._dual_in(witness, U)) is None:
            return super().share_beside_ridge(U, ridge, witness)
        return self.blocks(*U.shape).adjoint(Z)

    def excess_at_zero(self, U: Array) -> tuple[Array, Witness]:
        found = self.warm_prox(U, 1.0, Witness())
        assert found.W is not None
        return found.W, Witness(U=U - found.W, Z=found.Z)

    def free_entries(self, n_features: int, n_tasks: int) -> Array:
        blocks = self.blocks(n_features, n_tasks)
        groups, tasks = blocks.counts
        covered = blocks.compares or (groups.all() and tasks.all())
        return NO_ENTRIES if covered else (groups == 0) | (tasks == 0)

    def restricted(self, features: Array, shape: tuple[int, ...]) -> Penalty:
        if self.by_feature:
            return self
        return _GivenBlocks(self.alpha, self.blocks(*shape).on_features(features))

    def beyond(self, features: Array, shape: tuple[int, ...], inside: Witness) -> Penalty:
        """Each block keeps the part of its dual ball that its members inside have not used."""
        if self.by_feature or inside.Z is None:
            return self
        blocks = self.blocks(*shape)
        Z = np.zeros(blocks.dual_shape)
        Z[features] = inside.Z
        room = np.sqrt(np.maximum(blocks.weights**2 - (blocks.lengths(Z) / self.alpha) ** 2, 0.0))
        return _GivenBlocks(self.alpha, replace(blocks, weights=room))


@dataclass(frozen=True, eq=False)
class _GivenBlocks(BlockNorm):
    given: Blocks

    def lay_out(self, n_features: int, n_tasks: int) -> Blocks:
        return self.given


@dataclass(frozen=True, eq=False, repr=False)
class GroupNorm(BlockNorm):
    r"""The group lasso: keep or drop whole blocks of weights.

    .. math:: R(W) = \alpha \sum_{J,\,G} \|W_{J,G}\|_F

    J runs over the groups of features and G over the groups of tasks. Groups may overlap or be
    nested. A weight that is in no group is unpenalised.

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    task_groups : list of lists of int, optional
        Positions in ``data.tasks``. By default all the tasks form one group.
    feature_groups : list of lists of int, optional
        Positions of features. By default each feature is a group.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import penalties
    >>> penalty = penalties.GroupNorm(1.0, task_groups=[[0, 1], [2]])
    >>> print(penalty.value(np.array([[3.0, 4.0, 2.0]])))
    7.0
    """

    task_groups: Any = None
    feature_groups: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("task_groups", "feature_groups"):
            if (groups := getattr(self, name)) is not None:
                vars(self)[name] = _checked_groups(groups, name)

    def __repr__(self) -> str:
        named = {"task_groups": self.task_groups, "feature_groups": self.feature_groups}
        counts = "".join(f", {name}=<{len(each)} groups>" for name, each in named.items() if each)
        return f"GroupNorm(alpha={self.alpha!r}{counts})"

    @property
    def by_feature(self) -> bool:
        return self.feature_groups is None

    def drops_features(self, n_tasks: int) -> bool:
        covered = self.task_groups is None or len(set().union(*self.task_groups)) == n_tasks
        return covered and not self.is_zero

    def zero_radius(self, n_tasks: int) -> float:
        return self.alpha if self.by_feature and self.drops_features(n_tasks) else 0.0

    def check(self, n_features: int, n_tasks: int) -> None:
        for groups, count, what in (
            (self.task_groups, n_tasks, "task"),
            (self.feature_groups, n_features, "feature"),
        ):
            if groups and (last := max(map(max, groups))) >= count:
                raise ValueError(
                    f"{what}_groups holds the position {last}, but there are {count} {what}s."
                )
        n_slots = np.bincount(self._features[0]).max() if self.feature_groups else 1
        n_columns = sum(map(len, self.task_groups)) if self.task_groups else n_tasks
        self._require_small(n_features * int(n_slots) * n_columns)

    @cached_property
    def _features(self) -> tuple[Array, Array]:
        return _smallest_first(self.feature_groups)

    def lay_out(self, n_features: int, n_tasks: int) -> Blocks:
        tasks, run_start = _smallest_first(self.task_groups or [range(n_tasks)])
        membership = layouts.each_feature(n_features)
        if self.feature_groups:
            features, start = self._features
            group, order = np.arange(len(start) - 1).repeat(np.diff(start)), np.argsort(features)
            features = features[order]
            slot = np.arange(len(features)) - np.searchsorted(features, features)
            membership = np.full((n_features, slot.max() + 1), -1)
            membership[features, slot] = group[order]
        B = layouts.picking(tasks, n_tasks)
        if membership.shape[1] == 1:
            nested = _are_nested(tasks, run_start)
        else:
            nested = len(set(tasks)) == len(tasks) and _are_nested(*self._features)
        return Blocks(membership, B, run_start, nested=nested)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        n_groups = len(self.feature_groups) if self.feature_groups else n_features
        n_runs = sum(len(group) > 1 for group in self.task_groups) if self.task_groups else 1
        return layouts.group_form(
            "euclidean", self.alpha, lambda: self.blocks(n_features, n_tasks), n_groups * n_runs
        )

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        def listed(groups: Any, otherwise: str) -> str:
            return "; ".join(shown(np.array(g)) for g in groups) if groups else otherwise

        notes = (
            ("J", f"a group of features: {listed(self.feature_groups, 'each by itself')}"),
            ("G", f"a group of tasks: {listed(self.task_groups, 'all together')}"),
            ("Y^{J,G}", "zero outside its block"),
        )
        found = self._written("sum_{J,G} ||W[J,G]||_F", "||Y^{J,G}||_F", "U = sum_{J,G} Y^{J,G}")
        return found._replace(notes=notes)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkLasso(BlockNorm):
    r"""Merge neighbouring tasks into clusters of equal weights (Hallac, Leskovec and Boyd, 2015).

    .. math:: R(W) = \alpha \sum_{s < t} A_{st} \|w_s - w_t\|_2

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    graph : array or sparse matrix of shape (n_tasks, n_tasks)
        The symmetric edge weights A, in the order of ``data.tasks``.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import graphs, penalties
    >>> print(penalties.NetworkLasso(1.0, graphs.chain(3)).value(np.array([[1.0, 1.0, 4.0]])))
    3.0
    """

    graph: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["task_labels"] = row_labels(self.graph)
        A = without_loops(edge_weights(self.graph, "The graph of NetworkLasso"))
        vars(self).update(graph=read_only(A), _edges=sparse.find(sparse.triu(A)))

    def __repr__(self) -> str:
        return f"NetworkLasso(alpha={self.alpha!r}, graph=<{self.graph.nnz // 2} edges>)"

    @property
    def rotation_invariant(self) -> bool:
        return True

    @property
    def is_zero(self) -> bool:
        return self.alpha == 0 or not self.graph.nnz

    def check(self, n_features: int, n_tasks: int) -> None:
        if (n_nodes := self.graph.shape[0]) != n_tasks:
            raise ValueError(f"The graph of NetworkLasso has {n_nodes} rows for {n_tasks} tasks.")
        self._require_small(n_features * self.graph.nnz // 2)

    def neighbours(self, n_tasks: int) -> Matrix:
        return self.alpha * self.graph

    @cached_property
    def _components(self) -> Matrix:
        indicators = Graph(self.graph).indicators
        return as_dense(indicators) if self.graph.shape[0] <= SMALL_GRAPH else indicators

    def free_directions(self, n_tasks: int) -> Matrix:
        return self._components

    def lay_out(self, n_features: int, n_tasks: int) -> Blocks:
        first, second, weights = vars(self)["_edges"]
        B = layouts.comparing(first, second, weights, n_tasks)
        return Blocks(layouts.all_features(n_features), B, np.arange(len(weights) + 1))

    def norm(self, W: Array) -> float:
        return 0.0 if not self.graph.nnz else super().norm(W)

    def prox(self, V: Array, step: Any) -> Array:
        return V.copy() if self.is_zero else super().prox(V, step)

    def warm_prox(self, V: Array, step: Any, last: Witness) -> Witness:
        if len(V) <= 4 * V.shape[1]:
            return super().warm_prox(V, step, last)
        # Rotating the features changes nothing, so T of them can stand for all.
        (Q, R), Z = np.linalg.qr(V), self._dual_in(last, V)
        found: Any = super().warm_prox(R, step, Witness(Z=None if Z is None else Q.T @ Z))
        _, first, cluster = np.unique(found.W, axis=1, return_index=True, return_inverse=True)
        return Witness(W=(Q @ found.W[:, first])[:, cluster.ravel()], Z=Q @ found.Z)

    def group_form(self, n_features: int, n_tasks: int) -> GroupForm:
        first, second, _ = vars(self)["_edges"]
        reach, blocks = int((second - first).max()), partial(self.blocks, n_features, n_tasks)
        return layouts.group_form("euclidean", self.alpha, blocks, n_features * reach, reach)

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        bound = f"||v^{{s,t}}||_2 <= {self.alpha} A[s,t]"
        return Notation(
            f"{self.alpha} sum_{{s < t}} A[s,t] ||W[:,s] - W[:,t]||_2",
            dual_constraints=("U[:,t] = sum_s v^{t,s}, v^{s,t} = -v^{t,s}", bound),
            notes=(("A", shown(self.graph)),),
        )


def _checked_groups(groups: Any, name: str) -> tuple[tuple[int, ...], ...]:
    try:
        checked = tuple(tuple(g.tolist() if hasattr(g, "tolist") else g) for g in groups)
    except TypeError:
        raise ValueError(f"{name} must be a list of lists of positions, got {groups!r}.") from None
    if not (checked and all(checked)):
        raise ValueError(f"{name} must hold at least one group, and no empty one.")
    for k, group in enumerate(checked):
        kinds = set(map(type, group))
        if bool in kinds or not all(issubclass(kind, Integral) for kind in kinds) or min(group) < 0:
            raise ValueError(f"Group {k} of {name} must hold positions, whole numbers from 0.")
        if len(set(group)) < len(group):
            raise ValueError(f"Group {k} of {name} holds a position twice.")
    return checked


def _are_nested(members: Array, start: Array) -> bool:
    """Whether any two groups, listed smallest first, are disjoint or one inside the other."""
    parent = np.zeros(members.max() + 1, dtype=int)
    for k in range(len(start) - 1, 0, -1):
        group = members[start[k - 1] : start[k]]
        if np.ptp(parent[group]):
            return False
        parent[group] = k
    return True


def _smallest_first(groups: Any) -> tuple[Array, Array]:
    """The groups' members, one group after another, and where each group begins."""
    groups = sorted(groups, key=len)
    members = np.fromiter((member for group in groups for member in group), dtype=int)
    return members, np.cumsum([0, *map(len, groups)])
