"""The sweeps of `KernelSweeps`, from the Gram matrix of the rows.

With many small tasks, each feature is shared by many of them, and one pass over an N x N
matrix is cheaper than gathering the features.
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.losses import coordinate_step
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.sweeps import KernelSweeps, Rows

LARGEST_GRAM = 6_000  # Rows: 430 MB, with its copy.
REFRESH = 25  # Sweeps between exact computations of Z.


class GramSweeps(KernelSweeps):
    """Keeps Z[s, i] = x_i . u_s.

    A sweep needs the new u_s at the rows of later tasks, and the old u_s at the others. Each
    part of Z remembers the theta that it stands for, and is updated by the rows that changed.
    Memory traffic sets the pace, so those updates read a single-precision copy: their error
    shrinks with the changes, and is cleared now and then.
    """

    passes = 4

    def _allocate(self) -> None:
        design = self.rows.design
        self.grams = design.row_gram, design.row_gram.astype(np.float32)
        self.count = 0

    def _load(self) -> None:
        """The next sweep brings Z up to date."""

    def _sweep(
        self, rows: Rows, K: Array, gains: Array, intercept_gains: Array, passes: int
    ) -> None:
        design, self.S = self.rows.design, np.empty_like(self.S)
        if self.count % REFRESH == 0:
            self.Z, self.seen_before = np.zeros((len(K), design.n_rows)), np.zeros(design.n_rows)
            for z, first, end in zip(self.Z, design.start, design.start[1:], strict=False):
                _catch_up(design.row_gram, first, end, 0, len(z), self.theta, self.seen_before, z)
            self.seen_after = self.seen_before.copy()
        self.count += 1
        state = (self.theta, self.intercept, self.Z, self.seen_before, self.seen_after, self.S)
        _sweep_tasks(self.grams, design.start, rows, state, K, gains, intercept_gains, passes)


def cheapest_sweeps(rows: Observations) -> type[KernelSweeps]:
    design = rows.design
    few = design.n_rows <= LARGEST_GRAM and design.n_rows**2 < 2 * design.n_entries * design.n_tasks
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
    rows: Rows,
    state: tuple[Array, Array, Array, Array, Array, Array],
    K: Array,
    gains: Array,
    intercept_gains: Array,
    passes: int,
) -> None:
    (gram, rough), (code, y, c, _, orders) = grams, rows
    theta, intercept, Z, seen_before, seen_after, S = state
    for t in range(len(K)):
        _catch_up(rough, start[t], start[t + 1], 0, start[t + 1], theta, seen_before, Z[t])
    for t in range(len(K)):
        first, end, gain = start[t], start[t + 1], intercept_gains[t]
        f, own = np.zeros(end - first), Z[t, first:end].copy()
        for s in range(len(K)):
            z, weight = Z[s, first:end], K[t, s]
            for k in range(len(f)):
                f[k] += weight * z[k]
        total = 0.0
        for i in range(first, end):
            total += theta[i]
        for sweep in range(passes):
            for i in orders[sweep % len(orders), first:end]:
                moved = f[i - first] + gains[t] * (own[i - first] - Z[t, i])
                moved += intercept[t] + gain * total
                stiffness = c[i] * (gains[t] * gram[i, i] + gain)
                moved = c[i] * coordinate_step(code, y[i], theta[i] / c[i], moved, stiffness)
                change, products = moved - theta[i], gram[i, first:end]
                theta[i] = moved
                total += change
                for k in range(len(own) if change != 0.0 else 0):
                    own[k] += change * products[k]
            intercept[t] += gain * total
        _catch_up(rough, first, end, end, len(theta), theta, seen_after, Z[t])
        for s in range(t + 1):
            z, product = Z[s, first:end] if s < t else own, 0.0
            for k in range(len(z)):
                product += theta[first + k] * z[k]
            S[s, t] = S[t, s] = product
