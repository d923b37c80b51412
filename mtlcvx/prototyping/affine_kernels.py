"""Recognises a user's set of kernels that the interior point has a barrier for."""

import numpy as np

from mtlcvx.penalties.kernel_form import AffineSet
from mtlcvx.prototyping.kernel_set import KernelSet


def affine_kernels(kernels: KernelSet) -> AffineSet | None:
    """The set, if its conic program has only equations and a linear cost, and K can move."""
    f, entries = kernels.f, kernels.entries
    program, A = f.program, f.program.A.tocsr()
    linear = program.cone["z"] == A.shape[0] and not (f.n_auxiliary or program.P.count_nonzero())
    if not linear or entries.basis is not None:
        return None
    alone, held = np.diff(A.indptr) == 1, np.zeros(entries.size)
    held[A[alone].indices] = 1.0
    if held.all():
        return None
    normals = (A[~alone] @ entries.gather).toarray().reshape(-1, entries.side, entries.side)
    return AffineSet(kernels.centre, entries.matrix(program.c), entries.matrix(held) > 0, normals)
