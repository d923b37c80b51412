"""Seeded problems from every corner that a grid search or an untidy table can reach.

There are eight families. "plain" has the four commonest losses. "units" adds what raw tables
bring: levels, timestamps, stray values, tasks on other scales and tasks without rows. "losses" has
the other losses, and offsets. "graphs" has all the losses on graphs of a few hundred tasks.
"blocks" has factors, groups, bounds, balls and multiples. "means" puts a shared mean beside each
task kernel. "priors" draws from the others, and shrinks the intercepts or gives each a prior.
"hierarchical" has that formulation under every loss, some of it on raw tables.
"""

import numpy as np
from scipy import sparse

from benchmarks.sweep_blocks import BLOCKS, block_penalty
from mtlcvx import Problem, TaskData, formulations, graphs, losses
from mtlcvx.penalties import L1, L21, Decomposed, L1Inf, Pooled, TaskL21, TraceNorm

MODELS = (
    *("mtrl", "asap") * 3,
    *("independent", "pooled", "trace_norm", "l21", "l1", "mean_regularized", "task_graph"),
    *("task_kernel", "temporal", "fused", "clustered", "zhang_yeung"),
    *("dirty", "robust_features", "robust_low_rank", "sparse_low_rank"),
)
FLAWS = ("duplicates", "collinear", "constant", "scales", "one_class", "one_row")
FAMILIES = ("plain", "units", "losses", "graphs", "blocks", "means", "priors", "hierarchical")
KERNEL_MODELS = ("mtrl", "asap", "independent", "trace_norm", "clustered", "task_kernel")
LOSSES = ("hinge", "squared_hinge", "logistic", "squared")
OTHER_LOSSES = {
    "huber": losses.Huber(0.5),
    "quantile": losses.Quantile(0.8),
    "epsilon_insensitive": losses.EpsilonInsensitive(0.3),
    "poisson": "poisson",
    "square_root": "square_root",
    "by_task": None,
}
RAW = ("level", "large_task", "stray_value", "seconds", "nanoseconds", "no_rows")
PARTS = {
    "dirty": (L1Inf, L1),
    "robust_features": (L21, TaskL21),
    "robust_low_rank": (TraceNorm, TaskL21),
    "sparse_low_rank": (TraceNorm, L1),
}


