"""A loss on a whole task, through its prox: Douglas-Rachford splitting in the predictions.

    p  = the prox of L / rho at Z
    f  = the answer under the model rho / 2 ||f - (2 p - Z)||^2
    Z += f - p

Each task's rho follows the curvature of its loss, for which the iteration is fastest. This is
ADMM on the constraint f = X W, as in Boyd et al. (2011).
"""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import Squared
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.solvers import tuning
from mtlcvx.solvers.anderson import Anderson
from mtlcvx.solvers.loss_models.model import Model, Units


class ProximalModel(Model):
    needs_exact_answers = True

    def __init__(self, risk: Risk, f: Array, units: Units) -> None:
        super().__init__(risk, f, units)
        self.rho, self.iteration, self.review_at = units.curvature, 0, 0
        self.Z = f - risk.theta_at(f) / self.rho
        self.anderson = Anderson([self.Z], [np.sqrt(self.rho)], tuning.SPLITTING_MEMORY)
        # Each task's last two, squared.
        self.residuals: tuple[Array, Array] = np.ones(len(f)), np.zeros(len(f))
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], len(f))

    def _theta(self, Z: Array) -> Array:
        """rho (p - Z), which is minus a subgradient at p."""
        return self.risk.dual_step(np.zeros(len(Z)), Z, self.risk.c / self.rho)

    def risk_and_rows(self) -> tuple[Risk, Array]:
        self.theta = self._theta(self.Z)
        if self.iteration >= self.review_at:
            self.review_at = self.iteration + 1 + self.iteration // tuning.REVIEW_SHARE
            self._review_rho()
        rows = Rows(self.Z + 2 * self.theta / self.rho, self.rho, self.risk.rows.task)
        return Squared().risk(rows), np.arange(len(self.Z))

    def move(self, step: Array, length: float) -> None:
        task, moved = self.risk.rows.task, self.f + step - self.theta / self.rho - self.Z
        self.residuals = self.residuals[1], np.bincount(task, self.risk.c * moved**2)[task]
        (self.Z,) = self.anderson.next([self.Z + moved])
        self.iteration += 1
        super().move(step, length)

    def _review_rho(self) -> None:
        # Under a curvature h, theta responds to a small change in Z by h / (h + rho) of rho.
        task = self.risk.rows.task
        probe = tuning.PROBE_SIZE * self.signs * np.sqrt(self.units.curvature / self.rho)
        probe *= self.units.prediction
        response = np.bincount(task, (self.theta - self._theta(self.Z + probe)) * probe)[task]
        share = np.clip(response / np.bincount(task, self.rho * probe**2)[task], 0.0, 1.0)
        limit = tuning.BALANCE_LIMIT
        rho = self.rho * np.clip(share / np.maximum(1 - share, 1 / limit), 1 / limit, limit)
        # A large rho makes the models hard to solve, so it rises only where progress is slow.
        slow = self.residuals[1] > tuning.FAST_RESIDUAL * self.residuals[0]
        rho = np.where(slow, rho, np.minimum(rho, self.rho))
        rho = np.clip(rho, *(end * self.units.curvature for end in tuning.MODEL_RHO_RANGE))
        if (np.abs(np.log(rho / self.rho)) > np.log(tuning.RHO_BAND)).any():
            self.Z, self.rho = self.Z + self.theta / self.rho - self.theta / rho, rho
            self.anderson.restart([self.Z], [np.sqrt(rho)])
