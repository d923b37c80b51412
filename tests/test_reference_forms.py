"""One registered function is all that the reference needs of a penalty or a loss."""

import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy

import mtlcvx_reference as reference
from cases import LOSSES, MODELS, SIZES, by_task, make_arrays, make_data
from mtlcvx import LearnedTaskKernel, Loss, Problem, TaskData, formulations, losses, penalties
from mtlcvx_reference.losses import OfResidual, loss_of_task
from mtlcvx_reference.penalties import through_gram
from mtlcvx_reference.robust.ties import tied_groups


def optimum(program):
    program.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return program.value


def weighted(W):
    return 0.05 * np.linspace(0.5, 4, W.shape[0]) @ cp.sum(cp.huber(W, 0.3), axis=1)


@pytest.mark.parametrize(
    "parent",
    [
        penalties.L21(0.1),
        penalties.Ridge(0.0),
        penalties.TraceNorm(0.1),
        penalties.TaskCovariance(0.1, 4),
        penalties.TaskClustering(0.1),
        penalties.Decomposed(penalties.L1(0.1), penalties.Ridge(0.1)),
    ],
    ids=lambda parent: type(parent).__name__,
)
def test_a_subclass_with_its_own_form_inherits_nothing(parent):
    kind = type("Weighted", (type(parent),), {})
    reference.penalty_form.register(kind)(lambda penalty, W: (weighted(W), []))
    problem = Problem(make_data("wide"), "hinge", kind(**vars(parent)))
    assert reference.available_forms(problem) == ("primal",)
    solution = reference.solve(problem)
    expected = problem.task_losses(solution.W).sum() + weighted(solution.W).value
    assert solution.objective == pytest.approx(expected, rel=1e-12)
    assert solution.objective == pytest.approx(optimum(reference.formulate(problem)), rel=1e-6)


def test_a_subclass_with_its_own_kernels_inherits_nothing():
    class Bounded(penalties.TaskCovariance):
        pass

    @reference.kernel_set.register
    def _(penalty: Bounded, size):
        K = cp.Variable((size, size), symmetric=True)
        return reference.KernelSet(K, [cp.diag(K) <= [1, 2, 3, 4]])

    problem = Problem(make_data(), "hinge", Bounded(0.1, 4))
    assert reference.available_forms(problem) == ("primal", "blocks")
    solution = reference.solve(problem)
    assert solution.objective == pytest.approx(optimum(reference.formulate(problem)), rel=1e-6)
    np.testing.assert_allclose(np.diag(solution.task_matrix), [1, 2, 3, 4], atol=1e-4)


@pytest.mark.parametrize("method", ["value", "norm"])
@pytest.mark.parametrize("run", [reference.solve, reference.formulate])
def test_a_subclass_that_is_another_function_is_not_solved_as_its_parent(run, method):
    kind = type("Doubled", (penalties.L21,), {method: lambda self, W: 2 * np.abs(W).sum()})
    with pytest.raises(TypeError, match=f"Doubled overrides {method}.*L21.*penalty_form"):
        run(Problem(make_data(), "hinge", kind(0.1) + penalties.Ridge(0.1)))


def test_a_subclass_that_is_the_same_function_keeps_its_parents_form():
    kind = type("Quicker", (penalties.L21,), {"prox": lambda self, V, step: V})
    problem = MODELS["l21"](make_data(), "hinge")
    solution = reference.solve(problem.with_penalty(kind(0.1)))
    assert solution.objective == reference.solve(problem).objective
    assert pickle.loads(pickle.dumps(reference.penalty_form)) is reference.penalty_form


@dataclass(frozen=True)
class Stated(penalties.Penalty):
    """``function(W, unit)`` is a form for weights of about that unit."""

    function: object
    unit: float = 1.0


reference.penalty_form.register(Stated, lambda penalty, W: penalty.function(W, penalty.unit))


def latent(W, unit):
    P, Q = cp.Variable(W.shape), cp.Variable(W.shape)
    return (0.1 * cp.sum(cp.norm(P, 2, axis=1)) + 0.05 * cp.norm1(Q)) / unit, [P + Q == W]


