"""Penalties on the D x T weight matrix W. They add with ``+``."""

from mtlcvx.penalties.base import Penalty
from mtlcvx.penalties.decomposed import Decomposed
from mtlcvx.penalties.fixed_kernel import FixedKernel, MeanRegularized, Pooled
from mtlcvx.penalties.given_matrices import TaskContrasts, TaskKernel
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.learned_kernel import LearnedKernel, TaskClustering
from mtlcvx.penalties.norms import L1, L21, Fused, L1Inf, Norm, TaskL21
from mtlcvx.penalties.ridge import Ridge
from mtlcvx.penalties.spectral import Clustered, Spectral, TaskCovariance, TraceNorm
from mtlcvx.penalties.sum import Sum
from mtlcvx.penalties.task_graph import TaskGraph
from mtlcvx.penalties.witness import Witness

__all__ = [
    "L1",
    "L21",
    "Clustered",
    "Decomposed",
    "FixedKernel",
    "Fused",
    "GroupForm",
    "KernelForm",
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
