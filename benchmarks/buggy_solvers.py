"""Four small solvers, as a user might write them. ``bugs`` switches on mistakes by name.

They read a `Problem`'s numbers and share no arithmetic with the package.
"""

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from mtlcvx.arrays import as_dense


def read(problem, bugs):
    """X, y and the row weights of each task."""
    index = problem.data.task_index
    order = dict.fromkeys(index) if "tasks in order of appearance" in bugs else np.unique(index)
    X = as_dense(problem.data.X)
    if "standardises X" in bugs:
        X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12)
    tasks = []
    for t in order:
        rows = np.flatnonzero(index == t)[1 if "skips each first row" in bugs else 0 :]
        y, c = problem.targets[rows], problem.weights[rows]
        if "ignores the weights" in bugs:
            c = np.full(len(rows), 1 / len(rows))
        if "divides by n - 1" in bugs:
            c = c * len(rows) / max(len(rows) - 1, 1)
        if "sums the loss" in bugs:
            c = c * len(rows)
        if "averages the loss" in bugs:
            c = c / len(rows)
        if "labels 0 and 1" in bugs:
            y = (y + 1) / 2
        if "classes swapped" in bugs:
            y = -y
        if "second task's y off by a row" in bugs and t == 1:
            y = np.roll(y, 1)
        if "second task's y sorted" in bugs and t == 1:
            y = np.sort(y)
        tasks.append((X[rows], y, c))
    return tasks


def fista(gradient, prox, start, step, n_steps):
    """Accelerated proximal gradient, restarted whenever the momentum points uphill."""
    W, ahead, age = start, start, 0
    for _ in range(n_steps):
        old, W = W, prox(ahead - step * gradient(ahead), step)
        if np.abs(W - ahead).max() <= 1e-11 * np.abs(W).max():
            break
        age = 0 if np.vdot(ahead - W, W - old) > 0 else age + 1
        ahead = W + age / (age + 3) * (W - old)
    return W


def l21(problem, bugs=(), n_steps=5000):
    """The squared loss with intercepts, which are the last row of the iterate."""
    tasks = [(np.c_[X, np.ones(len(X))], y, c) for X, y, c in read(problem, bugs)]
    grams = np.array([X.T @ (c[:, None] * X) for X, _, c in tasks])
    moments = np.array([X.T @ (c * y) for X, y, c in tasks]).T
    factor = 2 if "gradient of the square without its half" in bugs else 1
    alpha = problem.summed_penalty.terms[0].alpha

    def gradient(W):
        G = factor * (np.einsum("tjk,kt->jt", grams, W) - moments)
        G[-2] *= "loop misses the last feature" not in bugs
        return G

    def prox(V, step):
        W = V if "penalises the intercepts" in bugs else V[:-1]
        lengths = np.linalg.norm(W, axis=0 if "norms of columns" in bugs else 1, keepdims=True)
        if "thresholds each entry" in bugs:
            lengths = np.abs(W)
        if "threshold against the squared length" in bugs:
            lengths = lengths**2
        threshold = alpha * (1 if "threshold without the step" in bugs else step)
        kept = np.maximum(1 - threshold / np.maximum(lengths, 1e-300), 0)
        if "first feature taken for the intercept" in bugs:
            kept[0] = 1
        return np.vstack([kept * W, V[len(W) :]])

    step = 1 / (factor * np.linalg.eigvalsh(grams).max())
    W = fista(gradient, prox, np.zeros_like(moments), step, n_steps)
    return W[:-1], W[-1]


def trace_norm(problem, bugs=(), n_steps=5000):
    """The logistic loss."""
    tasks, alpha = read(problem, bugs), problem.summed_penalty.terms[0].alpha

    def gradient(W):
        G = np.zeros_like(W)
        for t, (X, y, c) in enumerate(tasks[:-1] if "loop misses the last task" in bugs else tasks):
            G[:, t] = -X.T @ (c * y * expit(-y * (X @ W[:, t])))
        return G

    def prox(V, step):
        left, s, right = np.linalg.svd(V, full_matrices=False)
        if "hard threshold" in bugs:
            return left * (s * (s > step * alpha)) @ right
        return left * np.maximum(s - step * alpha, 0) @ right

    step = 4 / max(np.linalg.norm(np.sqrt(c)[:, None] * X, 2) ** 2 for X, _, c in tasks)
    return fista(gradient, prox, np.zeros((problem.data.n_features, len(tasks))), step, n_steps)


def mtrl(problem, bugs=(), n_steps=400):
    """The squared loss, by exact steps in W and in Omega, with a smoothing that fades."""
    tasks, D, T = read(problem, bugs), problem.data.n_features, problem.data.n_tasks
    lambda1, lambda2 = (term.strength for term in problem.penalty.terms)
    if "no halves in the penalty" in bugs:
        lambda1, lambda2 = 2 * lambda1, 2 * lambda2
    gram = block_diag(*(X.T @ (c[:, None] * X) for X, _, c in tasks))
    gram += lambda1 * np.eye(D * T) * ("forgets the ridge" not in bugs)
    moments, inverse = np.concatenate([X.T @ (c * y) for X, y, c in tasks]), np.eye(T)
    for k in range(n_steps):
        w = np.linalg.solve(gram + lambda2 * np.kron(inverse, np.eye(D)), moments)
        W = w.reshape(T, D).T
        if "never updates Omega" in bugs:
            break
        values, vectors = np.linalg.eigh(W.T @ W)
        values = np.abs(values) + (values[-1] or 1.0) * max(0.9**k, 1e-16)
        values = values if "Omega without the square root" in bugs else np.sqrt(values)
        trace = 1 if "Omega of trace 1" in bugs else T
        inverse = vectors * (values.sum() / trace / values) @ vectors.T
    return w.reshape(D, T) if "reshapes by rows" in bugs else W


def asap(problem, bugs=(), n_steps=200):
    """The hinge loss, in CVXPY."""
    tasks, T = read(problem, bugs), problem.data.n_tasks
    W, E = cp.Variable((problem.data.n_features, T)), cp.Variable((T, T), PSD=True)
    loss = 0
    for t, (X, y, c) in enumerate(tasks):
        hinge = cp.pos(1 - cp.multiply(y, X @ W[:, t]))
        loss += c @ (cp.square(hinge) if "squares the hinge" in bugs else hinge)
    quadratic = sum(cp.matrix_frac(row, E) for row in W)
    kappa = problem.summed_penalty.terms[0].kappa
    cost = kappa * (cp.trace(E) if "trace of E for its sum" in bugs else cp.sum(E))
    objective = loss + quadratic / (1 if "no half in the quadratic" in bugs else 2) + cost
    constraints = [cp.diag(E) == 1, *([] if "E may be negative" in bugs else [E >= 0])]
    program = cp.Problem(cp.Minimize(objective), constraints)
    program.solve(cp.CLARABEL, max_iter=n_steps, accept_unknown=True)
    return W.value
