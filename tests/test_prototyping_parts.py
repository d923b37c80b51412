"""What a penalty written in CVXPY computes on its own, and what it says of bad input."""

import cvxpy as cp
import numpy as np
import pytest

from cases import make_data
from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Problem
from mtlcvx.penalties import L21, Fused, Ridge, TraceNorm, Witness
from mtlcvx_reference import penalty_form


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("scale", [0.1, 10.0])
@pytest.mark.parametrize("built_in", [L21(0.7), TraceNorm(0.7), Ridge(0.7), Ridge(0.3) + L21(0.5)])
def test_value_prox_and_conjugate_match_closed_forms(built_in, scale):
    penalty, V = CvxpyPenalty(lambda W: penalty_form(built_in, W)), scale * random(5, 3)
    assert penalty.value(V) == pytest.approx(built_in.value(V), rel=1e-7)
    for step in (0.2, 3.0):
        np.testing.assert_allclose(penalty.prox(V, step), built_in.prox(V, step), atol=1e-7 * scale)
    assert penalty.conjugate(V) == pytest.approx(built_in.conjugate(V), rel=1e-7, abs=1e-8)
    assert penalty.dual_scale(V) == pytest.approx(built_in.dual_scale(V), abs=1e-7)


def test_the_value_is_infinite_outside_the_constraints():
    def with_a_variable(W):
        top = cp.Variable()
        return top, [W >= 0, top >= W]

    W = np.abs(random(3, 4))
    for function in (with_a_variable, lambda W: (cp.max(W), [W >= 0])):
        penalty = CvxpyPenalty(function)
        assert penalty.value(W) == pytest.approx(W.max(), rel=1e-7)
        assert penalty.value(0 * W) == pytest.approx(0, abs=1e-9)
        assert penalty.value(W - W.min() - 1e-4) == np.inf
        assert penalty.confines(4)


def test_free_directions_are_found():
    def spread(W):
        return cp.sum_squares(W[:, :2] - cp.Variable((3, 1)) @ np.ones((1, 2)))

    expected = [
        (lambda W: penalty_form(Fused(1.0), W), np.full((4, 4), 0.25)),
        (spread, np.diag([0, 0, 1, 1]) + np.pad(np.full((2, 2), 0.5), (0, 2))),
        (lambda W: cp.sum(cp.abs(W[1:])), np.zeros((4, 4))),
        (lambda W: 1e-9 * cp.sum_squares(W) + cp.norm1(cp.diff(W, axis=1)), np.zeros((4, 4))),
    ]
    for function, projector in expected:
        penalty = CvxpyPenalty(function)
        penalty.check(3, 4)
        free = penalty.free_directions(4)
        np.testing.assert_allclose(free @ free.T, projector, atol=1e-10)
        assert not penalty.confines(4)


def test_free_entries_are_found():
    def absorbed(W):
        V = cp.Variable(W.shape)
        return cp.norm1(W - V), [V[1:] == 0]

    weights, first = np.ones((3, 4)), np.arange(12).reshape(3, 4) < 4
    weights[1, 2], weights[2, 0] = 0.0, 1e-14
    expected = [
        (lambda W: cp.norm1(W[1:]), first),
        (absorbed, first),
        (lambda W: cp.sum_squares(cp.multiply(weights, W)), weights == 0),
        (lambda W: (cp.norm1(W[1:]), [W >= 0]), False),
        (lambda W: penalty_form(Fused(1.0), W), False),
        (cp.normNuc, False),
    ]
    for function, entries in expected:
        np.testing.assert_array_equal(CvxpyPenalty(function).free_entries(3, 4), entries)


