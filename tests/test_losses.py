"""Properties that every loss must have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mtlcvx.losses import LOSSES, Loss, as_loss, coordinate_steps, dual_curvature, dual_slope

FORMULAS = {
    "hinge": lambda y, f: np.clip(1 - y * f, 0, None),
    "squared_hinge": lambda y, f: np.clip(1 - y * f, 0, None) ** 2,
    "logistic": lambda y, f: np.logaddexp(0, -y * f),
    "squared": lambda y, f: (y - f) ** 2 / 2,
}


@pytest.fixture(params=list(LOSSES))
def loss(request):
    return LOSSES[request.param]


def sample(loss, rng):
    """Targets and predictions, with the kinks and values that overflow a careless exponential."""
    f = np.r_[3 * rng.standard_normal(300), np.tile([0, 1, -1, 40, -40, 800, -800], 6)]
    y = rng.choice([-1.0, 1.0], len(f)) if loss.classification else rng.standard_normal(len(f))
    return y, f


def pulls(loss, y, rng):
    return np.clip(rng.standard_normal(len(y)), *loss.box(y))


def test_every_loss_is_listed():
    assert {kind.name for kind in Loss.__subclasses__()} == set(LOSSES) == set(FORMULAS)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"loss must be one of 'hinge'.*got 'log'"):
        as_loss("log")


def test_value_is_the_formula(loss):
    y, f = sample(loss, np.random.default_rng(0))
    assert_allclose(loss.value(y, f), FORMULAS[loss.name](y, f), rtol=1e-13)


def test_fenchel_young_holds_and_is_tight_at_the_derivative(loss):
    rng = np.random.default_rng(0)
    y, f = sample(loss, rng)
    slope = -pulls(loss, y, rng)
    assert (loss.value(y, f) + loss.conjugate(y, slope) >= slope * f - 1e-10).all()
    slope = loss.derivative(y, f)
    assert_allclose(loss.value(y, f) + loss.conjugate(y, slope), slope * f, atol=1e-10)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge", "logistic"])
def test_conjugate_is_infinite_outside_the_box(name):
    y = np.array([1.0, -1.0])
    assert np.isposinf(LOSSES[name].conjugate(y, 1e-9 * y)).all()
    assert np.isposinf(LOSSES[name].conjugate(y, -1.001 * y)).all() == (name != "squared_hinge")


@pytest.mark.parametrize("step", [1e-4, 1.0, 1e3, 1e8])
def test_moreau_decomposition(loss, step):
    y, f = sample(loss, np.random.default_rng(1))
    p = loss.prox(y, f, step)
    pull = np.clip((p - f) / step, *loss.box(y))
    assert_allclose(f + step * pull, p, rtol=1e-12, atol=1e-12)
    assert_allclose(loss.value(y, p) + loss.dual_cost(y, pull), -pull * p, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("stiffness", [0.0, 1e-8, 0.3, 50.0, 1e9])
def test_coordinate_step_minimises_its_objective(loss, stiffness):
    rng = np.random.default_rng(2)
    y, f = sample(loss, rng)
    old = pulls(loss, y, rng)
    new = coordinate_steps(loss.code, y, old, f, np.full(len(y), stiffness))

    def objective(g):
        return loss.conjugate(y, -g) + f * g + stiffness * (g - old) ** 2 / 2

    least = objective(new)
    assert np.isfinite(least).all()
    for move in (1e-6, -1e-6, 1e-3, -1e-3, 1.0, -1.0):
        assert (objective(new + move) >= least - 1e-12 * (1 + np.abs(least))).all()


@pytest.mark.parametrize("y", [-1.0, 1.0])
@pytest.mark.parametrize("size", [0.05, 0.5, 0.9])
def test_dual_derivatives_match_finite_differences(loss, y, size):
    h, pull = 1e-4, y * size
    below, at, above = loss.dual_cost(np.full(3, y), pull + np.array([-h, 0, h]))
    assert dual_slope(loss.code, y, pull) == pytest.approx((above - below) / (2 * h), abs=1e-5)
    second = (above - 2 * at + below) / h**2
    assert dual_curvature(loss.code, y, pull) == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize("positives", [1, 5, 8])
def test_best_constant_beats_every_other(loss, positives):
    y = np.where(np.arange(10) < positives, 1.0, -1.0)
    least = loss.value(y, loss.best_constant(y.mean())).sum()
    assert least <= loss.value(y, np.linspace(-4, 4, 801)[:, None]).sum(axis=1).min() + 1e-12
