"""The fast solvers against the reference, under the losses beyond the four commonest."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mtlcvx
import mtlcvx_reference
from agreement import assert_agrees
from cases import MODELS, make_arrays, make_data
from mtlcvx import Problem, TaskData, formulations, losses, penalties
from mtlcvx.solvers.costs import step_costs


class Expectile(mtlcvx.Loss):
    """A smooth loss of a user's own."""

    def value(self, y, f):
        return np.where(y > f, 0.8, 0.2) * (y - f) ** 2

    def derivative(self, y, f):
        return np.where(y > f, 1.6, 0.4) * (f - y)


class Berhu(mtlcvx.Loss):
    """A corner at zero, curved tails, and a constant that the tolerance must not see."""

    def value(self, y, f):
        return np.abs(y - f) + np.maximum(np.abs(y - f) - 0.5, 0) ** 2 + 3

    def derivative(self, y, f):
        return np.sign(f - y) * (1 + 2 * np.maximum(np.abs(y - f) - 0.5, 0))


class Exponential(mtlcvx.Loss):
    classification = True

    def value(self, y, f):
        return np.exp(-y * f)

    def derivative(self, y, f):
        return -y * np.exp(-y * f)


FORMS = {
    Expectile: lambda y, f: 0.8 * cp.pos(y - f) ** 2 + 0.2 * cp.pos(f - y) ** 2,
    Berhu: lambda y, f: cp.abs(y - f) + cp.pos(cp.abs(y - f) - 0.5) ** 2 + 3,
    Exponential: lambda y, f: cp.exp(-cp.multiply(y, f)),
}
for kind, form in FORMS.items():
    mtlcvx_reference.loss_form.register(
        kind, lambda loss, y, f, c, form=form: cp.multiply(c, form(y, f))
    )

TABULATED = {
    "huber": losses.Huber(0.4),
    "quantile": losses.Quantile(0.7),
    "epsilon_insensitive": losses.EpsilonInsensitive(0.2),
    "poisson": "poisson",
    "by_task": {0: "hinge", 1: "poisson", 2: losses.Quantile(0.2), 3: "logistic"},
}
MODELLED = {
    "square_root": "square_root",
    "expectile": Expectile(),
    "berhu": Berhu(),
    "exponential": Exponential(),
    "mixed": {0: "square_root", 1: "hinge", 2: Berhu(), 3: "squared"},
}
ALL = TABULATED | MODELLED


def data_for(loss, shape="tall", seed=0, **options):
    if not isinstance(loss, dict):
        return make_data(shape, loss, seed, **options)
    data = make_data(shape, "squared", seed, **options)
    X, tasks, y = data.X, data.task_index, data.y.copy()
    for t, own in loss.items():
        if losses.as_loss(own).classification:
            y[tasks == t] = np.arange(np.sum(tasks == t)) % 2
        elif own == "poisson":
            y[tasks == t] = np.round(np.exp(y[tasks == t]))
    return TaskData(X, y, tasks)


def with_offset(problem):
    offset = np.random.default_rng(0).normal(scale=0.5, size=problem.data.n_rows)
    settings = problem.penalty, problem.weights, problem.fit_intercept, offset
    return Problem(problem.data, problem.loss, *settings)


