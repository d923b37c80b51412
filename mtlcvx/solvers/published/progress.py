"""The true gap, which the repaired algorithms steer by and stop on."""

import numpy as np

from mtlcvx.certificate import Best, Iterate
from mtlcvx.problem import Problem

PATIENCE = 300


class Progress(Best):
    """The best bounds so far, and whether they are still closing."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.idle = 0  # Offers since the gap last fell by a tenth.
        self._offers, self._milestone = 0, np.inf

    def offer(self, iterate: Iterate) -> None:
        super().offer(iterate)
        self._offers, self.idle = self._offers + 1, self.idle + 1
        if self.gap < 0.9 * self._milestone:
            self._milestone, self.idle = self.gap, 0

    @property
    def stalled(self) -> bool:
        """Whether the gap is rounding error, or has been idle for over half of the run."""
        return self.within(1e-13) or self.idle > max(PATIENCE, self._offers / 2)
