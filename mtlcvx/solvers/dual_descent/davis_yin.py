"""The step in a kernel whose entries are constrained, as ASAP-MT's E.

This is three-operator splitting (Davis and Yin, 2017, Algorithm 1), for the psd cone, the other
constraints with the cost, and a smooth term whose gradient is -S / 2:

    K     = the psd part of Z
    K_box = the prox of the cost and the other constraints at 2 K - Z + step * S / 2
    Z    += relaxation * (K_box - K)
"""

from collections.abc import Callable

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.psd import LinearisedPart, psd_part
from mtlcvx.penalties import LearnedKernel, Witness
from mtlcvx.solvers import tuning
from mtlcvx.solvers.balancing import Balance
from mtlcvx.solvers.dual_descent.kernel_rules import KernelRule, LargeRows, Probe


class DavisYinRule(KernelRule):
    """An update costs one eigendecomposition, with no inner loop to project.

    The constraints often settle more slowly than theta, so ``n_steps`` steps may share one S and
    one linearisation of the psd part, which is exact at a fixed point.
    """

    def __init__(
        self,
        term: LearnedKernel,
        ridge: float,
        start: Witness,
        n_tasks: int,
        size: float,
        n_steps: int,
    ) -> None:
        K = term.feasible_kernel(size * np.eye(n_tasks)) if start.kernel is None else start.kernel
        super().__init__(K, ridge)
        self.term, self.basis, self.n_steps = term, term.tied_basis(n_tasks), n_steps
        self.Z, self.K_box, self.multipliers = K, K, start.multipliers
        self.tuned, self.size = False, np.trace(K) / n_tasks
        # With a diagonal that can move, K can collapse, and the gradient grows as it does.
        tilt = np.diag(np.diag(K) * np.linspace(0.3, 0.6, n_tasks))
        moved = (np.diag(term.kernel_prox(K + sign * tilt, 0.0) - K) for sign in (1, -1))
        self.fixed_diagonal = max(np.abs(change).max() for change in moved) <= 1e-6 * self.size
        self.tunings, self.curvature = 0, 0.0
        self.balance = Balance(tuning.KERNEL_ANCHOR)
        noise = np.random.default_rng(0).standard_normal(K.shape)
        self.top_direction = 1 + noise + noise.T

    def kernel(self) -> tuple[Array, Array]:
        self._project()
        raised = self.K + np.diag(np.maximum(np.diag(self.K_box) - np.diag(self.K), 0.0))
        K = self.with_ridge(raised)
        return K, np.maximum(
            np.diag(K), tuning.LEAST_LEARNED_GAIN * self.size / (1 + self.ridge * self.size)
        )

    def _project(self) -> None:
        if self.n_steps == 1:  # Then the eigenvectors of one sign are enough.
            self.K = psd_part(self.Z, self.basis)
        else:
            self.linearised = LinearisedPart(self.Z, self.basis)
            self.K = self.linearised.exact

    def update(self, S: Array, large: LargeRows | None) -> None:
        pull = self.step * self._own(S) / 2
        allowed = 2 - tuning.STABLE_STEP / self.n_steps / 2  # By a step of this length.
        relaxation = min(allowed, tuning.MOST_KERNEL_RELAXATION)
        for done in range(self.n_steps):
            K = self.linearised(self.Z) if done else self.K
            reflected = 2 * K - self.Z + pull
            self.K_box = self.term.kernel_prox(reflected, self.step)
            self.Z = self.Z + relaxation * (self.K_box - K)
        self.multipliers = (reflected - self.K_box) / self.step

    def tune(self, S: Array, probe: Probe) -> bool:
        self.size = max(np.trace(self.K_box) / len(S), self.size / 10)
        self.tunings += 1
        if (
            self.tunings <= 2 or self.tunings % tuning.PROBE_EVERY == 0
        ):  # Each estimate costs two sweeps.
            self.curvature = self._curvature(S, probe)
        gradient = self._own(S) / 2
        step = min(self._stable_step(gradient) / self.n_steps, self._balanced_step())
        if self.tuned and 1 / tuning.STEP_BAND < step / self.step < tuning.STEP_BAND:
            return False
        # Z is K plus the step times the psd cone's multiplier, which must not change.
        if self.tuned:
            self.Z = self.K + (self.Z - self.K) * (step / self.step)
        elif self.multipliers is not None:
            self.Z = self.K + step * (gradient - self.multipliers)
        self.step, self.tuned = step, True
        if self.n_steps > 1:  # Z has moved from where it was linearised.
            self._project()
        return True

    def _stable_step(self, gradient: Array) -> float:
        """The longest step that the curvature allows."""
        typical = max(2 * np.trace(gradient) / len(gradient), 1e-100) / self.size
        if self.fixed_diagonal:
            return (
                tuning.STABLE_STEP
                / max(self.curvature, tuning.LEAST_CURVATURE * typical)
                / self.damping
            )
        step = 1 / max(self.curvature, typical) / self.damping
        least_trace = min(np.trace(self.K), len(gradient) * self.size) / 2
        for _ in range(400):  # No step may halve the kernel.
            if np.trace(self.term.kernel_prox(self.K + step * gradient, step)) >= least_trace:
                break
            step /= 2
        return step

    def _balanced_step(self) -> float:
        """The step trades the kernel's progress for its multiplier's. Keep the two level."""
        variables = [(self.K, self.Z - self.K, 1.0)]
        ratio = self.balance.ratio(variables, 1 / self.step, kernels=variables)
        return self.step / np.sqrt(ratio) if ratio else np.inf

    def _curvature(self, S: Array, probe: Probe) -> float:
        """How fast the gradient turns along the entries that are free to move: a power method."""
        movable = (np.abs(self.K_box) > 1e-9 * self.size) | (not self.tuned)
        np.fill_diagonal(movable, not self.fixed_diagonal)
        base, curvature = self.kernel()[0], 0.0
        for _ in range(2):
            direction = self.top_direction * movable
            if not direction.any():
                break
            direction /= np.linalg.norm(direction)
            length = tuning.PROBE_SIZE * self.size
            nudge = self.with_ridge(self.K + length * direction) - self.with_ridge(self.K)
            response = self._own(S - probe(base + nudge)) / (2 * length)
            curvature = float(np.linalg.norm(response * movable))
            self.top_direction = response / curvature if curvature > 0 else self.top_direction
        return curvature

    def _own(self, S: Array) -> Array:
        return self.own_share(self.own_share(S).T)

    def answer(self) -> Callable[[], tuple[Array, Witness]]:
        K, multipliers = self.K, self.multipliers

        def build() -> tuple[Array, Witness]:
            kernel = self.term.feasible_kernel(K)
            return self.with_ridge(kernel), Witness(kernel=kernel, multipliers=multipliers)

        return build
