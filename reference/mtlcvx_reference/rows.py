"""The observations of a problem, as the reference reads them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix
from mtlcvx.losses import Loss, Squared
from mtlcvx.problem import Problem
from mtlcvx.prototyping.written import as_expression
from mtlcvx_reference.losses import loss_form, loss_of_task

BY_ROW = "row", "task", "y", "weights", "offset", "mean_weights", "is_prior"


class Batch(NamedTuple):
    """Observations that one call of a loss's form covers: all that have it, or else one task's."""

    loss: Loss
    members: Array
    by_row: bool


@dataclass(frozen=True)
class Rows:
    """Observation i is the row ``row[i]`` of X in task ``task[i]``. All weights are positive.

    `with_prior` adds the prior on the intercepts as further rows, which ``is_prior`` marks.
    """

    X: Matrix
    row: Array
    task: Array
    y: Array
    weights: Array
    offset: Array
    mean_weights: Array
    is_prior: Array
    losses: tuple[Loss, ...]  # One per task.
    n_intercepts: int  # 0, 1 if shared, or one per task.
    intercept_strength: float
    shrunk: bool

    @classmethod
    def of(cls, problem: Problem) -> Rows:
        data, shared = problem.data, problem.fit_intercept == "shared"
        losses = tuple(loss_of_task(problem.loss, label) for label in data.tasks)
        n_intercepts = 1 if shared else len(losses) if problem.fit_intercept else 0
        offset = np.zeros(len(problem.targets)) if problem.offset is None else problem.offset
        rows = cls(
            data.X,
            data.row_index,
            data.task_index,
            problem.targets,
            problem.weights,
            offset,
            problem.mean_weights,
            is_prior=np.zeros(len(offset), dtype=bool),
            losses=losses,
            n_intercepts=n_intercepts,
            intercept_strength=problem.intercept_strength,
            shrunk=problem.fit_intercept == "shrunk",
        )
        return rows.only(problem.weights > 0)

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
        return replace(self, **{name: getattr(self, name)[kept] for name in BY_ROW})

    def mean_of_X(self, members: Array | slice = slice(None)) -> sparse.csr_array:
        weights = self.mean_weights[members]
        return sparse.csr_array(weights[None, :] / weights.sum()) @ sparse.csr_array(
            self.X[self.row[members]]
        )

    def prior_rows(self) -> Rows:
        """For each task that has rows, one whose prediction is the task's level."""
        groups = _grouped(self.task)
        task, n = self.task[[group[0] for group in groups]], len(groups)
        X = self.mean_of_X() if self.shrunk else sparse.vstack(list(map(self.mean_of_X, groups)))
        zeros, strengths = np.zeros(n), np.full(n, self.intercept_strength)
        columns: Any = np.arange(n) % X.shape[0], task, zeros, strengths, zeros, zeros, zeros == 0
        return replace(self, X=X, **dict(zip(BY_ROW, columns, strict=True)))

    def with_prior(self) -> Rows:
        """The prior as rows with the squared loss. Shrunk ones share a further free intercept."""
        if not self.intercept_strength:
            return self
        prior = self.prior_rows()
        X = sparse.vstack([sparse.csr_array(self.X), prior.X], format="csr")
        prior = replace(prior, row=prior.row + self.X.shape[0])
        joined = {name: np.r_[getattr(self, name), getattr(prior, name)] for name in BY_ROW}
        return replace(self, X=X if sparse.issparse(self.X) else X.toarray(), **joined)

    def operator(self) -> sparse.csr_array:
        """The matrix that takes W, stacked column by column, to each ``x_i . w_t(i)``."""
        D, T = self.shape
        X = sparse.csr_array(self.X)[self.row]
        columns = X.indices + np.repeat(self.task.astype(np.int64) * D, np.diff(X.indptr))
        return sparse.csr_array((X.data, columns, X.indptr), shape=(len(self.row), D * T))

    @cached_property
    def batches(self) -> list[Batch]:
        batches = []
        for i in _grouped(np.array([id(loss) for loss in self.losses])[self.task] * ~self.is_prior):
            loss = Squared() if self.is_prior[i[0]] else self.losses[self.task[i[0]]]
            stated = loss_form.of(loss)(loss, self.y[i], cp.Variable(len(i)), self.weights[i])
            shape = as_expression(stated, f"The form of {type(loss).__name__}").shape
            if shape == (len(i),):
                batches.append(Batch(loss, i, by_row=True))
            elif np.prod(shape) == 1:
                batches += [Batch(loss, i[own], by_row=False) for own in _grouped(self.task[i])]
            else:
                raise ValueError(
                    f"The form of {loss!r} must have one entry per row, or one in all, but for "
                    f"{len(i)} rows it has shape {shape}."
                )
        return batches


def _grouped(keys: Array) -> list[Array]:
    """The positions of each distinct key, in the order in which the keys first come."""
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
    return sorted(groups, key=lambda positions: positions[0])
