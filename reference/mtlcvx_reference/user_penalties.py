"""Penalties that are already written in CVXPY."""

import cvxpy as cp
import numpy as np

from mtlcvx.prototyping import CvxpyPenalty, LearnedTaskKernel
from mtlcvx_reference.kernels import KernelSet, kernel_set
from mtlcvx_reference.penalty_forms import Form, penalty_form


@penalty_form.register
def _on_weights(penalty: CvxpyPenalty, W: cp.Expression) -> Form:
    return Form(*penalty.form(W))


@kernel_set.register
def _on_kernel(penalty: LearnedTaskKernel, size: int) -> KernelSet:
    # Tasks that the constraints tie together are merged, or the set would have no interior.
    basis, group = penalty.tied_basis(size), np.arange(size)
    if basis is not None:
        group = np.unique(basis.round(9), axis=0, return_inverse=True)[1]
    K = cp.Variable((group.max() + 1,) * 2, symmetric=True, name="K")
    if K.shape[0] == size:
        cost, constraints = penalty.form(K)
        return KernelSet(K, constraints, cost)
    cost, constraints = penalty.form(cp.symmetric_wrap(K[group][:, group]))
    return KernelSet(K, constraints, cost, group=group)
