"""The peers, each at its best settings for the accuracy asked.

A peer is judged on its objective alone: it need not prove anything, and the search for its
settings and its stopping point is not timed.
"""

import itertools
from contextlib import suppress

import cvxpy as cp
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import mtlcvx
import mtlcvx_reference
from benchmarks.timing import fresh, timed

ACCURACY = 1e-6


def time_cvxpy(build, data, form, backend, time_limit=None):
    """Infinite unless the answer is accurate."""
    optimum = mtlcvx.solve(build(data), tol=1e-8)
    answers = []

    def run():
        options = {"form": form, "tol": ACCURACY, "time_limit": time_limit}
        answers.append(mtlcvx_reference.solve(build(fresh(data)), backend, **options))

    with suppress(mtlcvx_reference.TooLargeError, cp.SolverError):
        seconds = timed(run)
        if answers[0].objective - optimum.objective <= ACCURACY * optimum.scale:
            return seconds
    return np.inf


def best_cvxpy(build, data):
    """The time, form and back end of CVXPY's quickest accurate solve."""
    best = (30.0, None, None)
    forms = sorted(
        mtlcvx_reference.available_forms(build(data)), key=["dual", "primal", "blocks"].index
    )
    for backend, form in itertools.product(("CLARABEL", "SCS"), forms):
        best = min(
            best,
            (time_cvxpy(build, data, form, backend, best[0]), form, backend),
            key=lambda b: b[0],
        )
    return best


def time_liblinear(data, C, loss):
    """One independent model a task, without intercepts, from rows already split by task."""
    blocks = [data.task(t) for t in range(data.n_tasks)]
    for X, _ in blocks:
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    problem = mtlcvx.formulations.independent(data, 1 / C, loss, average=False)
    optimum = mtlcvx.solve(problem, tol=1e-9).objective

    def fit(tol, dual):
        options = {"C": C, "tol": tol, "dual": dual, "fit_intercept": False, "max_iter": 10**5}
        if loss == "hinge":
            model = LinearSVC(loss="hinge", random_state=0, **options)
        else:
            model = LogisticRegression(solver="liblinear", random_state=0, **options)
        return [model.fit(X, y).coef_[0] for X, y in blocks]

    def accurate(W):
        objective = problem.task_losses(W).sum() + problem.penalty.value(W)
        return objective <= optimum * (1 + ACCURACY)

    times = []
    for dual in (True, False)[: 1 if loss == "hinge" else 2]:
        tols = 10 ** -np.arange(1, 9, 0.5)
        tol = next(tol for tol in tols if accurate(np.column_stack(fit(tol, dual))))
        times.append(timed(lambda tol=tol, dual=dual: fit(tol, dual)))
    return min(times)


def time_eigh(size):
    matrix = np.cov(np.random.default_rng(0).standard_normal((size, 2 * size)))
    with threadpool_limits(1):
        alone = timed(lambda: np.linalg.eigh(matrix), most=50)
    return min(alone, timed(lambda: np.linalg.eigh(matrix), most=50))


def fista(problem, boldness):
    """FISTA with adaptive restart, yielding W and b. The step is ``boldness`` / Lipschitz."""
    data, penalty, D = problem.data, problem.penalty, problem.data.n_features
    width = D + bool(problem.fit_intercept)
    X = np.zeros((data.n_tasks, data.task_sizes.max(), width))
    y, c = np.zeros((2, *X.shape[:2], 1))
    for t, size in enumerate(data.task_sizes):
        mine = data.task_index == t
        X[t, :size, :D], X[t, :size, D:] = data.X[mine], 1.0
        y[t, :size, 0], c[t, :size, 0] = problem.targets[mine], problem.weights[mine]
    weighted = np.ascontiguousarray((c * X).mT)
    grams, squared = weighted @ X, problem.loss.name == "squared"
    correlations = weighted @ y
    step = boldness * (1 if squared else 4) / np.linalg.eigvalsh(grams).max()

    w = ahead = np.zeros((data.n_tasks, width, 1))
    momentum = 1.0
    while True:
        if squared:
            gradient = grams @ ahead - correlations
        else:
            gradient = weighted @ (-y / (1 + np.exp(y * (X @ ahead))))
        following = ahead - step * gradient
        following[:, :D, 0] = penalty.prox(following[:, :D, 0].T, step).T
        move = following - w
        momentum = 1.0 if np.vdot(ahead - following, move) > 0 else momentum
        previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        w, ahead = following, following + (previous - 1) / momentum * move
        yield w[:, :D, 0].T, w[:, D:, 0].sum(axis=1)


def time_fista(build, data):
    problem = build(data)
    goal = mtlcvx.solve(problem, tol=1e-9).objective * (1 + ACCURACY)
    steps, boldness = 20_000, None
    for candidate in (1, 2, 4, 8):  # The safe step first, whose count then limits the others.
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            for count, (W, b) in enumerate(itertools.islice(fista(problem, candidate), steps), 1):
                objective = problem.task_losses(W, b).sum() + problem.penalty.value(W)
                if objective <= goal:
                    steps, boldness = count, candidate
                if not goal < objective < 1e3 * goal:
                    break
    with threadpool_limits(1):
        return timed(lambda: list(itertools.islice(fista(problem, boldness), steps - 1, steps)))


def time_lasso(estimator, X, Y, problem):
    """A scikit-learn-style multi-task lasso, at the loosest tolerance that is accurate."""
    goal = mtlcvx.solve(problem, tol=1e-9).objective * (1 + ACCURACY)
    for tol in 10 ** -np.arange(1, 11, 0.5):
        model = estimator(alpha=problem.penalty.alpha, fit_intercept=False, tol=tol)
        W = model.fit(X, Y).coef_.T
        if problem.task_losses(W).sum() + problem.penalty.value(W) <= goal:
            return timed(lambda model=model: model.fit(X, Y), budget=1.0)
    return np.inf
