"""The problems of `benchmarks.grid`: every formulation, on data of many shapes, from a seed."""

from functools import partial

import numpy as np
from scipy import sparse

from mtlcvx import TaskData, formulations
from mtlcvx import penalties as P

MODELS = """mtrl asap zhang_yeung independent pooled trace_norm l21 l1 mean_regularized task_graph
    task_kernel temporal fused clustered dirty robust_features robust_low_rank sparse_low_rank
    hierarchical""".split()  # noqa: SIM905
LOSSES = ("hinge", "logistic", "squared")


def correlated(rng, n_rows, n_features):
    """Standardised features, which share three factors."""
    factors = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, n_features))
    X = rng.normal(size=(n_rows, n_features)) + 0.4 * factors
    return X / X.std(axis=0)


def words(rng, n_rows, n_features, length=20):
    """Rows of about unit length, with words under Zipf's law."""
    word = (n_features ** rng.random(n_rows * length)).astype(int) - 1
    entries = np.full(len(word), length**-0.5), (np.arange(n_rows).repeat(length), word)
    return sparse.csr_array(entries, shape=(n_rows, n_features))


def draw(rng, sizes, n_features, features=correlated, shared=False, raw=False):
    """X, a number for each observation, and the tasks. They form three noisy clusters."""
    n_tasks, task = len(sizes), np.arange(len(sizes)).repeat(sizes)
    X = features(rng, sizes[0] if shared else len(task), n_features)
    used = rng.random((n_features, 1)) < max(0.1, 5 / n_features)
    used[0] = True
    centres = rng.normal(size=(n_features, 3))[:, np.arange(n_tasks) * 3 // n_tasks]
    F = X @ (used * (centres + 0.3 * rng.normal(size=centres.shape)))
    f = F if shared else F[np.arange(len(task)), task]
    y = (f - f.mean()) / f.std() + 0.5 * rng.normal(size=f.shape)
    if raw:
        X = (X + rng.uniform(0, 5, n_features)) * 10 ** rng.uniform(-1, 3, n_features)
    return X, y, None if shared else task


def unequal(rng):
    return draw(rng, rng.permutation(np.geomspace(3, 600, 25).astype(int)), 20)


# Each is a function of the random generator, and whether intercepts are fitted.
SHAPES = {
    "tall": (partial(draw, sizes=[400] * 10, n_features=15), True),
    "wide": (partial(draw, sizes=[25] * 6, n_features=300), False),
    "sparse": (partial(draw, sizes=[60] * 10, n_features=1500, features=words), False),
    "mid": (partial(draw, sizes=[70] * 14, n_features=90), False),
    "many": (partial(draw, sizes=[12] * 300, n_features=6), False),
    "unequal": (unequal, True),
    "shared": (partial(draw, sizes=[120] * 20, n_features=30, shared=True), True),
    "raw": (partial(draw, sizes=[80] * 12, n_features=12, raw=True), True),
}
LARGE_SHAPES = {
    "30x100x200": (partial(draw, sizes=[100] * 30, n_features=200), False),
    "100x100x500": (partial(draw, sizes=[100] * 100, n_features=500), False),
}


def parameters(name, data, loss, options, strength):
    """Typical ones at a ``strength`` of 1: a norm has a tenth of what would make W zero."""
    problem, T = formulations.independent(data, 1.0, loss, **options), data.n_tasks

    def share(norm):
        return 0.1 * strength * formulations.alpha_max(problem, norm(1.0))

    def kappa():
        grid = formulations.kappa_grid(data, C, loss, **options)
        return 0.1 * strength * grid[-1]

    ridge = 0.1 * strength * (0.1 if sparse.issparse(data.X) else 1.0)
    C = (10.0 if sparse.issparse(data.X) else 1.0) / (0.1 * data.n_rows / T)
    distances = np.abs(np.subtract.outer(np.arange(T), np.arange(T)))
    smooth = {"alpha": ridge, "ridge": ridge / 10}
    return {
        "mtrl": lambda: {"lambda1": ridge / 10, "lambda2": ridge},
        "asap": lambda: {"C": C, "kappa": kappa()},
        "zhang_yeung": lambda: {"lambda1": ridge / 10, "lambda2": ridge / T},
        "independent": lambda: {"alpha": ridge},
        "pooled": lambda: {"alpha": ridge},
        "hierarchical": lambda: {"alpha": strength / C, "beta": 10 * strength / C},
        "trace_norm": lambda: {"alpha": share(P.TraceNorm)},
        "l21": lambda: {"alpha": share(P.L21)},
        "l1": lambda: {"alpha": share(P.L1) / 2},
        "mean_regularized": lambda: smooth,
        "task_graph": lambda: {"graph": 1.0 * np.isin(distances, (1, int(T**0.5))), **smooth},
        "task_kernel": lambda: {"kernel": 0.8**distances, "alpha": ridge},
        "temporal": lambda: {"alpha": ridge, "l21": share(P.L21) / 2},
        "fused": lambda: {"alpha": share(P.L1) / 2, "l1": share(P.L1) / 4},
        "clustered": lambda: {"rho1": ridge, "rho2": ridge / 10, "n_clusters": 3},
        "dirty": lambda: {"alpha": share(P.L1Inf), "beta": share(P.L1)},
        "robust_features": lambda: {"alpha": share(P.L21), "beta": 2 * share(P.TaskL21)},
        "robust_low_rank": lambda: {"alpha": share(P.TraceNorm), "beta": 1.5 * share(P.TaskL21)},
        "sparse_low_rank": lambda: {"alpha": share(P.TraceNorm), "beta": share(P.L1)},
    }[name]()


def builder(name, loss, shape, seed, strength=1.0):
    """A function that makes the problem from its arrays, with nothing cached."""
    make, fit_intercept = (SHAPES | LARGE_SHAPES)[shape]
    X, y, task = make(np.random.default_rng([seed, *shape.encode()]))
    y = y if loss == "squared" else np.sign(y)
    options = {"fit_intercept": fit_intercept}
    data = partial(TaskData.from_shared, X, y) if task is None else partial(TaskData, X, y, task)
    chosen = parameters(name, data(), loss, options, strength)
    build = formulations.FORMULATIONS[name].build
    return lambda: build(data(), **chosen, loss=loss, **options)
