"""Penalties that are already written in CVXPY: their functions are called, and nothing else."""

import cvxpy as cp

from mtlcvx.prototyping import CvxpyPenalty, LearnedTaskKernel
from mtlcvx_reference.kernels import KernelSet, kernel_set
from mtlcvx_reference.penalty_forms import Form, penalty_form


@penalty_form.register
def _on_weights(penalty: CvxpyPenalty, W: cp.Expression) -> Form:
    return Form(*penalty.form(W))


@kernel_set.register
def _on_kernel(penalty: LearnedTaskKernel, size: int) -> KernelSet:
    K = cp.Variable((size, size), symmetric=True, name="K")
    cost, constraints = penalty.form(K)
    return KernelSet(K, constraints, cost)
