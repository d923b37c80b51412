"""The repair of any theta into one that meets the dual problem's constraints."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf
from scipy.sparse.csgraph import connected_components

from mtlcvx import clock
from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.certificate.components import GroupConstraints, fit_in_memory
from mtlcvx.certificate.dual_feasibility import Freedom, is_balanced
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations

LARGEST_PROJECTION = 4_000  # Constraints that are met together; past this, theta = 0.
MANY_TASKS = 200  # From here, a loop over the tasks is too slow.
SOME_TASKS = 16  # Where features are unpenalised, it is already the slower way from here.
EVEN = 1e-15  # An imbalance this small, beside the terms, is all that evening would leave too.
ROUNDS = 8  # Of projecting and clipping.
DENSE_ENOUGH = 0.1  # The share of stored entries from which products are faster dense.


class Block(NamedTuple):
    """Some observations, whole tasks of them, and the A for which they need A' theta = 0."""

    rows: Array
    A: Matrix
    magnitudes: Matrix  # |A|


class BlockConstraints:
    """Any constraints, met one `Block` at a time."""

    def __init__(self, rows: Observations, blocks: list[Block]) -> None:
        self.rows, self.blocks = rows, blocks

    def unmet(self, theta: Array) -> Array:
        unmet = np.zeros(len(theta), dtype=bool)
        for block in self.blocks:
            unmet[block.rows] = not _is_met(block, theta)
        return unmet

    def move(self, theta: Array, room: Array, unmet: Array) -> Array:
        change = np.zeros(len(theta))
        for block in self.blocks:
            if unmet[block.rows[0]] and clock.remaining() >= 0:
                change[block.rows] = _move(self.rows, block, theta[block.rows], room[block.rows])
        return change


def repaired(rows: Observations, theta: Array, free: Freedom) -> Array:
    """Move theta into its box, and onto the constraints of the intercepts and of what is free.

    Each row moves in proportion to its room inside the box. Near the optimum those rows have
    zero gradient, so the repair costs only the square of the violation.
    """
    theta = _balanced(rows, rows.risk.into_domain(theta))
    if not (free.any and theta.any()):
        return theta
    constraints = _cached_constraints(rows, free)
    if constraints is None:
        return np.zeros_like(theta)
    for _ in range(ROUNDS):
        unmet = constraints.unmet(theta)
        if not unmet.any():
            return theta
        theta = theta - constraints.move(theta, rows.risk.room(theta), unmet)
        if clock.remaining() < 0:
            return np.zeros_like(theta)
        # A task that its free weights can fit exactly needs zeros, not rounding errors.
        theta[np.abs(theta) < 1e-15 * np.abs(theta).max()] = 0.0
        theta = _balanced(rows, np.clip(theta, *rows.risk.box))
    return theta * ~constraints.unmet(theta)  # Zero meets every constraint.


def count_constraints(design: Design, directions: Matrix) -> int:
    """Those that would have to be met together."""
    if not directions.size:
        return 0
    return len(design.used_features) * (
        1 if _are_groups(design, directions) else directions.shape[1]
    )


def _are_groups(design: Design, directions: Matrix) -> bool:
    sizes = design.n_rows, len(design.used_features), directions.shape[1]
    return sparse.issparse(directions) and fit_in_memory(*sizes)


def _balanced(rows: Observations, theta: Array) -> Array:
    """A theta in its box, moved to sum to zero in each task that has an intercept."""
    design, risk = rows.design, rows.risk
    if not rows.fit_intercept or not len(theta):
        return theta
    room = risk.room(theta)
    total_room = design.task_sums(room)
    shift = design.task_sums(theta) / np.where(total_room > 0, total_room, 1.0)
    moved = theta - room * shift[design.task]
    if (np.abs(shift) > 1).any():  # Some rows would run out of room.
        stopped = np.clip(moved, theta - room, theta + room)
        moved = np.where(np.isinf(risk.box[0]) & np.isinf(risk.box[1]), moved, stopped)
    theta = np.minimum(np.maximum(moved, risk.box[0]), risk.box[1])
    if rows.shrinkage is None:
        balanced = is_balanced(rows, theta, EVEN)
        return theta if balanced else _evened(theta, design.task_sums, design.task)
    # The prior's rows can balance each task, and they sum to zero if all the others do.
    theta[rows.shrinkage.prior_rows] = 0.0
    theta = _evened(theta, np.sum, ())
    theta[rows.shrinkage.prior_rows] = -design.task_sums(theta)[design.occupied]
    return theta


def _evened(theta: Array, sums: Callable[[Array], Any], group: Any) -> Array:
    """Remove each group's imbalance by shrinking the side that outweighs the other."""
    up, down = (sums(np.maximum(side, 0.0)) for side in (theta, -theta))
    both = np.minimum(up, down)
    up, down = (both / np.where(side > 0, side, 1.0) for side in (up, down))
    return theta * np.where(theta > 0, up[group], down[group])


def _cached_constraints(
    rows: Observations, free: Freedom
) -> GroupConstraints | BlockConstraints | None:
    key = f"constraints of {len(free.features)} dominant features"
    known, constraints = rows.cache.get(key, ((), None))
    if not _same(known, free):
        constraints = _constraints(rows, free)
        rows.cache[key] = free, constraints
    return constraints


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if sparse.issparse(first) and sparse.issparse(second):
        return first is second or (first.shape == second.shape and not (first != second).nnz)
    return np.array_equal(as_dense(first), as_dense(second))


