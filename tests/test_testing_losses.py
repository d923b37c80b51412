"""`check_loss`, and the battery under other losses."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

import mtlcvx
from mtlcvx import losses
from mtlcvx.losses import DualForm
from mtlcvx.testing import LossError, assert_solves, battery, check_loss

FORMS = {
    losses.Hinge(): lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    losses.SquaredHinge(): lambda y, f: cp.pos(1 - cp.multiply(y, f)) ** 2,
    losses.Logistic(): lambda y, f: cp.logistic(-cp.multiply(y, f)),
    losses.Squared(): lambda y, f: (y - f) ** 2 / 2,
    losses.Huber(0.7): lambda y, f: cp.huber(y - f, 0.7) / 2,
    losses.Quantile(0.2): lambda y, f: cp.maximum(0.2 * (y - f), 0.8 * (f - y)),
    losses.EpsilonInsensitive(0.3): lambda y, f: cp.pos(cp.abs(y - f) - 0.3),
    losses.Poisson(): lambda y, f: cp.exp(f) - cp.multiply(y, f) + xlogy(y, y) - y,
}


@pytest.mark.parametrize("loss", FORMS, ids=repr)
def test_the_built_in_losses_pass(loss):
    check_loss(loss, FORMS[loss])


@pytest.mark.parametrize(
    ("part", "slip"),
    [
        ("value", lambda self, y, f: (y - f) ** 2 / 2),
        ("value", lambda self, y, f: losses.Huber.value(self, y, f).sum()),
        ("value", lambda self, y, f: np.full(len(f), np.nan)),
        ("value", mtlcvx.Loss.value),
        ("derivative", lambda self, y, f: np.clip(y - f, -0.7, 0.7)),
        ("derivative", lambda self, y, f: np.clip(f - y, -0.7001, 0.7)),
        ("derivative", lambda self, y, f: np.clip(np.subtract(f, y, out=f), -0.7, 0.7)),
        ("dual_form", lambda self, y: DualForm(y, curvature=1.0)),
        ("dual_form", lambda self, y: DualForm(y, -0.6, 0.7, curvature=1.0)),
        ("dual_form", lambda self, y: DualForm(y, -0.7, 0.7, curvature=0.5)),
        ("degree", 2),
    ],
)
def test_a_slip_is_named_and_nothing_else(part, slip):
    loss = type("Mine", (losses.Huber,), {part: slip})(0.7)
    with pytest.raises(LossError, match=f"Mine.{part} is wrong") as caught:
        check_loss(loss, FORMS[losses.Huber(0.7)])
    assert list(caught.value.faults) == [part]


def test_a_false_claim_to_depend_on_the_residual():
    loss = type("Mine", (losses.Poisson,), {"of_residual": True})()
    with pytest.raises(LossError, match="of_residual is wrong"):
        check_loss(loss, FORMS[losses.Poisson()])


@pytest.mark.parametrize(
    ("form", "message"),
    [(lambda y, f: cp.sum_squares(y - f), "one entry per row"), (lambda y, f: -(f**2), "convex")],
)
def test_a_useless_form_is_refused(form, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_loss(losses.Squared(), form)


def test_the_battery_suits_its_targets_to_each_loss():
    mixed = {0: "hinge", 1: "poisson", 2: losses.Quantile(0.3), 3: "squared"}
    cases = battery("l21", [losses.Huber(0.2), "poisson", mixed], "degenerate", fit_intercept=True)
    huber, counts, each = (case.problem for case in cases)
    assert huber.loss == losses.Huber(0.2) and "huber_0.2" in cases[0].name
    assert (counts.targets == counts.targets.round()).all() and counts.targets.max() > 1
    assert not counts.data.task(1)[1].any()
    assert set(each.data.task(0)[1]) <= {-1, 1} and (each.data.task(3)[1] % 1).all()
    assert_solves(mtlcvx.solve, cases)