# Each form, and by how much a W of unit size is outside its set.
BLOCKS = {
    "elastic_net": (
        lambda W, u: (0.05 / u * cp.norm1(W) + 0.05 / u**2 * cp.sum_squares(W), []),
        lambda W: 0.0,
    ),
    "latent": (latent, lambda W: 0.0),
    "bounds": (
        lambda W, u: (0, [W >= 0, np.array([[0.3 * u], [np.inf], [u]]) >= W]),
        lambda W: max(-W.min(), W[0].max() - 0.3 * (1 + 1e-15)),
    ),
    "ball": (
        lambda W, u: (0, [cp.sum(cp.norm(W, 2, axis=1)) <= u]),
        lambda W: np.linalg.norm(W, axis=1).sum() - 1 - 1e-15,
    ),
    "simplex": (
        lambda W, u: (0, [W >= 0, cp.sum(W, axis=0) == u]),
        lambda W: max(-W.min(), np.abs(W.sum(axis=0) - 1).max() - 1e-15),
    ),
}


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("name", BLOCKS)
def test_a_form_alone_gives_units_values_and_feasibility(name, unit):
    (X, y, tasks), (function, outside) = make_arrays(), BLOCKS[name]
    plain = reference.formulate(Problem(TaskData(X, y, tasks), "hinge", Stated(function)))
    problem = Problem(TaskData(X / unit, y, tasks), "hinge", Stated(function, unit))
    solution = reference.solve(problem, "CLARABEL")
    assert solution.objective == pytest.approx(optimum(plain), rel=2e-7)
    assert outside(solution.W / unit) <= 0 and solution.n_iter < 60


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["bounds", "ball", "simplex"])
def test_a_rough_point_is_made_feasible(name):
    function, outside = BLOCKS[name]
    problem = Problem(make_data(), "hinge", Stated(function))
    solution = reference.solve(problem, "SCS", tol=0.3)
    assert outside(solution.W) <= 0
    assert solution.objective == pytest.approx(problem.task_losses(solution.W).sum(), rel=1e-12)


def test_a_form_whose_best_point_is_on_the_edge_of_its_domain():
    def variational(W, _):  # 0.3 times the L2,1 norm. A dropped feature has the value 0 / 0.
        d = cp.Variable(len(X.T))
        return 0.15 * sum(cp.quad_over_lin(W[j], d[j]) + d[j] for j in range(d.size)), []

    X, y, tasks = make_arrays("wide")
    expected = reference.solve(formulations.l21(TaskData(X, y, tasks), 0.3, "hinge"))
    solution = reference.solve(Problem(TaskData(X, y, tasks), "hinge", Stated(variational)))
    assert np.abs(expected.W).max(axis=1).min() < 1e-7
    assert solution.objective == pytest.approx(expected.objective, rel=1e-7)


def test_the_cones_of_a_form_count_toward_the_memory_limit():
    ball = Stated(lambda W, _: (0, [cp.normNuc(W) <= 1]))
    with pytest.raises(reference.TooLargeError):
        reference.solve(Problem(make_data(n_features=400), "hinge", ball), "CLARABEL")


def test_a_registered_form_keeps_its_exponent():
    X, y, tasks = make_arrays(loss="squared")
    penalty = Stated(lambda W, _: (cp.sum(cp.abs(W) ** 1.667), []))
    solution = reference.solve(Problem(TaskData(X, 100 * y, tasks), "squared", penalty))
    assert 0 <= solution.gap <= 1e-7 * solution.scale


@dataclass(frozen=True)
class FeatureRidge(penalties.Penalty):
    factors: object = None


@reference.penalty_form.register
@through_gram(when=lambda penalty: penalty.factors is None)
def _feature_ridge(penalty: FeatureRidge, W):
    scaled = W if penalty.factors is None else sparse.diags_array(penalty.factors) @ W
    return 0.05 * cp.sum_squares(scaled), []


@pytest.mark.parametrize("factors", [None, np.linspace(0.2, 3, 24)], ids=["plain", "factors"])
def test_a_ridge_is_recognised_by_its_form(factors):
    penalty = FeatureRidge(factors) + penalties.TraceNorm(0.1)
    problem = Problem(make_data("wide"), "hinge", penalty)
    forms = reference.available_forms(problem)
    assert ("dual" in forms) == (factors is None)
    expected = optimum(reference.formulate(problem))
    assert reference.solve(problem, form=forms[-1]).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize(
    ("constraints", "groups"),
    [
        (lambda K, u: [cp.diag(K) == u, K[0, 2] == u, K[2, 3] >= u], [0, 1, 0, 0]),
        (lambda K, u: [cp.trace(K) <= u, K[1] == K[3]], [0, 1, 2, 1]),
        (lambda K, u: [cp.diag(K) == u, cp.sum(K) == 16 * u], [0, 0, 0, 0]),
        (lambda K, u: [cp.diag(K) == u, K[0, 1] >= (1 - 1e-10) * u], [0, 1, 2, 3]),
        (lambda K, u: [cp.diag(K) <= u * np.array([1, 1, 1e-11, 1e-11])], [0, 1, 2, 3]),
    ],
)
def test_ties_are_found_from_the_constraints(constraints, groups, unit):
    K = cp.Variable((4, 4), symmetric=True)
    assert list(tied_groups(reference.KernelSet(K, constraints(K, unit)))) == groups


