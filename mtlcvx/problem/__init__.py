"""The one problem behind every convex model."""

from mtlcvx.problem.problem import FitIntercept, Problem, require_task_data

__all__ = ["FitIntercept", "Problem", "require_task_data"]
