"""How `dual_descent` moves the task kernel between sweeps, given S = U'U.

Each rule iterates on a symmetric matrix Z, which is extrapolated together with theta.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.sparse_table import gram_root
from mtlcvx.penalties import Witness
from mtlcvx.penalties.spectral import Spectrum
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.units import kernel_unit

# S after a sweep from the current theta under the given kernel.
Probe = Callable[[Array], Array]


class LargeRows(NamedTuple):
    """The rows of U of the `LargeColumns`. They are in S, and they move steeply with the kernel."""

    under: Callable[[Array], Array]  # As a function of the kernel, the ridge included.
    step: float  # They are about W (K + step)^-1, for a W that hardly moves.


class KernelRule:
    """A kernel that does not move. Subclasses learn it."""

    patience = tuning.KERNEL_PATIENCE  # Iterations without progress before the steps are damped.

    def __init__(self, K: Array, ridge: float = 0.0) -> None:
        self.K, self.ridge = K, ridge
        self.Z = np.zeros((0, 0))
        self.step = 1.0  # In units of K for a unit of S.
        self.damping = 1.0

    @cached_property
    def _triangle(self) -> tuple[Array, Array]:
        """The places of Z's upper triangle, and where each entry of Z is among them."""
        upper, place = np.flatnonzero(np.triu(np.ones(self.Z.shape))), np.zeros(self.Z.shape, int)
        place.flat[upper] = np.arange(len(upper))
        return upper, np.maximum(place, place.T)

    @property
    def state(self) -> Array:
        """Z as a vector, which has Z's length once it is multiplied by `state_units`."""
        return self.Z.take(self._triangle[0])

    @state.setter
    def state(self, entries: Array) -> None:
        self.Z = entries.take(self._triangle[1])

    @property
    def state_units(self) -> Array:
        return np.sqrt(2 - np.eye(len(self.Z)).take(self._triangle[0]))

    def kernel(self) -> tuple[Array, Array]:
        """The kernel to sweep under, the ridge included, and the gains of the tasks."""
        K = self.with_ridge(self.K)
        return K, np.maximum(np.diag(K), tuning.LEAST_GAIN * np.diag(K).max())

    def update(self, S: Array, large: LargeRows | None) -> None:
        """Move Z."""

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

    def own_share(self, root: Array, K: Array | None = None) -> Array:
        """The part of U, or of any root of S, that the ridge leaves to the kernel's term."""
        if not self.ridge:
            return root
        K = self.K if K is None else K
        return np.linalg.solve(np.eye(len(K)) + self.ridge * K, root.T).T


class RidgeRule(KernelRule):
    """A multiple of the identity, kept as one number."""

    def __init__(self, variance: float, n_tasks: int) -> None:
        super().__init__(np.array(variance))
        self.gains = np.full(n_tasks, variance)

    def kernel(self) -> tuple[Array, Array]:
        return self.K, self.gains


class SpectralRule(KernelRule):
    """Takes the kernel of the prox at W + shift U.

    With no shift this is the alternation of Argyriou, Evgeniou and Pontil (2008), in which a lost
    direction never returns. The shift lets U bring it back.
    """

    patience = tuning.SPECTRAL_PATIENCE

    def __init__(self, spectrum: Spectrum, ridge: float, guess: Array, rows: Observations) -> None:
        self.spectrum, self.least_shift = spectrum, kernel_unit(rows)
        self.budget = rows.origin.loss_scale / 2  # The most that an optimal kernel can cost.
        s, right = np.linalg.svd(guess)[1:]
        super().__init__((right.T * self.spectrum.best(s)) @ right, ridge)
        self.Z, self.shift = self.K, 0.0

    def kernel(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.Z)
        values = np.clip(values, self.spectrum.low, self.spectrum.high)
        if self.spectrum.total is not None:  # Extrapolation may have left the allowed set.
            values = self.spectrum.best(values)
        elif (cost := self.spectrum.price * values.sum()) > self.budget:
            values *= self.budget / cost
        self.K = (vectors * values) @ vectors.T
        K = self.with_ridge(self.K)
        # A task whose weights vanish on the hinge's corner has nothing else to steady its theta.
        share = min(tuning.LEAST_LEARNED_GAIN * self.damping**2, 1.0)
        least = share * self.shift / (1 + self.ridge * self.shift)
        return K, np.maximum(np.diag(K), least or 1.0)

    def update(self, S: Array, large: LargeRows | None) -> None:
        if large:
            rows = large.under(self.with_ridge(self.K))
            S = S - rows.T @ rows
        U = self.own_share(gram_root(S))
        # A large shift is fast near the optimum, and overshoots far from it.
        for shift in self.shift * np.array(tuning.SHIFT_BACKTRACKS):
            V = U @ self.K + shift * U
            self.Z = self._joint_kernel(V, shift, large) if large else self._prox_kernel(V, shift)
            if np.linalg.norm(self.Z - self.K) <= np.linalg.norm(self.K):
                break

    def _prox_kernel(self, V: Array, shift: float) -> Array:
        s, right = np.linalg.svd(V, full_matrices=False)[1:]
        return (right.T * self.spectrum.best(s, shift)) @ right

    def _joint_kernel(self, V: Array, shift: float, large: LargeRows) -> Array:
        """The same with more rows, which bear only a small shift. So it takes several steps."""
        K, step, identity = self.K, min(large.step, shift), np.eye(len(V))
        for _ in range(tuning.JOINT_KERNEL_STEPS):
            usual = np.linalg.solve(K + shift * identity, V.T).T
            U = np.vstack([usual, self.own_share(large.under(self.with_ridge(K)), K)])
            K = self._prox_kernel(U @ K + step * U, step)
        return K

    def tune(self, S: Array, probe: Probe) -> bool:
        size = np.trace(self.K) / len(S)
        shift = (tuning.SPECTRAL_SHIFT * size + self.least_shift) / self.damping
        if tuning.SHIFT_BAND[0] * self.shift < shift < tuning.SHIFT_BAND[1] * self.shift:
            return False
        self.shift = shift
        self.step = (size + shift) / max(np.trace(S) / len(S), 1e-300)
        return True
