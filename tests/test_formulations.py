"""Each formulation's objective, written out from raw arrays.

Both solvers read the same `Problem`, so their agreement cannot show that it is the right one.
"""

import cvxpy as cp
import numpy as np
import pytest

import mtlcvx
import mtlcvx_reference
from cases import KERNEL, LOSSES, RING, make_arrays
from mtlcvx import TaskData, formulations

D, T = 3, 4
LABELS = np.array(["d", "b", "a", "c"])  # Columns follow the sorted labels, not these.
COLUMN = np.array([3, 1, 0, 2])
ROW_LOSSES = {
    "hinge": lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    "squared_hinge": lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f))),
    "logistic": lambda y, f: cp.logistic(-cp.multiply(y, f)),
    "squared": lambda y, f: cp.square(y - f) / 2,
}


class Raw:
    """Raw arrays, the same as `TaskData` with awkward labels, and variables for an objective."""

    def __init__(self, loss):
        self.X, self.y, tasks = make_arrays("tall", loss, seed=3)
        targets = self.y if loss == "squared" else np.where(self.y > 0, "yes", "no")
        self.data, self.task = TaskData(self.X, targets, LABELS[tasks]), COLUMN[tasks]
        self.loss, self.W = loss, cp.Variable((D, T))

    def losses(self, b=(0,) * T, weights=None, average=True):
        weights, total = np.ones(len(self.y)) if weights is None else weights, 0
        for t in range(T):
            mine = self.task == t
            rows = ROW_LOSSES[self.loss](self.y[mine], self.X[mine] @ self.W[:, t] + b[t])
            total += weights[mine] @ rows / (weights[mine].sum() if average else 1)
        return total

    def check(self, problem, objective, constraints=()):
        program = cp.Problem(cp.Minimize(objective), list(constraints))
        program.solve(solver=cp.SCS, eps_abs=1e-10, eps_rel=1e-10)
        assert program.status == cp.OPTIMAL and np.abs(self.W.value).max() > 0.05
        for solve in (mtlcvx_reference.solve, mtlcvx.solve):
            solution = solve(problem)
            assert solution.objective == pytest.approx(program.solution.opt_val, rel=1e-6)
            if self.loss != "hinge":  # Whose minimiser need not be unique.
                np.testing.assert_allclose(solution.W, self.W.value, atol=2e-2)


def squares(W):
    return cp.sum_squares(W) / 2


def l1(W):
    return cp.norm1(cp.vec(W, order="F"))


def row_norms(W, p=2):
    return sum(cp.norm(W[j], p) for j in range(W.shape[0]))


def steps(W):
    return W @ np.diff(np.eye(T))


# The arguments, the keywords, and the penalty of W and of a free matrix P.
PENALTIES = {
    "independent": ((0.1,), {}, lambda W, P: 0.1 * squares(W)),
    "trace_norm": ((0.1,), {"ridge": 0.02}, lambda W, P: 0.1 * cp.normNuc(W) + 0.02 * squares(W)),
    "l21": ((0.1,), {"ridge": 0.02}, lambda W, P: 0.1 * row_norms(W) + 0.02 * squares(W)),
    "l1": ((0.05,), {"ridge": 0.02}, lambda W, P: 0.05 * l1(W) + 0.02 * squares(W)),
    "mean_regularized": (
        (0.2,),
        {"l1": 0.03},
        lambda W, P: 0.2 * squares(W @ (np.eye(T) - 1 / T)) + 0.03 * l1(W),
    ),
    "task_graph": (
        (RING, 0.1),
        {"l1": 0.03},
        lambda W, P: (
            0.03 * l1(W)
            + 0.1 * sum(RING[s, t] * squares(W[:, s] - W[:, t]) for t in range(T) for s in range(t))
        ),
    ),
    "task_kernel": (
        (KERNEL, 0.1),
        {"l1": 0.03},
        lambda W, P: 0.03 * l1(W) + 0.05 * sum(cp.quad_form(w, np.linalg.inv(KERNEL)) for w in W),
    ),
    "temporal": ((0.2,), {"l21": 0.05}, lambda W, P: 0.2 * squares(steps(W)) + 0.05 * row_norms(W)),
    "fused": (
        (0.05,),
        {"l1": 0.02, "l21": 0.03},
        lambda W, P: 0.05 * l1(steps(W)) + 0.02 * l1(W) + 0.03 * row_norms(W),
    ),
    "dirty": (
        (0.12, 0.05),
        {"ridge": 0.02},
        lambda W, P: 0.12 * row_norms(P, "inf") + 0.05 * l1(W - P) + 0.02 * squares(W),
    ),
    "robust_features": (
        (0.1, 0.08),
        {},
        lambda W, P: 0.1 * row_norms(P) + 0.08 * row_norms((W - P).T),
    ),
    "robust_low_rank": (
        (0.1, 0.08),
        {},
        lambda W, P: 0.1 * cp.normNuc(P) + 0.08 * row_norms((W - P).T),
    ),
    "sparse_low_rank": ((0.1, 0.06), {}, lambda W, P: 0.1 * cp.normNuc(P) + 0.06 * l1(W - P)),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_penalised_mean_losses(name):
    arguments, keywords, penalty = PENALTIES[name]
    raw = Raw("squared")
    problem = getattr(formulations, name)(
        raw.data.with_tasks(raw.data.tasks), *arguments, **keywords
    )
    raw.check(problem, raw.losses() + penalty(raw.W, cp.Variable((D, T))))


def options_and_losses(raw, extras, average):
    if not extras:
        return {}, raw.losses(average=average)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(raw.y))
    options = {"sample_weight": weights, "fit_intercept": True}
    return options, raw.losses(cp.Variable(T), weights, average)


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights and intercepts"])
@pytest.mark.parametrize("loss", LOSSES)
def test_mtrl(loss, extras):
    raw, Omega = Raw(loss), cp.Variable((T, T), PSD=True)
    options, losses = options_and_losses(raw, extras, average=True)
    penalty = 0.02 * squares(raw.W) + 0.1 / 2 * cp.matrix_frac(raw.W.T, Omega)
    problem = formulations.mtrl(raw.data, 0.02, 0.1, loss, **options)
    raw.check(problem, losses + penalty, [cp.trace(Omega) == T])


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights and intercepts"])
@pytest.mark.parametrize("loss", LOSSES)
def test_asap(loss, extras):
    raw, E = Raw(loss), cp.Variable((T, T), PSD=True)
    options, losses = options_and_losses(raw, extras, average=False)
    objective = 0.5 * losses + cp.matrix_frac(raw.W.T, E) / 2 + 0.05 * cp.sum(E)
    problem = formulations.asap(raw.data, 0.5, 0.05, loss, **options)
    raw.check(problem, objective, [E >= 0, E <= 1, cp.diag(E) == 1])


