"""A wrong answer is never called right: in any units, and whatever the certificate is handed."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from cases import MODELS, SINGULAR_KERNEL, make_arrays, make_data
from mtlcvx import Problem, Status, TaskData, clock, formulations, penalties
from mtlcvx.certificate import Iterate, bounds, lower_bound, signs
from mtlcvx.solvers import auto
from mtlcvx.solvers.method import Stage
from mtlcvx.testing import assert_solves, battery


class GenerousRidge(mtlcvx.Penalty):
    def value(self, W):
        return 0.05 * np.sum(W**2)

    def prox(self, V, step):
        return V / (1 + 0.1 * step)

    def conjugate(self, U):
        return np.sum(U**2)  # A fifth of the right value.


class WrongSlope(mtlcvx.Loss):
    def value(self, y, f):
        return (y - f) ** 2 / 2

    def derivative(self, y, f):
        return 3 * (f - y)


@pytest.mark.parametrize("call", [mtlcvx.solve, lambda p: mtlcvx.certify(p, np.ones((3, 4)))])
@pytest.mark.parametrize(
    ("loss", "penalty", "suspect"),
    [
        ("squared", GenerousRidge(), "the penalty .*GenerousRidge.*conjugate"),
        (WrongSlope(), penalties.Ridge(0.1), "the loss .*WrongSlope"),
    ],
    ids=["conjugate", "derivative"],
)
def test_bounds_that_cross_name_the_suspect(call, loss, penalty, suspect):
    with pytest.raises(mtlcvx.InconsistentBoundsError, match=suspect):
        call(Problem(make_data(loss="squared"), loss, penalty))


@pytest.mark.parametrize(
    ("model", "loss", "options"),
    [
        (formulations.independent, "hinge", {}),
        (formulations.independent, "squared", {"fit_intercept": True}),
        (formulations.mean_regularized, "squared", {}),
    ],
    ids=["box", "intercepts", "free directions"],
)
def test_the_certificate_does_not_rely_on_the_repair(model, loss, options, monkeypatch):
    problem = model(make_data(loss=loss), 0.1, loss, **options)
    rows = problem.observations
    iterate = Iterate(theta=1.5 * rows.c * (rows.y + 0.1))
    assert np.isfinite(lower_bound(problem, iterate).bound)
    for module in (bounds, signs):
        monkeypatch.setattr(module, "repaired", lambda rows, theta, free: theta)
    assert lower_bound(problem, iterate).bound == -np.inf


def with_a_large_task(kind):
    X, y, tasks = make_arrays(loss="squared")
    if kind == "stray value":
        y[np.flatnonzero(tasks == 2)[0]] = 999_999
    else:
        y[tasks == 2] *= kind
    return TaskData(X, y, np.array(["a", "b", "big", "d"])[tasks])


@pytest.mark.parametrize("kind", [1e5, "stray value"])
@pytest.mark.parametrize("model", ["independent", "l1"])
def test_small_tasks_are_resolved_beside_a_large_one(model, kind):
    data, small = with_a_large_task(kind), [0, 1, 3]
    problem = MODELS[model](data, "squared", fit_intercept=True)
    alone = MODELS[model](data.subset(data.task_index != 2), "squared", fit_intercept=True)
    solution = mtlcvx.solve(problem)
    assert_allclose(solution.W[:, small], mtlcvx.solve(alone, tol=1e-10).W, atol=0.05)
    assert mtlcvx.certify(problem, solution).verdict == "optimal"
    report = mtlcvx.certify(problem, solution.W * [-1, -1, 1, -1])
    assert report.verdict == "suboptimal"
    assert "not beside the tasks" in str(report)


@pytest.mark.parametrize("model", ["mtrl", "asap", "l21", "trace_norm", "dirty"])
def test_coupled_small_tasks_are_resolved_too(model):
    solution = mtlcvx.solve(MODELS[model](with_a_large_task(1e4), "squared"))
    assert solution.gap <= 1e-3 * solution.task_scales.min() < 1e-9 * solution.task_scales.max()


def test_tasks_that_rounding_hides_are_named():
    problem = formulations.independent(with_a_large_task(1e9), 0.1)
    with pytest.warns(ConvergenceWarning, match="small tasks '[abd]', '[abd]', '[abd]', because"):
        solution = mtlcvx.solve(problem)
    assert solution.status is Status.UNRESOLVED
    assert sorted(solution.unresolved_tasks) == ["a", "b", "d"]
    assert mtlcvx.certify(problem, solution.W * [-1, -1, 1, -1]).verdict == "undecided"


def test_nearly_equal_targets_in_one_of_many_tiny_tasks_are_no_alarm():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    y[1] = y[0] + 1e-5
    data = TaskData(X, y, np.arange(4000) // 2)
    assert mtlcvx.solve(formulations.independent(data, 1.0, fit_intercept=True)).converged


@pytest.mark.parametrize(("second_target", "is_luck"), [(1e-7, True), (1e-11, False)])
def test_luck_explains_more_among_very_many_tasks(second_target, is_luck):
    y = np.random.default_rng(0).normal(size=40_000)
    y[:2] = 0, second_target
    data = TaskData(np.ones((len(y), 1)), y, np.arange(len(y)) // 2)
    baselines = formulations.independent(
        data, 1.0, fit_intercept=True
    ).observations.origin.baselines
    assert (baselines[0] > 1e-3 * np.median(baselines)) == is_luck


def pooled_with_a_large_task(factor, **options):
    """Only the large task has the first two features, and only the small one the last two."""
    rng = np.random.default_rng(0)
    large = np.arange(40) % 2 == 0
    X = rng.normal(size=(40, 4)) * np.c_[large, large, ~large, ~large]
    y = (X.sum(axis=1) + rng.normal(size=40)) * np.where(large, factor, 1)
    data = TaskData(X, y, np.where(large, "large", "small"))
    return formulations.pooled(data, 0.01, **options)


@pytest.mark.parametrize("loss", ["squared", mtlcvx.losses.Huber(1e5)], ids=["squared", "huber"])
def test_a_pooled_model_resolves_its_small_tasks(loss):
    problem = pooled_with_a_large_task(1e5, loss=loss)
    solution = mtlcvx.solve(problem)
    assert_allclose(solution.W[2:], mtlcvx.solve(pooled_with_a_large_task(1)).W[2:], atol=0.05)
    flipped = solution.W * [[1], [1], [-1], [-1]]
    assert mtlcvx.certify(problem, flipped).verdict == "suboptimal"
    assert_allclose(mtlcvx.solve(problem, warm_start=flipped).W[2:], solution.W[2:], atol=0.05)


def test_a_pooled_model_names_the_tasks_that_rounding_hides():
    with pytest.warns(ConvergenceWarning, match="small tasks 'small', because"):
        assert mtlcvx.solve(pooled_with_a_large_task(1e9)).status is Status.UNRESOLVED


def test_an_offset_in_y_hides_nothing_without_intercepts():
    X, y, tasks = make_arrays(loss="squared")
    data = TaskData(np.c_[X, np.full(len(y), 1e8)], y + 1e6, tasks)
    problem = formulations.independent(data, 0.1)
    W = mtlcvx.solve(problem).W
    assert np.abs(W[:3]).max() > 0.3
    assert mtlcvx.certify(problem, W * [[0], [0], [0], [1]]).verdict == "suboptimal"


def stamped(shape, loss, unit):
    """Data whose last column is a time in the given unit, or in years."""
    sizes = {"sparse": {"sizes": (30,) * 4, "n_features": 250}}.get(shape, {})
    X, y, tasks = make_arrays(shape, loss, **sizes)
    when = np.random.default_rng(0).random(len(y)) + 0.3 * y
    X = np.c_[X * (np.abs(X) > 1.5 * bool(sizes)), unit * (1.7e9 + 3e7 * when)]
    return TaskData(sparse.csr_array(X) if sizes else X, y, tasks)


@pytest.mark.parametrize(("loss", "fit_intercept"), [("hinge", False), ("squared", True)])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
@pytest.mark.parametrize(
    "model", ["mtrl", "asap", "pooled", "trace_norm", "l21", "robust_features"]
)
def test_timestamps_converge_in_seconds_and_nanoseconds(model, shape, loss, fit_intercept):
    problems = [
        MODELS[model](stamped(shape, loss, unit), loss, fit_intercept=fit_intercept)
        for unit in (1.0, 1e9)
    ]
    seconds, nanoseconds = map(mtlcvx.solve, problems)
    # In either unit the penalty hardly feels the time's weights.
    assert nanoseconds.objective == pytest.approx(seconds.objective, abs=3e-6 * seconds.scale)
    if shape == "tall":
        for exact in (mtlcvx_reference.solve(problem, tol=1e-6) for problem in problems):
            assert seconds.objective == pytest.approx(exact.objective, abs=3e-6 * exact.scale)


def test_nanoseconds_converge_under_a_sum_whose_kernel_ties_tasks():
    data = stamped("tall", "hinge", 1e9)
    assert mtlcvx.solve(
        formulations.task_kernel(data, SINGULAR_KERNEL, 0.1, "hinge", l1=0.01)
    ).converged


@pytest.mark.parametrize("solver", ["dual_descent", "splitting"])
def test_a_timestamp_does_not_slow_coordinate_descent(solver):
    problem = formulations.mtrl(stamped("sparse", "logistic", 1.0), 0.02, 0.1, "logistic")
    assert mtlcvx.solve(problem, solver=solver).n_iter <= 60


@pytest.mark.parametrize("model", ["pooled_task_intercepts", "mean_regularized", "independent"])
def test_twenty_thousand_tasks_need_no_task_by_task_matrix(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2))
    data = TaskData(X, X[:, 0] + rng.normal(size=len(X)), np.arange(len(X)) // 3)
    assert mtlcvx.solve(MODELS[model](data, "squared")).W[0].mean() > 0.6


def test_a_method_that_runs_out_of_memory_keeps_its_best_point():
    problem = MODELS["l21"](make_data(), "logistic")

    def exhausted(problem, start):
        for _, step in zip(range(6), auto.METHODS["splitting"](problem, start), strict=False):
            yield step.build()
        raise MemoryError

    with pytest.warns(ConvergenceWarning):
        solution = mtlcvx.solve(problem, solver=exhausted, tol=1e-12)
    assert 0 < solution.relative_gap < 0.05


def test_a_step_longer_than_the_time_limit_is_not_begun(monkeypatch):
    stage = Stage("slow", lambda *_: pytest.fail("begun"), step_seconds=1e3)
    monkeypatch.setattr(auto, "plan", lambda *_: [stage])
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        solution = mtlcvx.solve(MODELS["l21"](make_data(), "logistic"), time_limit=100)
    assert solution.status is Status.TIME_LIMIT
    assert -np.inf < solution.lower_bound < solution.objective < np.inf


def test_a_certificate_gives_up_its_projection_at_the_deadline():
    problem = formulations.mean_regularized(make_data(), 0.1, "logistic")
    iterate = Iterate(theta=problem.observations.origin.theta)
    assert lower_bound(problem, iterate).theta.any()
    with clock.limited(-1.0):
        late = lower_bound(problem, iterate)
    assert late.bound == 0 and not late.theta.any()


def test_it_solves_with_no_folder_to_cache_in():
    script = """
