"""Newton's equations for terms with group forms or given kernels, by banded Cholesky.

Eliminating theta and the intercepts leaves one D x D block a task. Eliminating each term's own
unknowns leaves a sparse matrix, less one of rank one for each group. With the weights listed task
after task, all but the groups that span distant tasks lie in a band. Those are either taken in by
widening the band, or kept apart by the Woodbury identity, whichever is cheaper.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs, dpbtrf, dtbtrs

from mtlcvx.arrays import Array, Matrix
from mtlcvx.linalg.compiled import compiled
from mtlcvx.problem import Problem
from mtlcvx.solvers import tuning
from mtlcvx.solvers.interior_point.term_newton import TermNewton


def banded_operations(n: float, width: float, n_apart: float) -> float:
    """Those of factoring a matrix of side n, with a band and some columns kept apart from it."""
    width = min(width, n)
    if n * (width + n_apart) > tuning.LARGEST_MATRIX**2 / 2 or n_apart > tuning.LARGEST_MATRIX:
        return np.inf
    solves = tuning.BAND_SOLVE_OPERATIONS * n * width * n_apart
    return width**2 * (n - 2 * width / 3) + solves + n * n_apart**2 + n_apart**3


class BandedNewton(TermNewton):
    terms: list[tuple[Any, Matrix]]  # Each is `Entrywise`.

    def __init__(self, problem: Problem, size: float) -> None:
        super().__init__(problem, size)
        rows = problem.observations
        if "dense design" not in rows.cache:
            rows.cache["dense design"] = rows.design.dense()
        self.design, self.fit_intercept = rows.cache["dense design"], rows.fit_intercept
        self.order = np.arange(len(self.z)).reshape(-1, self.shape[1]).T.ravel()
        self.maps = [map[:, self.order] for _, map in self.terms]  # On the weights, task by task.
        self.transposed = [map.T.tocsr() for map in self.maps]
        self.h, self.regularisation = np.array(np.nan), self.regularisation[self.order]
        pairs = zip(self.terms, self.maps, strict=True)
        self.groups = [Groups(term, map) for (term, _), map in pairs if term.group is not None]
        self._choose_width(np.concatenate([np.zeros(0, int), *(g.spans for g in self.groups)]))
        self.largest_mu, self.upper = 0.0, np.triu_indices(self.shape[0])

    def linearise(self, h: Array) -> None:
        if not np.array_equal(h, self.h):  # With the squared loss it never changes.
            self._weigh(h)
        (i, j), T = self.upper, self.shape[1]
        band = np.zeros((len(self.z), self.width + 1))  # Entry (i + k, i) is at [i, k].
        band.reshape(T, -1, self.width + 1)[:, i, j - i] = self.A[:, i, j]
        for (term, _), map in zip(self.terms, self.maps, strict=True):
            term.linearise()
            _add_outer(band, map.indptr, map.indices, map.data, 1 / term.inverse_hessian)
        diagonal = band[:, 0] + self.regularisation
        apart = [part for groups in self.groups for part in groups.subtract(band)]
        self.solve = _factor(band, diagonal, [V for V, _ in apart], [q for _, q in apart])

    def _weigh(self, h: Array) -> None:
        design, self.h = self.design, h
        self.A, self.totals = design.grams(h), np.maximum(design.task_sums(h), 1e-300)
        self.means = np.zeros(self.shape[::-1])
        if self.fit_intercept:
            sums = design.correlate(h).T
            self.means = sums / self.totals[:, None]
            self.A -= sums[:, :, None] * self.means[:, None, :]

    def _choose_width(self, spans: Array) -> None:
        least = max(self.shape[0] - 1, *(_spans(map).max(initial=0) for map in self.maps))
        widths = np.unique(np.r_[least, spans[spans > least]])
        n_apart = len(spans) - np.searchsorted(np.sort(spans), widths, side="right")
        costs = [
            banded_operations(len(self.z), *each)
            for each in zip(1.0 * widths, 1.0 * n_apart, strict=True)
        ]
        self.width = widths[np.argmin(costs)]

    def direction(
        self, theta: Array, target: Array, mu: float, corrected: bool
    ) -> tuple[Array, Array, float]:
        design, (D, T), aimed = self.design, self.shape, theta + self.h * target
        imbalance = design.task_sums(aimed) if self.fit_intercept else np.zeros(T)
        gradient = design.correlate(aimed).T - self.means * imbalance[:, None]
        rights = [term.right_side(map @ self.z, mu, corrected) for term, map in self.terms]
        pieces = list(zip(self.terms, rights, self.maps, self.transposed, strict=True))

        # As mu falls, forming the matrix loses digits. A second pass wins them back.
        self.largest_mu = max(self.largest_mu, mu)
        late = 0 < mu < tuning.LATE * self.largest_mu or not self.largest_mu
        change = np.zeros((T, len(self.z) // T))
        responses = [term.eliminate(right, 0.0) for (term, _), right, _, _ in pieces]
        for _ in range(1 + late):
            residual = np.zeros_like(change)
            residual[:, :D] = gradient - (self.A @ change[:, :D, None])[:, :, 0]
            for ((term, _), _, _, back), own in zip(pieces, responses, strict=True):
                residual -= (back @ (term.dual + own[: len(term.dual)])).reshape(T, -1)
            change += self.solve(residual.ravel()).reshape(T, -1)
            responses = [
                term.eliminate(right, map @ change.ravel()) for (term, _), right, map, _ in pieces
            ]

        self.z_change = change.T.ravel()
        self.intercept_change = imbalance / self.totals - (self.means * change[:, :D]).sum(axis=1)
        f_change = design.predict(change[:, :D].T)
        if self.fit_intercept:
            f_change += self.intercept_change[design.task]
        return self.h * (target - f_change), f_change, self.follow(responses)


class Groups:
    """A term's rank-one parts, ``-v v' / pivot``. A group's v mixes its rows of the map."""

    def __init__(self, term: Any, map: Matrix) -> None:
        self.term, self.entries, self.n = term, map.tocoo(), map.shape[1]
        places = term.group[self.entries.row].astype(np.int64) * self.n + self.entries.col
        places, self.place = np.unique(places, return_inverse=True)
        self.row, self.column = np.divmod(places, self.n)
        self.start = np.searchsorted(self.row, np.arange(term.group.max() + 2)).astype(
            map.indptr.dtype
        )
        self.column = self.column.astype(map.indices.dtype)
        self.spans = self.column[self.start[1:] - 1] - self.column[self.start[:-1]]

    def subtract(self, band: Array) -> Iterator[tuple[Array, Array]]:
        """Take from the band those that fit in it, and yield the other v with their pivots."""
        ratios, pivots, whole = self.term.rank_ones()
        values = np.bincount(self.place, ratios[self.entries.row] * self.entries.data)
        outside = self.spans >= band.shape[1]
        _add_outer(band, self.start, self.column, values, (outside - 1.0) / pivots)
        if outside.any():
            V, own = np.zeros((outside.sum(), self.n)), outside[self.row]
            V[(outside.cumsum() - 1)[self.row[own]], self.column[own]] = values[own]
            yield V, pivots[outside]
        if whole is not None:
            shares, pivot = whole
            yield (
                np.bincount(self.column, values * shares[self.row], self.n)[None],
                np.array([pivot]),
            )


