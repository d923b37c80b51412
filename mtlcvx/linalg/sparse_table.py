"""Wide sparse data without a D x T matrix.

Column t of U = X' theta is zero outside the features that task t's rows use. The table stores
only those (feature, task) pairs, so W = U K can be used one task at a time.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.condensing import condensed

LONG_ROW = 50  # Tasks, from which it pays to sort X by feature before forming W.


class Layout(NamedTuple):
    """The index arrays of a `FeatureTable`, in a form that compiled loops accept.

    Each task numbers its own features from zero, those that other tasks use too coming first.
    A *pair* is such a feature of a task; a *slot* is a place in the table's storage of U.
    """

    row_start: Array  # Task t's observations are row_start[t]:row_start[t + 1].
    entry_start: Array  # Observation i's entries are entry_start[i]:entry_start[i + 1].
    entry_column: Array  # The task's own number for the feature of each entry.
    entry_value: Array
    pair_start: Array  # Task t's pairs are pair_start[t]:pair_start[t + 1],
    shared_end: Array  # and up to shared_end[t] other tasks have the feature too.
    pair_feature: Array
    pair_slot: Array  # Where a shared pair's entry of U is stored,
    pair_first: Array  # where its feature's slots begin,
    pair_count: Array  # and how many there are. A common feature has one for every task.
    slot_task: Array
    signed: bool  # Whether each row's last entry counts negatively: see `condensed`.


class FeatureTable:
    """Its features are those of the `condensed` rows, and ``signs`` says how each one counts."""

    def __init__(self, X: Matrix, row: Array, start: Array) -> None:
        self.X, self._row, self.n_tasks = X, row, len(start) - 1
        self._task = np.repeat(np.arange(self.n_tasks), np.diff(start))
        rows, signed = condensed(sparse.csr_array(X), row)
        self.layout, self.n_common = lay_out(rows, start, signed)
        self.signs = np.ones(rows.shape[1])
        self.signs[-1] = -1.0
        self._negative = np.flatnonzero(self.layout.pair_feature == rows.shape[1] - 1)

    def summed(self) -> FeatureTable:
        """The same with one slot per feature, which holds the sum of that row of U."""
        other, layout = copy(self), self.layout
        other.layout = layout._replace(
            shared_end=layout.pair_start[1:],
            pair_slot=layout.pair_feature,
            pair_first=layout.pair_feature,
            pair_count=np.ones_like(layout.pair_count),
            slot_task=np.zeros(len(self.signs), np.uint32),
        )
        return other

    def by_row(self, theta: Array) -> Matrix:
        """The sparse matrix P for which U = X'P."""
        return sparse.csr_array((theta, (self._row, self._task)), (self.X.shape[0], self.n_tasks))

    def spread(self, theta: Array) -> tuple[Array, Array]:
        """U, stored twice: by task (one value per pair) and by feature (one per slot)."""
        by_task = np.zeros(len(self.layout.pair_feature))
        by_feature = np.zeros(len(self.layout.slot_task))
        _spread(self.layout, theta, by_task, by_feature)
        return by_task, by_feature

    def gram(self, by_task: Array, by_feature: Array) -> Array:
        """S = U'U."""
        common = by_feature[: self.n_common * self.n_tasks].reshape(self.n_common, self.n_tasks)
        lower = np.tril(common.T @ common, -1) + _rare_gram(self.layout, by_task, by_feature)
        S = lower + np.tril(lower, -1).T
        if self.layout.signed:  # The diagonal is raised by what the subtraction may lose.
            n = np.zeros(self.n_tasks)
            n[np.diff(self.layout.row_start) > 0] = by_task[self._negative]
            S += np.diag(1e-15 * (self.n_tasks + 4) * n**2) - 2 * np.outer(n, n)
        return S

    def root(self, theta: Array) -> Array:
        """A T x T matrix with the Gram matrix of U."""
        return gram_root(self.gram(*self.spread(theta)))

    def combine(self, theta: Array, K: Array) -> KernelWeights:
        """W = U K, with its predictions."""
        U = self.spread(theta)
        f = predict(self.layout, *U, np.ascontiguousarray(K.T), 0.0)
        return KernelWeights(self, theta, K, gram_root(self.gram(*U)), f)


