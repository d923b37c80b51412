"""The battery passes our solvers and catches planted bugs; `check_penalty` blames rightly."""

from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest

from cases import GENERAL_METHODS, LOSSES, RING
from mtlcvx import Penalty, Problem, papers, penalties, solve, testing
from mtlcvx.solvers.costs import step_costs
from mtlcvx.testing import PenaltyError, assert_solves, battery, check_penalty
from mtlcvx.testing.shapes import SHAPES
from mtlcvx_reference import penalty_form

unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


FURTHER = ["class_weights", "uneven_sizes", "uneven_targets", "off_centre"]
in_two_parts = pytest.mark.parametrize(
    "shapes",
    [
        pytest.param([shape for shape in SHAPES if shape not in FURTHER], id="usual"),
        pytest.param(FURTHER, id="further", marks=pytest.mark.slow),
    ],
)


def cases_of(model, shapes):
    """Every loss for the papers' models and two for the rest, with and without intercepts."""
    plain, with_intercepts = (LOSSES, LOSSES) if model in ("mtrl", "asap") else ("hinge", "squared")
    return battery(model, plain, shapes) + battery(
        model, with_intercepts, shapes, fit_intercept=True
    )


@in_two_parts
@pytest.mark.parametrize("model", testing.MODELS)
def test_the_default_solver_passes(model, shapes):
    assert_solves(solve, cases_of(model, shapes), tol=1e-6)


def assert_passes(method, cases, tol):
    """Methods that step in theta or E alone crawl on features whose scales differ 10,000-fold.

    There they must own up to it, with bounds that hold.
    """
    for case in cases:
        if (
            method in ("dual_descent", "gradient_projection")
            and "hinge-uneven_features" in case.name
        ):
            with pytest.warns(UserWarning, match="stopped at a relative gap"):
                solution = solve(case.problem, solver=method, tol=tol, max_iter=200)
            assert_solves(lambda _, found=solution: found, case, tol=10 * solution.relative_gap)
        else:
            assert_solves(partial(solve, solver=method, tol=tol), case, tol=tol)


@in_two_parts
@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_each_method_passes_where_it_applies(method, shapes):
    models = ["mtrl", "asap", "trace_norm", "l21"]
    cases = battery(models, "hinge", shapes) + battery(
        models, "squared", shapes, fit_intercept=True
    )
    cases = [case for case in cases if step_costs(case.problem)[method] < np.inf]
    assert cases
    assert_passes(method, cases, 1e-5)


@in_two_parts
@pytest.mark.parametrize("model, method", [("mtrl", "bmrm"), ("asap", "gradient_projection")])
def test_the_papers_methods_pass(model, method, shapes):
    assert_passes(method, battery(model, shapes=shapes), 1e-3)


def proximal_gradient(problem, prox_step=1.0, mean=True):
    """An outsider's solver for the squared loss, with two places for a bug."""
    data = problem.data
    tasks = [data.task(t) for t in range(data.n_tasks)]
    grams = np.array([X.T @ X / (len(y) if mean else 1) for X, y in tasks])
    correlations = np.array([X.T @ y / (len(y) if mean else 1) for X, y in tasks]).T
    step, W = 1 / np.linalg.eigvalsh(grams).max(), np.zeros_like(correlations)
    for _ in range(300):
        gradient = np.einsum("tjk,kt->jt", grams, W) - correlations
        W = problem.penalty.prox(W - step * gradient, prox_step * step)
    return W


SMOOTH = ("mtrl", "squared", ["tall", "many_tasks", "one_task", "repeats"])


def test_a_correct_outside_solver_passes():
    assert_solves(proximal_gradient, battery(*SMOOTH))


def test_a_wrong_step_is_caught():
    with pytest.raises(AssertionError, match=r"(?s)failed 4 of 4.*mtrl-squared-tall: It is"):
        assert_solves(partial(proximal_gradient, prox_step=1.3), battery(*SMOOTH))


def test_a_dropped_mean_is_caught_and_named():
    with pytest.raises(AssertionError, match=r"(?s)failed 4 of 4.*summed, not averaged"):
        assert_solves(partial(proximal_gradient, mean=False), battery(*SMOOTH))


@unconverged
def test_the_unsmoothed_alternation_is_caught():
    with pytest.raises(AssertionError, match="mtrl-hinge-many_tasks: It is"):
        assert_solves(partial(solve, solver=papers.BMRM.as_printed()), battery("mtrl"), tol=1e-2)


def spoil_the_data(problem):
    solution = solve(problem)
    problem.data.X = 2 * problem.data.X
    return solution


