"""The choice of a splitting method's penalty parameter rho, which is one over its step.

A large rho moves the dual variable U quickly and the primal one slowly. Convergence is fastest
when W and U / rho travel equally far, as in residual balancing (He, Yang and Wang, 2000).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtlcvx.arrays import Array

AT_REST = 1e-26  # A squared move this small, beside the squared size, is rounding error.
LEAST_MOVE = 1e-8  # Of the squared dual move: what a primal variable at rest counts as.

Variables = tuple[Array, Array, Any]  # A primal variable, its dual over rho, and their unit.


class Balance:
    """Compares how far the variables have moved since the last checkpoint.

    A kernel converges fastest when it is about ``anchor`` times as large as its dual variable.
    """

    def __init__(self, anchor: float) -> None:
        self.anchor = anchor
        self.checkpoint: list[tuple[Array, Array]] | None = None

    def mark(self, variables: Sequence[Variables], rho: float) -> None:
        self.checkpoint = [(primal, rho * dual) for primal, dual, _ in variables]

    def ratio(
        self, variables: Sequence[Variables], rho: float, kernels: Sequence[Variables] = ()
    ) -> float | None:
        """The dual move over the primal one: the factor on rho that would level them.

        None at the first call, and at rest. A kernel under a large rho barely moves, which would
        call for a larger rho still. So ``kernels`` also count by their sizes.
        """
        checkpoint = self.checkpoint
        self.mark(variables, rho)
        if checkpoint is None:
            return None
        primal_move = dual_move = size = 0.0
        for (primal, dual, unit), (old, old_dual) in zip(variables, checkpoint, strict=True):
            primal_move += _squared((primal - old) * unit)
            dual_move += _squared((dual - old_dual / rho) * unit)
            size += _squared((primal + dual) * unit)
        if primal_move + dual_move <= AT_REST * size:
            return None
        ratio = np.sqrt(dual_move / max(primal_move, LEAST_MOVE * dual_move))
        for primal, dual, _ in kernels:
            if primal.any():
                sizes = self.anchor * np.linalg.norm(dual) / np.linalg.norm(primal)
                ratio = np.sqrt(ratio * sizes)
        return float(ratio)


def _squared(matrix: Array) -> float:
    return float(np.vdot(matrix, matrix))
