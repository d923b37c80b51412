"""A large X is multiplied where it lies, without a copy."""

import numpy as np

from mtlcvx.linalg import dense_blocks, design


def test_products_in_place_equal_those_on_a_copy(monkeypatch):
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 3], [1300, 5, 40])  # One has no rows.
    X, W, h = rng.normal(size=(len(task), 3)), rng.normal(size=(3, 4)), rng.random(len(task))

    def products():
        rows = design.Design(X, np.arange(len(task)), task, 4)
        return (rows.predict(W), rows.correlate(h), rows.grams(h)), "blocks" in vars(rows)

    expected, copied = products()
    monkeypatch.setattr(dense_blocks, "LARGE", 0)
    monkeypatch.setattr(dense_blocks, "LONG_TASK", 0)
    found, copied_again = products()
    assert copied and not copied_again
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-11)
