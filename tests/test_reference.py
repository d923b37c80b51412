"""The reference against itself, against plain CVXPY, and against known answers."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference as reference
from cases import (
    LOSSES,
    MODELS,
    PENALTY_CLASSES,
    SIZES,
    by_task,
    make_arrays,
    make_data,
    reference_objective,
)
from mtlcvx import Problem, TaskData, formulations, losses, penalties


def optimum(program):
    program.solve(solver=cp.CLARABEL)
    assert program.status == cp.OPTIMAL
    return program.value


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize(("index", "model"), list(enumerate(MODELS)))
def test_every_form_meets_the_plain_formulation(index, model, shape):
    loss = LOSSES[(index + (shape == "wide")) % 4]
    options = {} if "intercept" in model else {"fit_intercept": index % 3 == 0}
    problem = MODELS[model](make_data(shape, loss), loss, **options)
    plain = optimum(reference.formulate(problem))
    for form in reference.available_forms(problem):
        solution = reference.solve(problem, "CLARABEL", form=form)
        assert solution.converged and not solution.exact_bounds
        assert solution.solver == f"CLARABEL ({form})"
        assert solution.objective == pytest.approx(plain, rel=1e-6)
        assert 0 <= solution.gap <= 1e-7 * solution.scale
        assert reference_objective(problem, solution) == pytest.approx(solution.objective, rel=1e-7)


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", ["mtrl", "asap"])
def test_scs_agrees_with_clarabel(model, loss, form):
    problem = MODELS[model](make_data("wide", loss), loss, fit_intercept=True)
    scs = reference.solve(problem, "scs", form=form)
    assert scs.objective == pytest.approx(reference.solve(problem, "clarabel").objective, rel=2e-7)


@pytest.mark.parametrize("sizes", [(9, 12, 10, 11), (12,)], ids=["four tasks", "one task"])
@pytest.mark.parametrize(
    ("name", "parameters", "matrix"), [("mtrl", (0.02, 0.1), "Omega"), ("asap", (0.5, 0.05), "E")]
)
def test_the_papers_problems_are_the_formulations(name, parameters, matrix, sizes):
    data = make_data(sizes=sizes)
    program = getattr(reference, name)(*by_task(data), *parameters)
    solution = reference.solve(getattr(formulations, name)(data, *parameters))
    assert optimum(program) == pytest.approx(solution.objective, rel=1e-6)
    np.testing.assert_allclose(program.var_dict["W"].value, solution.W, atol=1e-3)
    np.testing.assert_allclose(program.var_dict[matrix].value, solution.task_matrix, atol=3e-3)


@pytest.mark.parametrize(
    ("model", "names"),
    [("mtrl", {"Omega"}), ("asap", {"E"}), ("clustered", {"M"}), ("dirty", {"P", "Q"})],
)
def test_formulate_names_its_variables(model, names):
    program = reference.formulate(MODELS[model](make_data(), "hinge", fit_intercept=True))
    assert names | {"W", "b"} <= set(program.var_dict)


def test_links_equal_the_constraints_they_replace():
    data = make_data()
    program = reference.asap(*by_task(data), 0.5, 0.02)
    E = program.var_dict["E"]
    edited = cp.Problem(program.objective, [*program.constraints, E[0, 3] == 1, E[0, 1] == 0])
    edited.solve(solver=cp.CLARABEL)
    linked = reference.solve(MODELS["asap_linked"](data, "hinge"))
    # The constrained program has no interior, which is why it is accurate to so few digits.
    assert edited.solution.opt_val == pytest.approx(linked.objective, rel=1e-3)
    np.testing.assert_array_equal(linked.W[:, 0], linked.W[:, 3])
    assert linked.task_matrix[1, 3] == 0


@pytest.mark.parametrize("strength", [1e-8, 1e4])
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", ["mtrl", "asap", "l21"])
def test_extreme_regularisation_is_solved(model, loss, shape, strength):
    parameters = {"mtrl": (strength, strength), "asap": (1 / strength, 0.05), "l21": (strength,)}
    problem = getattr(formulations, model)(make_data(shape, loss), *parameters[model], loss)
    solution = reference.solve(problem)
    assert solution.converged
    assert abs(reference_objective(problem, solution) - solution.objective) <= 1e-7 * solution.scale


@pytest.mark.parametrize("alpha", [1e-9, 1e-3, 1e6])
@pytest.mark.parametrize("shape", SIZES)
def test_ridge_regression_with_uneven_columns_meets_its_closed_form(shape, alpha):
    X, y, tasks = make_arrays(shape, "squared")
    data = TaskData(X * np.logspace(-3, 3, X.shape[1]), y, tasks)
    expected = 0.0
    for X, y in zip(*by_task(data), strict=True):
        left, s, _ = np.linalg.svd(X)
        expected += (
            alpha / 2 * np.sum((left.T @ y) ** 2 / (np.pad(s, (0, len(y) - len(s))) ** 2 + alpha))
        )
    solution = reference.solve(formulations.independent(data, alpha, average=False))
    assert abs(solution.objective - expected) <= 1e-7 * solution.scale
    assert solution.lower_bound <= expected + 1e-9 * solution.scale


def test_a_free_direction_on_a_tiny_scale_is_not_overlooked():
    X, y, tasks = make_arrays()
    X = np.c_[1e-6 * y, 1e3 * X]  # The first feature separates the classes, at no cost if shared.
    solution = reference.solve(formulations.temporal(TaskData(X, y, tasks), 10.0, "hinge"))
    assert solution.objective <= 1e-15


def test_a_problem_with_nothing_to_choose_is_solved():
    data = TaskData(np.ones((2, 3)), [1, 1], [0, 0])
    solution = reference.solve(formulations.fused(data, 0.1, "hinge", fit_intercept=True))
    assert solution.converged and solution.objective == 0


@pytest.mark.parametrize("model", MODELS)
def test_it_uses_none_of_the_fast_arithmetic(model, monkeypatch):
    problem = MODELS[model](make_data("wide"), "logistic")
    names = "value prox conjugate directions free_directions spectrum norm dual_norm task_matrix"
    names += " groups apart feasible_kernel kernel_cost value_bound dual_cost derivative predict"
    names += " observations predictions rotation_invariant is_zero"
    for kind in (*PENALTY_CLASSES, losses.Logistic, TaskData, Problem):
        for name in set(names.split()) & set(dir(kind)):
            monkeypatch.setattr(kind, name, property(lambda _, n=name: pytest.fail(f"used {n}")))
    assert reference.solve(problem).converged


def test_very_wide_data_is_reduced_to_the_span_of_its_rows():
    X, y, tasks = make_arrays("wide")
    padded = sparse.hstack([sparse.csr_array((len(y), 200_000)), sparse.csr_array(X)])
    narrow, wide = (
        reference.solve(formulations.mtrl(TaskData(rows, y, tasks), 0.02, 0.1))
        for rows in (X, padded)
    )
    np.testing.assert_allclose(wide.W[-X.shape[1] :], narrow.W, atol=1e-6)
    assert not wide.W[:200_000].any()


def test_parts_are_returned_in_the_features_given():
    penalty = penalties.Decomposed(penalties.TraceNorm(0.15), penalties.Ridge(0.5))
    problem = Problem(make_data("wide"), "hinge", penalty)
    solution = reference.solve(problem)
    P, Q = solution.parts
    assert P.shape == (24, 4) and min(np.abs(P).max(), np.abs(Q).max()) > 0.01
    assert reference_objective(problem, solution) == pytest.approx(solution.objective, rel=1e-9)


def test_what_would_exhaust_memory_is_refused_by_size():
    X = sparse.eye_array(8_000, 400_000, format="csr")
    data = TaskData(X, np.arange(8_000) % 2, np.arange(8_000) // 2_000)
    with pytest.raises(reference.TooLargeError, match=r"8,000 rows, 400,000 .* side 8,004.* GB"):
        reference.solve(formulations.asap(data, 1.0, 0.1))


def test_a_cone_too_large_for_clarabel_is_refused():
    problem = formulations.asap(make_data(sizes=(2,) * 250), 1.0, 0.1)
    with pytest.raises(reference.TooLargeError, match="side 253"):
        reference.solve(problem, "CLARABEL")


def test_an_accuracy_out_of_reach_is_reported():
    problem = MODELS["l21"](make_data(), "hinge")
    with pytest.warns(ConvergenceWarning, match="relative gap"):
        solution = reference.solve(problem, "CLARABEL", tol=1e-20)
    assert solution.status == "stalled" and solution.gap > 0


def test_a_time_limit_returns_a_feasible_point():
    problem = MODELS["asap"](make_data(sizes=(200,) * 12, n_features=10), "hinge")
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        solution = reference.solve(problem, time_limit=1e-6)
    assert reference_objective(problem, solution) == pytest.approx(solution.objective, rel=1e-6)
    assert solution.lower_bound <= reference.solve(problem).objective < solution.objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "ECOS"}, "backend must be one of"),
        ({"form": "dual"}, "form must be one of"),
        ({"tol": 0}, "tol"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        reference.solve(MODELS["l21"](make_data(), "hinge"), **options)


def test_mosek_without_a_licence_changes_nothing():
    pytest.importorskip("mosek", reason="needs the extra mtlcvx[mosek]")
    if "MOSEK" in reference.available_backends():
        pytest.skip("MOSEK is licensed here")
    problem = MODELS["asap"](make_data(), "hinge")
    with pytest.raises(Exception, match=r"(?i)licen[sc]e"):  # The trap is really there.
        reference.formulate(problem).solve(solver=cp.MOSEK)
    solution = reference.solve(problem)
    assert solution.converged and solution.solver.startswith("CLARABEL")
    np.testing.assert_array_equal(solution.W, reference.solve(problem, "CLARABEL").W)
    with pytest.raises(ValueError, match="licence"):
        reference.solve(problem, "MOSEK")


@dataclass(frozen=True)
class Anchored(penalties.Penalty):
    """Not homogeneous, tied to one feature's position, and wrong about its own invariance."""

    unit: float = 1.0
    limit: float = 0.1
    rotation_invariant = True


