"""A different loss for each task, and the ways that users name a loss."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.losses.base import Loss
from mtlcvx.losses.builtin import LOSSES
from mtlcvx.losses.risk import MixedRisk, Risk, Rows

LossLike: TypeAlias = str | Loss | Mapping[Any, str | Loss]


class ByTask(Loss):
    """A different loss for each task. Passing a dictionary as ``loss`` builds one.

    Parameters
    ----------
    losses : dict
        The loss of each task, by task label. Classification and regression may be mixed.

    Examples
    --------
    >>> from mtlcvx import losses
    >>> losses.ByTask({"price": losses.Huber(1.0), "sold": "logistic"})
    ByTask({'price': Huber(delta=1.0), 'sold': Logistic()})
    """

    name = "by_task"

    def __init__(self, losses: Mapping[Any, str | Loss]) -> None:
        self.losses = {label: as_loss(loss) for label, loss in losses.items()}
        each = self.losses.values()
        if any(isinstance(loss, ByTask) for loss in each):
            raise ValueError("A task's own loss cannot be another dictionary of losses.")
        self.classification = all(loss.classification for loss in each)
        self.log_odds = all(loss.log_odds for loss in each)
        scorings = {loss.scoring for loss in each}
        self.scoring = scorings.pop() if len(scorings) == 1 else None
        self.exact = all(loss.exact for loss in each)

    def parts(self, tasks: Array) -> list[tuple[Loss, Any]]:
        distinct: list[Loss] = []
        chosen = np.zeros(len(tasks), dtype=int)
        for t, label in enumerate(tasks):
            key = label if label in self.losses else tasks[t : t + 1].tolist()[0]
            if key not in self.losses:
                raise ValueError(f"loss has no entry for the task {key!r}.")
            if self.losses[key] not in distinct:
                distinct.append(self.losses[key])
            chosen[t] = distinct.index(self.losses[key])
        return [(loss, chosen == k) for k, loss in enumerate(distinct)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByTask) and self.losses == other.losses

    def __hash__(self) -> int:
        return hash(frozenset(self.losses))

    def __repr__(self) -> str:
        return f"ByTask({self.losses!r})"


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, Mapping):
        return ByTask(loss)
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(
            f"loss must be one of {', '.join(map(repr, LOSSES))}, a Loss such as "
            f"losses.Huber(delta), or a dictionary of them by task; got {loss!r}."
        )
    return LOSSES[loss]


def risk_of(parts: list[tuple[Loss, Array]], rows: Rows) -> Risk:
    """The risk of a loss that has these `Loss.parts`."""
    if len(parts) == 1:
        return parts[0][0].risk(rows)
    positions = [np.flatnonzero(tasks[rows.task]) for _, tasks in parts]
    pairs = zip(parts, positions, strict=True)
    return MixedRisk(rows, [(loss.risk(rows.only(own)), own) for (loss, _), own in pairs])
