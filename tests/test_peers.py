"""Optima of MALSAR's and RMTL's own objectives, reached by the translations in docs/peers.md."""

import json
from functools import cache

import numpy as np
import pytest

import mtlcvx
import mtlcvx_reference
from mtlcvx import TaskData, datasets, formulations

SUMMED = {"average": False}
LOGISTIC = {"loss": "logistic", "fit_intercept": True}


def halved(formulation, data, first, second):
    """MALSAR's W = P + Q models have no half in their loss: their objective is twice ours."""
    return formulation(data, first / 2, second / 2, **SUMMED), 2


# From the peer's parameters to our problem, and the multiple of our objective that is theirs.
TRANSLATIONS = {
    "malsar_least_l21": lambda data, p: (formulations.l21(data, p["rho1"], **SUMMED), 1),
    "malsar_least_trace": lambda data, p: (formulations.trace_norm(data, p["rho1"], **SUMMED), 1),
    "malsar_least_lasso": lambda data, p: (formulations.l1(data, p["rho1"], **SUMMED), 1),
    "malsar_least_srmtl": lambda data, p: (
        formulations.mean_regularized(data, 2 * p["rho1"], l1=p["rho2"], **SUMMED),
        1,
    ),
    "malsar_least_cmtl": lambda data, p: (
        formulations.clustered(data, p["rho1"], p["rho2"], p["k"], **SUMMED),
        1,
    ),
    "malsar_least_dirty": lambda data, p: halved(
        formulations.dirty, data, p["lambda1"], p["lambda2"]
    ),
    "malsar_least_rmtfl": lambda data, p: halved(
        formulations.robust_features, data, p["lambda1"], p["lambda2"]
    ),
    "malsar_least_rmtl": lambda data, p: halved(
        formulations.robust_low_rank, data, p["rho1"], p["rho2"]
    ),
    "malsar_logistic_l21": lambda data, p: (formulations.l21(data, p["rho1"], **LOGISTIC), 1),
    "malsar_logistic_trace": lambda data, p: (
        formulations.trace_norm(data, p["rho1"], **LOGISTIC),
        1,
    ),
    "rmtl_l21": lambda data, p: (
        formulations.l21(data, p["Lam1"], ridge=2 * p["Lam2"], **LOGISTIC),
        1,
    ),
    "rmtl_trace": lambda data, p: (
        formulations.trace_norm(data, p["Lam1"], ridge=2 * p["Lam2"], **LOGISTIC),
        1,
    ),
    "rmtl_cmtl": lambda data, p: (
        formulations.clustered(data, p["Lam1"], p["Lam2"], p["k"], **LOGISTIC),
        1,
    ),
}


@pytest.fixture(scope="module")
def records(data_folder):
    path = data_folder.parent / "peers" / "optima.json"
    if not path.is_file():
        pytest.skip("needs peers/optima.json beside the data folder")
    return {record["name"].rsplit("_", 2)[0]: record for record in json.loads(path.read_text())}


@cache
def standardised(name, folder):
    data = getattr(datasets, f"load_{name}")(folder)
    spread = data.X.std(axis=0)
    X = np.where(spread > 0, (data.X - data.X.mean(axis=0)) / np.where(spread, spread, 1), data.X)
    return TaskData(X, data.y, data.task_index)


def assert_meets(solve, name, records, folder):
    record = records[name]
    data = standardised(record["data"], folder)
    problem, multiple = TRANSLATIONS[name](data, record["parameters"])
    solution = solve(problem)
    assert solution.converged
    assert multiple * solution.objective == pytest.approx(record["optimum"], rel=1e-6)
    assert multiple * solution.lower_bound <= record["optimum"] * (1 + 1e-9)


def test_every_record_has_a_translation(records):
    assert set(records) == set(TRANSLATIONS)


@pytest.mark.parametrize("name", TRANSLATIONS)
def test_the_fast_solver_meets_the_optimum(name, records, data_folder):
    assert_meets(mtlcvx.solve, name, records, data_folder)


@pytest.mark.parametrize("name", ["malsar_least_l21", "malsar_least_trace", "malsar_least_dirty"])
def test_the_reference_meets_the_optimum(name, records, data_folder):
    assert_meets(mtlcvx_reference.solve, name, records, data_folder)
