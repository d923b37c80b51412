"""The one way that inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk. Sums may be reordered; NaN keeps its meaning."""
    loop = numba.njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
    # With no writable folder, each process compiles for itself. NUMBA_DISABLE_JIT leaves no cache.
    with suppress(RuntimeError, AttributeError):
        loop.enable_caching()
    return loop