@reference.penalty_form.register
def _anchored(penalty: Anchored, W):
    V = W / penalty.unit
    return 0.1 * cp.sum(cp.huber(V - 0.2, 0.1)), [cp.abs(V[-1]) <= penalty.limit]


class Capped(penalties.LearnedKernel):
    """ASAP-MT's kernels with one entry capped, known to the reference only by registration."""

    kernel_cost = kernel_prox = feasible_kernel = support = None


@reference.kernel_set.register
def _capped(penalty: Capped, size):
    K = cp.Variable((size, size), symmetric=True)
    return reference.KernelSet(K, [K >= 0, cp.diag(K) == 1, K[0, 1] <= 0.2], 0.01 * cp.sum(K))


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_registered_penalty_is_rescaled_by_substitution_and_never_reduced(unit):
    X, y, tasks = make_arrays("wide")
    plain = reference.formulate(Problem(TaskData(X, y, tasks), "hinge", Anchored()))
    solution = reference.solve(Problem(TaskData(X / unit, y, tasks), "hinge", Anchored(unit)))
    assert solution.objective == pytest.approx(optimum(plain), rel=1e-6)
    assert np.abs(solution.W[-1]).max() <= 0.1 * unit * (1 + 1e-7)


@pytest.mark.parametrize("shape", SIZES)
def test_a_registered_task_kernel_is_solved(shape):
    problem = Problem(make_data(shape), "hinge", Capped() + penalties.Ridge(0.1))
    solution = reference.solve(problem)
    assert solution.objective == pytest.approx(optimum(reference.formulate(problem)), rel=1e-6)
    assert solution.task_matrix[0, 1] <= 0.2 + 1e-7


def test_an_empty_constraint_set_and_an_unknown_penalty_are_named():
    with pytest.raises(ValueError, match="no point satisfies"):
        reference.solve(Problem(make_data(), "hinge", Anchored(limit=-1.0)))
    with pytest.raises(TypeError, match="Penalty has no CVXPY form"):
        reference.solve(Problem(make_data(), "hinge", penalties.Penalty()))
