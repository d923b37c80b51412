"""Properties that every penalty with a closed form must have.

A new penalty inherits them all from one line in CLOSED_FORM.
"""

import inspect

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cases import PENALTY_CLASSES
from mtlcvx.penalties import (
    L1,
    L21,
    Ball,
    Bounds,
    Clustered,
    Decomposed,
    Fused,
    GroupNorm,
    Hierarchical,
    L1Inf,
    MeanRegularized,
    Multiple,
    NetworkLasso,
    Penalty,
    Pooled,
    Ridge,
    Sum,
    TaskClustering,
    TaskContrasts,
    TaskCovariance,
    TaskGraph,
    TaskKernel,
    TaskL21,
    TraceNorm,
    Witness,
)


def low_rank(n_tasks):
    return np.random.default_rng(n_tasks).standard_normal((n_tasks, (n_tasks + 1) // 2))


# Each builds a penalty for the given number of tasks.
CLOSED_FORM = {
    Ridge: lambda T: Ridge(0.7),
    L1: lambda T: L1(0.7),
    L21: lambda T: L21(0.7),
    L1Inf: lambda T: L1Inf(0.7),
    TaskL21: lambda T: TaskL21(0.7),
    Fused: lambda T: Fused(0.7),
    TraceNorm: lambda T: TraceNorm(0.7),
    TaskCovariance: lambda T: TaskCovariance(0.7, T),
    Clustered: lambda T: Clustered(0.7, 0.2, 0.6 * T),
    Pooled: lambda T: Pooled(0.7),
    MeanRegularized: lambda T: MeanRegularized(0.7),
    Hierarchical: lambda T: Hierarchical(0.7, 0.2),
    TaskGraph: lambda T: TaskGraph(0.7, np.eye(T, k=2) + np.eye(T, k=-2)),  # Two components.
    TaskContrasts: lambda T: TaskContrasts(0.7, low_rank(T)),
    TaskKernel: lambda T: TaskKernel(0.7, low_rank(T) @ low_rank(T).T),
    GroupNorm: lambda T: GroupNorm(0.7, [range(T), range((T + 1) // 2), [0]]),
    Bounds: lambda T: Bounds(-np.arange(T), 0.4),
    Ball: lambda T: Ball(TraceNorm(0.7), 1.5),
    NetworkLasso: lambda T: NetworkLasso(0.7, np.eye(T, k=2) + np.eye(T, k=-2)),
    Multiple: lambda T: Multiple(1.5, L1Inf(0.7)),
}
TESTED_SEPARATELY = {Sum, Decomposed, TaskClustering}
SHAPES = [(7, 3), (2, 5), (4, 4), (3, 1), (1, 4)]
STEPS = [1e-2, 1.0, 30.0]


def points(shape, rng):
    """A generic matrix, then those with ties, low rank and zeros."""
    generic = rng.standard_normal(shape)
    holed = 3 * generic
    holed[0], holed[:, -1] = 0.0, 0.0
    tied = rng.integers(-1, 2, shape).astype(float)
    return [generic, tied, np.eye(*shape), np.ones(shape), holed, np.zeros(shape)]


def cases_of(kind, ridge):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        penalty = CLOSED_FORM[kind](shape[1])
        penalty = penalty + Ridge(ridge) if ridge else penalty
        penalty.check(*shape)
        # A network of one task has no edges, and solvers leave out a term that is zero.
        for V in () if penalty.is_zero else points(shape, rng):
            yield penalty, V, rng


def crossed(wanted=lambda penalty: True):
    kinds = [kind for kind, build in CLOSED_FORM.items() if wanted(build(3))]
    pairs = [
        pytest.param(kind, ridge, id=kind.__name__ + "+Ridge" * bool(ridge))
        for kind in kinds
        for ridge in (0.0, 0.3)
    ]
    return pytest.mark.parametrize(("kind", "ridge"), pairs)


def off_free_directions(penalty, U):
    free = penalty.free_directions(U.shape[1])
    return U - U @ free @ free.T


def conjugate_bound(penalty, U):
    """R*(U) as the certificate asks for it, after shrinking U into its domain."""
    terms = Sum(penalty).dual_terms(off_free_directions(penalty, U), Witness())
    scale = min(term.penalty.dual_scale(term.matrix) for term in terms)
    return scale, sum(p.conjugate_bound(scale * share, w) for p, share, w in terms)


def test_every_built_in_penalty_is_listed():
    concrete = {kind for kind in PENALTY_CLASSES if not inspect.isabstract(kind)}
    # Those written in CVXPY have no closed form.
    closed = (
        {kind for kind in concrete if kind.exact is Penalty.exact} | TESTED_SEPARATELY | {Multiple}
    )
    assert closed - {Penalty} == set(CLOSED_FORM) | TESTED_SEPARATELY


@crossed()
def test_fenchel_young_inequality(kind, ridge):
    for penalty, V, rng in cases_of(kind, ridge):
        W = penalty.prox(V, 0.1)  # A point of finite value.
        for U in (V, 5 * V, rng.standard_normal(V.shape)):
            U = off_free_directions(penalty, U)
            scale, conjugate = conjugate_bound(penalty, U)
            assert np.isfinite(conjugate)
            assert penalty.value(W) + conjugate >= scale * np.vdot(U, W) - 1e-10


@crossed()
def test_moreau_decomposition(kind, ridge):
    """V = W + step U, where U is a subgradient at the prox W: Fenchel-Young is an equality."""
    for penalty, V, _ in cases_of(kind, ridge):
        for step in STEPS:
            W = penalty.prox(V, step)
            U = (V - W) / step
            scale, conjugate = conjugate_bound(penalty, U)
            assert scale == pytest.approx(1.0, abs=1e-10)
            assert penalty.value(W) + conjugate == pytest.approx(np.vdot(U, W), abs=1e-9)


@crossed()
def test_prox_beats_its_neighbours_and_leaves_its_input_alone(kind, ridge):
    for penalty, V, rng in cases_of(kind, ridge):
        for step in STEPS:
            before = V.copy()
            W = penalty.prox(V, step)
            assert np.array_equal(V, before)
            least = step * penalty.value(W) + np.sum((W - V) ** 2) / 2
            for distance in (1e-3, 1.0):
                other = W + distance * penalty.prox(rng.standard_normal(V.shape), 1e-3)
                rival = step * penalty.value(other) + np.sum((other - V) ** 2) / 2
                assert rival >= least + np.sum((other - W) ** 2) / 2 - 1e-9  # Strong convexity.


@crossed()
def test_dual_scale_is_the_largest_with_a_finite_conjugate(kind, ridge):
    for penalty, V, _ in cases_of(kind, ridge):
        U = off_free_directions(penalty, 4 * V)
        if np.abs(U).max() < 1e-12:
            U = np.zeros_like(U)
        scale, conjugate = conjugate_bound(penalty, U)
        assert 0 < scale <= 1
        assert penalty.conjugate(scale * U) == pytest.approx(conjugate)
        assert scale > 1 - 1e-12 or penalty.conjugate(1.000001 * scale * U) == np.inf


@crossed()
def test_free_directions_are_exactly_those_that_cost_nothing(kind, ridge):
    for penalty, V, rng in cases_of(kind, ridge):
        free = penalty.free_directions(V.shape[1])
        assert_allclose(free.T @ free, np.eye(free.shape[1]), atol=1e-12)
        W, shift = penalty.prox(V, 0.1), rng.standard_normal((len(V), free.shape[1])) @ free.T
        assert penalty.value(W + shift) == pytest.approx(penalty.value(W), abs=1e-10)
        assert not free.size or penalty.conjugate(1e-3 * shift) == np.inf
        if ridge or kind not in (Bounds, Ball):  # A projection does not depend on the step.
            assert_allclose(penalty.prox(V, 1e12), V @ free @ free.T, atol=1e-7)


@crossed(lambda penalty: penalty.by_feature)
def test_a_penalty_by_feature_takes_one_step_a_row(kind, ridge):
    for penalty, V, rng in cases_of(kind, ridge):
        steps = rng.uniform(0.01, 3.0, (len(V), 1))
        rows = [penalty.prox(V[[j]], steps[j, 0]) for j in range(len(V))]
        W = penalty.prox(V, steps)
        assert_allclose(W, np.vstack(rows), atol=1e-12)
        assert penalty.value(W) == pytest.approx(sum(map(penalty.value, rows)), abs=1e-10)


@crossed(lambda penalty: penalty.rotation_invariant)
def test_rotating_and_adding_features_changes_nothing(kind, ridge):
    for penalty, V, rng in cases_of(kind, ridge):
        Q = np.linalg.qr(rng.standard_normal((len(V) + 4, len(V))))[0]
        W = penalty.prox(V, 0.5)
        assert_allclose(penalty.prox(Q @ V, 0.5), Q @ W, atol=1e-10)
        assert penalty.value(Q @ W) == pytest.approx(penalty.value(W), abs=1e-10)
        assert conjugate_bound(penalty, Q @ V) == pytest.approx(conjugate_bound(penalty, V))


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_any_split_bounds_the_conjugate_of_a_sum(ridge):
    rng = np.random.default_rng(0)
    penalty = TraceNorm(0.4) + Fused(0.3) + L1(0.2) + Ridge(ridge)
    for _ in range(50):
        U, W, *shares = rng.standard_normal((6, 3, 4))
        terms = penalty.dual_terms(U, Witness(terms=tuple(Witness(U=share) for share in shares)))
        assert_allclose(sum(term.matrix for term in terms), U, atol=1e-12)
        scale = min(term.penalty.dual_scale(term.matrix) for term in terms)
        conjugate = sum(p.conjugate(scale * share) for p, share, _ in terms)
        assert scale * np.vdot(U, W) - penalty.value(W) <= conjugate < np.inf


def test_the_parts_of_a_decomposed_penalty_add_up_whatever_the_witness():
    W, P, Q = np.random.default_rng(0).standard_normal((3, 4, 3))
    penalty = Decomposed(L21(0.5), L1(0.3))
    for witness in (Witness(), Witness(terms=(Witness(W=P), Witness(W=Q)))):
        assert_allclose(sum(term.matrix for term in penalty.primal_terms(W, witness)), W)
    assert penalty.conjugate(np.full((4, 3), 0.28)) == 0
    assert penalty.conjugate(np.full((4, 3), 0.295)) == np.inf  # Only the rows are too long.
    assert penalty.conjugate(0.31 * np.eye(4, 3)) == np.inf  # Only the entries are too large.


CLUSTERINGS = [
    TaskClustering(0.3),
    TaskClustering(-0.2),
    TaskClustering(0.1, cannot_link=((0, 3), (1, 2))),
    TaskClustering(0.1, must_link=((0, 1), (1, 4)), cannot_link=((4, 2),)),
]


@pytest.mark.parametrize("penalty", CLUSTERINGS, ids=repr)
def test_feasible_kernel_is_feasible_and_keeps_what_already_is(penalty):
    rng = np.random.default_rng(0)
    for rank in (0, 1, 2, 5, 5, 5):
        G = rng.standard_normal((5, rank)) * rng.choice([0.0, 1e-3, 1.0, 1.0, 50.0], (5, 1))
        E = penalty.feasible_kernel(G @ G.T)
        assert np.array_equal(E, E.T)
        assert np.array_equal(np.diag(E), np.ones(5))
        assert 0 <= E.min() <= E.max() <= 1
        assert np.linalg.eigvalsh(E)[0] >= -1e-14
        assert all(E[pair] == 1 for pair in penalty.must_link)
        assert all(E[pair] == 0 for pair in penalty.cannot_link)
        assert_allclose(penalty.feasible_kernel(E), E, atol=1e-14)


@pytest.mark.parametrize("penalty", CLUSTERINGS, ids=repr)
def test_support_is_a_bound_for_any_multipliers_and_tight_for_the_best(penalty):
    rng = np.random.default_rng(1)
    U = rng.standard_normal((3, 5))
    S = U.T @ U
    group = penalty.groups(5)
    member = np.eye(group.max() + 1)[group]
    merged = cp.Variable((member.shape[1],) * 2, PSD=True)
    E = member @ merged @ member.T
    signs, diagonal = E >= 0, cp.diag(merged) == 1
    apart = [E[pair] == 0 for pair in penalty.cannot_link]
    gain = cp.sum(cp.multiply(S / 2 - penalty.kappa, E))
    largest = cp.Problem(cp.Maximize(gain), [signs, diagonal, *apart]).solve(solver=cp.CLARABEL)

    huge = [size * np.eye(5) for size in (-1e20, 1e20, 1e30)]
    for multipliers in (None, *huge, *rng.standard_normal((30, 5, 5))):
        assert penalty.support(S, multipliers) >= largest - 1e-6
    Y = signs.dual_value - np.diag((diagonal.dual_value / member.sum(axis=0))[group])
    for pair, constraint in zip(penalty.cannot_link, apart, strict=True):
        Y[pair] -= constraint.dual_value
    assert penalty.support(S, penalty.kappa - Y) == pytest.approx(largest, abs=1e-5)


def test_a_flaw_in_two_tasks_costs_the_other_tasks_nothing():
    penalty, K = TaskClustering(0.0), np.eye(50)
    K[0, 1] = K[1, 0] = -0.1
    K[2, 3] = K[3, 2] = 1.0
    assert penalty.feasible_kernel(K)[2, 3] == 1

    S = np.zeros((50, 50))
    S[:2, :2] = 1.0  # The best E joins these two tasks, and zero multipliers do not know it.
    assert penalty.support(S, np.zeros_like(S)) == pytest.approx(2.0)


def test_carried_weights_lie_in_the_range_of_the_feasible_kernel():
    penalty, root = TaskClustering(0.0), np.random.default_rng(0).random((3, 12))
    root[:, :2] = [[1.0, -0.1], [0.0, 1.0], [0.0, 0.0]]
    E = penalty.feasible_kernel(root.T @ root)
    W = penalty.carried(root, root.T @ root, E)
    assert penalty.value_bound(W, Witness(kernel=E))[0] < 2  # It was 3 / 2 before the repair.


def test_weights_outside_the_range_of_the_kernel_are_not_free():
    penalty, pooled = TaskClustering(0.5), Witness(kernel=np.ones((3, 3)))
    assert penalty.value_bound(np.ones((2, 3)), pooled) == pytest.approx((1.0, 4.5))
    assert penalty.value_bound(np.eye(2, 3), pooled)[0] > 1e10


@pytest.mark.parametrize("cut", [0.3, 2e-3, 3e-4, 3e-8, 3e-11])
@pytest.mark.parametrize("unit", [1e-170, 1.0, 1e170])
def test_the_trace_norm_shrinks_singular_values_far_below_the_largest(cut, unit):
    rng, s = np.random.default_rng(0), 10.0 ** -np.arange(12)
    left, right = (np.linalg.qr(rng.normal(size=(n, len(s))))[0] for n in (30, 12))
    found = TraceNorm(1.0).prox(unit * (left * s) @ right.T, unit * cut) / unit
    assert_allclose(found, (left * np.maximum(s - cut, 0)) @ right.T, rtol=0, atol=1e-12)
