"""Cholesky factors of matrices that rounding may have left slightly indefinite."""

import numpy as np
from scipy.linalg.blas import dtrmm, dtrsv
from scipy.linalg.lapack import dpotrf, dtrtri

from mtlcvx.arrays import Array
from mtlcvx.linalg.compiled import compiled


def factor(matrix: Array) -> Array:
    """A lower triangular L with L L' = matrix, whose diagonal is raised as little as needed.

    Only the upper triangle of ``matrix`` is read.
    """
    root, failed = dpotrf(matrix.T, lower=True)
    for inflation in 10.0 ** np.arange(-15, 0, 2) if failed else ():
        diagonal = np.abs(np.diag(matrix))
        raised = matrix + np.diag(inflation * (diagonal + 1e-16 * diagonal.max()))
        root, failed = dpotrf(raised.T, lower=True)
        if not failed:
            break
    if failed:
        raise np.linalg.LinAlgError("The matrix is far from positive definite.")
    return root


def solve(root: Array, right: Array) -> Array:
    return dtrsv(root, dtrsv(root, right, lower=True), lower=True, trans=1, overwrite_x=True)


def invert(root: Array) -> Array:
    """L^-1. A large one goes by halves, which is twice as fast as LAPACK's own blocks."""
    if (n := len(root) // 2) < 40:
        return dtrtri(root, lower=True)[0]
    inverse = np.zeros_like(root, order="F")
    inverse[:n, :n], inverse[n:, n:] = first, last = invert(root[:n, :n]), invert(root[n:, n:])
    corner = dtrmm(-1.0, first, root[n:, :n], side=1, lower=True)
    inverse[n:, :n] = dtrmm(1.0, last, corner, lower=True, overwrite_b=True)
    return inverse


def inverse(matrix: Array) -> Array:
    half = invert(factor(matrix))
    return half.T @ half


@compiled
def inverse_root(matrix: Array, inverse: Array) -> None:
    """Set ``inverse`` to L^-1 for a small matrix L L'. A lost pivot's direction is left out."""
    n = len(matrix)
    root = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = total * root[j, j]
            else:  # The diagonal holds reciprocals.
                root[i, i] = 1.0 / np.sqrt(total) if total > 1e-15 * matrix[i, i] > 0.0 else 0.0
        for j in range(n):
            inverse[i, j] = root[i, i] if j == i else 0.0
        for k in range(i):
            weight = root[i, k] * root[i, i]
            for j in range(k + 1):
                inverse[i, j] -= weight * inverse[k, j]


@compiled
def inverse_roots(matrices: Array) -> Array:
    inverses = np.empty_like(matrices)
    for t in range(len(matrices)):
        inverse_root(matrices[t], inverses[t])
    return inverses
