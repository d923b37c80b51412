"""Every formulation, and whatever rebuilds a problem, keeps the offset and the loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mtlcvx
from mtlcvx import TaskData, formulations, losses, papers, penalties

rng = np.random.default_rng(0)
X, TASKS = rng.normal(size=(36, 3)), np.tile(["a1", "a2", "a3"], 12)
Y, OFFSET = X @ [1.0, -1, 0.5] + rng.normal(size=36), 3 * rng.normal(size=36)
DATA, SHIFTED = TaskData(X, Y + OFFSET, TASKS), TaskData(X, Y, TASKS)
HUBER = losses.Huber(0.3)


@pytest.mark.parametrize("name", formulations.FORMULATIONS)
def test_a_formulation_takes_any_loss_and_an_offset(name):
    record = formulations.FORMULATIONS[name]
    given = {key: 1.0 if key in record.numbers else np.ones((3, 3)) for key in record.required}
    problem = record.build(DATA, **given, loss=HUBER, offset=OFFSET)
    assert problem.loss == HUBER
    assert_array_equal(problem.offset, OFFSET)
    assert {*record.grid, *record.defaults, *record.example} <= record.parameters.keys()


@pytest.mark.parametrize(
    "result",
    [
        lambda data, **options: formulations.kappa_max(data, 1.0, HUBER, **options),
        lambda data, **options: formulations.kappa_grid(data, 1.0, HUBER, **options),
        lambda data, **options: papers.shamo(data, 2, 1.0, HUBER, restarts=1, **options).W,
        lambda data, **options: (
            papers.go_mtl(
                data,
                1,
                0.1,
                0.1,
                {"a1": HUBER, "a2": "squared", "a3": HUBER},
                max_iter=2,
                **options,
            ).W
        ),
        lambda data, **options: (
            mtlcvx.path(
                formulations.l21(data, 1.0, HUBER, **options), [penalties.Ridge(0.1)], tol=1e-10
            )[0].W
        ),
    ],
    ids=["kappa_max", "kappa_grid", "shamo", "go_mtl", "path"],
)
def test_an_offset_equals_shifted_targets(result):
    assert_allclose(result(DATA, offset=OFFSET), result(SHIFTED), atol=1e-3)


def test_a_rebuilt_problem_keeps_the_offsets_of_shared_rows():
    data = TaskData.from_shared(X[:3], [[1, 2], [np.nan, np.nan], [3, np.nan]])
    problem = formulations.independent(data, 1.0, offset=[10, 20, 30])
    assert problem.with_weights(np.ones(3)).predictions(np.zeros((3, 2))).tolist() == [10, 10, 30]


def test_shamo_refuses_a_loss_that_merging_would_change():
    with pytest.raises(ValueError, match="one loss for all"):
        papers.shamo(DATA, 2, loss="square_root")
