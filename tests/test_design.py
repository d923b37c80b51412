"""The products with X, beside their definitions."""

import numpy as np
import pytest
from scipy import sparse

from cases import make_data
from mtlcvx import formulations
from mtlcvx.linalg.dense_blocks import CHUNK
from mtlcvx.linalg.design import Design


@pytest.mark.parametrize("n_features", [1, 2, 3, 4, 5, 20])
@pytest.mark.parametrize("shared", [False, True])
def test_gram_matrices(n_features, shared):
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 3], [CHUNK + 7, 1, 40])
    X = rng.normal(size=(50 if shared else len(task), n_features))
    row, h = rng.integers(len(X), size=len(task)), rng.random(len(task))
    expected = np.einsum("ti,ij,ik->tjk", h * (task == np.c_[:4]), X[row], X[row])
    np.testing.assert_allclose(Design(X, row, task, 4).grams(h), expected, atol=1e-10)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("least", [3.0, np.linspace(0, 6, 200)], ids=["one", "by feature"])
@pytest.mark.parametrize("n_rows", [20, 60], ids=["shared", "own"])
def test_large_correlations_are_the_large_rows_of_U(storage, least, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 200)) * (rng.random((n_rows, 200)) < 0.1)
    design = Design(storage(X), np.arange(60) % n_rows, np.arange(60) // 20, 3)
    U = design.correlate(theta := rng.normal(size=60))
    features, rows = design.large_correlations(theta, least)
    assert 10 < len(features) < 190
    np.testing.assert_array_equal(features, np.flatnonzero(np.abs(U).sum(axis=1) > least))
    np.testing.assert_allclose(rows, U[features])


def test_the_row_of_a_prior_lies_beside_its_task():
    problem = formulations.l21(make_data(), 0.1, fit_intercept="shrunk", intercept_strength=1.0)
    design = problem.observations.design
    assert (np.diff(design.blocks.place) == 1).all()  # Otherwise each product would copy X.
    np.testing.assert_array_equal(design.columns, design.X[design.row].T)
