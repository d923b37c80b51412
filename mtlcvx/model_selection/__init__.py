"""Choosing parameters and models on held-out rows."""

from mtlcvx.model_selection.comparing import compare, held_out_scores, summarize
from mtlcvx.model_selection.hierarchical import HierarchicalClassifierCV, HierarchicalRegressorCV
from mtlcvx.model_selection.paths import path, solve_in_turn
from mtlcvx.model_selection.scoring import TaskScorer, task_scorer, task_scores
from mtlcvx.model_selection.splitting import TaskKFold
from mtlcvx.model_selection.stability import Stability, task_stability
from mtlcvx.model_selection.tuned import (
    ASAPClassifierCV,
    ASAPRegressorCV,
    MTRLClassifierCV,
    MTRLRegressorCV,
    MultiTaskClassifierCV,
    MultiTaskRegressorCV,
)

__all__ = [
    "ASAPClassifierCV",
    "ASAPRegressorCV",
    "HierarchicalClassifierCV",
    "HierarchicalRegressorCV",
    "MTRLClassifierCV",
    "MTRLRegressorCV",
    "MultiTaskClassifierCV",
    "MultiTaskRegressorCV",
    "Stability",
    "TaskKFold",
    "TaskScorer",
    "compare",
    "held_out_scores",
    "path",
    "solve_in_turn",
    "summarize",
    "task_scorer",
    "task_scores",
    "task_stability",
]