@pytest.mark.parametrize("shape", SIZES)
def test_a_written_kernel_takes_nothing_from_the_fast_side(shape, monkeypatch):
    data = make_data(shape)
    linked = formulations.asap(data, 0.5, 0.02, must_link=[(0, 3)])
    penalty = LearnedTaskKernel(
        lambda K: [K >= 0, cp.diag(K) == 1, K[0, 3] == 1], lambda K: 0.02 * cp.sum(K)
    )
    problem = linked.with_penalty(penalty)
    monkeypatch.setattr(LearnedTaskKernel, "_at", lambda *_: pytest.fail("used the fast side"))
    solution = reference.solve(problem)
    assert solution.objective == pytest.approx(reference.solve(linked).objective, rel=2e-7)
    np.testing.assert_array_equal(solution.W[:, 0], solution.W[:, 3])
    assert reference.formulate(problem).var_dict["K"].shape == (4, 4)


# Losses that the reference has never seen. It reads only their fields.


@dataclass(frozen=True)
class Pinball:
    q: float


@dataclass(frozen=True)
class Robust:
    delta: float


class Counts:
    pass


class RootOfSum:
    pass


@dataclass(frozen=True)
class Mixed:
    losses: dict


@reference.loss_form.register
def _pinball(loss: Pinball, y, f, c):
    return cp.multiply(c, cp.maximum(loss.q * (y - f), (loss.q - 1) * (y - f)))


@reference.loss_form.register
@OfResidual(degree=2, lengths=("delta",))
def _robust(loss: Robust, y, f, c):
    return cp.multiply(c, cp.huber(y - f, loss.delta)) / 2


@reference.loss_form.register
def _counts(loss: Counts, y, f, c):
    return cp.multiply(c, cp.exp(f) - cp.multiply(y, f) + xlogy(y, y) - y)


@reference.loss_form.register
@OfResidual(degree=1)
def _root_of_sum(loss: RootOfSum, y, f, c):
    return cp.norm(cp.multiply(np.sqrt(c), y - f))


loss_of_task.register(Mixed, lambda loss, label: loss.losses[label])


def with_loss(problem, loss, **fields):
    """The problem under a loss that only the reference knows."""
    other = object.__new__(Problem)
    vars(other).update(vars(problem), loss=loss, **fields)
    return other


def by_hand(data, forms, offset, penalty):
    """The optimum of a plain script, with intercepts and one function of (y, f) a task."""
    W, b = cp.Variable((data.n_features, 4)), cp.Variable(4)
    total = penalty(W)
    for t, (X, y) in enumerate(zip(*by_task(data), strict=True)):
        total += forms[t](y, X @ W[:, t] + b[t] + offset[data.task_index == t])
    return optimum(cp.Problem(cp.Minimize(total)))


NEW_LOSSES = [
    (Pinball(0.8), lambda y, f: cp.mean(0.8 * cp.pos(y - f) + 0.2 * cp.neg(y - f))),
    (Robust(0.5), lambda y, f: cp.mean(cp.huber(y - f, 0.5)) / 2),
    (Counts(), lambda y, f: cp.mean(cp.exp(f) - cp.multiply(y, f) + xlogy(y, y) - y)),
    (RootOfSum(), lambda y, f: cp.norm(y - f) / np.sqrt(len(y))),
]