def _spans(V: Matrix) -> Array:
    """How far apart the first and the last entry of each row are."""
    spans, filled = np.zeros(V.shape[0], dtype=int), np.flatnonzero(np.diff(V.indptr))
    starts = V.indptr[filled]
    spans[filled] = np.maximum.reduceat(V.indices, starts) - np.minimum.reduceat(V.indices, starts)
    return spans


def _factor(
    band: Array, diagonal: Array, apart: list[Array], pivots: list[Array]
) -> Callable[[Array], Array]:
    """How to solve with the banded matrix less V' diag(1 / pivots) V, where V stacks ``apart``.

    ``diagonal`` tells the size of the band's rounding errors, by which it is raised as needed.
    """
    for inflation in 10.0 ** np.arange(-15, -4, 2):
        band[:, 0] += inflation * np.abs(diagonal) + 1e-300
        root, failed = dpbtrf(band.T, lower=True)
        if not failed:
            break
    else:
        raise np.linalg.LinAlgError("The matrix is far from positive definite.")
    if apart:
        q = np.concatenate(pivots)
        scales = np.abs(q) ** -0.5
        whitened = dtbtrs(root, np.vstack(apart).T * scales, uplo="L")[0]
        schur = np.diag(np.sign(q) + 1e-15) - whitened.T @ whitened
        factors = dgetrf(schur)[:2]

    def solve(right: Array) -> Array:
        half = dtbtrs(root, right, uplo="L")[0]
        if apart:
            half += whitened @ dgetrs(*factors, half @ whitened)[0]
        return dtbtrs(root, half, uplo="L", trans="T")[0]

    return solve


@compiled
def _add_outer(band: Array, start: Array, column: Array, entry: Array, weights: Array) -> None:
    """Add the outer product of each row of a CSR matrix with itself, times its weight."""
    for r in range(len(weights)):
        if weights[r] != 0.0:
            for a in range(start[r], start[r + 1]):
                i, weighted = column[a], weights[r] * entry[a]
                for b in range(start[r], start[r + 1]):
                    if column[b] >= i:
                        band[i, column[b] - i] += weighted * entry[b]