def draw(seed, most_tasks=200, family="plain"):
    """Return a problem and a description of how it was made."""
    rng = np.random.default_rng(seed)
    if family == "priors":
        base = str(rng.choice(FAMILIES[:6], p=[0.4, 0.2, 0.15, 0.02, 0.1, 0.13]))
        problem, description = draw(seed, most_tasks, base)
        prior = {
            "fit_intercept": "shrunk" if rng.random() < 0.8 else True,
            "intercept_strength": 10 ** rng.uniform(-4, 2) * problem.weights.mean(),
        }
        return problem.rebuilt(**prior), f"{base}: {description} {prior}"
    model = MODELS[seed % len(MODELS)]
    if family == "means":
        model = KERNEL_MODELS[seed % len(KERNEL_MODELS)]
    loss = "squared" if model == "zhang_yeung" else str(rng.choice(LOSSES))
    if family == "hierarchical":
        model, loss = family, str(rng.choice([*LOSSES, *LOSSES, *OTHER_LOSSES]))
    if family == "graphs":
        model, loss = ("task_graph", "temporal")[seed % 4 == 0], str(rng.choice(LOSSES))
    if (family == "losses" or (family == "graphs" and seed % 3 == 0)) and model != "zhang_yeung":
        loss = str(rng.choice(list(OTHER_LOSSES)))
    n_tasks = int(
        rng.choice([1, 2, 3, 5, 10, 25, 60, 200], p=np.array([2, 2, 4, 5, 5, 3, 0.6, 0.4]) / 22)
    )
    n_tasks = int(rng.integers(250, 500)) if family == "graphs" else min(n_tasks, most_tasks)
    shape = str(rng.choice(["tall", "square", "wide"]))
    base = int(rng.integers(2, 13 if n_tasks <= 25 else 6))
    n_rows, n_features = {"tall": (6, 1), "square": (1, 1), "wide": (1, 5)}[shape] * np.array(base)
    flaws = [flaw for flaw in FLAWS if rng.random() < 0.2]
    separable, is_sparse = rng.random() < 0.5, rng.random() < 0.25
    X, y, task, given = _arrays(rng, n_tasks, n_rows, n_features, loss, separable, is_sparse, flaws)
    options = {"fit_intercept": bool(rng.random() < 0.5)}
    usual = TaskData(X, y, task)  # Strengths are chosen before the features are disturbed.
    if family == "units" or (family in ("graphs", "hierarchical") and seed % 5 == 0):
        raw = [kind for kind in RAW if rng.random() < 0.3]
        raw = [kind for kind in raw if (kind, loss) != ("no_rows", "by_task")]  # It has no loss.
        X, y = _raw(rng, X, y, task, loss, raw, options["fit_intercept"])
        flaws, n_tasks = flaws + raw, n_tasks + ("no_rows" in raw)
    data = TaskData(sparse.csr_array(X) if is_sparse else X, y, task, all_tasks=range(n_tasks))
    if rng.random() < 0.3:
        options["sample_weight"] = rng.exponential(size=data.n_rows) * (
            rng.random(data.n_rows) > 0.1
        )
        options["sample_weight"][0] = 1.0
    if loss in LOSSES[:3] and rng.random() < 0.2:
        options["class_weight"] = "balanced_per_task"
    strength = 10 ** rng.uniform(-8, 1)
    if family == "blocks":
        model, problem = (
            BLOCKS[seed % len(BLOCKS)],
            formulations.independent(data, 1.0, given, **options),
        )
        problem = problem.with_penalty(block_penalty(rng, model, problem, strength))
    else:
        problem = _model(rng, model, data, usual, given, strength, options)
    if family == "losses" and rng.random() < 0.4:
        offset, flaws = rng.standard_normal(data.n_rows), [*flaws, "offset"]
        problem = Problem(
            data, given, problem.penalty, problem.weights, problem.fit_intercept, offset
        )
    if family == "means":
        terms = Pooled(strength * 10 ** rng.uniform(-2, 2)), problem.penalty
        problem = problem.with_penalty(Decomposed(*terms[:: rng.choice([1, -1])]))
    description = (
        f"{model} {loss} T={n_tasks} n={n_rows} D={n_features} strength={strength:.0e} "
        + " ".join([*flaws, *["separable"] * separable, *["sparse"] * is_sparse])
        + "".join(f" {name}" for name, value in options.items() if value is not False)
    )
    return problem, description


