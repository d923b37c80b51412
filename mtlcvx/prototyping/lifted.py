"""A learned kernel as one conic program in the weights, for a set whose prox would be slow.

tr(W K^+ W') is the least tr(G) that keeps the matrix [[G, W], [W', K]] psd.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mtlcvx.penalties import Witness
from mtlcvx.prototyping.conic import Answer, Program
from mtlcvx.prototyping.kernel_set import KernelSet


class LiftedKernel:
    """The variables are W, those of the kernels' own program, and G."""

    def __init__(self, kernels: KernelSet, n_features: int) -> None:
        own, D, T = kernels.f.program, n_features, kernels.entries.side
        self.kernels, self.shape = kernels, (D, T)
        i, j = np.triu_indices(D + T)
        in_G, in_K = j < D, i >= D
        self.columns = slice(D * T, D * T + len(own.c))
        column, n = (j - D) * D + i, self.columns.stop + in_G.sum()
        column[in_K] = D * T + np.arange(in_K.sum())
        column[in_G] = np.arange(self.columns.stop, n)
        factors = np.where(in_G | in_K, -1.0, -np.sqrt(2))
        block = sparse.csr_array((factors, column, np.arange(len(i) + 1)), shape=(len(i), n))

        placed = sparse.eye_array(len(own.c), n, k=D * T, format="csr")
        A, at = (
            sparse.csr_array(own.A @ placed),
            len(own.b) - 3 * (own.cone["ep"] + len(own.cone["p"])),
        )
        self.rows = np.r_[:at, at + len(i) : len(own.b) + len(i)]
        self.program: Program = replace(
            own,
            P=sparse.csc_array(placed.T @ own.P @ placed),
            c=np.r_[np.zeros(D * T), own.c, (i == j)[in_G] / 2],
            A=sparse.vstack([A[:at], block, A[at:]], format="csc"),
            b=np.r_[own.b[:at], np.zeros(len(i)), own.b[at:]],
            cone={**own.cone, "s": [*own.cone["s"], D + T]},
        )

    def witness(self, answer: Answer) -> Witness:
        z, y, s, _ = answer
        K, multipliers = self.kernels.accept(Answer(z[self.columns], y[self.rows], s[self.rows]))
        W, U = (
            x[: self.columns.start].reshape(self.shape, order="F") for x in (z, y @ self.program.A)
        )
        return Witness(W, U, K, multipliers)
