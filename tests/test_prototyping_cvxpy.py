"""Parameters, approximated atoms, named variables and Ctrl-C in what users write in CVXPY."""

import signal

import clarabel
import cvxpy as cp
import numpy as np
import pytest
import scs
from scipy.optimize import minimize

import mtlcvx_reference
from cases import KERNEL, by_task, make_arrays, make_data
from mtlcvx import CvxpyPenalty, LearnedTaskKernel, Problem, TaskData, certify, formulations, solve
from mtlcvx.penalties import L21, Decomposed, Ridge, TaskKernel

both_solvers = pytest.mark.parametrize(
    "solver", [solve, mtlcvx_reference.solve], ids=["fast", "reference"]
)

# Each takes a cp.Parameter or a number.
SWEPT = {
    "strength": lambda a: CvxpyPenalty(lambda W: a * cp.sum(cp.norm(W, 2, axis=1))),
    "bound": lambda a: CvxpyPenalty(lambda W: (0.01 * cp.norm1(W), [cp.abs(W) <= a])),
    "cost": lambda a: LearnedTaskKernel(cost=lambda K: a * cp.trace(K)),
    "trace": lambda a: Ridge(0.01) + LearnedTaskKernel(lambda K: [cp.trace(K) <= 10 * a]),
    "tie": lambda a: LearnedTaskKernel(lambda K: [cp.diag(K) == 0.5, K[0, 2] == a]),
}


@pytest.mark.parametrize("name", SWEPT)
def test_a_parameter_may_change_between_solves_of_one_problem(name):
    data, a = make_data(loss="squared"), cp.Parameter(nonneg=True, value=0.5)
    problem = Problem(data, "squared", SWEPT[name](a))
    previous = solve(problem)
    for a.value in (0.1, 0.5):
        expected = mtlcvx_reference.solve(problem.with_penalty(SWEPT[name](float(a.value))))
        assert abs(expected.objective - previous.objective) > 0.01
        assert certify(problem, previous.W, diagnose=False).verdict != "optimal"
        warm = solve(problem, warm_start=previous)
        for solution in (warm, solve(problem), mtlcvx_reference.solve(problem)):
            assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
        previous = warm


def test_a_parameter_that_empties_the_set_is_refused_every_time():
    low = cp.Parameter(value=0.0)
    penalty = CvxpyPenalty(lambda W: (cp.norm1(W), [low <= W, W <= 1]))
    problem = Problem(make_data(), "hinge", penalty)
    low.value = 2.0
    for _ in range(2):
        with pytest.raises(ValueError, match="No W satisfies"):
            solve(problem)


@both_solvers
@pytest.mark.parametrize("atom", ["power", "pnorm"])
def test_an_exponent_is_not_rounded(atom, solver):
    X, y, tasks = make_arrays(loss="squared")
    data, p = TaskData(X, 100 * y, tasks), 1.667  # CVXPY would take 5/3, and be off by 1e-4.
    written, by_hand = {
        "power": (lambda W: cp.sum(cp.abs(W) ** p) / 2, lambda w: np.sum(np.abs(w) ** p) / 2),
        "pnorm": (lambda W: 40 * cp.pnorm(W, p), lambda w: 40 * np.linalg.norm(w, p)),
    }[atom]
    Xs, ys = by_task(data)

    def objective(w):
        residuals = (y - X @ w for X, y, w in zip(Xs, ys, w.reshape(4, 3), strict=True))
        return sum(np.mean(r**2) / 2 for r in residuals) + by_hand(w)

    optimum = minimize(objective, np.ones(12), jac="3-point").fun
    solution = solver(Problem(data, "squared", CvxpyPenalty(written)))
    assert solution.objective == pytest.approx(objective(solution.W.T.ravel()), rel=1e-9)
    assert solution.lower_bound <= optimum * (1 + 1e-9)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (lambda K: -cp.geo_mean(cp.diag(K), [0.1234, 1, 2.0007, np.pi]), "GeoMean.*approx=False"),
        (lambda K: -cp.von_neumann_entr(K, (3, 3)), "von_neumann_entr.*without quad_approx"),
        (lambda K: cp.quantum_rel_entr(K, np.eye(4)), "quantum_rel_entr.*quadrature"),
    ],
)
def test_other_approximations_are_refused_by_name(cost, message):
    with pytest.raises(ValueError, match=message):
        Problem(make_data(), "hinge", LearnedTaskKernel(lambda K: [cp.trace(K) == 4], cost))


