"""When to certify an iterate, for a method whose iterations cost less than a certificate."""

from functools import cached_property

import numpy as np

from mtlcvx.problem.origin import Origin
from mtlcvx.solvers import tuning


class Schedule:
    """Now and then, and whenever the residual suggests that the goal is met.

    A residual has the units of the root of the objective, whose size the ``origin`` gives.
    """

    def __init__(self, origin: Origin) -> None:
        self.count, self.next_count, self.last_count = 0, tuning.FIRST_CERTIFICATE, 0
        # The gap is modelled as a power of the residual, through the last two certificates.
        self.origin, self.gap, self.power = origin, 1.0, 1.0

    @cached_property
    def residual(self) -> float:
        """That at the last certificate."""
        return np.sqrt(tuning.FIRST_RESIDUAL * self.origin.loss_scale)

    def due(self, residual: float | None, goal: float) -> bool:
        if residual is None:
            return False
        self.count += 1
        waited, fall = self.count - self.last_count, tuning.GOAL_SHARE * goal / self.gap
        if residual <= self.residual * fall ** (1 / self.power):
            return waited > self.count // tuning.CERTIFICATE_SHARE or self.count >= self.next_count
        # A gap seldom falls faster than the residual's square, so until then a look is wasted.
        possible = residual <= self.residual * tuning.SQUARE_SLACK * fall**0.5
        return self.count >= self.next_count and (possible or waited >= tuning.LONGEST_WAIT)

    def record(self, residual: float | None, gap: float) -> None:
        least, most = tuning.CERTIFICATE_SPACING
        self.last_count = self.count
        self.next_count = self.count + min(max(self.count // 2, least), most)
        if residual and 0 < gap < np.inf:
            if residual < self.residual / 2:
                power = np.log(self.gap / gap) / np.log(self.residual / residual)
                self.power = min(max(power, 1.0), 2.0)
            self.residual, self.gap = residual, gap
