"""ASAP-MT's must_link and cannot_link, on every fast method."""

from functools import cache

import numpy as np
import pytest

import mtlcvx_reference
from cases import make_arrays, make_data
from mtlcvx import TaskData, formulations, solve

METHODS = ["auto", "interior_point", "dual_descent", "splitting"]
LINKS = {
    "must": {"must_link": [(0, 2)]},
    "cannot": {"cannot_link": [(0, 1), (3, 2)]},
    "both": {"must_link": [(0, 3), (3, 2)], "cannot_link": [(2, 1)]},
    "repeated": {"must_link": [(0, 3), (3, 0), (1, 1)], "cannot_link": [(0, 1), (1, 3)]},
    "all_tied": {"must_link": [(0, 1), (1, 2), (2, 3)]},
}


@cache
def judged(links, shape, fit_intercept):
    data = make_data(shape, storage="sparse" if shape == "wide" else "dense")
    problem = formulations.asap(data, 0.5, 0.02, fit_intercept=fit_intercept, **LINKS[links])
    return problem, mtlcvx_reference.solve(problem)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("links", LINKS)
def test_links_hold_and_the_optimum_is_the_references(links, shape, fit_intercept, method):
    problem, exact = judged(links, shape, fit_intercept)
    solution, slack = solve(problem, solver=method), 2e-7 * exact.scale
    assert solution.converged and solution.exact_bounds
    assert solution.lower_bound - slack <= exact.objective <= solution.objective + slack
    E, W = solution.task_matrix, solution.W
    assert E.min() >= 0 and np.linalg.eigvalsh(E)[0] >= -1e-12
    for s, t in LINKS[links].get("must_link", ()):
        assert E[s, t] == pytest.approx(1, abs=1e-12)
        np.testing.assert_allclose(W[:, s], W[:, t], atol=1e-9)
    for s, t in LINKS[links].get("cannot_link", ()):
        assert E[s, t] == 0


@pytest.mark.parametrize("links", LINKS)
def test_each_set_of_links_binds(links):
    free = solve(formulations.asap(make_data(), 0.5, 0.02))
    assert judged(links, "tall", False)[1].objective > free.objective + 1e-3


def test_tied_tasks_keep_their_own_intercepts():
    X, y, tasks = make_arrays("tall", "squared")
    options = {"must_link": [(0, 1)], "fit_intercept": True}
    plain, shifted = (
        solve(formulations.asap(TaskData(X, y + shift, tasks), 1, 0.1, "squared", **options))
        for shift in (0.0, 5.0 * (tasks == 1))
    )
    np.testing.assert_allclose(shifted.intercept - plain.intercept, [0, 5, 0, 0], atol=5e-3)


@pytest.mark.parametrize(
    ("must_link", "cannot_link", "message"),
    [
        ([("ash", "elm")], [("elm", "ash")], "separates 'elm' and 'ash', which must_link joins"),
        ([("ash", "elm"), ("elm", "oak")], [("ash", "oak")], "'ash' and 'oak'.*through others"),
        ([], [("fir", "fir")], "'fir' and 'fir', which are the same task"),
        ([("ash", "yew")], [], "must_link names the task 'yew'"),
        ([], ("ash", "elm"), "cannot_link must be a list of pairs"),
    ],
)
def test_bad_links_are_named_by_label(must_link, cannot_link, message):
    X, y, tasks = make_arrays()
    data = TaskData(X, y, np.array(["ash", "elm", "fir", "oak"])[tasks])
    with pytest.raises(ValueError, match=message):
        formulations.asap(data, 1.0, 0.1, must_link=must_link, cannot_link=cannot_link)
