"""Losses and penalties written in CVXPY alone."""

from mtlcvx.prototyping.loss import CvxpyLoss
from mtlcvx.prototyping.on_features import LearnedFeatureKernel
from mtlcvx.prototyping.on_kernel import LearnedTaskKernel
from mtlcvx.prototyping.on_weights import CvxpyPenalty

__all__ = ["CvxpyLoss", "CvxpyPenalty", "LearnedFeatureKernel", "LearnedTaskKernel"]
