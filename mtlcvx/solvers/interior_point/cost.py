"""Which form of the Newton equations is cheapest, and what a step then costs."""

import numpy as np

from mtlcvx.penalties import (
    L1,
    FixedKernel,
    LearnedKernel,
    Penalty,
    Ridge,
    Spectral,
    TaskClustering,
    TaskL21,
)
from mtlcvx.problem import Problem
from mtlcvx.solvers.interior_point.systems import AllRows, AllWeights, System, TaskBlocks
from mtlcvx.solvers.interior_point.term_barriers import KNOWN
from mtlcvx.solvers.structure import kernel_penalty

LARGEST_MATRIX = 6_000  # The side of any dense matrix: 290 MB.


def sparse_cost(problem: Problem) -> float:
    """The floating-point operations of one step of `SparseNewton`, or infinity."""
    design, penalty = problem.observations.design, problem.summed_penalty
    N, D, T = design.n_rows, float(design.n_features), design.n_tasks
    entries = design.n_entries
    terms = _simple_terms(penalty)
    if not all(map(_has_barrier, terms)) or max(entries, 5 * D * T) > 5e6:
        return np.inf
    # Each task's block is eliminated towards the unknowns that join the tasks.
    block, joining = min(D, N / T), 0.0
    for term in terms:
        if isinstance(term, Spectral | TaskClustering):
            side = min(D, T) if isinstance(term, Spectral) else T
            joining += side**2 / 2 + (side == T) * min(D * T, N)
        elif isinstance(term, FixedKernel):
            joining += min(D * T, N) + T
        elif not isinstance(term, Ridge | L1 | TaskL21):
            joining += D
    if joining > LARGEST_MATRIX:
        return np.inf
    return 2 * entries * block + T * D * (block + joining) ** 2 / (1 + joining / D / 4) + joining**3


def _simple_terms(penalty: Penalty) -> list[Penalty]:
    if penalty.terms:
        return [simple for term in penalty.terms for simple in _simple_terms(term)]
    return [] if penalty.is_zero else [penalty]


def _has_barrier(term: Penalty) -> bool:
    if isinstance(term, TaskClustering):
        return not (term.must_link or term.cannot_link)
    return isinstance(term, KNOWN)


def cheapest_system(problem: Problem) -> tuple[float, type[System]]:
    """The floating-point operations of one step (infinite if out of reach), and the system."""
    penalty, design = kernel_penalty(problem), problem.observations.design
    if penalty is None:
        return np.inf, TaskBlocks
    term = penalty.term
    if isinstance(term, LearnedKernel) and not isinstance(term, TaskClustering):
        return np.inf, TaskBlocks
    N, T = float(design.n_rows), design.n_tasks
    D = float(max(min(design.n_features, N, design.X.shape[0]), 1))
    if design.is_sparse and D * N > 2 * LARGEST_MATRIX**2:
        return np.inf, TaskBlocks
    rank, learned = T, isinstance(term, Spectral | TaskClustering)
    if isinstance(term, FixedKernel):
        rank = np.isfinite(term.directions(T)[0]).sum()
    elif isinstance(term, TaskClustering):
        rank = term.groups(T).max() + 1

    def dense(side: float, pairs: float) -> float:
        if max(side, pairs) > LARGEST_MATRIX:
            return np.inf
        return (side + pairs) ** 3 / 3 + 200 * (side + pairs) ** 2

    pairs, grams = learned * rank * (rank + 1) / 2, 4 * N * D**2
    costs: list[tuple[float, type[System]]] = [(grams + dense(D * rank, pairs), AllWeights)]
    if N and not problem.summed_penalty.free_directions(T).size:
        costs.append((dense(N, pairs), AllRows))
    if isinstance(term, Spectral | None) and T * D**2 < LARGEST_MATRIX**2:
        pairs = learned * D * (D + 1) / 2
        costs.append((grams + 20 * T * D**3 + 2 * T * pairs**2 + dense(0, pairs), TaskBlocks))
    return min(costs, key=lambda pair: pair[0])
