"""A new task from a few rows, under a Gaussian prior made from the tasks that exist."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, shifted
from mtlcvx.data import TaskData
from mtlcvx.penalties import Penalty
from mtlcvx.problem import Problem
from mtlcvx.solvers.solve import solve


@dataclass(frozen=True, eq=False)
class Prior:
    """What training tells about a new task, beside the weights themselves.

    Attributes
    ----------
    tasks : the positions of the tasks to learn from. One-class tasks with a free intercept are
        left out, since their intercepts are arbitrary.
    centre : a typical row, at which intercepts are compared
    noise : the variance of a regression's residuals; 1 for classes
    """

    tasks: Array
    centre: Array
    noise: float

    @classmethod
    def learn(cls, problem: Problem, W: Array, intercept: Array, centre: Array) -> "Prior":
        tasks = np.unique(problem.observations.design.task)
        if problem.loss.classification:
            return cls(tasks, centre, 1.0)
        y, c = problem.targets, problem.weights
        noise = np.average((y - problem.predictions(W, intercept)) ** 2, weights=c)
        spread = np.average((y - np.average(y, weights=c)) ** 2, weights=c)
        return cls(tasks, centre, float(max(noise, 1e-6 * spread)) or 1.0)


@dataclass(frozen=True, eq=False)
class ShiftedRidge(Penalty):
    """``||W - centre||_F^2 / 2``"""

    centre: Array

    def value(self, W: Array) -> float:
        return np.sum((W - self.centre) ** 2) / 2

    def prox(self, V: Array, step: Any) -> Array:
        return (V + step * self.centre) / (1 + step)

    def conjugate(self, U: Array) -> float:
        return np.sum(U * self.centre) + np.sum(U**2) / 2


def most_probable(
    prior: Prior,
    coef: Array,
    intercept: Array | None,
    X: Matrix,
    y: Array,
    weights: Array,
    loss: str,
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
        raise ValueError("Every task had one class only, so there is nothing to adapt from.")
    V = coef[prior.tasks]
    squares = np.mean(V**2, axis=0)
    if kernel:  # Its features are an arbitrary basis, so none may be singled out.
        squares[:] = squares.mean()
    if intercept is not None:
        # Centring, and a variance in place of a square, keep the origins of X and y out of it.
        levels = intercept[prior.tasks] + V @ prior.centre
        V, squares = np.column_stack([V, levels]), np.append(squares, levels.var() + prior.noise)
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
    problem = Problem(data, loss, ShiftedRidge(start), weights / prior.noise)
    p, q = np.split((solve(problem, tol=tol, warm_start=start).W - start)[:, 0], [A.shape[1]])
    v = m + A @ p
    v[used] += s[used] * q
    return (v, 0.0) if intercept is None else (v[:-1], v[-1] - v[:-1] @ prior.centre)
