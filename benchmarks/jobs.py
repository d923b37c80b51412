"""The jobs. Each yields rows of the results table."""

import itertools
from functools import partial

import numpy as np

import mtlcvx
from benchmarks import opponents
from benchmarks.review_tasks import review_tasks
from benchmarks.timing import (
    faster,
    memory,
    selected,
    solved,
    time_solve,
    timed,
)
from mtlcvx import TaskData, datasets, formulations

PAPER_GRID = 10.0 ** np.arange(-5, 1)


def half_of_landmine():
    half = datasets.split(datasets.load_landmine(), 0.5, seed=0)[0]
    return datasets.standardize(half, constant=True)[0]


def mtrl_grid():
    pairs = itertools.product(PAPER_GRID, repeat=2)
    return [partial(formulations.mtrl, lambda1=one, lambda2=two) for one, two in pairs]


def asap_grid(data, Cs):
    return [
        partial(formulations.asap, C=C, kappa=kappa)
        for C in Cs
        for kappa in formulations.kappa_grid(data, C)
    ]


def named(build):
    return ", ".join(f"{name} = {value:.2g}" for name, value in build.keywords.items())


def median_against_cvxpy(job, builds, typical, data):
    _, form, backend = opponents.best_cvxpy(typical, data)
    ours = np.array([time_solve(build, data) for build in builds])
    theirs = np.array([opponents.time_cvxpy(build, data, form, backend) for build in builds])
    # Where CVXPY misses the accuracy, the point is left out and not counted in our favour.
    fair = np.isfinite(theirs)
    job = f"{job} ({fair.sum()} of {len(fair)} points)" if not fair.all() else job
    peer, ratio = f"CVXPY ({form}, {backend})", np.median(theirs[fair] / ours[fair])
    return faster(job, np.median(ours[fair]), peer, np.median(theirs[fair]), ratio)


def landmine_mtrl():
    data, builds = half_of_landmine(), mtrl_grid()
    job = "MTRL hinge, half of Landmine, median over its paper's grid"
    yield median_against_cvxpy(job, builds, builds[14], data)


def landmine_asap():
    data = half_of_landmine()
    builds = asap_grid(data, [0.1])
    job = "ASAP-MT hinge, half of Landmine, C = 0.1, median over the kappa grid"
    yield median_against_cvxpy(job, builds, builds[5], data)


def reviews_12():
    reviews = review_tasks(12)
    data = reviews.train
    build = selected(asap_grid(data, [0.01, 0.1, 1]), data, reviews.validation)
    seconds, form, backend = opponents.best_cvxpy(build, data)
    job = f"ASAP-MT, 12 review tasks ({named(build)})"
    yield faster(job, time_solve(build, data), f"CVXPY ({form}, {backend})", seconds)


def acl():
    data, validation, _ = datasets.split(datasets.load_processed_acl(), (0.5, 0.25), seed=0)
    mtrl = selected(mtrl_grid(), data, validation)
    asap = selected(asap_grid(data, [0.001, 0.01, 0.1]), data, validation)
    rows_a_task = data.n_rows / data.n_tasks
    for name, build, C in (
        ("MTRL", mtrl, 1 / (rows_a_task * sum(mtrl.keywords.values()))),
        ("ASAP-MT", asap, asap.keywords["C"]),
    ):
        theirs = opponents.time_liblinear(data, C, "hinge")
        job = f"{name}, half of processed_acl ({named(build)})"
        yield faster(job, time_solve(build, data), "four liblinear SVMs", theirs)
        build = partial(build, fit_intercept=True)
        yield faster("The same, with intercepts", time_solve(build, data), "the same", theirs)
        yield memory(partial(solved, build, data))

    theirs = opponents.time_liblinear(data, 1.0, "logistic")
    for name, model in (("L2,1", formulations.l21), ("trace norm", formulations.trace_norm)):
        builds = [partial(model, alpha=alpha, loss="logistic") for alpha in PAPER_GRID[1:]]
        answers = (mtlcvx.solve(build(data), tol=1e-3) for build in builds)
        scores = [np.mean(np.sign(a.predict(validation)) == validation.y) for a in answers]
        build = builds[np.argmax(scores)]
        job = f"Logistic {name}, half of processed_acl (alpha = {build.keywords['alpha']:g})"
        yield faster(job, time_solve(build, data), "four liblinear fits (C = 1)", theirs)


