"""What a method is: a generator of iterates that knows nothing of stopping.

It is a function of the problem and a starting `Iterate` (or None) that yields once an iteration.
It yields an `Iterate`, or a `Deferred` one if its iterations are so cheap that certifying each
would be a waste.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from mtlcvx.certificate import Iterate
from mtlcvx.problem import Problem


class Deferred(NamedTuple):
    """An iterate that is built only if needed, and then before the method goes on.

    ``residual`` is anything that falls with the gap. ``gap`` is the relative gap itself, if the
    method can estimate it. Without either, the iterate is needed only when a limit is reached.
    """

    build: Callable[[], Iterate]
    residual: float | None = None
    gap: float = np.inf


Method: TypeAlias = Callable[[Problem, Iterate | None], Iterator[Iterate | Deferred]]


class Stage(NamedTuple):
    """A method, and how many iterations it gets before the next one takes over."""

    name: str
    method: Method
    budget: float = np.inf
    patience: float = np.inf  # Iterations allowed without the gap falling.
    step_seconds: float = 0.0  # An estimate. A step that would overrun the time limit is not begun.
