"""What the non-convex baselines share: their result, their stopping rule and their restarts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

import numpy as np

from mtlcvx.arrays import Array, require_counts, require_non_negative
from mtlcvx.data import TaskData


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalFit:
    """Where an alternation ended. The problem is not convex, so there is no lower bound.

    Attributes
    ----------
    intercept : one a task; zeros where none is fitted
    tasks : the task labels, in the order of W's columns
    history : the objective after each round of the best restart
    settled : whether that restart stopped improving before ``max_iter``
    """

    intercept: Array
    tasks: Array
    objective: float
    history: Array = field(default_factory=lambda: np.zeros(0))
    settled: bool = False

    @property
    def W(self) -> Array:
        """The D x T weights."""
        raise NotImplementedError

    def predict(self, data: TaskData) -> Array:
        """``x . w_t + b_t`` for each observation of ``data``, whose tasks must all be known."""
        return data.predict(self.W, self.intercept, self.tasks)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(objective={self.objective:.9g}, rounds={len(self.history)}, "
            f"settled={self.settled}, no certificate)"
        )


Fit = TypeVar("Fit", bound=LocalFit)


def best_of(
    rounds: Callable[[int, np.random.Generator], Iterator[Fit]],
    restarts: int,
    seed: int | None,
    max_iter: int,
    tol: float,
) -> Fit:
    """Run ``rounds(restart, rng)`` for each restart, and keep the fit of least objective."""
    require_counts(restarts=restarts, max_iter=max_iter)
    require_non_negative(tol=tol)
    generators = enumerate(np.random.default_rng(seed).spawn(restarts))
    fits = (_descend(rounds(restart, rng), max_iter, tol) for restart, rng in generators)
    return min(fits, key=lambda fit: fit.objective)


def _descend(rounds: Iterator[Fit], max_iter: int, tol: float) -> Fit:
    fit = next(rounds)
    history = [fit.objective]
    for better in islice(rounds, max_iter - 1):
        fall = fit.objective - better.objective
        if fall > 0:  # At the end, a convex step's own tolerance can exceed its gain.
            fit = better
            history.append(fit.objective)
        if fall <= tol * fit.objective:
            return replace(fit, history=np.array(history), settled=True)
    return replace(fit, history=np.array(history))
