"""The largest of a few tangents to each row's loss.

Between two neighbouring tangents the model has one corner, so it is a sum of pinball losses.
"""

from dataclasses import dataclass

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses import DualForm, Loss
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.solvers import tuning
from mtlcvx.solvers.loss_models.model import Model, Units

SAME_SLOPE = 1e-12


@dataclass(frozen=True, eq=False)
class Pinballs(Loss):
    """max(q r, (q - 1) r) for r = y - f, with a q in [0, 1] for each row."""

    q: Array

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(self.q * (y - f), (self.q - 1) * (y - f))

    def derivative(self, y: Array, f: Array) -> Array:
        return (f > y) - self.q

    def dual_form(self, y: Array) -> DualForm:
        return DualForm(y, self.q - 1, self.q)


class TangentModel(Model):
    """``points`` has a row for each tangent. Two of them enclose the minimum, and always stay."""

    def __init__(self, risk: Risk, f: Array, units: Units) -> None:
        super().__init__(risk, f, units)
        self.at_minimum, size = risk.minimisers(), units.prediction
        self.points = np.stack([f - size, f, f + size])

    def risk_and_rows(self) -> tuple[Risk, Array]:
        points = np.sort(np.vstack([self.points, *self.at_minimum]), axis=0)
        theta = np.stack([self.risk.theta_at(f) for f in points]).T
        values = np.stack([self.risk.values(f) for f in points]).T
        left, right, jump = theta[:, :-1], theta[:, 1:], -np.diff(theta)
        row, k = np.nonzero(jump > SAME_SLOPE * np.maximum(np.abs(left), np.abs(right)))
        start, width, jump = points[k, row], np.diff(points, axis=0)[k, row], jump[row, k]
        rise = (
            np.diff(values)[row, k] + right[row, k] * width
        )  # Of the left point over the right line.
        corner = start + np.clip(-rise / jump, 0.0, width)
        # Each pinball's slopes enclose zero, and together they rise as the tangents' do.
        q = np.clip(left[row, k] / jump, 0.0, 1.0)
        return Pinballs(q).risk(Rows(corner, jump, self.risk.rows.task[row])), row

    def move(self, step: Array, length: float) -> None:
        answer = self.f + step
        super().move(step, length)
        # A tangent on either side too narrows the next interval faster than bisection would.
        distances = np.abs(self.points - answer)
        near = distances.min(axis=0) / tuning.TANGENT_REFINEMENT
        if len(self.points) > tuning.MOST_TANGENTS:
            kept = np.argsort(np.where(self._is_repeated(), np.inf, distances), axis=0)
            self.points = np.take_along_axis(self.points, kept[: tuning.MOST_TANGENTS], axis=0)
        self.points = np.vstack([self.points, answer - near, answer + near])

    def _is_repeated(self) -> Array:
        """Which tangents are the same line as an earlier one."""
        theta = np.stack([self.risk.theta_at(f) for f in self.points])
        return np.stack([(theta[:k] == own).any(axis=0) for k, own in enumerate(theta)])
