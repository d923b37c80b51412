"""R(W) for a term whose value is itself a minimum: over task kernels, or over parts W = P + Q.

It is the problem that splitting solves, with a loss that holds the weights at W. For a kernel,
W may be replaced by any B with B'B = W'W, and the search inverts nothing, so K may be singular.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import LearnedKernel, Penalty, Witness
from mtlcvx.solvers import tuning
from mtlcvx.solvers.splitting.consensus import Node, node_of
from mtlcvx.solvers.splitting.douglas_rachford import DouglasRachford, LossProx

KERNEL_STEPS, PART_STEPS = 10, 5  # Between two candidates.
FIRST_MOVE = 0.1  # Of W's length: how far a prox moves it at first.

Candidates = Iterator[tuple[Witness, Array]]  # Each with a guess at a subgradient of the term.


class HeldWeights(LossProx):
    def __init__(self, W: Array) -> None:
        self.W = W

    def __call__(self, centre: Array) -> Array:
        return self.W


def _every(steps: int, node: Node, W: Array) -> Iterator[Witness]:
    # With no loss to smooth them, these searches cross long flat stretches, where extrapolation
    # can circle for ever unless the residual is never allowed to grow.
    method = DouglasRachford(node, HeldWeights(W), tuning.CHECKING_MEMORY, growth=1.0)
    return (node.witness() for _ in islice(method, steps - 1, None, steps))


def kernel_candidates(term: LearnedKernel, root: Array, hint: Witness) -> Candidates:
    """Ever better feasible kernels for ``root``."""
    n_tasks, lengths = root.shape[1], np.linalg.norm(root, axis=1)
    kept, basis = lengths >= 1e-9 * lengths.max(), term.tied_basis(n_tasks)
    centre = term.feasible_kernel(np.eye(n_tasks))
    K = centre if hint.kernel is None else hint.kernel
    # In this unit the blocks of the lifted matrix are of one size.
    unit = float(np.linalg.norm(root) / (np.linalg.norm(K) or 1.0)) or 1.0
    M = np.eye(n_tasks) * unit**2 / 2 if hint.multipliers is None else hint.multipliers
    U, K = _subgradient(root, M, basis), term.cushioned(root, K, centre)
    yield Witness(kernel=K, multipliers=M), U

    start, rho = Witness(kernel=K, multipliers=M), 2 * n_tasks / (np.trace(K) or n_tasks)
    for found in _every(
        KERNEL_STEPS, node_of(term, root[kept], U[kept], start, rho, unit), root[kept]
    ):
        assert found.kernel is not None and found.multipliers is not None
        K, M = term.cushioned(root, found.kernel, centre), found.multipliers
        yield Witness(kernel=K, multipliers=M), _subgradient(root, M, basis)


def part_candidates(term: Penalty, W: Array, hint: Witness) -> Candidates:
    """Ever better parts of W. Each search's P and its Q are tried in turn, with the rest of W."""
    P, Q = term.parts(W, hint)
    U = np.zeros_like(W) if hint.U is None else hint.U
    yield from _either_part(W, replace(split(P, Q), U=U))

    # Where the rows are separate problems, each takes a step in proportion to its length.
    lengths = np.linalg.norm(W, axis=1, keepdims=True)
    share = np.maximum(lengths / lengths.max(), 1e-8) if term.by_feature and W.any() else 1.0
    values = (_value_of_all(part, W) for part in term.terms)
    step = FIRST_MOVE * np.sum(W**2 / share) / (min(values) or 1.0)
    node = node_of(term, W, U, hint, 1 / ((step if 0 < step < np.inf else 1.0) * share), 1.0)
    for found in _every(PART_STEPS, node, W):
        yield from _either_part(W, found)


def split(P: Array, Q: Array) -> Witness:
    return Witness(terms=(Witness(W=P), Witness(W=Q)))


def value_at(term: Penalty, W: Array, witness: Witness) -> float:
    """The upper bound on the term's value that the witness proves."""
    pieces = term.primal_terms(W, witness)
    return float(sum(sum(penalty.value_bound(part, own)) for penalty, part, own in pieces))


def _value_of_all(part: Penalty, W: Array) -> float:
    return abs(value_at(part, W, Witness()))


def _either_part(W: Array, found: Witness) -> Candidates:
    first, second = found.terms
    assert first.W is not None and second.W is not None and found.U is not None
    for terms, own in (
        ((first, replace(second, W=W - first.W)), first),
        ((replace(first, W=W - second.W), second), second),
    ):
        yield Witness(terms=terms), found.U if own.U is None else own.U


def _subgradient(root: Array, M: Array, basis: Array | None) -> Array:
    """The U with U'U <= 2 M that has the largest <U, root>."""
    values, vectors = np.linalg.eigh(M + M.T if basis is None else basis.T @ (M + M.T) @ basis)
    factor = (vectors if basis is None else basis @ vectors) * np.sqrt(np.maximum(values, 0.0))
    left, _, right = np.linalg.svd(root @ factor, full_matrices=False)
    return left @ right @ factor.T
