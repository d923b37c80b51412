"""Symmetric matrices as vectors of the entries that may change."""

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.compiled import compiled


class Pairs:
    """Coordinates along the matrices B_k = e_i e_j' + e_j e_i', for the pairs in a mask."""

    def __init__(self, mask: Array) -> None:
        self.size = len(mask)
        self.i, self.j = np.nonzero(np.triu(mask))
        self.i, self.j = self.i.copy(), self.j.copy()
        self._upper = np.triu_indices(self.size)
        place = np.zeros(mask.shape, dtype=np.int64)
        place[self._upper] = np.arange(len(self._upper[0]))
        self._place = np.maximum(place, place.T)

    def __len__(self) -> int:
        return len(self.i)

    def matrix(self, coordinates: Array) -> Array:
        half = np.zeros((self.size, self.size))
        half[self.i, self.j] = coordinates
        return half + half.T

    def products(self, matrix: Array) -> Array:
        """<B_k, matrix> for each k."""
        return matrix[self.i, self.j] + matrix[self.j, self.i]

    def outer(self, left: Array, right: Array) -> Array:
        """left' B_k right for each k along the last axis; the other axes broadcast."""
        return left[..., self.i] * right[..., self.j] + left[..., self.j] * right[..., self.i]

    def kronecker(self, lefts: Array, rights: Array) -> Array:
        """The matrix of sum_t tr(B_k lefts[t] B_l rights[t]), for symmetric factors."""
        rows, columns = self._upper
        products = lefts[:, rows, columns].T @ rights[:, rows, columns]
        return _gather(products, self._place, self.i, self.j)


@compiled
def _gather(products: Array, place: Array, i: Array, j: Array) -> Array:
    gathered = np.empty((len(i), len(i)))
    for k in range(len(i)):
        a, b = place[i[k]], place[j[k]]
        for n in range(k + 1):
            c, d = i[n], j[n]
            straight = products[a[c], b[d]] + products[b[d], a[c]]
            gathered[k, n] = gathered[n, k] = straight + products[a[d], b[c]] + products[b[c], a[d]]
    return gathered
