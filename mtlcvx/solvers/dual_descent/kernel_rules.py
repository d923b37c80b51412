"""How `dual_descent` moves the task kernel between sweeps, given S = U'U.

Each rule has a ``state`` matrix, which is extrapolated together with theta.
"""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.sparse_table import gram_root
from mtlcvx.penalties import Spectral, Witness
from mtlcvx.problem.observations import Observations

# S after a sweep from the current theta under the given kernel.
Probe = Callable[[Array], Array]


class KernelRule:
    """A kernel that does not move. Subclasses learn it."""

    patience = 100  # Iterations without progress before the steps are made more cautious.

    def __init__(self, K: Array, ridge: float = 0.0) -> None:
        self.K, self.ridge = K, ridge
        self.state = np.zeros((0, 0))
        self.step = 1.0  # In units of K for a unit of S.
        self.caution = 1.0

    def kernel(self) -> tuple[Array, Array]:
        """The kernel to sweep under, the ridge included, and the gains of the tasks."""
        K = self.with_ridge(self.K)
        return K, np.maximum(np.diag(K), 1e-6 * np.diag(K).max())

    def update(self, S: Array) -> None:
        """Move the state."""

    def tune(self, S: Array, probe: Probe) -> bool:
        """Choose the step again, and say whether it changed."""
        return False

    def answer(self) -> Callable[[], tuple[Array, Witness]]:
        """A function giving the current K of W = U K, and its witness."""
        K = self.K
        return lambda: (self.with_ridge(K), Witness())

    def with_ridge(self, K: Array) -> Array:
        """(ridge I + K^-1)^-1, for a K that may be singular."""
        return np.linalg.solve(np.eye(len(K)) + self.ridge * K, K) if self.ridge else K

    def own_share(self, root: Array) -> Array:
        """The part of U, or of any root of S, that the ridge leaves to the kernel's term."""
        if not self.ridge:
            return root
        return np.linalg.solve(np.eye(len(self.K)) + self.ridge * self.K, root.T).T


class SpectralRule(KernelRule):
    """Takes the kernel of the prox at W + shift U.

    With no shift this is the alternation between W and Omega, in which a lost direction never
    returns. The shift lets U bring it back.
    """

    patience = 12

    def __init__(self, term: Spectral, ridge: float, guess: Array, rows: Observations) -> None:
        self.spectrum, self.least_shift = term.spectrum(len(guess)), kernel_unit(rows)
        self.budget = rows.loss_at_zero / 2  # The most that an optimal kernel can cost.
        s, right = np.linalg.svd(guess)[1:]
        super().__init__((right.T * self.spectrum.best(s)) @ right, ridge)
        self.state, self.shift = self.K, 0.0

    def kernel(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.state)
        values = np.clip(values, self.spectrum.low, self.spectrum.high)
        if self.spectrum.total is not None:  # Extrapolation may have left the allowed set.
            values = self.spectrum.best(values)
        elif (cost := self.spectrum.price * values.sum()) > self.budget:
            values *= self.budget / cost
        self.K = (vectors * values) @ vectors.T
        K = self.with_ridge(self.K)
        least = 0.01 * self.shift / (1 + self.ridge * self.shift)
        return K, np.maximum(np.diag(K), least or 1.0)

    def update(self, S: Array) -> None:
        U = self.own_share(gram_root(S))
        # A large shift is fast near the optimum, and overshoots far from it.
        for shift in self.shift * np.array([1, 0.2, 0.02]):
            s, right = np.linalg.svd(U @ self.K + shift * U)[1:]
            self.state = (right.T * self.spectrum.best(s, shift)) @ right
            if np.linalg.norm(self.state - self.K) <= np.linalg.norm(self.K):
                break

    def tune(self, S: Array, probe: Probe) -> bool:
        size = np.trace(self.K) / len(S)
        shift = (5 * size + self.least_shift) / self.caution
        if 0.6 * self.shift < shift < 2 * self.shift:
            return False
        self.shift = shift
        self.step = (size + shift) / max(np.trace(S) / len(S), 1e-300)
        return True


def kernel_unit(rows: Observations) -> float:
    """The size of K at which the penalty is about as stiff as a squared loss."""
    return 1 / (rows.design.task_sums(rows.c * rows.design.row_squares).max() or 1.0)
