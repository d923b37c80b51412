"""Running jobs through joblib, on whichever backend is active."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Result = TypeVar("Result")


def run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    progress: bool | None,
    title: str,
) -> list[Result]:
    """``function(*job)`` for each job, in order. Warnings reach the caller from any worker.

    With ``progress=None`` the bar shows only on a terminal.
    """
    if effective_n_jobs(n_jobs) == 1:
        results: Iterator[Result] = (function(*job) for job in jobs)
    else:
        results = _in_parallel(function, jobs, n_jobs)
    if progress is False:  # Even a hidden bar takes time to set up.
        return list(results)
    return list(progress_bar(results, title, progress, len(jobs)))


def progress_bar(items: Any, title: str, progress: bool | None, total: int | None = None) -> tqdm:
    return tqdm(
        items, title, total, leave=False, disable=None if progress is None else not progress
    )


def _in_parallel(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Result]:
    # The multiprocessing backend returns all its results at once, so its bar moves only then.
    one_by_one = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if one_by_one else "list")
    with threadpool_limits(1):
        for result, caught in parallel(delayed(_run)(function, job, os.getpid()) for job in jobs):
            for warning in caught:
                warnings.warn(warning, stacklevel=2)
            yield result


def _run(
    function: Callable[..., Result], job: tuple[Any, ...], caller: int
) -> tuple[Result, list[Any]]:
    if os.getpid() == caller:  # A thread shares the caller's limits and warnings already.
        return function(*job), []
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        return function(*job), [warning.message for warning in caught]
