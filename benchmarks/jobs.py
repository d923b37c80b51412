"""The jobs. Each yields rows of the results table."""

import itertools
import json
import os
from functools import partial
from pathlib import Path

import numpy as np

import mtlcvx
from benchmarks import opponents
from benchmarks.review_tasks import review_tasks
from benchmarks.timing import (
    Row,
    faster,
    fresh,
    memory,
    peak_megabytes,
    selected,
    show,
    solved,
    time_solve,
    timed,
    within,
)
from mtlcvx import TaskData, datasets, formulations, papers, penalties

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


def median_against_cvxpy(job, builds, typical, data, target):
    _, form, backend = opponents.best_cvxpy(typical, data)
    ours = np.array([time_solve(build, data) for build in builds])
    theirs = np.array([opponents.time_cvxpy(build, data, form, backend) for build in builds])
    # Where CVXPY misses the accuracy, the point is left out and not counted in our favour.
    fair = np.isfinite(theirs)
    job = f"{job} ({fair.sum()} of {len(fair)} points)" if not fair.all() else job
    peer, ratio = f"CVXPY ({form}, {backend})", np.median(theirs[fair] / ours[fair])
    return faster(job, np.median(ours[fair]), peer, np.median(theirs[fair]), target, ratio)


def landmine_mtrl():
    data, builds = half_of_landmine(), mtrl_grid()
    job = "MTRL hinge, half of Landmine, median over the paper's grid"
    yield median_against_cvxpy(job, builds, builds[14], data, 50)
    ours = np.array([time_solve(build, data, tol=1e-3) for build in builds])
    cap = 2.0  # Seconds. A solve stopped here can only lower the ratio.
    options = {"solver": "bmrm", "tol": 1e-3, "time_limit": cap}
    theirs = np.array([timed(lambda b=b: mtlcvx.solve(b(fresh(data)), **options)) for b in builds])
    yield faster(
        "The same, to 1e-3",
        np.median(ours),
        '`"bmrm"`',
        np.median(theirs),
        20,
        np.median(theirs / ours),
        at_least=bool(np.median(theirs) >= cap),
    )


def landmine_asap():
    data = half_of_landmine()
    builds = asap_grid(data, [0.1])
    job = "ASAP-MT hinge, half of Landmine, C = 0.1, median over the kappa grid"
    yield median_against_cvxpy(job, builds, builds[5], data, 30)


def reviews_12():
    reviews = review_tasks(12)
    data = reviews.train
    build = selected(asap_grid(data, [0.01, 0.1, 1]), data, reviews.validation)
    seconds, form, backend = opponents.best_cvxpy(build, data)
    job = f"ASAP-MT, 12 review tasks ({named(build)})"
    yield faster(job, time_solve(build, data), f"CVXPY ({form}, {backend})", seconds, 50)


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
        yield within(job, time_solve(build, data), "four liblinear SVMs", theirs, 4)
        build = partial(build, fit_intercept=True)
        yield within("The same, with intercepts", time_solve(build, data), "the same", theirs, 4)
        yield memory("The same", partial(solved, build, data), 1)

    theirs = opponents.time_liblinear(data, 1.0, "logistic")
    for name, model in (("L2,1", formulations.l21), ("trace norm", formulations.trace_norm)):
        builds = [partial(model, alpha=alpha, loss="logistic") for alpha in PAPER_GRID[1:]]
        answers = (mtlcvx.solve(build(data), tol=1e-3) for build in builds)
        scores = [np.mean(np.sign(a.predict(validation)) == validation.y) for a in answers]
        build = builds[np.argmax(scores)]
        job = f"Logistic {name}, half of processed_acl (alpha = {build.keywords['alpha']:g})"
        yield within(job, time_solve(build, data), "four liblinear fits (C = 1)", theirs, 20)
        yield memory("The same", partial(solved, build, data), 1)


def reviews_144():
    reviews = review_tasks(144)
    data, eigh = reviews.train, opponents.time_eigh(144)
    build = selected(asap_grid(data, [0.01, 0.1]), data, reviews.validation)
    job, unit = f"ASAP-MT, 144 review tasks ({named(build)})", "one eigendecomposition"
    ours = time_solve(build, data)
    yield within(job, ours, unit, eigh, 1000)
    yield memory("The same", partial(solved, build, data), 1)
    C = build.keywords["C"]
    grid = [b for b in asap_grid(data, [C]) if b.keywords["kappa"] >= 0]
    times = [time_solve(b, data) for b in grid]
    yield within("The same, kappa = 0", times[0], unit, eigh, 1000)
    yield within("The same, median over the grid's kappa >= 0", np.median(times), unit, eigh)
    worst = grid[np.argmax(times)]
    yield within(f"The same, the slowest of them ({named(worst)})", max(times), unit, eigh)

    theirs, diagonal = 20.0, np.sum(mtlcvx.solve(grid[-1](data), tol=1e-3).W ** 2) / data.n_tasks
    for step in (None, *(np.array([1, 3, 10, 30]) / diagonal)):
        options = {"solver": papers.GradientProjection(step), "tol": 1e-4, "time_limit": theirs}
        answer = mtlcvx.solve(build(fresh(data)), **options)
        theirs = min(theirs, answer.seconds) if answer.converged else theirs
    peer = '`"gradient_projection"`, best step'
    yield faster(
        "The selected parameters, to 1e-4", time_solve(build, data, tol=1e-4), peer, theirs, 3
    )

    large = review_tasks(192).train
    fraction = build.keywords["kappa"] / formulations.kappa_max(data, C)
    build = partial(formulations.asap, C=C, kappa=fraction * formulations.kappa_max(large, C))
    job = f"ASAP-MT, 192 review tasks, 12,288 rows ({named(build)})"
    yield within(job, time_solve(build, large), "144 tasks", ours, 6)
    yield memory("The same", partial(solved, build, large), 2)


