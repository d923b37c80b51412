"""The best parts W = P + Q for given weights, by Douglas-Rachford splitting."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.pace import Pace
from mtlcvx.penalties import Decomposed, Witness

STEPS = 5  # Between two pairs of candidates.


def part_candidates(term: Decomposed, W: Array, hint: Witness) -> Iterator[tuple[Witness, Array]]:
    """Ever better parts, each with a guess at a subgradient of the term at W."""
    P, Q = term.parts(W, hint)
    U = np.zeros_like(W) if hint.U is None else hint.U
    yield split(P, W - P), U
    yield split(W - Q, Q), U

    # Where the rows are separate problems, each takes a step in proportion to its length.
    lengths = np.linalg.norm(W, axis=1, keepdims=True)
    share = np.maximum(lengths / lengths.max(), 1e-8) if term.by_feature and W.any() else 1.0
    unit = np.sqrt(share)
    # At first a prox moves W by about a tenth of its length.
    value = min(term.first.value(W), term.second.value(W)) or 1.0
    pace = Pace(W.size, 0.1 * np.sum(W**2 / share) / value or 1.0)
    Y = P + pace.step * share * U
    for iteration in count(1):
        step = pace.step * share
        P = term.first.prox(Y, step)
        rest = W - 2 * P + Y
        Q = term.second.prox(rest, step)
        if iteration % STEPS == 0:
            yield split(P, W - P), (Y - P) / step
            yield split(W - Q, Q), (rest - Q) / step
        Y = unit * pace.next(Y / unit, P / unit, (Y + W - P - Q) / unit)


def split(P: Array, Q: Array) -> Witness:
    return Witness(terms=(Witness(W=P), Witness(W=Q)))
