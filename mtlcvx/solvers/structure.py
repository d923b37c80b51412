"""What the methods for task kernels need to know of a penalty."""

from typing import NamedTuple

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.penalties import FixedKernel, LearnedKernel, Penalty, Spectral, Witness
from mtlcvx.problem import Problem


class KernelPenalty(NamedTuple):
    """A ridge plus at most one term of the form min over K of tr(W K^+ W') / 2 + h(K)."""

    ridge: float
    term: Penalty | None
    position: int
    n_terms: int

    def witness(self, own: Witness) -> Witness:
        """The witness of the whole sum, from that of the term."""
        each = (own if k == self.position else Witness() for k in range(self.n_terms))
        return Witness(terms=tuple(each))


def kernel_penalty(problem: Problem) -> KernelPenalty | None:
    total = problem.summed_penalty
    others = total.others
    position, term = next(iter(others.items()), (0, None))
    if len(others) > 1 or not isinstance(term, Spectral | FixedKernel | LearnedKernel | None):
        return None
    return KernelPenalty(total.ridge, term, position, len(total.terms))


def weight_scale(problem: Problem) -> float:
    """The length of a weight vector whose predictions are as large as the targets."""
    rows = problem.observations
    spread = rows.c @ rows.design.row_squares
    return float(np.sqrt((rows.c @ rows.y**2) / spread) or 1.0) if spread > 0 else 1.0


def psd_part(Y: Array, basis: Array | None = None) -> Array:
    """The nearest psd matrix, among those spanned by the orthonormal ``basis`` if given."""
    values, vectors = np.linalg.eigh(Y if basis is None else basis.T @ Y @ basis)
    root = vectors[:, values > 0] * np.sqrt(values[values > 0])
    root = root if basis is None else basis @ root
    return root @ root.T
