"""What the ways of taking the prox of a problem's loss have in common."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.problem.observations import Observations
from mtlcvx.solvers.splitting.douglas_rachford import LossProx


class Start(NamedTuple):
    W: Array
    intercept: Array
    theta: Array
    free_features: Array


class RowProx(LossProx):
    """The tasks are independent in the prox, which also finds their intercepts and theta."""

    exact: ClassVar[bool] = True  # Whether a call solves its problem, and not only improves on it.
    finds_mean: ClassVar[bool] = False  # That of shrunk intercepts.

    def __init__(self, rows: Observations, start: Start) -> None:
        self.rows, self.intercept, self.theta = rows, start.intercept.copy(), start.theta.copy()

    @staticmethod
    @abstractmethod
    def seconds(rows: Observations) -> float:
        """Roughly what a call takes."""

    def prepare(self, rho: Any) -> None:
        self.rho = np.full((self.rows.design.n_features, 1), rho, dtype=float).ravel()

    def duals(self) -> tuple[Array, Array]:
        """The intercepts and theta of the last call."""
        return self.intercept, self.theta
