"""A better warm start on a path: continue the line through the last two answers."""

from typing import Any, NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties.lasso_form import LassoForm
from mtlcvx.solvers import tuning


class Trail(NamedTuple):
    """What an answer hands on: its strength, and the strength and the weights that it came from."""

    strength: float
    earlier_strength: float = np.nan
    entries: Any = None  # Those of the earlier W that are not zero,
    values: Any = None  # and their values.


def extrapolated(form: LassoForm, W: Array, state: Any) -> tuple[Array, Trail]:
    """Where to start, given an answer's W (T x D) and its state; and the state to hand on."""
    strength = form.strengths[0]
    if not isinstance(state, Trail):
        return W, Trail(strength)
    entries = np.flatnonzero(W != 0)
    trail = Trail(strength, state.strength, entries, W.take(entries))
    ratio = (strength - state.strength) / (state.strength - state.earlier_strength)
    if not 0 < ratio <= tuning.LONGEST_EXTRAPOLATION:
        return W, trail
    ahead = (1 + ratio) * W
    ahead.ravel()[state.entries] -= ratio * state.values
    # A group that would pass through zero stops there.
    ahead *= np.einsum("tj,tj->j", ahead, W) > 0 if form.joint else ahead * W > 0
    return ahead, trail
