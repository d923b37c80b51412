"""Tasks without rows: where their intercepts come from, and when they are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mtlcvx
import mtlcvx_reference
from mtlcvx import TaskData, formulations, graphs
from mtlcvx.cli import main

SOLVERS = pytest.mark.parametrize("solve", [mtlcvx.solve, mtlcvx_reference.solve])
TASKS = list("abcdefg")
GRAPH = sparse.block_diag([graphs.chain(5), graphs.chain(2)], "csr")  # a-b-c-d-e and f-g.


def rows_in(tasks, shift=0.0):
    rng = np.random.default_rng(0)
    task = np.repeat(list(tasks), 20)
    X = rng.normal(size=(len(task), 2))
    y = X @ [1, -1] + np.arange(len(task)) // 20 * 3 + rng.normal(size=len(task))
    return TaskData(X + shift, y, task, all_tasks=TASKS)


def at_the_mean(solution, data):
    return solution.intercept + data.X.mean(axis=0) @ solution.W


@SOLVERS
@pytest.mark.parametrize("shift", [0.0, 500.0])
def test_levels_are_interpolated_along_the_graph(solve, shift):
    data = rows_in("ad", shift)
    solution = solve(formulations.task_graph(data, GRAPH, 0.5, ridge=0.1, fit_intercept=True))
    a, b, c, d, e = at_the_mean(solution, data)[:5]
    assert d - a > 2
    np.testing.assert_allclose([b, c, e], [(2 * a + d) / 3, (a + 2 * d) / 3, d], atol=1e-9)


@SOLVERS
def test_heavier_edges_count_for_more_and_zero_weights_for_nothing(solve):
    data, graph = rows_in("abc"), np.diag([3.0, 1, 1, 1, 1, 1], 1)
    problem = formulations.task_graph(
        data, graph + graph.T, 0.5, fit_intercept=True, sample_weight=data.task_index != 1
    )
    a, b, c = at_the_mean(solve(problem), data.subset(data.task_index != 1))[:3]
    assert b == pytest.approx((3 * a + c) / 4)


@SOLVERS
def test_a_chain_of_jumps_is_a_graph_too(solve):
    data = rows_in("ac")
    a, b, c, *rest = at_the_mean(solve(formulations.fused(data, 0.1, fit_intercept=True)), data)
    np.testing.assert_allclose([b, *rest], [(a + c) / 2] + [c] * 4)


@SOLVERS
def test_a_one_class_neighbour_is_passed_over(solve):
    data = rows_in("abdf")
    y = np.where(np.isin(data.task_index, [1, 5]), True, data.y > 6 * (data.task_index == 3))
    data = TaskData(data.X, y, data.tasks[data.task_index], TASKS)
    problem = formulations.task_graph(data, GRAPH, 0.5, "logistic", ridge=0.1, fit_intercept=True)
    a, b, c, d, _, f, g = at_the_mean(solve(problem), data)
    assert b > 20 and c == pytest.approx((a + 2 * d) / 3)
    assert f > 20 and g == pytest.approx(f)  # Its component has only that one class.


@SOLVERS
def test_without_a_graph_the_level_is_the_mean(solve):
    data = rows_in("ad", 500.0)
    problem = formulations.mean_regularized(data, 0.5, ridge=0.1, fit_intercept=True)
    solution = solve(problem)
    levels = at_the_mean(solution, data)
    np.testing.assert_allclose(np.delete(levels, [0, 3]), levels[[0, 3]].mean())
    assert not len(solution.unreached_tasks)
    found = mtlcvx.certify(problem, solution.W).intercept
    np.testing.assert_allclose(found, solution.intercept, atol=1e-3)


@SOLVERS
@pytest.mark.parametrize("intercepts", [False, True])
def test_a_component_without_rows_is_refused(solve, intercepts):
    solution = solve(formulations.task_graph(rows_in("ad"), GRAPH, 0.5, fit_intercept=intercepts))
    assert solution.converged and list(solution.unreached_tasks) == ["f", "g"]
    assert np.isfinite(solution.predict(rows_in("abcde"))).all()
    with pytest.raises(ValueError, match=r"no prediction for the task 'g'.*'f', 'g'"):
        solution.predict(rows_in("ag"))


def table(data):
    return pd.DataFrame(data.X, columns=["u", "v"]).assign(task=data.tasks[data.task_index])


@pytest.mark.parametrize("standardize", [False, True])
def test_estimators_interpolate_and_refuse_also_from_a_file(standardize, tmp_path, capsys):
    data, path = rows_in("ad", 500.0), str(tmp_path / "model.npz")
    params = {"graph": GRAPH, "alpha": 0.5, "ridge": 0.1}
    options = {"task_column": "task", "all_tasks": TASKS, "standardize": standardize}
    fitted = mtlcvx.MultiTaskRegressor("task_graph", params, **options).fit(table(data), data.y)
    mtlcvx.save(fitted, path)
    typical = pd.DataFrame([data.X.mean(axis=0)] * 7, columns=["u", "v"]).assign(task=TASKS)
    for model in (fitted, mtlcvx.load(path)):
        a, b, _, d, e = model.predict(typical[:5])
        np.testing.assert_allclose([b, e], [(2 * a + d) / 3, d])
        with pytest.raises(ValueError, match="no prediction for the task 'f'"):
            model.predict(typical)
    typical.to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", path, str(tmp_path / "new.csv")]) != 0
    assert "no prediction for the task 'f'" in capsys.readouterr().err


def test_a_table_of_targets_with_an_unreached_column_is_refused():
    X = rows_in("a").X
    Y = np.where(np.arange(7) < 2, X[:, :1] + np.arange(7), np.nan)
    model = mtlcvx.MultiTaskRegressor("task_graph", {"graph": GRAPH, "alpha": 0.5}).fit(X, Y)
    with pytest.raises(ValueError, match="no prediction for the task 5"):
        model.predict(X)
