"""The rows of a multi-task problem, their tasks and their weights."""

from mtlcvx.data.task_data import TaskData

__all__ = ["TaskData"]
