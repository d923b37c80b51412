"""A weighted squared loss with the slope and the curvature that each row's loss has at f."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import Squared
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.solvers import tuning
from mtlcvx.solvers.loss_models.model import Model, Units

WINDOW = 1e-6  # Of a typical prediction: the step of a finite difference.


class QuadraticModel(Model):
    needs_line_search = True

    def __init__(self, risk: Risk, f: Array, units: Units) -> None:
        super().__init__(risk, f, units)
        probe = f + units.prediction * np.random.default_rng(0).standard_normal(len(f))
        self.is_blind = float(np.mean(self._curvatures(probe) > 0)) < tuning.FEW_CURVED

    def risk_and_rows(self) -> tuple[Risk, Array]:
        theta = self.risk.theta_at(self.f)
        # Where the loss is straight, the model's minimum must still not lie absurdly far away.
        least = np.abs(theta) / (tuning.FARTHEST_TARGET * self.units.prediction)
        least = np.maximum(least, tuning.LEAST_WEIGHT * self.units.curvature)
        weights = np.maximum(self._curvatures(self.f), least)
        rows = Rows(self.f + theta / weights, weights, self.risk.rows.task)
        return Squared().risk(rows), np.arange(len(theta))

    def _curvatures(self, f: Array) -> Array:
        window = WINDOW * self.units.prediction
        return (self.risk.theta_at(f - window) - self.risk.theta_at(f + window)) / (2 * window)
