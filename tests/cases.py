"""Small seeded problems that the tests share."""

import numpy as np
import pytest
from scipy import sparse

from mtlcvx import Problem, TaskData, formulations, penalties
from mtlcvx.losses import as_loss

LOSSES = ["hinge", "squared_hinge", "logistic", "squared"]
SIZES = {"tall": ((14, 20, 17, 25), 3), "wide": ((4, 6, 5, 4), 24)}

RING = np.array([[0, 1, 0, 0.5], [1, 0, 2, 0], [0, 2, 0, 1], [0.5, 0, 1, 0]])
CONTRASTS = np.array([[1, 0], [-1, 0.5], [0, 1], [0, -2]])
KERNEL = 0.6 ** np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
SINGULAR_KERNEL = np.kron([[1, 0.3], [0.3, 1]], np.ones((2, 2)))
FACTORS = np.resize([0.0, 1.0, 2.5, 0.4, 1.0, 0.7, 3.0, 1.0, 1.0, 0.2, 1.0, 1.0, 2.0], 24)
PENALTY_CLASSES = [
    kind
    for kind in vars(penalties).values()
    if isinstance(kind, type) and issubclass(kind, penalties.Penalty)
]


def make_arrays(shape="tall", loss="hinge", seed=0, sizes=None, n_features=None):
    """Shuffled X, y and tasks. Tasks come in related pairs, and each has both classes."""
    sizes, D = sizes or SIZES[shape][0], n_features or SIZES[shape][1]
    rng = np.random.default_rng(seed)
    T = len(sizes)
    tasks = np.repeat(np.arange(T), sizes)
    W = rng.normal(size=(D, 1)) + rng.normal(size=(D, T))[:, np.arange(T) // 2]
    W += 0.3 * rng.normal(size=(D, T))
    X = rng.normal(size=(len(tasks), D)) * (rng.random((len(tasks), D)) < 0.8)
    y = np.sum(X * W.T[tasks], axis=1) / np.sqrt(D) + 0.3 + 0.6 * rng.normal(size=len(tasks))
    if as_loss(loss).name == "poisson":
        y = rng.poisson(np.exp(y)).astype(float)
    elif as_loss(loss).classification:
        y = np.where(y > 0, 1.0, -1.0)
        first = np.cumsum(sizes) - sizes
        pairs = first[np.array(sizes) > 1]
        y[pairs + 1] = -y[pairs]
    order = rng.permutation(len(tasks))
    return X[order], y[order], tasks[order]


def make_data(shape="tall", loss="hinge", seed=0, storage="dense", **sizes):
    X, y, tasks = make_arrays(shape, loss, seed, **sizes)
    return TaskData(sparse.csr_array(X) if storage == "sparse" else X, y, tasks)


def by_task(data):
    """One X and one y a task."""
    return tuple(zip(*map(data.task, range(data.n_tasks)), strict=True))


def _model(formulation, *parameters, **keywords):
    return lambda data, loss, **options: formulation(data, *parameters, loss, **keywords, **options)


def _penalised(penalty):
    return lambda data, loss, **options: Problem(data, loss, penalty, **options)


def _by_width(build):
    """For a penalty that depends on the number of features."""
    return lambda data, loss, **options: Problem(data, loss, build(data.n_features), **options)


def _windows(D):
    """Overlapping groups of neighbouring features."""
    return [range(j, min(j + 2 + D // 8, D)) for j in range(0, D - 1, 1 + D // 12)]


# The test matrix: one line a model, called as MODELS[name](data, loss, **options) on four tasks.
MODELS = {
    "mtrl": _model(formulations.mtrl, 0.02, 0.1),
    "mtrl_without_ridge": _model(formulations.mtrl, 0.0, 0.1),
    "asap": _model(formulations.asap, 0.5, 0.05),
    "asap_negative_kappa": _model(formulations.asap, 0.5, -0.05),
    "asap_linked": _model(formulations.asap, 0.5, 0.02, must_link=[(0, 3)], cannot_link=[(0, 1)]),
    "independent": _model(formulations.independent, 0.1),
    "pooled": _model(formulations.pooled, 0.1),
    "pooled_task_intercepts": _model(formulations.pooled, 0.1, fit_intercept=True),
    "pooled_shared_intercept": _model(formulations.pooled, 0.1, fit_intercept="shared"),
    "trace_norm": _model(formulations.trace_norm, 0.15),
    "trace_norm_ridge": _model(formulations.trace_norm, 0.15, ridge=0.05),
    "l21": _model(formulations.l21, 0.1),
    "l21_ridge": _model(formulations.l21, 0.1, ridge=0.05),
    "l1": _model(formulations.l1, 0.05),
    "mean_regularized": _model(formulations.mean_regularized, 0.2, ridge=0.02),
    "mean_regularized_l1": _model(formulations.mean_regularized, 0.2, l1=0.03),
    "task_graph": _model(formulations.task_graph, RING, 0.1, ridge=0.02),
    "task_graph_l1": _model(formulations.task_graph, RING, 0.1, l1=0.03),
    "task_contrasts": _penalised(penalties.TaskContrasts(0.2, CONTRASTS) + penalties.Ridge(0.02)),
    "task_kernel": _model(formulations.task_kernel, KERNEL, 0.1),
    "task_kernel_singular": _model(formulations.task_kernel, SINGULAR_KERNEL, 0.1),
    "task_kernel_l1": _model(formulations.task_kernel, KERNEL, 0.1, l1=0.03),
    "temporal": _model(formulations.temporal, 0.2, l21=0.05),
    "fused": _model(formulations.fused, 0.05, l1=0.02, l21=0.03),
    "fused_ridge": _model(formulations.fused, 0.05, ridge=0.05),
    "clustered": _model(formulations.clustered, 0.2, 0.03, 2),
    "clustered_ridge": _model(formulations.clustered, 0.2, 0.03, 1.5, ridge=0.02),
    "dirty": _model(formulations.dirty, 0.12, 0.05),
    "robust_features": _model(formulations.robust_features, 0.1, 0.13),
    "robust_low_rank": _model(formulations.robust_low_rank, 0.15, 0.12),
    "sparse_low_rank": _model(formulations.sparse_low_rank, 0.15, 0.08, ridge=0.01),
    "mtrl_plus_l21": _penalised(penalties.TaskCovariance(0.1, 4) + penalties.L21(0.05)),
    "factors_bounded": _by_width(
        lambda D: sum(
            [
                penalties.L21(0.1, factors=FACTORS[:D]),
                penalties.Ridge(0.05, factors=FACTORS[:D]),
                penalties.Bounds(-0.2, 0.6),
            ]
        )
    ),
    "overlapping_groups": _by_width(
        lambda D: penalties.GroupNorm(0.02, [[0, 1, 2], [2, 3]], _windows(D))
    ),
    "ball_and_sparse": _penalised(
        penalties.Decomposed(penalties.Ball(penalties.L21(1.0), 1.0), penalties.L1(0.05))
    ),
    "network_lasso": _penalised(penalties.NetworkLasso(0.05, RING) + penalties.Ridge(0.02)),
    "multiple": _penalised(3 * penalties.TaskClustering(0.01)),
    "hierarchical": _model(formulations.hierarchical, 0.5, 2.0),
    "hierarchical_covariance": _model(formulations.hierarchical, 0.5, 2.0, learn_covariance=True),
    "hierarchical_by_feature": _by_width(
        lambda D: penalties.Hierarchical(0.1 + FACTORS[:D], np.resize([0.2, np.inf, 0.05], D))
    ),
}


def reference_objective(problem, solution):
    """A solution's point, with its own E or parts, in the reference's arithmetic."""
    from mtlcvx_reference.robust.composite_terms import read
    from mtlcvx_reference.robust.form_term import FormTerm
    from mtlcvx_reference.robust.loss_values import LossValues
    from mtlcvx_reference.rows import Rows

    def value(penalty, W):
        if isinstance(penalty, penalties.Sum):
            return sum(value(term, W) for term in penalty.terms)
        if isinstance(penalty, penalties.Decomposed):
            np.testing.assert_allclose(sum(solution.parts), W, atol=1e-12 * np.abs(W).max())
            return sum(map(value, penalty.terms, solution.parts))
        if isinstance(penalty, penalties.Multiple):
            return penalty.factor * value(penalty.penalty, W)
        if isinstance(penalty, penalties.TaskClustering):
            return _clustering_value(penalty, W, solution.task_matrix)
        (term,) = read(penalty, W.shape).terms
        if isinstance(penalty, penalties.Hierarchical):
            mean = penalty.shared_mean(W, solution.witness)
            valued = term.settle(W, [W, mean[:, None]], 0.0)
        elif isinstance(term, FormTerm):
            valued = term.settle(W, [W, *(np.zeros(own.shape) for own in term.own)], 0.0)
        else:
            valued = term.settle(W)
        np.testing.assert_allclose(valued.W, W, atol=1e-10 * np.abs(W).max())  # W is allowed.
        return valued.value

    rows = Rows.of(problem).with_prior()
    X = sparse.csr_array(rows.X).toarray()[rows.row]
    f = np.sum(X * solution.W.T[rows.task], axis=1) + solution.intercept[rows.task]
    if rows.shrunk:
        f[rows.is_prior] -= f[rows.is_prior].mean()
    loss = LossValues(rows).total(f)
    return loss + value(problem.penalty, solution.W)


def _clustering_value(penalty, W, E):
    values, vectors = np.linalg.eigh(E)
    assert values[0] >= -1e-12 and E.min() >= 0 and E.max() <= 1 + 1e-12
    np.testing.assert_allclose(np.diag(E), 1.0, atol=1e-12)
    assert all(E[pair] == pytest.approx(1, abs=1e-12) for pair in penalty.must_link)
    assert all(E[pair] == 0 for pair in penalty.cannot_link)
    # Raising the eigenvalues to rounding level charges for any part of W outside E's range.
    return np.sum((W @ vectors) ** 2 / np.maximum(values, 1e-15)) / 2 + penalty.kappa * E.sum()


# Those that take the common models. The others are for graphs, or for penalties in CVXPY.
GENERAL_METHODS = ["interior_point", "sparse_interior_point", "dual_descent", "splitting"]