def test_asap_links_go_by_label():
    raw, E = Raw("squared"), cp.Variable((3, 3), PSD=True)
    group = np.eye(3)[[0, 1, 2, 0]]  # "a" and "d" are merged.
    V = raw.W[:, :3]
    objective = 0.5 * raw.losses(average=False) + cp.matrix_frac(V.T, E) / 2
    links = {"must_link": [("d", "a")], "cannot_link": [("d", "c")]}
    raw.check(
        formulations.asap(raw.data, 0.5, 0.05, "squared", **links),
        objective + 0.05 * cp.sum(group @ E @ group.T),
        [E >= 0, cp.diag(E) == 1, E[0, 2] == 0, raw.W[:, 3] == raw.W[:, 0]],
    )


def test_zhang_and_yeung():
    raw, Omega = Raw("squared"), cp.Variable((T, T), PSD=True)
    penalty = 0.02 * squares(raw.W) + 0.03 / 2 * cp.matrix_frac(raw.W.T, Omega)
    objective = 2 * raw.losses(cp.Variable(T)) + penalty
    raw.check(formulations.zhang_yeung(raw.data, 0.02, 0.03), objective, [cp.trace(Omega) == 1])


def test_clustered():
    raw, M, eta = Raw("squared"), cp.Variable((T, T), PSD=True), 0.03 / 0.2
    penalty = 0.2 * eta * (1 + eta) * cp.matrix_frac(raw.W.T, eta * np.eye(T) + M)
    constraints = [np.eye(T) - M >> 0, cp.trace(M) == 2]
    raw.check(formulations.clustered(raw.data, 0.2, 0.03, 2), raw.losses() + penalty, constraints)


@pytest.mark.parametrize("fit_intercept", [False, True, "shared"])
def test_pooled(fit_intercept):
    raw, w = Raw("logistic"), cp.Variable(D)
    b = {False: [0] * T, True: cp.Variable(T), "shared": [cp.Variable()] * T}[fit_intercept]
    problem = formulations.pooled(raw.data, 0.1, "logistic", fit_intercept=fit_intercept)
    raw.check(problem, raw.losses(b) + 0.1 * squares(w), [raw.W[:, t] == w for t in range(T)])


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_per_task", {"yes": 3.0}], ids=str)
def test_class_weights(class_weight):
    raw = Raw("logistic")
    same_class = raw.y[:, None] == raw.y
    same_task = raw.task[:, None] == raw.task
    if class_weight == "balanced":
        weights = len(raw.y) / (2 * same_class.sum(axis=1))
    elif class_weight == "balanced_per_task":
        weights = same_task.sum(axis=1) / (2 * (same_class & same_task).sum(axis=1))
    else:
        weights = np.where(raw.y > 0, 3.0, 1.0)
    options = {"class_weight": class_weight, "average": False}
    problem = formulations.independent(raw.data, 1.0, "logistic", **options)
    raw.check(problem, raw.losses(weights=weights, average=False) + squares(raw.W))
