"""The penalties of the sweep's "blocks" family."""

import numpy as np

from mtlcvx import formulations
from mtlcvx import penalties as P

BLOCKS = (
    *("factors", "ridge_factors", "tree", "overlapping", "non_negative", "box", "ball"),
    *("sparse_trace", "multiple", "free_covariates", "bounded_ball", "network"),
)


def block_penalty(rng, name, problem, strength):
    D, T = problem.data.n_features, problem.data.n_tasks
    top = formulations.alpha_max(problem, P.L21(1.0))
    alpha, size = strength * (top if top > 1e-10 else 1.0), 10 ** rng.uniform(-2, 1)
    factors = 10 ** rng.uniform(-1, 1, D)
    factors[1:][rng.permutation(D - 1)[: rng.integers(3)]] = 0.0
    norm = [P.L1, P.L21][rng.integers(2)]

    def groups(count):
        return [np.flatnonzero(rng.random(count) < 0.4).tolist() or [0] for _ in range(4)]

    tree = [range(t, min(t + width, T)) for width in (1, 4, T) for t in range(0, T, width)]
    ridge = P.Ridge(strength * (rng.random() < 0.3))
    match name:
        case "factors":
            return norm(alpha, factors=factors) + ridge
        case "ridge_factors":
            return P.Ridge(strength, factors=factors)
        case "tree":
            return P.GroupNorm(alpha / 3, tree) + ridge
        case "overlapping":
            return P.GroupNorm(alpha / 3, [*groups(T), range(T)], [*groups(D), range(D)]) + ridge
        case "network":
            edges = np.triu(rng.exponential(size=(T, T)) * (rng.random((T, T)) < 4 / T), 1)
            return P.NetworkLasso(alpha / 3, edges + edges.T) + (
                ridge if edges.any() else P.Ridge(strength)
            )
        case "non_negative":
            return norm(alpha) + P.Bounds(lower=0.0) + ridge
        case "box":
            return P.Bounds(size * rng.uniform(-1, 0.2, (D, 1)), size) + ridge
        case "ball":
            return P.Ball([P.L1, P.L21, P.L1Inf, P.TraceNorm][rng.integers(4)](1.0), size) + ridge
        case "sparse_trace":
            return P.Decomposed(P.Ball(P.TraceNorm(1.0), size), P.L1(alpha)) + ridge
        case "multiple":
            return strength * P.TaskClustering(size / 10)
        case "free_covariates":
            return P.Fused(alpha / 3) + norm(alpha, factors=factors)
        case "bounded_ball":
            return P.Ball(norm(1.0), size) + P.Bounds(lower=0.0) + ridge
    raise ValueError(name)