import numpy as np, mtlcvx
from mtlcvx.penalties import Fused
print(Fused(10.0).prox(np.array([[1.0, 3.0]]), 1.0), mtlcvx.solve.__name__)
"""
    env = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    ran = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert ran.stdout == "[[2. 2.]] solve\n", ran.stderr


@pytest.mark.parametrize("written", ["{:.2f}", "{:.4f}", "{:.5g}"])
def test_a_kernel_that_was_rounded_when_saved_is_accepted(written):
    root = np.random.default_rng(1).normal(size=(4, 1))
    kernel = np.vectorize(lambda entry: float(written.format(entry)))(root @ root.T)
    assert np.linalg.eigvalsh(kernel)[0] < 0
    problem = formulations.task_kernel(make_data(loss="squared"), kernel, 0.1)
    assert_allclose(problem.penalty.matrix, root @ root.T, atol=0.02)
    exact = mtlcvx_reference.solve(problem)
    assert mtlcvx.solve(problem).objective == pytest.approx(exact.objective, 2e-6)


def test_a_kernel_that_is_far_from_psd_is_refused():
    with pytest.raises(ValueError, match="negative eigenvalue"):
        penalties.TaskKernel(1.0, [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


def test_the_battery_fails_a_solver_that_ignores_row_weights():
    def unweighted(problem):
        with warnings.catch_warnings(action="ignore"):
            return mtlcvx.solve(formulations.l21(problem.data, problem.penalty.alpha)).W

    with pytest.raises(AssertionError, match=r"failed 2 of .*\n.*-weighted.*\n.*-class_weights"):
        assert_solves(unweighted, battery("l21", "squared"))
