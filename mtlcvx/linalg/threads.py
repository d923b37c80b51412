"""A solve's threads: BLAS is held to one, and long loops over tasks get as many as it had.

So whatever limits BLAS, such as threadpoolctl, OMP_NUM_THREADS or joblib, limits those loops too.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

MOST_THREADS = 8  # The loops wait for memory, so more would not help.

_n_threads: ContextVar[int] = ContextVar("n_threads", default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def taken_from_blas() -> Iterator[None]:
    # A library that was built without threads always says one.
    allowed = max((library.num_threads for library in _blas().lib_controllers), default=1)
    token = _n_threads.set(min(allowed, MOST_THREADS))
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _n_threads.reset(token)


def for_each(count: int, work: Callable[[int], object]) -> None:
    """Call ``work`` on each number below ``count``. No thread outlives the call."""
    numbers = iter(range(count))

    def take_turns() -> None:
        for number in numbers:
            work(number)

    with ThreadPoolExecutor(_n_threads.get()) as pool:  # The context holds NumPy's error state.
        others = [pool.submit(copy_context().run, take_turns) for _ in range(_n_threads.get() - 1)]
        take_turns()
        for other in others:
            other.result()
