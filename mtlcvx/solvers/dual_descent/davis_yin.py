"""The step in a kernel whose entries are constrained, as ASAP-MT's E."""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import LearnedKernel, Witness
from mtlcvx.solvers.dual_descent.kernel_rules import KernelRule, Probe
from mtlcvx.solvers.structure import psd_part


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
        self.size = max(np.trace(self.boxed) / len(S), self.size / 10)
        self.tunings += 1
        if self.tunings <= 2 or self.tunings % 4 == 0:  # Each estimate costs two sweeps.
            self.curvature = self._curvature(S, probe)
        gradient = self._own(S) / 2
        step = min(self._stable_step(gradient), self._level_step())
        if self.tuned and self.step / 1.4 < step < 1.4 * self.step:
            return False
        # The state is K plus the step times the psd cone's multiplier, which must not change.
        if self.tuned:
            self.state = self.K + (self.state - self.K) * (step / self.step)
        elif self.multipliers is not None:
            self.state = self.K + step * (gradient - self.multipliers)
        self.step, self.tuned = step, True
        return True

    def _stable_step(self, gradient: Array) -> float:
        """The longest step that the curvature allows."""
        typical = max(2 * np.trace(gradient) / len(gradient), 1e-100) / self.size
        if self.pinned:
            return 1.5 / max(self.curvature, 0.05 * typical) / self.caution
        step = 1 / max(self.curvature, typical) / self.caution
        least_trace = min(np.trace(self.K), len(gradient) * self.size) / 2
        for _ in range(400):  # No step may halve the kernel.
            if np.trace(self.term.kernel_prox(self.K + step * gradient, step)) >= least_trace:
                break
            step /= 2
        return step

    def _level_step(self) -> float:
        """The step trades the kernel's progress for its multiplier's. Keep the two level."""
        multiplier = (self.state - self.K) / self.step
        landmark, self.landmark = self.landmark, (self.K, multiplier)
        if landmark is None:
            return np.inf
        moved, turned = (
            np.linalg.norm(self.K - landmark[0]),
            np.linalg.norm(multiplier - landmark[1]),
        )
        if not (moved > 0 and turned > 0):
            return np.inf
        # Short steps slow the kernel, which then asks for shorter ones. The sizes anchor them.
        sizes = 0.2 * np.linalg.norm(self.K) / np.linalg.norm(multiplier)
        return float(np.sqrt(self.step * np.sqrt(sizes * moved / turned)))

    def _curvature(self, S: Array, probe: Probe) -> float:
        """How fast the gradient turns along the entries that are free to move: a power method."""
        movable = (np.abs(self.boxed) > 1e-9 * self.size) | (not self.tuned)
        np.fill_diagonal(movable, not self.pinned)
        base, curvature = self.kernel()[0], 0.0
        for _ in range(2):
            direction = self.stiffest * movable
            if not direction.any():
                break
            direction /= np.linalg.norm(direction)
            nudge = self.with_ridge(self.K + 1e-4 * self.size * direction) - self.with_ridge(self.K)
            response = self._own(S - probe(base + nudge)) / (2e-4 * self.size)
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
