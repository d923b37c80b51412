"""Which form of the Newton equations is cheapest, and what a step then costs."""

import numpy as np

from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.banded_newton import BandedNewton, banded_operations
from mtlcvx.solvers.interior_point.chain_newton import ChainNewton, chain_operations
from mtlcvx.solvers.interior_point.row_newton import RowNewton, row_operations
from mtlcvx.solvers.interior_point.systems import AllRows, AllWeights, System, TaskBlocks
from mtlcvx.solvers.interior_point.term_hessian import HessianNewton
from mtlcvx.solvers.interior_point.term_newton import count_splits
from mtlcvx.solvers.tuning import LARGEST_MATRIX
from mtlcvx.solvers.units import kernel_unit


def cheapest_hessian(problem: Problem) -> tuple[float, type[HessianNewton]]:
    """The seconds of one step under norms and given kernels (or infinity), and its equations."""
    design, penalty = problem.observations.design, problem.summed_penalty
    N, D, T = float(design.n_rows), design.n_features, design.n_tasks
    if D * T > tuning.LARGEST_SPARSE_SYSTEM / 5 or N * D > tuning.LARGEST_BLOCKS:
        return np.inf, BandedNewton
    terms, n_parts = list(penalty.simple_terms()), 1 + count_splits(penalty)
    structures = [_structure(term, D, T) for term in terms]
    if None in structures:
        return np.inf, BandedNewton
    reaches, apart, across, products = np.array(structures, dtype=float).T
    n, width = 1.0 * D * n_parts * T, D * max(n_parts * reaches.max() + n_parts - 1, n_parts)
    banded = min(banded_operations(n, width, apart.sum()), banded_operations(n, n, 0))
    banded += 2 * N * D**2 + tuning.DENSE_ENTRY_OPERATIONS * n * width / 2
    forms: list[tuple[float, type[HessianNewton]]] = [(banded, BandedNewton)]
    # The penalty's Hessian must have an inverse, and no feature may hide the others in X C X'.
    free = penalty.free_directions(T).size or penalty.free_entries(D, T).any()
    if N and not (free or len(problem.observations.dominant)):
        forms.append((row_operations(design, n_parts, across.sum(), by_task=False), RowNewton))
        if not reaches.any():
            forms.append((row_operations(design, n_parts, (apart + across).sum(), True), RowNewton))
        elif n_parts == reaches.max() == 1 and not (apart + across).any():
            forms.append((chain_operations(design), ChainNewton))
    operations, equations = min(forms, key=lambda form: form[0])
    seconds = tuning.INTERIOR_STEP + 2 * tuning.INTERIOR_ROW * N
    seconds += len(terms) * (tuning.TERM_STEP + tuning.TERM_WEIGHT * D * T)
    seconds += 2 * tuning.DENSE_OPERATION * (products.sum() + operations)
    return seconds, equations


def _structure(term: Penalty, D: int, T: int) -> tuple[float, float, float, float] | None:
    """A term's reach across the tasks, and the costs that it adds; None if it has no such Hessian.

    The costs are its groups that lie outside a band of that reach, those that span several
    features, and the operations that form its Hessian.
    """
    if groups := term.group_form(D, T):
        apart = groups.n_couplings * (not groups.reach) + (groups.radius is not None)
        across = 0 if term.by_feature else np.inf
        if term.rotation_invariant and not groups.n_couplings:  # Each column is a group.
            across = T
        return groups.reach, apart, across, 0
    if (graph := term.graph_form()) and graph[1].adjacency.nnz <= T**2 / 2:
        first, second = graph[1].adjacency.nonzero()
        return np.max(second - first, initial=0), 0, 0, 0
    if (form := term.kernel_form()) and form.given and not term.confines(T):
        return T - 1, 0, 0, tuning.SPARSE_PRODUCT_OPERATIONS * D * T**3
    return (0, 0, 0, 0) if form and form.ridge_only and not form.mean else None


def sparse_seconds(problem: Problem) -> float:
    """Those of one step of `SparseNewton`, or infinity."""
    design = problem.observations.design
    assembly = tuning.SPARSE_ENTRY * design.n_entries
    assembly += tuning.SPARSE_WEIGHT * design.n_features * design.n_tasks
    return tuning.SPARSE_STEP + assembly + tuning.SPARSE_OPERATION * _sparse_operations(problem)


