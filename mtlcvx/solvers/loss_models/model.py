"""What the iteration asks of a model of the loss."""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.risk import Risk
from mtlcvx.problem.observations import Observations


class Units(NamedTuple):
    """For each row, the typical curvature of its weighted loss, and size of its prediction."""

    curvature: Array
    prediction: Array

    @classmethod
    def of(cls, rows: Observations) -> "Units":
        origin, task = rows.origin, rows.design.task
        size = np.sqrt(origin.prediction_squares / (rows.c.sum() or 1.0))
        return cls(rows.c * origin.curvatures[task], np.full(len(task), size))

    def only(self, kept: Array) -> "Units":
        return Units(self.curvature[kept], self.prediction[kept])


class Model:
    """A tabulated risk is its own model. Subclasses approximate one near the predictions f."""

    needs_line_search = False
    needs_exact_answers = False  # Whether the gap falls only as the root of the models' gaps.
    is_blind = False  # Whether this kind of model can tell nothing about this risk.

    def __init__(self, risk: Risk, f: Array, units: Units) -> None:
        self.risk, self.f, self.units = risk, f, units

    def risk_and_rows(self) -> tuple[Risk, Array]:
        """A tabulated risk, and which prediction each of its rows takes, in increasing order."""
        return self.risk, np.arange(len(self.f))

    def move(self, step: Array, length: float) -> None:
        """The model's answer was ``f + step``, and the next f is ``f + length * step``."""
        self.f = self.f + length * step
