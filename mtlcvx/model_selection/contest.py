"""The default model's second stage: a learned covariance against the ridge, on held-out rows.

The covariance's strength is a multiple of the ridge's. After each fold, the multiple walks downhill
in the loss on all the rows held out so far. So a fold usually fits only three multiples.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.estimators.training import Training, rows_counted
from mtlcvx.model_selection.search import folds, reweighted
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
from mtlcvx.solvers.solve import solve

MULTIPLES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
WEAK_MULTIPLES = (0.03, 0.01, 1e-3, 1e-5, 1e-7)  # Tried if 0.1 wins, or if the classes separate.
# The leads that they need, in standard errors. A lead that rests on k rows is at most sqrt(k). So
# two outliers cannot decide, nor a few rows near the boundary make the probabilities extreme.
LEAD, WEAK_LEAD = 1.5, 3.0
SMALL_GAIN = 0.02  # The share of the loss that a learned covariance must save.
# No further fold is fitted after enough rows, or after a few if the gain is small.
FEW_HELD_OUT, ENOUGH_HELD_OUT = 100, 5_000


@dataclass(eq=False)
class _Fold:
    """The ``losses`` of its ``held`` observations, by multiple. None stands for the ridge."""

    training: Training
    held: Array
    ridge: Params
    alpha: float
    losses: dict[float | None, Array] = field(default_factory=dict)


class Contest:
    """The folds and their losses, each computed when it is first needed.

    Parameters
    ----------
    tune : gives a fold the ridge's parameters, and the covariance's alpha. Strengths from all the
        rows would flatter either model on the held-out ones
    common : the single alpha and beta from all the rows. The multiples are of this beta
    options : those of `solve`
    """

    def __init__(
        self,
        training: Training,
        splits: list[Any],
        tune: Callable[[Training], tuple[Params, float]],
        common: Params,
        options: Params,
    ) -> None:
        self.training, self.tune, self.common, self.options = training, tune, common, options
        self.whole = training.unpenalised(average=False)
        self._begun: list[_Fold] = []
        self._waiting = folds(training, splits, new_tasks=True) if splits else iter(())
        self._last: tuple[_Fold, Problem, Solution] | None = None

    def winner(self, separates: bool) -> Params | None:
        """The parameters of a learned covariance, if one predicts clearly better than the ridge."""
        best = self._challenge(None, MULTIPLES, LEAD, reach=1)
        if separates or best == MULTIPLES[-1]:  # Here the loss may be flat before it falls.
            best = self._challenge(best, WEAK_MULTIPLES, WEAK_LEAD, reach=len(WEAK_MULTIPLES))
        return None if best is None else self._covariance(best)

    def _challenge(
        self, holder: float | None, rivals: tuple[float, ...], lead: float, reach: int
    ) -> float | None:
        """The best rival if it leads by ``lead`` standard errors, and otherwise the holder."""
        best, wins, used = 1, False, []
        for fold in self._folds():
            used.append(fold)
            c = np.hstack([self.whole.weights[each.held] for each in used])
            to_beat = self._losses(used, holder)
            for _ in rivals:
                near, before = range(len(rivals))[max(best - reach, 0) : best + reach + 1], best
                best = min(near, key=lambda k: c @ self._losses(used, rivals[k]))
                if best == before:
                    break
            gain, error = _mean_and_error(to_beat - self._losses(used, rivals[best]), c)
            small = SMALL_GAIN * np.average(to_beat, weights=c)
            wins, hopeless = gain > max(lead * error, small), gain + error < small
            if (hopeless and len(c) >= FEW_HELD_OUT) or len(c) >= ENOUGH_HELD_OUT:
                break
        return rivals[best] if wins else holder

    def _folds(self) -> Iterator[_Fold]:
        yield from self._begun
        task = self.training.data.task_index
        for counts, held in self._waiting:
            training = reweighted(self.training, counts)
            # A task that is held out whole says nothing of the deviations.
            trained = np.bincount(task, training.observed_weights) > 0
            if (scored := held & (self.whole.weights > 0) & trained[task]).any():
                self._begun.append(_Fold(training, scored, *self.tune(training)))
                yield self._begun[-1]

    def _losses(self, used: list[_Fold], multiple: float | None) -> Array:
        for fold in reversed(used):
            if multiple not in fold.losses:
                solution = self._solve(fold, multiple)
                f = self.whole.data.predict(solution.W, solution.intercept)
                weighted = self.whole.risk.values(f)
                fold.losses[multiple] = weighted[fold.held] / self.whole.weights[fold.held]
        return np.hstack([fold.losses[multiple] for fold in used])

    def _solve(self, fold: _Fold, multiple: float | None) -> Solution:
        """Only the same fold's last fit is a fair start: another fold's saw the held-out rows."""
        params = self._covariance(multiple) | {"alpha": fold.alpha} if multiple else fold.ridge
        problem, start = fold.training.problem(params), None
        if self._last and self._last[0] is fold:
            problem, start = self._last[1].with_penalty(problem.penalty), self._last[2]
        self._last = fold, problem, solve(problem, warm_start=start, **self.options)
        return self._last[2]

    def _covariance(self, multiple: float) -> Params:
        return self.common | {"beta": multiple * self.common["beta"], "learn_covariance": True}


def _mean_and_error(values: Array, weights: Array) -> tuple[float, float]:
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    return mean, np.sqrt(variance / rows_counted(weights))
