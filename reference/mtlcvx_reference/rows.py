"""The observations of a problem, as the reference reads them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.losses import Loss
from mtlcvx.problem import Problem
from mtlcvx_reference.losses import loss_form, loss_of_task


class Batch(NamedTuple):
    """Observations that one call of a loss's form covers: all that have it, or else one task's."""

    loss: Loss
    members: Array
    by_row: bool


@dataclass(frozen=True)
class Rows:
    """Observation i is the row ``row[i]`` of X in task ``task[i]``. All weights are positive."""

    X: Matrix
    row: Array
    task: Array
    y: Array
    weights: Array
    offset: Array
    losses: tuple[Loss, ...]  # One a task.
    n_intercepts: int  # 0, 1 if shared, or one a task.

    @classmethod
    def of(cls, problem: Problem) -> Rows:
        data, shared = problem.data, problem.fit_intercept == "shared"
        losses = tuple(loss_of_task(problem.loss, label) for label in data.tasks)
        n_intercepts = 1 if shared else len(losses) if problem.fit_intercept else 0
        offset = np.zeros(len(problem.targets)) if problem.offset is None else problem.offset
        observations = data.row_index, data.task_index, problem.targets, problem.weights, offset
        return cls(data.X, *observations, losses, n_intercepts).only(problem.weights > 0)

    @property
    def n_tasks(self) -> int:
        return len(self.losses)

    @property
    def shape(self) -> tuple[int, int]:
        """That of W."""
        return self.X.shape[1], self.n_tasks

    @property
    def intercept_index(self) -> Array:
        return self.task % max(self.n_intercepts, 1)

    def only(self, kept: Array) -> Rows:
        names = "row", "task", "y", "weights", "offset"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def operator(self) -> sparse.csr_array:
        """The matrix that takes W, stacked column by column, to each ``x_i . w_t(i)``."""
        D, T = self.shape
        X = sparse.csr_array(self.X)[self.row]
        columns = X.indices + np.repeat(self.task.astype(np.int64) * D, np.diff(X.indptr))
        return sparse.csr_array((X.data, columns, X.indptr), shape=(len(self.row), D * T))

    @cached_property
    def batches(self) -> list[Batch]:
        batches = []
        for i in _grouped(np.array([id(loss) for loss in self.losses])[self.task]):
            loss = self.losses[self.task[i[0]]]
            shape = loss_form.of(loss)(loss, self.y[i], cp.Variable(len(i)), self.weights[i]).shape
            if shape == (len(i),):
                batches.append(Batch(loss, i, by_row=True))
            elif np.prod(shape) == 1:
                batches += [Batch(loss, i[own], by_row=False) for own in _grouped(self.task[i])]
            else:
                raise ValueError(
                    f"The form of {loss!r} must have one entry a row, or one in all, but for "
                    f"{len(i)} rows it has shape {shape}."
                )
        return batches


def _grouped(keys: Array) -> list[Array]:
    """The positions of each distinct key, in the order in which the keys first come."""
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
    return sorted(groups, key=lambda positions: positions[0])
