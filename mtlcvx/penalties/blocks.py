"""Blocks of a linear image of W, whose norms the group, fused and network penalties add up.

The image is W B, for a sparse T x E matrix B whose columns each pick a task or compare two. A block
is a group of features by a run of those columns. The dual variable Z has one entry for each entry
of each block, and U = A' Z, where A is the whole map from W to the blocks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from mtlcvx import clock
from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled
from mtlcvx.penalties.base import negligible
from mtlcvx.penalties.group_form import GroupForm, Image


@dataclass(frozen=True, eq=False)
class Blocks:
    """Row j of the D x L ``membership`` lists the groups that hold feature j, padded with -1.

    So Z is D x (L E), and like W it has one row per feature.
    """

    membership: Array
    B: Matrix  # In CSC form.
    run_start: Array  # Where each run of B's columns begins, and the last one ends.
    weights: Any = 1.0  # Of the blocks. They broadcast to groups by runs.
    nested: bool = False  # Whether a block that meets an earlier one always holds all of it.

    @cached_property
    def members(self) -> Matrix:
        """For each group, its places in the flattened ``membership``."""
        group = self.membership.ravel()
        place = np.flatnonzero(group >= 0)
        shape = max(group.max() + 1, len(np.atleast_2d(self.weights))), len(group)
        return sparse.csr_array((np.ones(len(place)), (group[place], place)), shape)

    @property
    def dual_shape(self) -> tuple[int, int]:
        return len(self.membership), self.membership.shape[1] * self.B.shape[1]

    @property
    def compares(self) -> bool:
        """Whether B's columns are differences of two tasks, and not single ones."""
        return self.B.nnz > self.B.shape[1]

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """How many groups hold each feature, as a column; and the diagonal of B B'."""
        return (self.membership >= 0).sum(axis=1, keepdims=True), self.B.power(2).sum(axis=1)

    def image(self, W: Array) -> Array:
        """A W."""
        used = (self.membership >= 0)[:, :, None]
        return ((W @ self.B)[:, None] * used).reshape(self.dual_shape)

    def adjoint(self, Z: Array) -> Array:
        """A' Z."""
        used = 1.0 * (self.membership >= 0)
        return np.einsum("jl,jle->je", used, Z.reshape(*used.shape, -1)) @ self.B.T

    def lengths(self, Z: Array) -> Array:
        """The Frobenius norm of each block, as groups by runs."""
        squares = self.members @ Z.reshape(self.membership.size, -1) ** 2
        return np.sqrt(np.add.reduceat(squares, self.run_start[:-1], axis=1))

    def least_dual(self, U: Array) -> Array:
        """The shortest Z with A' Z = U, which is A (A'A)^+ U, if there is any."""
        groups, tasks = (np.where(count > 0, count, 1) for count in self.counts)
        return self.image(self._laplacian.solve(U.T).T if self.compares else U / groups / tasks)

    def gauge(self, U: Array, Z: Array) -> float:
        """A bound on U's dual norm: the longest block of Z, once that is corrected to A' Z = U."""
        given = self.adjoint(Z)
        Z = Z + self.least_dual(U - given)
        if self.compares and not any(
            negligible(U - self.adjoint(Z), whole) for whole in (U, given)
        ):
            return np.inf
        if not self.compares and any(
            part.any() for part in (U[self.counts[0][:, 0] == 0], U[:, self.counts[1] == 0])
        ):
            return np.inf
        return float((self.lengths(Z) / self.weights).max(initial=0.0))

    @cached_property
    def _laplacian(self) -> Any:
        """The factors of B B', made regular by tying one task of each component to zero."""
        laplacian, ties = self.B @ self.B.T, np.zeros(self.B.shape[0])
        first = np.unique(connected_components(laplacian)[1], return_index=True)[1]
        ties[first] = np.where(self.counts[1] > 0, self.counts[1], 1.0)[first]
        return splu((laplacian + sparse.diags_array(ties)).tocsc(), "MMD_AT_PLUS_A")

    def shrink(
        self, V: Array, step: Any, alpha: float, Z: Array | None, reduction: float, most: int
    ) -> tuple[Array, Array]:
        """The prox of ``step * alpha`` times the weighted sum of the blocks' norms, and its Z.

        It is block coordinate ascent on the dual, from the given Z. That ends after ``most``
        sweeps, or one that moves W by less than ``reduction`` times what the first did. If blocks
        are ``nested``, one sweep from zero is exact (Jenatton et al., 2011).
        """
        if self.nested:
            Z, most = None, 1
        steps = np.full((len(V), 1), step, dtype=float)
        W, Z = (V, np.zeros(self.dual_shape)) if Z is None else (V - steps * self.adjoint(Z), Z)
        W, Z = np.array(W, dtype=float, order="C"), np.array(Z, order="C")
        radii = np.full((self.members.shape[0], len(self.run_start) - 1), alpha * self.weights)
        vanished, enough = np.zeros(radii.shape, dtype=bool), 1e-31 * np.vdot(V, V)
        for sweep in range(most):
            moved = _sweep(self._layout, radii, steps.ravel(), W, Z, vanished)
            enough = enough if sweep else max(enough, reduction**2 * moved)
            if moved <= enough or clock.remaining() < 0:
                break
        return self._flattened(W, vanished), Z

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        members, B = self.members, self.B
        positions = members.indptr, members.indices, self.run_start, B.indptr, B.indices
        return *(each.astype(np.int64) for each in positions), B.data.astype(float)

    def _flattened(self, W: Array, vanished: Array) -> Array:
        """The nearest W whose image is exactly zero in the given blocks."""
        if not self.compares:
            columns = np.repeat(vanished, np.diff(self.run_start), axis=1)
            rows = (self.members.T @ columns).reshape(*self.membership.shape, -1).sum(axis=1)
            return W * (rows @ self.B.T == 0)
        ends = self.B.indices.reshape(-1, 2)[vanished.all(axis=0)]
        joined = sparse.coo_array((np.ones(len(ends)), ends.T), (W.shape[1],) * 2)
        cluster = connected_components(joined, directed=False)[1]
        means = sparse.csr_array(
            (1 / np.bincount(cluster)[cluster], cluster, np.arange(len(W.T) + 1))
        )
        return (W @ means)[:, cluster]

    def on_features(self, features: Array) -> Blocks:
        weights = np.broadcast_to(self.weights, (self.members.shape[0], len(self.run_start) - 1))
        membership = self.membership[features]
        groups = np.unique(membership[membership >= 0])
        membership = np.where(membership >= 0, np.searchsorted(groups, membership), -1)
        return replace(self, membership=membership, weights=weights[groups])

    def entries(self) -> Image:
        """The map A, without the blocks of zero weight."""
        (_, n_slots), (n_runs, n_columns) = self.membership.shape, self._run_shape
        groups = self.membership.ravel()
        slot = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
        group, n_groups = groups[slot], max(groups.max() + 1, len(np.atleast_2d(self.weights)))
        run = np.repeat(np.arange(n_runs), np.diff(self.run_start))
        weights = np.broadcast_to(self.weights, (n_groups, n_runs))[group][:, run]
        kept, n_tasks, each = np.flatnonzero(weights), self.B.shape[0], 1 + self.compares
        first = slot[:, None, None] // n_slots * n_tasks
        columns = (first + self.B.indices.reshape(-1, each)).reshape(-1, each)[kept]
        entries = (weights[:, :, None] * self.B.data.reshape(-1, each)).reshape(-1, each)[kept]
        map = sparse.csr_array(
            (entries.ravel(), columns.ravel(), each * np.arange(len(kept) + 1)),
            (len(kept), len(self.membership) * n_tasks),
        )
        block = (group[:, None].astype(np.int64) * n_runs + run).ravel()[kept]
        place = (slot[:, None] * n_columns + np.arange(n_columns)).ravel()

        def lay_out(dual: Array) -> Array:
            Z = np.zeros(self.dual_shape)
            Z.flat[place[kept]] = dual * weights.ravel()[kept]
            return Z

        return Image(map, np.unique(block, return_inverse=True)[1], lay_out=lay_out)

    @property
    def _run_shape(self) -> tuple[int, int]:
        return len(self.run_start) - 1, self.B.shape[1]


