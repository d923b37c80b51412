"""Exact CVXPY formulations of every convex model, sharing no arithmetic with the fast solvers."""

from mtlcvx_reference.formulation import formulate
from mtlcvx_reference.kernels import KernelSet, matrix_fraction
from mtlcvx_reference.losses import loss_form
from mtlcvx_reference.papers import asap, mtrl
from mtlcvx_reference.penalties import Form, kernel_set, penalty_form
from mtlcvx_reference.robust.backends import available_backends
from mtlcvx_reference.robust.planning import TooLargeError, available_forms
from mtlcvx_reference.robust.solving import solve

__all__ = [
    "Form",
    "KernelSet",
    "TooLargeError",
    "asap",
    "available_backends",
    "available_forms",
    "formulate",
    "kernel_set",
    "loss_form",
    "matrix_fraction",
    "mtrl",
    "penalty_form",
    "solve",
]