@pytest.mark.parametrize(
    "solver, complaint",
    [
        (lambda p: replace(solve(p), lower_bound=solve(p).objective + 1e-3), "lower bound"),
        (lambda p: replace(solve(p), objective=solve(p).objective - 1e-3), "reports the objective"),
        (lambda p: solve(p).W.T, "transposed"),
        (lambda p: solve(p).W * np.nan, "NaN"),
        (lambda p: (solve(p).W, np.zeros(4)), "given intercept"),
        (spoil_the_data, "changed the problem's data"),
    ],
)
def test_other_faults_are_caught(solver, complaint):
    (case,) = battery("mtrl", "squared", "tall", fit_intercept=True)
    with pytest.raises(AssertionError, match=complaint):
        assert_solves(solver, case)
    assert_solves(solve, case)


def test_an_error_in_the_solver_names_the_case():
    with pytest.raises(ZeroDivisionError, match="mtrl-hinge-tall"):
        assert_solves(lambda problem: 1 / 0)


def test_the_battery_is_seeded_takes_other_models_and_refuses_mistakes():
    def elastic(data, loss, fit_intercept):
        return Problem(data, loss, penalties.L1(0.05) + penalties.Ridge(0.1), None, fit_intercept)

    first, second = (battery({"elastic": elastic}, shapes="tall", seed=s)[0] for s in (0, 1))
    assert np.array_equal(first.problem.data.X, first.problem.data.X)
    assert first.optimum.objective != second.optimum.objective
    assert_solves(solve, [first, second])
    with pytest.raises(ValueError, match="shapes must be among 'tall'"):
        battery(shapes="tal")
    with pytest.raises(ValueError, match="nothing would be tested"):
        assert_solves(solve, [])


@pytest.mark.parametrize(
    "penalty",
    [
        penalties.Ridge(0.3),
        penalties.L1(0.3),
        penalties.L21(0.3),
        penalties.L1Inf(0.3),
        penalties.TaskL21(0.3),
        penalties.Fused(0.3),
        penalties.TraceNorm(0.3),
        penalties.Pooled(0.3),
        penalties.TaskGraph(0.3, RING),
        penalties.Clustered(0.2, 0.03, 2),
        penalties.Ridge(0.1) + penalties.TaskCovariance(0.3, 4),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_built_in_penalties_pass(penalty):
    check_penalty(penalty, partial(penalty_form, penalty))


@dataclass(frozen=True)
class NonNegativeL1(Penalty):
    """Each part has its own strength, so that any of them can be wrong."""

    in_value: float = 0.3
    in_prox: float = 0.3
    in_conjugate: float = 0.3

    def value(self, W):
        return self.in_value * W.sum() if (W >= 0).all() else np.inf

    def prox(self, V, step):
        return np.maximum(V - step * self.in_prox, 0.0)

    def conjugate(self, U):
        return 0.0 if U.max() <= self.in_conjugate else np.inf


def faults(penalty):
    with pytest.raises(PenaltyError) as caught:
        check_penalty(penalty, lambda W: (0.3 * cp.sum(W), [W >= 0]))
    assert all(f".{part} is wrong" in str(caught.value) for part in caught.value.faults)
    return caught.value.faults


def test_a_correct_constrained_penalty_passes():
    check_penalty(NonNegativeL1(), lambda W: (0.3 * cp.sum(W), [W >= 0]))


@pytest.mark.parametrize("strength", [0.285, 0.315])
@pytest.mark.parametrize("part", ["value", "prox", "conjugate"])
def test_only_the_faulty_part_is_blamed(part, strength):
    assert list(faults(NonNegativeL1(**{f"in_{part}": strength}))) == [part]


def test_two_faulty_parts_are_both_blamed():
    assert list(faults(NonNegativeL1(in_value=0.6, in_prox=0.6))) == ["value", "prox"]


@pytest.mark.parametrize(
    "part, member, cause",
    [
        ("prox", lambda self, V, step: np.maximum(V - 0.3, 0), "away from"),
        (
            "prox",
            lambda self, V, step: np.maximum(V - 0.3 * step, 0, out=V),
            "changes its argument",
        ),
        ("conjugate", Penalty.conjugate, "not defined"),
        ("rotation_invariant", True, "rotated"),
    ],
)
def test_other_mistakes_in_a_penalty(part, member, cause):
    found = faults(type("Mistaken", (NonNegativeL1,), {part: member})())
    assert list(found) == [part] and cause in found[part]


def test_a_false_claim_that_the_rows_separate():
    penalty = type("Mistaken", (penalties.TaskL21,), {"by_feature": True})(0.3)
    with pytest.raises(PenaltyError, match="by_feature is wrong"):
        check_penalty(penalty, lambda W: 0.3 * cp.sum(cp.norm(W, 2, axis=0)))


def test_an_expression_that_is_not_convex_is_refused():
    with pytest.raises(ValueError, match="convex"):
        check_penalty(penalties.L1(0.3), lambda W: -cp.sum(cp.abs(W)))
