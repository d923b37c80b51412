"""The best parts W = P + Q for given weights, by Douglas-Rachford splitting."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import Decomposed, Witness
from mtlcvx.solvers.anderson import Anderson

STEPS = 5  # Between two pairs of candidates.


def part_candidates(term: Decomposed, W: Array, hint: Witness) -> Iterator[tuple[Witness, Array]]:
    """Ever better parts, each with a guess at a subgradient of the term at W."""
    P, Q = term.parts(W, hint)
    U = np.zeros_like(W) if hint.U is None else hint.U
    yield split(P, W - P), U
    yield split(W - Q, Q), U

    # At this step a prox moves W by about a tenth of its length.
    step = 0.1 * np.vdot(W, W) / (min(term.first.value(W), term.second.value(W)) or 1.0) or 1.0
    Y, anderson = P + step * U, Anderson(W.size, 20)
    for iteration in count(1):
        P = term.first.prox(Y, step)
        rest = W - 2 * P + Y
        Q = term.second.prox(rest, step)
        if iteration % STEPS == 0:
            yield split(P, W - P), (Y - P) / step
            yield split(W - Q, Q), (rest - Q) / step
        Y = anderson.next(Y.ravel(), (Y + W - P - Q).ravel()).reshape(W.shape)


def split(P: Array, Q: Array) -> Witness:
    return Witness(terms=(Witness(W=P), Witness(W=Q)))
