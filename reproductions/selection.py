"""The protocol of both papers: fit on training rows, choose on validation rows, test once."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from mtlcvx import Problem, Solution, TaskData, solve
from mtlcvx.arrays import Array

Parameters = dict[str, float]
Fits = Iterable[tuple[Parameters, Any]]  # Each fit is a Solution, or a baseline's LocalFit.
Metric = Callable[[Array, Array], float]


def accuracy(y: Array, f: Array) -> float:
    return float(np.mean((f > 0) == (y > 0)))


def auc(y: Array, f: Array) -> float:
    """The Mann-Whitney statistic, in which a tie counts half."""
    ranks = rankdata(f)[y > 0]
    return float((ranks.mean() - (len(ranks) + 1) / 2) / np.sum(y < 0))


@dataclass
class Outcome:
    """One method on one split: what validation chose, its test scores, and what the search took."""

    scores: Array  # On each task's test rows.
    parameters: Parameters = field(default_factory=dict)
    objective: float = np.nan
    task_matrix: Array | None = None
    gaps: list[float] = field(default_factory=list)  # Relative, of every certified fit in the grid.
    seconds: float = 0.0

    @property
    def score(self) -> float:
        return float(self.scores.mean())


Trial = dict[str, Outcome]  # By method.


@dataclass(frozen=True)
class Split:
    train: TaskData
    validation: TaskData
    test: TaskData
    metric: Metric = accuracy

    def scores(self, data: TaskData, f: Array) -> Array:
        tasks = (data.task_index == t for t in range(data.n_tasks))
        return np.array([self.metric(data.y[rows], f[rows]) for rows in tasks])

    def validate(self, fit: Any) -> float:
        return float(self.scores(self.validation, fit.predict(self.validation)).mean())

    def choose(self, fits: Fits) -> tuple[Any, Outcome]:
        """The first fit with the best mean validation score, and its outcome."""
        start, best, gaps = time.process_time(), -np.inf, []
        for parameters, fit in fits:
            score = self.validate(fit)
            if score > best:
                best, chosen, its_parameters = score, fit, parameters
            if isinstance(fit, Solution):
                gaps.append(fit.relative_gap)
        return chosen, Outcome(
            scores=self.scores(self.test, chosen.predict(self.test)),
            parameters=its_parameters,
            objective=chosen.objective,
            task_matrix=getattr(chosen, "task_matrix", None),
            gaps=gaps,
            seconds=time.process_time() - start,
        )

    def trial(self, methods: dict[str, Fits]) -> Trial:
        return {name: self.choose(fits)[1] for name, fits in methods.items()}

    def majority(self) -> Outcome:
        """Each task predicts the commoner class of its training rows."""
        votes = np.bincount(self.train.task_index, self.train.y)
        return Outcome(self.scores(self.test, votes[self.test.task_index]))


def grid(**values: Iterable[float]) -> list[Parameters]:
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def solve_each(
    formulate: Callable[..., Problem],
    points: Iterable[Parameters],
    tol: float,
    solver: Any = "auto",
) -> Iterator[tuple[Parameters, Solution]]:
    """Solve ``formulate(**point)`` for each point, starting from the answer before.

    The papers' algorithms start cold: they stop short, and `solve` would keep a better start.
    """
    solution = None
    for point in points:
        start = solution if solver == "auto" else None
        action = "always" if solver == "auto" else "ignore"
        with warnings.catch_warnings(action=action, category=ConvergenceWarning):
            solution = solve(formulate(**point), tol=tol, solver=solver, warm_start=start)
        yield point, solution