def malsar():
    optima = Path(os.environ["MTLCVX_DATA"]).parent / "peers" / "optima.json"
    recorded = (
        {case["name"]: case for case in json.loads(optima.read_text())} if optima.exists() else {}
    )
    school, landmine = (
        datasets.standardize(load())[0] for load in (datasets.load_school, datasets.load_landmine)
    )
    summed, logistic = {"average": False}, {"loss": "logistic", "fit_intercept": True}
    for place, data, options, prefix, cmtl in (
        ("School", school, summed, "malsar_least_{}_school_moderate", (10, 1, 3)),
        ("Landmine", landmine, logistic, "rmtl_{}_landmine_moderate", (0.1, 0.01, 2)),
    ):
        for name, model, key in (
            ("Trace norm", formulations.trace_norm, "trace"),
            ("L2,1", formulations.l21, "l21"),
            ("L1", formulations.l1, "lasso"),
            ("CMTL", formulations.clustered, "cmtl"),
        ):
            strengths = (
                cmtl if key == "cmtl" else [0.1 * formulations.alpha_max(model(data, 1, **options))]
            )

            def build(data, model=model, strengths=strengths, options=options):
                return model(data, *strengths, **options)

            ours = time_solve(build, data)
            yield faster(
                f"{name}, {place}", ours, "NumPy FISTA", opponents.time_fista(build, data), 3
            )
            case = recorded.get(prefix.format(key), {})
            if case.get("peer_seconds_to_1e-6"):
                peer = f"{case['peer'].split()[0]}, recorded"
                yield faster("The same", ours, peer, case["peer_seconds_to_1e-6"], 20)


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
        yield faster(job, ours, "scikit-learn", theirs, 1)
        yield faster(
            "The same", ours, "skglm", opponents.time_lasso(skglm.MultiTaskLasso, X, Y, problem)
        )


def paths():
    school = datasets.standardize(datasets.load_school())[0]
    text = datasets.split(datasets.load_processed_acl(), 0.5, seed=0)[0]
    landmine = half_of_landmine()
    strengths = np.geomspace(0.9, 0.01, 20)
    for name, data, loss, kind in (
        ("L2,1, School", school, "squared", penalties.L21),
        ("logistic L2,1, half of processed_acl", text, "logistic", penalties.L21),
        ("MTRL hinge, half of Landmine", landmine, "hinge", None),
    ):
        problem = partial(mtlcvx.Problem, loss=loss, penalty=penalties.Ridge(1.0))
        if kind is None:
            grid = [formulations.mtrl(data, 1e-3, strength).penalty for strength in strengths]
        else:
            top = formulations.alpha_max(problem(data), kind(1))
            grid = [kind(top * strength) for strength in strengths]
        builds = [partial(problem, penalty=penalty) for penalty in grid]
        cold = timed(lambda builds=builds, data=data: [solved(b, data) for b in builds], 2.0)
        warm = timed(lambda p=problem, d=data, g=grid: mtlcvx.path(p(fresh(d)), g), 2.0)
        yield faster(f"A 20-point path, {name}", warm, "the same fits from cold", cold, 3)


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
        row = within(job, times[1], "a tenth of it", times[0])
        yield Row(
            row.job,
            show(times[1]),
            row.against,
            row.measured,
            "linear (under 12.5x)",
            times[1] < 12.5 * times[0],
        )
        peaks = [
            peak_megabytes(lambda shape=shape: solved(build, clustered_tasks(*shape)))
            for shape in (small, large)
        ]
        against, measured = f"a tenth of it: {peaks[0]:,.0f} MB", f"{peaks[1] / peaks[0]:.2g}x"
        met = peaks[1] <= 10 * peaks[0]
        yield Row(
            "The same: peak memory", f"{peaks[1]:,.0f} MB", against, measured, "within 10x", met
        )


JOBS = (landmine_mtrl, landmine_asap, reviews_12, acl, reviews_144, malsar, shared_x, paths, growth)