@dataclass(frozen=True)
class KernelWeights:
    """W = U K for U = X' theta, without forming either."""

    table: FeatureTable
    theta: Array
    K: Array
    root: Array  # A T x T matrix with the Gram matrix of U.
    predictions: Array

    def times(self, factor: float) -> KernelWeights:
        return replace(self, K=factor * self.K, predictions=factor * self.predictions)

    def compressed(self) -> Array:
        """A T x T matrix with the Gram matrix of W."""
        return self.root @ self.K

    def root_at(self, theta: Array) -> Array:
        """``root`` for another theta."""
        return self.root if np.array_equal(theta, self.theta) else self.table.root(theta)

    def dense(self) -> Array:
        X = self.table.X
        if sparse.issparse(X) and len(self.K) > LONG_ROW:
            X = X.tocsc()
        return X.T @ (self.table.by_row(self.theta) @ self.K)


def gram_root(S: Array) -> Array:
    """A square R with R'R = S. Scaling first keeps small tasks as accurate as large ones.

    The diagonal is raised by S's rounding error, so that where U's columns nearly cancel, a bound
    from R is still a bound.
    """
    lengths = np.sqrt(np.maximum(np.diag(S), 0.0))
    safe = np.where(lengths > 0, lengths, 1.0)
    unit = S / np.outer(safe, safe)
    np.einsum("tt->t", unit)[:] *= 1 + 4e-16 * (len(S) + 4)
    try:
        return np.linalg.cholesky(unit).T * lengths
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(unit)
        return (vectors * np.sqrt(np.maximum(values, 0.0))).T * lengths


def lay_out(X: Matrix, row_start: Array, signed: bool = False) -> tuple[Layout, int]:
    """The layout, and the number of common features, whose slots come first."""
    n_tasks = len(row_start) - 1
    entry_start, feature = X.indptr.astype(np.int64), X.indices.astype(np.uint32)
    task_start = entry_start[row_start]
    users = _count_users(feature, task_start, X.shape[1])
    # In order of popularity, a task's loops over the slots run forwards and are predictable.
    shared = np.flatnonzero(users > 1)
    shared = shared[np.argsort(-users[shared], kind="stable")]
    # A loop over all the tasks is faster than an indexed loop over a sixth of them.
    is_common = users[shared] > n_tasks / 6
    count = np.where(is_common, n_tasks, users[shared]).astype(np.int64)
    n_pairs = int(users.sum())
    layout = Layout(
        row_start=row_start,
        entry_start=entry_start,
        entry_column=np.empty(len(feature), np.uint32),
        entry_value=X.data.copy(),
        pair_start=np.zeros(n_tasks + 1, np.int64),
        shared_end=np.zeros(n_tasks, np.int64),
        pair_feature=np.empty(n_pairs, np.uint32),
        pair_slot=np.empty(n_pairs, np.uint32),
        pair_first=np.empty(n_pairs, np.uint32),
        pair_count=np.empty(n_pairs, np.uint32),
        slot_task=np.zeros(int(count.sum()), np.uint32),
        signed=signed,
    )
    _fill(layout, feature, task_start, shared, count, X.shape[1])
    return layout, int(is_common.sum())


@compiled
def _count_users(feature: Array, task_start: Array, n_features: int) -> Array:
    users, last_user = np.zeros(n_features, np.int32), np.zeros(n_features, np.int32)
    for t in range(len(task_start) - 1):
        for j in feature[task_start[t] : task_start[t + 1]]:
            users[j] += last_user[j] != t + 1
            last_user[j] = t + 1
    return users


@compiled
def _fill(
    layout: Layout, feature: Array, task_start: Array, shared: Array, count: Array, n_features: int
) -> None:
    n_tasks = len(task_start) - 1
    column, last_user = np.zeros(n_features, np.uint32), np.zeros(n_features, np.int32)
    filled = np.zeros(len(shared), np.int64)
    pair = 0
    for t in range(n_tasks):
        for k in range(task_start[t], task_start[t + 1]):
            last_user[feature[k]] = -t - 1  # Used by this task, and not yet numbered.
        first = 0
        for rank in range(len(shared)):
            j = shared[rank]
            if last_user[j] == -t - 1:
                slot = first + (t if count[rank] == n_tasks else filled[rank])
                filled[rank] += 1
                last_user[j], column[j] = t + 1, pair - layout.pair_start[t]
                layout.pair_feature[pair], layout.pair_slot[pair] = j, slot
                layout.pair_first[pair], layout.pair_count[pair] = first, count[rank]
                layout.slot_task[slot] = t
                pair += 1
            first += count[rank]
        layout.shared_end[t] = pair
        for k in range(task_start[t], task_start[t + 1]):
            j = feature[k]
            if last_user[j] == -t - 1:
                last_user[j], column[j] = t + 1, pair - layout.pair_start[t]
                layout.pair_feature[pair] = j
                pair += 1
            layout.entry_column[k] = column[j]
        layout.pair_start[t + 1] = pair