def counts(shape="tall"):
    X, y, tasks = make_arrays(shape, "squared")
    return X, np.random.default_rng(0).poisson(np.exp(y)) + 0.0, tasks


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("chosen", [[0] * 4, [1] * 4, [2] * 4, [3] * 4, [3, 2, 3, 0]], ids=str)
def test_a_registered_loss_is_solved(chosen, shape):
    data = TaskData(*counts(shape))
    offset = np.random.default_rng(1).normal(size=data.n_rows)
    own, forms = zip(*(NEW_LOSSES[k] for k in chosen), strict=True)
    loss = own[0] if len(set(chosen)) == 1 else Mixed(dict(enumerate(own)))
    squared = formulations.trace_norm(data, 0.2, "squared", fit_intercept=True)
    problem = with_loss(squared, loss, offset=offset)
    expected = by_hand(data, forms, offset, lambda W: 0.2 * cp.normNuc(W))
    assert reference.available_forms(problem) == ("primal", "blocks")
    assert reference.solve(problem).objective == pytest.approx(expected, rel=1e-6)
    assert optimum(reference.formulate(problem)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("loss", "unit", "degree"),
    [
        (Robust, 1e-8, 2),
        (Robust, 1e8, 2),
        (lambda _: RootOfSum(), 1e8, 1),
        (lambda _: Pinball(0.3), 1, 1),
    ],
)
def test_a_registered_loss_in_other_units(loss, unit, degree):
    X, y, tasks = make_arrays(loss="squared")

    def objective(unit, shift):
        data = TaskData(X, unit * (y + shift), tasks)
        problem = formulations.l21(data, 0.1 * unit ** (degree - 1), fit_intercept=True)
        return reference.solve(with_loss(problem, loss(0.5 * unit))).objective / unit**degree

    assert objective(unit, 1e8) == pytest.approx(objective(1.0, 0.0), rel=3e-7)


def test_a_task_of_zero_counts_has_no_loss_and_a_finite_intercept():
    X, y, tasks = counts()

    def solved(y, kept):
        problem = formulations.l21(TaskData(X[kept], y[kept], tasks[kept]), 0.1, fit_intercept=True)
        return reference.solve(with_loss(problem, Counts()))

    solution = solved(y * (tasks != 1), tasks >= 0)
    assert solution.objective == pytest.approx(solved(y, tasks != 1).objective, rel=2e-7)
    assert -70 < solution.intercept[1] <= -60


@pytest.mark.parametrize("loss", LOSSES)
def test_an_offset_in_every_form(loss):
    X, y, tasks = make_arrays(loss=loss)
    data, offset = TaskData(X, y, tasks), np.random.default_rng(1).normal(size=len(y))
    plain = formulations.trace_norm(data, 0.1, loss, fit_intercept=True)
    forms = [lambda y, f: reference.loss_form(loss, y, f, np.ones(len(y))) / len(y)] * 4
    expected = by_hand(data, forms, offset, lambda W: 0.1 * cp.normNuc(W))
    for form in ("primal", "dual"):
        solution = reference.solve(with_loss(plain, plain.loss, offset=offset), form=form)
        f = plain.predictions(solution.W, solution.intercept) + offset
        value = plain.weights @ plain.loss.value(y, f) + plain.penalty.value(solution.W)
        assert [solution.objective, value] == pytest.approx([expected] * 2, rel=1e-6)


def test_newton_steps_keep_the_offset():
    X, y, tasks = make_arrays("wide")
    problem = formulations.independent(TaskData(X, y, tasks), 1e-9, "logistic")
    problem = with_loss(problem, problem.loss, offset=X[:, 0])
    solution = reference.solve(problem)
    slopes = problem.weights * problem.loss.derivative(y, problem.predictions(solution.W) + X[:, 0])
    gradient = X.T @ (slopes[:, None] * np.eye(4)[tasks]) + 1e-9 * solution.W
    assert np.sum(gradient**2) / 2e-9 <= 1e-5 * solution.objective


def test_a_loss_without_a_form_of_its_own_is_named():
    problem = MODELS["l21"](make_data(), "hinge")
    with pytest.raises(TypeError, match=r"SimpleNamespace has no CVXPY form.*loss_form"):
        reference.solve(with_loss(problem, SimpleNamespace()))
    shifted = type("Shifted", (losses.Hinge,), {"value": lambda self, y, f: (2 - y * f).clip(0)})
    with pytest.raises(TypeError, match="Shifted overrides value"):
        reference.solve(with_loss(problem, shifted()))
    with pytest.raises(ValueError, match="got 'hing'"):
        reference.loss_form("hing", np.ones(2), cp.Variable(2), np.ones(2))


def test_a_form_of_a_loss_that_returns_constraints_is_named():
    class Paired(Loss):
        pass

    reference.loss_form.register(Paired, lambda loss, y, f, c: (c @ cp.abs(y - f), []))
    with pytest.raises(TypeError, match="form of Paired must return a CVXPY expression, got tuple"):
        reference.solve(Problem(make_data(loss="squared"), Paired(), penalties.Ridge(1.0)))
