"""The repair of any theta into one that meets the dual problem's constraints."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf
from scipy.sparse.csgraph import connected_components

from mtlcvx import clock
from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.certificate.dual_feasibility import Freedom
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations

LARGEST_PROJECTION = 4_000  # Constraints that are met together; past this, theta = 0.
ROUNDS = 8  # Of projecting and clipping.
DENSE_ENOUGH = 0.1  # The share of stored entries from which products are faster dense.


class Block(NamedTuple):
    """Some observations, whole tasks of them, and the A for which they need A' theta = 0."""

    rows: Array
    A: Matrix
    magnitudes: Matrix  # |A|


def repaired(rows: Observations, theta: Array, free: Freedom) -> Array:
    """Move theta into its box, and onto the constraints of the intercepts and of what is free.

    Each row moves in proportion to its room inside the box. Near the optimum those rows have
    zero gradient, so the repair costs only the square of the violation.
    """
    theta = _balanced(rows, rows.risk.into_domain(theta))
    if not (free.any and theta.any()):
        return theta
    blocks = _cached_blocks(rows, free)
    if blocks is None:
        return np.zeros_like(theta)
    for _ in range(ROUNDS):
        room = rows.risk.room(theta)
        unmet = [block for block in blocks if not _is_met(block, theta)]
        if not unmet:
            return theta
        for block in unmet:
            if clock.remaining() < 0:
                return np.zeros_like(theta)
            theta[block.rows] -= _move(rows, block, theta[block.rows], room[block.rows])
        # A task that its free weights can fit exactly needs zeros, not rounding errors.
        theta[np.abs(theta) < 1e-15 * np.abs(theta).max()] = 0.0
        theta = _balanced(rows, np.clip(theta, *rows.risk.box))
    for block in blocks:
        theta[block.rows] *= _is_met(block, theta)  # Zero meets every constraint.
    return theta


def count_constraints(design: Design, directions: Array) -> int:
    return len(design.used_features) * directions.shape[1] if directions.size else 0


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
    theta = np.clip(moved, *risk.box)
    # Whatever imbalance is left, shrinking the side that outweighs the other removes it.
    up, down = (design.task_sums(np.maximum(side, 0.0)) for side in (theta, -theta))
    both = np.minimum(up, down)
    up, down = (both / np.where(side > 0, side, 1.0) for side in (up, down))
    return theta * np.where(theta > 0, up[design.task], down[design.task])


def _cached_blocks(rows: Observations, free: Freedom) -> list[Block] | None:
    key = f"constraints of {len(free.features)} dominant features"
    known, blocks = rows.cache.get(key, ((), None))
    if not known or not all(
        np.array_equal(known[k], part) for k, part in enumerate(list[Any](free))
    ):
        blocks = _blocks(rows.design, free)
        rows.cache[key] = free, blocks
    return blocks


def _blocks(design: Design, free: Freedom) -> list[Block] | None:
    """Each column of a block's A predicts from one free part of W. None if one has too many."""
    shape = design.n_features, design.n_tasks
    entries = np.broadcast_to(free.entries, shape)
    coupled = [(design.used_features, free.directions)]
    if free.span is not None:
        coupled.append((free.features, free.span))
    elif len(free.features):
        entries = entries | np.isin(np.arange(shape[0]), free.features)[:, None]
    coupled = [(features, directions) for features, directions in coupled if directions.size]
    used = np.unique(
        np.concatenate([np.flatnonzero(entries.any(axis=1)), *(f for f, _ in coupled)])
    )
    X = design.X[:, used]
    if not coupled or (design.is_sparse and X.nnz > DENSE_ENOUGH * X.shape[0] * len(used)):
        X = as_dense(X) if entries.sum(axis=0).max() <= LARGEST_PROJECTION else X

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
            pieces.append((np.flatnonzero(entries[used, t]), 1.0 * (tasks == t)))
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
