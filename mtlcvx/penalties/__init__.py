"""Penalties on the D x T weight matrix W. They add with ``+``."""

from mtlcvx.penalties.base import Penalty, Witness
from mtlcvx.penalties.composite import Decomposed, Sum
from mtlcvx.penalties.learned_kernel import LearnedKernel, TaskClustering
from mtlcvx.penalties.norms import L1, L21, Fused, L1Inf, Norm, TaskL21
from mtlcvx.penalties.quadratic import (
    FixedKernel,
    MeanRegularized,
    Pooled,
    Ridge,
    TaskContrasts,
    TaskGraph,
    TaskKernel,
)
from mtlcvx.penalties.spectral import Clustered, Spectral, TaskCovariance, TraceNorm

__all__ = [
    "L1",
    "L21",
    "Clustered",
    "Decomposed",
    "FixedKernel",
    "Fused",
    "L1Inf",
    "LearnedKernel",
    "MeanRegularized",
    "Norm",
    "Penalty",
    "Pooled",
    "Ridge",
    "Spectral",
    "Sum",
    "TaskClustering",
    "TaskContrasts",
    "TaskCovariance",
    "TaskGraph",
    "TaskKernel",
    "TaskL21",
    "TraceNorm",
    "Witness",
]