def _arrays(rng, n_tasks, n_rows, n_features, loss, separable, is_sparse, flaws):
    sizes = rng.integers(max(n_rows // 2, 2), n_rows + n_rows // 2 + 1, size=n_tasks)
    if "one_row" in flaws:
        sizes[-1] = 1
    task = np.repeat(np.arange(n_tasks), sizes)
    X = rng.standard_normal((len(task), n_features))
    if is_sparse:
        X *= rng.random(X.shape) < 0.3
    if "collinear" in flaws:
        X[:, 1] = -2 * X[:, 0]
    if "constant" in flaws:
        X[:, -1] = rng.choice([0.0, 1.0, 5.0])
    if "duplicates" in flaws:
        copies = np.flatnonzero(task[1:] == task[:-1])[::3]
        X[copies + 1] = X[copies]
    centres = rng.standard_normal((n_features, 2))
    W = centres[:, rng.integers(2, size=n_tasks)] + 0.3 * rng.standard_normal((n_features, n_tasks))
    f = np.einsum("ij,ji->i", X, W[:, task]) / np.sqrt(n_features)
    y = f if separable else f + rng.standard_normal(len(f))
    names = [loss] * n_tasks
    if loss == "by_task":
        names = rng.choice([*LOSSES, *OTHER_LOSSES][:-1], n_tasks).tolist()
    for t, name in enumerate(names):
        if name in LOSSES[:3]:
            y[task == t] = np.where(y[task == t] > 0, 1, -1)
        elif name == "poisson":
            y[task == t] = rng.poisson(np.exp(y[task == t].clip(-3, 3) + rng.choice([-1, 1, 6])))
    if "one_class" in flaws:
        y[task == 0] = names[0] != "poisson"
    given = {t: OTHER_LOSSES.get(name, name) for t, name in enumerate(names)}
    if "scales" in flaws:
        X *= 10 ** rng.permutation(np.linspace(-3, 3, n_features))
    return X, y, task, given if loss == "by_task" else given[0]


def _raw(rng, X, y, task, loss, kinds, fit_intercept):
    y = y.copy()
    if loss == "squared":
        y *= np.where((task == 0) & ("large_task" in kinds), 10 ** rng.uniform(2, 4.5), 1.0)
        y[0] = 99_999 if "stray_value" in kinds else y[0]
        y += 1e8 * ("level" in kinds and fit_intercept) * (task % 2 == 0)
    for kind, unit in (("seconds", 1.0), ("nanoseconds", 1e9)):
        if kind in kinds:
            X = np.column_stack([X, unit * (1.7e9 + rng.uniform(0, 3e7, len(y)))])
    return X, y


def _model(rng, model, data, usual, loss, strength, options):
    def near():
        return strength * 10 ** rng.uniform(-2, 1)

    def sometimes():
        return near() if rng.random() < 0.35 else 0.0

    def norm(kind, fraction):
        """A fraction of the strength at which W is zero."""
        top = formulations.alpha_max(unpenalised, kind(1))
        return fraction * (top if top > 1e-10 else 1.0)

    unpenalised = formulations.independent(usual, 1.0, loss, **options)
    build, n_tasks = getattr(formulations, model), data.n_tasks
    if model == "mtrl":
        lambdas = [(strength, near()), (0.0, strength), (strength, 0.0)][
            rng.choice(3, p=[0.7, 0.2, 0.1])
        ]
        return build(data, *lambdas, loss, **options)
    if model == "zhang_yeung":
        return build(data, strength, near(), **options)
    if model == "asap":
        C = 1 / (strength * data.n_rows / n_tasks)
        kappa = rng.choice(formulations.kappa_grid(usual, C, loss, **options))
        return build(data, C, kappa, loss, **options)
    if model in ("independent", "pooled"):
        return build(data, strength, loss, **options)
    if model == "hierarchical":
        scale, kind = data.n_rows / n_tasks, rng.choice(["ridge", "covariance", "by feature"])
        alpha, beta = scale * near(), scale * strength
        if kind == "by feature":
            alpha, beta = np.c_[[alpha, beta]] * 10 ** rng.uniform(-2, 2, (2, data.n_features))
            beta[rng.random(data.n_features) < 0.3] = np.inf
        if options["fit_intercept"] and rng.random() < 0.8:
            options = {**options, "fit_intercept": "shrunk"}
        return build(data, alpha, beta, loss, learn_covariance=kind == "covariance", **options)
    options = {**options, "ridge": sometimes()}
    if model in PARTS:
        first, second = PARTS[model]
        return build(data, norm(first, strength), norm(second, near()), loss, **options)
    if model in ("trace_norm", "l21", "l1"):
        kind = {"trace_norm": TraceNorm, "l21": L21, "l1": L1}[model]
        return build(data, norm(kind, strength), loss, **options)
    if model == "clustered":
        return build(data, strength, near(), int(rng.integers(1, n_tasks + 1)), loss, **options)
    if model == "temporal":
        return build(data, strength, loss, l21=sometimes(), **options)
    options["l1"] = sometimes()
    if model == "task_graph":
        edges = np.triu(rng.random((n_tasks, n_tasks)) < 3 / n_tasks, 1)
        if n_tasks > 200 and rng.random() < 0.6:  # Part of a grid, perhaps with unequal weights.
            edges = np.triu(graphs.grid(n_tasks // 15 + 1, 15).toarray()[:n_tasks, :n_tasks])
            edges *= 10 ** rng.uniform(-rng.choice([0, 4]), 0, edges.shape)
        return build(data, edges + edges.T, strength, loss, **options)
    if model == "task_kernel":
        root = rng.standard_normal((n_tasks, int(rng.integers(1, 2 * n_tasks + 1))))
        return build(data, root @ root.T / root.shape[1], strength, loss, **options)
    return build(data, strength, loss, **options)
