"""Douglas-Rachford splitting for  min_W L(W) + sum_k R_k(W)  (Eckstein and Bertsekas, 1992).

Term k keeps Z_k = W_k + U_k / rho_k, where U_k is its share of the dual variable:

    W_k  = the prox of R_k / rho_k at Z_k
    W    = argmin L(W) + sum_k rho_k / 2 ||W - (2 W_k - Z_k)||^2
    Z_k += W - W_k

This is ADMM, written as a fixed-point iteration so that Anderson acceleration applies to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.solvers import tuning
from mtlcvx.solvers.anderson import Anderson
from mtlcvx.solvers.balancing import Balance
from mtlcvx.solvers.splitting.consensus import Node


class LossProx(ABC):
    """The second line: minimise ``L(W) + rho / 2 ||W - centre||^2``.

    A prox that is not exact keeps a ``state``, which is extrapolated with the penalty's.
    """

    def prepare(self, rho: Any) -> None:  # noqa: B027
        """Take in rho: a number, or a column with one for each feature."""

    @abstractmethod
    def __call__(self, centre: Array) -> Array: ...

    def state(self) -> list[Array]:
        return []

    def units(self) -> list[Any]:
        return []

    def resume(self, state: list[Array]) -> None:  # noqa: B027
        """Continue from an extrapolated `state`."""


class DouglasRachford:
    """Iterating yields the residual after each step. ``rho_factor`` is how far rho has adapted."""

    def __init__(
        self,
        penalty: Node,
        loss: LossProx,
        memory: int = tuning.SPLITTING_MEMORY,
        growth: float = tuning.ALLOWED_GROWTH,
    ) -> None:
        self.penalty, self.loss, self.leaves = penalty, loss, penalty.leaves
        self.balance, self.rho_factor = Balance(tuning.LIFT_ANCHOR), 1.0
        penalty.reflect()
        loss.prepare(penalty.rho)
        self.anderson = Anderson(self._state(), self._units(), memory, growth)

    def __iter__(self) -> Iterator[float]:
        review_at = 0
        for iteration in count():
            self.W = self.loss(self.penalty.centre)
            self.penalty.follow(self.W)
            following = self.anderson.next(self._state())
            yield self.anderson.residual_norm

            for leaf, Z in zip(self.leaves, following, strict=False):
                leaf.Z = Z
            self.loss.resume(following[len(self.leaves) :])
            self.penalty.reflect()
            if iteration >= review_at and self.leaves:
                review_at = iteration + max(tuning.REVIEW_SPACING, iteration // tuning.REVIEW_SHARE)
                self._review_rho()

    def _review_rho(self) -> None:
        variables = [(leaf.primal, leaf.dual, leaf.unit) for leaf in self.leaves]
        kernels = [own for own, leaf in zip(variables, self.leaves, strict=True) if leaf.is_kernel]
        ratio = self.balance.ratio(variables, self.rho_factor, kernels)
        factor = 1.0 if ratio is None else ratio**tuning.BALANCE_DAMPING
        factor = float(np.clip(factor, 1 / tuning.BALANCE_LIMIT, tuning.BALANCE_LIMIT))
        band = tuning.LIFT_BAND if kernels else tuning.RHO_BAND
        factor = 1.0 if 1 / band < factor < band else factor
        if sum(leaf.rescale() for leaf in self.leaves) or factor != 1:
            self.rho_factor *= factor
            for leaf in self.leaves:
                leaf.multiply_rho(factor)
            self.penalty.reflect()
            self.loss.prepare(self.penalty.rho)
            self.anderson.restart(self._state(), self._units())
            self.balance.mark(
                [(leaf.primal, leaf.dual, 1.0) for leaf in self.leaves], self.rho_factor
            )

    def _state(self) -> list[Array]:
        return [leaf.Z for leaf in self.leaves] + self.loss.state()

    def _units(self) -> list[Any]:
        return [leaf.unit for leaf in self.leaves] + self.loss.units()
