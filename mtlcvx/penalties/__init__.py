"""Penalties on the weights W, which have one row per feature j and one column per task t.

Add penalties with ``+``, and multiply them by numbers. In the formulas, :math:`w_t` is column t.
"""

from mtlcvx.penalties.base import Penalty
from mtlcvx.penalties.constraints import Ball, Bounds
from mtlcvx.penalties.decomposed import Decomposed
from mtlcvx.penalties.fixed_kernel import FixedKernel, MeanRegularized, Pooled
from mtlcvx.penalties.given_matrices import TaskContrasts, TaskKernel
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.penalties.group_norms import GroupNorm, NetworkLasso
from mtlcvx.penalties.hierarchical import Hierarchical
from mtlcvx.penalties.kernel_form import KernelForm
from mtlcvx.penalties.learned_kernel import LearnedKernel, TaskClustering
from mtlcvx.penalties.multiple import Multiple
from mtlcvx.penalties.norms import L1, L21, FeatureNorm, Fused, L1Inf, Norm, TaskL21
from mtlcvx.penalties.ridge import Ridge
from mtlcvx.penalties.spectral import Clustered, Spectral, TaskCovariance, TraceNorm
from mtlcvx.penalties.sum import Sum
from mtlcvx.penalties.task_graph import TaskGraph
from mtlcvx.penalties.witness import Witness

__all__ = [
    "L1",
    "L21",
    "Ball",
    "Bounds",
    "Clustered",
    "Decomposed",
    "FeatureNorm",
    "FixedKernel",
    "Fused",
    "GroupForm",
    "GroupNorm",
    "Hierarchical",
    "KernelForm",
    "L1Inf",
    "LearnedKernel",
    "MeanRegularized",
    "Multiple",
    "NetworkLasso",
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
