"""The sweeps of `KernelSweeps`, from the Gram matrix of the rows.

With many small tasks, each feature is shared by many of them, and one pass over an N x N
matrix is cheaper than gathering the features.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses.dual_form import coordinate_step, row_shape
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.sweeps import KernelSweeps, SweptRows, free_sums
from mtlcvx.solvers.tuning import GRAM_PASSES, GRAM_REFRESH, LARGEST_MATRIX


class GramSweeps(KernelSweeps):
    """Keeps Z[s, i] = x_i . u_s.

    A sweep needs the new u_s at the rows of later tasks, and the old u_s at the others. Each
    part of Z remembers the theta that it stands for, and is updated by the rows that changed.
    Memory traffic sets the pace, so those updates read a single-precision copy: their error
    shrinks with the changes, and is cleared now and then.
    """

    passes = GRAM_PASSES

    def _allocate(self) -> None:
        design = self.rows.design
        self.grams = design.row_gram, design.row_gram.astype(np.float32)
        self.count = 0

    def _load(self) -> None:
        """The next sweep brings Z up to date."""

    def _sweep(self, K: Array, gains: Array, free_gains: Array, passes: int) -> None:
        design, K = self.rows.design, np.ascontiguousarray(K + self.mean)
        self.S = np.empty_like(K)
        if self.count % GRAM_REFRESH == 0:
            self.Z, self.seen_before = np.zeros((len(K), design.n_rows)), np.zeros(design.n_rows)
            for z, first, end in zip(self.Z, design.start, design.start[1:], strict=False):
                _catch_up(design.row_gram, first, end, 0, len(z), self.theta, self.seen_before, z)
            self.seen_after = self.seen_before.copy()
        self.count += 1
        state = (self.theta, self.multipliers, self.Z, self.seen_before, self.seen_after, self.S)
        _sweep_tasks(self.grams, design.start, self.swept, state, K, gains, free_gains, passes)


def cheapest_sweeps(rows: Observations) -> type[KernelSweeps]:
    design = rows.design
    few = (
        design.n_rows <= LARGEST_MATRIX and design.n_rows**2 < 2 * design.n_entries * design.n_tasks
    )
    return GramSweeps if few else KernelSweeps


@compiled
def _catch_up(
    gram: Array, first: int, end: int, left: int, right: int, theta: Array, seen: Array, z: Array
) -> None:
    """Bring z[left:right] up to date with theta[first:end]."""
    z = z[left:right]
    for i in range(first, end):
        change = theta[i] - seen[i]
        if change != 0.0:
            seen[i], products = theta[i], gram[i, left:right]
            for k in range(len(z)):
                z[k] += change * products[k]


@compiled
def _sweep_tasks(
    grams: tuple[Array, Array],
    start: Array,
    rows: SweptRows,
    state: tuple[Array, Array, Array, Array, Array, Array],
    K: Array,
    gains: Array,
    free_gains: Array,
    passes: int,
) -> None:
    (gram, rough), (table, c, _, free, orders, n_free) = grams, rows
    target, low, high = table[:3]
    theta, multipliers, Z, seen_before, seen_after, S = state
    for t in range(len(K)):
        _catch_up(rough, start[t], start[t + 1], 0, start[t + 1], theta, seen_before, Z[t])
    for t in range(len(K)):
        first, end = start[t], start[t + 1]
        f, own = np.zeros(end - first), Z[t, first:end].copy()
        for s in range(len(K)):
            z, weight = Z[s, first:end], K[t, s]
            for k in range(len(f)):
                f[k] += weight * z[k]
        sums = free_sums(rows, first, end, theta)
        for sweep in range(passes):
            for i in orders[sweep % len(orders), first:end]:
                now, q = f[i - first] + gains[t] * (own[i - first] - Z[t, i]), gains[t] * gram[i, i]
                for k in range(len(sums)):
                    now += free[i, k] * (multipliers[t, k] + free_gains[t] * sums[k])
                    q += free_gains[t] * free[i, k] ** 2
                shape, old = row_shape(table, i), theta[i] / c[i]
                moved = c[i] * coordinate_step(
                    shape, target[i], low[i], high[i], old, now, c[i] * q
                )
                change, products = moved - theta[i], gram[i, first:end]
                theta[i] = moved
                for k in range(len(sums)):
                    sums[k] += change * free[i, k]
                for k in range(len(own) if change != 0.0 else 0):
                    own[k] += change * products[k]
            for k in range(n_free):
                multipliers[t, k] += free_gains[t] * sums[k]
        _catch_up(rough, first, end, end, len(theta), theta, seen_after, Z[t])
        for s in range(t + 1):
            z, product = Z[s, first:end] if s < t else own, 0.0
            for k in range(len(z)):
                product += theta[first + k] * z[k]
            S[s, t] = S[t, s] = product
