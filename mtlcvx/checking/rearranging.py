"""Answers whose numbers are right but misplaced."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from mtlcvx.arrays import Array
from mtlcvx.checking.report import Slip

MAX_MATCHED = 5_000  # Tasks. Matching columns takes a T x T table.


def rearrangements(W: Array, optimal: Array, tasks: Array) -> Iterator[tuple[Slip, Array]]:
    """Each way of undoing a slip that brings W much closer in direction to an optimal matrix."""
    aim = optimal * np.linalg.norm(W) / (np.linalg.norm(optimal) or 1.0)
    distance = np.linalg.norm(W - aim)
    for slip, undone in _candidates(W, optimal, tasks.tolist()):
        if np.linalg.norm(undone - aim) < distance / 2:
            yield slip, undone


def _candidates(W: Array, optimal: Array, labels: list[object]) -> Iterator[tuple[Slip, Array]]:
    D, T = W.shape
    yield Slip("flipped_sign", "The sign is flipped (the larger class label is +1): -W"), -W
    flipped = np.einsum("jt,jt->t", W, optimal) < 0
    if flipped.any() and not flipped.all():
        which = _listed([repr(labels[t]) for t in np.flatnonzero(flipped)])
        message = f"The sign is flipped in the tasks {which}: with that undone, W"
        yield Slip("flipped_sign", message), np.where(flipped, -W, W)

    if D == T:
        yield Slip("transposed", "W is transposed: W.T"), W.T
    else:
        cause = "W was reshaped where it should have been transposed"
        yield Slip("transposed", f"{cause}: W.reshape({T}, {D}).T"), W.reshape(T, D).T
        yield Slip("transposed", f"{cause}: W.T.reshape({D}, {T})"), W.T.reshape(D, T)

    if T <= MAX_MATCHED:
        overlap = optimal.T @ W
        overlap[np.diag_indices(T)] += 1e-12 * np.abs(overlap).max()  # Equal columns stay put.
        source = linear_sum_assignment(overlap, maximize=True)[1]
        moves = [f"{labels[t]!r} is in column {s}" for t, s in enumerate(source) if s != t]
        message = (
            f"The tasks are in another order ({_listed(moves)}): in the order of data.tasks, W"
        )
        yield Slip("task_order", message), W[:, source]


def _listed(items: list[str], most: int = 6) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")