def _constraints(rows: Observations, free: Freedom) -> GroupConstraints | BlockConstraints | None:
    design, directions, entries = rows.design, free.directions, free.entries
    in_groups, alike = _are_groups(design, directions), (entries == entries[:, :1]).all()
    few_tasks = SOME_TASKS if entries.any() and not len(free.features) else MANY_TASKS
    many = design.n_tasks > few_tasks and not (directions.size or free.patches)
    if (in_groups or many) and alike and free.span is None:
        # These features are free in every task, and the others in every group.
        own = np.flatnonzero(np.broadcast_to(entries[:, 0], design.n_features))
        own = np.union1d(own, free.features)
        others = np.setdiff1d(design.used_features, own)
        if fit_in_memory(design.n_rows, len(own), design.n_tasks):
            inner = GroupConstraints(rows, np.arange(design.n_tasks), own) if len(own) else None
            if not (in_groups and len(others)):
                return inner
            return GroupConstraints(rows, sparse.csr_array(directions).indices, others, inner)
    blocks = _blocks(design, free._replace(directions=as_dense(directions)))
    return None if blocks is None else BlockConstraints(rows, blocks)


def _blocks(design: Design, free: Freedom) -> list[Block] | None:
    """Each column of a block's A predicts from one free part of W. None if one has too many."""
    shape = design.n_features, design.n_tasks
    entries = np.broadcast_to(free.entries, shape)
    coupled = [(design.used_features, free.directions), *free.patches]
    if free.span is not None:
        coupled.append((free.features, free.span))
    elif len(free.features):
        entries = entries | np.isin(np.arange(shape[0]), free.features)[:, None]
    coupled = [(features, directions) for features, directions in coupled if directions.size]
    used = np.unique(
        np.concatenate([np.flatnonzero(entries.any(axis=1)), *(f for f, _ in coupled)])
    )
    entries, X = entries[used], design.X[:, used]
    if not coupled or (design.is_sparse and X.nnz > DENSE_ENOUGH * X.shape[0] * len(used)):
        X = as_dense(X) if entries.sum(axis=0).max(initial=0) <= LARGEST_PROJECTION else X

    blocks = []
    for tasks in _linked_tasks(shape[1], [directions for _, directions in coupled]):
        own = np.concatenate([np.arange(*design.start[t : t + 2]) for t in tasks])
        # Each piece is some columns of X, times a factor for each task.
        pieces = [
            (np.searchsorted(used, features), direction)
            for features, directions in coupled
            for direction in directions[tasks].T[directions[tasks].any(axis=0)]
        ]
        for t in tasks[entries[:, tasks].any(axis=0)] if entries.size else ():
            pieces.append((np.flatnonzero(entries[:, t]), 1.0 * (tasks == t)))
        if sum(len(columns) for columns, _ in pieces) > LARGEST_PROJECTION:
            return None
        if pieces and len(own):
            local, task = X[design.row[own]], np.searchsorted(tasks, design.task[own])
            if len(pieces) * DENSE_ENOUGH > 1:
                local = sparse.csr_array(local)
            each = [local[:, columns] * factors[task, None] for columns, factors in pieces]
            A = sparse.hstack(each, format="csr") if sparse.issparse(local) else np.hstack(each)
            blocks.append(Block(own, A, abs(A)))
    return blocks


def _linked_tasks(n_tasks: int, directions: list[Array]) -> Iterator[Array]:
    """The groups of tasks whose constraints must be met together."""
    touches = sparse.csr_array(np.hstack([np.zeros((n_tasks, 1)), *directions]) != 0)
    graph = sparse.block_array([[None, touches], [touches.T, None]])
    group = connected_components(graph, directed=False)[1][:n_tasks]
    order = np.argsort(group, kind="stable")
    return iter(np.split(order, np.flatnonzero(np.diff(group[order])) + 1))


def _is_met(block: Block, theta: Array) -> bool:
    theta = theta[block.rows]
    rounding = 1e-13 * np.abs(theta) + 1e-15 * np.abs(theta).max(initial=0.0)
    return bool((np.abs(theta @ block.A) <= rounding @ block.magnitudes).all())


def _move(rows: Observations, block: Block, theta: Array, room: Array) -> Array:
    """The least change, relative to each row's room, whose removal leaves A' theta = 0."""
    A, weighted = block.A, block.A * room[:, None]
    gram = as_dense(A.T @ weighted)
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    task = np.cumsum(np.diff(rows.design.task[block.rows], prepend=-1) > 0) - 1
    means = np.zeros((task[-1] + 1, len(gram)))
    if rows.fit_intercept:  # Moves along centred columns keep each task's sum at zero.
        members = np.ones((1, len(task)))
        if len(means) > 1:
            members = sparse.eye_array(len(means), format="csr")[task].T
        sums = as_dense(members @ weighted)
        means = sums / np.maximum(members @ room, 1e-300)[:, None]
        gram -= sums.T @ means
    # Pivoting picks constraints that are independent; the others then hold too.
    root, pivots, rank, _ = dpstrf(gram / np.outer(lengths, lengths), tol=1e-14, lower=True)
    chosen, step = pivots[:rank] - 1, np.zeros(len(gram))
    if rank:
        violation = (theta @ A / lengths)[chosen]
        step[chosen] = cho_solve((root[:rank, :rank], True), violation) / lengths[chosen]
    return room * (A @ step - (means @ step)[task])
