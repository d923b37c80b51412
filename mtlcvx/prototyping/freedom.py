"""What a conic program leaves unpenalised: the moves of W that its other variables can absorb."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mtlcvx.arrays import Array
from mtlcvx.prototyping.conic import Program


class Freedom(NamedTuple):
    """As the methods of `Penalty` that have these names return them."""

    free_directions: Array
    free_entries: Array


def find_freedom(program: Program, D: int, T: int) -> Freedom:
    """The moves of W, the first D * T variables, that can leave all the rows as they are."""
    rows = sparse.vstack([program.A, program.P, sparse.csr_array(program.c[None])], "csr")
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    rows = sparse.csc_array(sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0)) @ rows)
    weights, auxiliary = rows[:, : D * T], rows[:, D * T :]
    touched = np.unique(auxiliary.indices)  # Nothing absorbs a move in the other rows.
    auxiliary = auxiliary[touched]
    n_rows, n_auxiliary = auxiliary.shape
    # Least squares for what the auxiliary variables can absorb, in its sparse augmented form.
    blocks = [
        [sparse.eye_array(n_rows), auxiliary],
        [auxiliary.T, -1e-10 * sparse.eye_array(n_auxiliary)],
    ]
    factors = splu(sparse.block_array(blocks, format="csc"), "COLAMD", 0.0) if n_rows else None

    def unabsorbed(moved: Array) -> Array:
        if factors is None or not moved[touched].any():
            return moved
        for _ in range(3):
            padded = np.pad(moved[touched], ((0, n_auxiliary), (0, 0)))
            moved[touched] = factors.solve(padded)[:n_rows]
        return moved

    rng, roots = np.random.default_rng(0), []
    for a in rng.standard_normal((3, D, 1)):  # A free direction is free for any mix of features.
        moved = (weights @ sparse.kron(sparse.eye_array(T), a / np.linalg.norm(a))).toarray()
        roots.append(np.linalg.qr(unabsorbed(moved), mode="r"))
    _, s, directions = np.linalg.svd(np.vstack(roots))
    # A free entry's column is orthogonal to whatever cannot be absorbed.
    overlaps = np.abs(weights.T @ unabsorbed(rng.standard_normal((rows.shape[0], 3)))).max(axis=1)
    entries = overlaps <= 1e-12 * abs(weights).sum(axis=0)
    return Freedom(directions[np.count_nonzero(s > 1e-12) :].T, entries.reshape((D, T), order="F"))