@compiled
def row_dot(layout: Layout, i: int, w: Array) -> float:
    """x_i . w, for w indexed by the task's own features."""
    first, end = layout.entry_start[i], layout.entry_start[i + 1]
    columns, values = layout.entry_column[first:end], layout.entry_value[first:end]
    total = 0.0
    for k in range(len(columns)):
        total += values[k] * w[columns[k]]
    return total


@compiled
def row_add(layout: Layout, i: int, weight: float, w: Array) -> None:
    """w += weight * x_i."""
    first, end = layout.entry_start[i], layout.entry_start[i + 1]
    columns, values = layout.entry_column[first:end], layout.entry_value[first:end]
    for k in range(len(columns)):
        w[columns[k]] += weight * values[k]
    # Under an `if`, Numba would count references to the arrays at every call.
    for k in range(len(columns) - layout.signed, len(columns)):
        w[columns[k]] -= 2 * weight * values[k]


@compiled
def task_weights(
    layout: Layout, t: int, by_task: Array, by_feature: Array, k: Array, own: float
) -> Array:
    """U k + own u_t, on task t's own features. Of a `summed` table, k has one entry."""
    begin = layout.pair_start[t]
    w = np.empty(layout.pair_start[t + 1] - begin)
    for pair in range(begin, layout.shared_end[t]):
        first, count = layout.pair_first[pair], layout.pair_count[pair]
        total = own * by_task[pair]
        if count == len(k):
            for s in range(np.uint64(count)):
                total += by_feature[first + s] * k[s]
        else:
            for slot in range(first, first + count):
                total += by_feature[slot] * k[layout.slot_task[slot]]
        w[pair - begin] = total
    for pair in range(layout.shared_end[t], layout.pair_start[t + 1]):
        w[pair - begin] = (k[t] + own) * by_task[pair]
    return w


@compiled
def column_add(layout: Layout, t: int, change: Array, by_task: Array, by_feature: Array) -> None:
    """u_t += change, in both copies of U."""
    first = layout.pair_start[t]
    u, slots = by_task[first : first + len(change)], layout.pair_slot[first : layout.shared_end[t]]
    for k in range(len(u)):
        u[k] += change[k]
    for k in range(len(slots)):
        by_feature[slots[k]] += change[k]


@compiled
def _spread(layout: Layout, theta: Array, by_task: Array, by_feature: Array) -> None:
    for t in range(len(layout.shared_end)):
        u = np.zeros(layout.pair_start[t + 1] - layout.pair_start[t])
        for i in range(layout.row_start[t], layout.row_start[t + 1]):
            if theta[i] != 0.0:
                row_add(layout, i, theta[i], u)
        column_add(layout, t, u, by_task, by_feature)


@compiled
def _rare_gram(layout: Layout, by_task: Array, by_feature: Array) -> Array:
    """The lower triangle of U'U over the features that are not common, with its whole diagonal."""
    n_tasks = len(layout.shared_end)
    S = np.zeros((n_tasks, n_tasks))
    for t in range(n_tasks):
        sums, own = S[t], 0.0
        for pair in range(layout.pair_start[t], layout.shared_end[t]):
            if layout.pair_count[pair] < n_tasks:
                for slot in range(layout.pair_first[pair], layout.pair_slot[pair]):
                    sums[layout.slot_task[slot]] += by_task[pair] * by_feature[slot]
        for u in by_task[layout.pair_start[t] : layout.pair_start[t + 1]]:
            own += u * u
        sums[t] = own
    return S


@compiled
def predict(layout: Layout, by_task: Array, by_feature: Array, K: Array, own: float) -> Array:
    """x_i . w_t(i), where w_t is the `task_weights` of row t of K."""
    f = np.empty(layout.row_start[-1])
    for t in range(len(K)):
        w = task_weights(layout, t, by_task, by_feature, K[t], own)
        for i in range(layout.row_start[t], layout.row_start[t + 1]):
            f[i] = row_dot(layout, i, w)
    return f
