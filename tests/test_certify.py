"""`certify`: verdicts and intervals against the reference, given matrices, input, the report."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from cases import LOSSES, MODELS, make_arrays, make_data
from mtlcvx import Problem, TaskData, certify, formulations, penalties, solve


def true_objective(problem, W):
    """By CVXPY, with W held and everything else optimised."""
    program = mtlcvx_reference.formulate(problem)
    held = cp.Problem(program.objective, [*program.constraints, program.var_dict["W"] == W])
    try:
        return held.solve(cp.CLARABEL)
    except cp.SolverError:  # It breaks down on overlapping groups under the squared hinge.
        return held.solve(cp.SCS, eps=1e-9)


def assert_brackets_the_excess(problem, W, optimum):
    report, objective = certify(problem, W, diagnose=False), true_objective(problem, W)
    (least, most), slack = report.excess, 1e-6 * max(report.scale, abs(objective))
    assert report.verdict == "suboptimal"
    assert least - slack <= objective - optimum.objective <= most + slack
    assert most - least <= max(least / 10, 1e-6 * report.scale)
    assert report.objective >= objective - slack
    assert report.gap == report.objective - report.lower_bound


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("number, model", list(enumerate(MODELS)))
def test_every_model_is_judged_as_the_reference_judges_it(number, model, shape):
    loss = LOSSES[(number + (shape == "wide")) % 4]
    options = {"fit_intercept": True} if number % 3 == 0 and "pooled" not in model else {}
    problem = MODELS[model](make_data(shape, loss), loss, **options)
    optimum = mtlcvx_reference.solve(problem)

    report = certify(problem, optimum.W)
    assert report.optimal and not report.slips
    assert report.objective == pytest.approx(optimum.objective, abs=1.2e-6 * optimum.scale)
    assert report.lower_bound <= optimum.objective + 1e-9 * optimum.scale

    # Mixing the features, and adding to all tasks alike, keeps W within any kernel's range.
    rng, D = np.random.default_rng(number), len(optimum.W)
    W = (np.eye(D) + 0.05 * rng.normal(size=(D, D))) @ optimum.W + 0.03 * rng.normal(size=(D, 1))
    for term in problem.summed_penalty.terms:
        W = term.into_domain(W)
    assert_brackets_the_excess(problem, W, optimum)


@pytest.mark.parametrize("kappa, n_features", [(-0.01, 3), (0, 3), (0.02, 3), (-0.01, 40), (0, 40)])
def test_a_singular_clustering_is_accepted_and_noise_outside_its_range_is_priced(kappa, n_features):
    problem = formulations.asap(make_data(sizes=(6,) * 10, n_features=n_features), 0.5, kappa)
    optimum = mtlcvx_reference.solve(problem)
    assert np.linalg.eigvalsh(optimum.task_matrix)[0] < 1e-5
    assert certify(problem, optimum.W).optimal
    assert certify(problem, optimum.W, task_matrix=optimum.task_matrix).optimal
    if n_features == 3:
        noise = 0.01 * np.random.default_rng(0).normal(size=optimum.W.shape)
        assert_brackets_the_excess(problem, optimum.W + noise, optimum)


class HandWrittenRidge(mtlcvx.Penalty):
    def value(self, W):
        return 0.1 * np.sum(W**2)

    def prox(self, V, step):
        return V / (1 + 0.2 * step)

    def conjugate(self, U):
        return np.sum(U**2) / 0.4


mtlcvx_reference.penalty_form.register(
    HandWrittenRidge, lambda penalty, W: mtlcvx_reference.Form(0.1 * cp.sum_squares(W), [])
)

USER_PENALTIES = {
    "hand_written": HandWrittenRidge,
    "on_weights": lambda: mtlcvx.CvxpyPenalty(lambda W: 0.1 * cp.sum(cp.norm(W, 2, axis=1))),
    "on_kernel": lambda: mtlcvx.LearnedTaskKernel(
        lambda K: [K >= 0, cp.diag(K) == 1, K[0, 1] <= 0.2], lambda K: 0.01 * cp.sum(K)
    ),
    "on_kernel_with_ridge": lambda: (
        mtlcvx.LearnedTaskKernel(lambda K: [cp.trace(K) == 40]) + penalties.Ridge(0.02)
    ),
    "on_kernel_priced": lambda: mtlcvx.LearnedTaskKernel(cost=lambda K: 0.01 * cp.trace(K)),
}


@pytest.mark.parametrize("name", USER_PENALTIES)
def test_users_penalties(name):
    problem = Problem(make_data(), "hinge", USER_PENALTIES[name]())
    optimum = mtlcvx_reference.solve(problem)
    assert certify(problem, optimum.W).optimal
    noise = 0.05 * np.random.default_rng(0).normal(size=optimum.W.shape)
    assert_brackets_the_excess(problem, optimum.W + noise, optimum)
    summed = Problem(problem.data, "hinge", problem.penalty, np.ones(problem.data.n_rows))
    assert [slip.kind for slip in certify(problem, solve(summed).W).slips] == ["summed_loss"]


def test_a_users_constraint_forgives_rounding_and_nothing_more():
    penalty = mtlcvx.CvxpyPenalty(lambda W: (0.05 * cp.sum_squares(W), [W >= 0]))
    problem = Problem(make_data(loss="squared"), "squared", penalty)
    W = mtlcvx_reference.solve(problem).W
    assert W.min() < 1e-7
    assert certify(problem, W - 1e-7).optimal
    assert certify(problem, W - 0.01).verdict == "infeasible"


@pytest.mark.parametrize("model", ["pooled", "asap_linked", "task_kernel_singular"])
def test_tied_columns_forgive_rounding_and_nothing_more(model):
    problem = MODELS[model](make_data(loss="squared"), "squared")
    W = solve(problem, tol=1e-9).W
    noise = np.random.default_rng(0).normal(size=W.shape)
    assert certify(problem, W + 1e-8 * noise).optimal
    report = certify(problem, W + 1e-2 * noise)
    assert (report.verdict, report.objective) == ("infeasible", np.inf)
    assert "breaks a constraint" in str(report)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, "shared"])
def test_missing_intercepts_are_optimised_and_given_ones_are_used(loss, fit_intercept):
    problem = formulations.pooled(make_data(loss=loss), 0.01, loss, fit_intercept=fit_intercept)
    best = mtlcvx_reference.solve(problem)
    assert certify(problem, best.W).optimal
    assert certify(problem, best.W, best.intercept).optimal
    report = certify(problem, best.W, best.intercept + 1)
    rise = np.sum(problem.task_losses(best.W, best.intercept + 1) - report.optimal_task_losses)
    assert report.gap == pytest.approx(rise, rel=0.01)
    assert [slip.kind for slip in report.slips] == ["intercept"]


@pytest.mark.parametrize("model, fit_intercept", [("mtrl", True), ("pooled", "shared")])
def test_the_loss_of_a_one_class_task_counts(model, fit_intercept):
    X, y, tasks = make_arrays()
    data = TaskData(X, np.where(tasks == 2, 1.0, y), tasks)
    problem = MODELS[model](data, "logistic", fit_intercept=fit_intercept)
    W = solve(problem, tol=1e-8).W
    assert certify(problem, W).optimal
    expected = problem.task_losses(W).sum() + problem.penalty.value(W)
    assert certify(problem, W, np.zeros(4)).objective == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("model", ["mtrl", "asap", "clustered"])
def test_a_given_task_matrix_is_used(model):
    problem = MODELS[model](make_data(), "hinge")
    best = mtlcvx_reference.solve(problem)
    assert certify(problem, best.W, task_matrix=best.task_matrix.round(10)).optimal

    report = certify(problem, best.W, task_matrix=np.eye(4) / (1 + (model == "clustered")))
    squares, eta = np.sum(best.W**2), 0.03 / 0.2
    penalty = {
        "mtrl": 0.12 / 2 * squares,
        "asap": squares / 2 + 0.05 * 4,
        "clustered": 0.2 * eta * (1 + eta) * squares / (eta + 0.5),
    }[model]
    assert report.objective == pytest.approx(problem.task_losses(best.W).sum() + penalty)
    assert (report.verdict, report.slips[0].kind) == ("suboptimal", "task_matrix")


@pytest.mark.parametrize("model", ["mtrl", "asap"])
def test_weights_outside_the_range_of_a_given_matrix_are_not_free(model):
    problem = MODELS[model](make_data(), "hinge")
    report = certify(problem, solve(problem).W, task_matrix=np.ones((4, 4)))
    assert report.verdict == "suboptimal" and report.relative_gap > 100


@pytest.mark.parametrize(
    "model, matrix, cause",
    [
        ("mtrl", np.eye(4) / 4, "trace 1, not 4"),
        ("mtrl", np.diag([3, 1, 1, -1]), "negative eigenvalue -1"),
        ("mtrl", np.triu(np.ones((4, 4))), "not symmetric"),
        ("clustered", np.diag([2, 0, 0, 0]), "eigenvalue 2, above 1"),
        ("asap", 2 * np.eye(4), "constraints of TaskClustering"),
        ("asap", 1.1 * np.eye(4) - 0.1, "constraints of TaskClustering"),
        ("asap_linked", np.ones((4, 4)), "constraints of TaskClustering"),
    ],
)
def test_an_infeasible_task_matrix_is_named(model, matrix, cause):
    problem = MODELS[model](make_data(), "hinge")
    report = certify(problem, solve(problem, tol=1e-8).W, task_matrix=matrix)
    assert report.verdict == "infeasible" and not report.optimal
    assert cause in report.violation and cause in str(report)
    assert report.relative_gap <= 1e-6  # That of W alone.


def test_given_parts_are_checked_and_used():
    problem = MODELS["dirty"](make_data("wide"), "logistic")
    best = solve(problem, tol=1e-8)
    assert certify(problem, best.W, parts=best.parts).optimal
    report = certify(problem, best.W, parts=(0 * best.W, best.W))
    assert report.objective == pytest.approx(report.task_losses.sum() + 0.05 * abs(best.W).sum())
    assert report.slips[0].kind == "parts"
    assert "P + Q differs" in certify(problem, best.W, parts=(best.W, best.W)).violation


def test_the_verdict_follows_the_tolerance_and_admits_doubt():
    problem = MODELS["mtrl"](make_data(loss="squared"), "squared")
    W = 1.01 * solve(problem, tol=1e-10).W
    excess = certify(problem, W, tol=1e-9).relative_gap
    assert certify(problem, W, tol=1.02 * excess).verdict == "optimal"
    assert certify(problem, W, tol=0.98 * excess).verdict == "suboptimal"
    hurried = certify(problem, W, time_limit=0)
    assert hurried.verdict == "undecided"
    assert hurried.excess[0] <= excess * hurried.scale <= hurried.excess[1]


@pytest.fixture(scope="module")
def labelled():
    X, y, tasks = make_arrays()
    names = np.array(["<b>north</b>", "east & west", "south", "up\n$x$"])
    data = TaskData(pd.DataFrame(X, columns=["age", "dose", "mass"]), y, names[tasks])
    problem = formulations.mtrl(data, 0.02, 0.1, fit_intercept=True)
    best = solve(problem, tol=1e-8)
    return problem, best, pd.DataFrame(best.W, data.feature_names, data.tasks)


def test_weights_in_any_container(labelled):
    problem, best, frame = labelled
    before = best.W.copy()
    for W in (best, best.W.tolist(), sparse.coo_matrix(best.W), pd.DataFrame(best.W), frame):
        assert certify(problem, W).optimal
    intercept = pd.Series(best.intercept, best.tasks)
    Omega = pd.DataFrame(best.task_matrix, best.tasks, best.tasks).iloc[::-1, [1, 0, 3, 2]]
    report = certify(problem, frame.iloc[::-1, ::-1], intercept[::-1], task_matrix=Omega)
    assert report.optimal and not report.slips
    assert np.array_equal(best.W, before)


def test_a_solutions_tasks_are_matched_by_label():
    data = make_data(loss="squared")
    best = solve(formulations.l21(data, 0.1, fit_intercept=True), tol=1e-8)
    reordered = data.with_tasks(np.roll(data.tasks, 1))
    assert certify(formulations.l21(reordered, 0.1, fit_intercept=True), best).optimal


def test_a_single_task_takes_a_vector():
    problem = formulations.mtrl(make_data(sizes=(20,)), 0.02, 0.1, fit_intercept=True)
    best = solve(problem, tol=1e-8)
    assert certify(problem, best.W[:, 0], best.intercept[0]).optimal


def test_bad_input_is_named(labelled):
    problem, best, frame = labelled
    for arguments, cause in [
        ({"W": best.W[:2]}, r"shape \(2, 4\), but the problem needs \(3, 4\)"),
        ({"W": np.vstack([best.W, best.intercept])}, "pass it as intercept"),
        ({"W": best.W * np.nan}, "NaN in row 0"),
        ({"W": best.W * 1e200}, "diverged"),
        ({"W": frame.rename(columns={"south": "down"})}, "lacks the label 'south'"),
        ({"W": best.W, "intercept": [1.0, 2.0]}, "intercept has shape"),
        ({"W": best.W, "task_matrix": np.eye(3)}, "task_matrix has shape"),
        ({"W": best.W, "parts": (best.W, best.W)}, "parts was given"),
        ({"W": best.W, "tol": 0}, "tol must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            certify(problem, **arguments)
    with pytest.raises(ValueError, match="fit_intercept=False"):
        certify(formulations.mtrl(problem.data, 0.02, 0.1), best.W, np.ones(4))
    with pytest.raises(ValueError, match="differs by task"):
        certify(formulations.pooled(problem.data, 1, fit_intercept="shared"), best.W, range(4))


def test_the_report_shows_labels_as_text(labelled):
    problem, best, _ = labelled
    report = certify(problem, best.W[:, [1, 0, 2, 3]])
    text, html = str(report), report._repr_html_()
    assert text.startswith("Suboptimal") and f"{report.objective:.10g}" in text
    assert "<b>north</b>" in text and "'up\\n$x$'" in text
    assert "<b>" not in html and "&lt;b&gt;north" in html and "east &amp; west" in html
    assert report.task_losses == pytest.approx(
        problem.task_losses(best.W[:, [1, 0, 2, 3]], report.intercept)
    )


def test_a_long_report_shows_the_tasks_that_differ_most():
    problem = formulations.independent(make_data(loss="squared", sizes=(8,) * 30), 0.1)
    W = solve(problem).W
    W[:, 23] += 1
    lines = str(certify(problem, W)).splitlines()
    assert lines[-14] == "Loss by task: the 12 of 30 that differ most"
    assert lines[-12].split()[0] == "23"


def test_certify_does_not_import_cvxpy():
    program = (
        "import sys, numpy as np, mtlcvx\n"
        "data = mtlcvx.TaskData(np.eye(4), [1, -1, 1, -1], [0, 0, 1, 1])\n"
        "mtlcvx.certify(mtlcvx.formulations.asap(data, 1, 0.1), np.ones((4, 2)))\n"
        "assert 'cvxpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
