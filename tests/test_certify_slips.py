"""`certify` names a planted slip, and none for an answer that is merely inexact."""

import re

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from benchmarks import checking, planted_bugs
from cases import LOSSES, MODELS, make_data
from mtlcvx import CvxpyPenalty, Problem, TaskData, certify, kappa_max, solve
from mtlcvx.checking import misreadings, trial
from mtlcvx.formulations import asap, dirty, hierarchical, l21, mtrl


def kinds(problem, W, **options):
    return [slip.kind for slip in certify(problem, W, **options).slips]


# The slip, the problem that was meant, the one that was solved, and words of the message.
REWEIGHTINGS = [
    ("missing_half", mtrl, (0.02, 0.1), (0.04, 0.2), {}, "missing from the penalty"),
    ("missing_half", mtrl, (0.02, 0.1), (0.01, 0.05), {}, "loss times 2"),
    ("trace_one", mtrl, (0.02, 0.1), (0.02, 0.4), {}, "0.4 in place of 0.1"),
    ("dropped_term", mtrl, (0.02, 0.1), (0.02, 0.0), {}, "TaskCovariance"),
    ("summed_loss", mtrl, (0.2, 1.0), (0.2, 1.0), {"average": False}, "summed"),
    ("other_strengths", mtrl, (0.02, 0.1), (0.14, 0.03), {}, "in place of 0.02"),
    ("missing_half", asap, (0.2, 0.05), (0.1, 0.025), {}, "half"),
    ("other_strengths", asap, (0.2, 0.02), (0.03, 0.02), {}, "the loss times 0.1"),
    ("averaged_loss", asap, (0.5, 0.01), (0.5, 0.01), {"average": True}, "averaged"),
    ("summed_loss", l21, (0.3,), (0.3,), {"average": False}, "summed"),
    ("summed_loss", dirty, (0.4, 0.2), (0.4, 0.2), {"average": False}, "summed"),
]


@pytest.mark.parametrize(
    "shape, loss", [("tall", "hinge"), ("tall", "logistic"), ("wide", "squared")]
)
@pytest.mark.parametrize("kind, model, meant, solved, options, words", REWEIGHTINGS)
def test_other_weights_are_named(kind, model, meant, solved, options, words, shape, loss):
    data = make_data(shape, loss)
    W = solve(model(data, *solved, loss, fit_intercept=True, **options)).W
    report = certify(model(data, *meant, loss, fit_intercept=True), W)
    assert report.verdict == "suboptimal"
    assert [slip.kind for slip in report.slips] == [kind]
    assert words in str(report)


@pytest.mark.parametrize("shape, loss", [("tall", "logistic"), ("wide", "squared")])
def test_another_kappa_is_recovered(shape, loss):
    data = make_data(shape, loss)
    kappa = 0.7 * kappa_max(data, 0.2, loss)
    report = certify(asap(data, 0.2, kappa, loss), solve(asap(data, 0.2, 0.3 * kappa, loss)).W)
    found = re.search(r"kappa at (\S+) in place of", report.slips[0].message)[1]
    assert float(found) == pytest.approx(0.3 * kappa, rel=0.1)


def test_strengths_are_fitted_in_few_solves(monkeypatch):
    data, calls = make_data(loss="logistic"), []
    problem, W = mtrl(data, 0.02, 0.1, "logistic"), solve(mtrl(data, 0.14, 0.03, "logistic")).W
    monkeypatch.setattr(trial, "solve", lambda *a, **k: calls.append(a) or solve(*a, **k))
    assert kinds(problem, W) == ["other_strengths"] and len(calls) <= 4


def test_the_rows_are_not_screened_where_a_half_explains_the_answer(monkeypatch):
    data = make_data()
    monkeypatch.setattr(misreadings, "_only", lambda *a: pytest.fail("Rows were left out."))
    assert kinds(mtrl(data, 0.02, 0.1), solve(mtrl(data, 0.04, 0.2)).W) == ["missing_half"]


def test_a_matrix_of_trace_one_is_both_infeasible_and_explained():
    data = make_data()
    theirs = solve(mtrl(data, 0.02, 0.4))
    report = certify(mtrl(data, 0.02, 0.1), theirs.W, task_matrix=theirs.task_matrix / 4)
    assert (report.verdict, report.slips[0].kind) == ("infeasible", "trace_one")


@pytest.mark.parametrize("model", ["mtrl", "asap", "asap_linked", "l21", "robust_low_rank"])
@pytest.mark.parametrize("n_features", [4, 24])
def test_rearrangements_are_named(model, n_features):
    problem = MODELS[model](make_data(n_features=n_features), "logistic", fit_intercept=True)
    best = solve(problem)
    assert kinds(problem, -best.W, intercept=-best.intercept) == ["flipped_sign"]
    assert kinds(problem, best.W * [1, 1, -1, 1]) == ["flipped_sign"]
    assert kinds(problem, best.W[:, [2, 0, 1, 3]]) == ["task_order"]
    assert kinds(problem, best.W.T) == ["transposed"]
    assert kinds(problem, best.W.T.reshape(best.W.shape)) == ["transposed"]
    assert kinds(problem, -best.W, diagnose=False) == []


def test_the_order_that_is_reported_is_the_right_one():
    problem = MODELS["mtrl"](make_data(), "hinge")
    report = certify(problem, solve(problem).W[:, [2, 0, 1, 3]])
    assert "(0 is in column 1, 1 is in column 2, 2 is in column 0)" in str(report)


