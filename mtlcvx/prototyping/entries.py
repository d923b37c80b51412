"""Symmetric matrices within a subspace, as vectors of the same length."""

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.linalg import qr

from mtlcvx.arrays import Array


class Entries:
    """K = B k B' for orthonormal columns B (the identity if None), and x lists k's triangle."""

    def __init__(self, n_tasks: int, basis: Array | None = None) -> None:
        self.n_tasks, self.basis = n_tasks, basis
        self.side = side = n_tasks if basis is None else basis.shape[1]
        i, j = np.triu_indices(side)
        position = np.zeros((side, side), dtype=int)
        position[i, j] = position[j, i] = np.arange(len(i))
        factors = np.where(np.eye(side), 1.0, np.sqrt(0.5))
        self.spread = sparse.csr_array((factors.ravel(), (np.arange(side**2), position.ravel())))
        self.gather, self.size = self.spread.T.tocsr(), len(i)

    def vector(self, k: Array) -> Array:
        return self.gather @ k.ravel()

    def matrix(self, x: Array) -> Array:
        return (self.spread @ x[: self.size]).reshape(self.side, self.side)

    def reduce(self, K: Array) -> Array:
        return K if self.basis is None else self.basis.T @ K @ self.basis

    def expand(self, k: Array) -> Array:
        return k if self.basis is None else self.basis @ k @ self.basis.T

    def variables(self) -> tuple[cp.Variable, cp.Expression, cp.Expression]:
        """x, k and K in CVXPY."""
        x = cp.Variable(self.size)
        k = cp.reshape(self.spread @ x, (self.side, self.side), order="F")
        B = None if self.basis is None else sparse.csr_array(self.basis)
        return x, k, cp.symmetric_wrap(k if B is None else B @ k @ B.T)

    def psd(self, x: cp.Variable, k: cp.Expression) -> cp.Constraint:
        return k >> 0

    def within(self, directions: Array) -> "Entries":
        """The subspace of k that the columns span, as a solver found them."""
        spanning = directions if self.basis is None else self.basis @ directions
        # In echelon form, the basis of tied or silenced tasks holds whole numbers. Restore them:
        # a slightly tilted basis would turn constraints that it makes redundant into real ones.
        pivots = np.sort(qr(spanning.T, mode="r", pivoting=True)[1][: spanning.shape[1]])
        echelon = spanning @ np.linalg.inv(spanning[pivots])
        echelon = np.where(np.abs(echelon - echelon.round()) < 1e-4, echelon.round(), echelon)
        basis = np.linalg.qr(echelon)[0]
        return Entries(self.n_tasks, np.where(np.abs(basis) < 1e-15, 0.0, basis))


class Diagonal(Entries):
    """Diagonal matrices, of which x lists the diagonal."""

    def __init__(self, n_tasks: int) -> None:
        self.n_tasks = self.side = self.size = n_tasks
        self.basis = None

    def vector(self, k: Array) -> Array:
        return np.diag(k).copy()

    def matrix(self, x: Array) -> Array:
        return np.diag(x[: self.size])

    def variables(self) -> tuple[cp.Variable, cp.Expression, cp.Expression]:
        x = cp.Variable(self.size)
        return x, cp.diag(x), x  # A form of eigenvalues takes the vector.

    def psd(self, x: cp.Variable, k: cp.Expression) -> cp.Constraint:
        return x >= 0
