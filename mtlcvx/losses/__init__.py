"""Losses of a target y and a prediction f. Class labels are -1 and +1."""

from mtlcvx.losses.base import Loss
from mtlcvx.losses.builtin import LOSSES as LOSSES
from mtlcvx.losses.builtin import (
    EpsilonInsensitive,
    Hinge,
    Huber,
    Logistic,
    Poisson,
    Quantile,
    Squared,
    SquaredHinge,
    SquareRoot,
)
from mtlcvx.losses.by_task import ByTask
from mtlcvx.losses.by_task import LossLike as LossLike
from mtlcvx.losses.by_task import as_loss as as_loss
from mtlcvx.losses.dual_form import DualForm

__all__ = [
    "ByTask",
    "DualForm",
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "SquareRoot",
    "Squared",
    "SquaredHinge",
]
