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
    """The result of a baseline that is not convex: a local minimum, with no lower bound.

    Attributes
    ----------
    intercept : array of shape (n_tasks,)
        The intercepts, or zeros if none were fitted.
    tasks : array
        The task labels, in the order of W's columns.
    objective : float
        The objective at this point.
    history : array
        The objective after each round of the best restart.
    settled : bool
        Whether that restart stopped improving before ``max_iter``.

    Examples
    --------
    >>> from mtlcvx import datasets, papers
    >>> fit = papers.shamo(datasets.make_two_groups().train, n_clusters=2, restarts=1)
    >>> fit.W.shape, fit.settled
    ((4, 8), True)
    """

    intercept: Array
    tasks: Array
    objective: float
    history: Array = field(default_factory=lambda: np.zeros(0))
    settled: bool = False

    @property
    def W(self) -> Array:
        """The weights, of shape (n_features, n_tasks)."""
        raise NotImplementedError

    def predict(self, data: TaskData) -> Array:
        """Predict new observations of the tasks that were fitted.

        Parameters
        ----------
        data : TaskData
            The observations. Their targets are not used.

        Returns
        -------
        array of shape (n_rows,)
            The linear predictions. Under a classification loss, their signs are the classes.

        Examples
        --------
        >>> import numpy as np
        >>> from mtlcvx import datasets, papers
        >>> tasks = datasets.make_two_groups()
        >>> fit = papers.shamo(tasks.train, n_clusters=2, restarts=1)
        >>> print(f"accuracy {np.mean(np.sign(fit.predict(tasks.test)) == tasks.test.y):.1f}")
        accuracy 0.9
        """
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