@pytest.mark.parametrize(
    ("number", "model", "name"),
    [
        (k // 2 + j, model, name)
        for (k, model), (j, name) in itertools.product(enumerate(MODELS), enumerate(ALL))
        if (k + j) % 2 == 0 or model in ("mtrl", "asap", "pooled_shared_intercept")
    ],
)
def test_every_model_agrees(number, model, name):
    """Each pair gets one of the shapes, and some of weights, intercepts and offsets, in turn."""
    loss = ALL[name]
    storage = ["dense", "sparse"][number % 5 == 0]
    data = data_for(loss, ["tall", "wide"][number % 2], storage=storage)
    options = {"fit_intercept": True} if number % 3 and "intercept" not in model else {}
    problem = MODELS[model](data, loss, **options)
    if number % 4 < 2:
        factors = np.random.default_rng(0).choice([0, 0.3, 1, 1, 4], data.n_rows)
        problem = with_offset(problem.with_weights(problem.weights * factors))
    assert_agrees(problem)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("name", [*TABULATED, "hinge", "logistic"])
def test_every_method_takes_every_tabulated_loss_and_an_offset(name, shape):
    loss = TABULATED.get(name, name)
    problem = with_offset(MODELS["mtrl"](data_for(loss, shape), loss, fit_intercept=True))
    optimum = mtlcvx_reference.solve(problem).objective
    for solver, cost in step_costs(problem).items():
        if cost < np.inf:
            assert mtlcvx.solve(problem, solver=solver).objective == pytest.approx(optimum, 2e-6)


@pytest.mark.parametrize(
    ("name", "most"), [("square_root", 12), ("expectile", 7), ("berhu", 16), ("exponential", 9)]
)
def test_models_of_a_loss_need_few_solves(name, most):
    problem = MODELS["l21"](data_for(ALL[name]), ALL[name], fit_intercept=True)
    assert mtlcvx.solve(problem).n_iter <= most


@pytest.mark.parametrize("name", ALL)
def test_certify_judges_answers_under_every_loss(name):
    problem = with_offset(MODELS["l21"](data_for(ALL[name]), ALL[name], fit_intercept=True))
    exact = mtlcvx_reference.solve(problem)
    assert mtlcvx.certify(problem, exact.W).verdict == "optimal"
    report = mtlcvx.certify(problem, -exact.W)
    assert (report.verdict, report.slips[0].kind) == ("suboptimal", "flipped_sign")


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["quantile", "square_root"])
def test_the_units_of_the_targets_do_not_matter(name, unit):
    X, y, tasks = make_arrays(loss="squared")
    usual, scaled = (
        mtlcvx.solve(
            formulations.l21(TaskData(X, s * y, tasks), 0.1, ALL[name], fit_intercept=True)
        )
        for s in (1.0, unit)
    )
    assert scaled.objective / unit == pytest.approx(usual.objective, 2e-6)


class Linex(mtlcvx.Loss):
    def value(self, y, f):
        return np.expm1(2 * (f - y)) - 2 * (f - y)

    def derivative(self, y, f):
        return 2 * np.expm1(2 * (f - y))


@pytest.mark.parametrize("seed", range(3))
def test_a_steep_loss_survives_a_model_that_overshoots(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 24))
    data = mtlcvx.TaskData(X, 1.2 * X[:, :4].sum(axis=1) + rng.normal(size=600), np.arange(600) % 6)
    problem = mtlcvx.formulations.l21(data, 0.02, Linex(), fit_intercept=True)
    assert mtlcvx.solve(problem, max_iter=20).solver == "proximal_newton"


def test_poisson_intercepts_give_each_task_its_rate():
    exposure, tasks = np.array([1.0, 3, 2, 2, 5, 5]), [0, 0, 1, 1, 2, 2]
    data = TaskData(np.zeros((6, 1)), [2, 6, 4000, 0, 0, 0], tasks)
    problem = Problem(data, "poisson", penalties.Ridge(1.0), None, True, np.log(exposure))
    means = np.exp(mtlcvx.solve(problem).predict(data, offset=np.log(exposure)))
    assert_allclose(means, [2, 6, 2000, 2000, 0, 0], rtol=1e-3, atol=1e-20)


def test_a_negative_count_is_named():
    data = TaskData(np.ones((3, 1)), [1, 2, -1], ["a", "b", "b"])
    with pytest.raises(ValueError, match=r"y is -1 in row 2 \(task 'b'\).*poisson"):
        formulations.independent(data, 1.0, "poisson")
    formulations.independent(data, 1.0, {"a": "poisson", "b": "squared"})


def test_tasks_may_name_their_classes_differently():
    y = np.array(["no", "yes", 0, 1, 2.5, -1.0], dtype=object)
    data = TaskData(np.ones((6, 1)), y, [0, 0, 1, 1, 2, 2])
    problem = formulations.independent(data, 1.0, {0: "hinge", 1: "logistic", 2: "squared"})
    assert problem.targets.tolist() == [-1, 1, -1, 1, 2.5, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": {0: "hinge"}}, "no entry for the task 1"),
        ({"offset": [1.0, 2.0]}, "offset has shape"),
        ({"offset": np.full(76, np.nan)}, "offset holds NaN"),
    ],
)
def test_bad_losses_and_offsets_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Problem(make_data(), **{"loss": "hinge", "penalty": penalties.Ridge(1.0), **options})
