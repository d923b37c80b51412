"""The order of the tasks, and tasks without rows."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_predict

import mtlcvx
import mtlcvx_reference
from mtlcvx import TaskData, formulations

MONTHS = ["Jan", "Feb", "Mar", "Apr"]
RNG = np.random.default_rng(0)
X, TASK = RNG.normal(size=(48, 3)), RNG.permutation(np.arange(48) % 4)
Y = X[:, 0] * TASK + X[:, 1] + 5 + 0.1 * RNG.normal(size=48)
PATH = np.eye(4, k=1) + np.eye(4, k=-1)
GRAPH = pd.DataFrame(PATH, MONTHS, MONTHS)
NO_FEBRUARY = TASK != 1


def by_row(labels):
    return [labels[t] for t in TASK]


def table(tasks):
    return pd.DataFrame(X, columns=list("abc")).assign(when=tasks)


def weights(name, data):
    return mtlcvx.solve(getattr(formulations, name)(data, 0.3), tol=1e-9).W


@pytest.mark.parametrize("name", ["temporal", "fused"])
@pytest.mark.parametrize(
    "labels",
    [
        [-3, 2, 10, 11],
        ["-1", "0.25", "0.5", "1e1"],
        ["week 2", "Week 9", "week 10", "week 100"],
        ["2023-12-31", "2024-1-8", "2024-1-15", "2024-10-01"],
        ["No.2", "No.9", "No.10", "No.100"],
        ["2023 Q4", "2024 Q1", "2024 Q2", "2025 Q1"],
        [date(2023, 11, 20), date(2024, 1, 8), date(2024, 2, 5), date(2024, 3, 11)],
        list(pd.period_range("2023-11", periods=4, freq="M")),
        [(2023, 12), (2024, 1), (2024, 2), (2024, 10)],
    ],
    ids=lambda labels: str(labels[1]),
)
def test_labels_with_a_natural_order_are_chained_in_it(name, labels):
    data = TaskData(X, Y, by_row(labels))
    assert data.tasks.tolist() == labels
    assert_allclose(weights(name, data), weights(name, TaskData(X, Y, TASK)))


@pytest.mark.parametrize("name", ["temporal", "fused"])
@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        ["20/11/2023", "08/01/2024", "05/02/2024", "11/03/2024"],
        ["Q4 2023", "Q1 2024", "Q2 2024", "Q1 2025"],
        ["dose 0.125", "dose 0.25", "dose 0.5", "dose 0.75"],
        [".125 mg", ".25 mg", ".5 mg", ".75 mg"],
        ["1230_2023", "0115_2024", "0301_2024", "0302_2024"],
        [
            f"2024-01-01T{h}:00{zone}"
            for h, zone in [(12, "+09:00"), (10, "+01:00"), (11, "+01:00"), (13, "+01:00")]
        ],
        ["day -2", "day -1", "day 0", "day 1"],
        ["baseline", "week 1", "week 2", "week 10"],
        ["start", 1, 2, 3],
    ],
    ids=lambda labels: labels[0],
)
def test_other_labels_need_their_order(name, labels):
    with pytest.raises(ValueError, match="all_tasks="):
        weights(name, TaskData(X, Y, by_row(labels)))
    stated = TaskData(X, Y, by_row(labels), all_tasks=labels)
    assert_allclose(weights(name, stated), weights(name, TaskData(X, Y, TASK)))


def test_text_that_is_not_a_numbered_series_is_sorted():
    labels = ["Z", "a10", "a2", "b"]
    assert TaskData(X, Y, by_row(labels)).tasks.tolist() == labels


def test_every_way_to_state_an_order_survives_a_subset():
    Xs, ys = [X[t == TASK] for t in range(4)], [Y[t == TASK] for t in range(4)]
    for data in (
        TaskData(X, Y, pd.Categorical(by_row(MONTHS), MONTHS, ordered=True)),
        TaskData.from_tasks(Xs, ys, MONTHS),
        TaskData.from_tasks(*(dict(zip(MONTHS, v, strict=True)) for v in (Xs, ys)), MONTHS),
        TaskData.from_shared(X, pd.DataFrame(X @ np.ones((3, 4)), columns=MONTHS)),
    ):
        assert data.tasks.tolist() == MONTHS
        part = data.subset(data.task_index != 1)
        assert part.tasks.tolist() == ["Jan", "Mar", "Apr"]
        assert weights("fused", part).shape == (3, 3)


def test_all_tasks_must_name_each_task_once():
    with pytest.raises(ValueError, match="'Apr' is not in all_tasks"):
        TaskData(X, Y, by_row(MONTHS), all_tasks=MONTHS[:3])
    with pytest.raises(ValueError, match="repeats 'Jan'"):
        TaskData(X, Y, by_row(MONTHS), all_tasks=[*MONTHS, "Jan"])


def test_a_date_is_one_task_in_every_type():
    days = [date(2024, 1, day) for day in (4, 3, 2, 1)]
    data = TaskData(X, Y, np.array(by_row(days), dtype="M8[ns]"), all_tasks=days)
    assert data.task_index.tolist() == TASK.tolist()


@pytest.mark.parametrize("name", ["temporal", "fused"])
def test_estimators_take_the_order_from_all_tasks_or_from_categories(name):
    model = mtlcvx.MultiTaskRegressor(name, {"alpha": 0.3}, task_column="when")
    expected = cross_val_predict(model, table(TASK), Y, cv=KFold(2))
    ordered = table(pd.Categorical(by_row(MONTHS), MONTHS, ordered=True))
    assert_allclose(cross_val_predict(model, ordered, Y, cv=KFold(2)), expected)
    with pytest.raises(ValueError, match="all_tasks="):
        model.fit(table(by_row(MONTHS)), Y)
    model.set_params(all_tasks=MONTHS)
    assert_allclose(cross_val_predict(model, table(by_row(MONTHS)), Y, cv=KFold(2)), expected)


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_node_without_rows_lies_between_its_neighbours(loss, fit_intercept):
    y = Y if loss == "squared" else Y > 5
    data = TaskData(X, y, by_row(MONTHS), all_tasks=MONTHS).subset(NO_FEBRUARY)
    assert data.task_sizes.tolist() == [12, 0, 12, 12]
    problem = formulations.task_graph(
        data, GRAPH, 1.0, loss, ridge=0.1, fit_intercept=fit_intercept
    )
    solution = mtlcvx.solve(problem, tol=1e-8)
    assert_allclose(solution.W[:, 1], (solution.W[:, 0] + solution.W[:, 2]) / 2.1, atol=1e-3)
    assert mtlcvx_reference.solve(problem).objective == pytest.approx(solution.objective, rel=1e-6)
    assert mtlcvx.certify(problem, solution.W).verdict == "optimal"
    assert mtlcvx.certify(problem, solution.W * [1, 0, 1, 1]).verdict == "suboptimal"


@pytest.mark.parametrize("name", ["task_graph", "task_kernel"])
def test_a_linked_node_is_never_cut(name):
    data, build = TaskData(X, Y, by_row(MONTHS)), getattr(formulations, name)
    with pytest.raises(ValueError, match=r"'Feb'.*all_tasks="):
        build(data.subset(NO_FEBRUARY), GRAPH + 2 * np.eye(4), 1.0)
    wider = (GRAPH + 2 * np.eye(4)).reindex([*MONTHS, "May"], columns=[*MONTHS, "May"]).fillna(0)
    assert build(data, wider, 1.0).data.n_tasks == 4


@pytest.mark.parametrize("emptied_by", ["no rows", "zero weights"])
def test_an_estimator_keeps_the_nodes_of_its_graph(emptied_by, tmp_path):
    model = mtlcvx.MultiTaskRegressor("task_graph", {"graph": GRAPH, "alpha": 0.1}, task_column=-1)
    rows = table(by_row(MONTHS))
    if emptied_by == "no rows":
        model.fit(rows[NO_FEBRUARY], Y[NO_FEBRUARY])
    else:
        model.fit(rows, Y, sample_weight=NO_FEBRUARY)
    coef = dict(zip(model.tasks_, model.coef_, strict=True))
    assert_allclose(coef["Feb"], (coef["Jan"] + coef["Mar"]) / 2, atol=1e-3)
    assert np.abs(model.predict(rows) - Y)[~NO_FEBRUARY].mean() < 0.5
    mtlcvx.save(model, tmp_path / "model")
    assert_allclose(mtlcvx.load(tmp_path / "model").predict(rows), model.predict(rows))


def test_a_search_with_a_task_that_has_no_rows():
    rows = table(by_row(MONTHS))
    model = mtlcvx.MultiTaskRegressorCV("temporal", task_column="when", all_tasks=MONTHS, cv=2)
    model.fit(rows[NO_FEBRUARY], Y[NO_FEBRUARY])
    assert model.tasks_.tolist() == MONTHS
    assert model.score(rows, Y) > 0.9


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_first_and_the_last_task_without_rows(fit_intercept):
    data = TaskData(X[:, :2], Y > 5, TASK, all_tasks=range(-1, 5))
    problem = formulations.temporal(data, 1.0, "logistic", ridge=0.1, fit_intercept=fit_intercept)
    solution = mtlcvx.solve(problem)
    assert_allclose(solution.W[:, [0, -1]], solution.W[:, [1, -2]] / 1.1, atol=1e-3)
    assert problem.task_losses(solution.W)[[0, -1]].tolist() == [0, 0]
    assert mtlcvx.certify(problem, solution.W).verdict == "optimal"
    assert mtlcvx.certify(problem, 2 * solution.W).verdict == "suboptimal"
    assert len(mtlcvx.plots.decision_boundaries(data, solution.W).lines) == 6


def test_arrows_categories_keep_their_order_in_a_column_of_pandas():
    pa = pytest.importorskip("pyarrow")
    plain = table(pd.Categorical(by_row(MONTHS), MONTHS, ordered=True))
    backed = pa.Table.from_pandas(plain).to_pandas(types_mapper=pd.ArrowDtype)
    assert TaskData(X, Y, backed["when"]).tasks.tolist() == MONTHS
    model = mtlcvx.MultiTaskRegressor("task_graph", {"graph": PATH, "alpha": 1}, task_column=-1)
    assert_allclose(model.fit(backed, Y).predict(backed), model.fit(plain, Y).predict(plain))
    assert model.fit(mtlcvx.append_tasks(backed.iloc[:, :3], backed["when"]), Y).tasks_[0] == "Jan"
