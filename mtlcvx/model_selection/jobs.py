"""Running jobs through joblib, on whichever backend is active."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

Result = TypeVar("Result")


def run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    progress: bool | None,
    title: str,
) -> list[Result]:
    """``function(*job)`` for each job, in order. Warnings reach the caller from any worker.

    With ``progress=None`` the bar shows only on a terminal or in a notebook.
    """
    if effective_n_jobs(n_jobs) == 1:
        outcomes: Any = ((function(*job), []) for job in jobs)
    else:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator")
        outcomes = parallel(delayed(_in_worker)(function, job) for job in jobs)
    hidden = None if progress is None else not progress
    results = []
    for result, caught in tqdm(outcomes, title, len(jobs), leave=False, disable=hidden):
        results.append(result)
        for warning in caught:
            warnings.warn(warning, stacklevel=3)
    return results


def _in_worker(function: Callable[..., Result], job: tuple[Any, ...]) -> tuple[Result, list[Any]]:
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        return function(*job), [warning.message for warning in caught]
