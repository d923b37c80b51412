"""The repair of any theta into one that meets the dual problem's box and linear constraints."""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf

from mtlcvx.arrays import Array, Matrix, as_dense
from mtlcvx.linalg.design import Design
from mtlcvx.problem.observations import Observations

LARGEST_PROJECTION = 4_000  # Constraints that are met together; past this, theta = 0.
Block = tuple[slice, Matrix]  # Some observations, and the A for which they need A' theta = 0.


def feasible_theta(rows: Observations, theta: Array, directions: Array, entries: Array) -> Array:
    """Move theta into its box, and onto the constraints of the intercepts and of what is free.

    Each row moves in proportion to its room inside the box. Near the optimum those rows have
    zero gradient, so the repair costs only the square of the violation.
    """
    theta = _balanced(rows, theta)
    if not (directions.size or entries.any()):
        return theta
    blocks = _constraints(rows.design, directions, entries)
    if blocks is None:
        return np.zeros_like(theta)
    theta = theta.copy()
    for _ in range(8):
        room = _room(rows, theta)
        unmet = [(part, A) for part, A in blocks if not _is_orthogonal(theta[part], A)]
        if not unmet:
            return theta
        for part, A in unmet:
            theta[part] -= _move(rows, part, A, theta[part], room[part])
        # A task that its free weights can fit exactly needs zeros, not rounding errors.
        theta[np.abs(theta) < 1e-15 * np.abs(theta).max()] = 0.0
        theta = _balanced(rows, theta)
    for part, A in blocks:
        theta[part] *= _is_orthogonal(theta[part], A)  # Zero meets every constraint.
    return theta


def _balanced(rows: Observations, theta: Array) -> Array:
    """theta in its box, and summing to zero in each task that has an intercept."""
    design = rows.design
    if rows.loss.classification:
        theta = np.clip(theta, *rows.box)
    if not rows.fit_intercept or not len(theta):
        return theta
    room = _room(rows, theta)
    total_room = design.task_sums(room)
    shift = design.task_sums(theta) / np.where(total_room > 0, total_room, 1.0)
    if rows.loss.classification:
        return rows.balanced(np.clip(theta - room * np.clip(shift, -1, 1)[design.task], *rows.box))
    return theta - room * shift[design.task]


def _room(rows: Observations, theta: Array) -> Array:
    if not rows.loss.classification:
        return rows.c
    return np.minimum(theta - rows.box[0], rows.box[1] - theta)


def _constraints(design: Design, directions: Array, entries: Array) -> list[Block] | None:
    """Each column of A predicts from one free part of W. None if there are too many."""
    entries = np.broadcast_to(entries, (design.n_features, design.n_tasks))
    if not directions.size:  # Then each task has constraints of its own.
        if entries.sum(axis=0).max() > LARGEST_PROJECTION:
            return None
        used = np.flatnonzero(entries.any(axis=1))
        X = design.with_features(design.X[:, used]).dense().X
        parts = map(slice, design.start, design.start[1:])
        return [(part, X[design.row[part]][:, entries[used, t]]) for t, part in enumerate(parts)]
    if count_constraints(design, directions) + entries.sum() > LARGEST_PROJECTION:
        return None
    X = design.X[design.row][:, design.used_features]
    if design.is_sparse or directions.shape[1] > 1:
        X = sparse.csr_array(X)
    columns = [X * direction[design.task, None] for direction in directions.T]
    for t in np.flatnonzero(entries.any(axis=0)):
        columns.append(X[:, entries[design.used_features, t]] * (design.task == t)[:, None])
    A = sparse.hstack(columns, format="csr") if sparse.issparse(X) else np.hstack(columns)
    return [(slice(None), A)]


def count_constraints(design: Design, directions: Array) -> int:
    return len(design.used_features) * directions.shape[1] if directions.size else 0


def _is_orthogonal(theta: Array, A: Matrix) -> bool:
    rounding = 1e-13 * np.abs(theta) + 1e-15 * np.abs(theta).max(initial=0.0)
    return bool((np.abs(theta @ A) <= rounding @ abs(A)).all())


def _move(rows: Observations, part: slice, A: Matrix, theta: Array, room: Array) -> Array:
    """The least change, relative to each row's room, whose removal leaves A' theta = 0."""
    weighted = A * room[:, None]
    gram = as_dense(A.T @ weighted)
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    task, means = rows.design.task[part], np.zeros((rows.design.n_tasks, len(gram)))
    if rows.fit_intercept:  # Moves along centred columns keep each task's sum at zero.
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
