"""A search tries the models that the user stated, and no others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mtlcvx
from mtlcvx import MTRLRegressorCV, MultiTaskRegressor, MultiTaskRegressorCV
from mtlcvx.penalties import L21, Ridge, TraceNorm
from site_tables import numbered, site_table

FEW = {"task_column": -1, "cv": 2}


@pytest.fixture(scope="module")
def table():
    X, y = site_table(12)
    return numbered(X), y


@pytest.mark.parametrize("name", ["fused", "temporal", "mean_regularized", "task_graph"])
@pytest.mark.parametrize(
    ("params", "grid"), [({}, {"alpha": [0.01, 0.1]}), ({"alpha": 0.1}, None)], ids=str
)
def test_stated_strengths_get_no_ridge(table, name, params, grid):
    params = params | ({"graph": 1 - np.eye(6)} if name == "task_graph" else {})
    search = MultiTaskRegressorCV(name, params, grid, **FEW).fit(*table)
    assert "ridge" not in search.cv_results_
    stated = params | {"alpha": search.best_params_["alpha"]}
    plain = MultiTaskRegressor(name, stated, task_column=-1, standardize=search.standardize)
    plain.set_params(fit_intercept="shrunk")
    assert search.objective_ == pytest.approx(plain.fit(*table).objective_)


def test_a_stated_term_is_searched_with_the_main_strength_alone(table):
    search = MultiTaskRegressorCV("temporal", grid={"l21": [0.01]}, **FEW).fit(*table)
    assert list(search.cv_results_) == ["alpha", "l21", "score", "standard_error"]
    search = MultiTaskRegressorCV("temporal", grid={"ridge": [0.01]}, **FEW).fit(*table)
    assert set(search.cv_results_["ridge"]) == {0.01}


@pytest.mark.parametrize(
    "search",
    [
        MTRLRegressorCV([0, 0.1], [0, 0.1], **FEW),
        *(
            MultiTaskRegressorCV(name, grid={"alpha": np.array([0, 1, 0.1])}, **FEW)
            for name in ("l21", "independent", "pooled", "fused")
        ),
        MultiTaskRegressorCV("dirty", {"beta": 0.1}, {"alpha": [0.1, 0]}, **FEW),
        MultiTaskRegressorCV(grid={"penalty": [L21(0.0), L21(0.1)]}, **FEW),
    ],
)
def test_an_unregularised_point_is_skipped(table, search):
    with pytest.warns(UserWarning, match="skips the 1 of its points with no regularisation"):
        scores = search.fit(*table).cv_results_["score"]
    assert scores.isna().tolist() == [False] * (len(scores) - 1) + [True]
    assert search.best_score_ == scores.max()
    assert search.converged_


def test_a_grid_needs_one_regularised_point(table):
    with pytest.raises(ValueError, match="no regularisation at any point"):
        MTRLRegressorCV(0, [0], **FEW).fit(*table)
    with pytest.raises(ValueError, match="alpha"):
        MultiTaskRegressorCV("l21", grid={"alpha": [0.1, -1]}, **FEW).fit(*table)


def test_a_grid_of_penalties_needs_no_formulation(table, tmp_path):
    penalties = [L21(9.0), Ridge(9.0), TraceNorm(0.1) + Ridge(0.01), Ridge(99.0)]
    search = MultiTaskRegressorCV(grid={"penalty": penalties}, **FEW).fit(*table)
    assert search.best_params_ == {"penalty": penalties[2]}
    plain = MultiTaskRegressor(penalties[2], task_column=-1, standardize=search.standardize)
    plain.set_params(fit_intercept="shrunk")
    mtlcvx.save(search, tmp_path / "model")
    assert_allclose(mtlcvx.load(tmp_path / "model").coef_, plain.fit(*table).coef_)
    with pytest.raises(ValueError, match="replaces the formulation"):
        search.set_params(formulation="l21").fit(*table)
    with pytest.raises(ValueError, match="list of penalties"):
        MultiTaskRegressorCV(grid={"penalty": ["l21"]}, **FEW).fit(*table)


def test_a_sparse_column_far_from_zero_keeps_its_say_in_the_grid(table):
    X, y = table
    X = X * [30, 1, 1, 1, 1] + [1e7, 0, 0, 0, 0]
    search = MultiTaskRegressorCV("independent", standardize=False, **FEW)
    dense = search.fit(X, y).cv_results_["alpha"]
    assert_allclose(search.fit(sparse.csr_array(X), y).cv_results_["alpha"], dense, rtol=1e-6)
