"""The loss's prox on wide or sparse data: a few passes of dual coordinate descent."""

from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled
from mtlcvx.linalg.sparse_table import Layout, row_add
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers import tuning
from mtlcvx.solvers.free_columns import FreeColumns
from mtlcvx.solvers.splitting.row_prox import RowProx, Start
from mtlcvx.solvers.sweeps import SweptRows, descend_task
from mtlcvx.solvers.units import theta_units


class CoordinateDescent(RowProx):
    """Each call continues from the last theta."""

    exact = False

    def __init__(self, rows: Observations, start: Start) -> None:
        super().__init__(rows, start)
        self.free = FreeColumns(rows, start.free_features)
        self.multipliers = self.free.multipliers(start.W, start.intercept)
        self.swept, design = SweptRows.of(self.free), self.free.rows.design
        self.layout = layout = design.layout
        self.entry_row = np.repeat(np.arange(design.n_rows), np.diff(layout.entry_start))
        first_pair = layout.pair_start[design.task[self.entry_row]]
        self.entry_feature = layout.pair_feature[first_pair + layout.entry_column]

    @staticmethod
    def seconds(rows: Observations) -> float:
        return tuning.DESCENT_ENTRY * rows.design.n_entries

    def prepare(self, rho: Any) -> None:
        # In the units that make every rho 1, this is a ridge problem around the centre.
        super().prepare(rho)
        self.scale = np.sqrt(self.rho)[:, None]
        values = self.layout.entry_value / self.scale[self.entry_feature, 0]
        self.scaled_layout = self.layout._replace(entry_value=values)
        squares = np.bincount(self.entry_row, values**2, len(self.theta)).astype(float)
        self.swept, self.gains = self.swept._replace(squares=squares), self.free.gains(squares)

    def __call__(self, centre: Array) -> Array:
        W = np.ascontiguousarray(centre * self.scale)
        self.theta, self.multipliers = (
            self.rows.risk.into_domain(self.theta),
            self.multipliers.copy(),
        )
        state = self.theta, W, self.multipliers
        _descend_tasks(self.scaled_layout, self.swept, state, self.gains, tuning.DESCENT_PASSES)
        W /= self.scale
        W[self.free.features], self.intercept = self.free.weights(self.multipliers)
        return W

    def state(self) -> list[Array]:
        return [self.theta, self.multipliers]

    def units(self) -> list[Any]:
        free_squares = self.gains[self.rows.design.task] * (self.free.columns**2).sum(axis=1)
        return [
            theta_units(self.rows, self.swept.squares + free_squares),
            self.gains[:, None] ** -0.5,
        ]

    def resume(self, state: list[Array]) -> None:
        self.theta, self.multipliers = state


@compiled
def _descend_tasks(
    layout: Layout, rows: SweptRows, state: tuple[Array, Array, Array], gains: Array, passes: int
) -> None:
    theta, W, multipliers = state
    resting = np.zeros(len(theta), np.bool_)
    for t in range(W.shape[1]):
        features = layout.pair_feature[layout.pair_start[t] : layout.pair_start[t + 1]]
        w = np.empty(len(features))
        for k in range(len(w)):
            w[k] = W[features[k], t]
        for i in range(layout.row_start[t], layout.row_start[t + 1]):
            row_add(layout, i, theta[i], w)
        descend_task(layout, rows, t, theta, w, multipliers[t], 1.0, gains[t], (0, passes), resting)
        for k in range(len(w)):
            W[features[k], t] = w[k]
