"""The fast solvers against the reference: every model under every loss."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from agreement import assert_agrees
from cases import LOSSES, MODELS, PENALTY_CLASSES, SIZES, make_arrays, make_data
from mtlcvx import TaskData, formulations


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", MODELS)
def test_every_model_agrees(model, loss, shape):
    assert_agrees(MODELS[model](make_data(shape, loss), loss))


@pytest.mark.parametrize(("loss", "shape"), [("hinge", "tall"), ("logistic", "wide")])
@pytest.mark.parametrize("model", [model for model in MODELS if "intercept" not in model])
def test_every_model_agrees_with_intercepts_on_sparse_data(model, loss, shape):
    data = make_data(shape, loss, seed=1, storage="sparse")
    assert_agrees(MODELS[model](data, loss, fit_intercept=True))


@pytest.mark.parametrize(
    ("storage", "weights", "intercepts"),
    list(itertools.product(["dense", "sparse"], ["equal", "weighted"], ["none", "intercepts"])),
)
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", ["mtrl", "asap"])
def test_the_papers_models_agree(model, loss, shape, storage, weights, intercepts):
    data = make_data(shape, loss, seed=2, storage=storage)
    options = {"fit_intercept": intercepts == "intercepts"}
    if weights == "weighted":
        options["sample_weight"] = np.random.default_rng(0).choice([0, 0.3, 1, 1, 4], data.n_rows)
        options["class_weight"] = None if loss == "squared" else "balanced_per_task"
    assert_agrees(MODELS[model](data, loss, **options))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("formulation", ["mean_regularized", "temporal", "fused"])
def test_models_with_free_directions_agree(formulation, loss):
    assert_agrees(getattr(formulations, formulation)(make_data("tall", loss), 0.1, loss))


@pytest.mark.parametrize("shape", SIZES)
def test_zhang_and_yeung_agree(shape):
    assert_agrees(formulations.zhang_yeung(make_data(shape, "squared"), 0.02, 0.03))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("model", ["mtrl", "asap", "l21"])
def test_a_shared_x_with_missing_targets_agrees(model, shape, storage):
    X = make_arrays(shape)[0]
    rng = np.random.default_rng(0)
    Y = X @ (rng.normal(size=(X.shape[1], 1)) + rng.normal(size=(X.shape[1], 4)))
    Y = np.where(rng.random(Y.shape) < 0.3, np.nan, np.sign(Y + rng.normal(size=Y.shape)))
    assert_agrees(MODELS[model](TaskData.from_shared(storage(X), Y), "hinge", fit_intercept=True))


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("model", ["mtrl", "asap", "asap_linked", "clustered"])
def test_task_matrices_agree(model, shape):
    problem = MODELS[model](make_data(shape, "squared"), "squared")
    exact, fast = mtlcvx_reference.solve(problem), mtlcvx.solve(problem, tol=1e-9)
    np.testing.assert_allclose(fast.W, exact.W, atol=1e-3)
    np.testing.assert_allclose(fast.task_matrix, exact.task_matrix, atol=3e-3)


def test_the_matrix_holds_every_built_in_penalty():
    def classes(penalty):
        return {type(penalty)}.union(*map(classes, penalty.terms))

    used = set().union(*(classes(model(make_data(), "hinge").penalty) for model in MODELS.values()))
    assert [kind for kind in PENALTY_CLASSES if not any(issubclass(u, kind) for u in used)] == []