@both_solvers
def test_numpy_constants_are_accepted(solver):
    data = make_data(loss="squared")
    expected = solve(Problem(data, "squared", TaskKernel(0.2, KERNEL)), tol=1e-9).objective
    limits = np.array([[np.inf], [50.0], [np.inf]])
    penalty = CvxpyPenalty(
        lambda W: (0.1 * cp.matrix_frac(W.T, KERNEL), [limits >= W, -limits <= W, np.inf >= W])
    )
    assert solver(Problem(data, "squared", penalty)).objective == pytest.approx(expected, rel=1e-6)


def test_an_exponential_cone_is_measured_without_the_default_solver(monkeypatch):
    monkeypatch.setattr(cp.Problem, "solve", lambda *_, **__: pytest.fail("called a solver"))
    penalty = CvxpyPenalty(lambda W: (cp.sum_squares(W), [cp.ExpCone(W[0, 0], 1, 2)]))
    assert penalty.value(np.full((2, 2), 0.5)) == pytest.approx(1.0, rel=1e-7)
    assert penalty.value(np.full((2, 2), 0.7)) == np.inf  # exp(0.7) > 2


def covariance(strength):
    def function(W):
        Sigma = cp.Variable((4, 4), PSD=True, name="Sigma")
        return strength / 2 * cp.matrix_frac(W.T, Sigma), [cp.trace(Sigma) == 4]

    return CvxpyPenalty(function)


@both_solvers
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_a_named_variable_belongs_to_its_own_solve(solver, shape):
    data, strength = make_data(shape, "squared"), cp.Parameter(nonneg=True, value=1.0)
    problem = Problem(data, "squared", Ridge(0.01) + covariance(strength))
    solutions = [solver(problem) for strength.value in (0.1, 2.0)]
    for value, solution in zip((0.1, 2.0), solutions, strict=True):
        Omega = solve(formulations.mtrl(data, 0.01, value, "squared"), tol=1e-9).task_matrix
        assert list(solution.variables) == ["Sigma"]
        np.testing.assert_allclose(solution.variables["Sigma"], Omega, atol=5e-3)


@both_solvers
def test_named_variables_are_in_the_users_units_in_every_part(solver):
    def peaks(W):
        peak = cp.Variable((3, 1), name="peak")
        return 1e-4 * cp.sum(peak), [cp.abs(W) <= peak]

    X, y, tasks = make_arrays(loss="squared")
    penalty = Decomposed(CvxpyPenalty(peaks), Ridge(1e-6)) + CvxpyPenalty(peaks)
    solution = solver(Problem(TaskData(X / 1e3, y, tasks), "squared", penalty))
    for name, W in {"peak": solution.parts[0], "peak_2": solution.W}.items():
        assert np.abs(W).max() > 100
        np.testing.assert_allclose(solution.variables[name][:, 0], np.abs(W).max(1), atol=1e-2)


@both_solvers
def test_a_named_variable_in_a_kernels_cost(solver):
    def cost(K):
        top = cp.Variable(name="top")
        return 0.02 * cp.abs(top) + 0.05 * cp.sum(cp.pos(cp.diag(K) - top))

    solution = solver(Problem(make_data(), "hinge", LearnedTaskKernel(cost=cost)))
    assert solution.variables == {"top": pytest.approx(solution.task_matrix.max(), rel=1e-5)}
    assert solver(Problem(make_data(), "hinge", L21(0.1))).variables == {}


@pytest.fixture
def interrupted_scs(monkeypatch):
    """SCS as it answers after Ctrl-C."""
    original = scs.SCS.solve

    def interrupted(*arguments, **keywords):
        found = original(*arguments, **keywords)
        found["info"]["status_val"] = scs.SIGINT
        return found

    monkeypatch.setattr(scs.SCS, "solve", interrupted)


def test_ctrl_c_stops_the_search_for_a_feasible_kernel(interrupted_scs):
    penalty = LearnedTaskKernel(lambda K: [cp.diag(K) == 1, K[0, 1] == 1])
    with pytest.raises(KeyboardInterrupt):
        penalty.check(3, 41)


def test_ctrl_c_stops_clarabel_at_its_next_iteration(monkeypatch):
    original, iterations = clarabel.DefaultSolver, []

    class Pressed:
        def __init__(self, *arguments):
            self.solver = original(*arguments)
            self.set_termination_callback = self.solver.set_termination_callback

        def solve(self):
            signal.raise_signal(signal.SIGINT)
            found = self.solver.solve()
            iterations.append(found.iterations)
            return found

    monkeypatch.setattr(clarabel, "DefaultSolver", Pressed)
    with pytest.raises(KeyboardInterrupt):
        CvxpyPenalty(lambda W: cp.norm1(W - 1)).check(3, 4)
    assert iterations == [0] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
