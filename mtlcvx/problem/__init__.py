"""The one problem behind every convex model."""

from mtlcvx.problem.problem import Problem, require_task_data

__all__ = ["Problem", "require_task_data"]
