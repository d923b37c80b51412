"""Losses in a saved model. A built-in one is its parameters; a user's own is code, and left out."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

import numpy as np
from scipy.special import expit

from mtlcvx.arrays import Array
from mtlcvx.losses import ByTask, Loss
from mtlcvx.losses.builtin import KINDS
from mtlcvx.losses.risk import Risk, Rows

MEANS: dict[str | None, Callable[[Array], Array]] = {
    "identity": np.positive,
    "exp": np.exp,
    "expit": expit,
}
PROBES = np.outer([-1, 1], np.geomspace(1e-3, 500, 40)).ravel()  # Tell these from all others.


@dataclass(frozen=True)
class LeftOut(Loss):
    """Enough of a user's loss to predict with."""

    title: str
    classification: bool = False
    log_odds: bool = False
    mean_function: str | None = None

    def mean(self, f: Array) -> Array:
        return MEANS.get(self.mean_function, self._refuse)(f)

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError(
            f"A user's own loss ({self.title}) is not saved with a model. Give it again, with "
            "model.set_params(loss=...)."
        )

    def risk(self, rows: Rows) -> Risk:
        self._refuse()


def loss_to_plain(loss: Any) -> Any:
    """A name, a tuple of a kind and its fields, or a dictionary of these by task."""
    loss = loss.losses if isinstance(loss, ByTask) else loss
    if isinstance(loss, str):
        return loss
    if isinstance(loss, Mapping):
        return {task: loss_to_plain(own) for task, own in loss.items()}
    if type(loss) in (*KINDS.values(), LeftOut):
        return type(loss).__name__, asdict(loss)
    with np.errstate(all="ignore"):
        found = loss.mean(PROBES.copy())
    same = (name for name, mean in MEANS.items() if np.allclose(found, mean(PROBES), 1e-12, 0))
    return loss_to_plain(LeftOut(loss.name, loss.classification, loss.log_odds, next(same, None)))


def loss_from_plain(plain: Any) -> Any:
    if isinstance(plain, str):
        return plain
    if isinstance(plain, Mapping):
        return {task: loss_from_plain(own) for task, own in plain.items()}
    kind, fields = plain
    return (KINDS | {"LeftOut": LeftOut})[kind](**fields)