def reviews_144():
    data, unit = review_tasks(144).train, ("one eigendecomposition", opponents.time_eigh(144))
    grid = asap_grid(data, [0.1])
    times = [time_solve(build, data) for build in grid]
    job, slowest = "ASAP-MT, 144 review tasks", grid[np.argmax(times)]
    yield faster(f"{job}, C = 0.1, median over the kappa grid", np.median(times), *unit)
    yield faster(f"The same, the slowest ({named(slowest)})", max(times), *unit)
    yield memory(partial(solved, slowest, data))


def thousand_tasks():
    data, unit = (
        clustered_tasks(10_000, 1000, 10),
        ("one eigendecomposition", opponents.time_eigh(1000)),
    )
    build = partial(formulations.asap, C=0.1, kappa=0.0)
    seconds = timed(partial(solved, build, data, tol=1e-4), most=1)
    yield faster(f"ASAP-MT, 1,000 tasks of 10 rows, to 1e-4 ({named(build)})", seconds, *unit)


def fista():
    school, landmine = (
        datasets.standardize(load())[0] for load in (datasets.load_school, datasets.load_landmine)
    )
    summed, logistic = {"average": False}, {"loss": "logistic", "fit_intercept": True}
    for place, data, options, cmtl in (
        ("School", school, summed, (10, 1, 3)),
        ("Landmine", landmine, logistic, (0.1, 0.01, 2)),
    ):
        for name, model in (
            ("Trace norm", formulations.trace_norm),
            ("L2,1", formulations.l21),
            ("L1", formulations.l1),
            ("CMTL", formulations.clustered),
        ):
            strengths = (
                cmtl
                if name == "CMTL"
                else [0.1 * formulations.alpha_max(model(data, 1, **options))]
            )

            def build(data, model=model, strengths=strengths, options=options):
                return model(data, *strengths, **options)

            theirs = opponents.time_fista(build, data)
            yield faster(f"{name}, {place}", time_solve(build, data), "NumPy FISTA", theirs)


def shared_x():
    import skglm
    from sklearn.linear_model import MultiTaskLasso

    rng = np.random.default_rng(1)
    for n_rows, n_features, n_tasks in ((200, 30, 20), (5000, 300, 40), (400, 3000, 40)):
        X = rng.standard_normal((n_rows, n_features))
        for j in range(1, n_features):
            X[:, j] = 0.7 * X[:, j - 1] + 0.7 * X[:, j]
        Y = X[:, rng.choice(n_features, 15, replace=False)] @ rng.standard_normal((15, n_tasks))
        Y += 2 * rng.standard_normal(Y.shape)
        data = TaskData.from_shared(X, Y)
        problem = formulations.l21(data, 0.05 * formulations.alpha_max(formulations.l21(data, 1)))

        def solve(X=X, Y=Y, alpha=problem.penalty.alpha):
            assert mtlcvx.solve(formulations.l21(TaskData.from_shared(X, Y), alpha)).converged

        solve()
        ours, job = (
            timed(solve, 1.0),
            f"L2,1, shared X of {n_rows:,} x {n_features:,}, {n_tasks} tasks",
        )
        theirs = opponents.time_lasso(MultiTaskLasso, X, Y, problem)
        yield faster(job, ours, "scikit-learn", theirs)
        yield faster(
            "The same", ours, "skglm", opponents.time_lasso(skglm.MultiTaskLasso, X, Y, problem)
        )


def clustered_tasks(n_rows, n_tasks, n_features):
    rng = np.random.default_rng(0)
    X, task = rng.standard_normal((n_rows, n_features)), np.arange(n_rows) * n_tasks // n_rows
    W = rng.standard_normal((3, n_features))[np.arange(n_tasks) % 3]
    W += 0.3 * rng.standard_normal(W.shape)
    f = np.concatenate([rows @ w for rows, w in zip(np.split(X, n_tasks), W, strict=True)])
    return TaskData(X, np.sign(f + 3 * rng.standard_normal(n_rows)), task)


def growth():
    build = partial(formulations.mtrl, lambda1=1e-3, lambda2=1e-2)
    for job, small, large in (
        ("MTRL hinge, 1,000,000 rows, 100 tasks, 50 features", (10**5, 100, 50), (10**6, 100, 50)),
        ("MTRL hinge, 2,000 tasks of 50 rows, 20 features", (10**4, 200, 20), (10**5, 2000, 20)),
    ):
        times = [time_solve(build, clustered_tasks(*shape)) for shape in (small, large)]
        yield faster(job, times[1], "a tenth of it", times[0])
        yield memory(lambda large=large: solved(build, clustered_tasks(*large)))
