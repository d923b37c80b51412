"""GO-MTL (Kumar and Daume, 2012): each task is a sparse mixture of a few latent tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
from scipy import sparse

from mtlcvx import formulations
from mtlcvx.arrays import Array, Matrix, require_counts, require_positive
from mtlcvx.data import TaskData
from mtlcvx.documenting import described_by, options_of
from mtlcvx.losses import LossLike
from mtlcvx.papers.alternation import LocalFit, best_of
from mtlcvx.penalties import L1, Penalty, Pooled
from mtlcvx.problem import Problem
from mtlcvx.problem.assembling import Options, assemble
from mtlcvx.solvers.solve import solve


@described_by(LocalFit)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GoMtlFit(LocalFit):
    """The result of `go_mtl`, whose weights are ``W = L @ S``.

    Attributes
    ----------
    L : array of shape (n_features, n_latent)
        The weights of the latent tasks.
    S : array of shape (n_latent, n_tasks)
        How each task mixes them.

    Examples
    --------
    >>> from mtlcvx import datasets, papers
    >>> fit = papers.go_mtl(datasets.make_two_groups().train, 2, mu=0.1, lam=0.1, max_iter=2)
    >>> fit.L.shape, fit.S.shape
    ((4, 2), (2, 8))
    """

    L: Array
    S: Array

    @cached_property
    def W(self) -> Array:
        return self.L @ self.S


@options_of(assemble)
def go_mtl(
    data: TaskData,
    n_latent: int,
    mu: float,
    lam: float,
    loss: LossLike = "logistic",
    *,
    seed: int | None = 0,
    restarts: int = 1,
    max_iter: int = 100,
    tol: float = 1e-4,
    **options: Unpack[Options],
) -> GoMtlFit:
    r"""Fit GO-MTL (Kumar and Daumé, 2012), in which each task mixes a few latent tasks.

    .. math:: \min_{L,\,S}\ \text{loss}(W = L S) + \mu \sum_{k,t} |S_{kt}| + \lambda \|L\|_F^2

    The problem is not convex. It is minimised over S and over L in turn. The first start takes L
    from the leading singular vectors of independent fits, and later ones rotate it at random.

    Parameters
    ----------
    n_latent : int
        The number of latent tasks.
    mu : float
        The strength of the penalty that makes the mixtures S sparse.
    lam : float
        The strength of the ridge on the latent tasks L.
    seed : int or None
        The random seed. None gives different results each time.
    restarts : int
        The number of starts. The best result is kept.
    max_iter : int
        The most rounds in each restart.
    tol : float
        Stop when a round lowers the objective by less than this fraction.

    Returns
    -------
    GoMtlFit
        A local minimum.

    Examples
    --------
    >>> from mtlcvx import datasets, papers
    >>> fit = papers.go_mtl(datasets.make_two_groups().train, 2, mu=0.1, lam=0.1, tol=0.01)
    >>> print(f"{fit.objective:.1f}")
    3.6
    """
    require_positive(mu=mu, lam=lam)
    require_counts(n_latent=n_latent)
    problem = formulations.independent(data, 2 * lam, loss, **options)
    if n_latent > data.n_tasks:
        raise ValueError(f"n_latent is {n_latent}, but there are {data.n_tasks} tasks.")
    alone = solve(problem).W
    # Scaled by the singular values, since only S and L together have a size.
    leading = alone @ np.linalg.eigh(alone.T @ alone)[1][:, : -n_latent - 1 : -1]

    def rounds(restart: int, rng: np.random.Generator) -> Iterator[GoMtlFit]:
        rotation = np.linalg.qr(rng.standard_normal((n_latent, n_latent)))[0]
        L = leading @ rotation if restart else leading
        while True:
            S = best_mixtures(problem, L, mu)
            L, intercept, objective = best_latent_tasks(problem, S, lam)
            objective += mu * np.abs(S).sum()
            yield GoMtlFit(L=L, S=S, intercept=intercept, tasks=data.tasks, objective=objective)
            L = L * _balance(L, S, mu, lam)

    return best_of(rounds, restarts, seed, max_iter, tol)


def best_mixtures(problem: Problem, L: Array, mu: float) -> Array:
    """S for a fixed L: a lasso for each task, on the predictions of the latent tasks."""
    features = (problem.data.X @ L)[problem.data.row_index]
    return solve(_on_features(problem, features, L1(mu))).W


def best_latent_tasks(problem: Problem, S: Array, lam: float) -> tuple[Array, Array, float]:
    """L and the intercepts for a fixed S, with their objective less S's penalty.

    This is one ridge model of all rows, because x . L s is the product of L with x s'.
    """
    data = problem.data
    X, mixtures = data.X[data.row_index], S.T[data.task_index]
    stack = sparse.hstack if sparse.issparse(X) else np.hstack
    pooled = _on_features(problem, stack([X * s[:, None] for s in mixtures.T]), Pooled(2 * lam))
    fit = solve(pooled if problem.fit_intercept else pooled.as_one_task())
    intercept = np.broadcast_to(fit.intercept, data.n_tasks).copy()
    return fit.W[:, 0].reshape(len(S), -1).T, intercept, fit.objective


def _balance(L: Array, S: Array, mu: float, lam: float) -> Array:
    """The best factor to move from each row of S to its column of L, which leaves W as it is.

    The two steps alone take many rounds to move it.
    """
    cost_of_S, cost_of_L = mu * np.abs(S).sum(axis=1), lam * (L**2).sum(axis=0)
    return np.cbrt(cost_of_S / np.where(cost_of_L > 0, 2 * cost_of_L, 1.0))


def _on_features(problem: Problem, features: Matrix, penalty: Penalty) -> Problem:
    tasks = problem.data.tasks
    data = TaskData(features, problem.targets, tasks[problem.data.task_index], all_tasks=tasks)
    return problem.rebuilt(data=data, penalty=penalty)
