"""Whether an answer meets the model's constraints, and what its own task matrix or parts cost.

No outside solver meets a constraint exactly, so what is within `SLACK` is repaired and accepted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.answer import Answer
from mtlcvx.checking.arguments import Argument, Path
from mtlcvx.checking.shared_mean import best_mean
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


def settled_parts(penalty: Sum, W: Array, answer: Answer) -> dict[Path, Array]:
    """The answer's own parts or, beside a shared mean, the best ones for its task matrix."""
    if answer.parts is not None:
        k, (P, Q) = _position(penalty, [p.splits for p in penalty.terms], "parts"), answer.parts
        if not _close(P + Q, W):
            raise Infeasible(f"P + Q differs from W by up to {np.abs(P + Q - W).max():.3g}.")
        first, second = penalty.terms[k].terms
        if second.pools:
            Q = allowed_weights(Sum(second), Q)
            return {(k, 0): W - Q, (k, 1): Q}
        P = allowed_weights(Sum(first), P)
        return {(k, 0): P, (k, 1): Q if np.array_equal(P + Q, W) else W - P}
    if answer.task_matrix is None or any(_learns(term, W) for term in penalty.terms):
        return {}
    for k, term in enumerate(penalty.terms):
        learner = next((p for p in term.simple_terms() if _learns(p, W)), None)
        if term.splits and learner and not term.is_zero:
            if (form := term.kernel_form()) is None:
                raise ValueError(f"Give parts with task_matrix: that of {term!r} is of one part.")
            K = _kernel_of(learner, _symmetric_psd(answer.task_matrix))
            P, Q = term.parts(W, best_mean(form, K))
            return {(k, 0): P, (k, 1): Q}
    return {}


def pinned_matrix(penalty: Sum, terms: list[Argument], answer: Answer) -> dict[Path, Pinned]:
    """The term for which the answer brings its own task matrix, if it brings one."""
    if answer.task_matrix is None:
        return {}
    learns = [_learns(each.term, each.W) for each in terms]
    path, term, W = terms[_position(penalty, learns, "task_matrix")]
    return {path: _pin_matrix(term, W, _symmetric_psd(answer.task_matrix))}


def _learns(term: Penalty, W: Array) -> bool:
    return bool(term.learned_kernel or term.task_matrix_limits(W.shape[1]))


def _position(penalty: Sum, suits: Sequence[object], name: str) -> int:
    for k, suitable in enumerate(suits):
        if suitable:
            return k
    raise ValueError(f"{name} was given, but the penalty {penalty!r} learns no such thing.")


def _symmetric_psd(matrix: Array) -> Array:
    if not _close(matrix.T, matrix):
        raise Infeasible("The task matrix is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    values = np.linalg.eigvalsh(matrix)
    if values[0] < -SLACK * np.abs(values).max():
        raise Infeasible(f"The task matrix has the negative eigenvalue {values[0]:.3g}.")
    return matrix


def _kernel_of(term: Penalty, matrix: Array) -> Array:
    """The K of ``tr(W K^+ W') / 2`` that a task matrix stands for."""
    matrix, form = psd_part(matrix), term.kernel_form()
    if term.learned_kernel:
        return term.learned_kernel.feasible_kernel(matrix)
    assert form is not None and form.spectrum is not None
    spectrum = form.spectrum(len(matrix))
    assert spectrum.total is not None
    spare = spectrum.total - len(matrix) * spectrum.low
    return spectrum.low * np.eye(len(matrix)) + spare / (np.trace(matrix) or 1.0) * matrix


def _pin_matrix(term: Penalty, W: Array, matrix: Array) -> Pinned:
    values, vectors = np.linalg.eigh(matrix)
    s, right = right_singular_pairs(W)
    root = s[:, None] * right.T
    if term.learned_kernel:
        K = term.learned_kernel.kernel_of(matrix)
        return Pinned(Witness(kernel=_feasible_kernel(term.learned_kernel, root, K)))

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
