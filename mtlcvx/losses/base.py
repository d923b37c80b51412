"""What a loss must say about itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.dual_form import DualForm
from mtlcvx.losses.risk import Risk, Rows
from mtlcvx.losses.row_risks import RowRisk, TabulatedRisk


class Loss:
    """A convex function of the prediction f, for each target y.

    A new loss defines `value` and `derivative`. It must be finite for every f and bounded
    below. One that also has a `dual_form` runs inside the compiled solvers.

    Attributes
    ----------
    classification : whether y holds two classes, which the loss sees as -1 and +1
    of_residual : whether the loss depends on y - f alone, so that y may be centred
    degree : the d with loss(a y, a f) = a^d loss(y, f), if there is one; y may then be rescaled
    log_odds : whether f is the log odds of the positive class, which gives probabilities
    scoring : the metric for held-out rows, if one suits the loss better than its own value
    exact : False if the loss's bounds rest on a conic solver's accuracy
    """

    classification = False
    of_residual = False
    degree: int | None = None
    log_odds = False
    scoring: str | None = None
    exact = True

    @property
    def name(self) -> str:
        return type(self).__name__

    def value(self, y: Array, f: Array) -> Array:
        """The loss of each row."""
        raise NotImplementedError(f"{type(self).__name__} has no value for a single row.")

    def derivative(self, y: Array, f: Array) -> Array:
        """For each row, the derivative in f, or any subgradient at a corner."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative for a single row.")

    def dual_form(self, y: Array) -> DualForm | None:
        """The conjugate, if it belongs to one of the families of `DualForm`."""
        return None

    def outside_domain(self, y: Array) -> tuple[Array, str]:
        """Which targets the loss cannot take, and in words what it needs."""
        return np.zeros(len(y), dtype=bool), "any number"

    def best_constant(self, mean: Array) -> Array | None:
        """The best constant prediction for targets of this mean, if the mean decides it."""
        return None

    def mean(self, f: Array) -> Array:
        """What a prediction f says about y: f itself, unless the loss has a link function."""
        return f

    def parameter_values(self) -> tuple[Any, ...]:
        """The present values of whatever may change in the loss after a `Problem` is built."""
        return ()

    def parts(self, tasks: Array) -> list[tuple[Loss, Any]]:
        """The plain losses that this one is made of, each with a mask of the tasks it covers."""
        return [(self, np.ones(len(tasks), dtype=bool))]

    def risk(self, rows: Rows) -> Risk:
        """The loss on given rows. A loss on a whole task defines this and nothing else."""
        form = self.dual_form(rows.y)
        return RowRisk(self, rows) if form is None else TabulatedRisk(self, rows, form)
