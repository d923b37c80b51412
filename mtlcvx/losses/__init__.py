"""Losses of a target y and a prediction f. Class labels are -1 and +1."""

from mtlcvx.losses.base import Loss as Loss
from mtlcvx.losses.builtin import *  # noqa: F403
from mtlcvx.losses.by_task import ByTask as ByTask
from mtlcvx.losses.by_task import LossLike as LossLike
from mtlcvx.losses.by_task import as_loss as as_loss
from mtlcvx.losses.dual_form import DualForm as DualForm
