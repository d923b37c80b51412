"""How `dual_descent` moves the task kernel between sweeps, given S = U'U.

Each rule has a ``state`` matrix, which is extrapolated together with theta.
"""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.feature_table import gram_root
from mtlcvx.observations import Observations
from mtlcvx.penalties import FixedKernel, LearnedKernel, Spectral, Witness
from mtlcvx.solvers.structure import KernelPenalty, psd_part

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
        self.spectrum, self.least_shift = term.spectrum(len(guess)), _kernel_unit(rows)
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


class DavisYinRule(KernelRule):
    """Three-operator splitting: the psd cone, the other constraints, and the gradient -S/2.

    Each step costs one eigendecomposition, with no inner loop to project.
    """

    def __init__(
        self, term: LearnedKernel, ridge: float, start: Witness, n_tasks: int, size: float
    ) -> None:
        K = term.feasible_kernel(size * np.eye(n_tasks)) if start.kernel is None else start.kernel
        super().__init__(K, ridge)
        self.term, self.basis = term, term.tied_basis(n_tasks)
        self.state, self.boxed, self.multipliers = K, K, start.multipliers
        self.tuned, self.size = False, np.trace(K) / n_tasks
        # With a diagonal that can move, K can collapse, and the gradient grows as it does.
        tilt = np.diag(np.diag(K) * np.linspace(0.3, 0.6, n_tasks))
        moved = (np.diag(term.kernel_prox(K + sign * tilt, 0.0) - K) for sign in (1, -1))
        self.pinned = max(np.abs(change).max() for change in moved) <= 1e-6 * self.size
        self.tunings, self.curvature = 0, 0.0
        self.landmark: tuple[Array, Array] | None = None
        noise = np.random.default_rng(0).standard_normal(K.shape)
        self.stiffest = 1 + noise + noise.T

    def kernel(self) -> tuple[Array, Array]:
        self.K = psd_part(self.state, self.basis)
        raised = self.K + np.diag(np.maximum(np.diag(self.boxed) - np.diag(self.K), 0.0))
        K = self.with_ridge(raised)
        return K, np.maximum(np.diag(K), 1e-2 * self.size / (1 + self.ridge * self.size))

    def update(self, S: Array) -> None:
        reflected = 2 * self.K - self.state + self.step * self._own(S) / 2
        self.boxed = self.term.kernel_prox(reflected, self.step)
        self.multipliers = (reflected - self.boxed) / self.step
        self.state = self.state + self.boxed - self.K

    def tune(self, S: Array, probe: Probe) -> bool:
        size = self.size = max(np.trace(self.boxed) / len(S), self.size / 10)
        gradient = self._own(S) / 2
        typical = max(2 * np.trace(gradient) / len(S), 1e-100) / size
        self.tunings += 1
        if self.tunings in (1, 2) or self.tunings % 4 == 0:
            self.curvature = self._curvature(S, probe, size)
        curvature = self.curvature
        step = 1.5 / max(curvature, 0.05 * typical) if self.pinned else 1 / max(curvature, typical)
        step /= self.caution
        for _ in range(0 if self.pinned else 400):  # No step may halve the kernel.
            after = self.term.kernel_prox(self.K + step * gradient, step)
            if np.trace(after) >= min(np.trace(self.K), len(S) * size) / 2:
                break
            step /= 2
        # The step also trades the kernel's progress for its multiplier's. Keep the two level.
        multiplier = (self.state - self.K) / self.step
        if self.landmark is not None:
            moved = np.linalg.norm(self.K - self.landmark[0])
            turned = np.linalg.norm(multiplier - self.landmark[1])
            if moved > 0 and turned > 0:
                # Short steps slow the kernel, which asks for shorter ones. The sizes anchor them.
                sizes = 0.2 * np.linalg.norm(self.K) / np.linalg.norm(multiplier)
                step = min(step, np.sqrt(self.step * np.sqrt(sizes * moved / turned)))
        self.landmark = self.K, multiplier
        if self.tuned and self.step / 1.4 < step < 1.4 * self.step:
            return False
        if self.tuned:
            self.state = self.K + (self.state - self.K) * (step / self.step)
        elif self.multipliers is not None:
            self.state = self.K + step * (self._own(S) / 2 - self.multipliers)
        self.step, self.tuned = step, True
        return True

    def _curvature(self, S: Array, probe: Probe, size: float) -> float:
        """How fast the gradient turns along the entries that are free to move: a power method."""
        movable = (np.abs(self.boxed) > 1e-9 * size) | (not self.tuned)
        np.fill_diagonal(movable, not self.pinned)
        base, curvature = self.kernel()[0], 0.0
        for _ in range(2):
            direction = self.stiffest * movable
            if not direction.any():
                break
            direction /= np.linalg.norm(direction)
            nudge = self.with_ridge(self.K + 1e-4 * size * direction) - self.with_ridge(self.K)
            response = self._own(S - probe(base + nudge)) / (2e-4 * size)
            curvature = float(np.linalg.norm(response * movable))
            self.stiffest = response / curvature if curvature > 0 else self.stiffest
        return curvature

    def _own(self, S: Array) -> Array:
        return self.own_share(self.own_share(S).T)

    def answer(self) -> Callable[[], tuple[Array, Witness]]:
        K, multipliers = self.K, self.multipliers

        def build() -> tuple[Array, Witness]:
            kernel = self.term.feasible_kernel(K)
            return self.with_ridge(kernel), Witness(kernel=kernel, multipliers=multipliers)

        return build


def kernel_rule(
    penalty: KernelPenalty, guess: Array, start: Witness, rows: Observations
) -> KernelRule:
    """``guess`` is a T x T matrix with about the Gram matrix of the optimal W."""
    term, ridge, n_tasks = penalty.term, penalty.ridge, len(guess)
    if isinstance(term, Spectral):
        return SpectralRule(term, ridge, guess, rows)
    if isinstance(term, LearnedKernel):
        # The unit matters where the constraints leave the size of K open.
        return DavisYinRule(term, ridge, start, n_tasks, 10 * _kernel_unit(rows))
    if isinstance(term, FixedKernel):
        precision, Q = term.directions(n_tasks)
        return KernelRule((Q / (precision + ridge)) @ Q.T)
    return KernelRule(np.eye(n_tasks) / ridge)


def _kernel_unit(rows: Observations) -> float:
    """The size of K at which the penalty is about as stiff as a squared loss."""
    return 1 / (rows.design.task_sums(rows.c * rows.design.row_squares).max() or 1.0)
