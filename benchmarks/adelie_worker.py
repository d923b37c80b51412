"""One path by adelie. It needs NumPy 1, so `benchmarks.sparse_paths` runs this file elsewhere.

    python adelie_worker.py PROBLEM.npz DIGITS

X is rows by features if the tasks share it, and otherwise tasks by rows by features. Y is rows by
tasks. Each task's loss is averaged over its rows, and the tasks' losses are added.

From a tolerance of 10^-DIGITS down, it looks for the first at which no objective is above its
goal. It prints the seconds and the digits, with an infinite time if there is none.
"""

import sys
import time

import adelie
import numpy as np
from scipy import sparse


def fit(X, glm, alphas, tol, **options):
    state = adelie.grpnet(
        X,
        glm,
        lmda_path=alphas,
        tol=tol,
        irls_tol=max(tol, 1e-12),
        max_iters=10**7,
        intercept=False,
        early_exit=False,
        progress_bar=False,
        **options,
    )
    return state.betas


def paths(X, Y, loss, penalty, alphas):
    """A function from a tolerance to sparse matrices of weights, with one row for each alpha."""
    n_tasks, n_features = Y.shape[1], X.shape[-1]
    family = adelie.glm.gaussian if loss == "squared" else adelie.glm.binomial
    Y = Y if loss == "squared" else 1.0 * (Y > 0)
    if penalty == "l1":  # The tasks are independent, and adelie is fastest on one at a time.
        blocks = [np.asfortranarray(X)] * n_tasks if X.ndim == 2 else [*map(np.asfortranarray, X)]
        tasks = list(zip(blocks, Y.T.copy(), strict=True))
        return lambda tol: [fit(own, family(y), alphas, tol) for own, y in tasks]
    groups = np.arange(n_features) * n_tasks
    if X.ndim == 3:
        by_feature = np.arange(n_features * n_tasks).reshape(n_tasks, -1).T.ravel()
        X, glm = sparse.block_diag(list(X), format="csc")[:, by_feature], family(Y.T.ravel())
        X = adelie.matrix.sparse(X)
    elif loss == "squared":
        X, glm, groups = np.asfortranarray(X), adelie.glm.multigaussian(Y), None
    else:
        X, glm = adelie.matrix.kronecker_eye(np.asfortranarray(X), n_tasks), family(Y.ravel())
    options = {"groups": groups, "penalty": np.ones(n_features)}
    return lambda tol: [fit(X, glm, alphas / n_tasks, tol, **options)]


def objective(W, X, Y, loss, penalty, alpha):
    F = X @ W if X.ndim == 2 else (X @ W.T[..., None])[..., 0].T
    losses = (Y - F) ** 2 / 2 if loss == "squared" else np.logaddexp(0, -Y * F)
    sizes = np.abs(W) if penalty == "l1" else np.linalg.norm(W, axis=1)
    return losses.sum() / len(Y) + alpha * sizes.sum()


def timed(run, tol):
    began = time.process_time()
    return run(tol), time.process_time() - began


def first_accurate(X, Y, loss, penalty, alphas, goals, first_digits):
    run = paths(X, Y, loss, penalty, alphas)
    for digits in range(first_digits, 17):
        parts, seconds = timed(run, 10.0**-digits)
        weights = np.stack([part.toarray() for part in parts], axis=-1)
        points = zip(weights.reshape(len(weights), X.shape[-1], -1), alphas, strict=True)
        if all([objective(W, X, Y, loss, penalty, alpha) for W, alpha in points] <= goals):
            again = (timed(run, 10.0**-digits)[1] for _ in range(min(int(0.5 / seconds), 4)))
            return min([seconds, *again]), digits
    return np.inf, digits


if __name__ == "__main__":
    given = {name: value[()] for name, value in np.load(sys.argv[1]).items()}
    print(*first_accurate(**given, first_digits=int(sys.argv[2])))
