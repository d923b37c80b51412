from io import StringIO
from itertools import pairwise
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal

from mtlcvx import TaskData, certify, plots
from mtlcvx.datasets import make_xor
from mtlcvx.formulations import independent
from mtlcvx.solution import History
from mtlcvx.task_matrices import factor

AWKWARD = ["$5 to $10", "_hidden", r"$\nonsense{$", "50% a_b"]
E = np.array([[1, 0, 0.9, 0], [0, 1, 0, 0.8], [0.9, 0, 1, 0], [0, 0.8, 0, 1]])
PATH = np.arange(48.0).reshape(3, 4, 4)
PLANE = TaskData(np.arange(16).reshape(8, 2) % 5, [0, 1] * 4, AWKWARD * 2)
SUMMARY = pd.DataFrame(E + 1, AWKWARD, ["effect", "standard_error", "spread", "scale"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def solution(upper=(3.0, 2.0, 1.5), lower=(-np.inf, 1.0, 1.5)):
    steps = np.arange(len(upper))
    history = History(steps, steps / 10, np.array(upper), np.array(lower))
    return SimpleNamespace(history=history)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


NAMED = {
    "hinton": lambda ax: plots.hinton(E, AWKWARD, ax=ax),
    "task_matrix": lambda ax: plots.task_matrix(E, AWKWARD, ax=ax),
    "task_coordinates": lambda ax: plots.task_coordinates(factor(E), AWKWARD, ax=ax),
    "top_features": lambda ax: plots.top_features(E + 1, AWKWARD, ax=ax)[0],
    "gains": lambda ax: plots.gains(E[0], E[1], AWKWARD, ax=ax),
    "bounds": lambda ax: plots.bounds(dict.fromkeys(AWKWARD, solution()), ax=ax),
    "gap": lambda ax: plots.gap(dict.fromkeys(AWKWARD, solution()), ax=ax),
    "weight_path": lambda ax: plots.weight_path([1, 2, 3], PATH, AWKWARD, ax=ax),
    "score_path": lambda ax: plots.score_path([1, 2, 3], PATH[:, 0], AWKWARD, ax=ax),
    "decision_boundaries": lambda ax: plots.decision_boundaries(PLANE, E[:2], ax=ax),
    "effects": lambda ax: plots.effects(SUMMARY, ax=ax),
    "residuals": lambda ax: plots.residuals(certify(independent(PLANE, 1.0), E[:2]), ax=ax),
}


@pytest.mark.parametrize("kind", plots.__all__)
def test_names_are_drawn_as_typed_on_the_given_axes(kind):
    plt.close("all")
    figure, ax = plt.subplots()
    assert NAMED[kind](ax) is ax
    assert plt.get_fignums() == [figure.number]
    svg = StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    for name in AWKWARD:
        assert f"{name}</text>" in svg.getvalue()


@pytest.mark.parametrize("n_tasks", [1, 4, 29, 200])
@pytest.mark.parametrize("kind", ["hinton", "task_matrix", "task_coordinates", "gains"])
def test_names_neither_collide_nor_leave_the_figure(kind, n_tasks):
    G = np.random.default_rng(0).normal(size=(3, n_tasks))
    arrays = {"task_coordinates": [G], "gains": G[:2]}.get(kind, [G.T @ G])
    ax = getattr(plots, kind)(*arrays, [f"Headphones {t}" for t in range(n_tasks)])
    ax.figure.draw_without_rendering()
    for axis in {"task_coordinates": [ax.xaxis], "gains": [ax.yaxis]}.get(
        kind, [ax.xaxis, ax.yaxis]
    ):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
        assert len(boxes) >= min(n_tasks, 40)
        assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    for corner in ax.get_tightbbox().padded(-1).corners():
        assert ax.figure.bbox.contains(*corner)


def test_hinton_areas_colours_and_fading():
    Omega = [[4, -1, 0], [-1, 1, 0], [0, 0, 0]]
    squares, crosses = plots.hinton(Omega, stability=np.eye(3, dtype=bool)).collections
    areas = np.array([np.ptp(path.vertices, axis=0).prod() for path in squares.get_paths()])
    assert_allclose(areas / areas[0], [1, 0.5, 0.5, 1])
    red, green, _, opacity = squares.get_facecolors().T
    assert_array_equal(green > red, [True, False, False, True])
    assert_array_equal(opacity < 0.3, [False, True, True, False])
    assert len(crosses.get_segments()) == 2 * 5
    safe = plots.hinton(Omega, colorblind=True).collections[0]
    assert set(map(to_hex, safe.get_facecolors())) == {"#0072b2", "#d55e00"}


def test_names_move_with_their_tasks():
    G = factor(E)
    matrix, coordinates = plots.task_matrix(E), plots.task_coordinates(G)
    order = list(map(int, ticks(matrix.xaxis)))
    assert {frozenset(order[:2]), frozenset(order[2:])} == {frozenset([0, 2]), frozenset([1, 3])}
    assert_allclose(matrix.images[0].get_array(), E[np.ix_(order, order)])
    assert_allclose(coordinates.images[0].get_array(), G[:, order])
    assert ticks(coordinates.xaxis) == ticks(plots.hinton(E, by_cluster=True).yaxis)
    assert [box.get_width() for box in matrix.patches] == [2, 2]
    first_merge = matrix.child_axes[1].collections[0].get_segments()[0]
    assert {order[int(x)] for x in first_merge[:, 0]} == {0, 2}
    assert first_merge[:, 1].max() == pytest.approx(0.1)


def test_top_features_are_the_extremes_of_each_sign():
    F = np.array([[1, -3, 5, 0, -1, 2], [0, 0, 0, 0, 0, 0]]).T
    first, second = plots.top_features(F, "abcdef", n_top=2)
    assert ticks(first.yaxis) == ["c", "f", "e", "b"]
    assert [bar.get_width() for bar in first.patches] == [5, 2, -1, -3]
    assert not second.patches


def test_gains_match_series_by_task_and_respect_errors():
    errors = pd.Series({"a": 1.0, "b": 5.0, "c": np.nan, "d": 2.0})
    baseline = pd.Series({"d": 6.0, "c": 1.0, "b": 3.0, "a": 2.0})
    ax = plots.gains(errors, baseline, higher_is_better=False)
    assert ticks(ax.yaxis) == ["d", "a", "b"]
    assert [bar.get_width() for bar in ax.patches] == [4, 1, -2]
    assert ax.get_title() == "2 of 4 tasks gain, 1 loses, 1 unscored"


def test_bounds_and_gap_draw_the_history():
    upper, lower = plots.bounds(solution(), x="seconds").lines
    assert_allclose(upper.get_xydata(), [[0, 3], [0.1, 2], [0.2, 1.5]])
    assert_allclose(lower.get_ydata(), [np.nan, 1, 1.5])
    assert plots.bounds(solution(lower=(-1e9, 1.0, 1.5))).get_ylim()[0] > -5
    ax = plots.gap(solution())
    assert ax.get_yscale() == "log"
    assert_allclose(ax.lines[0].get_ydata(), [np.nan, 1, 1.5 * np.finfo(float).eps])


@pytest.mark.parametrize(
    ("values", "scale"),
    [([100, 1, 0.01], "log"), ([1, 0.001, 0], "symlog"), ([101, 51, 1], "linear")],
)
def test_paths_are_sorted_and_scaled(values, scale):
    ax = plots.score_path(values, [[1, 3], [2, np.nan], [5, 7]])
    assert ax.get_xscale() == scale
    assert_allclose(ax.lines[-1].get_xydata(), np.c_[values[::-1], [6, 2, 2]])


def test_weight_paths_show_the_largest_features_or_one_feature():
    weights = np.arange(5000.0)[None, :, None] * np.array([[1, -1], [2, 2]])[:, None]
    ax = plots.weight_path([1, 2], weights)
    assert len(ax.lines) == 100
    assert ax.get_legend().get_texts()[0].get_text() == "4999"
    assert max(line.get_ydata()[1] for line in ax.lines) == 9998
    lines = plots.weight_path([1, 2], weights, feature=3).lines
    assert_allclose([line.get_ydata() for line in lines], [[3, 6], [-3, 6]])


def test_boundaries_lie_where_the_score_is_zero_and_point_to_the_positive_side():
    toy, rng = make_xor(), np.random.default_rng(0)
    toy.train.X = toy.train.X * [100, 1]
    W, b = rng.normal(size=(2, 20)), rng.normal(size=20)
    W[:, -1] = 0
    ax = plots.decision_boundaries(toy.train, W, b, clusters=toy.clusters)
    assert len(ax.lines) == 19
    for t, (line, arrow) in enumerate(zip(ax.lines, ax.collections[1:], strict=True)):
        assert_allclose(np.array([line.get_xy1(), line.get_xy2()]) @ W[:, t] + b[t], 0, atol=1e-9)
        assert np.r_[arrow.U, arrow.V] @ W[:, t] > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.hinton(E, "abc"), "names must have 4 entries"),
        (lambda: plots.hinton(E, stability=2 * E), "stability"),
        (lambda: plots.task_matrix(None), "learns no task matrix"),
        (
            lambda: plots.bounds({"exact": SimpleNamespace(history=History())}),
            "exact has no history",
        ),
        (lambda: plots.gap(solution(), x="time"), "seconds"),
        (lambda: plots.gains([1, 2], [1]), "one entry per task"),
        (lambda: plots.weight_path([1, 2], PATH), "3 points"),
        (lambda: plots.decision_boundaries(PLANE, np.ones((4, 2))), r"shape \(2, 4\)"),
    ],
)
def test_bad_input_is_named_before_a_figure_is_opened(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()
