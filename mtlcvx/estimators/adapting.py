"""A new task from a few rows, under a Gaussian prior made from the tasks that exist."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, shifted
from mtlcvx.data import TaskData
from mtlcvx.estimators.targets import Parts
from mtlcvx.losses import Loss
from mtlcvx.losses.risk import Rows
from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solvers.solve import solve


@dataclass(frozen=True, eq=False)
class Prior:
    """What training tells about a new task, beside the weights themselves.

    Attributes
    ----------
    tasks : the positions of the tasks to learn from. With free intercepts, those of one class or
        of zero counts alone are left out, since their intercepts are arbitrary.
    centre : a typical row, at which intercepts are compared
    noise : for each task, the variance of a regression's residuals; 1 for classes and counts
    dispersion : for each task, the phi in the likelihood exp(-loss / phi). For a loss of the
        residual r it is the mean of r loss'(r), which under the squared loss is the variance
    """

    tasks: Array
    centre: Array
    noise: Array
    dispersion: Array

    @classmethod
    def learn(cls, problem: Problem, W: Array, intercept: Array, centre: Array) -> "Prior":
        noise, dispersion = np.ones((2, problem.data.n_tasks))
        task, c = problem.data.task_index, problem.weights
        for loss, tasks in problem.loss_parts:
            own = tasks[task] & (c > 0)
            if loss.classification or not own.any():
                continue
            rows, f = Rows(problem.targets, c, task).only(own), problem.predictions(W, intercept)
            if loss.of_residual or _ignores_shifts(loss, rows, f[own]):
                mean = np.full(own.sum(), np.average(rows.y, weights=rows.c))
                floored = np.maximum(
                    _spreads(loss, rows, f[own]), 1e-6 * _spreads(loss, rows, mean)
                )
                noise[tasks], dispersion[tasks] = np.where(floored > 0, floored, 1.0)
        return cls(np.unique(problem.observations.design.task), centre, noise, dispersion)

    def among(self, peers: Array) -> "Prior":
        """With only the tasks of this mask to learn from."""
        return replace(self, tasks=self.tasks[peers[self.tasks]])


def _ignores_shifts(loss: Loss, rows: Rows, f: Array) -> bool:
    """Whether a loss that does not say so depends on y - f alone, so that it has y's units."""
    shift = rows.y.std() or 1.0
    try:
        with np.errstate(all="ignore"):
            moved = loss.risk(rows._replace(y=rows.y + shift)).total(f + shift)
    except ValueError:  # It cannot take the shifted targets.
        return False
    return bool(np.isclose(moved, loss.risk(rows).total(f), rtol=1e-6, atol=0.0))


def _spreads(loss: Loss, rows: Rows, f: Array) -> Array:
    """The means of r^2 and of r loss'(r). A loss on a whole task is taken of its mean."""
    r, totals = rows.y - f, np.bincount(rows.task, rows.c)[rows.task]
    theta = totals * loss.risk(rows._replace(c=rows.c / totals)).theta_at(f)
    return np.array([rows.c @ r**2, theta @ r]) / rows.c.sum()


def peers(parts: Parts, loss: Loss) -> Array:
    """The tasks that a new one with this loss learns from: those with the same, or of its kind."""
    alike = [tasks for own, tasks in parts if own == loss]
    alike = alike or [tasks for own, tasks in parts if own.name == loss.name]
    if not alike:
        raise ValueError(f"No fitted task has the {loss.name} loss, so none can be adapted from.")
    return np.any(alike, axis=0)


@dataclass(frozen=True, eq=False)
class ShiftedRidge(Penalty):
    """``strength ||W - centre||_F^2 / 2``"""

    centre: Array
    strength: float

    def value(self, W: Array) -> float:
        return self.strength * np.sum((W - self.centre) ** 2) / 2

    def prox(self, V: Array, step: Any) -> Array:
        return (V + step * self.strength * self.centre) / (1 + step * self.strength)

    def conjugate(self, U: Array) -> float:
        return np.sum(U * self.centre) + np.sum(U**2) / (2 * self.strength)


def most_probable(
    prior: Prior,
    coef: Array,
    intercept: Array | None,
    X: Matrix,
    rows: Rows,
    loss: Loss,
    ridge: float,
    tol: float,
    kernel: bool,
) -> tuple[Array, float]:
    """The weights and the intercept of one new task at the mode of their posterior.

    The prior of v = (w, b) has the mean m and the covariance A A' + diag(s)^2, where A A' is that
    of the existing tasks and s^2 is ``ridge`` times their mean square. With v = A p + s q, the
    prior is a ridge on p and on q - m / s, which `solve` handles.
    """
    if len(prior.tasks) == 0:
        raise ValueError(
            "Every task had one class only, or only zeros, so there is nothing to adapt from."
        )
    y, V = rows.y, coef[prior.tasks]
    noise, dispersion = prior.noise[prior.tasks].mean(), prior.dispersion[prior.tasks].mean()
    squares = np.mean(V**2, axis=0)
    if kernel:  # Its features are an arbitrary basis, so none may be singled out.
        squares[:] = squares.mean()
    if intercept is not None:
        # Centring, and a variance in place of a square, keep the origins of X and y out of it.
        levels = intercept[prior.tasks] + V @ prior.centre
        V, squares = np.column_stack([V, levels]), np.append(squares, levels.var() + noise)
        X = sparse.csr_array(shifted(X, prior.centre))
        X = sparse.hstack([X, np.ones((len(y), 1))], format="csr")
    X = sparse.csr_array(X)
    m, s = V.mean(axis=0), np.sqrt(ridge * squares)
    A = (V - m).T / np.sqrt(max(len(V) - 1, 1))
    if len(A) < len(V):  # Many tasks: a square A has the same A A'.
        A = np.asarray(np.linalg.qr(A.T, mode="r")).T

    used = np.intersect1d(X.indices, np.flatnonzero(s))  # The other entries of q cannot move.
    features = np.hstack([X @ A, X[:, used].toarray() * s[used]])
    start = np.r_[np.zeros(A.shape[1]), m[used] / s[used]][:, None]
    data = TaskData(features, y, np.zeros(len(y), dtype=int))
    size = rows.c.sum() or 1.0  # The loss is a mean, which suits one on the whole task too.
    penalty = ShiftedRidge(start, dispersion / size)
    problem = Problem(data, loss, penalty, rows.c / size, offset=rows.offset)
    p, q = np.split((solve(problem, tol=tol, warm_start=start).W - start)[:, 0], [A.shape[1]])
    v = m + A @ p
    v[used] += s[used] * q
    return (v, 0.0) if intercept is None else (v[:-1], v[-1] - v[:-1] @ prior.centre)
