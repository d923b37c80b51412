"""A large X is multiplied where it lies, without a copy."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mtlcvx.linalg import dense_blocks, design, threads


def test_products_in_place_equal_those_on_a_copy(monkeypatch):
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 3], [1300, 5, 40])  # One has no rows.
    X, W, h = rng.normal(size=(len(task), 3)), rng.normal(size=(3, 4)), rng.random(len(task))

    def products():
        rows = design.Design(X, np.arange(len(task)), task, 4)
        return (rows.predict(W), rows.correlate(h), rows.grams(h)), "blocks" in vars(rows)

    expected, copied = products()
    monkeypatch.setattr(dense_blocks, "LARGE", 0)
    monkeypatch.setattr(dense_blocks, "LONG_TASK", 0)
    with threadpool_limits(2), threads.taken_from_blas():
        found, copied_again = products()
    assert copied and not copied_again
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-11)


@pytest.mark.parametrize("allowed", [1, 2])
def test_tasks_get_the_threads_that_blas_was_allowed(allowed):
    meeting, seen = threading.Barrier(allowed, timeout=60), {}

    def work(number):
        meeting.wait()  # It passes only if that many calls are under way together.
        seen[number] = threading.get_ident(), np.geterr()["over"]

    before = threading.active_count()
    with threadpool_limits(allowed), threads.taken_from_blas(), np.errstate(over="raise"):
        threads.for_each(4, work)
    assert sorted(seen) == [0, 1, 2, 3]
    assert [state for _, state in set(seen.values())] == ["raise"] * allowed
    assert threading.active_count() == before
