"""Which candidates of a grid to score, and which of them to choose."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy.special import stdtrit

from mtlcvx.arrays import Array
from mtlcvx.catalog import Params
from mtlcvx.model_selection.grids import Grid, Place, regularised
from mtlcvx.model_selection.jobs import progress_bar, run_jobs
from mtlcvx.model_selection.metrics import Metric, jackknife_error, mean_of_defined
from mtlcvx.model_selection.search import Fold, Trial
from mtlcvx.model_selection.splitting import NothingToScoreError
from mtlcvx.solution import Solution

TIE = 1e-10  # Scores that differ by less than this share differ only by rounding.
ONE_SIGMA = 0.8413  # The chance that a Gaussian is below its mean plus one standard deviation.
MOST_CACHED = 5_000_000  # The entries of X up to which every fold keeps its solver's caches.
MOST_KEPT = 5_000_000  # The entries of W up to which every fold keeps two answers to start from.


class Candidate(NamedTuple):
    params: Params
    trials: list[Trial]  # One per fold, or none if the candidate cannot be solved.


def score_all(
    grid: Grid, folds: list[Fold], n_jobs: int | None, progress: bool | None
) -> list[Candidate]:
    paths, skipped = regularised(folds[0].training, grid.paths())
    by_path = run_jobs(Fold.trials, list(product(folds, paths)), n_jobs, progress, "tuning")
    trials = [trial for path in by_path for trial in path]
    listed = [params for path in paths for params in path]
    scored = [Candidate(params, trials[k :: len(listed)]) for k, params in enumerate(listed)]
    return scored + [Candidate(params, []) for params in skipped]


def climb(
    grid: Grid, folds: list[Fold], n_jobs: int | None, progress: bool | None
) -> list[Candidate]:
    """Start inside the grid, and move to a better neighbour until there is none.

    A neighbour is tried fold by fold, and dropped as soon as it is clearly behind. Returns the
    candidates that were scored on every fold, in the order of the grid.
    """
    metric, best = folds[0].metric, grid.start()
    regularised(folds[0].training, [[grid.params(best)]])
    starts: list[Solution | None] = [None] * len(folds)
    scored: dict[Place, list[Trial]] = {}
    tried, place = set[Place](), best
    with progress_bar(None, "tuning", progress) as bar:
        while place not in tried:
            tried.add(place)
            trials, solutions = [], []
            for trial, solution in _fold_by_fold(folds, grid.params(place), starts, n_jobs):
                trials.append(trial)
                solutions.append(solution if solution.W.size <= MOST_KEPT else None)
                if scored and len(trials) < len(folds) and _behind(metric, trials, scored[best]):
                    break
            else:
                scored[place] = trials
                pair = sorted({place, best})
                if pair[_first_best([_score(metric, scored[each]) for each in pair])] == place:
                    best, starts = place, list(solutions)
            bar.update()
            place = next((p for p in _neighbours(best) if p not in tried and p in grid), best)
    return [Candidate(grid.params(place), scored[place]) for place in sorted(scored)]


def _neighbours(place: Place) -> Iterator[Place]:
    """Up to one step on the first axis, the overall strength, and up to two on one other.

    The other axes say how much is shared. More sharing wants less strength, so both must be able
    to move at once, and two neighbouring values of them often differ too little to show the way.
    """
    moves = product((0, -1, 1), range(1, max(len(place), 2)), (0, -1, 1, -2, 2))
    for first, axis, step in sorted(moves, key=lambda move: (abs(move[2]), abs(move[0]))):
        yield tuple(at + first * (k == 0) + step * (k == axis) for k, at in enumerate(place))


def _fold_by_fold(
    folds: list[Fold], params: Params, starts: list[Solution | None], n_jobs: int | None
) -> Iterator[tuple[Trial, Solution]]:
    """Solve as many folds at a time as there are workers, which changes no result."""
    jobs = [(fold, params, start) for fold, start in zip(folds, starts, strict=True)]
    size = effective_n_jobs(n_jobs)
    for k in range(0, len(jobs), size):
        results = run_jobs(Fold.trial, jobs[k : k + size], n_jobs, False, "")
        for fold in folds if folds[0].training.data.X.size > MOST_CACHED else ():
            fold.problem = None
        yield from results


def _behind(metric: Metric, trials: list[Trial], rival: list[Trial]) -> bool:
    """Whether it is worse on these folds by over one standard error, with a pair per task."""
    mine, theirs = (
        metric.scores([t.tally for t in each]) for each in (trials, rival[: len(trials)])
    )
    gains = metric.sign * (mine - theirs)
    gains = gains[~np.isnan(gains)]
    if (n := len(gains)) < 2:
        return False
    return bool(-gains.mean() > stdtrit(n - 1, ONE_SIGMA) * gains.std(ddof=1) / np.sqrt(n))


def _score(metric: Metric, trials: list[Trial]) -> float:
    if not trials:
        return np.nan
    return metric.sign * float(mean_of_defined(metric.scores([t.tally for t in trials])))


def _standard_error(metric: Metric, trials: list[Trial]) -> float:
    """A score pools the folds, so its spread comes from leaving out one fold at a time."""
    if len(trials) < 2:
        return np.nan
    others = (trials[:k] + trials[k + 1 :] for k in range(len(trials)))
    return float(jackknife_error(np.array([_score(metric, each) for each in others])))


def _first_best(scores: list[float] | Array) -> int:
    scores = np.nan_to_num(scores, nan=-np.inf)
    return int(np.argmax(scores >= scores.max() - TIE * abs(scores.max())))


def choose(
    candidates: list[Candidate], metric: Metric, one_standard_error: bool
) -> tuple[int, pd.DataFrame]:
    """The position of the chosen candidate, and a table of them all."""
    scores = np.array([_score(metric, each.trials) for each in candidates])
    errors = np.array([_standard_error(metric, each.trials) for each in candidates])
    if np.isnan(scores).all():
        raise NothingToScoreError(
            "No task has enough rows of each class, or enough different targets, to be scored "
            "in any fold. Use fewer folds, another scoring or fixed parameters."
        )
    best = _first_best(scores)
    if one_standard_error:
        if np.isnan(errors[best]):
            raise ValueError("The one-standard-error rule needs scores on at least two folds.")
        # Whatever the parameters mean, the most regularised candidate fits its own rows least.
        near = np.flatnonzero(scores >= scores[best] - errors[best])
        losses = [sum(trial.training_loss for trial in candidates[k].trials) for k in near]
        best = int(near[_first_best(losses)])
    table = pd.DataFrame([each.params for each in candidates])
    return best, table.assign(score=scores, standard_error=errors)
