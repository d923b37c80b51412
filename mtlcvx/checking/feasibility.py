"""Whether an answer meets the model's constraints, and what its own task matrix or parts cost.

No outside solver meets a constraint exactly, so what is within `SLACK` is repaired and accepted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.value_search import split
from mtlcvx.linalg.psd import psd_part
from mtlcvx.penalties import LearnedKernel, Penalty, Sum, Witness
from mtlcvx.penalties.spectral import right_singular_pairs

SLACK = 1e-5  # Relative.


class Infeasible(Exception):
    """Its message names the constraint that the answer breaks."""


class Pinned(NamedTuple):
    """A term's witness as the user gave it, or what their matrix costs beyond the best one."""

    witness: Witness
    surcharge: float = 0.0


def allowed_weights(penalty: Sum, W: Array) -> Array:
    """W, moved into the subspace to which a term may confine it."""
    for term in penalty.others.values():
        nearest = W
        if term.learned_kernel:
            basis = term.tied_basis(W.shape[1])
            nearest = W if basis is None else W @ basis @ basis.T
        elif term.confines(W.shape[1]) and not term.terms and np.isinf(term.value(W)):
            nearest = term.prox(W, 1e-30)
        if nearest is not W and not _close(nearest, W):
            distance = np.linalg.norm(nearest - W) / np.linalg.norm(W)
            raise Infeasible(
                f"W breaks a constraint of {type(term).__name__}: the nearest weights that it "
                f"allows are {distance:.2g} of W's length away."
            )
        W = nearest
    return W


def pinned_terms(penalty: Sum, W: Array, answer: Answer) -> dict[int, Pinned]:
    """By position, the terms for which the answer brings its own task matrix or parts."""
    pinned = {}
    if answer.task_matrix is not None:
        learns = [p.learned_kernel or p.task_matrix_limits(W.shape[1]) for p in penalty.terms]
        k = _position(penalty, learns, "task_matrix")
        pinned[k] = _pin_matrix(penalty.terms[k], W, answer.task_matrix)
    if answer.parts is not None:
        k, (P, Q) = _position(penalty, [p.splits for p in penalty.terms], "parts"), answer.parts
        if not _close(P + Q, W):
            raise Infeasible(f"P + Q differs from W by up to {np.abs(P + Q - W).max():.3g}.")
        pinned[k] = Pinned(split(P, Q))
    return pinned


def _position(penalty: Sum, suits: Sequence[object], name: str) -> int:
    for k, suitable in enumerate(suits):
        if suitable:
            return k
    raise ValueError(f"{name} was given, but the penalty {penalty!r} learns no such thing.")


def _pin_matrix(term: Penalty, W: Array, matrix: Array) -> Pinned:
    if not _close(matrix.T, matrix):
        raise Infeasible("The task matrix is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -SLACK * np.abs(values).max():
        raise Infeasible(f"The task matrix has the negative eigenvalue {values[0]:.3g}.")
    s, right = right_singular_pairs(W)
    root = s[:, None] * right.T
    if term.learned_kernel:
        return Pinned(Witness(kernel=_feasible_kernel(term.learned_kernel, root, matrix)))

    n_tasks, form = len(matrix), term.kernel_form()
    limits = term.task_matrix_limits(n_tasks)
    assert limits is not None and form is not None and form.spectrum is not None
    trace, largest = limits
    if abs(values.sum() - trace) > SLACK * trace:
        raise Infeasible(f"The task matrix has trace {values.sum():.6g}, not {trace:g}.")
    if values[-1] > largest * (1 + SLACK):
        raise Infeasible(f"The task matrix has the eigenvalue {values[-1]:.6g}, above {largest:g}.")
    if term.is_zero:
        return Pinned(Witness())
    # The kernel's eigenvalues, one row for each share of I that is mixed in, as in `cushioned`.
    spectrum, shares = form.spectrum(n_tasks), SLACK * 0.25 ** np.arange(22)[:, None]
    assert spectrum.total is not None
    values = np.maximum(values, 0.0)
    fractions = (1 - shares) * values / values.sum() + shares / n_tasks
    spare = spectrum.total - n_tasks * spectrum.low
    kernels = np.minimum(spectrum.low + spare * fractions, spectrum.high)
    value = (((root @ vectors) ** 2).sum(axis=0) / kernels).sum(axis=1).min() / 2
    return Pinned(Witness(), max(value - term.value(root), 0.0))


def _feasible_kernel(term: LearnedKernel, root: Array, matrix: Array) -> Array:
    K = term.feasible_kernel(psd_part(matrix))
    # Repairing one entry may move the diagonal by T times as much, so allow for that.
    if np.abs(K - matrix).max() > SLACK * len(K) * np.abs(K).max():
        s, t = np.unravel_index(np.abs(K - matrix).argmax(), K.shape)
        raise Infeasible(
            f"The task matrix breaks the constraints of {type(term).__name__}: entry ({s}, {t}) "
            f"is {matrix[s, t]:.6g}, and {K[s, t]:.6g} in a feasible matrix near it."
        )
    return term.cushioned(root, K, term.feasible_kernel(np.eye(len(K))), SLACK)


def _close(found: Array, wanted: Array) -> bool:
    return bool(np.linalg.norm(found - wanted) <= SLACK * np.linalg.norm(wanted))
