"""Exact CVXPY formulations of every convex model, sharing no arithmetic with the fast solvers."""

from mtlcvx_reference import user_penalties  # noqa: F401  Registers their forms.
from mtlcvx_reference.backends import available_backends
from mtlcvx_reference.formulation import formulate
from mtlcvx_reference.kernels import KernelSet, kernel_set, matrix_fraction
from mtlcvx_reference.loss_forms import loss_form
from mtlcvx_reference.papers import asap, mtrl
from mtlcvx_reference.penalty_forms import Form, penalty_form
from mtlcvx_reference.planning import TooLargeError, available_forms
from mtlcvx_reference.solving import solve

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
