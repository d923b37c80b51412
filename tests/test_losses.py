"""Properties that every loss must have, tabulated or known by its derivative alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from mtlcvx import losses
from mtlcvx.losses import Loss, as_loss
from mtlcvx.losses.dual_form import descent_step, dual_curvature, dual_slope, row_shape
from mtlcvx.losses.risk import Rows
from mtlcvx.losses.row_risks import RowRisk

FORMULAS = {
    losses.Hinge(): lambda y, f: np.clip(1 - y * f, 0, None),
    losses.SquaredHinge(): lambda y, f: np.clip(1 - y * f, 0, None) ** 2,
    losses.Logistic(): lambda y, f: np.logaddexp(0, -y * f),
    losses.Squared(): lambda y, f: (y - f) ** 2 / 2,
    losses.Huber(0.7): lambda y, f: np.where(
        abs(y - f) <= 0.7, (y - f) ** 2 / 2, 0.7 * (abs(y - f) - 0.35)
    ),
    losses.Quantile(0.2): lambda y, f: np.where(y > f, 0.2, 0.8) * abs(y - f),
    losses.EpsilonInsensitive(0.3): lambda y, f: np.clip(abs(y - f) - 0.3, 0, None),
    losses.Poisson(): lambda y, f: np.exp(f) - y * f + xlogy(y, y) - y,
}
each_loss = pytest.mark.parametrize("loss", FORMULAS, ids=repr)


@pytest.fixture(params=[*FORMULAS, losses.SquareRoot()], ids=repr)
def loss(request):
    return request.param


def sample(loss, rng, offset=True):
    """Rows and predictions, with the corners and values that overflow a careless exponential."""
    far = 8 if loss.name == "poisson" else 800
    f = np.r_[3 * rng.standard_normal(300), np.tile([0, 1, -1, far / 20, -40, far, -800], 6)]
    y = rng.choice([-1.0, 1.0], len(f)) if loss.classification else rng.standard_normal(len(f))
    y = np.round(np.exp(2 * y)) if loss.name == "poisson" else y
    offsets = rng.standard_normal(len(f)) * (np.arange(len(f)) < 300) if offset else None
    return Rows(y, rng.uniform(0.1, 2, len(f)), np.arange(len(f)) % 3, offsets), f


def test_every_built_in_loss_is_listed():
    exported = {
        getattr(losses, name) for name in {*losses.__all__} - {"Loss", "ByTask", "DualForm"}
    }
    assert exported == {*map(type, FORMULAS), losses.SquareRoot}


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"loss must be one of 'hinge'.*got 'log'"):
        as_loss("log")


@pytest.mark.parametrize(
    ("kind", "value"), [(losses.Huber, 0), (losses.Quantile, 1), (losses.Quantile, "0.5")]
)
def test_a_bad_parameter_is_refused(kind, value):
    with pytest.raises(ValueError, match="must"):
        kind(value)


@each_loss
def test_value_is_the_formula(loss):
    rows, f = sample(loss, np.random.default_rng(0))
    assert_allclose(loss.value(rows.y, f), FORMULAS[loss](rows.y, f), rtol=1e-11, atol=1e-13)


def test_the_square_root_loss_is_its_formula():
    rows, f = sample(losses.SquareRoot(), np.random.default_rng(0))
    squares = np.bincount(rows.task, rows.c * (rows.y - f - rows.offset) ** 2)
    assert_allclose(np.bincount(rows.task, losses.SquareRoot().risk(rows).values(f)), squares**0.5)


def fenchel_young_gap(risk, f, theta):
    gaps = risk.values(f) + risk.conjugates(theta) + theta * f
    return gaps if risk.by_row else np.bincount(risk.rows.task, gaps)


def test_fenchel_young_holds_and_is_tight_at_the_derivative(loss):
    rng = np.random.default_rng(0)
    rows, f = sample(loss, rng)
    risk = loss.risk(rows)
    assert fenchel_young_gap(risk, f, risk.into_domain(rng.standard_normal(len(f)))).min() > -1e-10
    assert_allclose(fenchel_young_gap(risk, f, risk.theta_at(f)), 0, atol=1e-9)


def test_the_conjugate_is_infinite_outside_its_domain(loss):
    rows, f = sample(loss, np.random.default_rng(0))
    risk, far = loss.risk(rows), 1e6 * np.sign(f + 0.1)
    edge = risk.into_domain(far)
    assert np.isfinite(risk.conjugates(edge)).all()
    beyond = edge + 1e-9 * np.sign(far) * (1 + abs(edge))
    np.testing.assert_array_equal(np.isposinf(risk.conjugates(beyond)), edge != far)


@pytest.mark.parametrize("q", [1e-8, 1e-4, 0.3, 50.0, 1e8])
def test_a_dual_step_lands_on_a_subgradient(loss, q):
    rng = np.random.default_rng(1)
    rows, f = sample(loss, rng)
    risk = loss.risk(rows)
    old = risk.into_domain(rng.standard_normal(len(f)))
    new = risk.into_domain(risk.dual_step(old, f, np.full(len(f), q)))
    moved = f + q * (new - old) / rows.c
    error = fenchel_young_gap(risk, moved, new)
    assert_allclose(error, 0, atol=1e-7 * (1 + q**0.5 + 1e-6 * q))


@each_loss
def test_a_coordinate_step_on_a_row_of_zeros_takes_the_derivative(loss):
    rows, f = sample(loss, np.random.default_rng(2))
    risk = loss.risk(rows)
    theta = risk.dual_step(0 * f, f, 0 * f)
    assert_allclose(fenchel_young_gap(risk, f, risk.into_domain(theta)), 0, atol=1e-7)


@each_loss
def test_the_derivative_alone_gives_the_tabulated_conjugate_and_step(loss):
    rng = np.random.default_rng(3)
    rows, f = sample(loss, rng)
    table, searched = loss.risk(rows), RowRisk(loss, rows)
    assert_allclose(searched.box, table.box, atol=1e-300)
    theta = 0.999 * table.into_domain(rng.standard_normal(len(f)))
    assert (searched.conjugates(theta) >= table.conjugates(theta) - 1e-14).all()
    assert_allclose(searched.conjugates(theta), table.conjugates(theta), atol=1e-11)
    q = np.full(len(f), 0.3)
    assert_allclose(searched.dual_step(theta, f, q), table.dual_step(theta, f, q), atol=1e-9)
    assert_allclose(searched.least, 0, atol=1e-12)


@each_loss
@pytest.mark.parametrize("y", [-1.0, 1.0])
@pytest.mark.parametrize("size", [0.05, 0.1, 0.18])
def test_dual_derivatives_match_finite_differences(loss, y, size):
    h, g = 1e-4, y * size
    form = loss.dual_form(np.array(y if loss.classification else 2.0))
    below, at, above = (form.cost(g + step) - form.kink * abs(g + step) for step in (-h, 0, h))
    shape = form.family, form.curvature, form.kink
    slacks = float(g - form.low), float(form.high - g)
    slope = dual_slope(shape, float(form.target), g, *slacks)
    assert slope == pytest.approx((above - below) / (2 * h), abs=1e-5)
    assert dual_curvature(shape, *slacks) == pytest.approx(
        (above - 2 * at + below) / h**2, abs=1e-4
    )


@pytest.mark.parametrize("offset", [False, True])
def test_best_shifts_beat_every_other_constant(loss, offset):
    rows, f = sample(loss, np.random.default_rng(4), offset)
    risk = loss.risk(rows)
    b, theta = risk.best_shifts(None, rows.task, 3)
    others = [np.bincount(rows.task, risk.values(0 * f + c)) for c in np.linspace(-4, 4, 201)]
    assert (np.bincount(rows.task, risk.values(b[rows.task])) <= np.min(others, 0) + 1e-10).all()
    assert_allclose(np.bincount(rows.task, theta), 0, atol=1e-9)
    assert_allclose(fenchel_young_gap(risk, b[rows.task], risk.into_domain(theta)), 0, atol=1e-9)


def test_a_subclass_without_a_value_says_so():
    with pytest.raises(NotImplementedError, match="no value"):
        type("Empty", (Loss,), {})().value(np.ones(1), np.ones(1))


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("old", [0.0, 1e-310, 1e-200, 1e-9, 0.4, 1 - 1e-12, 1.0])
def test_repeated_descent_steps_reach_the_derivative_from_anywhere(loss, old):
    table, g = as_loss(loss).dual_form(np.ones(1)).table(1), old
    for _ in range(40):
        g = descent_step(row_shape(table, 0), *(field[0] for field in table[:3]), g, 0.3, 0.5)
    assert_allclose(g, -as_loss(loss).derivative(np.ones(1), np.array([0.3])), rtol=1e-9)