def group_form(
    kind: Literal["euclidean", "largest"],
    alpha: float,
    blocks: Any,
    n_couplings: int,
    reach: int = 0,
) -> GroupForm:
    """The form of a sum of norms of the `Blocks` that the function ``blocks`` returns."""
    return GroupForm(kind, alpha, lambda: blocks().entries(), n_couplings, reach)


def each_feature(n_features: int) -> Array:
    """The membership in which every feature is a group of its own."""
    return np.arange(n_features)[:, None]


def all_features(n_features: int) -> Array:
    return np.zeros((n_features, 1), dtype=int)


def picking(tasks: Array, n_tasks: int) -> Matrix:
    """The B whose columns pick the given tasks."""
    shape = n_tasks, len(tasks)
    return sparse.csc_array((np.ones(len(tasks)), tasks, np.arange(len(tasks) + 1)), shape)


def comparing(first: Array, second: Array, weights: Array, n_tasks: int) -> Matrix:
    """The B whose columns are weighted differences of two tasks."""
    entries, tasks = np.column_stack([weights, -weights]), np.column_stack([first, second])
    starts = 2 * np.arange(len(weights) + 1)
    return sparse.csc_array((entries.ravel(), tasks.ravel(), starts), (n_tasks, len(weights)))


@compiled
def _sweep(layout: Any, radii: Array, steps: Array, W: Array, Z: Array, vanished: Array) -> float:
    """Maximise over each block of Z in turn, keeping W = V - step A' Z. Return how far W moved."""
    group_start, place, run_start, column_start, task, entry = layout
    n_columns, moved = len(column_start) - 1, 0.0
    n_slots, wanted = Z.shape[1] // n_columns, np.empty(Z.size)
    for g in range(len(group_start) - 1):
        for run in range(len(run_start) - 1):
            first, last = run_start[run], run_start[run + 1]
            curvature, squares, n = 0.0, 0.0, 0
            for k in range(column_start[first], column_start[first + 1]):  # Alike in a run.
                curvature += entry[k] ** 2
            for i in range(group_start[g], group_start[g + 1]):
                j, offset = place[i] // n_slots, place[i] % n_slots * n_columns
                for e in range(first, last):
                    seen = 0.0
                    for k in range(column_start[e], column_start[e + 1]):
                        seen += entry[k] * W[j, task[k]]
                    wanted[n] = Z[j, offset + e] + seen / (steps[j] * curvature)
                    squares, n = squares + wanted[n] ** 2, n + 1
            vanished[g, run] = squares <= radii[g, run] ** 2 * (1 - 1e-12)
            share, n = min(1.0, radii[g, run] / np.sqrt(max(squares, 1e-300))), 0
            for i in range(group_start[g], group_start[g + 1]):
                j, offset = place[i] // n_slots, place[i] % n_slots * n_columns
                for e in range(first, last):
                    change = steps[j] * (share * wanted[n] - Z[j, offset + e])
                    Z[j, offset + e], n = share * wanted[n], n + 1
                    moved += curvature * change**2
                    for k in range(column_start[e], column_start[e + 1]):
                        W[j, task[k]] -= change * entry[k]
    return moved
