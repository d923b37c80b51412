"""Penalties written in CVXPY alone. Compiled code handles the rows; CVXPY sees only the penalty."""

from mtlcvx.prototyping.on_kernel import LearnedTaskKernel
from mtlcvx.prototyping.on_weights import CvxpyPenalty

__all__ = ["CvxpyPenalty", "LearnedTaskKernel"]
