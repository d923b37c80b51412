"""Losses written in CVXPY, against the built-in ones and the reference."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mtlcvx
import mtlcvx_reference
from mtlcvx import CvxpyLoss, CvxpyPenalty, Problem, TaskData, losses
from mtlcvx.penalties import L21, Ridge, TaskCovariance


def stacked(first, second):
    return cp.vstack([first, second])


BY_ROW = {
    "pinball": lambda y, f: cp.maximum(0.3 * (y - f), 0.7 * (f - y)),
    "power": lambda y, f: cp.abs(y - f) ** 1.37,
    "huber": lambda y, f: cp.huber(y - f, 0.5) / 2,
    "expectile": lambda y, f: cp.square(cp.pos(y - f)) + 3 * cp.square(cp.neg(y - f)),
    "linex": lambda y, f: cp.exp(f - y) - (f - y),
    "logistic": lambda y, f: cp.logistic(y - f) + cp.logistic(f - y),
    "log_cosh": lambda y, f: cp.log_sum_exp(stacked(y - f, f - y), axis=0),
    "pseudo_huber": lambda y, f: cp.norm(stacked(y - f, np.ones(len(y))), 2, axis=0),
    "largest": lambda y, f: cp.max(stacked(y - f, 2 * (f - y)), axis=0),
    "norms": lambda y, f: sum(cp.norm(stacked(y - f, f), p, axis=0) for p in (1, "inf")),
    "least": lambda y, f: -cp.minimum(y - f, f - y, -0.2),
}
BY_TASK = {
    "norm": lambda y, f, c: cp.norm(cp.multiply(np.sqrt(c), y - f)),
    "worst_rows": lambda y, f, c: cp.sum_largest(cp.abs(y - f), 4) / 4,
    "squares": lambda y, f, c: c @ cp.square(y - f) + cp.square(c @ (y - f)),
}


def table(kind="numbers"):
    rng = np.random.default_rng(0)
    X, tasks = rng.normal(size=(45, 4)), rng.permutation(np.arange(45) % 3)
    y = X[:, 0] - X[:, 1] * tasks / 2 + rng.normal(size=45) / 2
    y = {"numbers": y, "classes": np.where(y > 0, "b", "a"), "counts": np.exp(y).round()}[kind]
    return TaskData(X, y, tasks)


def assert_agrees(problem, other=None):
    fast, exact = mtlcvx.solve(problem), mtlcvx_reference.solve(other or problem)
    assert fast.converged
    assert fast.lower_bound <= exact.objective + 1e-8 * fast.scale
    assert abs(fast.objective - exact.objective) <= 2e-6 * fast.scale
    return fast


@pytest.mark.parametrize("name", BY_ROW)
def test_value_and_derivative_are_those_of_the_expression(name):
    y, f = np.random.default_rng(0).normal(size=(2, 50))
    loss = CvxpyLoss(BY_ROW[name])
    assert_allclose(loss.value(y, f), BY_ROW[name](y, cp.Constant(f)).value, rtol=1e-12)
    slope = (loss.value(y, f + 1e-6) - loss.value(y, f - 1e-6)) / 2e-6
    assert_allclose(loss.derivative(y, f), slope, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("pinball", L21(0.05)),
        ("power", Ridge(0.01) + TaskCovariance(0.1, 3)),
        ("log_cosh", CvxpyPenalty(lambda W: (0.05 * cp.sum(cp.abs(W)), [W <= 0.5]))),
        ("norm", L21(0.05)),
        ("worst_rows", Ridge(0.1)),
        ("squares", L21(0.05)),
    ],
)
def test_agrees_with_the_reference_under_weights_intercepts_and_offsets(name, penalty):
    rng, loss = np.random.default_rng(1), CvxpyLoss((BY_ROW | BY_TASK)[name], name in BY_TASK)
    weights = rng.uniform(0.02, 0.1, 45) * (np.arange(45) > 2)
    problem = Problem(table(), loss, penalty, weights, True, rng.normal(size=45) / 3)
    assert assert_agrees(problem).exact_bounds == (name in ("pinball", "power"))


@pytest.mark.parametrize("by_task", [False, True])
def test_classes_are_seen_as_signs(by_task):
    def hinge(y, f, c=None):
        each = cp.pos(1 - cp.multiply(y, f))
        return c @ each if by_task else each

    written, built_in = (
        Problem(table("classes"), loss, Ridge(0.1), fit_intercept=True)
        for loss in (CvxpyLoss(hinge, by_task, classification=True), "hinge")
    )
    assert_agrees(written, built_in)


@pytest.mark.parametrize("name", ["huber", "norm"])
def test_certify_tells_the_optimum_from_another_point(name):
    problem = Problem(table(), CvxpyLoss((BY_ROW | BY_TASK)[name], name in BY_TASK), Ridge(0.1))
    W = mtlcvx_reference.solve(problem).W
    assert mtlcvx.certify(problem, W).optimal
    assert not mtlcvx.certify(problem, W + 0.1, diagnose=False).optimal


def test_a_changed_parameter_is_seen_even_after_pickling():
    q = cp.Parameter(nonneg=True, value=0.5)
    loss = CvxpyLoss(lambda y, f: q * cp.pos(y - f) + cp.pos(f - y))
    problem = Problem(table(), loss, Ridge(0.1), fit_intercept=True)
    for q.value in (0.5, 9.0):
        quantile, weights = losses.Quantile(q.value / (1 + q.value)), problem.weights
        same = Problem(table(), quantile, Ridge(0.1), weights * (1 + q.value), True)
        assert_agrees(problem, same)
    assert_agrees(pickle.loads(pickle.dumps(problem)), same)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, f: cp.sqrt(cp.abs(y - f)), "not convex"),
        (lambda y, f: cp.sum_squares(y - f), "one entry per row"),
        (lambda y, f: cp.power(y - f, 3), "finite for every f"),
        (lambda y, f: -cp.log(f), "finite for every f"),
        (lambda y, f: y - f, "fall without limit"),
        (lambda y, f: cp.abs(y - f - cp.Variable(len(y))), "variables of its own"),
        (lambda y, f: cp.abs(y - f + cp.mean(f)), "its own y and f alone"),
        (lambda y, f: cp.abs(y / y.std() - f), "its own y and f alone"),
        (lambda y, f: cp.abs(y - f - np.arange(45)), "its own y and f alone"),
    ],
)
def test_a_faulty_expression_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        Problem(table(), CvxpyLoss(function), Ridge(1.0))


def test_a_loss_by_task_must_be_one_number():
    with pytest.raises(ValueError, match="one number"):
        Problem(table(), CvxpyLoss(lambda y, f, c: cp.abs(y - f), by_task=True), Ridge(1.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda y, f: cp.exp(f) - cp.multiply(y, f),
        lambda y, f: cp.multiply(y + 1, cp.exp(-f)) + f,
        lambda y, f: cp.abs(np.log1p(y) - f),
    ],
)
def test_a_target_outside_the_domain_is_named(function):
    counts = table("counts")
    assert_agrees(Problem(counts, CvxpyLoss(function), Ridge(0.1)))
    spoilt = TaskData(counts.X, np.where(np.arange(45) == 17, -2, counts.y), counts.task_index)
    with pytest.raises(ValueError, match="y is -2 in row 17"):
        Problem(spoilt, CvxpyLoss(function), Ridge(0.1))