def _sparse_operations(problem: Problem) -> float:
    design = problem.observations.design
    N, D, T, entries = design.n_rows, design.n_features, design.n_tasks, design.n_entries
    if max(entries, 5.0 * D * T) > tuning.LARGEST_SPARSE_SYSTEM:
        return np.inf
    # Each task's block is eliminated towards the unknowns that couple the tasks.
    block = min(D, N / T)
    coupling = sum(_couplings(term, N, D, T) for term in problem.summed_penalty.simple_terms())
    if coupling > LARGEST_MATRIX:
        return np.inf
    fill = T * D * (block + coupling) ** 2 / (1 + coupling / D / 4)
    return 2 * entries * block + fill + coupling**3


def _couplings(term: Penalty, N: int, D: int, T: int) -> float:
    """How many unknowns the term adds that join the tasks; infinite if it has no barrier."""
    if groups := term.group_form(D, T):
        return float(groups.n_couplings)
    form = term.kernel_form()
    if form is None or form.features or form.mean:
        return np.inf
    if form.ridge_only:
        return 0.0
    if form.given:
        return float(min(D * T, N) + T)
    if form.entries:
        allowed = form.correlations(T)
        if allowed is None or allowed.apart.any() or allowed.group.max() < T - 1:
            return np.inf
    side = min(D, T) if form.spectrum else T
    return side**2 / 2 + (side == T) * min(D * T, N)


def cheapest_system(problem: Problem) -> tuple[float, type[System]]:
    """The floating-point operations of one step (infinite if out of reach), and the system."""
    form, design = problem.summed_penalty.kernel_form(), problem.observations.design
    N, T = float(design.n_rows), design.n_tasks
    allowed = form.correlations(T) if form else None
    if form is None or (form.entries and not allowed):
        return np.inf, TaskBlocks
    if form.features:
        D = design.n_features
        cost = 4 * N * D**2 + _task_blocks(D, T, learned=True)
        fits = cost < np.inf and D * N < 2 * LARGEST_MATRIX**2 and form.features.affine_set(D)
        return cost if fits else np.inf, TaskBlocks
    D = float(max(min(design.n_features, N, design.X.shape[0]), 1))
    # Beside a dominant feature, the others are lost in the rounding of the rows' Gram matrix.
    gram_is_blind = len(problem.observations.dominant) > 0
    if design.is_sparse and (
        D * N > 2 * LARGEST_MATRIX**2 or (gram_is_blind and design.n_features > D)
    ):
        return np.inf, TaskBlocks
    rank = form.given.rank(T) if form.given else allowed.group.max() + 1 if allowed else T
    learned = bool(form.spectrum or allowed)
    pairs, grams = learned * rank * (rank + 1) / 2, 4 * N * D**2
    side = D * (rank + bool(form.mean))
    costs: list[tuple[float, type[System]]] = [(grams + _dense(side, pairs), AllWeights)]
    # So are the deviations beside a nearly free mean.
    if form.mean and form.mean > tuning.LARGEST_MEAN * kernel_unit(problem.observations):
        gram_is_blind |= costs[0][0] < np.inf
    if N and not (problem.summed_penalty.free_directions(T).size or gram_is_blind):
        costs.append((_dense(N, pairs), AllRows))
    exchangeable = form.exchangeable(T)
    if form.spectrum or (exchangeable and exchangeable.own):
        costs.append((grams + _task_blocks(D, T, learned), TaskBlocks))
    return min(costs, key=lambda pair: pair[0])


def _task_blocks(D: float, T: int, learned: bool) -> float:
    if T * D**2 >= LARGEST_MATRIX**2:
        return np.inf
    pairs = learned * D * (D + 1) / 2
    return T * (tuning.BLOCK_OPERATIONS * D**3 + 2 * pairs**2) + _dense(0, pairs)


def _dense(side: float, pairs: float) -> float:
    if max(side, pairs) > LARGEST_MATRIX:
        return np.inf
    return (side + pairs) ** 3 / 3 + tuning.DENSE_ENTRY_OPERATIONS * (side + pairs) ** 2
