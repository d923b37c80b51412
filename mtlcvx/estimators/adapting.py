"""A new task from a few rows, under a Gaussian prior made from the tasks that exist."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Array, Matrix, shifted
from mtlcvx.data import TaskData
from mtlcvx.estimators.targets import Parts
from mtlcvx.estimators.training import rows_counted
from mtlcvx.losses import Loss
from mtlcvx.losses.risk import Rows
from mtlcvx.penalties import Ridge
from mtlcvx.problem import Problem
from mtlcvx.solution import Solution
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
    row_weight : the sample weight that counts as one row
    """

    tasks: Array
    centre: Array
    noise: Array
    dispersion: Array
    row_weight: float

    @classmethod
    def learn(cls, problem: Problem, solution: Solution, centre: Array, weights: Array) -> "Prior":
        """``weights`` are the sample weights of the observations."""
        W, intercept = solution.W, solution.intercept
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
        row_weight = weights.sum() / rows_counted(weights)
        return cls(
            np.unique(problem.observations.design.task), centre, noise, dispersion, row_weight
        )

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


class Gaussian(NamedTuple):
    """A prior on a new task's v = (w, level), with the covariance ``A A' + diag(s)^2``.

    The level is the prediction at ``centre``. Without an intercept that is None, and v = w.
    """

    mean: Array
    A: Array
    s: Array
    centre: Array | None
    dispersion: float


def with_levels(coef: Array, intercept: Array | None, centre: Array) -> Array:
    """A row (w, level) for each task. Levels keep the origin of X out of the prior."""
    return coef if intercept is None else np.column_stack([coef, intercept + coef @ centre])


def like_fitted_tasks(
    prior: Prior, coef: Array, intercept: Array | None, ridge: float, kernel: bool
) -> Gaussian:
    """Their mean and covariance, plus ``ridge`` times their mean squares on the diagonal."""
    if len(prior.tasks) == 0:
        raise ValueError(
            "Every task had one class only, or only zeros, so there is nothing to adapt from."
        )
    V, D = with_levels(coef, intercept, prior.centre)[prior.tasks], coef.shape[1]
    noise, dispersion = prior.noise[prior.tasks].mean(), prior.dispersion[prior.tasks].mean()
    squares = np.mean(V**2, axis=0)
    if kernel:  # Its features are an arbitrary basis, so none may be singled out.
        squares[:D] = squares[:D].mean()
    squares[D:] = V[:, D:].var(axis=0) + noise  # A variance keeps the origin of y out of it.
    A = (V - V.mean(axis=0)).T / np.sqrt(max(len(V) - 1, 1))
    if len(A) < len(V):  # Many tasks: a square A has the same A A'.
        A = np.asarray(np.linalg.qr(A.T, mode="r")).T
    centre = None if intercept is None else prior.centre
    return Gaussian(V.mean(axis=0), A, np.sqrt(ridge * squares), centre, dispersion)


def most_probable(
    prior: Gaussian, X: Matrix, rows: Rows, loss: Loss, tol: float
) -> tuple[Array, float]:
    """The weights and the intercept of one new task at the mode of their posterior.

    With v = mean + A p + s q, the prior is a ridge on p and q, and the mean gives an offset.
    """
    mean, A, s, centre, dispersion = prior
    if centre is not None:
        X = sparse.hstack([sparse.csr_array(shifted(X, centre)), np.ones((len(rows.y), 1))])
    X = sparse.csr_array(X)
    used = np.intersect1d(X.indices, np.flatnonzero(s))  # The other entries of q cannot move.
    features = np.hstack([X @ A, X[:, used].toarray() * s[used]])
    data = TaskData(features, rows.y, np.zeros(len(rows.y), dtype=int))
    size = rows.c.sum() or 1.0  # The loss is a mean, which suits one on the whole task too.
    offset = rows.shifted(X @ mean)
    problem = Problem(data, loss, Ridge(dispersion / size), rows.c / size, offset=offset)
    p, q = np.split(solve(problem, tol=tol).W[:, 0], [A.shape[1]])
    v = mean + A @ p
    v[used] += s[used] * q
    return (v, 0.0) if centre is None else (v[:-1], v[-1] - v[:-1] @ centre)
