"""The reference under MOSEK, with another solver standing in for it, and SCS cut short."""

import time

import cvxpy as cp
import numpy as np
import pytest
import scs
from cvxpy.reductions.solvers.conic_solvers.mosek_conif import MOSEK
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx_reference as reference
from cases import MODELS, make_data
from mtlcvx import LearnedTaskKernel, Problem
from mtlcvx_reference.robust import backends

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # The stand-in's.


@pytest.fixture
def mosek(monkeypatch):
    module = pytest.importorskip("mosek", reason="needs the extra mtlcvx[mosek]")
    monkeypatch.setattr(backends, "_mosek_is_licensed", lambda: True)
    return module


def stand_in(mosek, monkeypatch, accuracy=1e-11, tamper=1.0):
    """Clarabel solves what CVXPY gives to MOSEK, and puts the answer in MOSEK's own task.

    The task is to maximise c'x over A x = b with x in a cone. ``tamper`` multiplies x.
    """
    build, given = MOSEK._build_dualized_task, {}

    def remember(task, data):
        given.update(data)
        return build(task, data)

    def symmetric(side, triples):
        lower = sparse.coo_array((triples[2], triples[:2]), shape=(side, side)).toarray()
        return lower + np.tril(lower, -1).T

    def optimize(task):
        A, b, c, cones, point = *(given[k] for k in ("A", "b", "c", "K_dir")), mosek.soltype.itr
        y, sides = cp.Variable(len(b)), cones["s"]
        slack, first = A.T @ y - c, cones["fr"] + cones["+"]
        constraints = [slack[: cones["fr"]] == 0] if cones["fr"] else []
        constraints += [slack[cones["fr"] : first] >= 0] if cones["+"] else []
        for size in cones["q"]:
            constraints.append(cp.SOC(slack[first], slack[first + 1 : first + size]))
            first += size
        matrices = [np.zeros((side, side)) for side in sides]
        for j, triples in given["c_bar_data"]:
            matrices[j] = matrices[j] - symmetric(sides[j], triples)
        for i, j, triples in given["A_bar_data"]:
            matrices[j] = matrices[j] + y[i] * symmetric(sides[j], triples)
        psd = [matrix >> 0 for matrix in matrices]
        limits = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy)
        cp.Problem(cp.Minimize(b @ y), constraints + psd).solve(
            cp.CLARABEL, chordal_decomposition_enable=False, **limits
        )
        x = np.concatenate([np.ravel(v.value) for each in constraints for v in each.dual_variables])
        x[: cones["fr"]] *= -1
        kind = np.searchsorted(np.cumsum([cones["fr"], cones["+"]]), np.arange(len(x)), "right")
        above, below = np.maximum(y.value, 0), np.minimum(y.value, 0)
        task.putsolution(
            point,
            [mosek.stakey.fix] * len(b),
            [mosek.stakey.supbas] * len(x),
            None,
            b,
            tamper * x,
            y.value,
            below,
            -above,
            -slack.value * (kind == 1),
            0 * x,
            -slack.value * (kind == 2),
        )
        for j, (cone, matrix) in enumerate(zip(psd, matrices, strict=True)):
            task.putbarxj(point, j, tamper * cone.dual_value[np.triu_indices(sides[j])])
            task.putbarsj(point, j, -matrix.value[np.triu_indices(sides[j])])
        return mosek.rescode.ok

    monkeypatch.setattr(MOSEK, "_build_dualized_task", staticmethod(remember))
    monkeypatch.setattr(mosek.Task, "optimize", optimize)


CASES = [("l21", "primal"), ("mtrl", "primal"), ("mtrl", "dual")]


@pytest.mark.parametrize(("model", "form"), CASES)
def test_mosek_converges(model, form, mosek, monkeypatch):
    stand_in(mosek, monkeypatch)
    problem = MODELS[model](make_data(), "hinge", fit_intercept=True)
    solution = reference.solve(problem, "MOSEK", form=form)
    assert solution.solver == f"MOSEK ({form})"
    expected = reference.solve(problem, "CLARABEL").objective
    assert solution.objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("fault", [{"accuracy": 1e-4}, {"tamper": 1 + 1e-6}], ids=str)
