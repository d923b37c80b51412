"""The loss's prox under shrunk intercepts: the tasks' own proxes, and then a step in their mean."""

from typing import Any

from mtlcvx.arrays import Array
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.mean_level import MeanLevel
from mtlcvx.solvers.splitting.douglas_rachford import LossProx
from mtlcvx.solvers.splitting.row_prox import RowProx, Start


class WithMeanLevel(LossProx):
    def __init__(self, kind: type[RowProx], rows: Observations, start: Start) -> None:
        assert rows.shrinkage is not None
        self.level = MeanLevel(rows, start.W if start.W.any() else None, start.intercept)
        self.tasks, self.m, self.risk = kind(self.level.rows, start), self.level.m, rows.shrinkage
        self.prepare, self.duals = self.tasks.prepare, self.tasks.duals  # type: ignore[method-assign]

    def __call__(self, centre: Array) -> Array:
        W = self.tasks(centre)
        self.m = self.level.stepped(self.tasks.theta)
        return W

    def state(self) -> list[Array]:
        return [self.m, *self.tasks.state()]

    def units(self) -> list[Any]:
        return [self.level.unit, *self.tasks.units()]

    def resume(self, state: list[Array]) -> None:
        self.m, *own = state
        self.tasks.resume(own)
        if not own:  # Then theta is a function of the weights and of m, and must follow it.
            self.tasks.theta = self.tasks.theta.copy()
            self.tasks.theta[self.risk.prior_rows] += self.risk.prior.c * (self.m - self.level.m)
        self.level.move_to(self.m)
