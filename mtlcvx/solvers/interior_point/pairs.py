"""Symmetric matrices as vectors of the entries that may change."""

from functools import cached_property

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled

Factors = list[tuple[Array, Array]]


class Pairs:
    """Coordinates along the matrices B_k = e_i e_j' + e_j e_i', for the pairs in a mask."""

    def __init__(self, mask: Array) -> None:
        self.size = len(mask)
        self.i, self.j = np.array(np.nonzero(np.triu(mask)), dtype=np.uint32, order="C")
        self._upper = np.flatnonzero(np.tri(self.size).T)
        place = np.zeros(mask.shape, dtype=np.uint32)
        place.flat[self._upper] = np.arange(len(self._upper))
        self._place = np.maximum(place, place.T)

    @cached_property
    def _square(self) -> Array:
        return np.empty((len(self), len(self)))

    def __len__(self) -> int:
        return len(self.i)

    def matrix(self, coordinates: Array) -> Array:
        return _matrix(coordinates, self.i, self.j, self.size)

    def products(self, matrix: Array) -> Array:
        """<B_k, matrix> for each k."""
        return _products(np.ascontiguousarray(matrix), self.i, self.j)

    def outer(self, lefts: Array, rights: Array) -> Array:
        """The matrix of lefts[n]' B_k rights[n]."""
        return _outer(np.ascontiguousarray(lefts), np.ascontiguousarray(rights), self.i, self.j)

    def kronecker(self, factors: Factors) -> Array:
        """The upper triangle of the sum of tr(B_k left B_l right), for symmetric factors.

        The next call overwrites it.
        """
        self._square.fill(0.0)
        for left, right in factors:
            lefts, rights = (
                (m.take(self.i, axis=1), m.take(self.j, axis=1)) for m in (left, right)
            )
            _add_kronecker(lefts, rights, self.i, self.j, self._square)
        return self._square

    def task_kronecker(self, whole: Array, halves: Array, U: Array, extra: Factors) -> Array:
        """`kronecker` for ``extra`` and, in each task t, ``whole - half' half`` and u_t u_t'.

        One matrix product sums them all. Each of the ``halves`` is lower triangular.
        """
        lefts, rights = np.empty((2, len(halves) + len(extra), len(self._upper)))
        _task_factors(whole, halves, np.ascontiguousarray(U.T), lefts, rights)
        for k, (left, right) in enumerate(extra, len(halves)):
            lefts[k], rights[k] = left.take(self._upper), right.take(self._upper)
        products = lefts.T @ rights
        return _gather(products, self._place, self.i, self.j)

    def add_quadratic_form(self, upper: Array, Q: Array, U: Array) -> Array:
        """Add vec(B_k U)' Q vec(B_l U), for a symmetric Q."""
        U, half = np.ascontiguousarray(U), np.zeros((len(self), len(Q)))
        _add_along(Q, U, (self.i, self.j), half, False)
        _add_along(np.ascontiguousarray(half.T), U, (self.i, self.j), upper, True)
        return upper


@compiled
def _add_along(Q: Array, U: Array, pairs: tuple[Array, Array], rows: Array, upper: bool) -> None:
    """Add vec(B_k U)' Q to each row k, or to its part in the ``upper`` triangle."""
    (i, j), width = pairs, U.shape[1]
    for p in range(len(U)):
        moved = np.dot(U, Q[p * width : (p + 1) * width])  # Row q is vec(e_p e_q' U)' Q.
        for k in range(len(i)):
            if i[k] == p or j[k] == p:
                row, times = moved[j[k] if i[k] == p else i[k]], 2.0 if i[k] == j[k] else 1.0
                for n in range(np.uint64(k * upper), np.uint64(len(row))):
                    rows[k, n] += times * row[n]


@compiled
def _matrix(coordinates: Array, i: Array, j: Array, size: int) -> Array:
    matrix = np.zeros((size, size))
    for k in range(len(i)):
        matrix[i[k], j[k]] += coordinates[k]
        matrix[j[k], i[k]] += coordinates[k]
    return matrix


@compiled
def _products(matrix: Array, i: Array, j: Array) -> Array:
    products = np.empty(len(i))
    for k in range(len(i)):
        products[k] = matrix[i[k], j[k]] + matrix[j[k], i[k]]
    return products


@compiled
def _outer(lefts: Array, rights: Array, i: Array, j: Array) -> Array:
    outer = np.empty((len(lefts), len(i)))
    for n in range(len(lefts)):
        left, right = lefts[n], rights[n]
        for k in range(len(i)):
            outer[n, k] = left[i[k]] * right[j[k]] + left[j[k]] * right[i[k]]
    return outer


@compiled
def _add_kronecker(
    left: tuple[Array, Array], right: tuple[Array, Array], i: Array, j: Array, upper: Array
) -> None:
    """Each factor comes as its columns at i and at j."""
    for k in range(len(i)):
        a, b, c, d = left[0][i[k]], left[1][i[k]], left[0][j[k]], left[1][j[k]]
        p, q, r, s = right[1][j[k]], right[0][j[k]], right[1][i[k]], right[0][i[k]]
        for n in range(np.uint64(k), np.uint64(len(i))):
            upper[k, n] += a[n] * p[n] + b[n] * q[n] + c[n] * r[n] + d[n] * s[n]


@compiled
def _task_factors(whole: Array, halves: Array, U: Array, lefts: Array, rights: Array) -> None:
    """Set their upper triangles, a row for each task."""
    for t in range(len(halves)):
        place = 0
        for a in range(len(whole)):
            for b in range(a, len(whole)):
                total = whole[a, b]
                for k in range(np.uint64(b), np.uint64(len(whole))):
                    total -= halves[t, k, a] * halves[t, k, b]
                lefts[t, place], rights[t, place] = total, U[t, a] * U[t, b]
                place += 1


@compiled
def _gather(products: Array, place: Array, i: Array, j: Array) -> Array:
    upper = np.zeros((len(i), len(i)))
    for k in range(len(i)):
        a, b = place[i[k]], place[j[k]]
        for n in range(k, len(i)):
            p, q, r, s = a[i[n]], b[j[n]], a[j[n]], b[i[n]]
            upper[k, n] = products[p, q] + products[q, p] + products[r, s] + products[s, r]
    return upper
