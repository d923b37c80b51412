"""Tests for authors of solvers, penalties and losses, judged by the CVXPY reference."""

from mtlcvx.testing.assertions import assert_solves
from mtlcvx.testing.cases import LOSSES, MODELS, Case, battery
from mtlcvx.testing.loss_checks import LossError, check_loss
from mtlcvx.testing.penalty_checks import PenaltyError, check_penalty
from mtlcvx.testing.shapes import SHAPES

__all__ = [
    "LOSSES",
    "MODELS",
    "SHAPES",
    "Case",
    "LossError",
    "PenaltyError",
    "assert_solves",
    "battery",
    "check_loss",
    "check_penalty",
]
