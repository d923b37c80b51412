"""Named models. Each function builds a `mtlcvx.Problem` from data and a few strengths.

Every model takes every loss, and the same options for intercepts, row weights and offsets. In the
formulas, W has one row per feature j and one column :math:`w_t` per task t, and there are T tasks.
"""

from mtlcvx.catalog import FORMULATIONS as FORMULATIONS

# isort: off
# Lists of the models, as in `mtlcvx models`, follow the order of these imports.
from mtlcvx.formulations.learned_relations import asap, clustered, mtrl, zhang_yeung
from mtlcvx.formulations.pooling import hierarchical, independent, mean_regularized, pooled
from mtlcvx.formulations.norms import l1, l21, trace_norm
from mtlcvx.formulations.given_relations import fused, task_graph, task_kernel, temporal
from mtlcvx.formulations.two_parts import dirty, robust_features, robust_low_rank, sparse_low_rank

# isort: on
from mtlcvx.strengths import alpha_max as alpha_max
from mtlcvx.strengths import kappa_grid
from mtlcvx.strengths import kappa_max as kappa_max

__all__ = [
    "asap",
    "clustered",
    "dirty",
    "fused",
    "hierarchical",
    "independent",
    "kappa_grid",
    "l1",
    "l21",
    "mean_regularized",
    "mtrl",
    "pooled",
    "robust_features",
    "robust_low_rank",
    "sparse_low_rank",
    "task_graph",
    "task_kernel",
    "temporal",
    "trace_norm",
    "zhang_yeung",
]