KERNELS = {
    "clip": (lambda K: [K >= 0, cp.diag(K) == 1, K[0, 3] <= 0.2], lambda K: 0.1 * cp.sum(K)),
    "trace": (lambda K: [cp.trace(K) == 3, K[0, 1] >= 0.1], lambda K: cp.sum_squares(K)),
    "trace_at_most": (lambda K: [cp.trace(K) <= 3], lambda K: 0),
    "general": (lambda K: [cp.sum(K, axis=0) == 1, K >= 0], lambda K: cp.norm(K - 0.3, "fro")),
    "no_multiple_of_i": (lambda K: [cp.diag(K) == 1, K[0, 1] >= 0.9, K[1, 2] >= 0.9], lambda K: 0),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_operations_match_direct_solves(name, seed):
    constraints, cost = KERNELS[name]
    penalty, U = LearnedTaskKernel(constraints, cost), random(3, 4, seed=seed)
    K, S = cp.Variable((4, 4), symmetric=True), U.T @ U

    R = S - 1
    cp.Problem(cp.Minimize(0.3 * cost(K) + cp.sum_squares(K - R) / 2), constraints(K)).solve(
        "SCS", eps=1e-10
    )
    np.testing.assert_allclose(penalty.kernel_prox(R, 0.3), K.value, atol=1e-7)

    K.value = feasible = penalty.feasible_kernel(S)
    assert max(np.max(c.violation()) for c in constraints(K)) <= 1e-8
    assert np.linalg.eigvalsh(feasible)[0] >= -1e-14

    def support(S):
        gain = cp.Maximize(cp.trace(S @ K) / 2 - cost(K))
        return cp.Problem(gain, [*constraints(K), K >> 0]).solve("CLARABEL")

    assert penalty.support(S, None) == pytest.approx(support(S), abs=1e-6)
    # Any multipliers at all give a true bound.
    ((bound, _, _),) = penalty.dual_terms(U, Witness(kernel=feasible, multipliers=R))
    scale = bound.dual_scale(U)
    assert scale > 0
    assert support(scale**2 * S) - 1e-7 <= bound.conjugate(scale * U) < np.inf


def unit(*more):
    return lambda K: [cp.diag(K) == 1, *(constraint(K) for constraint in more)]


@pytest.mark.parametrize(
    ("message", "penalty"),
    [
        ("penalty is not convex.*concave", CvxpyPenalty(lambda W: -cp.norm1(W))),
        (r"curvature of W\[0, 0\].*is unknown", CvxpyPenalty(lambda W: W[0, 0] * W[1, 1] + 1)),
        ("one number.*cp.sum", CvxpyPenalty(cp.abs)),
        ("must return a CVXPY expression, got NoneType", CvxpyPenalty(lambda W: None)),
        ("whole values", CvxpyPenalty(lambda W: (0, [cp.abs(W) <= cp.Variable(boolean=True)]))),
        ("has no value", CvxpyPenalty(lambda W: cp.Parameter(nonneg=True) * cp.norm1(W))),
        ("NaN", CvxpyPenalty(lambda W: cp.norm1(W - np.nan))),
        ("No W satisfies", CvxpyPenalty(lambda W: (cp.norm1(W), [W >= 1, cp.sum(W) <= 0]))),
        ("penalty is unbounded", CvxpyPenalty(cp.sum)),
        ("cost is not convex.*K", LearnedTaskKernel(unit(), cp.log_det)),
        ("Constraint 2 is not convex.*K", LearnedTaskKernel(unit(lambda K: cp.abs(K[0, 1]) >= 1))),
        ("item 2 is True", LearnedTaskKernel(unit(lambda K: True))),
        ("must be a list of CVXPY constraints", LearnedTaskKernel(cp.trace)),
        ("contradict", LearnedTaskKernel(unit(lambda K: K[0, 0] >= 2))),
        ("contradict", LearnedTaskKernel(unit(lambda K: cp.trace(K) == 1))),
        ("No positive semidefinite K", LearnedTaskKernel(unit(lambda K: K[0, 1] >= 1.5))),
        ("Only K = 0", LearnedTaskKernel(lambda K: [cp.trace(K) <= 0])),
        ("cost is unbounded", LearnedTaskKernel(cost=lambda K: -cp.trace(K))),
        ("K is unbounded", LearnedTaskKernel()),
        ("K is unbounded", LearnedTaskKernel(cost=cp.sum)),
        ("K is unbounded", LearnedTaskKernel(cost=lambda K: -cp.log_det(K))),
    ],
)
def test_a_bad_penalty_is_named_when_the_problem_is_built(message, penalty):
    with pytest.raises((ValueError, TypeError), match=message):
        Problem(make_data(), "hinge", penalty + Ridge(0.1))


def test_an_expression_is_not_a_function():
    with pytest.raises(TypeError, match="constraints must be a function"):
        LearnedTaskKernel(constraints=[cp.Variable((4, 4)) >= 0])


@pytest.mark.parametrize(
    ("function", "n_features", "message"),
    [(cp.norm1, 473_856, "at most 500,000"), (cp.normNuc, 30_000, "matrix inequality")],
)
def test_too_large_a_penalty_is_refused(function, n_features, message):
    with pytest.raises(ValueError, match=message):
        CvxpyPenalty(function).check(n_features, 4)
