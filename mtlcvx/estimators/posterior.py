"""How well a mixed model's weights are known: the Gaussian at the mode of their posterior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlcvx.arrays import Array, Matrix
from mtlcvx.estimators.marginal_likelihood import Columns, MixedModel
from mtlcvx.linalg.arrowhead import Covariances


@dataclass(frozen=True, eq=False)
class Posterior:
    """The ``covariances`` of the weights of ``columns``. Their last block is for a new task.

    Attributes
    ----------
    dispersion : as in `MixedModel`
    """

    columns: Columns
    covariances: Covariances
    dispersion: float

    @classmethod
    def of(cls, model: MixedModel) -> Posterior:
        (within, gains, mean), dispersion = model.system.inverse, model.dispersion
        within = np.concatenate([within, [np.diag(1 / model.system.ridges.deviations)]])
        gains = np.concatenate([gains, 0 * gains[:1]])
        covariances = Covariances(dispersion * within, gains, dispersion * mean)
        return cls(model.columns, covariances, dispersion)

    def deviation_directions(self) -> tuple[Array, Array]:
        """W and b for K imaginary tasks. A standard normal mix of them is a task's deviation."""
        constant, centre, mix, n_slopes = self.columns
        spreads = np.sqrt(self.covariances.within[-1].diagonal())
        W = np.pad(mix[:, :n_slopes], [(0, 0), (1, 0)]) * spreads
        return W, np.pad([constant * spreads[0]], (0, n_slopes)) - centre @ W

    def variances(self, X: Matrix, task: Array) -> Array:
        """Of each row's linear predictor. Any task but the fitted ones counts as new."""
        task = np.where(task < len(self.covariances.within), task, -1)
        return self.covariances.of_predictions(self.columns.of(X), task)

    def to_arrays(self) -> dict[str, Any]:
        return self.columns._asdict() | self.covariances._asdict() | {"dispersion": self.dispersion}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Posterior:
        parts: Any = {name: part if part.ndim else part.item() for name, part in arrays.items()}
        columns = Columns._make(parts[name] for name in Columns._fields)
        covariances = Covariances._make(parts[name] for name in Covariances._fields)
        return cls(columns, covariances, parts["dispersion"])