@pytest.mark.parametrize(("model", "form"), CASES)
def test_moseks_bound_holds_when_its_answer_is_rough(model, form, fault, mosek, monkeypatch):
    problem = MODELS[model](make_data(), "hinge", fit_intercept=True)
    optimum = reference.solve(problem, "CLARABEL", tol=1e-9).objective
    stand_in(mosek, monkeypatch, **fault)
    with pytest.warns(ConvergenceWarning):
        solution = reference.solve(problem, "MOSEK", form=form)
    assert 0.99 * optimum < solution.lower_bound <= optimum


def test_an_error_of_mosek_leaves_the_other_back_ends(mosek, monkeypatch):
    def refuse(task):
        raise mosek.Error(mosek.rescode.err_license_expired, "The licence has expired.")

    monkeypatch.setattr(mosek.Task, "optimize", refuse)
    problem = MODELS["l21"](make_data(), "hinge")
    assert reference.solve(problem).solver == "CLARABEL (primal)"
    with pytest.raises(cp.SolverError, match=r"MOSEK.*has expired"):
        reference.solve(problem, "MOSEK")


@pytest.mark.parametrize("conic", [False, True])
def test_mosek_needs_the_licence_for_conic_problems(conic, monkeypatch):
    mosek = pytest.importorskip("mosek", reason="needs the extra mtlcvx[mosek]")

    def check_out(environment, feature):
        if feature == mosek.feature.pton and not conic:
            raise mosek.Error(mosek.rescode.err_license_feature, "No such feature.")

    monkeypatch.setattr(mosek.Env, "checkoutlicense", check_out)
    assert backends._mosek_is_licensed.__wrapped__() == conic


def test_ctrl_c_in_scs_ends_the_solve(monkeypatch):
    original, calls = scs.SCS.solve, []

    def interrupted(*arguments, **keywords):
        calls.append(found := original(*arguments, **keywords))
        found["info"]["status_val"] = scs.SIGINT
        return found

    monkeypatch.setattr(scs.SCS, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        reference.solve(MODELS["asap"](make_data(), "hinge"), "SCS")
    assert len(calls) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scs_gets_only_the_time_that_compiling_has_left(monkeypatch):
    now, allowed, compile_, solve = [0.0], [], cp.Problem.get_problem_data, scs.solve

    def slowly(*arguments, **keywords):
        now[0] += 70
        return compile_(*arguments, **keywords)

    def timed(*arguments, **options):
        allowed.append(options["time_limit_secs"])
        now[0] += allowed[-1] + 1
        return solve(*arguments, **options | {"max_iters": 30})

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(cp.Problem, "get_problem_data", slowly)
    monkeypatch.setattr(scs, "solve", timed)
    solution = reference.solve(MODELS["asap"](make_data(), "hinge"), "SCS", time_limit=100)
    assert allowed == [30] and solution.status == "time_limit"


def test_a_written_kernel_is_feasible_when_scs_is_cut_short(monkeypatch):
    penalty = LearnedTaskKernel(lambda K: [K >= 0, cp.diag(K) == 1], lambda K: 0.05 * cp.sum(K))
    problem, solve, limits = Problem(make_data(), "hinge", penalty), scs.solve, [{"max_iters": 8}]
    optimum = reference.solve(problem).objective
    monkeypatch.setattr(
        scs,
        "solve",
        lambda *data, **given: solve(*data, **given | (limits.pop() if limits else {})),
    )
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        solution = reference.solve(problem, "SCS", time_limit=1e-9)
    np.testing.assert_allclose(np.diag(solution.task_matrix), 1.0, atol=1e-6)
    assert solution.n_iter <= 8 and solution.objective > optimum
