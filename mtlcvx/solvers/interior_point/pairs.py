"""Symmetric matrices as vectors of the entries that may change."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled

Factors = list[tuple[Array, Array]]


class Pairs:
    """Coordinates along the matrices B_k = e_i e_j' + e_j e_i', for the pairs in a mask."""

    def __init__(self, mask: Array) -> None:
        self.size = len(mask)
        self.i, self.j = np.array(np.nonzero(np.triu(mask)), dtype=np.uint64)
        self._upper = np.flatnonzero(np.tri(self.size).T)
        place = np.zeros(mask.shape, dtype=np.uint64)
        place.flat[self._upper] = np.arange(len(self._upper))
        self._place = np.maximum(place, place.T)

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
        """The upper triangle of the sum of tr(B_k left B_l right), for symmetric factors."""
        upper = np.zeros((len(self), len(self)))
        for left, right in factors:
            _add_kronecker(
                np.ascontiguousarray(left), np.ascontiguousarray(right), self.i, self.j, upper
            )
        return upper

    def long_kronecker(self, lefts: Array, rights: Array) -> Array:
        """`kronecker` for many factors, which one matrix product sums."""
        lefts, rights = (each.reshape(len(each), -1)[:, self._upper] for each in (lefts, rights))
        products = lefts.T @ rights
        return _gather(products + products.T, self._place, self.i, self.j)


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
def _add_kronecker(left: Array, right: Array, i: Array, j: Array, upper: Array) -> None:
    for k in range(len(i)):
        a, b, c, d, row = left[i[k]], left[j[k]], right[i[k]], right[j[k]], upper[k]
        for n in range(np.uint64(k), np.uint64(len(i))):
            p, q = i[n], j[n]
            row[n] += a[p] * d[q] + a[q] * d[p] + b[p] * c[q] + b[q] * c[p]


@compiled
def _gather(products: Array, place: Array, i: Array, j: Array) -> Array:
    upper = np.zeros((len(i), len(i)))
    for k in range(len(i)):
        a, b = place[i[k]], place[j[k]]
        for n in range(k, len(i)):
            upper[k, n] = products[a[i[n]], b[j[n]]] + products[a[j[n]], b[i[n]]]
    return upper
