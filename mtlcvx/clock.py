"""The time limit of the current solve, for steps that are too long to wait for."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_deadline: ContextVar[float] = ContextVar("deadline", default=inf)


class OutOfTime(Exception):
    """Raised by `check`, and caught by whoever can carry on without the abandoned step."""


@contextmanager
def limited(seconds: float) -> Iterator[None]:
    """Set the deadline, unless an earlier one is in force."""
    token = _deadline.set(min(time.perf_counter() + seconds, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def remaining() -> float:
    return _deadline.get() - time.perf_counter()


def check() -> None:
    if remaining() < 0:
        raise OutOfTime
