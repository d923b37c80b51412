"""Penalties written outside the package, with a value and a prox but no conjugate."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import mtlcvx
import mtlcvx_reference
from agreement import assert_agrees
from cases import LOSSES, SIZES, make_data
from mtlcvx import Problem, Status
from mtlcvx import penalties as P
from mtlcvx.errors import InconsistentBoundsError
from mtlcvx.solvers.splitting.working_set import uses_working_sets
from mtlcvx_reference import penalty_form
from test_iteration_counts import words


@dataclass(frozen=True, eq=False)
class Weighted(P.FeatureNorm):
    weights: np.ndarray

    def norm(self, W):
        return self.weights @ np.linalg.norm(W, axis=1)

    def prox(self, V, step):
        lengths = np.linalg.norm(V, axis=1, keepdims=True)
        shrunk = np.maximum(lengths - step * self.alpha * self.weights[:, None], 0.0)
        return V * shrunk / np.where(lengths > 0, lengths, 1.0)


class UndeclaredNorm(P.Penalty):
    def value(self, W):
        return 0.05 * np.abs(W).sum()

    def prox(self, V, step):
        return V - np.clip(V, -0.05 * step, 0.05 * step)


class Cubic(P.Penalty):
    def value(self, W):
        return 0.1 / 3 * np.sum(np.abs(W) ** 3)

    def prox(self, V, step):
        return 2 * V / (1 + np.sqrt(1 + 0.4 * step * np.abs(V)))


penalty_form.register(Weighted, lambda R, W: (R.alpha * R.weights @ cp.norm(W, 2, axis=1), []))
penalty_form.register(UndeclaredNorm, lambda R, W: (0.05 * cp.sum(cp.abs(W)), []))
penalty_form.register(Cubic, lambda R, W: (0.1 / 3 * cp.sum(cp.abs(W) ** 3), []))


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_weighted_norm_agrees(loss, shape):
    data = make_data(shape, loss)
    assert_agrees(Problem(data, loss, Weighted(0.1, np.linspace(0.5, 2, data.n_features))))


def test_a_weighted_norm_gets_working_sets_and_alpha_max():
    data = words("logistic", 4, 25, 2_000, 12)
    weights = np.resize([1.0, 2.0, 0.5], data.n_features)
    problem = Problem(data, "logistic", 2 * Weighted(0.01, weights))
    built_in = problem.with_penalty(P.L21(0.02, factors=weights))
    found, expected = mtlcvx.solve(problem), mtlcvx.solve(built_in)
    assert uses_working_sets(problem) and found.converged and found.W.any()
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    alpha_max = mtlcvx.formulations.alpha_max
    assert alpha_max(problem) == pytest.approx(alpha_max(built_in), rel=1e-10)


@pytest.mark.parametrize("loss", ["hinge", "squared", "square_root"])
@pytest.mark.parametrize(
    "penalty",
    [
        UndeclaredNorm(),
        2 * UndeclaredNorm() + P.TraceNorm(0.05),
        Cubic() + P.Ridge(0.01),
        3 * Cubic() + P.L1(0.02) + P.Ridge(0.01),
    ],
    ids=["norm", "two norms", "beside a ridge", "beside a norm and a ridge"],
)
def test_norms_and_terms_beside_a_ridge_are_certified(penalty, loss):
    assert_agrees(Problem(make_data(loss="hinge" if loss == "hinge" else "squared"), loss, penalty))


@pytest.mark.parametrize("loss", ["hinge", "squared", "square_root"])
def test_anything_else_is_solved_but_uncertified(loss):
    problem = Problem(make_data(loss="hinge" if loss == "hinge" else "squared"), loss, Cubic())
    with pytest.warns(ConvergenceWarning, match="uncertified.*write the conjugate"):
        solution = mtlcvx.solve(problem)
    assert solution.status is Status.UNCERTIFIED and not solution.converged
    assert solution.lower_bound == -np.inf and (solution.history.lower == -np.inf).all()
    assert solution.objective == pytest.approx(mtlcvx_reference.solve(problem).objective, rel=1e-6)
    assert solution.n_iter < 1_000
    assert mtlcvx.certify(problem, solution).verdict == "undecided"
    assert mtlcvx.certify(problem, 0.5 * solution.W).verdict == "suboptimal"


@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize(
    "prox",
    [
        lambda V, step: P.L21(2.0).prox(V, step),
        lambda V, step: P.L21(1.01).prox(V, step),
        lambda V, step: P.L21(1.0).prox(V, 1.0),
        P.L1(1.0).prox,
        P.TaskL21(1.0).prox,
    ],
    ids=["twice", "a little more", "no step", "entries", "columns"],
)
def test_a_prox_that_is_not_the_values_proves_nothing(prox, ridge):
    class Wrong(P.Penalty):
        def value(self, W):
            return np.linalg.norm(W, axis=1).sum()

        def prox(self, V, step):
            return prox(V, step)

    problem = Problem(make_data(loss="squared"), "squared", Wrong() + P.Ridge(ridge))
    with pytest.raises(InconsistentBoundsError, match="its prox does not minimise"):
        mtlcvx.solve(problem, max_iter=1)


def test_a_ball_refuses_a_norm_with_a_wrong_prox():
    class Wrong(Weighted):
        def prox(self, V, step):
            return super().prox(V, 2 * step)

    with pytest.raises(InconsistentBoundsError, match="its prox does not minimise"):
        Problem(make_data(), "hinge", P.Ball(Wrong(1.0, np.ones(3)), 1.0))
