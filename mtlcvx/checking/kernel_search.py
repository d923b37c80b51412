"""The best task kernel for given weights.

With B'B = W'W, the least tr(W K^+ W') / 2 + cost(K) is the semidefinite program

    minimise  tr(A) / 2 + cost(K)   over feasible K and any A, with  [[A, B], [B', K]]  psd,

which inverts nothing, so K may be singular. Douglas-Rachford splitting alternates between the psd
cone and the rest.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.linalg import block_diag

from mtlcvx.arrays import Array
from mtlcvx.checking.pace import Pace
from mtlcvx.penalties import LearnedKernel, Witness
from mtlcvx.solvers.structure import psd_part

STEPS = 10  # Between two candidates.


def kernel_candidates(
    term: LearnedKernel, root: Array, hint: Witness
) -> Iterator[tuple[Witness, Array]]:
    """Ever better feasible kernels, each with a guess at a subgradient of the term at ``root``."""
    n_tasks, lengths = root.shape[1], np.linalg.norm(root, axis=1)
    kept = lengths >= 1e-9 * lengths.max()
    r, basis = int(kept.sum()), term.tied_basis(n_tasks)
    cone = None if basis is None else block_diag(np.eye(r), basis)
    centre = term.feasible_kernel(np.eye(n_tasks))
    K = centre if hint.kernel is None else hint.kernel

    # In these units the blocks of the matrix are of one size, and its multiplier is of order 1.
    unit = float(np.linalg.norm(root) / (np.linalg.norm(K) or 1.0)) or 1.0
    B, step = root[kept] / unit, np.trace(K) / n_tasks or 1.0
    M = np.eye(n_tasks) * unit**2 / 2 if hint.multipliers is None else hint.multipliers
    U = _subgradient(root, M, basis)
    yield Witness(kernel=cushioned(term, root, K, centre), multipliers=M), U

    U = U[kept] / unit
    multiplier = np.block([[np.eye(r), -U], [-U.T, 2 * M / unit**2]]) / 2
    Y = np.block([[U @ K @ U.T, B], [B.T, K]]) - step * multiplier
    pace = Pace(Y.size, step)
    for iteration in count(1):
        Z, step = psd_part(Y, cone), pace.step
        reflected = 2 * Z - Y
        boxed = term.kernel_prox(reflected[r:, r:], step / unit**2)
        Q = np.block([[reflected[:r, :r] - step / 2 * np.eye(r), B], [B.T, boxed]])
        if iteration % STEPS == 0:
            M = (reflected[r:, r:] - boxed) * unit**2 / step
            K = cushioned(term, root, term.feasible_kernel(Z[r:, r:]), centre)
            yield Witness(kernel=K, multipliers=M), _subgradient(root, M, basis)
        Y = pace.next(Y, Z, Y + Q - Z)
        Y = (Y + Y.T) / 2


def cushioned(term: LearnedKernel, W: Array, K: Array, centre: Array, most: float = 1.0) -> Array:
    """The best mix of two feasible kernels, with a share of at most ``most`` for ``centre``.

    A singular K charges without limit for the least error in W. A little of the centre mends that.
    """
    best, least = K, np.inf
    for share in most * 0.25 ** np.arange(22):
        mix = (1 - share) * K + share * centre
        try:
            value = sum(term.value_bound(W, Witness(kernel=mix)))
        except np.linalg.LinAlgError:  # K is psd only up to more than this share.
            break
        if value >= least:  # The value is convex in the share.
            break
        best, least = mix, value
    return best


def _subgradient(root: Array, M: Array, basis: Array | None) -> Array:
    """The U with U'U <= 2 M that has the largest <U, root>."""
    values, vectors = np.linalg.eigh(M + M.T if basis is None else basis.T @ (M + M.T) @ basis)
    factor = (vectors if basis is None else basis @ vectors) * np.sqrt(np.maximum(values, 0.0))
    left, _, right = np.linalg.svd(root @ factor, full_matrices=False)
    return left @ right @ factor.T