def test_labels_show_that_a_square_frame_is_transposed():
    plain = make_data(n_features=4)
    problem = mtrl(TaskData(plain.X, plain.y, np.array([*"abcd"])[plain.task_index]), 0.02, 0.1)
    report = certify(problem, pd.DataFrame(solve(problem, tol=1e-8).W.T, [*"abcd"])[::-1])
    assert report.optimal and report.slips[0].kind == "transposed"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", ["mtrl", "asap", "l21_ridge", "dirty"])
def test_no_slip_is_named_for_an_inexact_answer(model, loss, shape):
    problem = MODELS[model](make_data(shape, loss), loss)
    W = solve(problem).W
    noise = np.random.default_rng(0).normal(size=W.shape)
    stopped = [solve(problem, max_iter=n).W for n in (2, 4, 8)]
    # The last two look like slips, but undoing those would leave them far from optimal.
    for answer in (*stopped, 0 * W, 0.9 * W, W + 0.01 * noise, -W - 0.2 * noise, -0.7 * W):
        assert kinds(problem, answer) == []


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_on_all_of_landmine(data_folder):
    assert checking.check("landmine", "mtrl", *checking.landmine()["mtrl"])[0] == 0


def marked(bug):
    """The solver in CVXPY is slow."""
    return pytest.param(bug, id=bug.switches, marks=[pytest.mark.slow] * (bug.model == "asap"))


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("bug", list(map(marked, planted_bugs.BUGS)))
def test_a_planted_bug_is_named_or_located(bug):
    expected = "named" if bug.kinds else "located" if bug.place else "unexplained"
    assert planted_bugs.diagnosis(bug)[0] == expected


@pytest.mark.parametrize(
    "meant, solved, words",
    [
        (("shrunk", 0.5), (True, None), "A free intercept"),
        (("shrunk", 0.5), (True, 0.5), "towards zero"),
        (("shrunk", 0.5), ("shrunk", 1.0), "half seems to be missing from the intercepts"),
        ((True, 0.5), ("shrunk", 0.5), "towards their mean"),
        ((True, None), (False, None), "left out"),
    ],
)
def test_other_intercepts_are_named(meant, solved, words):
    plain = make_data(loss="logistic")
    data = TaskData(plain.X + plain.task_index[:, None], plain.y, plain.task_index)
    meant, solved = (
        l21(data, 0.05, "logistic", fit_intercept=fitted, intercept_strength=strength)
        for fitted, strength in (meant, solved)
    )
    (slip,) = certify(meant, solve(solved).W).slips
    assert slip.kind == "other_intercepts" and words in slip.message


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_slips_are_named_beside_shrunk_intercepts(loss):
    data = make_data(loss=loss)
    problem = hierarchical(data, 2.0, 5.0, loss, intercept_strength=3.0)
    best = solve(problem, tol=1e-8)
    report = certify(problem, best.W, best.intercept)
    assert report.optimal and report.objective == pytest.approx(best.objective, rel=1e-9)
    assert kinds(problem, best.W, intercept=best.intercept + np.eye(4)[0]) == ["intercept"]
    for kind, other in (
        ("averaged_loss", hierarchical(data, 2.0, 5.0, loss, intercept_strength=3.0, average=True)),
        ("other_strengths", problem.with_penalty(7 * problem.penalty)),
    ):
        assert kinds(problem, solve(other).W) == [kind]


def test_an_ignored_offset_is_named():
    data = make_data(loss="squared")
    plain = l21(data, 0.1, "squared", fit_intercept=True)
    problem = Problem(data, "squared", plain.penalty, None, True, offset=data.X[:, 0] ** 3)
    assert kinds(problem, solve(plain).W) == ["ignored_offset"]


def test_one_wrong_strength_is_not_two_mistakes():
    data = make_data(loss="squared")
    problem = l21(data, 0.2, "squared")
    assert kinds(problem, solve(l21(data, 0.05, "squared")).W) == ["other_strengths"]


def test_an_unexplained_answer_is_not_blamed_on_a_bug():
    problem = l21(make_data(loss="squared"), 0.1, "squared")
    printed = str(certify(problem, solve(problem).W * [1, 1, 0.9, 1]))
    assert "may just have stopped early" in printed and "concentrated in task 2" in printed


def test_a_penalty_of_ones_own_gets_the_suspects():
    def by(axis):
        return CvxpyPenalty(lambda W: 0.1 * cp.sum(cp.norm(W, 2, axis=axis)))

    problem = Problem(make_data(loss="squared"), "squared", by(1))
    assert kinds(problem, solve(problem.with_penalty(by(0))).W) == ["columns_for_rows"]


def test_alternatives_are_named_only_with_a_proof():
    data = make_data(loss="squared")
    problem = l21(data, 0.1, "squared")
    suspects = {
        name: l21(TaskData(change(data.X), data.y, data.task_index), 0.1, "squared")
        for name, change in (("absolute", np.abs), ("rounded", np.round))
    }
    W = solve(suspects["rounded"]).W
    assert kinds(problem, W, alternatives=suspects) == ["rounded"]
    assert kinds(problem, 0.8 * W, alternatives=suspects) == []
    with pytest.raises(ValueError, match=r"alternatives\['wide'\] has weights of shape"):
        certify(problem, W, alternatives={"wide": l21(make_data("wide"), 0.1)})
